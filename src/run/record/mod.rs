//! Recording a command, or an agent that is started elsewhere.

mod exports;
mod options;
mod telemetry;

use std::path::{Path, PathBuf};

pub use exports::{export_command, export_lines};
pub use options::{RecordOptions, RecordOutcome};

use crate::base::cancel::POLL;
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::run::child::{self, Afterwards, Feed, Launch};
use crate::run::coding::{AgentCommand, CodingAgent, claude_settings};
use crate::run::control::{Console, Control, Warning};
use crate::run::files::{FileTracker, Files, OutsideAtStart, Project, Site};
use crate::run::net::routes::Routes;
use crate::run::net::settings::NetworkSettings;
use crate::run::net::traffic::TrafficRules;
use crate::run::output::BranchWriter;
use crate::run::proxy::Forwarding;
use crate::run::service::front::Front;
use crate::run::session::{Gate, Host, RunState};
use crate::run::setup::Setup;
use crate::store::{Trace, Writer};
use crate::trace::{Branch, Command, Ending, MAIN_BRANCH};

/// A trace that has been made, for a run that has not started.
pub struct Recording {
    options: RecordOptions,
    path: PathBuf,
    folder: PathBuf,
    routes: Routes,
    files: Option<Files>,
    writer: Writer,
}

impl Recording {
    pub fn create(path: &Path, options: RecordOptions) -> Result<Self> {
        let folder = options
            .folder
            .clone()
            .map_or_else(std::env::current_dir, Ok)
            .map_err(|cause| Error::file("read", Path::new("the current folder"), &cause))?;
        let routes =
            Routes::from_environment(options.upstream.as_deref(), &options.redirect, &folder)?;
        let files = Files::new(&folder, &folder, &options.setup.watch, options.setup.snapshot)?;
        Ok(Self {
            writer: Writer::create(path, &options.store)?.with_rescue(),
            options,
            path: path.into(),
            folder,
            routes,
            files,
        })
    }

    /// Whether the recording serves an agent that is started elsewhere.
    pub fn has_no_command(&self) -> bool {
        self.options.argv.is_empty()
    }

    pub fn reader(&self) -> Result<Trace> {
        self.writer.reader()
    }

    /// Blocks until the run ends. `listening` gets the variables that lead to the proxy.
    pub fn run(
        self,
        control: &Control,
        listening: impl FnOnce(&[(String, String)]),
    ) -> Result<RecordOutcome> {
        let Self { options, path, folder, routes, mut files, writer } = self;
        if options.otlp {
            let passes_on = options.upstream.is_some() || !options.redirect.is_empty();
            let routes = if passes_on { routes } else { Routes::default() };
            let run = telemetry::record(writer, &options, routes, control, listening);
            let (receiver, recorded) = run.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
            return receiver.finish(&recorded.ending).map(|()| recorded);
        }
        let interactive = control.console == Console::Captured || child::stdin_is_terminal();
        let coding = AgentCommand::of(&options.argv, interactive);
        // Only a command that Retake starts can be given the forward proxy.
        let all_http = !options.argv.is_empty();
        let mut routes = routes;
        routes.implied.retain(|_| all_http && !options.setup.no_sdk);
        let setup =
            Setup { interactive, all_http, implied: routes.implied.clone(), ..options.setup };
        let mut masker = setup.masker(writer.salt(), &folder);
        let command = (!options.argv.is_empty()).then(|| Command {
            argv: masker.mask_command(&options.argv),
            folder: folder.to_string_lossy().into_owned(),
            upstreams: routes.masked(&mut masker),
            options: setup.options(),
        });
        let mut writer = BranchWriter::for_recording(
            writer,
            masker,
            Branch { command, ..Branch::named(MAIN_BRANCH) },
            control,
        );
        if coding.is_some_and(|it| it.agent == CodingAgent::ClaudeCode) {
            for obstacle in claude_settings::obstacles(&folder) {
                control.warn(Warning::Problem(obstacle));
            }
        }
        let site = Site::in_place(Project::at(&folder));
        let keeps_files = all_http && !options.no_files;
        let outside = if keeps_files { OutsideAtStart::look(&site.project) } else { None };
        let start = || {
            let front_port = options.inbound.map(Front::bind).transpose()?;
            let environment = setup.environment()?;
            if let Some(files) = &mut files {
                files.begin_recording(&mut writer)?;
            }
            let tracker = if keeps_files { FileTracker::begin(&site, &mut writer) } else { None };
            let mut run = RunState::new(writer, files);
            run.tracker = tracker;
            if options.port != 0 {
                // What started under the last recording at this address may end under this one.
                let unused = clock::now().unsigned_abs() * 1000;
                run.tools.count_keys_from(unused);
                run.inbound.count_from(unused);
            }
            let forwarding = Forwarding {
                rules: TrafficRules::load()?,
                network: NetworkSettings::of_command(&options.argv, &folder),
                is_codex: coding.is_some_and(|it| it.agent == CodingAgent::Codex),
                ..Forwarding::default()
            };
            run.gate = options.breakpoints.map(Gate::new).transpose()?;
            let host =
                Host::start(run, routes, options.port, all_http.then_some(forwarding), control)?;
            let front = front_port.zip(options.inbound);
            let _front = front
                .map(|(port, ports)| Front::start(port, ports, host.notices.clone()))
                .transpose()?;
            listening(&[host.variables(), environment.clone()].concat());
            if !options.argv.is_empty() {
                let (argv, folder) = (options.argv, options.folder);
                let is_unfed = control.console == Console::Captured
                    && coding.is_some_and(AgentCommand::needs_input_closed);
                let afterwards = if is_unfed { Afterwards::End } else { Afterwards::User };
                let feed = (is_unfed || options.asks_in_lines)
                    .then(|| Feed { recorded: Vec::new(), afterwards });
                let launch = Launch { argv, folder, environment, feed, coding, wall: None };
                let code = host.run(launch, &site)?;
                return Ok((host, Ending::Exited { code }));
            }
            while !control.cancel.is_cancelled() && !host.has_stopped() {
                std::thread::sleep(5 * POLL);
            }
            Ok((host, Ending::Finished))
        };
        // A run that never started leaves no trace.
        let (host, ending) = start().inspect_err(|_: &Error| drop(std::fs::remove_file(&path)))?;
        let RunState { mut writer, tally, tracker, .. } = host.stop()?;
        if let Some((outside, tracker)) = outside.zip(tracker) {
            outside.store_changes(&tracker.kept_outside(), &mut writer);
        }
        let cancelled = (control.cancel.is_cancelled() && ending != Ending::Finished)
            .then_some(Ending::Cancelled);
        let ending = tally.ending.or(cancelled).unwrap_or(ending);
        writer.finish(&ending)?;
        Ok(RecordOutcome {
            ending,
            model_calls: tally.live_calls,
            heard: tally.heard > 0,
            provider_error: tally.last_call.error,
        })
    }
}
