//! Manifests from Git and from charts. A commit is fetched once, and the same inputs are rendered once.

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

/// How many files are parsed at once. It is local work, and never waits for a server.
const PARSERS: usize = 2;

/// What to render, and for whom.
pub struct RenderRequest<'a> {
    pub sources: &'a [Source],
    /// In place of what the sources' own revisions name now.
    pub revision: Option<&'a str>,
    pub environment: Environment,
    pub catalog: &'a Catalog,
    /// The servers must have been asked after this moment. Without one, the last poll will do.
    pub fetch: Option<Instant>,
    /// Changes whenever the answers of `access` may.
    pub rules: &'a str,
    /// The way to a URL, if the Application may use it.
    pub access: &'a (dyn Fn(&str) -> Result<Access, Problem> + Sync),
}

pub struct Rendered {
    pub revision: String,
    pub digest: InputsDigest,
    /// For each source that has any.
    pub documents: Vec<Arc<Vec<Document>>>,
}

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
    /// `on_change` gets the URL of a repository that has news.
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

    pub async fn poll(&self, in_use: &HashSet<String>) {
        self.remotes.poll(in_use);
        self.trees.drop_idle().await;
        self.render_plans.drop_idle().await;
        self.documents.drop_idle().await;
    }

    pub async fn render(&self, request: &RenderRequest<'_>) -> Result<Rendered, Problem> {
        let (mut pinned, mut snapshots) =
            (request.revision.map(|it| it.split(REVISION_SEPARATOR)), Vec::<Snapshot>::new());
        for (index, source) in request.sources.iter().enumerate() {
            // Two sources that follow one branch must not see two of its commits.
            let is_twin =
                |it: &Source| !it.is_chart() && it.repo_url == source.repo_url && it.revision() == source.revision();
            let twin = request.sources[..index].iter().position(is_twin).map(|twin| snapshots[twin].revision());
            let revision = pinned.as_mut().and_then(Iterator::next).or(twin).unwrap_or(source.revision());
            let fetch = request.fetch.filter(|_| twin.is_none());
            let access = (request.access)(&source.repo_url)?;
            if fetch.is_some() && pinned.is_some() {
                // A refresh is for the pass that follows this sync, which does not depend on how it went.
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
            // What a tool fetches for one Project, with its credentials, is not for another.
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

    /// For each source, a digest of the files that it would be rendered from, or `None` if its directory does not exist.
    /// It runs no tool and parses no manifest, so it also answers for sources that do not render.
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

    pub async fn tree(&self, snapshot: &Snapshot) -> Result<Arc<Tree>, Problem> {
        match snapshot {
            Snapshot::Commit(it, commit) => self.trees.get(commit.clone(), it.objects.tree(&it.git, commit)).await,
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

    pub async fn parse<T: Send + 'static>(
        &self,
        parse: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        // The turn goes along, since a pass that is cancelled does not stop its parse.
        let turn = self.parsers.clone().acquire_owned().await;
        let parsed = tokio::task::spawn_blocking(move || (parse(), turn).0).await;
        parsed.map_err(|_| Reason::InvalidManifest.because("the manifests could not be parsed"))?
    }
}
