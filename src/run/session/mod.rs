//! One run of an agent behind the proxy: a recording, a replay or a fork.
//!
//! A session lives on one thread and takes the proxy's notices in order, so it needs no locks. Its
//! `state` is made of parts that each guard their own data, and each kind of notice has a handler.

mod built_ins;
mod gate;
mod halt;
mod handlers;
mod hook_api;
mod host;
mod inbound;
mod last_call;
mod live_calls;
mod outside;
mod pace;
mod paused;
mod phases;
mod rerun;
mod resumed;
mod serving;
mod set_back;
mod stale_values;
mod state;
mod test_selection;
mod tools;

use std::time::{Duration, Instant};

pub use gate::{Breakpoints, Gate};
pub use halt::Halt;
pub use handlers::check_unanswered_calls;
pub use host::Host;
pub use inbound::{InboundRequests, Resending};
pub use outside::{lasting_tokens, replayed_servers, unread_servers};
pub use rerun::{ForkPoint, LiveLimits, Rerun, RerunSetup};
pub use resumed::{InWorktree, Resumed};
pub use serving::{run_program, run_service};
pub use state::RunState;
use tokio::sync::mpsc::Receiver;
use tokio::sync::oneshot;

use self::handlers::{Flow, Waiting};
use self::paused::PausedCalls;
use super::child::KillSwitch;
use super::control::Resume;
use super::net::Served;
use super::proxy::{Backlog, Notice, Verdict};
use crate::base::log;
use crate::trace::{Change, Step};

/// Under load, what was received reaches the file at least this often.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

struct Session {
    run: RunState,
    kill: KillSwitch,
    paused: PausedCalls,
    /// Calls whose last bytes wait for the next flush.
    unsaved_calls: Vec<oneshot::Sender<()>>,
}

impl Session {
    /// Runs a handler for something that the agent asks, unless the run has ended.
    fn answer<T>(
        &mut self,
        handle: impl FnOnce(&mut RunState) -> Result<T, Halt>,
    ) -> Result<T, Served> {
        self.run.tally.heard += 1;
        if self.run.tally.ending.is_some() {
            return Err(Served::error(None, 503, "the run has ended"));
        }
        handle(&mut self.run).map_err(|halt| self.halt(halt))
    }

    /// Ends the run. The agent is killed before it is answered, because some frameworks start over
    /// on an error and repeat their side effects.
    fn halt(&mut self, halt: Halt) -> Served {
        let ending = halt.ending();
        let refusal = Served::error(None, 503, &ending.describe());
        if self.run.tally.ending.is_none() {
            self.run.tally.ending = Some(ending);
            if let Halt::Diverged(divergence) = halt {
                self.run.tally.divergence = Some(divergence);
            }
        }
        self.kill.now();
        self.paused.drop_all();
        refusal
    }

