//! Claude Code's transcripts and its `stream-json` output.

use std::path::Path;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{Format, Importer, Reader, boxed, claude_files};
use crate::import::build::{At, Conversation, EARLIER_MESSAGES, Sink, Times};
use crate::import::read::{self, take_text};
use crate::protocol::json::Fields;
use crate::trace::{MAIN_AGENT, Part, Role, attribute, results_of};

pub const FORMAT: Format =
    Format { name: "claude-code", recognises, reader: Reader::Stream(boxed::<ClaudeCode>) };

fn recognises(record: &Value) -> bool {
    let placed = record.get("parentUuid").is_some() || !session(record).is_empty();
    match record.str_at("type") {
        "user" | "assistant" => record["message"].get("content").is_some(),
        "system" => placed && record["subtype"].is_string(),
        _ => false,
    }
}

fn session(record: &Value) -> &str {
    record["sessionId"].as_str().unwrap_or(record.str_at("session_id"))
}

/// The main agent or a sub-agent.
#[derive(Clone)]
struct Thread {
    conversation: Conversation,
    /// Changes with each prompt and each reply.
    turn: usize,
}

/// Where things stood after a record, for a prompt that goes back to it.
#[derive(Clone)]
struct Mark {
    thread: usize,
    state: Rc<Thread>,
    tip: Option<At>,
}

/// A call that starts a sub-agent.
struct Launch {
    step: At,
    id: String,
    prompt: String,
    agent: String,
}

#[derive(Default)]
struct Session {
    id: String,
    /// The first is the main agent.
    threads: Vec<Thread>,
    thread_ids: HashMap<String, usize>,
    agent_counts: HashMap<String, usize>,
    marks: HashMap<String, Mark>,
    launches: Vec<Launch>,
    replies: HashMap<String, At>,
    calls: HashSet<(String, String)>,
    turns: usize,
}

#[derive(Default)]
struct ClaudeCode {
    session: Option<Session>,
    new_file: bool,
    in_agent_file: bool,
    /// The files of sub-agents, by session. Each waits for its place in the transcript.
    waiting: HashMap<String, Vec<Vec<Value>>>,
    title: Value,
}

impl Importer for ClaudeCode {
    fn restart(&mut self, file: &Path) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (self.new_file, self.in_agent_file) = (true, name.starts_with("agent-"));
    }

    fn record(&mut self, sink: &mut Sink, mut record: Value) -> bool {
        let speaks = matches!(record.str_at("type"), "user" | "assistant");
        if !record["type"].is_string() || speaks && !recognises(&record) {
            return false;
        }
        if matches!(record.str_at("type"), "summary" | "custom-title" | "ai-title") {
            self.title = read::take(&mut record, &["customTitle", "aiTitle", "summary"]);
        } else if self.in_agent_file {
            let files = self.waiting.entry(session(&record).into()).or_default();
            match files.last_mut().filter(|_| !std::mem::take(&mut self.new_file)) {
                Some(records) => records.push(record),
                None => files.push(vec![record]),
            }
            self.new_file = false;
        } else if speaks || !session(&record).is_empty() {
            self.enter_session(sink, &record);
            if let Some(now) = sink.clock.time(&record["timestamp"]) {
                self.play_agents(sink, now);
            }
            if let Some(session) = &mut self.session {
                session.record(sink, record);
            }
        }
        true
    }

    fn pause(&mut self, sink: &mut Sink) {
        if self.in_agent_file {
            self.end(sink);
            (self.in_agent_file, self.new_file) = (false, false);
        }
    }

    fn end(&mut self, sink: &mut Sink) {
        self.play_agents(sink, i64::MAX);
        while let Some(id) = self.waiting.keys().min().cloned() {
            self.begin(sink, &id);
            self.play_agents(sink, i64::MAX);
        }
    }
}

impl ClaudeCode {
    /// A resumed session changes its id within one chain, and stays one episode.
    fn enter_session(&mut self, sink: &mut Sink, record: &Value) {
        let (id, new_file) = (session(record), std::mem::take(&mut self.new_file));
        let in_chain = record["parentUuid"].is_string() || record["logicalParentUuid"].is_string();
        match &mut self.session {
            Some(open) if !new_file && (open.id == id || id.is_empty()) => {}
            Some(open) if !new_file && in_chain => open.id = id.into(),
            _ => {
                self.play_agents(sink, i64::MAX);
                self.begin(sink, id);
            }
        }
        sink.attribute("title", &self.title.take());
        sink.first_attribute(attribute::GIT_BRANCH, &record["gitBranch"]);
        claude_files::note_git_status(sink, record);
        if self.session.as_ref().is_some_and(|session| session.turns == 0) {
            sink.attribute("folder", &record["cwd"]);
            sink.attribute(
                "version",
                record.get("version").unwrap_or(&record["claude_code_version"]),
            );
        }
    }

