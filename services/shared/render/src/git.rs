//! Runs the `git` program on one bare repository.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::process::Command;

use crate::{
    disk,
    keys::Keys,
    process::{Failure, Process},
};

/// A listing of about half a million refs or files.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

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
            // Unpacked as loose objects, a fetch that is cut would leave a commit without its files.
            .args(["-c", "gc.autoDetach=false", "-c", "fetch.unpackLimit=1"])
            .args(arguments)
            // No remote helpers, which run commands.
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh");
        command
    }

    /// False if the copy has not been made yet, or has been removed.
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

    /// For a command that stays on this machine.
    pub fn spawn(&self, arguments: &[&str]) -> std::io::Result<Process> {
        Process::spawn(&mut self.command(arguments))
    }

    /// What the command printed, or what it complained of, without credentials.
    pub async fn run(&self, arguments: &[&str], deadline: Duration) -> Result<String, String> {
        self.try_run(arguments, deadline).await.map_err(|failure| self.keys.lock().tell(failure))
    }

    /// The same, with a failure that may still hold a credential.
    pub async fn try_run(&self, arguments: &[&str], deadline: Duration) -> Result<String, Failure> {
        let keys = self.keys.lock().clone();
        let process = Process::spawn(self.command(arguments).envs(keys.git_variables(&[])))?;
        let output = process.output("", MAX_OUTPUT_BYTES, deadline).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}
