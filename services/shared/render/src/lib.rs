//! Fetches Git repositories, charts and artifacts, and renders them into manifests. Caches ensure that a commit is fetched
//! once, and that the same inputs are rendered once.

mod artifact;
mod cache;
mod chart;
mod checkout;
mod disk;
mod files;
mod git;
mod jail;
mod jsonnet;
mod keys;
mod objects;
mod package;
mod planner;
mod plugin;
mod process;
mod proposal;
mod remotes;
mod repository;
mod sops;
mod source_render;
mod tools;

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::json;
use tokio::{sync::Semaphore, time::Instant};
use unmoor_model::{
    Problem, Reason,
    api::{REVISION_SEPARATOR, Source},
    base::{ids::digest, kinds::Catalog},
    render::{
        manifest::Document,
        source::{
            Environment, Input, InputsDigest, RenderPlan, RenderPlanDigest, Tool,
            secrets::ProjectSecrets,
            tree::{Found, Tree},
        },
    },
};
use unmoor_runtime::{
    RESYNC,
    metrics::{Counters, Metrics},
};

use self::{cache::Cache, files::SourceFiles, remotes::Remotes, source_render::SourceRender, tools::Tools};

pub use self::{
    disk::{CacheOptions, Disk},
    files::AccessFor,
    jsonnet::{JSONNET_COMMAND, evaluate_jsonnet},
    plugin::load_plugins,
    proposal::{Files, LocalEntry, LocalFiles, Replaced, Substitute, Trust},
    remotes::Snapshot,
    tools::{Programs, find_program},
};

