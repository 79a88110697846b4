//! Each scenario is run undisturbed, and then once for each fault at each of its writes. The end states must agree.
//!
//! Faults come from outside the product: proxies in front of the API servers and NATS, and SIGKILL. By default a
//! seeded share is run. `FAULTS=all` runs everything, `FAULTS=links` every cut of a link, and `FAULT_SEED` picks another share.

mod scenarios;
mod state;
mod statuses;
mod unruly_bus;

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use unmoor_sandbox::ControlPlane;

use self::{scenarios::Scenario, unruly_bus::UnrulyBus};
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// The service that sends this write is killed before it lands, or before it hears that it did.
    KillBefore(usize),
    KillAfter(usize),
    LoseReply(usize),
    Status(usize, u16),
    /// The reads that follow this write fail.
    FailedReads(usize),
    /// Every watch is cut, and each mirror is refilled from a list that predates the whole scenario.
    StaleLists(usize),
    /// Events are dropped, repeated and reordered, by this seed.
    UnrulyEvents(u64),
    /// The cluster is behind an agent, whose link is cut before this write lands, or before its reply returns.
    CutLinkBefore(usize),
    CutLinkAfter(usize),
}

/// How one run has ended.
struct Run {
    state: Value,
    writes: usize,
    /// The fault has really been suffered: a write or a read was mistreated, a stale list served, or an event.
    has_struck: bool,
}

impl Fault {
    /// The number of the write that sets it off.
    fn write(self) -> Option<usize> {
        match self {
            Self::None | Self::UnrulyEvents(_) => None,
            Self::KillBefore(at) | Self::KillAfter(at) | Self::LoseReply(at) | Self::Status(at, _) => Some(at),
            Self::FailedReads(at) | Self::StaleLists(at) | Self::CutLinkBefore(at) | Self::CutLinkAfter(at) => Some(at),
        }
    }
}

