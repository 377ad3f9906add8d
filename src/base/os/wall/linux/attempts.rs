//! Answers a confined program's attempts to connect.
//!
//! The program cannot reach the real network. Where it may, Retake connects a socket of its own and
//! puts that in place of the program's.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

use super::file_guard::FileGuard;
use super::filter::{Answer, Call, Calls, Trap};
use crate::base::lock;
use crate::base::os::sockets::{Insiders, Listener, has_abstract_socket, program_name};
use crate::base::os::wall::{Confinement, Judge, MovedPorts, Network, Peer};

const DNS_PORT: u16 = 53;
/// The C library looks up names and users through these, and they change nothing.
const NAME_SERVICES: [&str; 8] = [
    "/run/nscd/",
    "/run/systemd/resolve/",
    "/run/systemd/userdb/",
    "/run/systemd/machine/",
    "/run/systemd/home/",
    "/run/avahi-daemon/",
    "/var/lib/sss/pipes/nss",
    "/run/samba/winbindd/",
];

enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    Abstract(Vec<u8>),
    Other,
}

struct Supervisor {
    calls: Calls,
    network: Network,
    insiders: Insiders,
    judge: Judge,
}

pub fn traps(network: &Network) -> Vec<Trap> {
    // The last argument of `sendto` is the length of its address, if it has one.
    let mut traps =
        vec![Trap::always(libc::SYS_connect), Trap::with_bits(libc::SYS_sendto, 5, u32::MAX)];
    if network.moved_ports.is_some() {
        traps.push(Trap::always(libc::SYS_bind));
    }
    traps
}

/// Answers the attempts in the background, until every confined process has ended.
pub fn supervise(
    attempts: OwnedFd,
    network: Network,
    confinement: Confinement,
    insiders: Insiders,
    judge: Judge,
) {
    let supervisor = Arc::new(Supervisor { calls: Calls(attempts), network, insiders, judge });
    let files = match &confinement {
        Confinement::WritesOnlyTo { writable, scratch } => Some(FileGuard::new(writable, scratch)),
        Confinement::Namespaces(_) => None,
    };
    std::thread::spawn(move || {
        while let Some(call) = supervisor.calls.next() {
            if let Some(answer) = files.as_ref().and_then(|files| files.decide(call)) {
                supervisor.calls.answer(call, answer);
                continue;
            }
            let supervisor = supervisor.clone();
            // One attempt can wait for the user or for a slow server while others go on.
            std::thread::spawn(move || {
                let answer = supervisor.decide(call);
                let failed =
                    |cause: io::Error| Answer::Fail(cause.raw_os_error().unwrap_or(libc::EPERM));
                supervisor.calls.answer(call, answer.unwrap_or_else(failed));
            });
        }
    });
}

fn parse_address(bytes: &[u8]) -> Option<Address> {
    let (family, rest) = bytes.split_first_chunk()?;
    let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
    Some(match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Address::Internet((*rest.get(2..)?.first_chunk::<4>()?, port()?).into()),
        libc::AF_INET6 => Address::Internet((*rest.get(6..)?.first_chunk::<16>()?, port()?).into()),
        libc::AF_UNIX => match rest.strip_prefix(&[0]) {
            Some(name) => Address::Abstract(name.into()),
            None => Address::Path(OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?).into()),
        },
        _ => Address::Other,
    })
}

fn read_address(call: Call) -> io::Result<Address> {
    let (position, length) = call.address;
    let mut bytes = vec![0; length.min(size_of::<libc::sockaddr_storage>())];
    File::open(format!("/proc/{}/mem", call.thread))?.read_exact_at(&mut bytes, position)?;
    Ok(parse_address(&bytes).unwrap_or(Address::Other))
}

/// The protocol of the call's socket, such as `TCP`, `UDPv6` or `UNIX-STREAM`.
fn protocol_of(call: Call) -> io::Result<String> {
    let socket = format!("/proc/{}/fd/{}", call.thread, call.socket);
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(socket, "system.sockprotoname", &mut name[..])?;
    Ok(String::from_utf8_lossy(&name[..length]).into_owned())
}

