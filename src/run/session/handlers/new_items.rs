//! Takes in what a request carries for the first time: tool results, and a user's words.

use super::call::{ModelCall, NewItem};
use super::tool_results;
use super::wrong_state;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::import::is_harness_text;
use crate::protocol::pairing::pairs;
use crate::run::conversation::items::Item;
use crate::run::conversation::items::ItemKind;
use crate::run::conversation::tracker::ItemId;
use crate::run::edits::EditId;
use crate::run::output::steps;
use crate::run::session::state::RunState;
use crate::run::session::tools::OpenTool;
use crate::trace::*;

/// The steps are written in the order in which things happened: results, files, then words.
pub fn take_in(run: &mut RunState, call: &mut ModelCall) -> Result<()> {
    let mut items = take_in_results(run, call)?;
    if let (Some(files), Some(rerun), Some(recorded)) =
        (&mut run.files, &run.rerun, call.recorded())
    {
        let until = recorded.number.min(rerun.fork_point.first_step.unwrap_or(recorded.number));
        files.restore_until(&rerun.recording, until, &mut run.writer)?;
    }
    run.note_file_changes(None);
    run.track_files(
        &items.iter().map(|tool| (&tool.step, &tool.arguments)).collect::<Vec<_>>(),
        false,
    );
    match call.recorded() {
        Some(recorded) => take_in_recorded_words(run, call, recorded.number),
        None => items.extend(take_in_new_words(run, call)),
    }
    call.new_items = items;
    Ok(())
}

fn take_in_results(run: &mut RunState, call: &ModelCall) -> Result<Vec<NewItem>> {
    let context = &call.request.context;
    let results: Vec<_> =
        call.link.fresh().filter(|(_, item)| item.key.kind == ItemKind::Result).collect();
    if results.is_empty() || run.tools.is_empty() {
        return Ok(Vec::new());
    }
    let pairs = pairs(&context.messages);
    let mut ended = Vec::new();
    for (id, item) in results {
        let Some(Part::ToolResult(result)) = item.part(context) else { continue };
        let pair = pairs.iter().rfind(|pair| pair.result == item.at);
        let tool_call = pair
            .and_then(|pair| calls_of(&context.messages[pair.call.0].parts[pair.call.1..]).next());
        if let Some(key) = run.tools.for_result(&call.link, tool_call, result)
            && let Some(tool) = run.tools.take(key)
        {
            ended.push((key, tool, (id, item), result));
        }
    }
    ended.sort_by_key(|(key, ..)| *key);
    let departures = run.departures();
    let mut items = Vec::new();
    for (_, mut tool, (id, item), result) in ended {
        // What a tool returns after something live happened inside it is no drift.
        let is_undisturbed = tool.request.departures == departures;
        if let Some(edit) = tool_results::edit_of(run, &tool) {
            bind_result_edit(run, call, &mut tool, edit, (id, item));
        } else {
            wrong_state::check_arguments(run, &tool, result)?;
            if !keeps_recorded_result(run, call, &tool, (id, &result.text), is_undisturbed)? {
                write_result(run, &mut tool, result);
            }
        }
        tool.place(&mut run.writer);
        let step = tool.step.clone();
        let arguments = tool.request.arguments.clone();
        items.push(NewItem { step, id, item: *item, arguments });
        if call.is_from_coding_agent() {
            run.tools.note_ended(tool);
        }
    }
    Ok(items)
}

fn bind_result_edit(
    run: &mut RunState,
    call: &ModelCall,
    tool: &mut OpenTool,
    edit: EditId,
    item: (ItemId, &Item),
) {
    let context = &call.request.context;
    let reached_program = run.edits.is_delivered(edit);
    tool_results::write_edit(run, tool, edit);
    run.edits.bind_item(edit, item, context);
    if tool.has_own_step() && !reached_program {
        tool.step.add(Label::WireOnly);
        if tool.step.agent_side.output.is_none() {
            tool.step.agent_side.output =
                run.writer.put_text(item.1.text(context).unwrap_or_default());
        }
    }
}

