//! The pass of an Application, cut into steps where the reconciler waits for a server.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use unmoor_model::{
    AppRef, ClusterId, GroupKind, Problem, Reason,
    api::{
        self, Application, ClusterRef, Entry, InventorySpec, Operation, Origin, Prune, Selector, Stored, SyncState,
        SyncStatus, commits,
    },
    base::kinds,
    cluster::lookup::Registration,
    deletion::{
        app_tree::{AppTree, DeletingNode, HandOver, HubState, Node},
        finalizer::{self, FinalizeStep, Placement},
    },
    inventory::{Applied, Change, Difference, Written},
    object::{marks::Owner, metadata::Observed},
    render::manifest::Render,
    sync::{comparison::IgnoreRandomValues, ownership::OwnershipContext, policy},
    sync::{gate::Gate, shortfall::Shortfall},
};

use crate::world::{Next, ReconcileResult, World};

/// What a pass has read at its start, and found since.
pub struct Stage {
    step: Step,
    application: Arc<Application>,
    inventory: InventorySpec,
    revision: String,
    render: Rc<Render>,
    began: jiff::Timestamp,
    problem: Option<Problem>,
    is_whole: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Apply,
    Condemn,
    Prune,
    Report,
}

impl Stage {
    fn deleter(&self, cluster: &ClusterId) -> DeletingNode {
        DeletingNode {
            node: Node::Application(self.application.reference()),
            generation: self.application.metadata.generation,
            commits: commits(self.application.spec.sources(), &self.revision),
            is_pinned: false,
            clusters: vec![cluster.clone()],
        }
    }
}

impl World {
    fn registration(&self, name: &str) -> Registration {
        Selector::Name(name.to_owned()).choose(&self.hub.clusters).found().unwrap().clone()
    }

    pub fn begin_application(&mut self, name: &AppRef) -> Next {
        let has_leftovers = self.work_off_leftovers(name);
        let next = match self.applications.get(name).cloned() {
            None => Next::Rest,
            Some(application) if application.is_terminating() => self.finalize(&application),
            Some(application) if application.spec.suspend => Next::Rest,
            Some(application) => self.render(application),
        };
        if has_leftovers && matches!(next, Next::Rest) { Next::Retry } else { next }
    }

    fn render(&mut self, application: Arc<Application>) -> Next {
        let (cluster, began) = (self.registration(&application.spec.destination.name), self.now());
        let blank = InventorySpec::new(application.reference(), cluster.usable().unwrap());
        let inventory = self.edit_inventory(&blank, |inventory| {
            inventory.withdraw_intent();
            inventory.describe(&application, &cluster);
        });
        let render = match self.commits[self.head()].directories.get(&application.spec.source.path) {
            Some((directory, render)) if !directory.is_broken => Ok(render.clone()),
            Some(_) => Err(Reason::InvalidManifest.because("a file does not parse")),
            None => Err(Reason::PathNotFound.because("its directory is gone")),
        };
        let (revision, step) = (self.head().to_string(), if render.is_ok() { Step::Apply } else { Step::Report });
        let (problem, render) = (render.as_ref().err().cloned(), render.unwrap_or_default());
        Next::Continue(ReconcileResult::Application(Box::new(Stage {
            step,
            application,
            inventory,
            revision,
            render,
            began,
            problem,
            is_whole: false,
        })))
    }

    pub fn continue_application(&mut self, name: &AppRef, mut stage: Stage) -> Next {
        stage.inventory = self.edit_inventory(&stage.inventory, |_| ());
        stage.step = match stage.step {
            Step::Apply => self.apply_render(&mut stage),
            Step::Condemn if self.set_intent(&stage) => Step::Prune,
            Step::Condemn => return Next::Retry,
            Step::Prune => match self.pruner_round(&stage.inventory) {
                Ok(()) => Step::Prune,
                Err(obstacle) => {
                    stage.problem = obstacle;
                    Step::Report
                }
            },
            Step::Report => return self.report(name, stage),
        };
        Next::Continue(ReconcileResult::Application(Box::new(stage)))
    }