    fn begin(&mut self, sink: &mut Sink, id: &str) {
        sink.begin(&id[..id.floor_char_boundary(8)]);
        sink.attribute("session", &id.into());
        self.session = Some(Session { id: id.into(), ..Session::default() });
    }

    /// Adds the sub-agents that had started by `now`.
    fn play_agents(&mut self, sink: &mut Sink, now: i64) {
        let Some(session) = &mut self.session else { return };
        let Some(mut files) = self.waiting.remove(&session.id) else { return };
        let mut start = |records: &Vec<Value>| sink.clock.time(&records.first()?["timestamp"]);
        files.sort_by_cached_key(&mut start);
        let later = files.split_off(files.partition_point(|file| start(file) <= Some(now)));
        files.into_iter().flatten().for_each(|record| session.record(sink, record));
        if !later.is_empty() {
            self.waiting.insert(session.id.clone(), later);
        }
    }
}

impl Session {
    fn record(&mut self, sink: &mut Sink, mut record: Value) {
        let uuid = record.pull_text("uuid");
        if self.marks.contains_key(&uuid) {
            return;
        }
        let parent = self.marks.get(record.str_at("parentUuid")).cloned();
        let kind = record.pull_text("type");
        let index = self.thread_of(&record, parent.as_ref());
        let time = sink.clock.time(&record["timestamp"]);
        match kind.as_str() {
            "assistant" => self.assistant(sink, index, &mut record, time),
            "user" => self.user(sink, index, &mut record, parent.as_ref(), time),
            _ => notice(sink, &mut self.threads[index].conversation, &kind, &mut record, time),
        }
        let thread = &self.threads[index];
        // A mere link in the chain stands where its parent stood.
        let is_link = !matches!(kind.as_str(), "assistant" | "user");
        let earlier = parent.filter(|parent| is_link && parent.state.turn != thread.turn);
        let here = || Mark { thread: index, state: thread.clone().into(), tip: sink.tip() };
        if !uuid.is_empty() {
            self.marks.insert(uuid, earlier.unwrap_or_else(here));
        }
    }

    fn thread_of(&mut self, record: &Value, parent: Option<&Mark>) -> usize {
        let call = record.str_at("parent_tool_use_id");
        let key = record["agentId"].as_str().unwrap_or(call);
        let is_side = record["isSidechain"] == true || !call.is_empty();
        let by_chain = parent.map(|parent| parent.thread).filter(|thread| *thread > 0);
        let known = self.thread_ids.get(key).copied().or(by_chain.filter(|_| key.is_empty()));
        let goes_on =
            !is_side || key.is_empty() && parent.is_some() && self.agent_counts.is_empty();
        if let Some(index) = known.filter(|_| is_side).or(goes_on.then_some(0))
            && index < self.threads.len()
        {
            return index;
        }
        let (mut conversation, compacts) = (Conversation::main(), key.starts_with("acompact"));
        if !self.threads.is_empty() {
            let prompt = read::message(record["message"].clone()).text();
            let started = |launch: &Launch| launch.id == call || launch.prompt == prompt;
            let launch = self.launches.iter().position(started).map(|at| self.launches.remove(at));
            let unasked = if compacts { "compact" } else { "agent" };
            let (mut agent, step) = launch
                .map_or((format!("{MAIN_AGENT}/{unasked}"), None), |it| (it.agent, Some(it.step)));
            let count = self.agent_counts.entry(agent.clone()).or_default();
            *count += 1;
            if *count > 1 {
                agent = format!("{agent}-{count}");
            }
            conversation = Conversation::new(agent, step);
        }
        if record["parentUuid"].is_string() || compacts {
            conversation.lacks(EARLIER_MESSAGES);
        }
        if !key.is_empty() {
            self.thread_ids.insert(key.into(), self.threads.len());
        }
        self.threads.push(Thread { conversation: conversation.without_preamble(), turn: 0 });
        self.threads.len() - 1
    }

