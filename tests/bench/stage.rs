//! The two control planes, and what can be seen of them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use unmoor_kube::{Api, Patch, Path, Target, WatchEvent, watch_kind};
use unmoor_model::{GroupKind, api, base::json::text};
use unmoor_sandbox::{ControlPlane, Sandbox, argocd};

/// The phases of the large fleet take tens of minutes.
const PATIENCE: Duration = Duration::from_hours(1);

pub struct Stage {
    pub hub_plane: ControlPlane,
    pub edge_plane: ControlPlane,
    pub hub: Target,
    pub edge: Target,
    pub sandbox: Arc<Sandbox>,
    runs: usize,
}

impl Stage {
    pub async fn start() -> anyhow::Result<Self> {
        let sandbox = Sandbox::start().await?;
        let (hub_plane, edge_plane) = tokio::try_join!(sandbox.cluster("hub"), sandbox.cluster("edge"))?;
        let (hub, edge) = (hub_plane.connect().await?, edge_plane.connect().await?);
        for (crd, name) in api::crds().into_iter().zip(api::crd_names()) {
            hub.api.patch(&Path::crds().join(name), Patch::Apply, &json!(crd)).await?;
        }
        argocd::install(&hub_plane).await?;
        Ok(Self { hub_plane, edge_plane, hub, edge, sandbox, runs: 0 })
    }

    /// A new one, on both.
    pub async fn namespace(&mut self) -> anyhow::Result<String> {
        self.runs += 1;
        let name = format!("run{}", self.runs);
        for cluster in [&self.hub, &self.edge] {
            cluster.api.create(&Path::namespaces(), &json!({"metadata": {"name": name}})).await?;
        }
        Ok(name)
    }

    /// The requests that the hub and the edge have answered so far.
    pub async fn requests(&self) -> anyhow::Result<[Requests; 2]> {
        Ok([Requests::of(&self.hub.api).await?, Requests::of(&self.edge.api).await?])
    }

    /// The requests that have been added to `before`. They are also logged.
    pub async fn requests_since(&self, before: &[Requests; 2]) -> anyhow::Result<[Requests; 2]> {
        let [hub, edge] = self.requests().await?;
        let (hub, edge) = (hub.since(&before[0]), edge.since(&before[1]));
        eprintln!("  hub: {:?}\n  edge: {:?}", hub.0, edge.0);
        Ok([hub, edge])
    }
}

/// By verb and resource, as the API server counts them. Watches, and what the control plane asks of itself, are left out.
#[derive(Default)]
pub struct Requests(pub BTreeMap<String, f64>);

impl Requests {
    async fn of(api: &Api) -> anyhow::Result<Self> {
        const COUNTED: [&str; 11] = [
            "binitems",
            "clusters",
            "projects",
            "applicationsets",
            "configmaps",
            "namespaces",
            "secrets",
            "events",
            "applications",
            "inventories",
            "customresourcedefinitions",
        ];
        let (metrics, mut counts) =
            (api.client().request_text(http::Request::get("/metrics").body(Vec::new())?).await?, BTreeMap::new());
        for line in metrics.lines().filter(|it| it.starts_with("apiserver_request_total{")) {
            let label = |name| {
                line.split(&format!(",{name}=\"")).nth(1).and_then(|it| it.split('"').next()).unwrap_or_default()
            };
            if COUNTED.contains(&label("resource")) && label("verb") != "WATCH" {
                let count: f64 = line.rsplit(' ').next().context("a metric has no value")?.parse()?;
                *counts.entry(format!("{} {}", label("verb"), label("resource"))).or_default() += count;
            }
        }
        Ok(Self(counts))
    }

    pub fn since(mut self, before: &Self) -> Self {
        self.0.iter_mut().for_each(|(name, count)| *count -= before.0.get(name).unwrap_or(&0.0));
        self.0.retain(|_, count| *count > 0.0);
        self
    }

    pub fn total(&self) -> f64 {
        self.0.values().sum()
    }

