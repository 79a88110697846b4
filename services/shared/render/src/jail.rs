//! Runs Helm or Kustomize with none of the service's variables, and none of its files.
//!
//! A checkout holds no symlink that leaves it, and a recipe names no path outside it. Landlock is for what those
//! checks cannot see, such as a `$ref` in a chart's schema.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use tempfile::TempDir;
use tokio::process::Command;
use unmoor_model::render::manifest::MAX_RENDER_BYTES;

use crate::{
    disk::Disk,
    process::{Failure, Process},
};

pub const MAX_MEMORY_BYTES: u64 = 1 << 30;
const MAX_FILE_BYTES: u64 = 1 << 30;
const LANDLOCK: ABI = ABI::V5;

const PROGRAMS: [&str; 6] = ["/bin", "/lib", "/lib64", "/usr", "/nix/store", "/dev/urandom"];
/// What finding and trusting a server takes. `ssh` also looks up its own user.
const NETWORK_FILES: [&str; 7] = [
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/ssl/certs",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
];
const NETWORK_VARIABLES: [&str; 7] =
    ["PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
const TRUST_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];

pub struct Jail {
    home: TempDir,
    /// Where it runs.
    directory: PathBuf,
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    variables: Vec<(String, OsString)>,
    is_online: bool,
}

impl Jail {
    /// Without a network. Its home, for caches and settings, is temporary.
    pub fn around(directory: &Path, disk: &Disk) -> io::Result<Self> {
        let home = disk.temporary()?;
        Ok(Self {
            directory: directory.to_owned(),
            writable: vec![directory.to_owned(), home.path().to_owned(), "/dev/null".into()],
            readable: PROGRAMS.map(PathBuf::from).into(),
            variables: ["HOME", "TMPDIR"].map(|name| (name.to_owned(), home.path().into())).into(),
            is_online: false,
            home,
        })
    }

    pub fn online(mut self) -> Self {
        let inherited = |name: &str| Some((name.to_owned(), std::env::var_os(name)?));
        self.variables.extend(NETWORK_VARIABLES.into_iter().chain(TRUST_VARIABLES).filter_map(inherited));
        self.readable.extend(TRUST_VARIABLES.into_iter().filter_map(std::env::var_os).map(PathBuf::from));
        self.readable.extend(NETWORK_FILES.map(PathBuf::from));
        Self { is_online: true, ..self }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn set(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        self.variables.extend(variables.into_iter().map(|(name, value)| (name, value.into())));
    }

    pub fn lend(&mut self, directory: &Path) {
        self.readable.push(directory.to_owned());
    }

    /// Runs in this subdirectory from now on.
    pub fn enter(&mut self, directory: &str) {
        self.directory.push(directory);
    }

    pub async fn run(
        &self,
        program: &Path,
        arguments: &[String],
        input: &str,
        deadline: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.directory).env_clear().envs(self.variables.iter().cloned());
        // Go then collects its garbage before it meets the hard limit. Each of its threads has a stack within it.
        command.env("GOMEMLIMIT", (MAX_MEMORY_BYTES / 2).to_string()).env("GOMAXPROCS", "4").kill_on_drop(true);
        let executor = tokio::runtime::Handle::current();
        // Landlock binds the calling thread and its children for good, so this thread does nothing else.
        let spawn = || {
            let _entered = executor.enter();
            self.confine(program).map_err(io::Error::other)?;
            Process::spawn(&mut command)
        };
        let spawned =
            std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, spawn).map(|it| it.join()))?;
        let process = spawned.map_err(|_| io::Error::other("it could not be started"))??;
        // The limit on CPU time ends one that has outlived a killed service.
        let limits = [
            (Resource::Data, MAX_MEMORY_BYTES),
            (Resource::Fsize, MAX_FILE_BYTES),
            (Resource::Cpu, 4 * deadline.as_secs() + 4),
        ];
        for (resource, limit) in limits.into_iter().filter(|_| process.id().is_some()) {
            let limit = Some(limit.min(getrlimit(resource).current.unwrap_or(u64::MAX)));
            prlimit(process.id(), resource, Rlimit { current: limit, maximum: limit }).map_err(io::Error::from)?;
        }
        process.output(input, MAX_RENDER_BYTES, deadline).await
    }

    fn confine(&self, program: &Path) -> Result<(), landlock::RulesetError> {
        let mut rules = Ruleset::default().handle_access(AccessFs::from_all(LANDLOCK))?;
        if !self.is_online {
            rules = rules.handle_access(AccessNet::from_all(LANDLOCK))?;
        }
        let readable = self.readable.iter().map(PathBuf::as_path).chain([program]);
        let status = (rules.create()?)
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
            .add_rules(path_beneath_rules(&self.writable, AccessFs::from_all(LANDLOCK)))?
            .restrict_self()?;
        if status.ruleset == RulesetStatus::NotEnforced {
            static WARNING: Once = Once::new();
            WARNING
                .call_once(|| tracing::warn!("this kernel has no Landlock, so it does not confine Helm and Kustomize"));
        }
        Ok(())
    }
}
