//! Running the agent's command: its streams, its signals and its end.

pub mod address;
mod input;
pub mod sdk;
mod search_path;
mod terminal;

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use input::{Afterwards, Feed, take_keyboard};

use super::coding::AgentCommand;
use super::control::{Console, Control, Event, Warning};
use super::net::client::PROXY_VARIABLE;
use super::proxy::{Notices, REMOVED_VARIABLES, URL_VARIABLE};
use crate::base::cancel::{Cancel, POLL};
use crate::base::error::{Error, Result, describe};
use crate::base::os::process::{self, Caught, SIGKILL, SIGTERM, Target};
use crate::base::os::sockets::Insiders;
use crate::base::os::wall::{self, Confinement, Judge, Network};
use crate::store::keys;

/// How long a cancelled child has to exit by itself.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Launch {
    pub argv: Vec<String>,
    pub folder: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
    /// The recorded input for a rerun. Without it the child reads Retake's standard input.
    pub feed: Option<Feed>,
    pub wall: Option<Walled>,
    /// The coding agent that the command starts.
    pub coding: Option<AgentCommand>,
}

/// The wall round a child, and who decides on its connections.
pub struct Walled {
    pub confinement: Confinement,
    pub network: Network,
    pub insiders: Insiders,
    pub judge: Judge,
}

/// Lets a session stop the child before answering a request, since an error alone makes some agents
/// restart.
#[derive(Clone, Default)]
pub struct KillSwitch {
    target: Arc<OnceLock<Target>>,
    ordered: Cancel,
}

impl KillSwitch {
    pub fn now(&self) {
        self.ordered.cancel();
        if let Some(target) = self.target.get() {
            target.signal(SIGKILL);
        }
    }

    pub fn happened(&self) -> bool {
        self.ordered.is_cancelled()
    }
}

pub fn stdin_is_terminal() -> bool {
    std::io::stdin().is_terminal() && process::in_foreground()
}

