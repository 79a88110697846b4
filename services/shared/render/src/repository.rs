//! Resolves revisions in one remote Git repository, and fetches them into its local copy.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use unmoor_kube::Fresh;
use unmoor_model::{
    Problem, Reason,
    base::{text::clipped, url::without_credentials, versions::Range},
    render::source::{DEFAULT_BRANCH_KEY, find_ref, tree::Blob},
};

use crate::{
    disk::{Disk, size_of_directory},
    git::Git,
    keys::Keys,
    objects::{Objects, broken},
};

const ASK_DEADLINE: Duration = Duration::from_secs(15);
const FETCH_DEADLINE: Duration = Duration::from_mins(5);
const FAILURE_AGE: Duration = Duration::from_secs(20);
/// How often the size of a copy is measured while it is being fetched.
const MEASURING_PERIOD: Duration = Duration::from_millis(500);
/// Parts of Git's error messages that show a fault in the local copy or its disk, and not in the server.
const LOCAL_FAULTS: [&str; 9] = [
    "No space left",
    "quota exceeded",
    "corrupt",
    "bad object",
    "not a git repository",
    "did not send all necessary objects",
    "unresolved delta",
    "cannot lock ref",
    "bad config",
];
const MAX_LOG_LINE_BYTES: usize = 120;
const MAX_KNOWN_COMMITS: usize = 4096;

/// A callback that receives the URL of a repository that has changed.
pub type OnChange = Arc<dyn Fn(String) + Send + Sync>;
/// The refs that the server advertises, each with its object ID.
pub type Refs = Arc<HashMap<String, String>>;

/// A remote Git repository and its local copy.
pub struct Repository {
    pub url: String,
    pub git: Git,
    pub objects: Objects,
    refs: Fresh<Refs, Problem>,
    last_refs: Mutex<Option<Option<Refs>>>,
    /// Maps object IDs to their commits, for objects that are known to be in the local copy.
    commits: Mutex<HashMap<String, String>>,
    /// This lock is held during each fetch. It also stores recent failures by object ID, so that Applications on the
    /// same revision do not each repeat a failed fetch.
    fetching: tokio::sync::Mutex<HashMap<String, (Instant, Problem)>>,
    on_change: OnChange,
    disk: Arc<Disk>,
}

