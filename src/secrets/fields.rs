//! The fields of a request body that carry credentials.

use std::collections::BTreeMap;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::span::Span;
use super::words::{is_stand_in, without_scheme};

/// A body without one of these has no such field, and is not parsed.
const SIGNS: &[&str] = &["\"authorization", "\"headers\"", "api_key\""];
const PLAIN_HEADERS: &[&str] = &["accept", "content-type", "user-agent"];

type Object<'a> = BTreeMap<String, &'a RawValue>;

fn parse<'a, T: Deserialize<'a> + Default>(value: Option<&&'a RawValue>) -> T {
    value.and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
}

/// Finds the credentials in a request body. Gateways take an `api_key`. MCP servers, which have
/// tokens and headers, are listed in `tools` by OpenAI and in `mcp_servers` by Anthropic.
pub fn find(bytes: &[u8]) -> Vec<Span> {
    if !bytes.trim_ascii_start().starts_with(b"{")
        || !SIGNS.iter().any(|sign| memmem::find(bytes, sign.as_bytes()).is_some())
    {
        return Vec::new();
    }
    let body: Object = serde_json::from_slice(bytes).unwrap_or_default();
    let mut values = Vec::from_iter(body.get("api_key").copied());
    let lists = ["tools", "mcp_servers"].map(|list| parse::<Vec<&RawValue>>(body.get(list)));
    for server in lists.iter().flatten().map(|server| parse::<Object>(Some(server))) {
        values.extend(["authorization", "authorization_token"].iter().flat_map(|f| server.get(*f)));
        for (name, value) in parse::<Object>(server.get("headers")) {
            if !PLAIN_HEADERS.contains(&name.to_ascii_lowercase().as_str()) {
                values.push(value);
            }
        }
    }
    let secrets = values.into_iter().filter_map(|value| {
        Some(without_scheme(value.get().strip_prefix('"')?.strip_suffix('"')?))
    });
    let span = |secret: &str| {
        let start = secret.as_ptr().addr() - bytes.as_ptr().addr();
        Span::secret(start..start + secret.len())
    };
    secrets.filter(|secret| !is_stand_in(secret)).map(span).collect()
}
