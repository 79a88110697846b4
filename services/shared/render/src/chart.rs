//! Keeps a chart or another OCI artifact up to date, at a fixed version or the newest version in a range.

use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::Instant;
use unmoor_kube::Fresh;
use unmoor_model::{Problem, Reason, api::Source, base::url::without_credentials, render::source::newer_than};

use crate::{
    artifact,
    keys::Keys,
    objects::broken,
    package::Package,
    repository::OnChange,
    tools::{ChartRepository, Tools, is_registry, words},
};

/// A remote chart, with the package that was last pulled.
pub struct Chart {
    pub source: Source,
    pub keys: Mutex<Arc<Keys>>,
    package: Fresh<Arc<Package>, Problem>,
    /// The digest and version from the last pull. This is `None` before the first pull, and `Some(None)` after a failed
    /// one.
    last: Mutex<Option<Option<(String, String)>>>,
    on_change: OnChange,
}

impl Chart {
    pub fn new(source: Source, keys: Keys, on_change: OnChange) -> Self {
        Self { source, keys: Mutex::new(Arc::new(keys)), package: Fresh::default(), last: Mutex::default(), on_change }
    }

    /// Pulls the chart again if its range has a newer version, or the last pull failed.
    pub async fn poll(&self, tools: &Tools) {
        // A reconcile makes the first pull. A poll that began during that pull would only repeat it.
        let Some(last) = self.last.lock().clone() else { return };
        let range = &self.source.target_revision;
        if let Some((_, version)) = last {
            if version == *range {
                return;
            }
            if self.source.is_artifact() {
                return self.poll_artifact(tools).await;
            }
            // Registries limit the rate of pulls, but not of listing tags. If there is no newer version, Helm stops
            // after listing the tags.
            if let Some(newer) = newer_than(range, &version)
                && self.download(tools, &newer).await.is_err_and(|problem| problem.reason == Reason::RevisionNotFound)
            {
                return;
            }
        }
        drop(self.package(tools, Some(Instant::now())).await);
    }

    /// Pulls an artifact again if its tag now has another digest. Asking for a digest does not count as a pull.
    async fn poll_artifact(&self, tools: &Tools) {
        let keys = self.keys.lock().clone();
        let last = self.package(tools, None).await;
        let digest = artifact::current_digest(&self.source, &keys).await;
        if !last.is_ok_and(|package| digest.is_ok_and(|digest| digest == package.manifest_digest)) {
            drop(self.package(tools, Some(Instant::now())).await);
        }
    }

    /// Returns the package, as pulled after the time `fetch` or else most recently. Pulls it again if its files have
    /// been removed from the disk.
    pub async fn package(&self, tools: &Tools, fetch: Option<Instant>) -> Result<Arc<Package>, Problem> {
        match self.latest_package(tools, fetch).await? {
            package if package.exists() => Ok(package),
            _ => self.latest_package(tools, Some(Instant::now())).await,
        }
    }

    async fn latest_package(&self, tools: &Tools, fetch: Option<Instant>) -> Result<Arc<Package>, Problem> {
        let pull = async {
            let pulled = self.pull(tools).await.map(Arc::new);
            let now = pulled.as_ref().ok().map(|it| (it.digest.clone(), it.version.clone()));
            if self.last.lock().replace(now.clone()).is_some_and(|before| before != now) {
                (self.on_change)(self.source.repo_url.clone());
            }
            pulled
        };
        self.package.after(fetch, pull).await
    }

    async fn pull(&self, tools: &Tools) -> Result<Package, Problem> {
        if self.source.is_artifact() {
            let keys = self.keys.lock().clone();
            return Box::pin(artifact::pull(&self.source, &keys, &tools.disk)).await;
        }
        let files = self.download(tools, &self.source.target_revision).await?;
        tokio::task::spawn_blocking(|| Package::of_pulled_chart(files)).await.map_err(broken)?.map_err(broken)
    }

    async fn download(&self, tools: &Tools, version: &str) -> Result<TempDir, Problem> {
        let Source { repo_url: url, chart, helm, .. } = &self.source;
        let reference = match is_registry(url) {
            true => format!("oci://{}/{chart}", url.trim_start_matches("oci://").trim_end_matches('/')),
            false => format!("r0/{chart}"),
        };
        let pull = words([
            "pull",
            reference.trim_end_matches('/'),
            &format!("--version={version}"),
            "--untar",
            "--untardir=pulled",
        ]);
        let (files, keys) = (tools.disk.temporary().map_err(broken)?, self.keys.lock().clone());
        let passes_credentials = helm.as_ref().is_some_and(|helm| helm.pass_credentials);
        let repository = ChartRepository { name: "r0", url, keys: &keys };
        tools.download(files.path(), &[repository], passes_credentials, &[pull]).await.map_err(|why| {
            const ABSENCES: [&str; 3] = ["not found in r0 index", "could not locate a version", ": not found"];
            let url = without_credentials(url);
            match ABSENCES.iter().any(|absence| why.contains(absence)) {
                true => Reason::RevisionNotFound.because(format!("{url} has no chart {chart} of version {version}")),
                false => {
                    let hint = if chart.is_empty() && why.contains("mediatype") {
                        "; if it is not a chart, set source.path to ."
                    } else {
                        ""
                    };
                    Reason::RepositoryUnavailable
                        .because(format!("cannot pull the chart {chart} from {url}: {why}{hint}"))
                }
            }
        })?;
        Ok(files)
    }
}
