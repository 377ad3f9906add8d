//! A hooked tool starts and ends. Retake decides whether it runs.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Session;
use super::hooks::{Answer, Hook, json_of, parsed};
use super::tools::Tool;
use super::values::edited_value;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::protocol::json::Fields;
use crate::run::ToolPolicy;
use crate::run::replay::divergence;
use crate::run::replay::script::Recorded;
use crate::trace::*;

fn raw(json: impl Into<String>) -> Option<Box<RawValue>> {
    RawValue::from_string(json.into()).ok()
}

fn writes_of(step: &Step) -> Option<Box<RawValue>> {
    step.attributes.get(attribute::WRITES).and_then(raw)
}

fn set_writes(step: &mut Step, writes: Option<&RawValue>) {
    match writes {
        Some(json) => step.attributes.insert(attribute::WRITES.into(), json.get().into()),
        None => step.attributes.remove(attribute::WRITES),
    };
}

/// An MCP client may put the server's name in front.
fn is_named(tool: &Tool, hook: &Hook) -> bool {
    let prefix = tool.step.name.strip_suffix(&hook.name);
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['_', '-', '.']))
}

impl Session {
    fn policy(&self, name: &str) -> ToolPolicy {
        self.retake.as_ref().map(|retake| retake.rerun.policy(name)).unwrap_or_default()
    }

    /// The call in a reply that this hook is about.
    fn called_tool(&self, hook: &Hook, arguments: &Value) -> Option<u64> {
        let rank = |tool: &Tool| {
            let same_id = hook.call_id.as_ref().is_some_and(|id| *id == tool.id);
            let same_name = tool.step.name == hook.name;
            let same_agent = hook.agent.as_ref().is_none_or(|agent| *agent == tool.step.agent);
            let fits = tool.caller.is_some() && !tool.hooked && (same_id || is_named(tool, hook));
            fits.then_some((
                same_id,
                same_name,
                tool.arguments == *arguments,
                same_agent,
                tool.caller,
            ))
        };
        let ranked = self
            .tools
            .iter()
            .filter_map(|(key, tool)| Some((rank(tool)?, std::cmp::Reverse(*key))));
        ranked.max().map(|(_, key)| key.0)
    }

    /// A call that no reply shows, such as one in code that the model wrote.
    fn uncalled_tool(&mut self, hook: &Hook, arguments: Value) -> Result<u64> {
        let mut step = self.hooked_step(Kind::Tool, hook);
        let free = self.is_free();
        let is_live = self.tracker.latest(Some(&step.agent)).is_some_and(|thread| thread.live);
        let mut recorded = None;
        if let Some(retake) = &mut self.retake {
            let found = retake.playback.find_hook(
                Kind::Tool,
                &hook.name,
                hook.agent.as_deref(),
                &arguments,
            );
            recorded = found.filter(|tool| tool.number < retake.anchor || !is_live);
            recorded.iter().for_each(|tool| _ = retake.playback.take(tool.number));
            if recorded.is_none() && !free {
                let divergence = divergence::of_tool(&retake.playback, &hook.name, &arguments);
                self.diverge(divergence)?;
            }
        }
        match &recorded {
            Some(recorded) => step = Step::clone(&recorded.step),
            None => {
                step.status = Status::Open;
                let call = ToolCall {
                    arguments: json_of(hook.arguments.as_ref()).into(),
                    ..ToolCall::default()
                };
                self.scribe.set_arguments(&mut step, &call);
            }
        }
        Ok(self.add_tool(step, recorded, None, hook.call_id.clone().unwrap_or_default(), arguments))
    }

