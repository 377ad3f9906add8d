//! Codex rollouts. They list items and not replies: a reply ends where the token total changes.

use std::path::Path;

use serde_json::{Value, json};

use super::{Format, Importer, Reader, boxed};
use crate::import::build::{At, Conversation, Sink, Times};
use crate::import::read::{self, take, take_text};
use crate::protocol::json::Fields;
use crate::trace::{Message, Reply, Role, attribute, results_of};

pub const FORMAT: Format =
    Format { name: "codex", recognises, reader: Reader::Stream(boxed::<Codex>) };

/// A command's exit code is within this many bytes of the start of its output, or at its end.
const OUTPUT_HEADER: usize = 512;

fn recognises(record: &Value) -> bool {
    let kinds = ["session_meta", "response_item", "turn_context", "event_msg", "compacted"];
    kinds.contains(&record.str_at("type")) && record["payload"].is_object()
        || is_early_header(record)
        || record["record_type"] == "state"
}

/// Before version 0.32, a header was followed by bare items.
fn is_early_header(record: &Value) -> bool {
    let fields = record.as_object().map_or(0, serde_json::Map::len);
    let identified = record["id"].is_string() && record["timestamp"].is_string();
    identified && record.get("instructions").is_some() && fields <= 4
}

#[derive(Default)]
struct Codex {
    /// The session's id, once it has begun.
    session: Option<String>,
    conversation: Conversation,
    /// How things stood before each of the user's turns, and what was said.
    turns: Vec<(Conversation, Option<At>, Message)>,
    total: Value,
    /// The last reply has no token count yet, and the user has not spoken since.
    replying: bool,
    /// A result has come since its last item.
    answered: bool,
}

impl Importer for Codex {
    fn restart(&mut self, _file: &Path) {
        self.session = None;
    }

    fn record(&mut self, sink: &mut Sink, mut record: Value) -> bool {
        let time = sink.clock.time(&record["timestamp"]);
        let (kind, mut payload) = if record["payload"].is_object() {
            (record.pull_text("type"), record.pull("payload"))
        } else if is_early_header(&record) {
            ("session_meta".into(), record)
        } else if read::is_message(&record) {
            ("response_item".into(), record)
        } else {
            return record["record_type"].is_string() || record.get("payload").is_some();
        };
        let id = if kind == "session_meta" { payload.str_at("id") } else { "" };
        let other = |open: &String| !id.is_empty() && open != id && sink.episode_steps() > 0;
        if self.session.as_ref().is_none_or(other) {
            sink.begin(id);
            let conversation = Conversation::main().without_preamble();
            *self = Self { session: Some(id.into()), conversation, ..Self::default() };
        }
        match kind.as_str() {
            "session_meta" => self.header(sink, payload),
            "turn_context" => {
                self.conversation.set_model(payload.str_at("model"));
                let settings = json!({"reasoning_effort": payload["effort"]});
                self.conversation.set_params(sink, &read::params(&settings));
            }
            "response_item" => self.item(sink, payload, time),
            "event_msg" => self.event(sink, payload, time),
            "compacted" => {
                let summary = payload.pull("message");
                self.conversation.compact(sink, &summary, time);
                let history = payload.pull_list("replacement_history");
                if history.iter().any(|item| item["type"] == "compaction") {
                    self.conversation.lacks("the compaction's summary, which is encrypted");
                }
                let mut kept: Vec<_> = history.into_iter().map(read::message).collect();
                if kept.is_empty() {
                    kept.extend(self.turns.iter().map(|(.., said)| said.clone()));
                    kept.extend(read::messages(summary, Role::User));
                }
                kept.iter().for_each(|message| self.conversation.remember(sink, message));
                self.replying = false;
            }
            _ => {}
        }
        true
    }
}

impl Codex {
    fn header(&mut self, sink: &mut Sink, mut header: Value) {
        for (key, field) in [("session", "id"), ("folder", "cwd"), ("version", "cli_version")] {
            sink.attribute(key, &header[field]);
        }
        sink.first_attribute(attribute::COMMIT, &header["git"]["commit_hash"]);
        sink.first_attribute(attribute::GIT_BRANCH, &header["git"]["branch"]);
        let system = header["base_instructions"]["text"].as_str();
        self.conversation.set_system(sink, system.unwrap_or(header.str_at("base_instructions")));
        self.conversation.set_tools(sink, &read::tools(header.pull("dynamic_tools")));
    }

    fn item(&mut self, sink: &mut Sink, item: Value, time: Option<i64>) {
        if !read::is_message(&item) {
            return;
        }
        let message = read::message(item);
        match message.role {
            Role::Assistant => {
                let reply = Reply { parts: message.parts, ..Reply::default() };
                // A quick tool can answer while its reply is still making calls.
                let may_go_on = reply.calls().next().is_some() && !self.total.is_null();
                if self.replying && (!self.answered || may_go_on) {
                    self.conversation.amend(sink, reply, time);
                } else {
                    self.conversation.reply(sink, reply, Times::until(time));
                }
                (self.replying, self.answered) = (true, false);
            }
            Role::Tool => {
                let failed = results_of(&message.parts).find_map(|result| {
                    Some((self.conversation.running(&result.id)?, exit_code(&result.text)?))
                });
                self.conversation.hear(sink, &message, time);
                if let Some((step, code)) = failed {
                    sink.exited(step, code);
                }
                self.answered = true;
            }
            Role::User | Role::System => {
                let (before, tip) = (self.conversation.clone(), sink.tip());
                self.conversation.hear(sink, &message, time);
                if sink.tip() != tip {
                    self.turns.push((before, tip, Message::plain(Role::User, message.text())));
                    self.replying = false;
                }
            }
        }
    }

    fn event(&mut self, sink: &mut Sink, mut event: Value, time: Option<i64>) {
        match event.pull_text("type").as_str() {
            "token_count" => {
                let mut counts = event.pull("info");
                let total = counts.pull("total_token_usage");
                if read::usage(&total).is_none() || total == self.total {
                    return;
                }
                self.total = total;
                let usage = read::usage(&counts["last_token_usage"]);
                let counted = Reply { usage, ..Reply::default() };
                if std::mem::take(&mut self.replying) {
                    self.conversation.amend(sink, counted, None);
                } else {
                    self.conversation.reply(sink, counted, Times::until(time));
                }
            }
            "thread_rolled_back" => {
                let kept = self.turns.len().saturating_sub(event.count("/num_turns") as usize);
                if let Some((before, tip, _)) = self.turns.drain(kept..).next() {
                    (self.conversation, self.replying) = (before, false);
                    sink.rewind(tip);
                }
            }
            "turn_aborted" => {
                self.conversation.event(sink, "interrupted", &take(&mut event, &["reason"]), time);
                self.replying = false;
            }
            "error" | "stream_error" => {
                self.conversation.failure(
                    sink,
                    "error",
                    &take_text(&mut event, &["message"]),
                    time,
                );
            }
            _ => {}
        }
    }
}

fn exit_code(output: &str) -> Option<i64> {
    let head = &output[..output.floor_char_boundary(OUTPUT_HEADER)];
    let code = if head.starts_with("{\"output\":") {
        let tail =
            &output[output.floor_char_boundary(output.len().saturating_sub(OUTPUT_HEADER))..];
        tail.rsplit_once("\"exit_code\":")?.1.split([',', '}']).next()?
    } else {
        let mut header = head.lines().take_while(|line| *line != "Output:");
        let labels = ["Process exited with code ", "Exit code: "];
        header.find_map(|line| labels.iter().find_map(|label| line.strip_prefix(label)))?
    };
    code.trim().parse().ok()
}