/// How many files are parsed at once. Parsing never waits for a server, so a small number is enough.
const PARSERS: usize = 2;
/// How many proposed sources are rendered at once. This is half of the limit for tools, so that they cannot hold up a
/// sync.
const PROPOSED_RENDERS: usize = 2;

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
    pub access: AccessFor<'a>,
    pub secrets: &'a ProjectSecrets,
    pub substitute: Option<&'a Substitute>,
    pub trust: Trust,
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
    render_plans: Cache<Arc<RenderPlan>>,
    /// The plans that were made recently, by digest. In a fleet, the Applications of many clusters have equal plans.
    recent_plans: Cache<RenderPlan>,
    documents: Cache<Vec<Document>>,
    /// Proposed sources have a cache of their own, so that they neither see nor push out what the syncs use.
    proposed_documents: Cache<Vec<Document>>,
    proposed_renders: Semaphore,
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
            recent_plans: Cache::new(16 << 20, Duration::from_mins(1), |it| it.files.len() * 200),
            documents: Cache::new(256 << 20, 3 * RESYNC, |it| it.iter().map(Document::bytes).sum()),
            proposed_documents: Cache::new(64 << 20, Duration::from_mins(1), |it| it.iter().map(Document::bytes).sum()),
            proposed_renders: Semaphore::new(PROPOSED_RENDERS),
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
        self.recent_plans.drop_idle().await;
        self.documents.drop_idle().await;
        self.proposed_documents.drop_idle().await;
    }

    /// Resolves the revision of each source, and renders the source unless the result is cached.
    pub async fn render(&self, request: &RenderRequest<'_>) -> Result<Rendered, Problem> {
        let mut pinned = request.revision.map(|revisions| revisions.split(REVISION_SEPARATOR));
        let mut snapshots = Vec::<Snapshot>::new();
        for (index, source) in request.sources.iter().enumerate() {
            if let Some(substitute) = request.substitute {
                snapshots.push(self.snapshot_with(substitute, source, (request.access)(&source.repo_url)?).await?);
                continue;
            }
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
        let revision = snapshots.iter().map(Snapshot::revision).collect::<Vec<_>>().join(REVISION_SEPARATOR);
        let files = SourceFiles::new(self, request.sources, snapshots, request.access, request.trust);
        let (mut digests, mut capabilities, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        for (index, _) in request.sources.iter().enumerate().filter(|(_, source)| !source.is_only_referred_to()) {
            let key = digest(&[&cache_key, &index.to_string()], 16);
            let plan = Box::pin(self.render_plan(&files, &request.environment, index));
            let plan = match request.trust {
                Trust::Reviewed => {
                    Arc::unwrap_or_clone(self.render_plans.get(key, async { self.shared(plan.await?).await }).await?)
                }
                Trust::Proposed(_) => Arc::new(plan.await?),
            };
            let (digest, rendered) = Box::pin(self.render_source(request, &files, index, &plan)).await?;
            capabilities.extend(plan.tool.capabilities(request.catalog));
            digests.push(digest);
            documents.push(rendered);
        }
        let digest = InputsDigest::new(&request.environment.namespace, &digests, &capabilities);
        Ok(Rendered { revision, digest, documents })
    }

    /// Returns an equal plan that is already in memory, if there is one. The digest leaves out where files come from, so
    /// the plans themselves are compared.
    async fn shared(&self, plan: RenderPlan) -> Result<Arc<RenderPlan>, Problem> {
        let recent = self.recent_plans.get(plan.digest.v2.clone(), async { Ok(plan.clone()) }).await?;
        Ok(if *recent == plan { recent } else { Arc::new(plan) })
    }

    /// Renders one source unless the result is cached. Also returns the digest of all that the source is rendered from.
    async fn render_source(
        &self,
        request: &RenderRequest<'_>,
        files: &SourceFiles<'_>,
        index: usize,
        plan: &RenderPlan,
    ) -> Result<(RenderPlanDigest, Arc<Vec<Document>>), Problem> {
        if request.trust != Trust::Reviewed {
            self.allow_proposed(plan)?;
        }
        // A cached result may hold the files of a submodule that this Application may not read.
        for (source, submodule) in plan.submodules() {
            files.open(source, submodule).await?;
        }
        let from_hub =
            plan.files.values().filter_map(|input| if let Input::FromHub(from) = input { Some(from) } else { None });
        let values = from_hub.map(|from| request.secrets.values(from)).collect::<Result<Vec<_>, _>>()?;
        let inputs = plan.digest.with_values(&Vec::from_iter(values.iter().map(String::as_str)));

        // A tool may fetch with a Project's credentials, and a file may be decrypted with a Project's keys. In both
        // cases another Project must not get the cached result.
        let keys = request.secrets.sops_keys();
        let project = if plan.tool == Tool::None && keys.is_none() { "" } else { request.rules };
        let told = plan.tool.capabilities(request.catalog).concat();
        let key = digest(&[&inputs.v2, &told, project, keys.as_deref().unwrap_or("none")], 16);
        let render = async {
            self.renders.get_or_create(&vec![("tool", plan.tool.name().to_owned())]).inc();
            SourceRender::new(self, (files, index), plan, request.catalog, request.secrets).run().await
        };
        let documents = match request.trust {
            Trust::Reviewed => self.documents.get(key, render).await?,
            Trust::Proposed(draw) => {
                let _turn = self.proposed_renders.acquire().await;
                self.proposed_documents.get(format!("{key} {draw}"), render).await?
            }
        };
        Ok((inputs, documents))
    }

    /// Returns a digest of the input files of each source, or `None` if the source's directory does not exist. This
    /// renders nothing, so it also works for sources that fail to render.
    pub async fn inputs(
        &self,
        sources: &[Source],
        revision: &str,
        environment: &Environment,
        access: AccessFor<'_>,
    ) -> Result<Vec<Option<RenderPlanDigest>>, Problem> {
        let mut snapshots = Vec::new();
        for (source, revision) in sources.iter().zip(revision.split(REVISION_SEPARATOR)) {
            snapshots.push(self.remotes.snapshot(source, revision, access(&source.repo_url)?, None).await?);
        }
        self.digests(&SourceFiles::new(self, sources, snapshots, access, Trust::Reviewed), environment).await
    }

    async fn digests(
        &self,
        files: &SourceFiles<'_>,
        environment: &Environment,
    ) -> Result<Vec<Option<RenderPlanDigest>>, Problem> {
        let mut digests = Vec::new();
        for (index, source) in files.sources.iter().enumerate().filter(|(_, source)| !source.is_only_referred_to()) {
            let directory = source.directory().map_err(|why| Reason::InvalidSpec.because(why))?;
            digests.push(match self.tree(&files.snapshots[index]).await?.find(&directory) {
                Found::Missing => None,
                _ => Some(Box::pin(self.render_plan(files, environment, index)).await?.digest),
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
            Snapshot::Local(files) => Ok(files.tree.clone()),
        }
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
