//! `app sync`, `delete` and `approve`.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use unmoor_model::{
    Reason,
    api::{Health, HealthState},
    base::text::counted,
};
use unmoor_proto::v1::*;

use super::{Patience, Session, SyncOptions, key};
use crate::{
    flags::Caution,
    output::{self, columns, say},
};

const POLL: Duration = Duration::from_millis(200);

fn is_under_way(application: &Application) -> bool {
    [Reason::Syncing, Reason::Progressing, Reason::Pruning].iter().any(|reason| reason.as_str() == application.reason)
}

fn is_setback(application: &Application) -> bool {
    [Reason::ApplyFailed, Reason::HookFailed].iter().any(|reason| reason.as_str() == application.reason)
}

impl Session {
    pub(super) async fn roll_back(&self, name: &str, number: Option<u32>, options: &SyncOptions) -> anyhow::Result<()> {
        let previous = self.get(name).await?.history.iter().rev().nth(1).map(|sync| sync.number);
        let number =
            number.or(previous).with_context(|| format!("Application {name} has no earlier sync on record"))?;
        self.sync(name, Vec::new(), Some(number), options).await
    }

    pub(super) async fn sync(
        &self,
        name: &str,
        objects: Vec<String>,
        rollback: Option<u32>,
        options: &SyncOptions,
    ) -> anyhow::Result<()> {
        let &SyncOptions { prune, wait, ref caution, ref patience } = options;
        let request = |dry_run, revision| SyncApplicationRequest {
            application: self.named(name),
            prune,
            dry_run,
            revision,
            objects: objects.clone(),
            rollback,
        };
        let plan = self.client.call(self.client.applications().sync_application(request(true, String::new()))).await?;
        let is_shown = prune || caution.dry_run || !plan.teardowns.is_empty();
        if is_shown {
            self.output.show(&plan, || {
                say(format!("At {}, {} to apply.", plan.revision, counted(plan.changes.len(), "object")))?;
                columns(plan.changes.iter().map(|it| [it.action.clone(), key(&it.object), it.reason.clone()]))?;
                plan.prune.iter().chain(&plan.teardowns).try_for_each(output::plan)
            })?;
            if !caution.allows(&format!("Sync Application {name}, and delete these?"))? {
                return Ok(());
            }
        }
        let seen = if is_shown { plan.revision.clone() } else { String::new() };
        let id =
            self.client.call(self.client.applications().sync_application(request(false, seen.clone()))).await?.sync_id;
        // A later request replaces ours, and its result is as good.
        let asked = |id: &str| id.parse::<jiff::Timestamp>().ok();
        let ended =
            self.follow(name, patience, |it| asked(&it.last_sync_id) >= asked(&id) || it.delete_time.is_some()).await?;
        let Some(ended) = ended.filter(|it| it.delete_time.is_none()) else { bail!("Application {name} was deleted") };
        let has_moved = is_shown
            && rollback.is_none()
            && !ended.last_sync_succeeded
            && ended.revision != seen
            && ended.sync_status != "Unknown";
        ensure!(!has_moved, "the source has moved on to {}, so nothing was synced; run this again", ended.revision);
        let has_failed = [Reason::ApprovalRequired, Reason::DeleteFailed].iter().any(|it| it.as_str() == ended.reason);
        ensure!(ended.last_sync_succeeded && !has_failed, "{}: {}", ended.reason, ended.message);
        // After these it may well differ from Git, and so never be Ready.
        let is_whole = objects.is_empty() && rollback.is_none();
        if wait && !is_whole {
            let late = |_| anyhow!("gave up waiting; see `unmoor app tree {name}`");
            tokio::time::timeout(patience.timeout, self.until_all_runs(name)).await.map_err(late)??;
        }
        if let Some(number) = rollback {
            return self
                .output
                .tell(format!("Application {name} is rolled back to sync {number}, at {}.", plan.revision));
        }
        let (is_settled, wait) =
            (|it: &Application| it.ready || it.delete_time.is_some() || !is_under_way(it), wait && is_whole);
        let ended = if wait { self.follow(name, patience, is_settled).await?.unwrap_or_default() } else { ended };
        ensure!(
            ended.ready || !wait,
            "Application {name} will not become Ready by waiting. {}: {}",
            ended.reason,
            ended.message
        );
        self.output.tell(format!("Application {name} is {}: {}", ended.sync_status, ended.message))
    }

    pub(super) async fn delete(
        &self,
        name: &str,
        orphan: bool,
        caution: &Caution,
        wait: Option<&Patience>,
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
                [] => say(format!("Application {name} has no objects on record.")),
                previews => previews.iter().try_for_each(output::plan),
            })?,
            // Someone who is sure must be able to delete while the pruner is down.
            Err(problem) if caution.yes && !caution.dry_run => {
                self.output.tell(format!("There is no plan to show: {problem}"))?
            }
            Err(problem) => return Err(problem.into()),
        }
        if !caution.allows(&format!("Delete Application {name}?"))? {
            return Ok(());
        }
        self.client.call(self.client.applications().delete_application(request(false, &uid))).await?;
        let Some(patience) = wait else { return self.output.tell(format!("Application {name} is being deleted.")) };
        self.follow(name, patience, |it| it.uid != uid).await?;
        self.output.tell(format!("Application {name} is gone."))
    }

    pub(super) async fn approve(&self, name: &str, caution: &Caution) -> anyhow::Result<()> {
        let request = |dry_run, uids| ApprovePruneRequest { application: self.named(name), uids, dry_run };
        let plan = self.client.call(self.client.applications().approve_prune(request(true, Vec::new()))).await?;
        let preview = plan.preview.clone().unwrap_or_default();
        self.output.show(&plan, || plan.preview.iter().chain(&plan.teardowns).try_for_each(output::plan))?;
        let waiting = unmoor_proto::lines(preview.outcomes).into_iter().filter(|line| line.outcome.awaits_approval());
        let uids: Vec<_> = waiting.filter_map(|line| Some(line.uid?.0)).collect();
        ensure!(!uids.is_empty(), "none of these objects waits for approval");
        if caution.allows(&format!("Delete {}?", counted(uids.len(), "object")))? {
            let reply = self.client.call(self.client.applications().approve_prune(request(false, uids))).await?;
            self.output
                .tell(format!("Approved the deletion of {}.", counted(reply.approved_count as usize, "object")))?;
        }
        Ok(())
    }

    /// Waits until what is on the cluster is healthy, whatever Git says.
    async fn until_all_runs(&self, name: &str) -> anyhow::Result<()> {
        loop {
            // First, so that the watcher has seen the last applies.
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

    /// Waits until the Application is done or gone, and says what it waits for meanwhile.
    async fn follow(
        &self,
        name: &str,
        patience: &Patience,
        is_done: impl Fn(&Application) -> bool,
    ) -> anyhow::Result<Option<Application>> {
        let (began, mut said) = (tokio::time::Instant::now(), String::new());
        while began.elapsed() < patience.timeout {
            let application = match self.get(name).await {
                Err(problem) if problem.reason == Reason::NotFound => return Ok(None),
                reply => reply?.application.unwrap_or_default(),
            };
            if is_done(&application) {
                return Ok(Some(application));
            }
            // Until the teardown first reports, a deleted Application still speaks of its health.
            let is_progress =
                is_under_way(&application) != application.delete_time.is_some() || is_setback(&application);
            if is_progress && !application.ready && application.message != said {
                said = application.message;
                self.output.tell(&said)?;
            }
            tokio::time::sleep(POLL).await;
        }
        bail!("gave up waiting; see `unmoor app get {name}`, or `unmoor why application/{name}`")
    }
}
