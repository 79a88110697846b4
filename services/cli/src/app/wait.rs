//! `unmoor app wait`, and the waiting that other commands do.

use std::time::Duration;

use anyhow::bail;
use tokio::time::Instant;
use unmoor_model::{
    Reason,
    api::{Health, HealthState},
};
use unmoor_proto::v1::*;

use super::{Session, WaitFlags, key};

const POLL: Duration = Duration::from_millis(200);

/// The end of `--timeout`, which all waits of one command share.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    began: Instant,
    timeout: Duration,
}

impl Deadline {
    pub fn left(self) -> Duration {
        self.timeout.saturating_sub(self.began.elapsed())
    }
}

impl WaitFlags {
    pub(super) fn deadline(&self) -> Deadline {
        Deadline { began: Instant::now(), timeout: self.timeout }
    }
}

pub(super) fn is_under_way(application: &Application) -> bool {
    [Reason::Syncing, Reason::Progressing, Reason::Pruning, Reason::Restoring]
        .iter()
        .any(|reason| reason.as_str() == application.reason)
}

fn is_setback(application: &Application) -> bool {
    [Reason::ApplyFailed, Reason::HookFailed].iter().any(|reason| reason.as_str() == application.reason)
}

/// Whether the Application cannot become Ready until a user does something.
fn needs_user(application: &Application) -> bool {
    let is_held = |reason| matches!(reason, Reason::Pinned | Reason::Suspended | Reason::ObjectHeld);
    Reason::parse(&application.reason).is_some_and(|reason| reason.needs_user_action() || is_held(reason))
}

impl Session {
    /// Without `revision`, the Application may be Ready at any revision.
    pub(super) async fn wait(&self, name: &str, revision: String, waiting: &WaitFlags) -> anyhow::Result<()> {
        let (deadline, mut said) = (waiting.deadline(), String::new());
        let details = GetApplicationRequest { revision: revision.clone(), ..Default::default() };
        while !deadline.left().is_zero() {
            let reply = self.get_with(name, details.clone()).await?;
            let (has_revision, application) =
                (revision.is_empty() || reply.includes_revision, reply.application.unwrap_or_default());
            let progress = match has_revision {
                _ if application.delete_time.is_some() => bail!("Application {name} is being deleted"),
                true if application.ready => {
                    return self
                        .output
                        .tell(format!("Application {name} is Ready at revision {}.", application.revision));
                }
                true if needs_user(&application) && application.is_current => bail!(
                    "Application {name} is not Ready, and waiting longer will not help ({}): {}",
                    application.reason,
                    application.message
                ),
                true => application.message,
                // A failure from before the revision may be the very one that the revision corrects.
                false if application.ready => format!("Unmoor has not seen revision {revision} yet."),
                false => format!(
                    "Unmoor has not compared revision {revision} yet ({}): {}",
                    application.reason, application.message
                ),
            };
            if progress != said {
                self.output.tell(&progress)?;
                said = progress;
            }
            tokio::time::sleep(POLL * 2).await;
        }
        bail!("timed out after {} waiting for Application {name}: {said}", humantime::format_duration(waiting.timeout))
    }

    /// Waits until the Application's objects are healthy, even if they differ from Git. Fails if one is Degraded.
    pub(super) async fn wait_until_healthy(&self, name: &str) -> anyhow::Result<()> {
        loop {
            // Sleep before the first read, to give the watcher time to see the objects that were just applied.
            tokio::time::sleep(POLL).await;
            let objects: Vec<_> =
                self.get(name).await?.objects.into_iter().filter(|it| !it.hook).map(|it| it.object).collect();
            let nodes = self
                .trees(name)
                .await?
                .into_iter()
                .flat_map(|tree| tree.nodes)
                .filter(|it| objects.contains(&it.object));
            let health = nodes.map(|node| (Health::from(node.health.unwrap_or_default()), node.object));
            match health.max_by_key(|(health, _)| health.status) {
                Some((Health { status: HealthState::Degraded, message }, object)) => {
                    bail!("{} is Degraded: {message}", key(&object))
                }
                Some((health, _)) if health.status != HealthState::Healthy => {}
                _ => return Ok(()),
            }
        }
    }

    /// Polls the Application until `is_done` accepts it, and prints each new progress message.
    /// Returns `None` if the Application no longer exists.
    pub(super) async fn follow(
        &self,
        name: &str,
        deadline: Deadline,
        is_done: impl Fn(&Application) -> bool,
    ) -> anyhow::Result<Option<Application>> {
        let mut said = String::new();
        while !deadline.left().is_zero() {
            let application = match self.get(name).await {
                Err(problem) if problem.reason == Reason::NotFound => return Ok(None),
                reply => reply?.application.unwrap_or_default(),
            };
            if is_done(&application) {
                return Ok(Some(application));
            }
            // A deleted Application keeps the message of its last sync until the teardown first writes the status.
            // That old message is not progress of the deletion, so it is not printed.
            let is_progress =
                is_under_way(&application) != application.delete_time.is_some() || is_setback(&application);
            if is_progress && !application.ready && application.message != said {
                said = application.message;
                self.output.tell(&said)?;
            }
            tokio::time::sleep(POLL).await;
        }
        bail!(
            "timed out after {} waiting for Application {name}. Unmoor continues the work. To see what it is \
             waiting for, run `unmoor app get {name}`, or for a deletion `unmoor why application/{name}`.",
            humantime::format_duration(deadline.timeout)
        )
    }
}