    /// The arguments that an edit gives a tool that no reply called.
    fn edited_arguments(&mut self, key: u64) -> Option<String> {
        let origin = self.tools.get(&key).filter(|tool| tool.caller.is_none())?.step.origin();
        let rule = self
            .rules
            .iter_mut()
            .rfind(|rule| rule.is_at(origin) && matches!(rule.change, Change::Args(_)))?;
        rule.deliver();
        let (Change::Args(arguments), own) = (rule.change.clone(), rule.own) else { return None };
        if own {
            self.depart();
            let tool = self.own_tool(key)?;
            tool.recorded = None;
            let mut step = std::mem::take(&mut tool.step);
            step.agent_side.input = step.agent_input();
            step.add(Label::Edited);
            self.scribe.set_arguments(
                &mut step,
                &ToolCall { arguments: arguments.clone(), ..ToolCall::default() },
            );
            self.tools.get_mut(&key)?.step = step;
        }
        Some(arguments)
    }

    pub(super) fn tool_start(&mut self, hook: &Hook) -> Result<Answer> {
        let arguments = parsed(hook.arguments.as_ref());
        let is_this_call = |tool: &Tool| {
            tool.runs_in_program && is_named(tool, hook) && tool.arguments == arguments
        };
        if hook.relayed && self.tools.values().any(is_this_call) {
            return Ok(Answer { action: Some("run"), ..Answer::default() });
        }
        let key = match self.called_tool(hook, &arguments) {
            Some(key) => key,
            None => {
                let key = self.uncalled_tool(hook, arguments)?;
                self.pause_at_tool(key)?;
                key
            }
        };
        let edited_arguments = self.edited_arguments(key);
        if let Some(tool) = self.tools.get_mut(&key) {
            (tool.hooked, tool.since) = (true, std::time::Instant::now());
            tool.step.add(Label::Hooked);
        }
        let answer = self.decide(key, hook)?;
        let runs = answer.action.is_none();
        // An edit is about to replace the recorded step, and the branch must not hold both.
        let rule = self.tools.get(&key).filter(|tool| !tool.own).and_then(|t| self.result_rule(t));
        if !(runs && rule.is_some_and(|rule| self.rules[rule].own)) {
            self.place_tool(key);
        }
        if let Some(tool) = self.tools.get_mut(&key) {
            tool.runs_in_program = runs && !hook.relayed;
        }
        if !runs {
            self.tools.retain(|other, tool| *other != key || tool.caller.is_some());
        }
        let arguments = edited_arguments.filter(|_| runs).and_then(raw);
        Ok(Answer {
            step: Some(key.to_string()),
            action: answer.action.or(Some("run")),
            arguments,
            ..answer
        })
    }

    /// An answer without an action lets the tool run.
    fn decide(&mut self, key: u64, hook: &Hook) -> Result<Answer> {
        // The name in the preview, which may have a server's prefix that the hook's lacks.
        let name = self.tools.get(&key).map_or(&hook.name, |tool| &tool.step.name).clone();
        let policy = self.policy(&name);
        if policy != ToolPolicy::Live
            && let Some(answer) = self.edited_result(key, None)
        {
            self.tools
                .get_mut(&key)
                .filter(|tool| tool.own)
                .into_iter()
                .for_each(|tool| tool.step.add(Label::Frozen));
            return Ok(Answer { action: Some("return"), ..answer });
        }
        if let Some(recorded) = self.tools.get(&key).and_then(|tool| tool.recorded.clone()) {
            if policy == ToolPolicy::Live || self.must_run(&recorded, &name) {
                return Ok(Answer::default());
            }
            if let Some(answer) = self.frozen(&recorded)? {
                self.place_tool(key);
                self.skip_inside(&recorded)?;
                return Ok(answer);
            }
            self.own_tool(key).into_iter().for_each(|tool| tool.recorded = None);
        }
        if !self.is_free() {
            let next = self.retake.as_ref().and_then(|retake| retake.playback.next_model_call());
            self.diverge(crate::run::Divergence::instead_of(
                next.as_ref(),
                format!("tool {}, which has no recorded result", hook.name),
            ))?;
        }
        if policy != ToolPolicy::Block {
            return Ok(Answer::default());
        }
        let error = json!({"type": "retake.Blocked", "message": format!("{} is blocked in this fork", hook.name)});
        self.end_tool(key, &Hook { error: raw(error.to_string()), ..Hook::default() });
        Ok(Answer { action: Some("raise"), error: raw(error.to_string()), ..Answer::default() })
    }

