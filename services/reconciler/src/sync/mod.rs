//! The sync engine: it renders, compares, applies wave by wave, runs hooks, and asks the pruner to prune.
//!
//! The decisions are in `unmoor_model::sync`. Start reading at [`choose`], and then [`reconcile`].

mod apply;
mod choose;
mod compare;
mod desired;
mod drift;
mod dry_run;
mod hooks;
mod namespace;
mod prune;
mod reconcile;
mod repair;
mod restore;
mod wave_health;
mod waves;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use unmoor_health::LiveScripts;
use unmoor_kube::Store;
use unmoor_model::{
    AppRef,
    api::{Application, ApplicationSet, BinItem},
    sync::drift::SelfHealBackoff,
};
use unmoor_render::Renderer;
use unmoor_runtime::{Queue, Runtime};

use crate::{
    app_tree::AppTrees, owned_objects::OwnedObjectIndex, project::Projects, record::Records, status_pacer::StatusPacer,
    watcher::WatcherClient,
};

pub use self::{apply::Applier, compare::Comparison, desired::Desired, dry_run::DryRun, reconcile::Findings};

/// Syncs an Application: makes its destination cluster match Git.
pub struct SyncEngine {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub sets: Arc<Store<ApplicationSet>>,
    pub projects: Arc<Projects>,
    pub health_scripts: Arc<LiveScripts>,
    pub renderer: Arc<Renderer>,
    pub records: Arc<Records>,
    pub trees: Arc<AppTrees>,
    pub rollouts: Arc<crate::rollouts::Rollouts>,
    pub bin: Arc<Store<BinItem>>,
    pub queue: Arc<Queue<AppRef>>,
    pub status_pacer: Arc<StatusPacer>,
    pub owned_objects: Arc<OwnedObjectIndex>,
    pub watcher: WatcherClient,
    pub orphans: namespace::OrphanCache,
    pub self_heal_backoffs: Mutex<HashMap<AppRef, SelfHealBackoff>>,
}
