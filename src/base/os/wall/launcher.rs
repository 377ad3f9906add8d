//! The helper that confines itself, starts a command, and ends all that the command started.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{WaitOptions, wait};
use serde::{Deserialize, Serialize};

use super::{Confinement, Judge, Network, OpenObserver, channel, helper_command, platform};
use crate::base::os::process::{self, SIGKILL, Target};
use crate::base::os::sockets::Insiders;

/// What a shell answers for a command that it cannot run.
const CANNOT_RUN: i32 = 127;

#[derive(Serialize, Deserialize)]
pub(super) struct HelperTask {
    confinement: Confinement,
    folder: PathBuf,
    /// What the program may connect to. With `None`, the network is the real one.
    network: Option<Network>,
    reports_opens: bool,
    /// The descriptor of the launcher's channel, if Retake answers any of the program's calls.
    channel: Option<RawFd>,
}

impl HelperTask {
    fn new(confinement: Confinement, folder: &Path) -> Self {
        let folder = folder.into();
        Self { confinement, folder, network: None, reports_opens: false, channel: None }
    }

    fn command(self, program: &OsStr) -> io::Result<Command> {
        let mut command = helper_command(&super::HelperTask::Launch(self))?;
        command.arg(program);
        Ok(command)
    }

    /// Also gives Retake's end of the channel.
    fn command_with_channel(self, program: &OsStr) -> io::Result<(Command, UnixStream)> {
        let (channel, theirs) = UnixStream::pair()?;
        let mut command = Self { channel: Some(theirs.as_raw_fd()), ..self }.command(program)?;
        // SAFETY: the closure makes one plain system call, and owns the descriptor.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&theirs, FdFlags::empty())?)) };
        Ok((command, channel))
    }
}

/// A command that sees the confined files and the real network. The caller adds its arguments.
pub fn confined(confinement: Confinement, folder: &Path, program: &OsStr) -> io::Result<Command> {
    HelperTask::new(confinement, folder).command(program)
}

/// Like `confined`, and `on_open` is shown the files that the command opens.
pub fn observed(
    confinement: Confinement,
    folder: &Path,
    program: &OsStr,
    on_open: OpenObserver,
) -> io::Result<(Command, Observing)> {
    let task = HelperTask { reports_opens: true, ..HelperTask::new(confinement.clone(), folder) };
    let (command, channel) = task.command_with_channel(program)?;
    Ok((command, Observing { channel, confinement, on_open }))
}

pub struct Observing {
    channel: UnixStream,
    confinement: Confinement,
    on_open: OpenObserver,
}

impl Observing {
    /// Lets the program go on. The `Command` must have been spawned and dropped.
    pub fn begin(self) -> io::Result<()> {
        if let (_, Some(calls)) = channel::receive(&self.channel)? {
            platform::supervise_files(calls, &self.confinement, self.on_open);
        }
        Ok(())
    }
}

/// A command whose connections are confined too. The caller adds its arguments and spawns it.
pub fn watched(
    confinement: Confinement,
    folder: &Path,
    program: &OsStr,
    network: Network,
    on_open: Option<OpenObserver>,
) -> io::Result<(Command, Starting)> {
    let task = HelperTask {
        network: Some(network.clone()),
        reports_opens: on_open.is_some(),
        ..HelperTask::new(confinement.clone(), folder)
    };
    let (command, channel) = task.command_with_channel(program)?;
    Ok((command, Starting { channel, network, confinement, on_open }))
}

pub struct Starting {
    channel: UnixStream,
    network: Network,
    confinement: Confinement,
    on_open: Option<OpenObserver>,
}

/// When this is dropped, the program and all that it started are killed.
pub struct Watched {
    /// The program leads a process group of this number.
    pub pid: u32,
    channel: UnixStream,
}