    /// A tool that runs a sub-agent is entered, so that the sub-agent's own calls are replayed.
    fn must_run(&self, tool: &Recorded, name: &str) -> bool {
        let Some(retake) = &self.retake else { return false };
        let script = &retake.playback.script;
        let delegates = tool.step.is(attribute::DELEGATED)
            || script.children(&tool.step).any(|child| child.step.kind == Kind::Model);
        let trigger = retake.trigger.and_then(|number| script.get(number)).map(|call| call.step);
        let mut edited =
            self.rules.iter().filter(|rule| rule.own).map(|rule| &rule.step).chain(&trigger);
        (delegates && !retake.rerun.tools.contains_key(name))
            || edited.any(|step| script.is_inside(step, &tool.step))
    }

    /// What the tool gave in the recording, if it ended there.
    fn frozen(&self, tool: &Recorded) -> Result<Option<Answer>> {
        let step = &tool.step;
        let given = step.agent_side.output.filter(|_| step.has(Label::Hooked)).or(step.output);
        let Some((body, retake)) = given.zip(self.retake.as_ref()) else { return Ok(None) };
        let json = raw(String::from_utf8_lossy(&retake.playback.script.trace.body(body)?));
        let writes = writes_of(step);
        Ok(Some(match step.is(attribute::RAISED) {
            true => Answer { action: Some("raise"), error: json, writes, ..Answer::default() },
            false => Answer {
                action: Some("return"),
                value: json,
                shape: step.attributes.get(attribute::TYPE).cloned(),
                writes,
                ..Answer::default()
            },
        }))
    }

    /// What happened inside a frozen tool stays as recorded, its changes to files included.
    fn skip_inside(&mut self, tool: &Recorded) -> Result<()> {
        let Some(retake) = &mut self.retake else { return Ok(()) };
        let script = retake.playback.script.clone();
        let (mut inside, mut next): (Vec<_>, _) = (script.children(&tool.step).collect(), 0);
        while let Some(outer) = inside.get(next).cloned() {
            inside.extend(script.children(&outer.step).filter(|child| child.number > outer.number));
            next += 1;
        }
        inside.sort_by_key(|step| step.number);
        for step in inside {
            retake.playback.take(step.number);
            self.scribe.keep(step.number, step.step.id);
            self.files
                .as_mut()
                .map(|files| files.restore(&script, &step, &mut self.scribe))
                .transpose()?;
        }
        Ok(())
    }

    /// The value for the program, if an edit replaces the tool's result. `ran` is what it returned.
    fn edited_result(&mut self, key: u64, ran: Option<&Hook>) -> Option<Answer> {
        let rule = self.result_rule(self.tools.get(&key)?)?;
        let (Change::Result(text), edited) =
            (self.rules[rule].change.clone(), self.rules[rule].step.clone())
        else {
            return None;
        };
        let trace = self.retake.as_ref().map(|retake| &retake.playback.script.trace);
        let returned = edited
            .agent_side
            .output
            .filter(|_| edited.has(Label::Hooked) && !edited.is(attribute::RAISED));
        let was = trace.zip(returned).and_then(|(trace, body)| {
            Some((trace.value(body).ok()?, trace.text(edited.output).ok()?))
        });
        let was = was.or(ran.map(|hook| (parsed(hook.value.as_ref()), String::new())));
        let (json, same_kind) =
            edited_value(&text, was.as_ref().map(|(value, seen)| (value, seen.as_str())));
        let shape = edited
            .attributes
            .get(attribute::TYPE)
            .cloned()
            .or(ran.and_then(|hook| hook.shape.clone()))
            .filter(|_| same_kind);
        // The rule holds the step as it was first edited, and the tool may have run again since.
        let latest = self.tools.get(&key)?.recorded.as_ref().map_or(&edited, |tool| &tool.step);
        let writes = ran.map_or_else(|| writes_of(latest), |hook| hook.writes.clone());
        self.write_result_edit(key, rule);
        self.rules[rule].deliver();
        if let Some(Tool { step, .. }) = self.tools.get_mut(&key).filter(|tool| tool.own) {
            step.agent_side.output = self.scribe.bytes(json.as_bytes());
            step.attributes.retain(|key, _| key != attribute::TYPE && key != attribute::RAISED);
            step.attributes.extend(shape.clone().map(|shape| (attribute::TYPE.into(), shape)));
            set_writes(step, writes.as_deref());
        }
        // A tool that ran has made its changes itself.
        let writes = writes.filter(|_| ran.is_none());
        Some(Answer { value: raw(json), shape, writes, edited: true, ..Answer::default() })
    }

