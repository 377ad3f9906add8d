//! Puts a session, the proxy and the agent's process together.

use std::thread::JoinHandle;

use super::{RunState, Session};
use crate::base::error::{Error, Result};
use crate::run::child::{self, Kill, Launch};
use crate::run::control::Control;
use crate::run::net::routes::{Routes, proxy_exemptions};
use crate::run::proxy::{Notice, Notices, Proxy};
use crate::trace::Ending;

/// When the session falls this far behind, calls wait for it, which bounds memory and loss.
const BACKLOG: usize = 32;

pub struct Host {
    proxy: Proxy,
    routes: Routes,
    notices: Notices,
    session: JoinHandle<RunState>,
    kill: Kill,
    control: Control,
}

impl Host {
    /// Port 0 is any free one. If it cannot start, the run's branch is ended.
    pub fn start(run: RunState, routes: Routes, port: u16, control: &Control) -> Result<Self> {
        let (notices, received) = tokio::sync::mpsc::channel(BACKLOG);
        let (kill, control) = (Kill::default(), control.clone());
        match Proxy::start(port, routes.clone(), notices.clone(), run.holds_requests(), &control) {
            Ok(proxy) => {
                let backlog = proxy.backlog.clone();
                let session = Session { run, kill: kill.clone(), unsaved_calls: Vec::new() };
                let session = std::thread::spawn(move || session.serve(received, &backlog));
                Ok(Self { proxy, routes, notices, session, kill, control })
            }
            Err(error) => {
                run.writer.finish(&Ending::Failed { reason: error.to_string() }).and(Err(error))
            }
        }
    }

    /// What a program needs in its environment to go through the proxy.
    pub fn variables(&self) -> Vec<(String, String)> {
        let mut variables: Vec<_> = self.routes.variables(&self.proxy.url).collect();
        variables.push((child::address::VARIABLE.into(), self.proxy.url.clone()));
        variables.extend(proxy_exemptions());
        variables
    }

    /// Runs the command to its end, and returns its exit code.
    pub fn run(&self, mut launch: Launch) -> Result<i32> {
        launch.environment.extend(self.variables());
        child::run(launch, &self.kill, &self.notices, &self.control)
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
