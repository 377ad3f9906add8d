//! A request as matching sees it: its address and its body as values that can be compared.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use crate::analysis::texts;
use crate::base::error::Result;
use crate::protocol::{Request, json};
use crate::run::net::{meaningful_headers, urls};
use crate::secrets::without_copy;
use crate::store::Trace;
use crate::trace::{Http, Part, Protocol, Step};

/// An integer of this many digits no longer fits 64 bits.
const LONG_INTEGER: usize = 20;

/// A request with its secrets masked and its content encoding undone.
#[derive(Debug, Clone, Default)]
pub struct RequestContent {
    pub http: Http,
    /// Only a model call has a protocol.
    pub protocol: Option<Protocol>,
    pub body: Bytes,
}

impl RequestContent {
    /// A recorded call's request, as the agent sent it.
    pub fn of_step(trace: &Trace, step: &Step) -> Result<Self> {
        let body = step.agent_input().map(|body| trace.body(body)).transpose()?;
        Ok(Self {
            http: step.agent_http().cloned().unwrap_or_default(),
            protocol: step.agent_protocol(),
            body: body.unwrap_or_default().into(),
        })
    }

    /// Equal for requests whose method, path, query, headers and body are equal byte for byte.
    pub(super) fn fingerprint(&self) -> blake3::Hash {
        let line = format!("{} {} {}\n", self.http.method, self.http.path, self.headers_value());
        blake3::Hasher::new().update(line.as_bytes()).update(&self.body).finalize()
    }

    /// The headers that say what is asked for.
    fn headers_value(&self) -> Value {
        let mut headers = Map::new();
        for (name, value) in &self.http.request_headers {
            if meaningful_headers::is_meaningful(name) {
                headers.insert(name.clone(), value.as_str().into());
            }
        }
        headers.into()
    }

    pub fn describe(&self) -> String {
        format!("{} {}", self.http.method, self.http.path)
    }

    pub fn describe_with_server(&self) -> String {
        format!("{} {}", self.http.method, urls::join(&self.http.upstream, &self.http.path))
    }

    /// The method, the path, the headers and the query, without the parameters named in `left_out`.
    pub(super) fn url_value(&self, left_out: &[String]) -> Value {
        let mut query = Map::new();
        for (name, value) in urls::query_pairs(&self.http.path) {
            if left_out.contains(&name) {
                continue;
            }
            match query.get_mut(&name) {
                None => {
                    query.insert(name, value.into());
                }
                Some(Value::Array(values)) => values.push(value.into()),
                Some(first) => *first = json!([first.take(), value]),
            }
        }
        let (method, path) = (&self.http.method, urls::endpoint(&self.http.path));
        json!({"method": method, "path": path, "query": query, "headers": self.headers_value()})
    }

    /// JSON is parsed, a form becomes the list of its parts, and any other body is one string.
    pub(super) fn body_value(&self) -> Value {
        if let Some(value) = parse_losslessly(&self.body) {
            return value;
        }
        match self.form_boundary() {
            Some(boundary) => form_value(&self.body, &boundary),
            None => bytes_value(&self.body),
        }
    }

    fn form_boundary(&self) -> Option<String> {
        let (_, kind) =
            self.http.request_headers.iter().find(|(name, _)| name == "content-type")?;
        let (_, boundary) = kind.strip_prefix("multipart/")?.split_once("boundary=")?;
        Some(format!("--{}", boundary.split(';').next()?.trim_matches('"')))
    }

    /// The context of `body`, which is this request's body as a value, with no tool's result.
    pub(super) fn without_results(&self, body: &Value) -> Option<Value> {
        let protocol = self.protocol?;
        let path = self.http.path.clone();
        let mut context =
            Request { protocol, path, body: body.to_string().into() }.decode().ok()?;
        for part in context.messages.iter_mut().flat_map(|message| &mut message.parts) {
            if let Part::ToolResult(result) = part {
                result.text.clear();
                result.media.clear();
                result.is_error = false;
            }
        }
        serde_json::to_value(context).ok()
    }
}

/// The parts of a multipart form. Its boundary is random, so only what lies between counts.
fn form_value(body: &[u8], boundary: &str) -> Value {
    let mut parts = Vec::new();
    let mut start = 0;
    for end in memmem::find_iter(body, boundary).chain([body.len()]) {
        let part = &body[start..end];
        let (headers, content) = part.split_at(memmem::find(part, b"\r\n\r\n").unwrap_or(0));
        let file = content.get(4..).and_then(|it| it.strip_suffix(b"\r\n")).unwrap_or_default();
        let content = if without_copy(file).len() < file.len() { file } else { content };
        parts.push(json!({"headers": bytes_value(headers), "content": bytes_value(content)}));
        start = end + boundary.len();
    }
    parts.into()
}

/// An encrypted copy depends on the user's key, and says no more than the masked bytes before it.
fn bytes_value(bytes: &[u8]) -> Value {
    let bytes = without_copy(bytes);
    match std::str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => format!("{} bytes with the digest {}", bytes.len(), blake3::hash(bytes)).into(),
    }
}

/// Parses JSON so that two texts with different data never give the same value.
pub fn parse_losslessly(bytes: &[u8]) -> Option<Value> {
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| texts::regex(r#""(?:[^"\\]|\\.)*"|[-0-9][-+0-9.eE]*"#));
    let text = std::str::from_utf8(bytes).ok()?;
    let value = json::parse(bytes).ok()?;
    if !has_huge_number(&value) {
        return Some(value);
    }
    // A long integer was read as a float, which drops its last digits, so it is read as text.
    let quoted = TOKENS.replace_all(text, |token: &Captures| {
        let digits = token[0].trim_start_matches('-');
        let is_long = digits.len() >= LONG_INTEGER && digits.bytes().all(|b| b.is_ascii_digit());
        if is_long { format!("\"{}\"", &token[0]) } else { token[0].to_owned() }
    });
    json::parse(quoted.as_bytes()).ok()
}

fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() >= 1e19),
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(fields) => fields.values().any(has_huge_number),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::CopyCipher;

    #[test]
    fn an_upload_is_compared_without_its_encrypted_copy() {
        let values = |salt, masked: &[u8]| {
            let mut file = masked.to_vec();
            CopyCipher::new([salt; 16]).append(&mut file, b"the original");
            let form = [b"--EDGE\r\nname: file\r\n\r\n", &file[..], b"\r\n--EDGE--"].concat();
            (bytes_value(&file), form_value(&form, "--EDGE"))
        };
        let (first, other) = (values(1, b"\x80 one"), values(1, b"\x80 two"));
        assert_eq!(first, values(2, b"\x80 one"));
        assert!(first.0 != other.0 && first.1 != other.1);
    }
}
