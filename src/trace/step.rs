//! A step: one thing that happened in a run. Its bodies are stored apart and read on demand.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Pass, Protocol, Usage, is_default};

macro_rules! writer_scoped_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(from = "u64", into = "u64")]
        pub struct $name {
            pub writer: u32,
            pub seq: u32,
        }

        impl From<u64> for $name {
            fn from(packed: u64) -> Self {
                Self { writer: (packed >> 32) as u32, seq: packed as u32 }
            }
        }

        impl From<$name> for u64 {
            fn from(id: $name) -> Self {
                u64::from(id.writer) << 32 | u64::from(id.seq)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}.{}", self.writer, self.seq)
            }
        }
    };
}

writer_scoped_id!(
    /// A step's identity in its trace. It never changes, unlike its number on a branch.
    StepId
);
writer_scoped_id!(
    /// A stored byte string: a request, a response or a JSON value.
    BodyId
);
writer_scoped_id!(
    /// A part of a body that is stored once, such as a message. Equal ids mean equal bytes.
    PieceId
);
writer_scoped_id!(BranchId);

impl BranchId {
    const EFFECTS: u32 = 1 << 31;

    /// The id under which a branch's effects are placed. They are steps that take no number.
    pub fn effects(self) -> Self {
        Self { seq: self.seq | Self::EFFECTS, ..self }
    }

    pub fn holds_effects(self) -> bool {
        self.seq & Self::EFFECTS != 0
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Model,
    Tool,
    User,
    State,
    #[default]
    #[serde(other)]
    Event,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tool => "tool",
            Self::User => "user",
            Self::State => "state",
            Self::Event => "event",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Error,
    /// Started, and no end was recorded: still running, or a tool call that got no result.
    Open,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Open => "open",
        }
    }
}

/// The HTTP side of a call, without credentials.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Http {
    pub method: String,
    /// The base URL that `path` was appended to.
    pub upstream: String,
    /// The path, with its query string.
    pub path: String,
    /// The headers that a repeat of the call needs, such as `anthropic-version`.
    #[serde(skip_serializing_if = "is_default")]
    pub request_headers: Vec<(String, String)>,
    /// The name of the header that carried a credential, if one did.
    #[serde(skip_serializing_if = "is_default")]
    pub credential: Option<String>,
    /// Eight hexadecimal digits, by which a fork finds the same key among the user's variables.
    #[serde(skip_serializing_if = "is_default")]
    pub credential_digest: Option<String>,
    /// `REGION/SERVICE`, if the request was signed for a service of AWS that runs models.
    #[serde(skip_serializing_if = "is_default")]
    pub aws_scope: Option<String>,
    /// The HTTP status, which is zero if no response arrived.
    pub status: u16,
    /// The headers that a client acts on, such as `content-type` and `retry-after`.
    pub response_headers: Vec<(String, String)>,
}

/// The agent's side of a step, where it differs from the model's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentSide {
    /// The request as the agent sent it, or the arguments that a hooked tool was given.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<BodyId>,
    /// The reply as the agent got it, or the value that a hooked tool returned to the program.
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<BodyId>,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<Box<Http>>,
}

/// | Kind | `name` | `input` | `output` |
/// |---|---|---|---|
/// | model | the model asked for | request, as the model saw it | response, as it sent it |
/// | tool | the tool | arguments (JSON) | result (JSON; a string if the model saw text) |
/// | user | `user` | | the text (a JSON string) |
/// | state | the variable or file | | its value (JSON) |
/// | event | what happened | request, if `http` is set | response, or details (JSON) |
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub id: StepId,
    pub kind: Kind,
    pub name: String,
    pub agent: String,
    /// The name of the conversation that it belongs to, if it belongs to one.
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: Option<String>,
    /// For a tool, the model call that asked for it. For a sub-agent's step, the step that
    /// started the sub-agent.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<StepId>,
    /// The model call whose history this one continues.
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<StepId>,
    /// In a fork, the step of the original run that this one stands in for.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: Option<StepId>,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// One short line for the timeline.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    /// Milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub first_token_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<BodyId>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<BodyId>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent_side: AgentSide,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<Box<Http>>,
    /// The model version that answered.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// What the call used besides `usage`.
    #[serde(skip_serializing_if = "is_default")]
    pub other_passes: Vec<Pass>,
    #[serde(skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<Label>,
    /// Facts that only some sources have. docs/format.md lists the keys that Retake writes.
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}

