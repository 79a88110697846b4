//! Evaluates an Application under a proposal: renders it, and asks its cluster about each apply.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;
use unmoor_model::{
    ObjectKey, Problem, Reason,
    api::{Application, Holds, InventorySpec, ObjectHold, Phase, Prune},
    base::{kinds, text::some_of},
    cluster::lookup::{Lookup, Registration},
    inventory::{Applied, Change, Difference},
    proposal::{Action, Compared, Due, Evaluation, PlannedObject, Visibility, keep_random_values},
    render::manifest::Manifest,
    sync::gate::Gate,
};

use super::{Planner, Proposal};
use crate::sync::{Applier, Comparison, Desired, DryRun};

const DRY_RUNS_AT_ONCE: usize = 4;

impl Planner {
    pub(super) async fn evaluate_application(
        &self,
        proposal: &Proposal,
        due: &Due,
        application: &Application,
        evaluation: &mut Evaluation,
    ) -> Result<(), Problem> {
        let Some(cluster) = self.destination(due, application, evaluation)? else { return Ok(()) };
        let (engine, spec) = (&self.engine, &application.spec);
        let mut inventory = engine.records.record(application, cluster.usable()?, None).await?.spec().clone();
        if inventory.incomplete {
            return Err(Reason::NotChecked.because("its Inventory was lost, and has not been rebuilt yet"));
        }
        inventory.account = engine.projects.permit(application, &cluster, &inventory)?;
        inventory.describe(application, &cluster);
        engine.projects.note_deletion_settings(&mut inventory);

        let desired = engine.proposed(application, &cluster, &inventory, proposal, 0).await?;
        if let Some((_, problem)) = &desired.render.unserved {
            return Err(problem.clone());
        }
        let comparison = engine.compare(application, &desired, &inventory, true).await?;
        let changes: Vec<_> = comparison.changes.iter().filter(|change| !change.is_drift).collect();
        let applier = Applier::new(engine, spec, &desired.target, &inventory).with_previous(&comparison.previous);
        applier.check_namespace(&Vec::from_iter(changes.iter().map(|change| &change.manifest.key))).await?;
        inventory.check_room(&desired.render.keys(), &comparison.changes, &desired.render.hooks)?;

        let is_update = |change: &&Change| matches!(change.difference, Difference::Outdated(_));
        let again = match !desired.digest.chart_inputs.is_empty() && changes.iter().any(is_update) {
            true => engine.proposed(application, &cluster, &inventory, proposal, 1).await?.render.manifests,
            false => Vec::new(),
        };
        let again = again.iter().map(|manifest| (&manifest.key, manifest)).collect();
        let is_on_hub = inventory.cluster.identity == self.runtime.hub.identity;
        let dry_runs = DryRuns { applier: &applier, comparison: &comparison, inventory: &inventory, again, is_on_hub };
        dry_runs.run(&changes, evaluation).await;

        let has_applies = changes.iter().any(|change| change.can_be_applied());
        let assumed = assume_sync(application, &desired, &comparison, inventory.clone(), evaluation);
        let prunes = assumed.entries.iter().filter(|it| it.is_stale()).count()
            > inventory.entries.iter().filter(|it| it.is_stale()).count();
        if has_applies || prunes || due.is_new {
            let hooks = desired.render.sync_hooks().filter(|hook| hook.phase != Phase::SyncFail);
            let run = hooks
                .map(|hook| PlannedObject::new(&hook.key, Action::RunHook, format!("it is a {} hook", hook.phase)));
            evaluation.plan.objects.extend(run);
        }
        self.assume_moves(application, &assumed, evaluation);
        evaluation.inventories.push(assumed);
        if !evaluation.plan.objects.is_empty() || prunes {
            let is_staged = self.engine.rollouts.includes(application);
            evaluation.plan.notes.extend(what_holds_the_sync(application, &desired, is_staged));
            let holds = Holds::of(application, jiff::Timestamp::now()).0;
            let note = |hold: ObjectHold| {
                format!("{} has a hold, so it is not changed or deleted before {}.", hold.object, hold.until)
            };
            evaluation.plan.notes.extend(holds.into_iter().map(note));
        }
        Ok(())
    }

