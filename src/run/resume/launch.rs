//! Runs a planned resume: the worktree, the session, the start of the branch, and then the agent.

use std::sync::Arc;

use super::point::{new_arguments, new_output};
use super::{ResumePlan, agents};
use crate::base::error::{Error, Result};
use crate::protocol::ReplyEdit;
use crate::run::child::{Afterwards, Feed, Launch};
use crate::run::coding::AgentCommand;
use crate::run::control::{Control, Event};
use crate::run::edits::{ActiveEdit, EditSet};
use crate::run::files::{Project, Site, take_over};
use crate::run::net::settings::NetworkSettings;
use crate::run::net::traffic::TrafficRules;
use crate::run::outcome::Outcome;
use crate::run::output::{BranchWriter, steps};
use crate::run::plan::free_name;
use crate::run::proxy::Forwarding;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::run::session::{Halt, Host, InWorktree, Resumed, RunState};
use crate::run::setup::Setup;
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::*;

/// What stands for a recorded step on the new branch, if an edit changes it.
fn edited_step(
    writer: &mut BranchWriter,
    recording: &RecordedBranch,
    recorded: &Step,
    edits: &[ActiveEdit],
) -> Result<Option<Step>> {
    let origin = recorded.origin();
    if recorded.kind == Kind::Model {
        let of_reply: Vec<ReplyEdit> =
            edits.iter().filter_map(|it| it.reply_edit(origin)).collect();
        if of_reply.is_empty() {
            return Ok(None);
        }
        return Ok(Some(steps::edited_reply(writer, &recording.trace, recorded, &of_reply)?.0));
    }
    let own = || edits.iter().rev().filter(|edit| edit.is_at(origin));
    let Some(text) = own().find_map(|edit| new_output(&edit.change)) else { return Ok(None) };
    let mut step = recorded.stand_in();
    steps::set_edited_output(writer, &mut step, &text);
    step.agent_side = AgentSide::default();
    if let Some(json) = own().find_map(|edit| new_arguments(&edit.change)) {
        steps::set_arguments(writer, &mut step, &json);
    }
    Ok(Some(step))
}

impl ResumePlan {
    /// Blocks until the agent exits. `trace` is the plan's own, or the one that its log was saved
    /// as.
    pub fn run(mut self, trace: &Trace, control: &Control) -> Result<Outcome> {
        let branch = self.recording.branch.clone();
        self.recording = RecordedBranch::load(trace, &branch);
        // A log's trace may hold the branches of earlier resumes.
        self.draft.name = free_name(trace, self.options.name.as_deref(), "resume")?;
        self.worktree.check_is_free()?;
        let local = self.agent.local_settings();
        let ready = self.worktree.create(
            (trace, &branch),
            self.point.last,
            local,
            &self.without_repeats(control),
        );
        ready
            .and_then(|()| self.agent.install(&self.session))
            .inspect_err(|_| self.worktree.remove())?;

        let launch = self.launch()?;
        let forwarding = Forwarding {
            rules: TrafficRules::load()?,
            network: NetworkSettings::of_command(&launch.argv, &self.session.folder),
            ..Forwarding::default()
        };
        let masker = std::mem::replace(&mut self.masker, Masker::credentials_only(trace.salt()));
        let mut writer = BranchWriter::for_rerun(trace, masker, Some(self.draft.clone()), control)?;
        writer.open();
        let previous = self.write_steps(&mut writer)?;
        let site = Site::in_place(Project::at(&self.session.folder));
        let tracker = take_over(&site, &self.files, (branch.id, self.point.last), &mut writer)?;
        let mut run = RunState::new(writer, None);
        run.tracker = tracker;
        run.edits = EditSet::new(self.on_wire.clone());
        // Holding a reply would take away the stream that a user at the terminal reads.
        run.in_worktree = Some(InWorktree { turns_replies: self.session.is_headless });
        run.resume(self.resumed(previous));
        let host = Host::start(run, self.routes.clone(), 0, Some(forwarding), control)?;
        let exit = host.run(launch, &site);
        let _ = std::fs::remove_file(agents::handover_file(&self.session));
        let interruption = control.interruption();
        let RunState { writer, edits, tally, .. } = host.stop()?;

        let own_ending = match exit {
            Ok(code) if tally.live_calls == 0 && (code != 0 || self.session.is_headless) => {
                failure(self.never_called(code))
            }
            Ok(code) => Ending::Exited { code },
            Err(error) => failure(error),
        };
        let ending = tally.ending.or(interruption).unwrap_or(own_ending);
        let in_session = self.in_session.iter().map(|edit| (edit.change.describe(), 1));
        Ok(Outcome {
            responses: Vec::new(),
            secrets: writer.secrets.masker.secrets(),
            masked_file: None,
            differences: Vec::new(),
            branch: writer.finish(&ending)?,
            ending,
            divergence: None,
            replayed_calls: 0,
            inexact_calls: 0,
            live_calls: tally.live_calls,
            pinned_calls: 0,
            applied: in_session.chain(edits.applied_counts()).collect(),
            provider_error: tally.last_call.error,
            site: Some(Arc::new(site)),
            stale_reads: None,
            requests: Default::default(),
            variations: Default::default(),
        })
    }

