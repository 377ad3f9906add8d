//! What the user is told when a fork or a replay has ended.

use crate::run::{Divergence, Fault, Outcome};
use crate::tui::kit::*;

pub fn report(app: &mut App, outcome: &Outcome) -> Result<()> {
    let trace = &app.session()?.trace;
    let name = outcome.branch.and_then(|id| trace.branch(id)).map_or("The replay", |b| &b.name);
    let name = name.to_owned();
    let mut text = format!("{name} {}: {}", outcome.ending.describe(), outcome.describe_calls());
    for note in outcome.notes() {
        text += &format!("; {note}");
    }
    match outcome.fault() {
        Some(Fault::Diverged(divergence)) => show_divergence(app, divergence),
        Some(Fault::Provider(error)) => {
            let hint = "your edit is kept on the parent branch, to fork again";
            return Err(Error::new(format!("{text}. The last call failed: {error}")).hint(hint));
        }
        Some(Fault::Failed(_)) => return Err(Error::new(text)),
        Some(Fault::Held { what, .. }) => {
            app.say(format!("{name} was stopped, and never made {what}"))
        }
        Some(Fault::TimedOut(_)) => {
            let key = app.keymap.label("preview-timeout");
            return Err(Error::new(text).hint(format!("{key} in a fork's preview sets the limit")));
        }
        Some(Fault::Unapplied(edit)) => {
            let hint = "the agent never sent what was edited; its output may say why";
            return Err(Error::new(format!("{text}. Never applied: {edit}")).hint(hint));
        }
        Some(Fault::Cancelled) | None => {
            if outcome.branch.is_some() {
                text += &format!(". {} compares it with its parent.", app.keymap.label("diff"));
            }
            app.say(text);
            show_responses(app, outcome);
        }
    }
    Ok(())
}

/// What a service's clients would have got after the fork point.
fn show_responses(app: &mut App, outcome: &Outcome) {
    let mut items = Vec::new();
    for response in outcome.responses.iter().filter(|response| response.live) {
        let style = if response.status >= 400 { theme().error } else { theme().added };
        let heading = Item::heading(span(response.title(), style));
        items.extend([heading.children(vec![Item::text(response.body.clone())]), Item::blank()]);
    }
    if items.pop().is_some() {
        app.push(Viewer::popup("The service's responses", items));
    }
}

fn show_divergence(app: &mut App, divergence: &Divergence) {
    let step = divergence.step.map(|step| format!(" at step {step}")).unwrap_or_default();
    let advice = format!(
        "The agent no longer sends what it sent then, so it was stopped. If you changed it on \
             purpose, press {} in a fork's preview to go live from there.",
        app.keymap.label("preview-divergence")
    );
    let items = vec![
        Item::line(vec![dim("request field "), divergence.path.clone().into()]),
        Item::line(vec![dim("recorded      "), span(&divergence.recorded, theme().removed)]),
        Item::line(vec![dim("now           "), span(&divergence.actual, theme().added)]),
        Item::blank(),
        Item::text(advice),
    ];
    app.push(Viewer::popup(format!("Diverged{step}"), items));
}