fn flags_of(call: Call) -> io::Result<i32> {
    let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", call.thread, call.socket))?;
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap_or_default();
    i32::from_str_radix(flags.trim(), 8).map_err(io::Error::other)
}

fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified()
}

impl Supervisor {
    fn decide(&self, call: Call) -> io::Result<Answer> {
        if let Some(moved) = &self.network.moved_ports
            && call.number == libc::SYS_bind
        {
            return self.move_port(call, moved);
        }
        match read_address(call) {
            Ok(Address::Internet(address)) => self.decide_internet(call, address),
            Ok(Address::Path(path)) => self.decide_path(call, &path),
            Ok(Address::Abstract(name)) => self.decide_abstract(call, &name),
            Ok(Address::Other) => Ok(Answer::Proceed),
            // A program can hide its memory. The rest of the wall then decides, if it can.
            Err(_) if self.insiders.has_own_network() || super::landlock_guards_ports() => {
                Ok(Answer::Proceed)
            }
            Err(cause) => Err(cause),
        }
    }

    /// Gives the program a socket on a free port of loopback, in place of the one that it binds.
    fn move_port(&self, call: Call, moved: &MovedPorts) -> io::Result<Answer> {
        let Ok(Address::Internet(asked)) = read_address(call) else { return Ok(Answer::Proceed) };
        if asked.port() == 0 || !protocol_of(call)?.contains("TCP") {
            return Ok(Answer::Proceed);
        }
        let (family, loopback) = match asked {
            SocketAddr::V4(_) => (AddressFamily::INET, IpAddr::from(Ipv4Addr::LOCALHOST)),
            SocketAddr::V6(_) => (AddressFamily::INET6, Ipv6Addr::LOCALHOST.into()),
        };
        let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        rustix::net::bind(&socket, &SocketAddr::new(loopback, 0))?;
        self.hand_over(call, &socket)?;
        lock(&moved.moves).push((asked.port(), TcpListener::from(socket).local_addr()?));
        Ok(Answer::Succeed)
    }

    /// A program that connects to its own server must find it where it was moved to.
    fn where_moved(&self, address: SocketAddr) -> SocketAddr {
        let Some(moved) = &self.network.moved_ports else { return address };
        if !is_local(address.ip()) {
            return address;
        }
        let mut given = moved.given_for(address.port()).into_iter();
        given.find(|given| given.is_ipv4() == address.is_ipv4()).unwrap_or(address)
    }

    fn decide_internet(&self, call: Call, address: SocketAddr) -> io::Result<Answer> {
        let address = self.where_moved(address);
        let plain = SocketAddr::new(address.ip().to_canonical(), address.port());
        let is_stream = protocol_of(call)?.contains("TCP");
        let connect = || {
            let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            let kind = if is_stream { SocketType::STREAM } else { SocketType::DGRAM };
            let socket = socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
            let _ = rustix::net::sockopt::set_tcp_nodelay(&socket, true);
            rustix::net::connect(&socket, &address)?;
            self.hand_over(call, &socket)
        };
        if plain.port() == DNS_PORT
            || (is_local(plain.ip()) && plain.port() == self.network.proxy_port)
        {
            return if self.insiders.has_own_network() || is_stream {
                connect()
            } else {
                Ok(Answer::Proceed)
            };
        }
        if !is_stream {
            // Programs connect such a socket just to learn their own address, and send metrics
            // that nobody awaits. Neither is worth stopping a rerun for.
            let stays_inside = self.insiders.has_own_network();
            return Ok(if stays_inside {
                Answer::Proceed
            } else {
                Answer::Fail(libc::ENETUNREACH)
            });
        }
        if is_local(plain.ip()) {
            match self.insiders.listener_at(plain.port()) {
                Listener::Inside if self.insiders.has_own_network() => return Ok(Answer::Proceed),
                Listener::Inside => return connect(),
                Listener::Nobody => return Ok(Answer::Fail(libc::ECONNREFUSED)),
                Listener::Outside => {}
            }
        }
        self.if_allowed(call, Peer::Internet(plain), connect)
    }