async fn play(scenario: Scenario, hub: Option<&ControlPlane>, fault: Fault, expected: &Value) -> Run {
    let variables = vec![("UNMOOR_CONTROL_NAMESPACE_ONLY", "true".to_owned())];
    let mut site =
        Setup { apart: true, proxy_hub: true, proxy_edge: true, hub, variables, ..Setup::default() }.prepare().await;
    let bus = UnrulyBus::before(&site.nats).await;
    site.services.variables.push(("UNMOOR_NATS_URL".into(), bus.url()));
    site.services.start_all().await;
    let link = match fault {
        Fault::CutLinkBefore(_) | Fault::CutLinkAfter(_) => Some(site.register_edge_with_agent().await),
        _ => None,
    };
    if link.is_none() {
        site.register_edge().await;
    }
    let _disks = scenario.arrange(&site).await;
    let uids = state::uids(&site).await;

    let (writes, struck) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    for proxy in [&site.hub_proxy, &site.edge_proxy] {
        proxy.treat(rule(
            fault,
            writes.clone(),
            struck.clone(),
            site.services.killer(),
            link.as_ref().map(|(_, relay)| relay.clone()),
        ));
    }
    if let Fault::UnrulyEvents(seed) = fault {
        bus.misbehave(seed, struck.clone());
    }
    let is_set_off = || fault.write().map_or(fault != Fault::None, |at| writes.load(SeqCst) > at);
    let mut has_severed = false;
    let supervise = async {
        loop {
            if matches!(fault, Fault::StaleLists(_)) && is_set_off() && !std::mem::replace(&mut has_severed, true) {
                site.hub_proxy.sever();
                site.edge_proxy.sever();
            }
            site.services.start_all().await;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let settle = async {
        scenario.act(&site).await;
        eventually(&format!("{scenario:?} with {fault:?} to end as it does undisturbed"), async || {
            let has_struck = struck.load(SeqCst);
            let mut state = state::of(&site, &uids).await;
            // A stale list can show the Application without a cluster. The pruner then deletes the empty Inventory that
            // a drain leaves, which loses nothing.
            if matches!((scenario, fault), (Scenario::Drain, Fault::StaleLists(_))) && state["inventory a"].is_null() {
                state["inventory a"] = expected["inventory a"].clone();
            }
            // No read need follow the last writes, but every other fault that is set off must strike.
            ensure!(has_struck || !is_set_off() || matches!(fault, Fault::FailedReads(_)), "the fault has not struck");
            ensure!(state == *expected, "it is\n{state}\nand not\n{expected}");
            Ok(state)
        })
        .await
    };
    let state = tokio::select! {
        state = settle => state,
        () = supervise => unreachable!(),
    };
    Run { state, writes: writes.load(SeqCst), has_struck: struck.load(SeqCst) }
}

fn rule(
    fault: Fault,
    writes: Arc<AtomicUsize>,
    struck: Arc<AtomicBool>,
    kill: impl Fn(&str) + Clone + Send + 'static,
    link: Option<Relay>,
) -> impl FnMut(&Call) -> Treatment {
    let (mut relisted, mut failing_reads) = (HashSet::new(), 0);
    move |call| {
        if !call.is_write() {
            let mirror = (call.service.clone(), call.path.clone());
            let is_stale =
                matches!(fault, Fault::StaleLists(at) if writes.load(SeqCst) > at) && !relisted.contains(&mirror);
            // A watch that is merely cut resumes where it was. Only an expired one lists again.
            if is_stale && call.query.contains("watch=true") {
                return Treatment::Status(410);
            }
            let treatment = if failing_reads > 0 {
                failing_reads -= 1;
                Treatment::Status(500)
            } else if is_stale && call.fills_a_mirror() {
                relisted.insert(mirror);
                Treatment::Stale
            } else {
                return Treatment::Pass;
            };
            struck.store(true, SeqCst);
            return treatment;
        }
        let (write, kill) = (writes.fetch_add(1, SeqCst), kill.clone());
        let service = call.service.trim_start_matches("unmoor-").to_owned();
        assert!(SERVICES.contains(&service.as_str()), "{call:?}");
        let treatment = match fault {
            Fault::KillBefore(at) if at == write => {
                kill(&service);
                Treatment::Drop
            }
            Fault::KillAfter(at) if at == write => Treatment::LoseReply(Box::new(move || kill(&service))),
            Fault::CutLinkBefore(at) if at == write => {
                link.iter().for_each(Relay::cut);
                Treatment::Drop
            }
            Fault::CutLinkAfter(at) if at == write => {
                let link = link.clone();
                Treatment::LoseReply(Box::new(move || link.iter().for_each(Relay::cut)))
            }
            Fault::LoseReply(at) if at == write => Treatment::LoseReply(Box::new(|| ())),
            // Several in a row, since a client that honours Retry-After absorbs one 429 unseen.
            Fault::Status(at, code) if (at..at + 3).contains(&write) => Treatment::Status(code),
            Fault::FailedReads(at) if at == write => {
                failing_reads = 3;
                return Treatment::Pass;
            }
            _ => return Treatment::Pass,
        };
        struck.store(true, SeqCst);
        treatment
    }
}

async fn survives_faults(scenario: Scenario) {
    let hub = scenario.own_hub().await;
    let Run { state: undisturbed, writes, .. } = play(scenario, hub.as_ref(), Fault::None, &scenario.end_state()).await;
    let seed = std::env::var("FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed + scenario as u64);
    let mut kinds: Vec<fn(usize) -> Fault> = vec![
        Fault::FailedReads,
        Fault::KillBefore,
        Fault::KillAfter,
        Fault::LoseReply,
        |at| Fault::Status(at, 429),
        |at| Fault::Status(at, 500),
        Fault::StaleLists,
        |seed| Fault::UnrulyEvents(seed as u64),
    ];
    // This scenario takes the cluster's kubeconfig away, and a cluster with an agent has none.
    if !matches!(scenario, Scenario::ClusterDeletion) {
        kinds.extend([Fault::CutLinkBefore, Fault::CutLinkAfter]);
    }
    let chosen = std::env::var("FAULTS").unwrap_or_default();
    kinds.retain(|kind| chosen != "links" || matches!(kind(0), Fault::CutLinkBefore(_) | Fault::CutLinkAfter(_)));
    let share = if chosen.is_empty() { 1 } else { writes };
    for kind in &kinds {
        for mut at in random.choose_multiple(0..writes, share) {
            loop {
                let run = play(scenario, hub.as_ref(), kind(at), &undisturbed).await;
                if run.has_struck {
                    break;
                }
                // How often a status is written depends on timing, so this run has ended before that write, or without a
                // read after it. The fault then moves to an earlier write, and so is never left out.
                let earlier = at.min(run.writes).checked_sub(1);
                at = earlier.unwrap_or_else(|| panic!("{:?} was not reached in {} writes", kind(at), run.writes));
            }
        }
    }
    println!("{scenario:?}: {writes} writes, {} faults", kinds.len() * share);
}

#[tokio::test]
async fn a_first_sync_survives_faults() {
    survives_faults(Scenario::FirstSync).await;
}

#[tokio::test]
async fn a_prune_survives_faults() {
    survives_faults(Scenario::Prune).await;
}

#[tokio::test]
async fn a_hand_over_survives_faults() {
    survives_faults(Scenario::HandOver).await;
}

#[tokio::test]
async fn a_teardown_survives_faults() {
    survives_faults(Scenario::Teardown).await;
}

#[tokio::test]
async fn a_cluster_deletion_survives_faults() {
    survives_faults(Scenario::ClusterDeletion).await;
}

#[tokio::test]
async fn hooks_and_a_replacement_survive_faults() {
    survives_faults(Scenario::HooksAndReplacement).await;
}

#[tokio::test]
async fn delete_hooks_survive_faults() {
    survives_faults(Scenario::DeleteHooks).await;
}

#[tokio::test]
async fn the_renaming_of_a_set_survives_faults() {
    survives_faults(Scenario::SetRenamed).await;
}

#[tokio::test]
async fn a_drain_survives_faults() {
    survives_faults(Scenario::Drain).await;
}

#[tokio::test]
async fn a_take_over_from_argo_cd_survives_faults() {
    survives_faults(Scenario::TakeOver).await;
}

#[tokio::test]
async fn an_undo_survives_faults() {
    survives_faults(Scenario::Undo).await;
}

#[tokio::test]
async fn a_swap_of_volumes_survives_faults() {
    survives_faults(Scenario::Swap).await;
}

#[tokio::test]
async fn an_expiry_in_the_bin_survives_faults() {
    survives_faults(Scenario::Expiry).await;
}