    fn apply_render(&mut self, stage: &mut Stage) -> Step {
        let (render, cluster) = (stage.render.clone(), stage.inventory.cluster.identity.clone());
        stage.problem = self.awaited_from_bin(&stage.inventory, &render);
        if stage.problem.is_some() {
            return Step::Report;
        }
        let wanted = render.keys();
        let inventory =
            self.edit_inventory(&stage.inventory, |inventory| inventory.withdraw_entry_intents(&wanted, true));
        let installation = self.hub.installation.clone();
        let ownership_context = OwnershipContext {
            installation: &installation,
            application: &inventory.application,
            adopt: false,
            is_tenant: !self.hub.projects[&stage.application.spec.project].administers,
            entries: &inventory.entries,
            ignore_random_values: IgnoreRandomValues::Never,
            sets: self.sets.keys().cloned().collect(),
        };
        let observe = |key| self.live(&cluster, key).map_or(Observed::Gone, Observed::Present);
        let keys_to_read = ownership_context.keys_to_read(&render, &Default::default(), |_| true);
        let observations: BTreeMap<_, _> = keys_to_read.into_iter().map(|key| (key.clone(), observe(key))).collect();
        let changes = ownership_context.compare(&render, &observations);
        let due: Vec<_> = changes.iter().filter(|change| change.can_be_applied()).cloned().collect();
        let (lapsed, unsent_before) = (inventory.lapsed(&wanted, &changes, &observations), inventory.never_sent(&due));
        let noted = self.edit_inventory(&inventory, |inventory| {
            inventory.drop_entries(&lapsed);
            inventory.note_baseline(&wanted);
            inventory.note_claims(&wanted, &changes);
            inventory.operation.get_or_insert_with(Operation::default);
        });
        // Nothing comes between the two writes here. An apply that fails again and again must not count as a change,
        // or nothing would ever be idle, so the entries are written ahead together with their results.
        let mut ahead = noted;
        ahead.write_ahead(&due).unwrap();
        let results: Vec<_> = due.iter().map(|change| (change.manifest, self.apply_change(&ahead, change))).collect();
        stage.inventory = self.edit_inventory(&inventory, |inventory| {
            *inventory = ahead;
            inventory.settle(&results, &unsent_before);
            inventory.note_pending_children(&changes, &results);
        });
        stage.problem = policy::refusal(&results).or_else(|| policy::delay(changes.iter(), &results));
        stage.is_whole = stage.problem.is_none();
        if stage.is_whole && stage.inventory.surplus(&wanted).next().is_some() { Step::Condemn } else { Step::Report }
    }

    fn apply_change(&mut self, inventory: &InventorySpec, change: &Change) -> Applied {
        let (key, cluster) = (&change.manifest.key, &inventory.cluster.identity);
        let namespace = GroupKind::from(kinds::NAMESPACE).named("", &key.namespace);
        if !["", &self.place.namespace].contains(&key.namespace.as_str()) && self.live(cluster, &namespace).is_none() {
            return Applied::Refused("its namespace does not exist".into());
        }
        let recorded = inventory.entry(key).map_or(0, |entry| entry.epoch);
        let (origin, epoch) = match &change.difference {
            Difference::Outdated(existing) => (existing.origin, existing.epoch.max(recorded)),
            _ => (Origin::Created, recorded),
        };
        let (installation, application, mut body) =
            (self.hub.installation.clone(), inventory.application.clone(), change.manifest.body());
        Owner { installation, application, origin, epoch, object: key.clone() }.stamp(&mut body);
        self.trace(|| format!("{} applies {key} on {cluster}", inventory.application));
        let (uid, generation) = self.apply(cluster, key, body);
        Applied::Done(Written { uid, origin, epoch, generation, ..Written::default() })
    }

