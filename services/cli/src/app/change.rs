//! The `unmoor app` commands that change something: `sync`, `rollback`, `delete` and `approve`.
//! Before anything is deleted, each command prints its plan and asks for confirmation.

use anyhow::{Context, anyhow, bail, ensure};
use unmoor_model::{
    Reason,
    base::{data::counted_objects, text::counted},
};
use unmoor_proto::v1::*;

use super::{Session, SyncOptions, WaitFlags, key, wait::is_under_way};
use crate::{
    flags::ConfirmFlags,
    output::{self, columns, say},
};

/// The sync to go back to. A later sync that has failed, or that hangs, is not in the history but has changed the cluster.
fn previous_sync(reply: &GetApplicationResponse) -> Option<u32> {
    let last = reply.history.last()?;
    let has_failed_since = reply.failed_syncs.last().is_some_and(|failed| failed.number > last.number);
    let is_syncing = reply.application.iter().flat_map(Application::actions).any(|action| action == Action::Terminate);
    if has_failed_since || is_syncing {
        return Some(last.number);
    }
    // A second rollback goes further back, and not forward to the sync that the first one undid.
    let shown = last.rollback.unwrap_or(last.number);
    reply.history.iter().rev().find(|sync| sync.number < shown).map(|sync| sync.number)
}

impl Session {
    pub(super) async fn roll_back(
        &self,
        name: &str,
        request: SyncApplicationRequest,
        options: &SyncOptions,
    ) -> anyhow::Result<()> {
        let number = request.rollback.or(previous_sync(&self.get(name).await?));
        let number = number.with_context(|| format!("Application {name} has no earlier sync to roll back to"))?;
        self.sync(name, SyncApplicationRequest { rollback: Some(number), ..request }, options).await
    }

    pub(super) async fn sync(
        &self,
        name: &str,
        wanted: SyncApplicationRequest,
        options: &SyncOptions,
    ) -> anyhow::Result<()> {
        let &SyncOptions { prune, wait, ref confirm, ref waiting } = options;
        let request = |dry_run, revision| SyncApplicationRequest {
            application: self.named(name),
            prune,
            dry_run,
            revision,
            ..wanted.clone()
        };
        let (objects, rollback) = (&wanted.objects, wanted.rollback);
        let plan = self.client.call(self.client.applications().sync_application(request(true, String::new()))).await?;
        let is_shown = prune || confirm.dry_run || !plan.teardowns.is_empty();
        if is_shown {
            self.output.show(&plan, || {
                say(format!("Revision {} has {} to apply.", plan.revision, counted(plan.changes.len(), "object")))?;
                columns(plan.changes.iter().map(|it| [it.action.clone(), key(&it.object), it.reason.clone()]))?;
                plan.prune.iter().chain(&plan.teardowns).try_for_each(output::plan)
            })?;
            if !confirm.allows(&format!("Sync Application {name}, with the deletions shown above?"))? {
                return Ok(());
            }
        }
        // The sync is pinned to the revision of the plan, so that a newer commit cannot delete what was not shown.
        let seen = if is_shown { plan.revision.clone() } else { String::new() };
        let id =
            self.client.call(self.client.applications().sync_application(request(false, seen.clone()))).await?.sync_id;
        // Sync IDs are timestamps. A later request replaces this one, so the result of a later request also counts.
        let asked = |id: &str| id.parse::<jiff::Timestamp>().ok();
        let deadline = waiting.deadline();
        let ended =
            self.follow(name, deadline, |it| asked(&it.last_sync_id) >= asked(&id) || it.delete_time.is_some()).await?;
        let Some(ended) = ended.filter(|it| it.delete_time.is_none()) else {
            bail!("Application {name} was deleted during the sync")
        };
        let has_moved = is_shown
            && rollback.is_none()
            && !ended.last_sync_succeeded
            && ended.revision != seen
            && ended.sync_state() != SyncState::Unknown;
        ensure!(
            !has_moved,
            "Application {name} was not synced, because its source changed to revision {} after the plan was made. \
             Run the command again.",
            ended.revision
        );
        let has_failed = [Reason::ApprovalRequired, Reason::DeleteFailed].iter().any(|it| it.as_str() == ended.reason);
        ensure!(
            ended.last_sync_succeeded && !has_failed,
            "the sync of Application {name} did not succeed ({}): {}",
            ended.reason,
            ended.message
        );
        // After a partial sync or a rollback, the cluster may differ from Git, so the Application may never become
        // Ready. In those cases `--wait` waits only for the objects to become healthy.
        let is_whole = objects.is_empty() && rollback.is_none();
        if wait && !is_whole {
            let limit = humantime::format_duration(waiting.timeout);
            let late = |_| {
                anyhow!(
                    "timed out after {limit} waiting for the objects of Application {name} to become Healthy. \
                     To see which are not, run `unmoor app tree {name}`."
                )
            };
            tokio::time::timeout(deadline.left(), self.wait_until_healthy(name)).await.map_err(late)??;
        }
        if let Some(number) = rollback {
            let pin = if wanted.pin {
                format!(" It stays there until you run `unmoor app resume {name}`.")
            } else {
                String::new()
            };
            return self.output.tell(format!(
                "Application {name} was rolled back to sync {number}, at revision {}.{pin}",
                plan.revision
            ));
        }
        let is_settled = |it: &Application| it.ready || it.delete_time.is_some() || !is_under_way(it);
        let wait = wait && is_whole;
        let ended = if wait { self.follow(name, deadline, is_settled).await?.unwrap_or_default() } else { ended };
        ensure!(
            ended.ready || !wait,
            "Application {name} is not Ready, and waiting longer will not help ({}): {}",
            ended.reason,
            ended.message
        );
        let readiness = if ended.ready { "Ready" } else { "Not Ready" };
        self.output.tell(format!(
            "The sync has finished, and Application {name} is {}.\n{readiness}: {}",
            ended.sync_status, ended.message
        ))
    }