/// Whether a stored file lies outside the run's project. Only such a file has an absolute path.
pub fn is_outside_project(path: &str) -> bool {
    path.starts_with('/')
}

impl Step {
    pub fn new(kind: Kind, name: impl Into<String>, agent: impl Into<String>) -> Self {
        Self { kind, name: name.into(), agent: agent.into(), ..Self::default() }
    }

    /// The identity that a step keeps through forks.
    pub fn origin(&self) -> StepId {
        self.replaces.unwrap_or(self.id)
    }

    /// `input` as the agent gave it, before any edit or translation.
    pub fn agent_input(&self) -> Option<BodyId> {
        self.agent_side.input.or(self.input)
    }

    /// `output` as the agent had it.
    pub fn agent_output(&self) -> Option<BodyId> {
        self.agent_side.output.or(self.output)
    }

    pub fn agent_protocol(&self) -> Option<Protocol> {
        self.agent_side.protocol.or(self.protocol)
    }

    pub fn agent_http(&self) -> Option<&Http> {
        self.agent_side.http.as_deref().or(self.http.as_deref())
    }

    /// Whether both are steps of one agent in one conversation.
    pub fn has_same_agent(&self, other: &Self) -> bool {
        self.agent == other.agent && self.conversation == other.conversation
    }

    /// False only if both belong to a conversation, and not to the same.
    pub fn may_share_conversation(&self, other: &Self) -> bool {
        self.conversation
            .as_ref()
            .zip(other.conversation.as_ref())
            .is_none_or(|(own, other)| own == other)
    }

    pub fn has(&self, label: Label) -> bool {
        self.labels.contains(&label)
    }

    pub fn add(&mut self, label: Label) {
        if !self.has(label) {
            self.labels.push(label);
        }
    }

    /// The name under which the step's usage is priced.
    pub fn model(&self) -> &str {
        self.version.as_deref().unwrap_or(&self.name)
    }

    /// All the tokens that the step used, in and out.
    pub fn tokens(&self) -> u64 {
        self.usage.map_or(0, Usage::total).saturating_add(self.tokens_of_other_passes())
    }

    pub fn tokens_of_other_passes(&self) -> u64 {
        self.other_passes.iter().fold(0, |sum, pass| sum.saturating_add(pass.usage.total()))
    }

    /// The path of the file that a state step holds.
    pub fn file(&self) -> Option<&str> {
        if self.kind == Kind::State { self.name.strip_prefix(FILE_PREFIX) } else { None }
    }

    /// The path of the file, if this effect holds a version of it that was committed or staged.
    pub fn blob_of(&self) -> Option<&str> {
        self.attributes.get(attribute::BLOB_OF).map(String::as_str)
    }

    /// Whether the step is an effect that holds a request which came in to a service.
    pub fn is_inbound(&self) -> bool {
        self.http.is_some() && self.is(attribute::INBOUND)
    }

    pub fn is(&self, attribute: &str) -> bool {
        self.attributes.contains_key(attribute)
    }

