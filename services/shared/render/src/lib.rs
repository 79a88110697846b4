//! Fetches Git repositories and Helm charts, and renders them into manifests. Caches ensure that a commit is fetched
//! once, and that the same inputs are rendered once.

mod cache;
mod chart;
mod disk;
mod git;
mod jail;
mod keys;
mod objects;
mod process;
mod remotes;
mod repository;
mod tools;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

use serde_json::json;
use tempfile::TempDir;
use tokio::{sync::Semaphore, time::Instant};
use unmoor_model::{
    Problem, Reason,
    api::{REVISION_SEPARATOR, Source},
    base::{ids::digest, kinds::Catalog},
    render::{
        manifest::{Document, Reader, parse_one},
        source::{
            Environment, Input, InputsDigest, NeedInput, RenderInputs, RenderPlan, RenderPlanDigest, Tool,
            access::Access,
            tree::{Found, Tree},
        },
    },
};
use unmoor_runtime::{
    RESYNC,
    metrics::{Counters, Metrics},
};

use self::{cache::Cache, keys::Keys, objects::broken, remotes::Remotes, tools::Tools};

pub use self::{
    disk::{CacheOptions, Disk},
    remotes::Snapshot,
    tools::{Programs, find_program},
};

/// How many files are parsed at once. Parsing never waits for a server, so a small number is enough.
const PARSERS: usize = 2;

/// A request to render the sources of one Application.
pub struct RenderRequest<'a> {
    pub sources: &'a [Source],
    /// If set, this revision is rendered instead of the sources' `targetRevision`.
    pub revision: Option<&'a str>,
    pub environment: Environment,
    pub catalog: &'a Catalog,
    /// If set, revisions are resolved with a request to the server that began after this time. Otherwise the result of
    /// the last poll is used.
    pub fetch: Option<Instant>,
    /// A version string that changes whenever `access` may give different answers. It is part of the cache key.
    pub rules: &'a str,
    /// Returns the credentials for a URL, or an error if the Application may not use that URL.
    pub access: &'a (dyn Fn(&str) -> Result<Access, Problem> + Sync),
}

/// The result of rendering all sources of an Application.
pub struct Rendered {
    pub revision: String,
    pub digest: InputsDigest,
    /// The documents of each source. Sources that only provide files to other sources are left out.
    pub documents: Vec<Arc<Vec<Document>>>,
}

/// Fetches and renders sources, and caches the results.
pub struct Renderer {
    pub remotes: Remotes,
    tools: Arc<Tools>,
    trees: Cache<Tree>,
    render_plans: Cache<RenderPlan>,
    documents: Cache<Vec<Document>>,
    parsers: Arc<Semaphore>,
    renders: Counters,
}

impl Renderer {
    /// Creates a renderer. `on_change` is called with the URL of a repository whenever its refs, its chart or its
    /// availability change.
    pub fn new(
        disk: Disk,
        programs: Programs,
        metrics: &Metrics,
        on_change: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        let tools = Arc::new(Tools::new(programs, disk));
        Self {
            remotes: Remotes::new(tools.clone(), Arc::new(on_change)),
            tools,
            trees: Cache::new(128 << 20, Duration::from_mins(1), Tree::bytes),
            render_plans: Cache::new(64 << 20, RESYNC + Duration::from_mins(1), |it| it.files.len() * 200),
            documents: Cache::new(256 << 20, 3 * RESYNC, |it| it.iter().map(Document::bytes).sum()),
            parsers: Arc::new(Semaphore::new(PARSERS)),
            renders: metrics
                .counters("unmoor_renders", "Sources that were rendered, and not found in the cache, by tool"),
        }
    }

    /// Checks the repositories whose URLs are in `in_use` for changes, and frees unused copies and cache entries.
    pub async fn poll(&self, in_use: &HashSet<String>) {
        self.remotes.poll(in_use);
        self.trees.drop_idle().await;
        self.render_plans.drop_idle().await;
        self.documents.drop_idle().await;
    }