impl Starting {
    /// Waits for the program to start. The `Command` must have been spawned and dropped.
    pub fn finish(self, insiders: Insiders, judge: Judge) -> io::Result<Watched> {
        let Self { channel, network, confinement, on_open } = self;
        let (pid, attempts) = channel::receive(&channel)?;
        if let Some(attempts) = attempts {
            platform::supervise(attempts, network, confinement, insiders, judge, on_open);
        }
        Ok(Watched { pid, channel })
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.channel.shutdown(Shutdown::Both);
    }
}

pub(super) fn serve(task: &HelperTask, argv: &[OsString]) -> i32 {
    let Some(descriptor) = task.channel else {
        let status = start(task, argv).and_then(|(mut child, _)| child.wait());
        return match status {
            Ok(status) => process::exit_code(status),
            Err(cause) => {
                let _ = io::Write::write_all(&mut io::stderr(), format!("{cause}\n").as_bytes());
                CANNOT_RUN
            }
        };
    };
    // SAFETY: `command_with_channel` left this descriptor open for the launcher alone.
    let channel = unsafe { OwnedFd::from_raw_fd(descriptor) };
    let started = || {
        fcntl_setfd(&channel, FdFlags::CLOEXEC)?;
        let (exits, on_exit) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, on_exit)?;
        start(task, argv).map(|(child, attempts)| (child, attempts, exits))
    };
    match started() {
        Ok((mut child, attempts, exits)) => {
            let pid = child.id();
            channel::send(&channel, Ok(pid), attempts.as_ref().map(AsFd::as_fd));
            drop(attempts);
            if task.network.is_none() {
                return child.wait().map_or(CANNOT_RUN, process::exit_code);
            }
            let code = wait_for(pid, channel.as_fd(), &exits);
            Target { pid, group: true }.signal(SIGKILL);
            platform::kill_the_rest(&task.confinement);
            code
        }
        Err(cause) => {
            channel::send(&channel, Err(&cause), None);
            CANNOT_RUN
        }
    }
}

/// Starts the confined program. Also returns the descriptor on which its waiting calls arrive, where
/// the system has one.
fn start(task: &HelperTask, argv: &[OsString]) -> io::Result<(Child, Option<OwnedFd>)> {
    let HelperTask { confinement, network, reports_opens, folder, .. } = task;
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let confine_and_spawn = || {
        let (mut command, attempts) =
            platform::confine(confinement, network.as_ref(), *reports_opens, program)?;
        command.args(arguments).current_dir(folder);
        if network.is_some() {
            // The launcher must outlive a signal for the program's group.
            process::in_own_group(&mut command);
        }
        Ok((command.spawn()?, attempts))
    };
    if let Confinement::Namespaces(_) = confinement {
        return confine_and_spawn();
    }
    // The launcher must open files to find what is left running, even after Retake has gone and
    // nobody answers a confined thread.
    let started = std::thread::scope(|scope| scope.spawn(confine_and_spawn).join());
    started.unwrap_or(Err(io::ErrorKind::Other.into()))
}

/// Reaps children until the one with this id has ended. If Retake goes first, it kills that child.
fn wait_for(pid: u32, channel: BorrowedFd, mut exits: &UnixStream) -> i32 {
    let mut waiting = WaitOptions::NOHANG;
    loop {
        while let Ok(Some((ended, status))) = wait(waiting) {
            if ended.as_raw_pid() == pid as i32 {
                let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                return status.exit_status().or(by_signal).unwrap_or(1);
            }
        }
        let mut sources =
            [&channel, &exits.as_fd()].map(|fd| PollFd::from_borrowed_fd(*fd, PollFlags::IN));
        let _ = poll(&mut sources, None);
        let [retake_has_gone, has_exits] = sources.map(|source| !source.revents().is_empty());
        if has_exits {
            let _ = exits.read(&mut [0; 64]);
        }
        if retake_has_gone {
            Target { pid, group: false }.signal(SIGKILL);
            waiting = WaitOptions::empty();
        }
    }
}