    /// Returns false if the Application has changed since the pass began.
    fn set_intent(&mut self, stage: &Stage) -> bool {
        let (wanted, prune) = (stage.render.keys(), Prune::at(&stage.revision, self.now()));
        let mut assumed = stage.inventory.clone();
        assumed.mark_stale(&wanted, prune.clone());
        let (tree, deleter) = (self.tree_with(&assumed), stage.deleter(&assumed.cluster.identity));
        let awaited = self.awaited(&tree, &deleter).or_stored_in(&stage.inventory);
        let mut hand_overs = tree.hand_overs_below(&deleter.node);
        hand_overs.retain(|hand_over| hand_over.from != deleter.node);
        let is_new = stage.inventory.surplus(&wanted).any(|entry| entry.intent.is_none());
        if is_new && self.applications[&assumed.application].metadata.generation != deleter.generation {
            return false;
        }
        self.trace(|| format!("{} prunes at {}, and awaits {:?}", deleter.node, stage.revision, awaited.nodes));
        let condemned = self.edit_inventory(&assumed, |inventory| {
            inventory.mark_stale(&wanted, prune);
            if let Some(prune) = &mut inventory.prune {
                awaited.store_in(prune);
                prune.has_handed_over |= !hand_overs.is_empty();
            }
        });
        self.hand_over(&hand_overs);
        if awaited.is_empty() {
            self.note_dry_run(&tree, Some(&condemned), &tree.removed_below(&deleter.node));
        }
        true
    }

    pub fn hand_over(&mut self, hand_overs: &[HandOver]) {
        let (hub, installation) = (self.hub.hub.clone(), self.hub.installation.clone());
        for hand_over in hand_overs {
            let key = hand_over.child.key();
            let patch = hand_over.patch(&installation, &serde_json::Value::Null, &self.live(&hub, &key).unwrap());
            self.trace(|| format!("{} passes from {} to {}", hand_over.child, hand_over.from, hand_over.to.node()));
            self.count("child handed over");
            self.patch(&hub, &key, &patch.unwrap());
            self.take_in(&ClusterRef { name: hub.0.clone(), identity: hub.clone() }, &key);
        }
    }

    /// Puts an object that was handed over on the record of the Application in its marks.
    pub fn take_in(&mut self, cluster: &ClusterRef, key: &unmoor_model::ObjectKey) {
        let live = self.live(&cluster.identity, key).unwrap();
        if let Some(owner) = Owner::of(key, &live) {
            let theirs = InventorySpec::new(owner.application.clone(), cluster.clone());
            self.edit_inventory(&theirs, |inventory| inventory.take_in(&[Entry::from_marks(&owner, &live)]));
            self.wrote(Node::Application(owner.application));
        }
    }

    fn report(&mut self, name: &AppRef, mut stage: Stage) -> Next {
        let (application, node) = (stage.application.clone(), Node::Application(name.clone()));
        let mut status = application.status.clone().unwrap_or_default();
        let mut pass = api::ReconcileResult::at(stage.began);
        status.sync.status = SyncState::Unknown;
        if !stage.problem.as_ref().is_some_and(|problem| problem.reason.is_about_source()) {
            let cluster = stage.inventory.cluster.identity.clone();
            if stage.inventory.has_withdrawn_claims()
                && self.awaited(&self.tree_with(&stage.inventory), &stage.deleter(&cluster)).is_empty()
            {
                stage.inventory = self.edit_inventory(&stage.inventory, InventorySpec::drop_withdrawn_claims);
            }
            let shortfall = Shortfall {
                application: &application,
                inventory: &stage.inventory,
                unapplied: &[],
                wanted: &stage.render.keys(),
                gate: &Gate::Open,
                holds: &api::Holds::default(),
            }
            .problem();
            let is_synced = stage.is_whole && shortfall.is_none();
            status.sync = SyncStatus {
                status: if is_synced { SyncState::Synced } else { SyncState::OutOfSync },
                revision: stage.revision.clone(),
            };
            stage.problem = stage.problem.take().or(shortfall).or_else(|| self.leave_old_destinations(&stage));
            let is_settled = stage.problem.is_none() && !stage.inventory.has_withdrawn_claims();
            pass.synced = is_settled.then(|| stage.deleter(&cluster).commits);
        }
        (status.cluster, status.observed_generation) =
            (Some(stage.inventory.cluster.clone()), application.metadata.generation);
        pass.parents_synced =
            self.parents_synced(&node, HubState { applications: vec![application.clone()], ..HubState::default() });
        let has_news = application.status.as_ref() != Some(&status);
        status.milestones.note(pass, application.current_status().is_none(), has_news);
        if application.status.as_ref() != Some(&status) {
            Arc::make_mut(self.applications.get_mut(name).unwrap()).status = Some(status);
            self.wrote_quietly();
        }
        self.trace(|| {
            format!("{node} reports at {}: {:?}", stage.revision, stage.problem.as_ref().map(|it| &it.message))
        });
        let has_leftovers =
            self.inventories_of(name).iter().any(|it| it.spec.intent.is_some() || it.spec.has_retained());
        let must_retry = stage.inventory.has_withdrawn_claims() || has_leftovers;
        self.conclude(node, stage.problem, must_retry)
    }

