//! Registrations that come and go under an ApplicationSet, some of them dead.

use std::{collections::HashSet, time::Duration};

use crate::harness::*;

struct Fleet {
    site: Site,
    planes: Vec<Kube>,
    random: fastrand::Rng,
}

impl Fleet {
    /// Registers and deletes these, in random order. Every fifth is dead from the start, and another fifth dies later.
    async fn churn(&mut self, numbers: std::ops::Range<usize>) {
        let (site, mut steps) = (&self.site, numbers.clone().chain(numbers).collect::<Vec<_>>());
        self.random.shuffle(&mut steps);
        let mut proxies = std::collections::HashMap::new();
        for number in steps {
            let name = format!("c{number}");
            if let Some(proxy) = proxies.get(&number) {
                if number % 5 == 1 {
                    Proxy::die(proxy);
                }
                if self.random.bool() {
                    let _ = site.hub.delete_with(&format!("uapp/{name}"), json!({})).await;
                }
                site.hub.delete(&format!("ucluster/{name}")).await;
            } else {
                let proxy = Proxy::to(&self.planes[number % self.planes.len()]).await;
                proxy.treat(move |_| if number % 5 == 0 { Treatment::Hang } else { Treatment::Pass });
                let [secret, cluster] = site.registration(&name, &proxy.kubeconfig());
                site.hub.apply(&secret).await;
                site.hub.apply(&cluster.with(json!({"metadata": {"labels": {"churn": "yes"}}}))).await;
                proxies.insert(number, proxy);
            }
            tokio::time::sleep(Duration::from_millis(self.random.u64(0..250))).await;
        }
        site.hub.until_names("uapp", &[]).await;
        eventually("the connections to close", async || {
            let open: Vec<_> = proxies.iter().filter(|(_, it)| it.open_connections() > 0).map(|it| it.0).collect();
            ensure!(open.is_empty(), "{open:?} still have some");
            Ok(())
        })
        .await;
    }

    /// Checks that each object of ours is on record, and sweeps them all. Returns how many there were.
    async fn sweep(&self) -> usize {
        let (site, mut count) = (&self.site, 0);
        let inventories = site.hub.list("uinv").await;
        let recorded: HashSet<_> =
            inventories.iter().flat_map(|it| items(&it["spec"]["entries"])).map(|it| &it["name"]).collect();
        for plane in &self.planes {
            for object in plane.list("cm").await.iter().filter(|it| has_marks(it)) {
                assert!(recorded.contains(&object["metadata"]["name"]), "{object} is in no Inventory");
                count += 1;
            }
        }
        let (edge, far) = (&site.edge_kubeconfig, std::fs::read_to_string(&shared().await.far.kubeconfig).unwrap());
        tokio::join!(site.register("edge", edge), site.register("far", &far));
        // The pruner now edits each Inventory that it has noted as unregistered, and a sweep at that moment is refused.
        eventually("the pruner to notice the registrations", async || {
            ensure!(site.hub.list("uinv").await.iter().all(|it| it["spec"]["unregisteredSince"].is_null()));
            Ok(())
        })
        .await;
        for inventory in &inventories {
            site.try_cli(&format!("leftovers sweep {} --yes", text(&inventory["metadata"]["name"])), "").await;
        }
        site.hub.until_names("uinv", &[]).await;
        tokio::join!(site.hub.delete("ucluster/edge"), site.hub.delete("ucluster/far"));
        count
    }
}

/// Without those of the connections to the hub, which a pool keeps for a while.
async fn tasks(site: &Site) -> f64 {
    site.metric("unmoor_tasks").await - site.hub_proxy.open_connections() as f64
}

#[tokio::test]
async fn fifty_registrations_leave_nothing_stuck_nothing_unrecorded_and_nothing_running() {
    // Each item in the bin has a timer until it expires, which is no leak.
    let variables = vec![("UNMOOR_UNDO_WINDOW", "0s".to_owned())];
    let site = Setup { proxy_hub: true, variables, ..Setup::default() }.prepare().await;
    site.services.start_all().await;
    let mut planes = vec![site.edge.clone(), Kube::new(&shared().await.far, &site.name).await, site.hub.clone()];
    let mut foreign = Vec::new();
    for plane in &mut planes {
        plane.apply(&namespace(&site.name)).await;
        foreign.push(plane.apply(&config_map("foreign")).await);
    }
    site.write("shop", &[config_map("a"), config_map("b")]);
    site.commit(&[("shop/kustomization.yaml", "resources: [all.yaml]\n")]);
    let spec = json!({"source": {"path": "shop", "kustomize": {"namePrefix": "{{name}}-"}}, "destination": {"name": "{{name}}"}});
    site.hub
        .apply(&site.set(json!({"clusters": {"selector": {"matchLabels": {"churn": "yes"}}}}), "{{name}}", spec))
        .await;
    site.reports("uappset/all", "Generated").await;
    let mut fleet = Fleet { site, planes, random: fastrand::Rng::with_seed(6) };
    let first_tasks = tasks(&fleet.site).await;
    // A first round pages the code in.
    fleet.churn(0..15).await;
    fleet.sweep().await;
    let memory = fleet.site.services.resident_bytes();

    fleet.churn(15..65).await;
    assert!(fleet.sweep().await > 10, "the churn deployed too little to show anything");
    for (plane, foreign) in fleet.planes.iter().zip(foreign) {
        assert_eq!((plane.names("cm").await, plane.get("cm/foreign").await), (vec!["foreign".to_owned()], foreign));
    }
    let site = &fleet.site;
    let tasks = eventually("the tasks to end", async || {
        let tasks = tasks(site).await;
        ensure!(tasks <= first_tasks + 2.0, "there are {tasks}, and at first there were {first_tasks}");
        Ok(tasks)
    })
    .await;
    let last = site.services.resident_bytes();
    println!("tasks: {first_tasks}, then {tasks}; memory: {} MiB, then {}", memory >> 20, last >> 20);
    assert!(last < memory + memory / 5, "{memory} bytes became {last}");
}