    /// What a frozen call of this hooked tool could not give back to the program, in words.
    pub fn unrestorable_part(&self) -> Option<&'static str> {
        if self.is(attribute::UNRESTORABLE) {
            return Some("what it returned");
        }
        self.lost_change()
    }

    /// As `unrestorable_part`, for a call whose result is not needed.
    pub fn lost_change(&self) -> Option<&'static str> {
        let writes: serde_json::Value =
            serde_json::from_str(self.attributes.get(attribute::WRITES)?).ok()?;
        writes["lost"].get(0).map(|_| "a change that it made to the program's state")
    }

    pub fn mark(&mut self, attribute: &str, on: bool) {
        if on {
            self.attributes.insert(attribute.into(), "true".into());
        } else {
            self.attributes.remove(attribute);
        }
    }

    /// A step of a fork that takes this one's place, and is so far the same.
    pub fn stand_in(&self) -> Self {
        let labels = self
            .labels
            .iter()
            .copied()
            .filter(|label| matches!(label, Label::Hooked | Label::Masked | Label::Translated))
            .collect();
        Self {
            replaces: Some(self.origin()),
            labels,
            usage: None,
            other_passes: Vec::new(),
            started: None,
            duration_ms: None,
            first_token_ms: None,
            ..self.clone()
        }
    }

    /// From when until when the step ran, in Unix milliseconds.
    pub fn time_span(&self) -> Option<Range<i64>> {
        let (start, duration) = self.started.zip(self.duration_ms)?;
        Some(start..start.saturating_add_unsigned(duration))
    }

    pub fn fail(&mut self, error: impl Into<String>) {
        self.status = Status::Error;
        self.error = Some(error.into());
    }
}

/// The keys of `Step::attributes` and `Branch::attributes` that a run writes.
pub mod attribute {
    /// How the SDK restores a hooked tool's value.
    pub const TYPE: &str = "type";
    /// The hooked tool raised, and `agent_side.output` describes the error.
    pub const RAISED: &str = "raised";
    /// The hooked tool calls a model itself.
    pub const DELEGATED: &str = "delegated";
    /// Only the text of the hooked tool's value is kept.
    pub const UNRESTORABLE: &str = "unrestorable";
    /// What the hooked tool changed in state that it was handed, as its SDK's JSON.
    pub const WRITES: &str = "writes";
    /// The program's own hook reported the tool, and its call then went through `mcp-wrap`.
    pub const RELAYED: &str = "relayed";
    /// The program takes this state's value back.
    pub const EDITABLE: &str = "editable";
    /// The file may be run.
    pub const EXECUTABLE: &str = "executable";
    /// The effect holds a file as it was when the run started.
    pub const AT_START: &str = "at-start";
    /// The id of the object of git's that the effect holds.
    pub const OBJECT: &str = "object";
    /// That object's type, as git names it.
    pub const OBJECT_TYPE: &str = "object-type";
    /// The path of the file of which that object is a version.
    pub const BLOB_OF: &str = "blob-of";
    /// The client left a model call before its end, or another request before anything came.
    pub const GIVEN_UP: &str = "given-up";
    /// The agent gave the model call up by choice, and not because it was kept waiting.
    pub const CANCELLED: &str = "cancelled";
    /// The effect is a connection whose bytes were not read. Its name is the other end.
    pub const CONNECTION: &str = "connection";
    /// The effect is an OAuth refresh that left its token valid, at the server that it names.
    pub const LASTING_TOKEN: &str = "lasting_token";
    /// What the provider refused of a swapped call, and how its request was changed.
    pub const ADAPTED: &str = "adapted";
    /// The effect is a request that came in to a service. This is its number, in order of arrival.
    pub const INBOUND: &str = "inbound";
    /// The earlier inbound requests that gave this one an id or a token. Each line has a number, or
    /// `*` for all, and the conversation that the request is stored with.
    pub const NEEDS: &str = "needs";
    /// The conversations of an inbound request that served several, a line each.
    pub const SERVES: &str = "serves";
    /// Why the conversation of a model call that opens a history is in `Doubt`.
    pub const DOUBT: &str = "doubt";
    /// The service went on calling a model for the inbound request after it had answered it.
    pub const WORKS_ON: &str = "works-on";
    /// The changes to files that were stored until this time give a whole state of the service,
    /// from before the inbound request.
    pub const FILES_AT: &str = "files-at";
    /// Other requests may have changed that state before this one came.
    pub const FILES_BEHIND: &str = "files-behind";
    /// A service's files changed while the hooked tool ran.
    pub const CHANGED_FILES: &str = "changed-files";
    /// On a branch: when its program, which is a service, took its first request.
    pub const SERVING_SINCE: &str = "serving-since";
    /// On a branch: a history has nothing in common with the rest of its unnamed conversation.
    pub const LOOSE_HISTORY: &str = "loose-history";
    /// On a branch: its program ran tests, each of which is a conversation.
    pub const TESTS: &str = "tests";
    /// On a fork of a service or of a test file: the one conversation that was run again.
    pub const RERUN_OF: &str = "rerun-of";
    /// On a branch: the model version that answered, where the recording has another.
    pub const OTHER_VERSION: &str = "other-version";
    /// On a branch: how many seconds east of UTC its machine was, by which its clocks are read.
    pub const UTC_OFFSET: &str = "utc-offset";
    /// On a recording: the files outside its project that changed and are not kept, encrypted.
    pub const UNRECORDED: &str = "unrecorded";
    /// On a log's branch: the commit at which its session started, perhaps shortened.
    pub const COMMIT: &str = "commit";
    /// On a log's branch: the git branch on which its session started.
    pub const GIT_BRANCH: &str = "git-branch";
    /// On a log's branch: the paths that were not committed at its start, a line each.
    pub const UNCOMMITTED: &str = "uncommitted";
    /// On a branch: the program of the coding agent that it was resumed in.
    pub const RESUMED: &str = "resumed";
    /// On a resumed branch: the folder in which its agent worked.
    pub const WORKTREE: &str = "worktree";
    /// On a branch: it is a copy of only this conversation, out of a run that had others.
    pub const ONLY_CONVERSATION: &str = "only-conversation";
    /// On such a copy: how many earlier unnamed conversations opened with the same request.
    pub const SAME_OPENINGS: &str = "same-openings";
    /// On a hooked tool that no recorded reply called: the id of a model's call that its hook gave.
    pub const UNSEEN_CALL: &str = "unseen-call";
}