fn is_object_name(text: &str) -> bool {
    (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Repository {
    pub fn new(url: &str, key: &str, disk: Arc<Disk>, keys: Keys, on_change: OnChange) -> Self {
        Self {
            url: url.to_owned(),
            git: Git { directory: disk.repository(key), keys: Mutex::new(Arc::new(keys)) },
            objects: Objects::default(),
            refs: Fresh::paced(Duration::from_millis(250)),
            last_refs: Mutex::default(),
            commits: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
            on_change,
            disk,
        }
    }

    fn unavailable(&self, why: &str) -> Problem {
        Reason::RepositoryUnavailable
            .because(format!("cannot read the repository {}: {why}", without_credentials(&self.url)))
    }

    /// Returns the server's refs, as listed after the time `fetch` or else most recently. Calls `on_change` if they
    /// have changed.
    pub async fn refs(&self, fetch: Option<Instant>) -> Result<Refs, Problem> {
        let ask = async {
            let listing = self.git.run(&["ls-remote", "--symref", "--", &self.url], ASK_DEADLINE).await;
            let refs = listing.map_err(|why| self.unavailable(&why)).map(|listing| {
                let refs = listing.lines().filter_map(|line| line.split_once('\t'));
                let entry = |(object, name): (&str, &str)| match object.strip_prefix("ref: ") {
                    Some(target) => (name == "HEAD").then(|| (DEFAULT_BRANCH_KEY.to_owned(), target.to_owned())),
                    None => Some((name.to_owned(), object.to_owned())),
                };
                Arc::new(refs.filter_map(entry).collect())
            });
            let before = self.last_refs.lock().replace(refs.clone().ok());
            if before.is_some_and(|before| before != refs.clone().ok()) {
                (self.on_change)(self.url.clone());
            }
            refs
        };
        self.refs.after(fetch, ask).await
    }

    /// Resolves a branch, tag or object ID to a commit, and fetches that commit if the local copy lacks it.
    pub async fn commit(&self, revision: &str, fetch: Option<Instant>) -> Result<String, Problem> {
        let missing = || {
            let url = without_credentials(&self.url);
            let what = if Range::parse(revision).is_some() { "tag in the range" } else { "branch, tag or commit" };
            Reason::RevisionNotFound.because(format!("the repository {url} has no {what} {revision}"))
        };
        if !self.git.exists() {
            self.commits.lock().clear();
            self.objects.rest();
        }
        // A full commit ID cannot change its meaning, so the server is not asked if the commit is already here.
        if self.commits.lock().get(revision).is_some_and(|commit| commit == revision) {
            return Ok(revision.to_owned());
        }
        let refs = self.refs(fetch).await?;
        let advertised = find_ref(&self.url, &refs, revision)?;
        let object = advertised.or(is_object_name(revision).then_some(revision)).ok_or_else(missing)?;
        if let Some(commit) = self.commits.lock().get(object) {
            return Ok(commit.clone());
        }
        let mut failures = self.fetching.lock().await;
        failures.retain(|_, (at, _)| at.elapsed() < FAILURE_AGE);
        let known = self.commits.lock().get(object).cloned();
        let commit = match (known, failures.get(object)) {
            (Some(commit), _) => commit,
            (None, Some((at, problem))) if fetch.is_none_or(|asked| *at > asked) => return Err(problem.clone()),
            (None, _) => {
                let fetched = Box::pin(self.fetch_within_limit(object)).await.and_then(|it| it.ok_or_else(missing));
                fetched.inspect_err(|problem| {
                    drop(failures.insert(object.to_owned(), (Instant::now(), problem.clone())))
                })?
            }
        };
        let mut commits = self.commits.lock();
        if commits.len() >= MAX_KNOWN_COMMITS {
            commits.clear();
        }
        commits.insert(object.to_owned(), commit.clone());
        Ok(commit)
    }

    /// Returns the settings in a `.gitmodules` file of this repository, as `git config --null --list` prints them.
    pub async fn submodule_settings(&self, file: &Blob) -> Result<String, Problem> {
        let listed =
            self.git.run(&["config", "--no-includes", "--null", "--list", "--blob", &file.id], ASK_DEADLINE).await;
        listed.map_err(|why| Reason::InvalidManifest.because(format!("cannot read .gitmodules: {why}")))
    }

    /// Describes the newest commits in `base..head` that changed one of `directories`, or any file if that list is
    /// empty. The result is only used in messages, so a failure gives an empty list.
    pub async fn log(&self, base: Option<&str>, head: &str, directories: &[String], limit: usize) -> Vec<String> {
        let (limit, range) =
            (format!("--max-count={limit}"), base.map_or(head.to_owned(), |base| format!("{base}..{head}")));
        // After a forced push the base may not be in the local copy.
        let log = [
            "--literal-pathspecs",
            "log",
            "--ignore-missing",
            "--format=commit %h by %an",
            &limit,
            "--end-of-options",
            &range,
            "--",
        ];
        let paths = directories.iter().map(|directory| if directory.is_empty() { "." } else { directory });
        let listing = self.git.run(&Vec::from_iter(log.into_iter().chain(paths)), ASK_DEADLINE).await;
        listing
            .unwrap_or_default()
            .lines()
            .map(|line| clipped(&line.replace(char::is_control, " "), MAX_LOG_LINE_BYTES))
            .collect()
    }

    /// The subject and the author of a commit that has been fetched.
    pub async fn subject_and_author(&self, commit: &str) -> Option<(String, String)> {
        let log = ["log", "--max-count=1", "--format=%an%n%s", "--end-of-options", commit, "--"];
        let shown = self.git.run(&log, ASK_DEADLINE).await.ok()?;
        let printable = |text: &str| clipped(text.replace(char::is_control, " ").trim(), MAX_LOG_LINE_BYTES);
        shown.split_once('\n').map(|(author, subject)| (printable(subject), printable(author)))
    }

    /// Whether `head`, which has been fetched, is the commit `earlier` or descends from it. A failure gives `false`.
    pub async fn descends_from(&self, head: &str, earlier: &str) -> bool {
        is_object_name(earlier)
            && self.git.run(&["merge-base", "--is-ancestor", earlier, head], ASK_DEADLINE).await.is_ok()
    }

    /// The files that differ between `earlier` and `head`, which has been fetched. A failure gives `None`.
    pub async fn changed_files(&self, earlier: &str, head: &str) -> Option<BTreeSet<String>> {
        let diff = ["diff-tree", "-r", "--name-only", "-z", is_object_name(earlier).then_some(earlier)?, head, "--"];
        Some(self.git.run(&diff, ASK_DEADLINE).await.ok()?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Fetches `object`. If the copy grows beyond the cache's size limit, the fetch is stopped and the copy is removed.
    async fn fetch_within_limit(&self, object: &str) -> Result<Option<String>, Problem> {
        let is_too_large = || size_of_directory(&self.git.directory) > self.disk.max_bytes;
        let outgrows_limit = async {
            tokio::time::sleep(MEASURING_PERIOD).await;
            while !is_too_large() {
                tokio::time::sleep(MEASURING_PERIOD).await;
            }
        };
        self.disk.prepare_for_repositories().map_err(broken)?;
        let fetched = tokio::select! {
            fetched = self.fetch_and_repair(object) => Some(fetched),
            () = outgrows_limit => None,
        };

        let Some(fetched) = fetched.filter(|_| !is_too_large()) else {
            self.git.discard();
            return Err(Reason::TooLarge.because(format!(
                "the repository {} is larger than the cache's limit of {} MiB; raise --cache-limit",
                without_credentials(&self.url),
                self.disk.max_bytes >> 20
            )));
        };
        fetched.map_err(|why| self.unavailable(&why))
    }

    /// Fetches `object`. If the local copy is damaged, it is discarded and fetched once more from scratch.
    async fn fetch_and_repair(&self, object: &str) -> Result<Option<String>, String> {
        let is_local = |why: &String| LOCAL_FAULTS.iter().any(|fault| why.contains(fault));
        let mut may_retry = self.git.directory.exists();
        loop {
            self.git.remove_debris();
            match self.fetch(object).await {
                Err(why) if is_local(&why) => {
                    self.git.discard();
                    self.commits.lock().clear();
                    if !std::mem::take(&mut may_retry) {
                        return Err(why);
                    }
                }
                fetched => return fetched.inspect_err(|_| self.git.remove_debris()),
            }
        }
    }

    /// Fetches `object`, and returns its commit. A malicious server could advertise an object ID that looks like an
    /// option, so `object` always comes after `--` or `--end-of-options`.
    async fn fetch(&self, object: &str) -> Result<Option<String>, String> {
        let peeled = format!("{object}^{{commit}}");
        let find = async || {
            let found =
                self.git.run(&["rev-parse", "--quiet", "--verify", "--end-of-options", &peeled], ASK_DEADLINE).await;
            found.ok().map(|commit| commit.trim().to_owned())
        };
        let fetch = async |wanted: &[&str]| {
            let fetch = ["fetch", "--quiet", "--force", "--prune", "--no-tags", "--", &self.url];
            self.git.run(&[fetch.as_slice(), wanted].concat(), FETCH_DEADLINE).await
        };
        if let Some(commit) = find().await {
            return Ok(Some(commit));
        }
        self.git.run(&["init", "--quiet", "--bare", "--template="], ASK_DEADLINE).await?;
        fetch(&["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"]).await?;
        if let Some(commit) = find().await {
            return Ok(Some(commit));
        }
        // The object is on no branch or tag, so it is fetched by its ID. It may be the head of a pull request.
        const REFUSALS: [&str; 3] = ["not our ref", "unadvertised object", "couldn't find remote ref"];
        match fetch(&[&format!("{object}:refs/unmoor/{object}")]).await {
            Err(why) if !REFUSALS.iter().any(|refusal| why.contains(refusal)) => Err(why),
            _ => Ok(find().await),
        }
    }
}
