//! Runs the `git` program on one bare repository.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::process::Command;

use crate::{
    disk,
    keys::Keys,
    process::{Failure, Process},
};

/// The limit on Git's output. It is enough to list about half a million refs or files.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// The local copy of a repository, and the credentials for its server.
pub struct Git {
    pub directory: PathBuf,
    pub keys: Mutex<Arc<Keys>>,
}

impl Git {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .arg("--git-dir")
            .arg(&self.directory)
            // Fetched objects stay in one pack. With loose objects, an interrupted fetch could leave a commit without
            // its files.
            .args(["-c", "gc.autoDetach=false", "-c", "fetch.unpackLimit=1"])
            .args(arguments)
            // Other protocols use remote helpers, which can run arbitrary commands.
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh");
        command
    }

    /// Whether the local copy exists. It may not have been created yet, or may have been removed.
    pub fn exists(&self) -> bool {
        ["HEAD", "objects", "refs"].iter().all(|name| self.directory.join(name).exists())
    }

    /// Removes the copy, so that the next use fetches it anew.
    pub fn discard(&self) {
        disk::remove(&self.directory);
    }

    /// Removes the partial packs and the lock files of a fetch that was cut off. No fetch may be running.
    pub fn remove_debris(&self) {
        for entry in walkdir::WalkDir::new(&self.directory).into_iter().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
            let is_partial =
                path.starts_with(self.directory.join("objects")) && name.trim_start_matches('.').starts_with("tmp");
            if is_partial || name.ends_with(".lock") {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    /// Starts a Git command that needs no server, and so gets no credentials.
    pub fn spawn(&self, arguments: &[&str]) -> std::io::Result<Process> {
        Process::spawn(&mut self.command(arguments))
    }

    /// Runs a Git command. Returns its output, or its error message with the credentials hidden.
    pub async fn run(&self, arguments: &[&str], deadline: Duration) -> Result<String, String> {
        self.try_run(arguments, deadline).await.map_err(|failure| self.keys.lock().for_message(failure))
    }

    /// Like `run`, but the failure may still contain credentials.
    pub async fn try_run(&self, arguments: &[&str], deadline: Duration) -> Result<String, Failure> {
        let keys = self.keys.lock().clone();
        let process = Process::spawn(self.command(arguments).envs(keys.git_variables(&[])))?;
        let output = process.output("", MAX_OUTPUT_BYTES, deadline).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}