/// Runs the command to its end and returns its exit code.
pub fn run(launch: Launch, kill: &KillSwitch, notices: &Notices, control: &Control) -> Result<i32> {
    let (program, arguments) =
        launch.argv.split_first().ok_or_else(|| Error::new("there is no command to run"))?;
    let failed = |cause: std::io::Error| {
        Error::new(format!("cannot run `{program}`: {}", describe(&cause)))
            .hint("check the command, its folder and PATH")
    };
    // The demo's agent is this program, wherever it is installed.
    let path = if program == "retake" {
        std::env::current_exe().unwrap_or(program.into())
    } else {
        program.into()
    };
    let (mut command, walled) = match launch.wall {
        Some(Walled { confinement, network, insiders, judge }) => {
            let folder = launch.folder.clone().unwrap_or(".".into());
            let (command, starting) =
                wall::watched(confinement, &folder, path.as_os_str(), network).map_err(failed)?;
            (command, Some(move || starting.finish(insiders, judge)))
        }
        None => (Command::new(path), None),
    };
    if launch.environment.iter().any(|(name, _)| name == PROXY_VARIABLE) {
        for variable in REMOVED_VARIABLES {
            command.env_remove(variable);
        }
    }
    if let Some(path) = search_path::for_agent() {
        command.env("PATH", path);
    }
    command.args(arguments).envs(launch.environment.clone()).stdin(Stdio::piped());
    for variable in
        [keys::PASSPHRASE_VARIABLE, keys::NEW_PASSPHRASE_VARIABLE, keys::IDENTITY_VARIABLE]
    {
        command.env_remove(variable);
    }
    if let Some(folder) = &launch.folder {
        command.current_dir(folder).env("PWD", folder);
    }
    let is_in_foreground = launch.feed.is_none() && control.console != Console::Captured;
    let terminal = if is_in_foreground && stdin_is_terminal() {
        Some(terminal::Bridge::attach(&mut command).map_err(failed)?)
    } else {
        None
    };
    if !is_in_foreground {
        process::in_own_group(&mut command);
    } else if terminal.is_none() && std::io::stdin().is_terminal() {
        // In the background, reading the terminal for the child would stop us.
        command.stdin(Stdio::inherit());
    }
    match control.console {
        Console::Inherited => &mut command,
        Console::Aside => command.stdout(std::io::stderr()),
        Console::Captured => {
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).env("PYTHONUNBUFFERED", "1")
        }
    };
    let caught = if is_in_foreground { Some(Caught::from_now().map_err(failed)?) } else { None };
    let url = launch.environment.iter().rfind(|(name, _)| name == URL_VARIABLE);
    let starting = url.map(|(_, url)| (address::Starting::new(), url));
    let mut child = command.spawn().map_err(failed)?;
    drop(command);
    let _posted = starting
        .map(|(starting, url)| starting?.post(child.id(), url))
        .transpose()
        .inspect_err(|cause| {
            control.warn(Warning::Problem(Error::new(format!(
                "`retake mcp-wrap` will not find this run, and so will not freeze its tools: {}",
                describe(cause)
            ))));
        });
    let watched = walled.map(|finish| finish()).transpose().inspect_err(|_| drop(child.wait()));
    let watched = watched.map_err(failed)?;
    let pid = watched.as_ref().map_or(child.id(), |watched| watched.pid);
    let target =
        *kill.target.get_or_init(|| Target { pid, group: !is_in_foreground || terminal.is_some() });
    let exited = Cancel::default();
    let resize = terminal.as_ref().map(terminal::Bridge::resizer);
    let forwarding = caught.map(|caught| {
        caught.forward(target, move || {
            if let Some(resize) = &resize {
                resize();
            }
        })
    });

    let mut pumps: Vec<JoinHandle<()>> =
        terminal.iter().flat_map(|bridge| bridge.pump(notices, &exited)).collect();
    if let Some(pipe) = child.stdin.take() {
        pumps.push(input::pump(pipe, launch.feed, notices, control, &exited));
    }
    if let Some(pipe) = child.stdout.take() {
        pumps.push(capture(pipe, control, &exited));
    }
    if let Some(pipe) = child.stderr.take() {
        pumps.push(capture(pipe, control, &exited));
    }

    let (ended, end) = channel();
    std::thread::spawn(move || ended.send(child.wait()));
    let mut cancelled: Option<Instant> = None;
    let status = loop {
        match end.recv_timeout(5 * POLL) {
            Ok(status) => break status,
            Err(RecvTimeoutError::Disconnected) => break Err(std::io::Error::other("it was lost")),
            Err(RecvTimeoutError::Timeout)
                if kill.happened() || cancelled.is_some_and(|at| at.elapsed() > GRACE) =>
            {
                target.signal(SIGKILL)
            }
            Err(RecvTimeoutError::Timeout)
                if control.cancel.is_cancelled() && cancelled.is_none() =>
            {
                cancelled = Some(Instant::now());
                target.signal(SIGTERM);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    if cancelled.is_some() {
        target.signal(SIGKILL);
    }
    exited.cancel();
    for pump in pumps {
        let _ = pump.join();
    }
    drop((forwarding, terminal, watched));
    status.map(process::exit_code).map_err(failed)
}

/// Reads until the end, or until the child has exited and nothing more comes: something that it
/// started may hold the other end for ever.
fn drain(
    mut source: impl Read + std::os::fd::AsFd,
    exited: &Cancel,
    mut take: impl FnMut(&[u8]) -> bool,
) {
    let mut buffer = vec![0; 64 << 10];
    let mut reads_since_exit = 0;
    while reads_since_exit < 64 {
        let has_exited = exited.is_cancelled();
        if has_exited {
            reads_since_exit += 1;
        }
        if !process::readable(&source, if has_exited { Duration::ZERO } else { POLL }) {
            if has_exited {
                return;
            }
            continue;
        }
        match source.read(&mut buffer) {
            Ok(length) if length > 0 && take(&buffer[..length]) => {}
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

fn capture(
    pipe: impl Read + std::os::fd::AsFd + Send + 'static,
    control: &Control,
    exited: &Cancel,
) -> JoinHandle<()> {
    let control = control.clone();
    let exited = exited.clone();
    std::thread::spawn(move || {
        drain(pipe, &exited, |bytes| {
            control.tell(Event::Output(bytes.to_vec()));
            true
        });
    })
}
