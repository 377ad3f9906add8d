//! The helper that owns a scratch folder, and the namespaces whose layers lie in it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};
use serde::{Deserialize, Serialize};

use super::{Confinement, Layers, channel, helper_command, platform};
use crate::base::lock;
use crate::base::os::process;

#[derive(Serialize, Deserialize)]
pub(super) struct HelperTask {
    scratch: PathBuf,
    layers: Option<Layers>,
}

/// The scratch folder and the namespaces last as long as this does.
#[derive(Debug)]
pub struct Keeper {
    process: Child,
    channel: Mutex<UnixStream>,
    scratch: PathBuf,
    has_namespaces: bool,
}

impl Keeper {
    /// Makes a scratch folder in `parent`. Without `layers`, that is all.
    pub fn start(parent: &Path, layers: Option<&Layers>) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("retake-").permissions(PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir_in(parent.canonicalize()?)?;
        let task = HelperTask { scratch: folder.path().into(), layers: layers.cloned() };
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = helper_command(&super::HelperTask::Keep(task))?;
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // A signal for Retake's group must not end the keeper before it has cleaned up.
        process::in_own_group(&mut command);
        let process = command.spawn()?;
        drop(command);
        let has_namespaces = layers.is_some();
        let keeper =
            Self { process, channel: Mutex::new(ours), scratch: folder.keep(), has_namespaces };
        channel::receive(&*lock(&keeper.channel))?;
        Ok(keeper)
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn namespaces(&self) -> Option<Confinement> {
        self.has_namespaces.then(|| Confinement::Namespaces(self.process.id()))
    }

    /// Where Retake finds what a confined program has at `path`. An absolute link below it would
    /// lead out to the real files, so no link may be followed there.
    pub fn path_inside(&self, path: &Path) -> PathBuf {
        if !self.has_namespaces {
            return path.into();
        }
        let root = PathBuf::from(format!("/proc/{}/root", self.process.id()));
        root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Connects to a server that a confined program runs.
    pub fn connect_inside(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let mut channel = lock(&self.channel);
        channel.write_all(&[address.is_ipv6().into()])?;
        let socket = channel::receive(&*channel)?.1.ok_or(io::ErrorKind::NotConnected)?;
        drop(channel);
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = lock(&self.channel).shutdown(Shutdown::Both);
        let _ = self.process.wait();
        // Something is left only if the keeper itself was killed.
        let _ = remove_all(&self.scratch);
    }
}

pub(super) fn serve(task: &HelperTask) -> i32 {
    // Once the layers are mounted, only a descriptor from before still leads to the real folder.
    let Some(Ok(parent)) = task.scratch.parent().map(File::open) else { return 1 };
    let Some(name) = task.scratch.file_name() else { return 1 };
    let namespaces = match &task.layers {
        Some(layers) => platform::create_namespaces(&task.scratch, layers).map(Some),
        None => Ok(None),
    };
    channel::send(io::stdin(), namespaces.as_ref().map(|_| 0), None);
    let mut wants_ipv6 = [0];
    while namespaces.is_ok() && io::stdin().read_exact(&mut wants_ipv6).is_ok() {
        let family = if wants_ipv6 == [0] { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket(family, SocketType::STREAM, None).ok();
        channel::send(io::stdin(), Ok(0), socket.as_ref().map(AsFd::as_fd));
    }
    drop(namespaces);
    for file in platform::shared_memory_files(&task.scratch) {
        let _ = fs::remove_file(&file).or_else(|_| remove_all(&file));
    }
    if rustix::process::fchdir(&parent).is_err() {
        return 1;
    }
    // A program that is being killed may still be writing there.
    for _ in 0..20 {
        if remove_all(Path::new(name)).is_ok() {
            return 0;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    1
}

/// Removes a folder even if the permissions inside forbid it, as those of a module cache and an
/// overlay's work folder do.
fn remove_all(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            unlock_folders(folder);
            fs::remove_dir_all(folder)
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn unlock_folders(folder: &Path) {
    let _ = fs::set_permissions(folder, PermissionsExt::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            unlock_folders(&entry.path());
        }
    }
}
