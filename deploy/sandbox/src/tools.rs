//! Where the servers' programs are.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};

const INSTALLER: &str = include_str!("../../install-tools.sh");

/// Installs what is missing. It says what it is doing, and what it needs, on standard error.
pub fn install_tools() -> anyhow::Result<()> {
    let status = Command::new("bash").args(["-c", INSTALLER, "install-tools"]).stdout(Stdio::null()).status();
    ensure!(status.context("cannot run bash")?.success(), "the servers could not be installed");
    Ok(())
}

/// The installer's copy of a program, or else the one on `PATH`.
pub fn find_tool(name: &str) -> anyhow::Result<PathBuf> {
    let in_sbin = || Some(Path::new("/usr/sbin").join(name)).filter(|file| file.is_file());
    unmoor_render::find_program(name).or_else(in_sbin).with_context(|| format!("{name} is not installed"))
}
