//! A recording that runs inside the TUI, and its breakpoints.

use super::Start;
use super::kit::*;
use crate::analysis::query::Query;
use crate::base::text::plural;
use crate::run::{Breakpoints, Control, Pause, RecordOutcome, Recording, Resume};
use crate::trace::Edit;

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("resume", &["S"], "Let the paused agent go on, with your edits", resume)
            .footer("resume", 100)
            .when(is_paused),
        Action::new("pause", &["s"], "Run the agent to its next request or reply, and pause", step)
            .footer("step", 98)
            .when(is_recording),
        Action::new("abort", &["A"], "Stop the paused agent before it acts", abort)
            .footer("abort", 97)
            .when(is_paused),
    ],
    ..Feature::titled("Live debugging")
};

#[derive(Default)]
struct Live {
    /// Present while the agent runs.
    breakpoints: Option<Breakpoints>,
    pause: Option<Pause>,
}

pub fn is_paused(app: &App) -> bool {
    app.peek::<Live>().is_some_and(|live| live.pause.is_some())
}

pub fn is_recording(app: &App) -> bool {
    app.peek::<Live>().is_some_and(|live| live.breakpoints.is_some())
}

/// Makes a running agent stop at these.
pub fn break_at(app: &App, queries: Vec<Query>) {
    if let Some(breakpoints) = app.peek::<Live>().and_then(|live| live.breakpoints.as_ref()) {
        breakpoints.set(queries);
    }
}

/// Opens the TUI on `recording`, and runs it there. `ended` hears how it went.
pub fn recording(
    recording: Recording,
    breakpoints: Breakpoints,
    ended: impl FnOnce(RecordOutcome) + Send + 'static,
) -> Start {
    let setup = move |app: &mut App| {
        let (started, ready) = std::sync::mpsc::channel();
        let trace = recording.reader()?;
        let work = move |control: &Control| {
            let recorded = recording.run(control, |_| _ = started.send(()))?;
            ended(recorded.clone());
            Ok(recorded)
        };
        app.watch(super::forking::RunKind::Recording, work, |app, recorded| {
            *app.state::<Live>()? = Live::default();
            match recorded.model_calls {
                0 => app.warn("No model call was recorded; `retake doctor` says why that can be"),
                calls => app.say(format!(
                    "The agent {}, after {}",
                    recorded.ending.describe(),
                    plural(calls, "model call")
                )),
            }
            Ok(())
        })?;
        // If it could not start, the job says why.
        if ready.recv().is_ok() {
            let mut trace = trace;
            trace.refresh()?;
            app.open(trace, None, None)?;
            super::analysis::set_breakpoints(app, breakpoints.queries())?;
            app.state::<Live>()?.breakpoints = Some(breakpoints);
        }
        Ok(())
    };
    Start { setup: Some(Box::new(setup)), ..Start::default() }
}

pub fn paused(app: &mut App, pause: Pause) -> Result<()> {
    app.refresh();
    let (step, reason) = (pause.step, pause.reason.clone());
    app.state::<Live>()?.pause = Some(pause);
    let session = app.session()?;
    let root = session.trace.pick_branch(None)?.id;
    let number = session.trace.timeline(root).number_of(step).unwrap_or(usize::MAX);
    app.jump(root, number)?;
    let keys = ["edit", "resume", "pause", "abort"].map(|action| app.keymap.label(action));
    app.warn(format!(
        "Paused at {reason}: {} edits, {} resumes, {} steps, {} aborts",
        keys[0], keys[1], keys[2], keys[3]
    ));
    Ok(())
}

fn not_paused() -> Error {
    Error::new("no agent is paused").hint("run one with `retake record --tui --break QUERY -- CMD`")
}

pub fn resume(app: &mut App, _: &str) -> Result<()> {
    let pause = app.peek::<Live>().and_then(|live| live.pause.as_ref()).ok_or_else(not_paused)?;
    let session = app.session()?;
    let mut edits = Vec::new();
    for pending in session.pending() {
        let edit = Edit {
            step: session.timeline.get(pending.number).unwrap_or_default(),
            change: pending.change.clone(),
        };
        if !pause.accepts(&edit) {
            return Err(Error::new(format!(
                "it is too late to edit step {} in this run",
                pending.number
            ))
            .hint(format!(
                "discard that edit with {}, and fork there afterwards",
                app.keymap.label("discard")
            )));
        }
        edits.push(edit);
    }
    let said = format!(
        "Resumed{}",
        if edits.is_empty() {
            String::new()
        } else {
            format!(" with {}", plural(edits.len(), "edit"))
        }
    );
    // The agent may have been ended meanwhile.
    let _ = pause.resume.send(Resume::Continue(edits));
    app.state::<Live>()?.pause = None;
    let session = app.session_mut()?;
    session.pending.clear();
    session.following = true;
    app.say(said);
    Ok(())
}

fn step(app: &mut App, _: &str) -> Result<()> {
    app.peek::<Live>().and_then(|live| live.breakpoints.as_ref()).ok_or_else(not_paused)?.step();
    if is_paused(app) {
        return resume(app, "");
    }
    app.say("The agent will pause at its next request or reply");
    Ok(())
}

fn abort(app: &mut App, _: &str) -> Result<()> {
    let _ = app.state::<Live>()?.pause.take().ok_or_else(not_paused)?.resume.send(Resume::Abort);
    Ok(())
}
