//! Manages the reconciler's cache directory. It holds copies of repositories, which survive a restart, and temporary
//! files, which do not.
//!
//! Any file here may be removed at any time. Code that uses the files must check that they exist, and recreate them.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::TempDir;

/// How many processes can share one cache directory. Each takes the first subdirectory that no other has locked.
const MAX_SLOTS: usize = 64;

/// The location and size limit of the cache directory.
pub struct CacheOptions {
    /// The cache directory. The default is a directory for the current user in `TMPDIR`.
    pub directory: Option<PathBuf>,
    pub max_bytes: u64,
}

/// The subdirectory of the cache that this process has locked for its own use.
pub struct Disk {
    slot: PathBuf,
    lock: Mutex<File>,
    pub max_bytes: u64,
}

impl Disk {
    /// Locks the first free subdirectory of the cache, and removes old temporary files from it.
    pub fn open(options: CacheOptions) -> io::Result<Self> {
        let usual = || std::env::temp_dir().join(format!("unmoor-sources-{}", rustix::process::geteuid().as_raw()));
        let root = std::path::absolute(options.directory.unwrap_or_else(usual))?;
        let named = |error| io::Error::other(format!("cannot use the cache directory {}: {error}", root.display()));
        for slot in (0..MAX_SLOTS).map(|number| root.join(number.to_string())) {
            let Some(lock) = claim(&slot).map_err(named)? else { continue };
            let disk = Self { slot, lock: Mutex::new(lock), max_bytes: options.max_bytes };
            // A process that was killed may have left checkouts and key files behind.
            remove(&disk.slot.join("tmp"));
            return Ok(disk);
        }
        Err(named(io::Error::other(format!(
            "{MAX_SLOTS} other processes already use it; choose another with --cache-dir"
        ))))
    }

    /// Creates a temporary directory, which is removed when the result is dropped.
    pub fn temporary(&self) -> io::Result<TempDir> {
        TempDir::new_in(self.ensure("tmp")?)
    }

    /// Returns the path for the copy of one repository.
    pub fn repository(&self, key: &str) -> PathBuf {
        self.slot.join("git").join(key)
    }

    /// Creates the directory for the copies of repositories, if it is missing.
    pub fn prepare_for_repositories(&self) -> io::Result<()> {
        self.ensure("git").map(drop)
    }

    /// Returns the key and the size in bytes of each repository's copy.
    pub fn repositories(&self) -> Vec<(String, u64)> {
        let entries = std::fs::read_dir(self.slot.join("git")).into_iter().flatten().flatten();
        entries
            .map(|entry| (entry.file_name().to_string_lossy().into_owned(), size_of_directory(&entry.path())))
            .collect()
    }

    fn ensure(&self, name: &str) -> io::Result<PathBuf> {
        let mut lock = self.lock.lock();
        if !self.slot.join("lock").exists() {
            *lock =
                claim(&self.slot)?.ok_or_else(|| io::Error::other("another process has taken the cache directory"))?;
        }
        let directory = self.slot.join(name);
        std::fs::create_dir_all(&directory).map(|()| directory)
    }
}

/// Creates a subdirectory of the cache if it is missing, and locks it. Returns `None` if another process holds the
/// lock.
fn claim(slot: &Path) -> io::Result<Option<File>> {
    DirBuilder::new().recursive(true).mode(0o700).create(slot)?;
    // The name is predictable, so another user could have made the directory to read keys or plant commits.
    let user = rustix::process::geteuid().as_raw();
    let (own, parent) = (slot.symlink_metadata()?, slot.parent().unwrap_or(slot).symlink_metadata()?);
    if !own.is_dir() || own.uid() != user || ![user, 0].contains(&parent.uid()) {
        return Err(io::Error::other("it belongs to another user; choose another with --cache-dir"));
    }

    let lock = File::create(slot.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn size_of_directory(directory: &Path) -> u64 {
    let files = walkdir::WalkDir::new(directory).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

/// Removes a directory with its contents. A failure is only logged.
pub fn remove(directory: &Path) {
    match std::fs::remove_dir_all(directory) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("cannot remove {}: {error}", directory.display());
        }
        _ => {}
    }
}