    pub fn writes(&self) -> f64 {
        self.0
            .iter()
            .filter(|(name, _)| !name.starts_with("GET") && !name.starts_with("LIST"))
            .map(|it| it.1)
            .fold(0.0, |sum, it| sum + it)
    }
}

/// A word on each object of one kind in one namespace, kept current by a watch.
pub struct Roll {
    words: watch::Receiver<Words>,
    _watch: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Words {
    pub by_name: BTreeMap<String, String>,
    counts: BTreeMap<String, usize>,
    is_listed: bool,
}

impl Words {
    pub fn count(&self, word: &str) -> usize {
        self.counts.get(word).copied().unwrap_or(0)
    }

    fn set(&mut self, name: String, word: Option<String>) {
        self.by_name.remove(&name).into_iter().for_each(|old| *self.counts.entry(old).or_insert(1) -= 1);
        word.inspect(|word| *self.counts.entry(word.clone()).or_default() += 1)
            .map(|word| self.by_name.insert(name, word));
    }
}

impl Roll {
    pub async fn new(
        cluster: &Target,
        kind: (&str, &str),
        namespace: &str,
        word: fn(&Value) -> String,
    ) -> anyhow::Result<Self> {
        let served = cluster.served(&GroupKind::from(kind), None).await?.context("the kind is not served")?;
        let (api, namespace, (sender, words)) =
            (cluster.api.clone(), namespace.to_owned(), watch::channel(Words::default()));
        let sender = Arc::new(sender);
        let watching = tokio::spawn(async move {
            let convert = |it: &Value| {
                Some((text(&it["metadata"]["name"]).to_owned(), word(it))).filter(|it| it.0.starts_with("app"))
            };
            let see = |seen| {
                sender.send_modify(|words| match seen {
                    WatchEvent::Changed((name, word)) => words.set(name, Some(word)),
                    WatchEvent::Deleted((name, _)) => words.set(name, None),
                    WatchEvent::Listed(all) => {
                        *words = Words { is_listed: true, ..Words::default() };
                        Vec::into_iter(all).for_each(|(name, word)| words.set(name, Some(word)));
                    }
                    WatchEvent::Listing | WatchEvent::Broken(_) => words.is_listed = false,
                });
            };
            watch_kind(&api, &served, (&namespace, ""), convert, see).await;
        });
        let roll = Self { words, _watch: AbortOnDropHandle::new(watching) };
        roll.until("the first list", |_| true).await?;
        Ok(roll)
    }

    pub fn word(&self, name: &str) -> Option<String> {
        self.words.borrow().by_name.get(name).cloned()
    }

    pub fn count(&self, word: &str) -> usize {
        self.words.borrow().count(word)
    }

    /// Returns when the object exists with another word than `before`.
    pub async fn until_renewed(&self, name: &str, before: Option<String>) -> anyhow::Result<Instant> {
        self.until(name, |it| it.by_name.get(name).is_some_and(|word| Some(word) != before.as_ref())).await
    }

    /// Returns when it first held.
    pub async fn until(&self, what: &str, holds: impl Fn(&Words) -> bool) -> anyhow::Result<Instant> {
        let mut words = self.words.clone();
        let waited = tokio::time::timeout(PATIENCE, words.wait_for(|it| it.is_listed && holds(it))).await;
        waited.with_context(|| format!("gave up waiting for {what}"))??;
        Ok(Instant::now())
    }
}

/// Makes the calls, 24 at a time, as many as Unmoor has passes on one cluster.
pub async fn each<T, E: Into<anyhow::Error>, F: Future<Output = Result<T, E>>>(
    calls: impl IntoIterator<Item = F>,
) -> anyhow::Result<()> {
    futures::stream::iter(calls).buffer_unordered(24).map_err(Into::into).try_for_each(async |_| Ok(())).await
}

pub async fn delete(api: &Api, path: Path) -> anyhow::Result<()> {
    Ok(api.client().request_text(http::Request::delete(path.to_string()).body(Vec::new())?).await.map(drop)?)
}
