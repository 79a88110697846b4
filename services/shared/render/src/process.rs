//! Child processes that end with their owner, within a deadline, and with only so much to say.

use std::{process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

/// Of standard error. The rest is read and dropped.
const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

pub enum Failure {
    Late(Duration),
    TooMuchOutput,
    /// With its standard error, which may hold a credential.
    Refused(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Late(deadline) => write!(f, "no answer within {} s", deadline.as_secs()),
            Self::TooMuchOutput => f.write_str("its answer is too long"),
            Self::Refused(complaint) => f.write_str(complaint),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Dropping it ends the program and its helpers. SIGTERM lets `git` remove its lock files.
pub struct Process {
    pub child: Child,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.id().inspect(|leader| _ = kill_process_group(*leader, Signal::TERM));
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> std::io::Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.as_std().get_program().to_owned();
        let named = |error| std::io::Error::other(format!("cannot run {}: {error}", program.display()));
        command.process_group(0).spawn().map(|child| Self { child }).map_err(named)
    }

    /// `None` once it has been reaped, since its ID may then be another's.
    pub fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()?.try_into().ok()?)
    }

    /// What it prints, given a short `input`.
    pub async fn output(mut self, input: &str, limit: usize, deadline: Duration) -> Result<Vec<u8>, Failure> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let (mut stdin, (stdout, mut stderr)) = stdin.zip(stdout.zip(stderr)).ok_or(Failure::TooMuchOutput)?;
        let talk = async {
            // One that ends without reading it has its own complaint.
            let _ = stdin.write_all(input.as_bytes()).await;
            drop(stdin);
            let output = async {
                Some(read(stdout, limit as u64 + 1).await?).filter(|it| it.len() <= limit).ok_or(Failure::TooMuchOutput)
            };
            let complaint = async {
                let complaint = read(&mut stderr, MAX_COMPLAINT_BYTES).await?;
                tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
                Ok(String::from_utf8_lossy(&complaint).into_owned())
            };
            let (output, complaint) = tokio::try_join!(output, complaint)?;
            match self.child.wait().await? {
                status if status.success() => Ok(output),
                status if complaint.is_empty() => Err(Failure::Refused(status.to_string())),
                _ => Err(Failure::Refused(complaint)),
            }
        };
        tokio::time::timeout(deadline, talk).await.map_err(|_| Failure::Late(deadline))?
    }
}

async fn read(from: impl AsyncRead + Unpin, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(limit).read_to_end(&mut bytes).await.map(|_| bytes)
}