    fn end_tool(&mut self, key: u64, hook: &Hook) {
        let output =
            self.scribe.bytes(json_of(hook.error.as_ref().or(hook.value.as_ref())).as_bytes());
        let Some(Tool { step, since, .. }) = self.own_tool(key) else { return };
        (step.output, step.agent_side.output, step.status) = (output, output, Status::Ok);
        step.duration_ms = Some(since.elapsed().as_millis() as u64);
        step.attributes.remove(attribute::TYPE);
        step.attributes.extend(hook.shape.clone().map(|shape| (attribute::TYPE.into(), shape)));
        set_writes(step, hook.writes.as_deref());
        let marks = [
            (attribute::RAISED, hook.error.is_some()),
            (attribute::DELEGATED, hook.delegated),
            (attribute::UNRESTORABLE, hook.unrestorable),
        ];
        marks.into_iter().for_each(|(attribute, on)| step.mark(attribute, on));
        if hook.error.is_some() {
            let error = parsed(hook.error.as_ref());
            step.fail(one_line(
                &format!("{}: {}", error.str_at("type"), error.str_at("message")),
                500,
            ));
        }
    }

    pub(super) fn tool_end(&mut self, hook: &Hook) -> Answer {
        let key: Option<u64> = hook.step.as_ref().and_then(|key| key.parse().ok());
        if let Some(tool) = key.and_then(|key| self.tools.get_mut(&key)) {
            tool.runs_in_program = false;
        }
        // Its result may have reached the model already, if the agent gave up waiting.
        let Some((key, tool)) = key.and_then(|key| Some((key, self.tools.get(&key)?))) else {
            return Answer::default();
        };
        let recorded = tool
            .recorded
            .as_ref()
            .zip(self.retake.as_ref())
            .filter(|_| !tool.own && hook.error.is_none());
        let as_recorded = recorded.is_some_and(|(recorded, retake)| {
            recorded
                .step
                .agent_side
                .output
                .and_then(|body| retake.playback.script.trace.value(body).ok())
                == Some(parsed(hook.value.as_ref()))
                && parsed(writes_of(&recorded.step).as_ref()) == parsed(hook.writes.as_ref())
        });
        let is_news = tool.own || (tool.departures != self.departures && !as_recorded);
        let answer = hook.error.is_none().then(|| self.edited_result(key, Some(hook))).flatten();
        if answer.is_none() && is_news {
            self.end_tool(key, hook);
        }
        self.place_tool(key);
        let step = self.tools.get(&key).map(|tool| tool.step.clone());
        self.note_files(step.as_ref());
        // One with an id may yet be named by a reply that is still streaming.
        self.tools.retain(|other, tool| {
            *other != key
                || tool.caller.is_some()
                || (!tool.id.is_empty() && !self.flights.is_empty())
        });
        answer.unwrap_or_default()
    }
}