/// How the name of a state step that holds a file starts.
pub const FILE_PREFIX: &str = "file:";
/// The name of the root agent, unless a hook or a log gives one.
pub const MAIN_AGENT: &str = "main";
/// The agent of the calls that a coding agent makes for itself, such as for a title.
pub const HELPER_AGENT: &str = "main/helper-calls";
/// The name of a model step whose log does not give one.
pub const UNKNOWN_MODEL: &str = "unknown";
/// The width of `Step::summary`.
pub const SUMMARY_COLUMNS: usize = 72;

/// Something a reader should know about how a step came to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    /// An edit changed the step.
    Edited,
    /// A fork made a live call for the step.
    Live,
    /// Retake wrote the request itself, in `model` mode.
    Driven,
    /// The step repeats a call that failed.
    Retry,
    /// The request matched the recording only after normalising or blanking.
    Inexact,
    /// Values that drifted were set back to their recorded values.
    Pinned,
    /// The request was translated for another provider.
    Translated,
    /// The request was changed, because its provider had refused a parameter.
    Adapted,
    /// Another model version answered than in the recording.
    OtherVersion,
    /// A hook inside the agent saw the step.
    Hooked,
    /// The result came from the recording, and the tool did not run.
    Frozen,
    /// The model saw the edit, but the program did not.
    WireOnly,
    /// Secrets in its bodies are replaced with placeholders.
    Masked,
    /// A rerun held the request, and it was never sent.
    Held,
    /// Written by a later version of Retake.
    #[serde(other)]
    Unknown,
}

impl Label {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Edited => "edited",
            Self::Live => "live",
            Self::Driven => "sent by Retake",
            Self::Retry => "retry",
            Self::Inexact => "matched with clocks or ids ignored",
            Self::Pinned => "changed values set back as recorded",
            Self::Translated => "translated for another provider",
            Self::Adapted => "changed after a refusal",
            Self::OtherVersion => "another model version",
            Self::Hooked => "seen inside the program",
            Self::Frozen => "not run: result from the recording",
            Self::WireOnly => "the model saw the edit, the program did not",
            Self::Masked => "secrets masked",
            Self::Held => "held, not sent",
            Self::Unknown => "unknown label",
        }
    }
}