/// Whether the recorded step still tells what the model sees: the result is the same, or it has
/// only drifted and the model gets the recorded one.
fn keeps_recorded_result(
    run: &mut RunState,
    call: &ModelCall,
    tool: &OpenTool,
    (item, text): (ItemId, &str),
    is_undisturbed: bool,
) -> Result<bool> {
    let Some((recorded, rerun)) = tool.unchanged().zip(run.rerun.as_mut()) else {
        return Ok(false);
    };
    let step = &recorded.step;
    // An output that is also the agent's is a hook's value, which no model has seen.
    if step.output.is_none() || step.output == step.agent_side.output {
        return Ok(false);
    }
    let seen = rerun.recording.trace.text(step.output)?;
    if seen == text {
        return Ok(true);
    }
    let caller = step.parent.and_then(|parent| rerun.recording.standing_for(parent));
    let is_before_fork = caller.is_some_and(|caller| rerun.fork_point.is_reached_by(caller.number));
    let has_drifted = call.found.is_some() || (is_before_fork && is_undisturbed);
    let is_set_back = has_drifted && rerun.set_result_back(item, seen.clone());
    if !is_set_back && call.found.is_none() {
        return Ok(false);
    }
    rerun.stale_values.add(&step.name, &seen, text);
    if is_set_back {
        wrong_state::check_service_result(run, recorded, &seen, text);
    }
    Ok(true)
}

fn write_result(run: &mut RunState, tool: &mut OpenTool, result: &ToolResult) {
    tool.make_own_step();
    let elapsed = tool.elapsed_ms();
    let step = &mut tool.step;
    step.output = run.writer.put_text(&result.text);
    step.duration_ms.get_or_insert(elapsed);
    if result.is_error && step.status != Status::Error {
        step.fail(one_line(&result.text, 500));
    } else if step.status == Status::Open {
        step.status = Status::Ok;
    }
}

fn take_in_recorded_words(run: &mut RunState, call: &ModelCall, number: usize) {
    let Some(recording) = run.rerun.as_ref().map(|rerun| rerun.recording.clone()) else { return };
    for words in recording.words_for(number) {
        match run.edits.bind_recorded_words(words.step.origin(), &call.request.context, &call.link)
        {
            Some((edit, said)) => write_edited_words(run, call, edit, &said),
            None => run.writer.reuse(&words),
        }
    }
}

fn take_in_new_words(run: &mut RunState, call: &ModelCall) -> Vec<NewItem> {
    let context = &call.request.context;
    let mut items = Vec::new();
    for (id, item) in call.link.new_words() {
        let Some(words) = item.text(context).filter(|words| !words.trim().is_empty()) else {
            continue;
        };
        if call.agent == HELPER_AGENT || (call.is_from_coding_agent() && is_harness_text(words)) {
            continue;
        }
        if call.resumed.as_ref().is_some_and(|resumed| resumed.has_step_for(words)) {
            continue;
        }
        if let Some(edit) = run.edits.for_new_words(words, &call.link) {
            run.edits.bind_item(edit, (id, item), context);
            write_edited_words(run, call, edit, words);
        } else {
            let mut step = steps::user_words(&mut run.writer, &call.agent, words);
            step.parent = call.parent;
            step.conversation.clone_from(&call.link.conversation_name);
            run.writer.add(&mut step);
            items.push(NewItem { step, id, item: *item, arguments: Default::default() });
        }
    }
    items
}

fn write_edited_words(run: &mut RunState, call: &ModelCall, edit: EditId, said: &str) {
    run.depart(Some(call.conversation));
    let edit = run.edits.get(edit);
    let mut step = Step::new(Kind::User, "user", &call.agent);
    step.parent = call.parent;
    step.replaces = Some(edit.step.origin());
    step.conversation.clone_from(&call.link.conversation_name);
    steps::set_edited_output(&mut run.writer, &mut step, edit.output_text().unwrap_or_default());
    step.add(Label::WireOnly);
    step.agent_side.output = run.writer.put_text(said);
    run.writer.add(&mut step);
}