    pub fn conclude(&mut self, node: Node, problem: Option<Problem>, must_retry: bool) -> Next {
        let waits = problem.as_ref().is_some_and(|problem| !problem.reason.is_about_source());
        match problem {
            Some(problem) => self.waits.insert(node, problem),
            None => self.waits.remove(&node),
        };
        if waits || must_retry { Next::Retry } else { Next::Rest }
    }

    /// `alone` holds the child as its pass has read it.
    pub fn parents_synced(&self, child: &Node, alone: HubState) -> Option<api::LastSync> {
        let parents = match child {
            Node::Application(_) => {
                Vec::from_iter(unmoor_model::deletion::app_tree::named_parents(child, &*alone.applications[0]))
            }
            Node::Set(_) => Vec::from_iter(unmoor_model::deletion::app_tree::named_parents(child, &*alone.sets[0])),
        };
        let mut state = HubState { installation: self.hub.installation.clone(), hub: self.hub.hub.clone(), ..alone };
        for parent in parents {
            match parent {
                Node::Set(name) => state.sets.extend(self.sets.get(&name).cloned()),
                Node::Application(name) => {
                    state.applications.extend(self.applications.get(&name).cloned());
                    state.inventories.extend(self.inventories_of(&name));
                }
            }
        }
        AppTree::new(state).parents_synced(child)
    }

    fn leave_old_destinations(&mut self, stage: &Stage) -> Option<Problem> {
        for old in self
            .inventories_of(&stage.inventory.application)
            .iter()
            .filter(|old| old.spec.was_left_for(&stage.inventory))
        {
            let (action, now, mut assumed) = (stage.application.spec.deletion_action(), self.now(), old.spec.clone());
            assumed.set_intent_without_hooks(action, "it has moved", now);
            let awaited = self.awaited(&self.tree_with(&assumed), &stage.deleter(&old.spec.cluster.identity));
            if let Some(why) = awaited.explain("what is left", "sweep it") {
                return Some(Reason::Pruning.because(why));
            }
            self.trace(|| format!("{} leaves {}", assumed.application, assumed.cluster.name));
            self.edit_inventory(&old.spec, |inventory| *inventory = assumed.clone());
            self.wrote(Node::Application(assumed.application));
        }
        None
    }

    fn finalize(&mut self, application: &Application) -> Next {
        let (name, now) = (application.reference(), self.now());
        let own = self.inventories_of(&name).into_iter().filter(|inventory| inventory.spec.is_bound_to(application));
        let place = |inventory: Arc<api::Inventory>| Placement {
            cluster: Selector::Name(inventory.spec.cluster.name.clone()).choose(&self.hub.clusters),
            inventory,
        };
        let (placements, node): (Vec<_>, _) = (own.map(place).collect(), Node::Application(name));
        match finalizer::finalize(application, &placements, false, now) {
            FinalizeStep::RecordIntent(index, action) => {
                drop(self.edit_inventory(&placements[index].inventory.spec, |it| it.set_intent(action, "deleted", now)))
            }
            FinalizeStep::TearDown(indices) => {
                let obstacles: Vec<_> = indices
                    .into_iter()
                    .filter_map(|index| self.pruner_round(&placements[index].inventory.spec).err()?)
                    .collect();
                return self.conclude(node, obstacles.into_iter().next(), true);
            }
            FinalizeStep::RemoveFinalizer(_) => self.remove_finalizer(&node),
            ending => panic!("{node} has come to {ending:?}: {:?}", self.waits.get(&node)),
        }
        Next::Retry
    }
}
