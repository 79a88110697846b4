//! Runs one pass over an Inventory. A pass repeats rounds of planning and acting until nothing more can be done now.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use unmoor_kube::{Target, WRITES_AHEAD};
use unmoor_model::{
    ObjectKey, Problem, Reason,
    api::{Inventory, InventorySpec, Stored},
    base::text::some_of,
    deletion::{
        app_tree::Claimant,
        bin::claims::needs_the_bin,
        outcome::Line,
        plan::{self, Facts, Fate, Hold, RoundRecord, Verdict},
    },
};

use crate::{
    Pruner,
    act::{Effect, act},
    binning::Filling,
    facts::Subject,
    report::Report,
};

const PASS_DEADLINE: Duration = Duration::from_mins(2);
/// A pass ends after this many rounds in a row without progress, for example because an object keeps changing.
const RETRY_ROUNDS: usize = 50;

/// The results of the writes of one round.
#[derive(Default)]
struct Round {
    record: RoundRecord,
    /// The objects to read again.
    touched: HashSet<ObjectKey>,
    dead_webhooks: Vec<String>,
    has_deleted: bool,
}

impl Pruner {
    /// `written_version` comes from a write that has just succeeded under a precondition, which is as good as a live read.
    pub(crate) async fn prune(&self, name: &str, written_version: Option<u64>) -> Result<Vec<Line>, Problem> {
        let cached = match written_version {
            Some(version) => self.inventories.get_version(&self.runtime.hub.namespace, name, version).await,
            None => None,
        };
        let inventory = match cached {
            Some(inventory) => inventory,
            None => self.inventory(name).await?,
        };
        if self.runtime.hub.is_read_only {
            let objects = some_of(inventory.spec.entries_with_intent().map(|entry| &entry.key), ", ");
            return Err(Reason::ReadOnly
                .because(format!("Unmoor runs with --read-only, so it does not delete or change {objects}")));
        }
        self.pass(inventory).await
    }

    #[tracing::instrument(name = "prune", skip_all, fields(application = %inventory.spec.application, cluster = inventory.spec.cluster.name))]
    async fn pass(&self, inventory: Arc<Inventory>) -> Result<Vec<Line>, Problem> {
        let target = self.reach(&inventory.spec.cluster).await?;
        let (inventory, gaps) = self.rebuild(&target, inventory).await?;
        let mut report = Report::new(self, &inventory, gaps);
        match tokio::time::timeout(PASS_DEADLINE, self.rounds(&target, inventory, &mut report)).await {
            Ok(Ok(())) => Ok(report.lines()),
            Ok(Err(problem)) => Err(problem),
            Err(_) => {
                Err(Reason::Deleting.because("the pruner's pass timed out; the next pass continues where it stopped"))
            }
        }
    }

    async fn rounds(
        &self,
        target: &Target,
        mut inventory: Arc<Inventory>,
        report: &mut Report<'_>,
    ) -> Result<(), Problem> {
        let (mut facts, mut retries) = (self.no_facts(), 0);
        let mut filling = Filling::new(self, target);
        self.seed_from_watcher(&inventory.spec, &mut facts).await;
        while inventory.spec.has_work() && retries < RETRY_ROUNDS {
            let subject = Subject::as_stored(&inventory);
            self.gather(target, subject, &mut facts).await?;
            // Contents are read again in each round, just before the DELETE, because no precondition can require that a
            // Namespace or CRD is empty.
            facts.contents.clear();
            facts.deleted_by_neighbours.clear();
            let due =
                plan::containers_to_read(&plan::plan(&inventory.spec, &facts), &facts).into_iter().cloned().collect();
            self.read_containers(target, subject, due, &mut facts).await?;
            let surveyed = Box::pin(filling.add_facts(&inventory.spec, &mut facts)).await;
            let verdicts = plan::plan(&inventory.spec, &facts);
            let filled = match surveyed {
                Ok(()) => Box::pin(filling.fill(&inventory.spec, &verdicts, &facts)).await,
                failed => failed,
            };
            let round = self.round(target, &inventory.spec, &verdicts, &facts, &filled, report).await;
            if round.record.is_empty() && round.touched.is_empty() {
                break;
            }
            retries = if round.has_deleted || !round.record.settled.is_empty() { 0 } else { retries + 1 };
            facts.observations.retain(|key, _| !round.touched.contains(key));
            facts.dead_webhooks.extend(round.dead_webhooks);
            // In both cases the next round starts from the current Inventory, so it notices an intent that was
            // withdrawn.
            let next = if round.record.is_empty() {
                self.inventories.fetch(inventory.namespace(), inventory.name()).await?
            } else {
                self.inventories.edit_spec(&inventory, |spec| round.record.store_in(spec)).await?
            };
            let Some(next) = next.filter(|next| next.uid() == inventory.uid()) else { break };
            inventory = next;
        }
        Ok(())
    }