    fn next_turn(&mut self, index: usize) {
        self.turns += 1;
        self.threads[index].turn = self.turns;
    }

    fn user(
        &mut self,
        sink: &mut Sink,
        index: usize,
        record: &mut Value,
        parent: Option<&Mark>,
        time: Option<i64>,
    ) {
        let message = read::message(record.pull("message"));
        let injected =
            ["isMeta", "isCompactSummary", "isSynthetic"].iter().any(|k| record[k] == true);
        if injected && message.role != Role::Tool {
            return self.threads[index].conversation.remember(sink, &message);
        }
        if !message.parts.iter().any(|part| matches!(part, Part::ToolResult(_))) {
            let main = &mut self.threads[0];
            let restarts = record.get("parentUuid") == Some(&Value::Null) && main.turn > 0;
            match parent.filter(|mark| mark.thread == 0 && mark.state.turn != main.turn) {
                _ if index > 0 => {}
                Some(mark) => {
                    *main = Thread::clone(&mark.state);
                    sink.rewind(mark.tip);
                }
                None if restarts => {
                    main.conversation = Conversation::main().without_preamble();
                    sink.rewind(None);
                }
                None => {}
            }
            self.next_turn(index);
        }
        let conversation = &mut self.threads[index].conversation;
        if let Some(tool) = results_of(&message.parts).find_map(|it| conversation.running(&it.id)) {
            claude_files::keep_original(sink, tool, &record["toolUseResult"]);
        }
        conversation.hear(sink, &message, time);
    }

    fn assistant(&mut self, sink: &mut Sink, index: usize, record: &mut Value, time: Option<i64>) {
        let mut message = record.pull("message");
        message.put("role", "assistant");
        let mut reply = read::reply(message);
        let conversation = &mut self.threads[index].conversation;
        if reply.model.as_deref() == Some("<synthetic>") {
            if record["isApiErrorMessage"] == true || read::is_set(&record["error"]) {
                conversation.failure(sink, "API error", &reply.text(), time);
            }
            return;
        }
        let id = reply.id.clone().unwrap_or_else(|| record.pull_text("requestId"));
        reply.parts.retain(|part| match part {
            Part::ToolCall(call) => self.calls.insert((id.clone(), call.id.clone())),
            _ => true,
        });
        let calls: Vec<_> = reply.calls().cloned().collect();
        match self.replies.get(&id).filter(|_| !id.is_empty()) {
            Some(&call) => {
                reply.usage = reply.usage.filter(|_| conversation.last_call() == Some(call));
                conversation.amend(sink, reply, time);
            }
            None => {
                conversation.set_model(reply.model.as_deref().unwrap_or_default());
                self.replies.insert(id, conversation.reply(sink, reply, Times::until(time)));
                self.next_turn(index);
            }
        }
        let conversation = &self.threads[index].conversation;
        for call in calls.into_iter().filter(|call| matches!(&*call.name, "Task" | "Agent")) {
            let (Some(step), mut task) = (conversation.running(&call.id), call.parsed()) else {
                continue;
            };
            let kind = task["subagent_type"].as_str().unwrap_or("agent");
            let agent = format!("{}/{kind}", conversation.agent);
            self.launches.push(Launch {
                step,
                id: call.id,
                prompt: task.pull_text("prompt"),
                agent,
            });
        }
    }
}

/// The records that are not messages.
fn notice(
    sink: &mut Sink,
    conversation: &mut Conversation,
    kind: &str,
    record: &mut Value,
    time: Option<i64>,
) {
    match (kind, record.pull_text("subtype").as_str()) {
        ("system", "compact_boundary") => {
            let details = read::take(record, &["compactMetadata", "compact_metadata"]);
            conversation.compact(sink, &details, time);
        }
        ("system", "api_error" | "api_retry") => {
            conversation.failure(
                sink,
                "API error",
                &take_text(record, &["error", "content"]),
                time,
            );
        }
        ("attachment", _) if record["attachment"]["type"] == "queued_command" => {
            let prompts = read::messages(record.pull("attachment").pull("prompt"), Role::User);
            prompts.iter().for_each(|prompt| conversation.hear(sink, prompt, time));
        }
        ("result", outcome) => {
            sink.attribute("result", &outcome.into());
            if record["is_error"] == true || outcome.starts_with("error") {
                let why = format!("{outcome} {}", take_text(record, &["result", "errors"]));
                conversation.failure(sink, "result", why.trim(), time);
            }
        }
        _ => {}
    }
}