    fn deliver<T: Send + 'static>(&mut self, to: oneshot::Sender<T>, answer: T) {
        let next = self.run.rerun.as_ref().and_then(Rerun::paced_until);
        self.run.pace.deliver(next, move || drop(to.send(answer)));
        self.run.pace.advance(next);
    }

    /// A call has come to where a breakpoint may hold it.
    fn arrive(&mut self, call: Waiting) {
        if let Some(call) = self.paused.arrive(&mut self.run, call) {
            self.let_pass(call, Vec::new());
        }
    }

    fn let_pass(&mut self, call: Waiting, changes: Vec<(Step, Change)>) {
        match call {
            Waiting::Request(call, to) => {
                let decided = self.answer(|run| call.go_on(run, &changes));
                self.deliver(to, decided.unwrap_or_else(Verdict::Serve));
            }
            Waiting::Reply(call, to) => {
                let given = self.answer(|run| call.go_on(run, changes));
                self.deliver(to, given.unwrap_or_else(|refusal| refusal));
            }
            Waiting::Tool(call, to) => {
                let given = self.answer(|run| handlers::start_tool(run, *call, changes));
                self.deliver(to, given.unwrap_or_else(|refusal| refusal));
            }
        }
    }

    fn resume(&mut self, conversation: &Option<String>, resume: Resume) {
        let (edits, is_step) = match resume {
            Resume::Continue(edits) => (edits, false),
            Resume::Step(edits) => (edits, true),
            Resume::Abort => return drop(self.halt(Halt::Cancelled)),
        };
        let Some(released) = self.paused.release(&mut self.run, conversation, &edits) else {
            return;
        };
        if is_step && let Some(gate) = &mut self.run.gate {
            gate.step_in(conversation);
        }
        self.let_pass(released.call, released.changes);
        for call in released.behind {
            self.arrive(call);
        }
    }

    /// Sending an answer fails only if its client has left.
    fn take(&mut self, notice: Notice) {
        match notice {
            Notice::Request { call, incoming, verdict } => {
                let decided = self.answer(|run| handlers::request(run, call, incoming.into()));
                // A run with breakpoints always waits for its verdicts.
                let Some(to) = verdict else { return };
                match decided {
                    Ok(Flow::Done(verdict)) => self.deliver(to, verdict),
                    Ok(Flow::AtGate(call)) => self.arrive(Waiting::Request(call, to)),
                    Err(refusal) => self.deliver(to, Verdict::Serve(refusal)),
                }
            }
            Notice::Response { call, received, served } => {
                let given = handlers::response(&mut self.run, call, &received, served.is_some());
                let given = given.unwrap_or_else(|halt| Flow::Done(Some(self.halt(halt))));
                match (given, served) {
                    (Flow::Done(Some(given)), Some(to)) => {
                        let _ = to.send(given);
                    }
                    (Flow::AtGate(call), Some(to)) => self.arrive(Waiting::Reply(call, to)),
                    _ => {}
                }
            }
            Notice::Refused { call, received, verdict } => {
                let decided = handlers::refusal(&mut self.run, call, &received);
                let _ =
                    verdict.send(decided.unwrap_or_else(|halt| Verdict::Serve(self.halt(halt))));
            }
            Notice::Closed { call } => {
                self.run.live_calls.remove(call);
            }
            Notice::Own { path, body, answer, .. } => {
                match self.answer(|run| handlers::hook(run, &path, &body)) {
                    Ok(Flow::Done(given)) | Err(given) => self.deliver(answer, given),
                    Ok(Flow::AtGate(call)) => self.arrive(Waiting::Tool(call, answer)),
                }
            }
            Notice::Resumed { conversation, resume } => self.resume(&conversation, resume),
            Notice::Connection { peer, program, answer } => {
                let given = self.answer(|run| handlers::connection(run, &peer, program.as_deref()));
                let _ = answer.send(given.unwrap_or(false));
            }
            Notice::Refresh { address, answer } => {
                let given = self.answer(|run| handlers::refresh(run, address));
                let _ = answer.send(given.unwrap_or(false));
            }
            Notice::TokenLasts(address) => handlers::note_lasting_token(&mut self.run, &address),
            Notice::Service(notice) => {
                if let Err(halt) = handlers::service(&mut self.run, notice) {
                    self.halt(halt);
                }
            }
            Notice::CatchUp(waiting) => drop(waiting),
            Notice::Stdin(bytes) => {
                self.run.tally.has_read_input |= !bytes.is_empty();
                self.run.writer.add_input(&bytes);
            }
            Notice::Save(waiting) => self.unsaved_calls.push(waiting),
            Notice::Stop => {}
        }
    }

    fn serve(mut self, mut notices: Receiver<Notice>, backlog: &Backlog) -> RunState {
        let mut flushed = Instant::now();
        while let Some(notice) = notices.blocking_recv() {
            if matches!(notice, Notice::Stop) {
                break;
            }
            self.take(notice);
            if notices.is_empty() || flushed.elapsed() > FLUSH_INTERVAL {
                self.run.writer.flush();
                flushed = Instant::now();
                if notices.is_empty() {
                    backlog.clear();
                }
                self.unsaved_calls.clear();
            }
        }
        let mut run = self.run;
        run.tools.place_all(&mut run.writer);
        run.note_last_file_changes();
        let tally = &run.tally;
        log::debug(format_args!(
            "session: {} requests, {} live, {} replayed",
            tally.heard, tally.live_calls, tally.replayed_calls
        ));
        run
    }
}