    /// Hands over the retained containers that another Application now wants, and drops those that are gone.
    pub(crate) async fn review_retained(&self, inventory: &Arc<Inventory>) -> Result<(), Problem> {
        let (target, mut facts) = (self.reach(&inventory.spec.cluster).await?, self.no_facts());
        let spec = &inventory.spec.only_retained();
        self.gather(&target, Subject { spec, ..Subject::as_stored(inventory) }, &mut facts).await?;
        let mut verdicts = plan::plan(spec, &facts);
        verdicts.retain(|verdict| !verdict.is_pending());
        let round =
            self.round(&target, spec, &verdicts, &facts, &Ok(()), &mut Report::new(self, inventory, Vec::new())).await;
        self.inventories.edit_spec(inventory, |spec| spec.drop_entries(&round.record.settled)).await.map(drop)
    }

    /// Carries out the verdicts that are due. `filled` says whether the bin has what the deletions would take.
    async fn round(
        &self,
        target: &Target,
        inventory: &InventorySpec,
        verdicts: &[Verdict<'_>],
        facts: &Facts,
        filled: &Result<(), String>,
        report: &mut Report<'_>,
    ) -> Round {
        let mut round = Round { record: RoundRecord::new(verdicts, inventory, facts), ..Round::default() };
        report.planned(verdicts, &plan::due_hooks(verdicts, inventory, facts));
        for verdict in verdicts {
            match verdict.fate {
                Fate::Retain => report.acted(verdict, &Effect::Settled),
                Fate::Wait(Hold::Terminating) if report.has_deleted(verdict) => {
                    round.record.note_deleting(verdict.entry)
                }
                _ => {}
            }
        }
        let is_due =
            |verdict: &&Verdict| !matches!(verdict.fate, Fate::Wait(_) | Fate::Retain) && report.may_try(verdict);
        let due = &Vec::from_iter(verdicts.iter().filter(is_due));
        let write = |index: usize| async move {
            let verdict = due[index];
            match filled {
                Err(why) if verdict.fate == Fate::Delete && needs_the_bin(&verdict.entry.key) => {
                    (verdict, Effect::Failed(why.clone()))
                }
                _ => (verdict, act(&self.delete_rights, target, inventory, verdict, facts).await),
            }
        };
        let mut writes = stream::iter(0..due.len()).map(write).buffer_unordered(WRITES_AHEAD);
        let mut passing = BTreeMap::<_, Vec<_>>::new();
        while let Some((verdict, effect)) = writes.next().await {
            match (effect, &verdict.fate) {
                (Effect::Remarked(entry), Fate::HandOver(Claimant::Application(claimant))) => {
                    passing.entry(claimant).or_default().push((verdict, *entry))
                }
                (effect, _) => round.note(verdict, &effect, facts, report),
            }
        }
        // A hand-over changes the marks, then adds the entry to the new owner's Inventory, and only then drops the old
        // entry. If it is interrupted at any point, the object still has an entry.
        for (claimant, passed) in passing {
            let (verdicts, entries): (Vec<_>, Vec<_>) = passed.into_iter().unzip();
            let theirs = InventorySpec::new(claimant.clone(), inventory.cluster.clone());
            let recorded = self.inventories.take_in(theirs, &facts.control_namespace, &entries).await;
            let effect = recorded.map_or_else(|problem| Effect::Failed(problem.message), |()| Effect::Settled);
            verdicts.into_iter().for_each(|verdict| round.note(verdict, &effect, facts, report));
        }
        round
    }
}

impl Round {
    fn note(&mut self, verdict: &Verdict, effect: &Effect, facts: &Facts, report: &mut Report) {
        report.acted(verdict, effect);
        match effect {
            Effect::Settled | Effect::Deleted => return self.record.settled.push(verdict.entry.clone()),
            Effect::Outdated | Effect::Remarked(_) => {}
            Effect::Accepted => self.has_deleted = true,
            Effect::Failed(why) => match plan::unanswering_webhook(why).filter(|it| !facts.dead_webhooks.contains(*it))
            {
                Some(webhook) => self.dead_webhooks.push(webhook.to_owned()),
                None => return,
            },
        }
        self.touched.insert(verdict.entry.key.clone());
    }
}
