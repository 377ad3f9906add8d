//! The figures and labels of the selected step.

use super::Pane;
use crate::base::clock;
use crate::base::text::{count, duration, shell_words};
use crate::trace::{Label, Usage, attribute};
use crate::tui::FEATURES;
use crate::tui::kit::*;

/// Labels and values on one line, without those that have no value.
fn facts<const N: usize>(facts: [(&str, Option<String>); N]) -> Line<'static> {
    let known = facts.into_iter().filter_map(|(label, value)| Some((label, value?)));
    known
        .flat_map(|(label, value)| [dim(format!("{label} ")), format!("{value}  ").into()])
        .collect()
}

fn context(app: &App, selection: &Selection, usage: Usage) -> Line<'static> {
    let mut line = Line::from(vec![dim("context "), count(usage.input).into()]);
    if let Some(limit) = app.prices.context_limit(selection.step.model()) {
        let full = usage.input as f64 / limit.max(1) as f64;
        line.push_span(dim(format!("/{} ", count(limit))));
        line.extend(gauge(full, 12, if full > 0.8 { theme().warning } else { theme().focus }));
    }
    let before = selection.step.previous.and_then(|id| {
        Some((selection.timeline.number_of(id)?, selection.trace.step(id).usage?.input))
    });
    if let Some((number, before)) = before {
        let sign = if usage.input < before { '-' } else { '+' };
        let change = count(usage.input.abs_diff(before));
        line.push_span(dim(format!("  {sign}{change} since step {number}")));
    }
    line.push_span("  ");
    line
}

fn labels(selection: &Selection) -> Line<'static> {
    let theme = theme();
    let label = |label: &Label| {
        let style = match label {
            Label::Edited | Label::Live => theme.added,
            Label::Hooked | Label::Driven | Label::Retry | Label::Frozen => theme.dim,
            _ => theme.warning,
        };
        span(format!("[{}] ", label.describe()), style)
    };
    selection.step.labels.iter().map(label).collect()
}

/// What only some steps have, such as labels, notes and findings.
fn remarks(app: &App, selection: &Selection) -> Vec<Line<'static>> {
    let mut lines = vec![labels(selection)];
    lines.extend(FEATURES.iter().flat_map(|feature| (feature.step_lines)(app, selection)));
    lines.retain(|line| line.width() > 0);
    lines
}

/// Lists the step's figures, the most telling first, since the pane may be short.
fn figures(app: &App, selection: &Selection) -> Vec<Line<'static>> {
    let step = &selection.step;
    let usage = selection.step.usage;
    let tokens = |of: fn(Usage) -> u64| usage.map(of).filter(|n| *n > 0).map(count);
    let mut lines = Vec::from_iter(usage.map(|usage| context(app, selection, usage)));
    lines.push(facts([
        ("cost", app.prices.of_step(step).text()),
        ("took", step.duration_ms.map(duration)),
        ("first token", step.first_token_ms.map(duration)),
        ("output", tokens(|usage| usage.output)),
    ]));
    lines.push(facts([
        ("cache read", tokens(|usage| usage.cache_read)),
        ("cache write", tokens(|usage| usage.cache_write)),
        ("reasoning", tokens(|usage| usage.reasoning)),
        ("other passes", Some(step.tokens_of_other_passes()).filter(|n| *n > 0).map(count)),
    ]));
    lines.push(facts([
        (step.kind.as_str(), Some(step.name.clone()).filter(|name| name != step.kind.as_str())),
        ("version", step.version.clone().filter(|version| *version != step.name)),
        ("agent", Some(step.agent.clone())),
        (
            "conversation",
            step.conversation.clone().filter(|name| crate::trace::is_named_conversation(name)),
        ),
    ]));
    let is_last = selection.number == selection.timeline.last_number();
    let ending = if is_last { selection.branch.ending.as_ref() } else { None };
    lines.push(facts([
        ("at", step.started.map(|time| clock::local(time, "%Y-%m-%d %H:%M:%S"))),
        ("branch", ending.map(|ending| ending.describe())),
    ]));
    lines.retain(|line| line.width() > 0);
    lines
}

/// The pane's lines, with as many figures on each as fit in `width`.
pub fn fitted(app: &mut App, width: u16) -> Vec<Line<'static>> {
    let Ok(selection) = app.selection() else { return Vec::new() };
    let mut packed: Vec<Line> = Vec::new();
    for line in figures(app, &selection) {
        match packed.last_mut().filter(|last| last.width() + line.width() <= usize::from(width)) {
            Some(last) => last.extend(line.spans),
            None => packed.push(line),
        }
    }
    app.panes.step_rows = app.panes.step_rows.max(packed.len() as u16);
    [remarks(app, &selection), packed].concat()
}

pub fn draw(frame: &mut Frame, pane: Pane, lines: Vec<Line<'static>>, app: &App) {
    if !pane.boxed {
        let spans = lines.into_iter().flat_map(|mut line| {
            line.push_span(if line.to_string().ends_with(' ') { "" } else { "  " });
            line.spans.into_iter().map(move |span| span.patch_style(line.style))
        });
        frame.buffer_mut().set_style(pane.area, theme().bar);
        return draw_lines(frame, pane.area, [std::iter::once(" ".into()).chain(spans).collect()]);
    }
    let more = lines.len().saturating_sub(pane.inside().height.into());
    let aside = if more > 0 { format!("{more} more") } else { String::new() };
    pane.frame(frame, &app.keymap.label("step"), pane.title("Step"), dim(aside).into());
    draw_lines(frame, pane.padded(), lines);
}

/// Opens all that is known about the step and its branch.
pub fn open(app: &mut App, _: &str) -> Result<()> {
    let selection = app.selection()?;
    let (step, branch) = (&selection.step, &selection.branch);
    let fact = |label: &str, value: Option<String>| facts([(label, value)]);
    let mut own = [remarks(app, &selection), figures(app, &selection)].concat();
    own.push(facts([("id", Some(step.id.to_string())), ("call id", step.call_id.clone())]));
    own.extend(step.attributes.iter().map(|(key, value)| fact(key, Some(value.clone()))));
    let command = branch.command.as_ref();
    let mut run = vec![
        fact("file", Some(selection.trace.path().display().to_string())),
        fact("imported from", branch.source.clone()),
        fact("task", branch.task.clone()),
        fact("command", command.map(|command| shell_words(&command.argv))),
        fact("folder", command.map(|command| command.folder.clone())),
        fact("fork mode", branch.fork.as_ref().map(|fork| fork.mode.as_str().into())),
        fact("ending", branch.ending.as_ref().map(|ending| ending.describe())),
    ];
    let forks = selection.trace.ancestry(branch.id).filter_map(|branch| branch.fork.as_ref());
    let edits = forks.flat_map(|fork| &fork.edits);
    run.extend(edits.map(|edit| fact("edit", Some(edit.change.describe()))));
    let readable = branch.attributes.iter().filter(|(key, _)| *key != attribute::UNRECORDED);
    run.extend(readable.map(|(key, value)| fact(key, Some(value.clone()))));
    let section = |title: String, lines: Vec<Line<'static>>| {
        let items = lines.into_iter().filter(|line| line.width() > 0).map(Item::line);
        Item::heading(span(title, theme().title)).children(items)
    };
    let items = vec![
        section(format!("Step {}", selection.number), own),
        section(format!("Branch {}", branch.name), run),
    ];
    app.push(Viewer::popup("Step", items));
    Ok(())
}