    /// Returns `None` for an Application that has no Cluster, with or without the proposal.
    fn destination(
        &self,
        due: &Due,
        application: &Application,
        evaluation: &mut Evaluation,
    ) -> Result<Option<Registration>, Problem> {
        let (spec, plan) = (&application.spec, &mut evaluation.plan);
        plan.identity = None;
        let selector = spec.destination.selector()?;
        let lookup = selector.choose(&due.fleet);
        plan.cluster = lookup.found().map_or(application.cluster_name(), |cluster| &cluster.name).to_owned();
        plan.identity = lookup.found().and_then(|cluster| cluster.identity.clone());
        spec.validate().and(self.engine.projects.admit(application))?;
        if spec.engine.is_some() {
            return Err(Reason::NotChecked.because("it is delegated to Argo CD, which decides what it applies"));
        }
        let stored = self.engine.applications.named(&application.reference());
        if lookup == Lookup::NotFound && stored.is_some_and(|it| it.spec.destination == spec.destination) {
            plan.notes.push("It has no Cluster, so nothing happens until one is registered.".into());
            return Ok(None);
        }
        lookup.required(&selector).map(Some)
    }

    /// Gives the Inventories on the clusters that the Application leaves their intents.
    fn assume_moves(&self, application: &Application, assumed: &InventorySpec, evaluation: &mut Evaluation) {
        for old in self.engine.records.inventories.of(&self.runtime.hub.namespace, &assumed.application) {
            if old.spec.cluster.identity != assumed.cluster.identity && old.spec.was_left_for(assumed) {
                let mut left = InventorySpec { deletion: assumed.deletion.clone(), ..old.spec.clone() };
                let cause = format!("the Application moves to Cluster {}", assumed.cluster.name);
                left.set_intent_without_hooks(application.spec.deletion_action(), &cause, Timestamp::UNIX_EPOCH);
                evaluation.inventories.push(left);
            }
        }
    }
}

fn what_holds_the_sync(application: &Application, desired: &Desired, is_staged: bool) -> Option<String> {
    let manual = application.spec.sync_policy.automation().is_none();
    match Gate::of(application).unless_pinned(application, None) {
        Gate::Open if let Some(window) = &desired.window => Some(format!("This waits, because {}.", window.problem)),
        Gate::Open if is_staged && !manual => {
            Some("This happens when the rollout of its ApplicationSet reaches it.".to_owned())
        }
        Gate::Open => {
            manual.then(|| "It has no automated sync, so this happens at its next `unmoor app sync`.".to_owned())
        }
        Gate::Waiting(_) => Some("It is pinned, so this happens when it is resumed.".to_owned()),
        Gate::Closed(_) => Some("It is suspended, so this happens when it is resumed.".to_owned()),
    }
}

/// Returns the Inventory as the sync would leave it for the pruner. The intents are dated long ago, so that the pruner
/// does not wait for writes that may still be in flight.
fn assume_sync(
    application: &Application,
    desired: &Desired,
    comparison: &Comparison,
    mut inventory: InventorySpec,
    evaluation: &mut Evaluation,
) -> InventorySpec {
    let (wanted, objects) = (desired.render.keys(), &mut evaluation.plan.objects);
    inventory.withdraw_intent();
    inventory.note_claims(&wanted, &comparison.changes);
    if application.spec.sync_policy.prunes() {
        inventory.assume_prune(&wanted, Prune::at(&desired.revision, Timestamp::UNIX_EPOCH));
    } else {
        let why = "it is no longer in Git, but the Application does not prune by itself";
        let dropped = inventory.surplus(&wanted).filter(|entry| !entry.dropped);
        objects.extend(dropped.map(|entry| PlannedObject::new(&entry.key, Action::Keep, why)));
        inventory.withdraw_entry_intents(&wanted, false);
        inventory.note_baseline(&wanted);
    }
    let recreated: HashSet<_> = objects.iter().filter(|it| it.action == Action::Recreate).map(|it| &it.key).collect();
    let manifests = desired.render.manifests.iter().filter(|manifest| recreated.contains(&manifest.key));
    inventory.settle(&Vec::from_iter(manifests.map(|it| (it, Applied::NeedsRecreate))), &HashSet::new());
    inventory
}

/// The dry runs of one Application's applies.
struct DryRuns<'a> {
    applier: &'a Applier<'a>,
    comparison: &'a Comparison<'a>,
    inventory: &'a InventorySpec,
    /// The manifests of a second render, if the source is a chart.
    again: HashMap<&'a ObjectKey, &'a Manifest>,
    is_on_hub: bool,
}

