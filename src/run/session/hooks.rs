//! The hook API, by which a program reports what the traffic does not show. See docs/hook-api.md.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Session;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::run::net::Served;
use crate::run::replay::script::Recorded;
use crate::trace::*;

/// JSON that is passed on as it was written, so that no number is altered.
pub type Raw = Box<RawValue>;

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Raw>, D::Error> {
    Raw::deserialize(deserializer).map(Some)
}

/// The fields of all hooks.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub agent: Option<String>,
    pub parent: Option<String>,
    pub call_id: Option<String>,
    pub arguments: Option<Raw>,
    pub step: Option<String>,
    /// A null is a value.
    #[serde(deserialize_with = "present")]
    pub value: Option<Raw>,
    #[serde(rename = "type")]
    pub shape: Option<String>,
    pub error: Option<Raw>,
    pub writes: Option<Raw>,
    pub unrestorable: bool,
    pub delegated: bool,
    pub relayed: bool,
    pub editable: bool,
    pub path: Option<PathBuf>,
}

#[derive(Serialize, Default)]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Raw>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub edited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Raw>,
}

pub fn json_of(raw: Option<&Raw>) -> &str {
    raw.map_or("null", |raw| raw.get())
}

pub fn parsed(raw: Option<&Raw>) -> Value {
    serde_json::from_str(json_of(raw)).unwrap_or_default()
}

impl Session {
    /// A request for Retake itself.
    pub(super) fn own_request(&mut self, path: &str, body: &[u8]) -> Result<Served> {
        let Some(name) = path.strip_prefix("/hook/") else {
            return Ok(Served::error(
                None,
                404,
                "this address is neither a hook nor behind a base URL that Retake set",
            ));
        };
        let hook: Hook = match serde_json::from_slice(&self.scribe.masker.mask(body)) {
            Ok(hook) => hook,
            Err(cause) => {
                return Ok(Served::error(
                    None,
                    400,
                    &format!("the hook's body is invalid: {cause}"),
                ));
            }
        };
        let answer = match name {
            "tool/start" | "state" | "event" if hook.name.is_empty() => {
                return Ok(Served::error(None, 400, "the hook needs a `name`"));
            }
            "tool/start" => self.tool_start(&hook)?,
            "tool/end" => self.tool_end(&hook),
            "state" => self.state(&hook),
            "event" => self.event(&hook),
            "file" => self.file_read(&hook),
            _ => {
                return Ok(Served::error(
                    None,
                    404,
                    "the hooks are tool/start, tool/end, state, event and file",
                ));
            }
        };
        let body = serde_json::to_vec(&answer).unwrap_or_default();
        Ok(self.unmasked(Served::new(200, "application/json", body.into())))
    }

    /// A step for a hook, placed under the tool or the agent that it names, or else the newest.
    pub(super) fn hooked_step(&self, kind: Kind, hook: &Hook) -> Step {
        let inside = hook
            .parent
            .as_ref()
            .and_then(|key| self.tools.get(&key.parse().ok()?))
            .map(|tool| &tool.step);
        let latest = self.tracker.latest(hook.agent.as_deref());
        let agent = hook
            .agent
            .as_ref()
            .or(inside.map(|tool| &tool.agent))
            .or(latest.map(|thread| &thread.agent));
        let mut step = Step::new(kind, &hook.name, agent.map_or(MAIN_AGENT, String::as_str));
        step.parent = inside.map(|tool| tool.id).or(latest
            .and_then(|thread| if kind == Kind::Tool { Some(thread.step) } else { thread.parent }));
        step.add(Label::Hooked);
        step
    }

    /// The recorded report that this one is, and whether its value is the same.
    fn recorded_report(&mut self, kind: Kind, hook: &Hook) -> Option<(Recorded, bool)> {
        let playback = &mut self.retake.as_mut()?.playback;
        let same = playback.find_hook(
            kind,
            &hook.name,
            hook.agent.as_deref(),
            &parsed(hook.value.as_ref()),
        );
        let next = playback
            .unused_hooks(kind, &hook.name)
            .find(|report| hook.agent.as_ref().is_none_or(|agent| report.step.agent == *agent));
        let found = same.map(|report| (report, true)).or(next.map(|report| (report, false)))?;
        playback.take(found.0.number);
        Some(found)
    }

    fn add_report(&mut self, mut step: Step, value: &str) {
        step.output = self.scribe.bytes(value.as_bytes());
        step.summary = one_line(value, SUMMARY_COLUMNS);
        self.scribe.add(&mut step);
    }

    fn state(&mut self, hook: &Hook) -> Answer {
        let mut step = self.hooked_step(Kind::State, hook);
        step.mark(attribute::EDITABLE, hook.editable);
        let given = json_of(hook.value.as_ref());
        let recorded = self.recorded_report(Kind::State, hook);
        step.replaces = recorded.as_ref().map(|(report, _)| report.step.origin());
        let rule = self
            .rules
            .iter_mut()
            .rfind(|rule| step.replaces.is_some_and(|origin| rule.is_at(origin)) && hook.editable);
        let edit = rule.and_then(|rule| {
            let Change::State(json) = rule.change.clone() else { return None };
            rule.deliver();
            Some((json, rule.own))
        });
        match (&edit, recorded) {
            (Some((json, true)), _) => {
                self.depart();
                step.add(Label::Edited);
                step.agent_side.output = self.scribe.bytes(given.as_bytes());
                self.add_report(step, json);
            }
            (_, Some((report, same))) if same || edit.is_some() || !self.is_free() => {
                self.scribe.keep(report.number, report.step.id)
            }
            _ => self.add_report(step, given),
        }
        Answer {
            value: edit.and_then(|(json, _)| RawValue::from_string(json).ok()),
            ..Answer::default()
        }
    }

    fn event(&mut self, hook: &Hook) -> Answer {
        let given = parsed(hook.value.as_ref());
        if hook.name == "warning" {
            self.scribe.warn(value_text(given.get("message").unwrap_or(&given)));
        }
        match self.recorded_report(Kind::Event, hook) {
            Some((report, same)) if same || !self.is_free() => {
                self.scribe.keep(report.number, report.step.id)
            }
            _ => self.add_report(self.hooked_step(Kind::Event, hook), json_of(hook.value.as_ref())),
        }
        Answer::default()
    }

    fn file_read(&mut self, hook: &Hook) -> Answer {
        let step = self.hooked_step(Kind::State, hook);
        if let Some((files, path)) = self.files.as_mut().zip(hook.path.as_ref()) {
            files.note_read(&mut self.scribe, path, &step.agent, step.parent);
        }
        Answer::default()
    }
}