    /// Resolves the revision of each source, and renders the source unless the result is cached.
    pub async fn render(&self, request: &RenderRequest<'_>) -> Result<Rendered, Problem> {
        let mut pinned = request.revision.map(|revisions| revisions.split(REVISION_SEPARATOR));
        let mut snapshots = Vec::<Snapshot>::new();
        for (index, source) in request.sources.iter().enumerate() {
            // Two sources that follow the same branch must use the same commit, even if someone pushes in between.
            let is_twin = |other: &Source| {
                !other.is_chart() && other.repo_url == source.repo_url && other.revision() == source.revision()
            };
            let twin = request.sources[..index].iter().position(is_twin).map(|twin| snapshots[twin].revision());
            let revision = pinned.as_mut().and_then(Iterator::next).or(twin).unwrap_or(source.revision());
            let fetch = request.fetch.filter(|_| twin.is_none());
            let access = (request.access)(&source.repo_url)?;
            if fetch.is_some() && pinned.is_some() {
                // This render uses a pinned revision, so a failed fetch of the branch does not affect it. The fetch is
                // for the reconcile that follows this sync.
                drop(self.remotes.snapshot(source, source.revision(), access.clone(), fetch).await);
            }
            snapshots.push(self.remotes.snapshot(source, revision, access, fetch.filter(|_| pinned.is_none())).await?);
        }
        let ids: Vec<_> = snapshots.iter().map(Snapshot::id).collect();
        let cache_key = format!("{} {ids:?} {:?}", json!(request.sources), request.environment);
        let (mut render_plans, mut capabilities, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        for (index, _) in request.sources.iter().enumerate().filter(|(_, source)| !source.is_only_referred_to()) {
            let key = digest(&[&cache_key, &index.to_string()], 16);
            let render_plan = self
                .render_plans
                .get(key, self.render_plan(request.sources, &request.environment, &snapshots, index))
                .await?;
            let told =
                if let Tool::Helm(run) = &render_plan.tool { run.capabilities(request.catalog) } else { Vec::new() };
            // Helm and Kustomize may fetch with a Project's credentials, so another Project must not get the cached
            // result.
            let project = if render_plan.tool == Tool::None { "" } else { request.rules };
            let key = digest(&[&render_plan.digest.v2, &told.concat(), project], 16);
            documents
                .push(self.documents.get(key, self.render_source(request, &snapshots, index, &render_plan)).await?);
            render_plans.push(render_plan.digest.clone());
            capabilities.extend(told);
        }
        Ok(Rendered {
            revision: snapshots.iter().map(Snapshot::revision).collect::<Vec<_>>().join(REVISION_SEPARATOR),
            digest: InputsDigest::new(&request.environment.namespace, &render_plans, &capabilities),
            documents,
        })
    }

    /// Returns a digest of the input files of each source, or `None` if the source's directory does not exist. This
    /// runs no tool and parses no manifest, so it also works for sources that fail to render.
    pub async fn inputs(
        &self,
        sources: &[Source],
        revision: &str,
        environment: &Environment,
        access: &(dyn Fn(&str) -> Result<Access, Problem> + Sync),
    ) -> Result<Vec<Option<RenderPlanDigest>>, Problem> {
        let mut snapshots = Vec::new();
        for (source, revision) in sources.iter().zip(revision.split(REVISION_SEPARATOR)) {
            snapshots.push(self.remotes.snapshot(source, revision, access(&source.repo_url)?, None).await?);
        }
        let mut digests = Vec::new();
        for (index, source) in sources.iter().enumerate().filter(|(_, source)| !source.is_only_referred_to()) {
            let directory = source.directory().map_err(|why| Reason::InvalidSpec.because(why))?;
            digests.push(match self.tree(&snapshots[index]).await?.find(&directory) {
                Found::Missing => None,
                _ => Some(self.render_plan(sources, environment, &snapshots, index).await?.digest),
            });
        }
        Ok(digests)
    }

    /// Returns the list of files in a snapshot.
    pub async fn tree(&self, snapshot: &Snapshot) -> Result<Arc<Tree>, Problem> {
        match snapshot {
            Snapshot::Commit(repository, commit) => {
                self.trees.get(commit.clone(), repository.objects.tree(&repository.git, commit)).await
            }
            Snapshot::Package(package) => Ok(package.tree.clone()),
        }
    }

    async fn render_plan(
        &self,
        sources: &[Source],
        environment: &Environment,
        snapshots: &[Snapshot],
        index: usize,
    ) -> Result<RenderPlan, Problem> {
        let mut trees = Vec::new();
        for snapshot in snapshots {
            trees.push(self.tree(snapshot).await?);
        }
        let sources: Vec<_> =
            (0..trees.len()).map(|it| (&sources[it], snapshots[it].revision(), &*trees[it])).collect();
        let mut render_inputs = RenderInputs { sources: &sources, index, environment, parsed: HashMap::new() };
        loop {
            match render_inputs.render_plan() {
                Ok(render_plan) => return Ok(render_plan),
                Err(NeedInput::Problem(problem)) => return Err(problem),
                Err(NeedInput::File(path, blob)) => {
                    let bytes = snapshots[index].read(&blob).await?;
                    render_inputs.parsed.insert(blob.id, self.parse(move || parse_one(&path, &bytes)).await?);
                }
            }
        }
    }

    async fn render_source(
        &self,
        request: &RenderRequest<'_>,
        snapshots: &[Snapshot],
        index: usize,
        render_plan: &RenderPlan,
    ) -> Result<Vec<Document>, Problem> {
        let keys = |url: &str| Keys::new(url, (request.access)(url)?, &self.tools.disk).map_err(broken);
        self.renders.get_or_create(&vec![("tool", render_plan.tool.name().to_owned())]).inc();
        let output = match &render_plan.tool {
            Tool::None => return self.read_files(&snapshots[index], render_plan).await,
            Tool::Helm(run) => {
                let repositories = run.repositories.iter().map(|url| Ok((url.as_str(), keys(url)?))).collect();
                self.tools
                    .helm(run, self.check_out(snapshots, render_plan).await?.path(), request.catalog, repositories)
                    .await?
            }
            Tool::Kustomize(run) => {
                let bases = run.remotes.iter().map(|url| Ok((url.as_str(), keys(url)?)));
                let mut bases = bases.collect::<Result<Vec<_>, Problem>>()?;
                bases.retain(|(_, keys)| keys.access.has_credentials());
                let keys = keys(&request.sources[index].repo_url)?;
                self.tools.kustomize(run, self.check_out(snapshots, render_plan).await?.path(), &keys, &bases).await?
            }
        };
        let (tool, mut reader) = (render_plan.tool.name(), Reader::default());
        self.parse(move || reader.read_output(tool, &output).map(|()| reader.documents)).await
    }

    async fn read_files(&self, snapshot: &Snapshot, render_plan: &RenderPlan) -> Result<Vec<Document>, Problem> {
        let mut reader = Reader::default();
        for (path, input) in &render_plan.files {
            let Input::Stored(_, blob) = input else { continue };
            let (path, bytes) = (path.escape_debug().to_string(), snapshot.read(blob).await?);
            reader = self.parse(move || reader.read_file(&path, &bytes).map(|()| reader)).await?;
        }
        Ok(reader.documents)
    }

    async fn check_out(&self, snapshots: &[Snapshot], render_plan: &RenderPlan) -> Result<TempDir, Problem> {
        let checkout = self.tools.disk.temporary().map_err(broken)?;
        for (path, input) in &render_plan.files {
            let path = checkout.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(broken)?;
            match input {
                Input::Stored(source, blob) => std::fs::write(path, snapshots[*source].read(blob).await?),
                Input::Written(text) => std::fs::write(path, text),
                Input::Link(target) => std::os::unix::fs::symlink(target, path),
            }
            .map_err(broken)?;
        }
        Ok(checkout)
    }

    /// Runs `parse` on a blocking thread, and limits how many parses run at once.
    pub async fn parse<T: Send + 'static>(
        &self,
        parse: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        // The permit moves into the task, because cancelling a reconcile does not stop its parse.
        let permit = self.parsers.clone().acquire_owned().await;
        let parsed = tokio::task::spawn_blocking(move || (parse(), permit).0).await;
        parsed.map_err(|_| Reason::InvalidManifest.because("the manifests could not be parsed"))?
    }
}