    fn decide_path(&self, call: Call, path: &Path) -> io::Result<Answer> {
        let whole = fs::read_link(format!("/proc/{}/cwd", call.thread))?.join(path);
        let real = whole
            .canonicalize()
            .ok()
            .filter(|real| fs::metadata(real).is_ok_and(|found| found.file_type().is_socket()));
        let Some(real) = real else { return Ok(Answer::Proceed) };
        let is_name_service = NAME_SERVICES.iter().any(|service| real.starts_with(service));
        if is_name_service || self.insiders.own_unix_socket(&[path, &real]) {
            return Ok(Answer::Proceed);
        }
        if is_log(&real) {
            return Ok(Answer::Fail(libc::ECONNREFUSED));
        }
        let address = SocketAddrUnix::new(&real)?;
        self.if_allowed(call, Peer::Unix(real), || self.connect_unix(call, &address))
    }

    fn decide_abstract(&self, call: Call, name: &[u8]) -> io::Result<Answer> {
        let shown = PathBuf::from(format!("@{}", String::from_utf8_lossy(name).replace('\0', "@")));
        if self.insiders.own_unix_socket(&[&shown]) || !has_abstract_socket(&shown) {
            return Ok(Answer::Proceed);
        }
        let address = SocketAddrUnix::new_abstract_name(name)?;
        self.if_allowed(call, Peer::Unix(shown), || self.connect_unix(call, &address))
    }

    fn if_allowed(
        &self,
        call: Call,
        peer: Peer,
        connect: impl FnOnce() -> io::Result<Answer>,
    ) -> io::Result<Answer> {
        if (self.judge)(peer, program_name(call.thread)) {
            connect()
        } else {
            Ok(Answer::Fail(libc::ECONNREFUSED))
        }
    }

    /// Tries each type of socket, since the program's own is of whichever type the server takes.
    fn connect_unix(&self, call: Call, address: &SocketAddrUnix) -> io::Result<Answer> {
        for kind in [SocketType::STREAM, SocketType::DGRAM, SocketType::SEQPACKET] {
            let socket = socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
            match rustix::net::connect(&socket, address) {
                Err(rustix::io::Errno::PROTOTYPE) => {}
                result => {
                    return result.map_err(Into::into).and_then(|()| self.hand_over(call, &socket));
                }
            }
        }
        Ok(Answer::Fail(libc::EPROTOTYPE))
    }

    fn hand_over(&self, call: Call, socket: &OwnedFd) -> io::Result<Answer> {
        let flags = flags_of(call)?;
        rustix::io::ioctl_fionbio(socket, flags & libc::O_NONBLOCK != 0)?;
        self.calls.replace_socket(call, socket.as_fd(), flags)?;
        Ok(if call.is_connect { Answer::Succeed } else { Answer::Proceed })
    }
}

/// What a rerun logs is dropped, like its telemetry.
fn is_log(socket: &Path) -> bool {
    socket == Path::new("/dev/log") || socket.starts_with("/run/systemd/journal")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(family: i32, rest: &[u8]) -> Option<Address> {
        parse_address(&[&(family as u16).to_ne_bytes(), rest].concat())
    }

    #[test]
    fn addresses_are_read_as_the_system_reads_them_and_short_ones_are_refused() {
        let database = parsed(libc::AF_INET, &[0x15, 0x38, 10, 0, 0, 7]);
        assert!(
            matches!(database, Some(Address::Internet(it)) if it.to_string() == "10.0.0.7:5432")
        );
        let path = parsed(libc::AF_UNIX, b"/run/db.sock\0left over");
        assert!(matches!(path, Some(Address::Path(it)) if it == Path::new("/run/db.sock")));
        assert!(
            matches!(parsed(libc::AF_UNIX, b"\0bus"), Some(Address::Abstract(it)) if it == b"bus")
        );
        assert!(parsed(libc::AF_INET6, &[0; 10]).is_none() && parse_address(&[2]).is_none());
    }
}
