//! The wall of macOS: `sandbox-exec` with a profile. It cannot ask, so it refuses what it must.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Network;

/// The arguments of `sandbox-exec`. Paths are parameters, so that none is read as a rule.
fn arguments(writable: &[PathBuf], network: Option<&Network>) -> Vec<OsString> {
    let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
    profile += r#"(allow file-write* (subpath "/dev"))"#;
    let mut arguments = Vec::new();
    if let Some(network) = network {
        profile += "(deny network-outbound)(deny signal)(allow signal (target same-sandbox))";
        profile += r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#;
        let port = network.proxy_port;
        profile += &format!(r#"(allow network-outbound (remote ip "localhost:{port}"))"#);
        for port in &network.allowed_ports {
            profile += &format!(r#"(allow network-outbound (remote ip "*:{port}"))"#);
        }
    }
    for (index, path) in writable.iter().enumerate() {
        profile += &format!(r#"(allow file-write* network-outbound (subpath (param "W{index}")))"#);
        let mut parameter = OsString::from(format!("W{index}="));
        parameter.push(path);
        arguments.extend(["-D".into(), parameter]);
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(not(target_os = "linux"))]
pub use system::*;

#[cfg(not(target_os = "linux"))]
mod system {
    use std::ffi::OsStr;
    use std::io;
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use crate::base::os::sockets::Insiders;
    use crate::base::os::wall::{Confinement, Judge, Layers, Network, Wall};

    const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

    pub fn this_program() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    /// `sandbox-exec` fails inside another sandbox, so it is tried first.
    pub fn strongest(_: &Layers) -> Option<Wall> {
        let mut probe = Command::new(SANDBOX_EXEC);
        let tried = probe.args(super::arguments(&[], None)).arg("/usr/bin/true").output();
        tried.is_ok_and(|output| output.status.success()).then_some(Wall::Seatbelt)
    }

    pub fn create_namespaces(_: &Path, _: &Layers) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn confine(
        confinement: &Confinement,
        network: Option<&Network>,
        program: &OsStr,
    ) -> io::Result<(Command, Option<OwnedFd>)> {
        let Confinement::WritesOnlyTo { writable, .. } = confinement else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(super::arguments(writable, network)).arg(program);
        Ok((command, None))
    }

    /// `confine` gives no descriptor here, so there is nothing to answer.
    pub fn supervise(_: OwnedFd, _: Network, _: Confinement, _: Insiders, _: Judge) {}

    pub fn shared_memory_files(_: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// A process that has left the program's group cannot be found here. It stays confined.
    pub fn kill_the_rest(_: &Confinement) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_a_part_of_the_profile() {
        let network = Network { moved_ports: None, proxy_port: 4000, allowed_ports: vec![5432] };
        let arguments = arguments(&[r#"/a") (allow default) ("#.into()], Some(&network));
        assert_eq!(arguments[1], r#"W0=/a") (allow default) ("#);
        let profile = arguments[3].to_str().unwrap();
        assert_eq!(profile.matches("(allow default)").count(), 1);
        assert!(profile.contains("\"localhost:4000\"") && profile.contains("\"*:5432\""));
    }
}