    pub(super) async fn delete(
        &self,
        name: &str,
        orphan: bool,
        confirm: &ConfirmFlags,
        wait: Option<&WaitFlags>,
    ) -> anyhow::Result<()> {
        let request = |dry_run, uid: &str| DeleteApplicationRequest {
            application: self.named(name),
            orphan,
            dry_run,
            uid: uid.to_owned(),
        };
        let uid = self.get(name).await?.application.unwrap_or_default().uid;
        match self.client.call(self.client.applications().delete_application(request(true, &uid))).await {
            Ok(plan) => self.output.show(&plan, || match plan.previews.as_slice() {
                [] => say(format!("Application {name} has no objects to delete.")),
                previews => previews.iter().try_for_each(output::plan),
            })?,
            // The pruner makes the plan. With `--yes`, the deletion must be possible even while the pruner is down.
            Err(problem) if confirm.yes && !confirm.dry_run => self
                .output
                .tell(format!("Continuing without a plan, because --yes was given. The plan failed: {problem}"))?,
            Err(problem) => return Err(problem.into()),
        }
        if !confirm.allows(&format!("Delete Application {name}?"))? {
            return Ok(());
        }
        self.client.call(self.client.applications().delete_application(request(false, &uid))).await?;
        let Some(waiting) = wait else { return self.output.tell(format!("Application {name} is being deleted.")) };
        self.follow(name, waiting.deadline(), |it| it.uid != uid).await?;
        self.output.tell(format!("Application {name} is gone."))
    }

    pub(super) async fn approve(&self, name: &str, confirm: &ConfirmFlags) -> anyhow::Result<()> {
        let request = |dry_run, uids| ApprovePruneRequest { application: self.named(name), uids, dry_run };
        let plan = self.client.call(self.client.applications().approve_prune(request(true, Vec::new()))).await?;
        let preview = plan.preview.clone().unwrap_or_default();
        self.output.show(&plan, || plan.preview.iter().chain(&plan.teardowns).try_for_each(output::plan))?;
        let waiting = unmoor_proto::lines(preview.outcomes).into_iter().filter(|line| line.outcome.awaits_approval());
        let (uids, keys): (Vec<_>, Vec<_>) = waiting.filter_map(|line| Some((line.uid?.0, line.key))).unzip();
        ensure!(!uids.is_empty(), "no object of Application {name} is waiting for approval");
        if confirm.allows(&format!("Delete {}?", counted_objects(&keys)))? {
            let reply = self.client.call(self.client.applications().approve_prune(request(false, uids))).await?;
            self.output
                .tell(format!("Approved the deletion of {}.", counted(reply.approved_count as usize, "object")))?;
        }
        Ok(())
    }
}