impl DryRuns<'_> {
    async fn run(&self, changes: &[&Change<'_>], evaluation: &mut Evaluation) {
        let mut answers =
            stream::iter(0..changes.len()).map(|index| self.ask(changes[index])).buffered(DRY_RUNS_AT_ONCE);
        let mut random = Vec::new();
        for change in changes {
            let Some((answer, visibility)) = answers.next().await else { break };
            let manifest = change.manifest;
            if self.is_on_hub {
                match &answer {
                    DryRun::Accepted(_, predicted) => {
                        evaluation.note_on_hub(&manifest.key, predicted, change.is_theirs())
                    }
                    DryRun::NotChecked(_) => {
                        evaluation.note_on_hub(&manifest.key, &manifest.body(), change.is_theirs())
                    }
                    DryRun::NeedsRecreate | DryRun::Refused(_) => {}
                }
            }
            if let DryRun::Accepted(live, predicted) = &answer {
                evaluation.plan.objects.extend(Compared { manifest, live, predicted, visibility }.scaled_away());
            }
            random.extend(self.redrawn(change).map(|manifest| &manifest.key));
            // A claim that is older than the proposal is no news.
            let is_old_claim = change.is_theirs() && self.inventory.open_claims().any(|it| it.key == manifest.key);
            evaluation.plan.objects.extend(self.planned(change, answer, visibility).filter(|_| !is_old_claim));
        }
        if !random.is_empty() {
            let objects = some_of(random, ", ");
            let note =
                format!("The chart draws random values in {objects}. They are not shown, but a sync draws them again.");
            evaluation.plan.notes.push(note);
        }
    }

    /// Returns the second render's manifest for an existing object, if it differs from the first.
    fn redrawn(&self, change: &Change) -> Option<&Manifest> {
        let again = self.again.get(&change.manifest.key).filter(|it| it.checksum != change.manifest.checksum);
        again.copied().filter(|_| matches!(change.difference, Difference::Outdated(_)))
    }

    async fn ask(&self, change: &Change<'_>) -> (DryRun, Visibility) {
        let (key, live) = (&change.manifest.key, self.comparison.object(&change.manifest.key));
        let visibility = self.inventory.visibility(change, live);
        // The API server's refusal of a Secret can quote its values.
        let in_errors = if key.is(kinds::SECRET) { Visibility::FieldNames } else { visibility };
        let mut answer = self.applier.dry_run(change, live, in_errors).await;
        if let (DryRun::Accepted(before, predicted), Some(manifest)) = (&mut answer, self.redrawn(change))
            && let DryRun::Accepted(_, again) =
                self.applier.dry_run(&Change { manifest, ..change.clone() }, live, in_errors).await
        {
            keep_random_values(before, predicted, &again);
        }
        (answer, visibility)
    }

    fn planned(&self, change: &Change, answer: DryRun, visibility: Visibility) -> Option<PlannedObject> {
        let (manifest, key) = (change.manifest, &change.manifest.key);
        let uid = self.inventory.entry(key).and_then(|entry| entry.uid.clone());
        let unverified = |action, reason: &str| {
            let manifest_only =
                Compared { manifest, live: &Value::Null, predicted: &Value::Null, visibility }.planned()?;
            Some(PlannedObject { action, reason: reason.to_owned(), uid: uid.clone(), ..manifest_only })
        };
        let mut planned = match answer {
            DryRun::Accepted(live, predicted) => {
                Compared { manifest, live: &live, predicted: &predicted, visibility }.planned()?
            }
            DryRun::NeedsRecreate => PlannedObject {
                restarts_pods: key.tier() == kinds::Tier::Workload,
                ..unverified(Action::Recreate, "an immutable field changes")?
            },
            DryRun::Refused(why) => unverified(Action::Refuse, &why)?,
            DryRun::NotChecked(why) if manifest.recreates && uid.is_some() => {
                unverified(Action::NotChecked, &format!("it is recreated if an immutable field changes; {why}"))?
            }
            DryRun::NotChecked(not_checked) => {
                let action = if change.difference == Difference::Absent { Action::Create } else { Action::Update };
                PlannedObject { not_checked, ..unverified(action, "")? }
            }
        };
        match &change.difference {
            Difference::Theirs(owner) => planned.other_owner = Some(owner.clone()),
            _ if planned.action == Action::TakeOver => planned.reason = "it exists already, without an owner".into(),
            _ => {}
        }
        Some(planned)
    }
}
