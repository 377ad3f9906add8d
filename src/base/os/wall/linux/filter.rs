//! The seccomp filter that makes a program wait at some system calls, and the means to answer them.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libc::*;
use rustix::event::{PollFd, PollFlags};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: Option<u32> = Some(0xc000_003e);
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: Option<u32> = Some(0xc000_00b7);
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURE: Option<u32> = None;

/// Where the filter finds the fields of `seccomp_data`.
const CALL_NUMBER: u32 = 0;
const CALL_ARCHITECTURE: u32 = 4;
const CALL_ARGUMENTS: u32 = 16;

/// A system call that the filter stops.
#[derive(Clone, Copy)]
pub struct Trap {
    pub number: c_long,
    /// If this is set, the call is stopped only if that argument has one of these bits.
    bits: Option<(u32, u32)>,
    action: u32,
}

impl Trap {
    /// The call waits for an answer.
    pub const fn always(number: c_long) -> Self {
        Self { number, bits: None, action: SECCOMP_RET_USER_NOTIF }
    }

    pub const fn with_bits(number: c_long, argument: u32, bits: u32) -> Self {
        Self { bits: Some((argument, bits)), ..Self::always(number) }
    }

    /// The call fails as if the system did not have it.
    pub const fn missing(number: c_long) -> Self {
        Self { action: SECCOMP_RET_ERRNO | ENOSYS as u32, ..Self::always(number) }
    }
}

fn rules(architecture: u32, traps: &[Trap]) -> Vec<sock_filter> {
    let rule = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| rule(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let skip_unless = |test, value, count| rule(BPF_JMP | test | BPF_K, value, 0, count);
    let answer = |action| rule(BPF_RET | BPF_K, action, 0, 0);
    let allow = answer(SECCOMP_RET_ALLOW);
    let is_native = rule(BPF_JMP | BPF_JEQ | BPF_K, architecture, 1, 0);
    let mut rules = vec![load(CALL_ARCHITECTURE), is_native, allow, load(CALL_NUMBER)];
    // A ring could make any call without a system call. Programs do without one where it is missing.
    for trap in traps.iter().chain(&[Trap::missing(SYS_io_uring_setup)]) {
        let verdict = match trap.bits {
            None => vec![answer(trap.action)],
            Some((argument, bits)) => vec![
                load(CALL_ARGUMENTS + argument * 8),
                skip_unless(BPF_JSET, bits, 1),
                answer(trap.action),
                allow,
            ],
        };
        rules.push(skip_unless(BPF_JEQ, trap.number as u32, verdict.len() as u8));
        rules.extend(verdict);
    }
    rules.push(allow);
    rules
}

/// Puts the filter on this thread and on all that it starts. Their attempts arrive on the result.
pub fn install(traps: &[Trap]) -> io::Result<OwnedFd> {
    let mut rules = rules(ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, traps);
    let program = sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // A signal can interrupt a waiting call until it is received, and before Linux 5.19 until it is
    // answered.
    for more_flags in [SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | more_flags;
        // SAFETY: `program` and its rules outlive the call.
        let result = unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) };
        if result >= 0 {
            // SAFETY: the call has just made this descriptor.
            return Ok(unsafe { OwnedFd::from_raw_fd(result as RawFd) });
        }
    }
    Err(io::Error::last_os_error())
}

/// A filter stays with its thread, so it is tried on one that ends at once.
pub fn can_be_installed() -> bool {
    std::thread::spawn(|| install(&[]).is_ok()).join().unwrap_or(false)
}

/// A call that waits for its answer.
#[derive(Clone, Copy)]
pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: c_long,
    pub arguments: [u64; 6],
    pub is_connect: bool,
    pub socket: RawFd,
    /// Where the address lies in the program's memory, and its length.
    pub address: (u64, usize),
}

pub enum Answer {
    /// The system makes the call as the program asked.
    Proceed,
    Succeed,
    Fail(i32),
}

pub struct Calls(pub OwnedFd);

impl Calls {
    /// Waits for the next call. Returns `None` once every filtered process has ended.
    pub fn next(&self) -> Option<Call> {
        loop {
            let mut source = [PollFd::from_borrowed_fd(self.0.as_fd(), PollFlags::IN)];
            if rustix::event::poll(&mut source, None).is_err() {
                continue;
            }
            if !source[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: it is plain data, which the system wants zeroed.
            let mut found: seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the request fills in one `seccomp_notif`. It fails if the caller has died.
            if unsafe { ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &mut found) } == 0 {
                let arguments = found.data.args;
                let is_connect = found.data.nr == SYS_connect as i32;
                let at = if is_connect || found.data.nr == SYS_bind as i32 { 1 } else { 4 };
                let address = (arguments[at], arguments[at + 1] as u32 as usize);
                let socket = arguments[0] as RawFd;
                return Some(Call {
                    id: found.id,
                    thread: found.pid,
                    number: found.data.nr.into(),
                    arguments,
                    is_connect,
                    socket,
                    address,
                });
            }
        }
    }

    pub fn answer(&self, call: Call, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Succeed => (0, 0),
            Answer::Fail(error) => (-error, 0),
        };
        let response = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails if the caller has died.
        unsafe { ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }

    /// Gives the program `socket` in place of the one in its call, under the same number.
    pub fn replace_socket(&self, call: Call, socket: BorrowedFd, flags: c_int) -> io::Result<()> {
        let request = seccomp_notif_addfd {
            id: call.id,
            flags: SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: socket.as_raw_fd() as u32,
            newfd: call.socket as u32,
            newfd_flags: (flags & O_CLOEXEC) as u32,
        };
        // SAFETY: the request reads one `seccomp_notif_addfd`.
        let result = unsafe { ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &request) };
        if result >= 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
