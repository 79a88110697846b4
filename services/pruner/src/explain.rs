//! Answers `unmoor why` for an Application. It finds the object that holds up the Application's plan, and follows that
//! object to the root cause.

use std::{collections::HashSet, sync::Arc};

use unmoor_diagnose::Diagnosis;
use unmoor_kube::View;
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{Application, Cluster, Health, Inventory, Lineage, Selector, Stored, TEARDOWN_FINALIZER},
    base::{data::counted_objects, kinds},
    deletion::{
        plan::{self, Fate, Hold},
        why::{Cause, Controller, Explanation, Place},
    },
    object::metadata::Observed,
};
use unmoor_proto::v1::{ApplicationRef, ExplainRequest};
use unmoor_runtime::Caller;

use crate::{Pruner, facts::Subject};

/// The result of examining one Application: another Application to examine next, or the final answer.
enum Lead {
    Application(AppRef),
    Found(Explanation),
}

impl Pruner {
    pub(crate) async fn why(&self, caller: &Caller, request: ExplainRequest) -> Result<Explanation, Problem> {
        let ExplainRequest { cluster, kind, namespace, name } = request;
        if !cluster.is_empty() {
            caller.may::<Cluster>("get", &self.runtime.hub.namespace, &cluster).await?;
            let selector = Selector::Name(cluster.clone());
            let target = self.reach(&self.fleet.confirm(&selector).await.required(&selector)?.usable()?).await?;
            let explanation = Diagnosis { target: &target }.explain(&kind, &namespace, &name).await?;
            return Ok(explanation.found_on(Place::Cluster(cluster)));
        }
        let mut name = self.runtime.application(Some(ApplicationRef { namespace, name }))?;
        let (mut chain, mut seen) = (Vec::new(), HashSet::new());
        while seen.insert(name.clone()) {
            match caller.may_on("get", &name).await {
                Err(problem) if !chain.is_empty() => return Ok(Cause::Nothing(problem.message).conclude(chain)),
                allowed => allowed?,
            }
            match self.examine(&name, &mut chain).await? {
                Lead::Application(next) => name = next,
                Lead::Found(explanation) => return Ok(explanation),
            }
        }
        Ok(Cause::Nothing(format!(
            "that leads back to Application {name}; these Applications wait for one another until a deadline passes"
        ))
        .conclude(chain))
    }

    async fn examine(&self, name: &AppRef, chain: &mut Vec<String>) -> Result<Lead, Problem> {
        let application = self.applications.fetch(&name.namespace, &name.name).await?;
        let mut inventories = self.inventories.of(&self.runtime.hub.namespace, name);
        inventories.retain(|inventory| !inventory.spec.is_empty());
        inventories.sort_by_key(|inventory| !inventory.spec.has_work());
        let since = application.as_ref().and_then(|it| it.metadata.deletion_timestamp.as_ref());
        chain.push(match (&application, since) {
            (None, _) if inventories.is_empty() && chain.is_empty() => {
                return Err(
                    Reason::NotFound.because(format!("there is no Application {name}, and no leftover with that name"))
                );
            }
            (None, _) if inventories.is_empty() => format!("Application {name} has just disappeared"),
            (None, _) => format!("Application {name} is gone, and has left objects behind"),
            (Some(_), None) => format!("Application {name} is not being deleted"),
            (Some(it), Some(since)) => {
                let deadline = it.deadline().map_or("has no deadline".into(), |at| {
                    format!("Unmoor will remove its finalizer at {at} at the latest")
                });
                format!("Application {name} has been terminating since {}, and {deadline}", since.0)
            }
        });
        let foreign = application.as_ref().filter(|it| it.is_terminating() && !it.has_finalizer(TEARDOWN_FINALIZER));
        let cause = match (foreign.and_then(|it| it.metadata.finalizers.as_ref()?.first()), inventories.first()) {
            (Some(finalizer), _) => {
                chain.push(format!("Unmoor has removed its own finalizer, but the finalizer {finalizer} remains"));
                let object = unmoor_model::GroupKind::from(kinds::APPLICATION).named(&name.namespace, &name.name);
                let controller = Controller::Unknown("the finalizer is not Unmoor's".into());
                Cause::Finalizer { object, name: finalizer.clone(), index: 0, controller }
            }
            (_, Some(inventory)) if let Some(delegate) = inventory.spec.delegate().filter(|_| since.is_some()) => {
                let (hub, chain) = (&self.runtime.hub.target, std::mem::take(chain));
                return Ok(Lead::Found(
                    Diagnosis { target: hub }
                        .investigate(delegate.deployer.clone(), chain, false)
                        .await
                        .found_on(Place::Hub),
                ));
            }
            (_, Some(inventory)) if inventory.spec.has_work() => {
                let place = Place::Cluster(inventory.spec.cluster.name.clone());
                return Ok(match self.examine_plan(inventory, chain).await? {
                    Lead::Found(explanation) => Lead::Found(explanation.found_on(place)),
                    next @ Lead::Application(_) => next,
                });
            }
            (_, Some(inventory)) if application.is_none() => Cause::Held { inventory: inventory.name().to_owned() },
            _ if since.is_some() => Cause::Nothing(
                "no object blocks the deletion; if the Application stays, check that the reconciler is running".into(),
            ),
            _ => Cause::Nothing("none of its objects is waiting to be pruned".into()),
        };
        Ok(Lead::Found(cause.conclude(std::mem::take(chain)).found_on(Place::Hub)))
    }

