//! Confines a program, so that it changes no real file and opens no connection unseen.
//!
//! Two helper processes do the work, and both are this program. A `keeper` owns a rerun's scratch
//! folder and its namespaces. A `launcher` confines itself and starts one command. Each cleans up
//! when its channel closes, which also happens when Retake is killed.

mod channel;
mod keeper;
mod launcher;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex};
use std::{env, io};

pub use keeper::Keeper;
pub use launcher::{confined, watched};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;

/// Only seccomp can step in when a program binds a socket.
pub const CAN_MOVE_PORTS: bool = cfg!(target_os = "linux");
/// The first argument by which this program knows that it is a helper.
const HELPER_ARGUMENT: &str = "--sandbox-helper";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Wall {
    /// Writes go to private layers over the real folders.
    Namespaces,
    /// The program works in a copy, and may write nowhere else.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has it"))]
    Landlock,
    #[cfg_attr(target_os = "linux", expect(dead_code, reason = "only macOS has it"))]
    Seatbelt,
}

/// The folders that get private layers. All else is read-only, but for `writable`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layers {
    pub required: Vec<PathBuf>,
    /// These folders stay read-only if they cannot have a layer.
    pub optional: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Confinement {
    /// The namespaces of the keeper with this process id.
    Namespaces(u32),
    /// The keeper's `scratch` folder is among the `writable` ones.
    WritesOnlyTo { writable: Vec<PathBuf>, scratch: PathBuf },
}

/// The connections that a watched program may open without asking.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Network {
    pub proxy_port: u16,
    /// A system that cannot ask about each connection opens these ports from the start.
    pub allowed_ports: Vec<u16>,
    /// If this is set, a program that shares the real network listens on other ports than it asks
    /// for.
    pub moved_ports: Option<MovedPorts>,
}

/// Where a program's servers really listen, so that they take no port from the user's own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MovedPorts {
    /// The port that was asked for and the address that was given, oldest first.
    #[serde(skip)]
    moves: Arc<Mutex<Vec<(u16, SocketAddr)>>>,
}

impl MovedPorts {
    /// The addresses that were given in place of `port`, newest first.
    pub fn given_for(&self, port: u16) -> Vec<SocketAddr> {
        let moves = crate::base::lock(&self.moves);
        moves.iter().rev().filter(|(asked, _)| *asked == port).map(|(_, given)| *given).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux can ask"))]
pub enum Peer {
    Internet(SocketAddr),
    Unix(PathBuf),
}

/// Says whether the program with this name may connect. The program waits for the answer.
pub type Judge = Arc<dyn Fn(Peer, String) -> bool + Send + Sync>;

/// The best wall that can stand here.
pub fn strongest(layers: &Layers) -> Option<Wall> {
    platform::strongest(layers)
}

#[derive(Serialize, Deserialize)]
enum HelperTask {
    Keep(keeper::HelperTask),
    Launch(launcher::HelperTask),
}

fn helper_command(task: &HelperTask) -> io::Result<Command> {
    let mut command = Command::new(platform::this_program()?);
    command.arg(HELPER_ARGUMENT).arg(serde_json::to_string(task)?);
    Ok(command)
}

/// Does a helper's work, if this process is one. Namespaces can be entered only while it has one
/// thread, so this comes first of all.
pub fn run_helper() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    if arguments.next()? != HELPER_ARGUMENT {
        return None;
    }
    let code = match serde_json::from_str(arguments.next()?.to_str()?).ok()? {
        HelperTask::Keep(task) => keeper::serve(&task),
        HelperTask::Launch(task) => launcher::serve(&task, &arguments.collect::<Vec<_>>()),
    };
    Some(ExitCode::from(code as u8))
}
