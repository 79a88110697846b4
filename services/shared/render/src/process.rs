//! Runs child processes with a deadline and a limit on their output. A process is terminated when its handle is
//! dropped.

use std::{process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

/// How much of standard error is kept. The rest is read and dropped.
const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

/// The reason why a process gave no usable output.
pub enum Failure {
    /// The process did not finish within this time.
    TimedOut(Duration),
    TooMuchOutput,
    /// The process failed or could not run. The text is usually its standard error, which may contain credentials.
    Refused(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TimedOut(deadline) => write!(f, "timed out: no answer within {} s", deadline.as_secs()),
            Self::TooMuchOutput => f.write_str("the command's output exceeds the size limit"),
            Self::Refused(first_error) => f.write_str(first_error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// A running program. Dropping it terminates the program's whole process group. The signal is SIGTERM, so that `git`
/// can remove its lock files.
pub struct Process {
    pub child: Child,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.id().inspect(|leader| _ = kill_process_group(*leader, Signal::TERM));
    }
}

impl Process {
    /// Starts `command` in a new process group, with pipes for its input and output.
    pub fn spawn(command: &mut Command) -> std::io::Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.as_std().get_program().to_owned();
        let named = |error| std::io::Error::other(format!("cannot run {}: {error}", program.display()));
        command.process_group(0).spawn().map(|child| Self { child }).map_err(named)
    }

    /// Returns the process ID, or `None` after the process has been reaped, because the ID may then be reused.
    pub fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()?.try_into().ok()?)
    }

    /// Writes `input` to the process, waits for it to exit, and returns its output. `input` must be short, because it
    /// is written before any output is read.
    pub async fn output(mut self, input: &str, limit: usize, deadline: Duration) -> Result<Vec<u8>, Failure> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let (mut stdin, (stdout, mut stderr)) = stdin.zip(stdout.zip(stderr)).ok_or(Failure::TooMuchOutput)?;
        let talk = async {
            // A write error is ignored. If the process exits without reading its input, its own error says more.
            let _ = stdin.write_all(input.as_bytes()).await;
            drop(stdin);
            let output = async {
                Some(read(stdout, limit as u64 + 1).await?).filter(|it| it.len() <= limit).ok_or(Failure::TooMuchOutput)
            };
            let first_error = async {
                let first_error = read(&mut stderr, MAX_COMPLAINT_BYTES).await?;
                tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
                Ok(String::from_utf8_lossy(&first_error).into_owned())
            };
            let (output, first_error) = tokio::try_join!(output, first_error)?;
            match self.child.wait().await? {
                status if status.success() => Ok(output),
                status if first_error.is_empty() => Err(Failure::Refused(status.to_string())),
                _ => Err(Failure::Refused(first_error)),
            }
        };
        tokio::time::timeout(deadline, talk).await.map_err(|_| Failure::TimedOut(deadline))?
    }
}

async fn read(from: impl AsyncRead + Unpin, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(limit).read_to_end(&mut bytes).await.map(|_| bytes)
}