    /// Leaves out the warnings that the preview has given.
    fn without_repeats(&self, control: &Control) -> Control {
        let given = self.preview.warnings.clone();
        let listener = control.listener.clone();
        let listener = Arc::new(move |event| match event {
            Event::Warning(warning) if given.contains(&warning.to_string()) => {}
            event => listener(event),
        });
        Control { listener, ..control.clone() }
    }

    /// Writes what the session holds beyond the shared steps. Returns its last model call.
    fn write_steps(&self, writer: &mut BranchWriter) -> Result<Option<StepId>> {
        let Self { recording, point, session, .. } = self;
        let mut last_call = point.last_call.as_ref().map(|call| call.step.id);
        let is_held = |it: &RecordedStep| it.number <= point.last;
        for recorded in recording.after(point.shared).take_while(is_held) {
            let Some(mut step) = edited_step(writer, recording, &recorded.step, &self.in_session)?
            else {
                writer.reuse(&recorded);
                continue;
            };
            writer.add(&mut step);
            if step.kind == Kind::Model {
                last_call = Some(step.id);
            }
        }
        let transcript = &session.transcript;
        if transcript.is_prompt_new
            && let Some(prompt) = &transcript.masked_prompt
        {
            let mut step = steps::user_words(writer, &point.agent, prompt);
            writer.add(&mut step);
        }
        Ok(last_call)
    }

    fn resumed(&self, previous: Option<StepId>) -> Resumed {
        let Self { point, session, .. } = self;
        let transcript = &session.transcript;
        let has_reply = transcript.history.iter().any(|message| message.role == Role::Assistant);
        let title = self.agent.title();
        let lost = Error::new(format!("{title} {} did not take up the history", session.version));
        let edited_tools =
            self.on_wire.iter().filter(|edit| edit.own).filter_map(|edit| match &edit.change {
                Change::DropTool { name }
                | Change::ToolDescription { name, .. }
                | Change::ToolSchema { name, .. } => Some(name.clone()),
                _ => None,
            });
        Resumed {
            edited_tools: edited_tools.collect(),
            agent: point.agent.clone(),
            previous,
            replaces: point.next_call.as_ref().map(|call| call.step.origin()),
            is_prompted: transcript.prompt.is_some(),
            said: transcript
                .history
                .iter()
                .filter(|it| it.role == Role::User)
                .flat_map(|it| &it.parts)
                .map(|part| text_of(std::slice::from_ref(part)))
                .collect(),
            without_history: has_reply.then(|| lost.hint(agents::version_hint(self.agent))),
        }
    }

    fn launch(&self) -> Result<Launch> {
        let session = &self.session;
        let mut argv = self.agent.command(session);
        let mut feed = None;
        match session.transcript.prompt.clone() {
            Some(prompt) if session.is_headless => {
                feed = Some(Feed { recorded: prompt.into(), afterwards: Afterwards::End });
            }
            Some(prompt) => argv.extend(["--".into(), prompt]),
            None => {}
        }
        let setup = Setup { implied: self.routes.implied.clone(), ..Setup::default() };
        let folder = Some(session.folder.clone());
        let environment = setup.environment()?;
        let coding = AgentCommand::of(&argv, !session.is_headless);
        Ok(Launch { argv, folder, environment, feed, coding, wall: None })
    }

    fn never_called(&self, code: i32) -> Error {
        let title = self.agent.title();
        let version = &self.session.version;
        let hint = agents::version_hint(self.agent);
        Error::new(format!(
            "{title} {version} exited with code {code}, and no model call was recorded"
        ))
        .hint(format!("its own output may say why; {hint}"))
    }
}

fn failure(error: Error) -> Ending {
    Halt::Failed(error).ending()
}
