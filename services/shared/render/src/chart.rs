//! Pulls a chart from a chart repository or an OCI registry, at a fixed version or the newest version in a range.

use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::Instant;
use unmoor_kube::Fresh;
use unmoor_model::{
    Problem, Reason,
    api::Source,
    base::{
        ids::{digest, digest_of_bytes},
        url::without_credentials,
    },
    render::{
        manifest::parse_one,
        source::{
            newer_than,
            tree::{Blob, Node, Tree},
        },
    },
};

use crate::{
    keys::Keys,
    objects::broken,
    repository::OnChange,
    tools::{Tools, is_registry, words},
};

/// One version of a chart, unpacked on the disk.
pub struct Package {
    pub version: String,
    /// A digest of the chart's files. The version does not identify them, because a version can be published again.
    pub digest: String,
    pub tree: Arc<Tree>,
    /// The directory that holds the files, each named by its blob ID.
    files: TempDir,
}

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
        let (last, range) = (self.last.lock().clone().flatten(), &self.source.target_revision);
        if let Some((_, version)) = last {
            if version == *range {
                return;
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

    /// Returns the package, as pulled after the time `fetch` or else most recently. Pulls it again if its files have
    /// been removed from the disk.
    pub async fn package(&self, tools: &Tools, fetch: Option<Instant>) -> Result<Arc<Package>, Problem> {
        match self.latest_package(tools, fetch).await? {
            package if package.files.path().exists() => Ok(package),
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
        let files = self.download(tools, &self.source.target_revision).await?;
        tokio::task::spawn_blocking(|| Package::index(files)).await.map_err(broken)?.map_err(broken)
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
        tools.download(files.path(), &[(url, &keys)], passes_credentials, &[pull]).await.map_err(|why| {
            const ABSENCES: [&str; 3] = ["not found in r0 index", "could not locate a version", ": not found"];
            let url = without_credentials(url);
            match ABSENCES.iter().any(|absence| why.contains(absence)) {
                true => Reason::RevisionNotFound.because(format!("{url} has no chart {chart} of version {version}")),
                false => {
                    Reason::RepositoryUnavailable.because(format!("cannot pull the chart {chart} from {url}: {why}"))
                }
            }
        })?;
        Ok(files)
    }
}

impl Package {
    fn index(files: TempDir) -> anyhow::Result<Self> {
        let (pulled, mut nodes, mut version) = (files.path().join("pulled"), Vec::new(), String::new());
        let mut listing = String::new();
        for file in walkdir::WalkDir::new(&pulled).min_depth(2).sort_by_file_name() {
            let file = file?;
            if !file.file_type().is_file() {
                continue;
            }
            // Helm unpacks into a directory named after the chart, which is not part of the path.
            let path =
                file.path().strip_prefix(&pulled)?.iter().skip(1).collect::<std::path::PathBuf>().display().to_string();
            let bytes = std::fs::read(file.path())?;
            if path == "Chart.yaml" {
                version = parse_one(&path, &bytes)?["version"].to_string().trim_matches('"').to_owned();
            }
            let blob = Blob { id: digest_of_bytes([bytes.as_slice()], 20), size: bytes.len() };
            std::fs::rename(file.path(), files.path().join(&blob.id))?;
            listing.push_str(&format!("{} {path}\0", blob.id));
            nodes.push((path, Node::File(blob)));
        }
        Ok(Self { version, digest: digest(&[&listing], 16), tree: Arc::new(nodes.into_iter().collect()), files })
    }

    pub async fn read(&self, blob: &Blob) -> Result<Vec<u8>, Problem> {
        tokio::fs::read(self.files.path().join(&blob.id)).await.map_err(broken)
    }
}
