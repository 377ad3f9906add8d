//! The three moments at which a breakpoint can hold an agent, and the edits made there.

use std::sync::Arc;

use super::call::ModelCall;
use crate::analysis::texts::{Source, Text};
use crate::base::error::Result;
use crate::protocol::ReplyEdit;
use crate::protocol::json::Node;
use crate::run::control::PausedBefore;
use crate::run::edits::{ActiveEdit, CallInReply, EditSet, EditSite, rewrite};
use crate::run::net::providers::Choice;
use crate::run::output::steps;
use crate::run::session::halt::Halt;
use crate::run::session::state::RunState;
use crate::run::session::tools::{OpenTool, ToolKey};
use crate::trace::*;

/// Before the model sees a request. Says whether the user edited it.
pub fn before_request(
    run: &mut RunState,
    call: &mut ModelCall,
    step: &mut Step,
) -> Result<bool, Halt> {
    let Some(gate) = &mut run.gate else { return Ok(false) };
    let mut pending = Vec::new();
    for new in &call.new_items {
        let source = if new.step.kind == Kind::Tool { Source::Result } else { Source::User };
        let text = new.item.text(&call.request.context).unwrap_or_default();
        pending.push((&new.step, Text::new(source, "", text)));
    }
    let Some(hit) = gate.hit(&pending, step.id, "request", &run.writer) else { return Ok(false) };
    let editable: Vec<_> = pending.iter().map(|(step, _)| *step).chain([&*step]).collect();
    let (edits, changes) =
        gate.pause(hit, PausedBefore::Request, &editable, &mut run.writer, |changes| {
            let by_id: Vec<_> =
                changes.iter().map(|(step, change)| (step.id, change.clone())).collect();
            Ok((with_request_edits(run.edits.clone(), call, changes)?, by_id))
        })?;
    run.edits = edits;
    for (id, change) in &changes {
        match (change, call.new_items.iter_mut().find(|new| new.step.id == *id)) {
            (Change::Result(text) | Change::Text(text), Some(new)) => {
                new.step.agent_side.output = new.step.agent_output();
                steps::set_edited_output(&mut run.writer, &mut new.step, text);
                new.step.add(Label::WireOnly);
                run.writer.update(&mut new.step);
            }
            _ => step.add(Label::Edited),
        }
    }
    Ok(!changes.is_empty())
}

/// Adds and binds the changes, and makes sure that the request can take them.
fn with_request_edits(
    mut edits: EditSet,
    call: &ModelCall,
    changes: &[(&Step, Change)],
) -> Result<EditSet> {
    let (context, link) = (&call.request.context, &call.link);
    for (step, change) in changes {
        let mut site = EditSite {
            context: Some((context, &link.items)),
            at_breakpoint: true,
            ..EditSite::default()
        };
        if let Change::Model(name) = change {
            site.choice = Some(Choice::new(name, Some(step), None)?);
        }
        let id =
            edits.add(ActiveEdit::new(change.clone(), Arc::new(Step::clone(step)), true, site));
        match call.new_items.iter().find(|new| new.step.id == step.id) {
            Some(new) => edits.bind_item(id, (new.id, &new.item), context),
            None => edits.bind_to_request(id, &call.agent, context, link),
        }
    }
    rewrite(&call.request.whole, &edits.effect(&call.agent, context, link), 0)?;
    Ok(edits)
}

/// Before the agent acts on the `pending` steps. Returns the user's changes of them.
fn before_action(
    run: &mut RunState,
    pending: &[(&Step, Text)],
    what: &str,
) -> Result<Vec<(Step, Change)>, Halt> {
    let Some((gate, (first, _))) = run.gate.as_mut().zip(pending.first()) else {
        return Ok(Vec::new());
    };
    let Some(hit) = gate.hit(pending, first.id, what, &run.writer) else { return Ok(Vec::new()) };
    let editable: Vec<_> = pending.iter().map(|(step, _)| *step).collect();
    gate.pause(hit, PausedBefore::Action, &editable, &mut run.writer, |changes| {
        for (_, change) in changes {
            if let Change::Args(json) = change {
                Node::checked(json)?;
            }
        }
        Ok(changes.iter().map(|(step, change)| (Step::clone(step), change.clone())).collect())
    })
}

/// Before the agent sees a reply, whose calls are `tools`. Returns the user's edits of that reply.
pub fn before_reply(
    run: &mut RunState,
    step: &Step,
    reply: Option<&Reply>,
    tools: &[ToolKey],
) -> Result<Vec<ReplyEdit>, Halt> {
    let called = tools.iter().filter_map(|key| Some((*key, run.tools.get(*key)?)));
    let called: Vec<_> = called
        .map(|(key, tool)| (key, tool.step.clone(), tool.request.arguments.to_string()))
        .collect();
    let mut pending = Vec::new();
    for (_, tool, arguments) in &called {
        pending.push((tool, Text::new(Source::Arguments, &tool.name, arguments)));
    }
    pending.push((step, Text::new(Source::Reply, "", reply.map(Reply::text).unwrap_or_default())));
    for (edited, change) in before_action(run, &pending, "reply")? {
        let position = called.iter().position(|(_, tool, _)| tool.id == edited.id);
        if let (Change::Args(json), Some(position)) = (&change, position)
            && let Some(mut tool) = run.tools.take(called[position].0)
        {
            steps::set_arguments(&mut run.writer, &mut tool.step, json);
            tool.request.arguments = serde_json::from_str(json).unwrap_or_default();
            tool.step.add(Label::Edited);
            tool.place(&mut run.writer);
            run.tools.put(called[position].0, tool);
        }
        let in_reply = position.map(|position| CallInReply { reply: step.origin(), position });
        let site = EditSite { in_reply, ..EditSite::default() };
        run.edits.add(ActiveEdit::new(change, Arc::new(edited), true, site));
    }
    Ok(run.edits.deliver_reply_edits(step.origin()))
}

/// Before a tool runs that no reply called, and that so has had no pause.
pub fn before_tool(run: &mut RunState, tool: &mut OpenTool) -> Result<(), Halt> {
    if !run.gate.as_ref().is_some_and(|gate| gate.is_armed()) {
        return Ok(());
    }
    tool.place(&mut run.writer);
    let arguments =
        Text::new(Source::Arguments, &tool.step.name, tool.request.arguments.to_string());
    for (edited, change) in before_action(run, &[(&tool.step, arguments)], "tool")? {
        run.edits.add(ActiveEdit::new(change, Arc::new(edited), true, EditSite::default()));
    }
    Ok(())
}
