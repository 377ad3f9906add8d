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

use super::{Confinement, Judge, Network, channel, helper_command, platform};
use crate::base::os::process::{self, SIGKILL, Target};
use crate::base::os::sockets::Insiders;

/// What a shell answers for a command that it cannot run.
const CANNOT_RUN: i32 = 127;

#[derive(Serialize, Deserialize)]
pub(super) struct HelperTask {
    confinement: Confinement,
    folder: PathBuf,
    /// What the program may connect to, and the descriptor of the launcher's channel. With `None`,
    /// the network is the real one.
    watch: Option<(Network, RawFd)>,
}

/// A command that sees the confined files and the real network. The caller adds its arguments.
pub fn confined(confinement: Confinement, folder: &Path, program: &OsStr) -> io::Result<Command> {
    let task = HelperTask { confinement, folder: folder.into(), watch: None };
    let mut command = helper_command(&super::HelperTask::Launch(task))?;
    command.arg(program);
    Ok(command)
}

/// A command whose connections are confined too. The caller adds its arguments and spawns it.
pub fn watched(
    confinement: Confinement,
    folder: &Path,
    program: &OsStr,
    network: Network,
) -> io::Result<(Command, Starting)> {
    let (channel, theirs) = UnixStream::pair()?;
    let task = HelperTask {
        confinement: confinement.clone(),
        folder: folder.into(),
        watch: Some((network.clone(), theirs.as_raw_fd())),
    };
    let mut command = helper_command(&super::HelperTask::Launch(task))?;
    command.arg(program);
    // SAFETY: the closure makes one plain system call, and owns the descriptor.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&theirs, FdFlags::empty())?)) };
    Ok((command, Starting { channel, network, confinement }))
}

pub struct Starting {
    channel: UnixStream,
    network: Network,
    confinement: Confinement,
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
        let (pid, attempts) = channel::receive(&self.channel)?;
        if let Some(attempts) = attempts {
            platform::supervise(attempts, self.network, self.confinement, insiders, judge);
        }
        Ok(Watched { pid, channel: self.channel })
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.channel.shutdown(Shutdown::Both);
    }
}

pub(super) fn serve(task: &HelperTask, argv: &[OsString]) -> i32 {
    let Some((network, descriptor)) = &task.watch else {
        let status = start(task, None, argv).and_then(|(mut child, _)| child.wait());
        return match status {
            Ok(status) => process::exit_code(status),
            Err(cause) => {
                let _ = io::Write::write_all(&mut io::stderr(), format!("{cause}\n").as_bytes());
                CANNOT_RUN
            }
        };
    };
    // SAFETY: `watched` left this descriptor open for the launcher alone.
    let channel = unsafe { OwnedFd::from_raw_fd(*descriptor) };
    let started = || {
        fcntl_setfd(&channel, FdFlags::CLOEXEC)?;
        let (exits, on_exit) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, on_exit)?;
        start(task, Some(network), argv).map(|(child, attempts)| (child.id(), attempts, exits))
    };
    match started() {
        Ok((pid, attempts, exits)) => {
            channel::send(&channel, Ok(pid), attempts.as_ref().map(AsFd::as_fd));
            drop(attempts);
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

/// Starts the confined program. Also returns the descriptor on which its attempts to connect
/// arrive, where the system has one.
fn start(
    task: &HelperTask,
    network: Option<&Network>,
    argv: &[OsString],
) -> io::Result<(Child, Option<OwnedFd>)> {
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (mut command, attempts) = platform::confine(&task.confinement, network, program)?;
    command.args(arguments).current_dir(&task.folder);
    if network.is_some() {
        // The launcher must outlive a signal for the program's group.
        process::in_own_group(&mut command);
    }
    Ok((command.spawn()?, attempts))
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
