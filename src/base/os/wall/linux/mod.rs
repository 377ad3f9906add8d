//! The two walls of Linux: namespaces with overlays, and Landlock. Under both, seccomp reports each
//! attempt to connect.

mod attempts;
mod file_guard;
mod filter;
mod layers;
mod metadata;
mod namespaces;
mod shared_memory;
mod targets;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

pub use attempts::supervise;
use file_guard::FileGuard;
use landlock::*;
pub use namespaces::create_namespaces;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use super::{Confinement, Keeper, Layers, Network, Wall};
use crate::base::os::process::{SIGKILL, Target};
use crate::base::{lock, log};

/// This path still works after the program's file has been replaced by an upgrade.
pub fn this_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn strongest(layers: &Layers) -> Option<Wall> {
    static CAN_WATCH: LazyLock<bool> = LazyLock::new(filter::can_be_installed);
    static LAST_TRIED: Mutex<Option<(Layers, bool)>> = Mutex::new(None);
    if !*CAN_WATCH {
        return None;
    }
    let mut last = lock(&LAST_TRIED);
    last.take_if(|(tried, _)| tried != layers);
    let (_, has_namespaces) = last.get_or_insert_with(|| {
        // So many things can forbid namespaces that only trying can tell.
        let tried = Keeper::start(&std::env::temp_dir(), Some(layers));
        let tried = tried.inspect_err(|cause| log::debug(format_args!("no namespaces: {cause}")));
        (layers.clone(), tried.is_ok())
    });
    if *has_namespaces {
        return Some(Wall::Namespaces);
    }
    // The first version of Landlock forbids moving a file between folders, which git needs.
    landlock_has(|rules| rules.handle_access(AccessFs::Refer)).then_some(Wall::Landlock)
}

fn landlock_has(feature: fn(Ruleset) -> Result<Ruleset, RulesetError>) -> bool {
    feature(Ruleset::default().set_compatibility(CompatLevel::HardRequirement)).is_ok()
}

fn landlock_guards_ports() -> bool {
    landlock_has(|rules| rules.handle_access(AccessNet::ConnectTcp))
}

fn restrict(writable: &[PathBuf], network: Option<&Network>) -> Result<bool, RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    let mut rules = Ruleset::default().handle_access(writes)?;
    if network.is_some() {
        rules = rules.handle_access(AccessNet::ConnectTcp)?.scope(Scope::Signal)?;
    }
    let mut rules = rules
        .create()?
        .add_rules(path_beneath_rules(writable, writes))?
        .add_rules(path_beneath_rules(["/dev"], AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules([shared_memory::FOLDER], writes & !AccessFs::MakeSock))?;
    if let Some(network) = network {
        rules = rules.add_rule(NetPort::new(network.proxy_port, AccessNet::ConnectTcp))?;
    }
    Ok(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

/// Confines this process, and so whatever it starts.
pub fn confine(
    confinement: &Confinement,
    network: Option<&Network>,
    program: &OsStr,
) -> io::Result<(Command, Option<OwnedFd>)> {
    let mut traps = network.map(attempts::traps).unwrap_or_default();
    let mut own_guard = None;
    match confinement {
        Confinement::Namespaces(keeper) => namespaces::enter(*keeper, network.is_some())?,
        Confinement::WritesOnlyTo { writable, scratch } => {
            traps.extend(FileGuard::traps());
            if network.is_none() {
                // Retake answers only for a program whose connections it watches.
                own_guard = Some(FileGuard::new(writable, scratch).in_background());
            }
            if !restrict(writable, network).map_err(io::Error::other)? {
                return Err(io::Error::other("Landlock is not enforced"));
            }
            set_child_subreaper(Some(getpid()))?;
        }
    }
    let mut calls = if traps.is_empty() { None } else { Some(filter::install(&traps)?) };
    if let Some(guard) = own_guard
        && let Some(calls) = calls.take()
    {
        guard.send(calls).map_err(io::Error::other)?;
    }
    Ok((Command::new(program), calls))
}

/// What the programs with this scratch folder have made in `/dev/shm`.
pub fn shared_memory_files(scratch: &Path) -> Vec<PathBuf> {
    shared_memory::OwnSharedMemory::of(scratch).list()
}

/// Kills what the program has left running, such as a daemon in a session of its own.
pub fn kill_the_rest(confinement: &Confinement) {
    if matches!(confinement, Confinement::Namespaces(_)) {
        return namespaces::kill_all_inside();
    }
    // Orphans become this process's children, so each round reaches one more generation.
    loop {
        let processes = procfs::process::all_processes().into_iter().flatten().flatten();
        for status in processes.filter_map(|process| process.stat().ok()) {
            if status.ppid == getpid().as_raw_pid() {
                Target { pid: status.pid as u32, group: false }.signal(SIGKILL);
            }
        }
        if wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