    async fn examine_plan(&self, inventory: &Arc<Inventory>, chain: &mut Vec<String>) -> Result<Lead, Problem> {
        let (spec, mut facts) = (&inventory.spec, self.no_facts());
        chain.push(format!(
            "on Cluster {}, it waits for {}",
            spec.cluster.name,
            counted_objects(spec.entries_with_intent().map(|entry| &entry.key))
        ));
        let found = |cause: Cause, chain: &mut Vec<String>| Ok(Lead::Found(cause.conclude(std::mem::take(chain))));
        let target = match self.reach(&spec.cluster).await {
            Ok(target) => target,
            Err(problem) => return found(Cause::Cluster { name: spec.cluster.name.clone(), problem }, chain),
        };
        self.gather(&target, Subject::as_stored(inventory), &mut facts).await?;
        let verdicts = plan::plan(spec, &facts);
        if let Some(hook) = plan::due_hooks(&verdicts, spec, &facts).first() {
            let key = hook.instance(&spec.teardown_run(hook.phase)).key;
            let state = match target.read(&key, View::Whole).await {
                Observed::Present(object) => Health::of(&key.group_kind(), &object).message,
                Observed::Gone => "the hook has not been created yet".to_owned(),
                Observed::Unknown(why) => why,
            };
            chain.push(format!("the {} hook {key} must succeed first", hook.phase));
            return found(Cause::Hook { object: key, state, inventory: inventory.name().to_owned() }, chain);
        }
        let hold = |fate: &Fate| if let Fate::Wait(hold) = fate { *hold } else { Hold::Contents };
        let Some(first) = verdicts.iter().filter(|it| it.is_pending()).min_by_key(|it| (it.step, hold(&it.fate)))
        else {
            return found(
                Cause::Nothing("none of them needs to be deleted, so Unmoor will finish shortly".into()),
                chain,
            );
        };
        let key = first.entry.key.clone();
        let failure = self.failures.lock().get(inventory.name()).cloned().unwrap_or_default();
        match hold(&first.fate) {
            Hold::Approval | Hold::Claims => {
                return found(
                    Cause::Approval { application: spec.application.clone(), why: first.reason.clone() },
                    chain,
                );
            }
            Hold::Teardown => {
                if let Some(other) =
                    facts.dependents.first().or(facts.used_by.get(&key).and_then(|users| users.first()))
                {
                    chain.push(first.reason.clone());
                    return Ok(Lead::Application(other.clone()));
                }
            }
            Hold::Terminating if key.is(kinds::APPLICATION) && spec.cluster.identity == self.runtime.hub.identity => {
                return Ok(Lead::Application(AppRef::new(&key.namespace, &key.name)));
            }
            Hold::Terminating
                if key.is(kinds::APPLICATION_SET) && spec.cluster.identity == self.runtime.hub.identity =>
            {
                let is_its_own = |it: &Application| {
                    it.namespace() == key.namespace && Lineage::of(it).is_some_and(|it| it.set == key.name)
                };
                if let Some(generated) = self.applications.select(|it| it.is_terminating() && is_its_own(it)).first() {
                    chain.push(format!("{key} waits for its Applications"));
                    return Ok(Lead::Application(generated.reference()));
                }
            }
            _ if first.fate == Fate::Delete && !failure.is_empty() => {
                chain.push(format!("{key} could not be deleted"));
                let webhook = match plan::unanswering_webhook(&failure) {
                    Some(name) => Diagnosis { target: &target }.webhook_named(name, &failure).await,
                    None => None,
                };
                return found(
                    webhook.unwrap_or(Cause::Refused { inventory: inventory.name().to_owned(), why: failure }),
                    chain,
                );
            }
            _ => {}
        }
        Ok(Lead::Found(Diagnosis { target: &target }.investigate(key, std::mem::take(chain), true).await))
    }
}
