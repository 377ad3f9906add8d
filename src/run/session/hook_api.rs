//! The messages of the hook API, as docs/hook-api.md gives them.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::run::coding::hook::{self, Question, Ruling};
use crate::run::net::{Received, Served};
use crate::run::service::InboundRequest;
use crate::trace::is_default;

/// JSON that is passed on as it was written, so that no number is altered.
pub type Json = Box<RawValue>;

/// The text of a value that may have been left out, which means the same as a null.
pub fn json_text(json: Option<&Json>) -> &str {
    json.map_or("null", |json| json.get())
}

/// Where in the program a hook comes from. Any hook may say it.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Origin {
    pub agent: Option<String>,
    pub conversation: Option<String>,
    /// The `step` of the running tool that the code is inside.
    pub parent: Option<String>,
    /// The inbound request that the code is serving.
    pub inbound: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ToolStart {
    pub name: String,
    pub arguments: Option<Json>,
    pub call_id: Option<String>,
    pub relayed: bool,
    pub missed: Vec<String>,
    pub catches_up: bool,
    /// The relay's server is not a process of the run.
    pub remote: bool,
    /// The program can tell whether recorded `writes` fit its state, so it may be asked.
    pub checks: bool,
}

/// The program's answer to `Decision::Check`.
#[derive(Deserialize)]
pub struct ToolCheck {
    pub step: String,
    pub fits: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ToolEnd {
    pub step: Option<String>,
    pub value: Option<Json>,
    #[serde(rename = "type")]
    pub value_type: Option<String>,
    pub error: Option<Json>,
    pub writes: Option<Json>,
    pub unrestorable: bool,
    pub delegated: bool,
    /// The tool passed its call on to an MCP server.
    pub relayed: bool,
}

impl ToolEnd {
    /// What the tool raised, or else what it returned.
    pub fn outcome(&self) -> &str {
        json_text(self.error.as_ref().or(self.value.as_ref()))
    }
}

/// A state or an event.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Report {
    pub name: String,
    pub value: Option<Json>,
    pub editable: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct FileReport {
    pub path: Option<PathBuf>,
}

/// The tests that a program is about to run.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Tests {
    pub names: Vec<String>,
}

#[derive(Deserialize, Default)]
#[serde(try_from = "String")]
pub struct Base64(pub Bytes);

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(BASE64_STANDARD.decode(text)?.into()))
    }
}

fn in_lower_case(headers: Vec<(String, String)>) -> Vec<(String, String)> {
    headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}

#[derive(Deserialize)]
pub struct InboundStart {
    method: String,
    path: String,
    #[serde(default)]
    headers: Vec<(String, String)>,
    port: Option<u16>,
    body: Option<Base64>,
}

impl InboundStart {
    pub fn into_request(self) -> InboundRequest {
        InboundRequest {
            method: self.method.to_uppercase(),
            path: self.path,
            headers: in_lower_case(self.headers),
            port: self.port.unwrap_or(0),
            body: self.body.map(|body| body.0),
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct InboundEnd {
    pub inbound: String,
    status: u16,
    headers: Vec<(String, String)>,
    body: Base64,
    pub request_body: Option<Base64>,
    given_up: bool,
}

impl InboundEnd {
    pub fn into_response(self) -> Received {
        Received {
            status: self.status,
            headers: in_lower_case(self.headers),
            body: self.body.0,
            was_given_up: self.given_up,
            ..Received::default()
        }
    }
}

/// The answer to `inbound/start`.
#[derive(Serialize, Default)]
pub struct Ticket {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inbound: Option<String>,
    pub report: bool,
}

pub enum Hook {
    InboundStart(InboundStart),
    InboundEnd(InboundEnd),
    Tests(Tests),
    ToolStart(ToolStart),
    ToolCheck(ToolCheck),
    ToolEnd(ToolEnd),
    State(Report),
    Event(Report),
    FileRead(FileReport),
    FileWrite(FileReport),
    BuiltInTool(Question),
}

impl Hook {
    /// Whether the hook at `path` has bodies in base64, which are masked once they are decoded.
    pub fn carries_bytes(path: &str) -> bool {
        path.starts_with("/hook/inbound/")
    }

    /// Reads a request to `path`. The error is the answer for the client.
    pub fn read(path: &str, body: &[u8]) -> Result<(Self, Origin), Served> {
        let refuse = |status, why: &str| Served::error(None, status, why);
        let Some(name) = path.strip_prefix("/hook/") else {
            return Err(refuse(
                404,
                "this address is neither a hook nor behind a base URL that Retake set",
            ));
        };
        let hook = match name {
            "tool/start" => serde_json::from_slice(body).map(Self::ToolStart),
            "tool/check" => serde_json::from_slice(body).map(Self::ToolCheck),
            "tool/end" => serde_json::from_slice(body).map(Self::ToolEnd),
            "state" => serde_json::from_slice(body).map(Self::State),
            "event" => serde_json::from_slice(body).map(Self::Event),
            "file" => serde_json::from_slice(body).map(Self::FileRead),
            "write" => serde_json::from_slice(body).map(Self::FileWrite),
            "tests" => serde_json::from_slice(body).map(Self::Tests),
            "inbound/start" => serde_json::from_slice(body).map(Self::InboundStart),
            "inbound/end" => serde_json::from_slice(body).map(Self::InboundEnd),
            hook::NAME => serde_json::from_slice(body).map(Self::BuiltInTool),
            _ => {
                return Err(refuse(
                    404,
                    "the hooks are tool/start, tool/check, tool/end, state, event, file, tests, inbound/start and inbound/end",
                ));
            }
        };
        let invalid = |cause| refuse(400, &format!("the hook's body is invalid: {cause}"));
        let hook = hook.map_err(invalid)?;
        if let Self::ToolStart(ToolStart { name, .. })
        | Self::State(Report { name, .. })
        | Self::Event(Report { name, .. }) = &hook
            && name.is_empty()
        {
            return Err(refuse(400, "the hook needs a `name`"));
        }
        Ok((hook, serde_json::from_slice(body).map_err(invalid)?))
    }
}

/// A value for the program to use in place of its own.
#[derive(Serialize, Default)]
pub struct Replacement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub value_type: Option<String>,
    /// The program raises this, and has no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
    #[serde(skip_serializing_if = "is_default")]
    pub edited: bool,
}

/// What a program does about a tool that is about to run.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Decision {
    Run {
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments: Option<Json>,
    },
    Return {
        #[serde(flatten)]
        value: Replacement,
        #[serde(skip_serializing_if = "Option::is_none")]
        writes: Option<Json>,
    },
    Raise {
        error: Option<Json>,
        #[serde(skip_serializing_if = "Option::is_none")]
        writes: Option<Json>,
    },
    /// The call is frozen if these fit the program's state, and otherwise it runs again.
    Check { writes: Json },
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    ToolStart {
        #[serde(skip_serializing_if = "Option::is_none")]
        step: Option<String>,
        /// For a relayed call that is frozen, whether its server may be sent it later.
        #[serde(skip_serializing_if = "Option::is_none")]
        repeatable: Option<bool>,
        #[serde(flatten)]
        decision: Decision,
    },
    /// An empty one leaves the program's own value alone.
    Replacement(Replacement),
    BuiltInTool(Ruling),
    /// The positions of the tests to run. Without them, all run.
    Tests {
        #[serde(skip_serializing_if = "Option::is_none")]
        run: Option<Vec<usize>>,
    },
    Inbound(Ticket),
}
