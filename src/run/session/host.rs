//! Puts a session, the proxy and the agent's process together.

use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use super::paused::PausedCalls;
use super::{RunState, Session};
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::os::sockets::Insiders;
use crate::base::os::wall::{self, Judge, MovedPorts, Network};
use crate::run::child::{self, KillSwitch, Launch, Walled};
use crate::run::coding::launch::{Needs, adapt};
use crate::run::control::{Control, Warning};
use crate::run::files::Site;
use crate::run::net::allowed::Peer;
use crate::run::net::routes::{Routes, proxy_exemptions};
use crate::run::proxy::{Forwarding, Notice, Notices, Proxy, ProxySettings, URL_VARIABLE};
use crate::trace::Ending;

/// When the session falls this far behind, calls wait for it, which bounds memory and loss.
const BACKLOG: usize = 32;

pub struct Host {
    proxy: Proxy,
    routes: Routes,
    is_recording: bool,
    allowed_ports: Vec<u16>,
    pub(super) moved_ports: Option<MovedPorts>,
    pub(in crate::run) notices: Notices,
    session: JoinHandle<RunState>,
    pub(super) kill: KillSwitch,
    pub(super) control: Control,
}

impl Host {
    /// Port 0 is any free one. If it cannot start, the run's branch is ended.
    pub fn start(
        run: RunState,
        routes: Routes,
        port: u16,
        forwarding: Option<Forwarding>,
        control: &Control,
    ) -> Result<Self> {
        let (notices, received) = tokio::sync::mpsc::channel(BACKLOG);
        let moved_ports = forwarding.as_ref().and_then(|it| it.moved_ports.clone());
        let kill = KillSwitch::default();
        let control = control.clone();
        let waits = run.holds_requests();
        let waits_to_reply = run.tracker.is_some();
        let signs_of_paths = run.tracker.as_ref().map_or(Vec::new(), |it| it.signs_of_paths());
        let settings = ProxySettings {
            port,
            routes: routes.clone(),
            waits,
            waits_to_reply,
            signs_of_paths,
            forwarding,
        };
        let is_recording = run.rerun.is_none();
        let allowed_ports = run.rerun.iter().flat_map(|it| it.access.allowed.ports()).collect();
        match Proxy::start(settings, notices.clone(), &control) {
            Ok(proxy) => {
                let backlog = proxy.backlog.clone();
                let paused = PausedCalls::new(&control, notices.clone());
                let session =
                    Session { run, kill: kill.clone(), paused, unsaved_calls: Vec::new() };
                let session = std::thread::spawn(move || session.serve(received, &backlog));
                Ok(Self {
                    proxy,
                    routes,
                    is_recording,
                    allowed_ports,
                    moved_ports,
                    notices,
                    session,
                    kill,
                    control,
                })
            }
            Err(error) => {
                run.writer.finish(&Ending::Failed { reason: error.to_string() })?;
                Err(error)
            }
        }
    }

    fn base_urls(&self) -> Vec<(String, String)> {
        let own = (URL_VARIABLE.into(), self.proxy.url.clone());
        self.routes.variables(&self.proxy.url).chain([own]).collect()
    }

    /// What a program that is started elsewhere needs in its environment to reach the proxy.
    pub fn variables(&self) -> Vec<(String, String)> {
        [self.base_urls(), proxy_exemptions()].concat()
    }

    /// Runs the command at `site` to its end, and returns its exit code.
    pub fn run(&self, mut launch: Launch, site: &Site) -> Result<i32> {
        let no_folder = |cause| Error::file("create a folder in", &std::env::temp_dir(), &cause);
        let mut temporary = None;
        let forward = match site.scratch() {
            Some(scratch) => self.proxy.forward_variables(scratch),
            None => os::private_temp_dir()
                .map_err(no_folder)
                .and_then(|folder| self.proxy.forward_variables(temporary.insert(folder).path())),
        };
        let is_forwarded = forward.is_ok();
        match forward {
            Ok(forward) => {
                let program = launch.argv.first().map_or("", String::as_str);
                let mut base_urls = self.base_urls();
                base_urls.retain(|(name, _)| !self.routes.is_kept_from(program, name));
                launch.environment.extend([base_urls, forward].concat());
            }
            // A full disk must not keep an agent from running, when it runs for real.
            Err(error) if self.is_recording => {
                let error = Error::new(format!("only calls to a base URL are recorded: {error}"));
                self.control.warn(Warning::Problem(error));
                launch.environment.extend(self.variables());
            }
            Err(error) => return Err(error),
        }
        launch.environment.extend(site.environment.clone());
        let scratch = site.scratch().or(temporary.as_ref().map(|folder| folder.path()));
        if is_forwarded
            && let Some(agent) = launch.coding
            && let Some(scratch) = scratch
        {
            let is_rerun = !self.is_recording;
            // Only namespaces give the agent a whole home folder of its own.
            let no_history = is_rerun && site.network_keeper().is_none();
            adapt(&mut launch, agent, Needs { hook: is_rerun, no_history }, scratch)?;
        }
        if let Some(confinement) = site.confinement.clone()
            && let Some(insiders) = self.proxy.insiders()
        {
            let network = Network {
                proxy_port: self.proxy.port,
                allowed_ports: self.allowed_ports.clone(),
                moved_ports: self.moved_ports.clone(),
            };
            launch.wall = Some(Walled { confinement, network, insiders, judge: self.judge() });
        }
        child::run(launch, &self.kill, &self.notices, &self.control)
    }

    pub(super) fn insiders(&self) -> Option<Insiders> {
        self.proxy.insiders()
    }

    /// Puts the wall's questions to the session.
    fn judge(&self) -> Judge {
        let notices = self.notices.clone();
        Arc::new(move |peer, program| {
            let peer = match peer {
                wall::Peer::Internet(address) => Peer::Server(address.into()),
                wall::Peer::Unix(path) => Peer::Socket(path),
            };
            let (answer, answered) = oneshot::channel();
            let _ =
                notices.blocking_send(Notice::Connection { peer, program: Some(program), answer });
            answered.blocking_recv().unwrap_or(false)
        })
    }

    /// Whether the session has ended the run.
    pub fn has_stopped(&self) -> bool {
        self.kill.happened()
    }

    pub fn stop(self) -> Result<RunState> {
        self.proxy.stop();
        let _ = self.notices.blocking_send(Notice::Stop);
        self.session.join().map_err(|_| {
            Error::new("the recorder failed")
                .hint("the steps so far are in the trace; please report this")
        })
    }
}
