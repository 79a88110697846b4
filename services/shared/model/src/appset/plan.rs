//! What becomes of each Application of a set.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Generated, LINEAGE_ANNOTATION, Lineage};
use crate::{
    Problem, Reason,
    api::{Application, ApplicationSet, Commit, DeletionPolicy, SetResult, Stored},
    cluster::lookup::Registration,
    deletion::{app_tree::Node, plan::asks_to_be_kept},
    object::metadata::Live,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Create,
    Update,
    /// It is as it should be, or the set may not change it.
    Keep,
    /// It is deleted, and so torn down.
    Delete,
    /// It is released with no intent written, and then deleted. Its objects stay.
    Vanish(String),
    /// It is no longer generated, and [`Plan::guard_deletions`] has not judged it yet.
    Dropped,
    /// It is no longer generated, and passes to this parent or set.
    HandOver(Node),
    /// It is no longer generated, and stays: it is marked to be kept, or the set may not delete.
    Spare,
    /// It is deleted once the Applications of later sync waves have gone.
    Queued,
    /// It would be deleted. Approval ends the wait.
    Held(Problem),
    /// It cannot be written now.
    Skip(Problem),
}

#[derive(Default)]
pub struct Plan {
    /// By name, with the Application if it exists.
    pub fates: BTreeMap<String, (Fate, Option<Arc<Application>>)>,
    /// The set's Applications that are no longer generated, and are being deleted already.
    pub terminating: BTreeSet<String>,
}

impl ApplicationSet {
    /// A Cluster of this Application's that is not in `fleet`, which must be a live list. One that was registered
    /// again counts too unless the Application `is_wanted`: it may simply not have its labels back yet.
    pub fn lost_cluster(&self, application: &Application, fleet: &[Registration], is_wanted: bool) -> Option<String> {
        let mut clusters = Lineage::of(application)?.clusters.into_iter();
        let lost =
            clusters.find(|(name, uid)| !fleet.iter().any(|it| it.name == *name && (is_wanted || it.uid == *uid)));
        let may_vanish = || {
            self.spec.deletes()
                && !application.is_terminating()
                && asks_to_be_kept(&Live::of_resource(application)).is_none()
        };
        lost.map(|(name, _)| name).filter(|_| may_vanish())
    }
}

impl Plan {
    /// `existing` are all the Applications of the set's namespace.
    pub fn new(
        set: &ApplicationSet,
        generated: &Generated,
        existing: &[Arc<Application>],
        fleet: &[Registration],
    ) -> Self {
        let (mut fates, mut terminating) = (BTreeMap::new(), BTreeSet::new());
        for live in existing {
            let (name, is_ours) = (live.name(), set.has_generated(live));
            let skip = |reason: Reason, why| Fate::Skip(reason.because(format!("Application {name} {why}")));
            let fate = match generated.get(name) {
                None if !is_ours => continue,
                None if live.is_terminating() => {
                    terminating.insert(name.to_owned());
                    continue;
                }
                Some(_) if !is_ours => skip(Reason::OwnedByAnother, "exists, and this set did not make it"),
                Some(_) if live.is_terminating() => {
                    skip(Reason::Deleting, "is being deleted, and is made anew once gone")
                }
                Some(Ok(wanted)) if set.spec.updates() && updated(live, wanted) != **live => Fate::Update,
                Some(_) => Fate::Keep,
                None => set.lost_cluster(live, fleet, false).map_or(Fate::Dropped, Fate::Vanish),
            };
            fates.insert(name.to_owned(), (fate, Some(live.clone())));
        }
        for (name, wanted) in generated {
            let (fate, _) = fates.entry(name.clone()).or_insert((Fate::Create, None));
            if let Err(problem) = wanted {
                *fate = Fate::Skip(problem.reason.because(format!("Application {name}: {problem}")));
            }
        }
        Self { fates, terminating }
    }

    pub fn having<'a>(&'a self, fate: &'a Fate) -> impl Iterator<Item = &'a Arc<Application>> {
        self.fates.values().filter(move |(it, _)| it == fate).filter_map(|(_, live)| live.as_ref())
    }

    /// What the set wants, for its status. `written` are its Applications as the writes of this pass have left them.
    pub fn result(&self, commits: Vec<Commit>, written: &[Arc<Application>]) -> SetResult {
        let written: BTreeMap<_, _> = written.iter().map(|application| (application.name(), application)).collect();
        let mut result = SetResult { commits, dropped: self.terminating.clone(), ..SetResult::default() };
        for (name, (fate, live)) in &self.fates {
            let settled = match fate {
                Fate::Keep => live.as_ref(),
                Fate::Create | Fate::Update => written.get(name.as_str()).copied(),
                Fate::Skip(_) => None,
                Fate::Vanish(_) => continue,
                Fate::Dropped | Fate::HandOver(_) | Fate::Delete | Fate::Queued | Fate::Held(_) | Fate::Spare => {
                    result.dropped.insert(name.clone());
                    continue;
                }
            };
            result
                .wanted
                .insert(name.clone(), settled.and_then(|application| application.metadata.generation).unwrap_or(0));
        }
        result
    }

    /// What keeps the set from being as it should be, the most pressing first.
    pub fn problem(&self) -> Option<Problem> {
        let queued = Reason::Deleting
            .because("it deletes the Applications that it no longer generates, one sync wave at a time");
        let problems = self.fates.values().filter_map(|(fate, _)| match fate {
            Fate::Held(problem) | Fate::Skip(problem) => Some(problem),
            Fate::Queued => Some(&queued),
            _ => None,
        });
        problems.min_by_key(|it| (it.reason != Reason::ApprovalRequired, !it.reason.needs_a_person())).cloned()
    }

    pub fn has_surplus(&self) -> bool {
        self.fates.values().any(|(fate, _)| {
            matches!(fate, Fate::Dropped | Fate::HandOver(_) | Fate::Delete | Fate::Queued | Fate::Held(_))
        })
    }
}

/// `live` with the template's spec, labels and annotations. Until the template changes, a person's `suspend` or
/// `Orphan` stands: taking either back would set off what they meant to stop.
pub fn updated(live: &Application, wanted: &Application) -> Application {
    let (before, now) = (Lineage::of(live).unwrap_or_default(), Lineage::of(wanted).unwrap_or_default());
    let mut updated = Application { spec: wanted.spec.clone(), ..live.clone() };
    if before.checksum == now.checksum {
        updated.spec.suspend |= live.spec.suspend;
        if live.spec.deletion.policy == DeletionPolicy::Orphan {
            updated.spec.deletion.policy = DeletionPolicy::Orphan;
        }
    }
    let merge = |all: &mut Option<BTreeMap<String, String>>, old: &[String], new: &Option<BTreeMap<String, String>>| {
        let others =
            all.take().into_iter().flatten().filter(|(key, _)| !old.contains(key) && key != LINEAGE_ANNOTATION);
        *all = Some(others.chain(new.clone().into_iter().flatten()).collect::<BTreeMap<_, _>>())
            .filter(|it| !it.is_empty());
    };
    merge(&mut updated.metadata.labels, &before.labels, &wanted.metadata.labels);
    merge(&mut updated.metadata.annotations, &before.annotations, &wanted.metadata.annotations);
    updated
}
