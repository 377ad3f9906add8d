//! Which headers are passed on, and which are kept. No credential is ever kept.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::aws::Signature;
use crate::secrets;

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// With this header on its CONNECT, a client says that it accepts the run's certificates.
pub const ACCEPTS_CA: &str = "x-retake-accepts-ca";
/// Marks what `mcp-wrap` sends to keep a session with its server, which calls no tool.
pub const MCP_SESSION: &str = "x-retake-mcp-session";
/// Names the conversation that a request belongs to, percent-encoded.
pub const CONVERSATION: &str = "x-retake-conversation";
/// Holds the number of the inbound request that a request is, or that it is made for.
pub const INBOUND: &str = "x-retake-inbound";
const CREDENTIALS: [&str; 5] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key"];
/// These say what is asked for, as a path does, so they count in a request to a model's server too.
pub const ALWAYS_MATCHED: [&str; 2] = ["range", "x-amz-target"];
const KEPT_IN_REQUESTS: [&str; 8] = [
    "openai-organization",
    "openai-project",
    "content-type",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "mcp-protocol-version",
    "mcp-method",
];
/// These name a guardrail or a service tier in a request, and count the tokens in a response.
const BEDROCK_PREFIX: &str = "x-amzn-bedrock-";
const KEPT_IN_RESPONSES: [&str; 9] = [
    "x-amzn-errortype",
    "x-amzn-requestid",
    "content-type",
    "content-encoding",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
];

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// A client's headers as its upstream gets them.
pub fn for_upstream(client: &HeaderMap) -> HeaderMap {
    let ours = |name: &HeaderName| {
        name == "host" || name == "content-length" || name.as_str().starts_with("x-retake-")
    };
    let mut headers: HeaderMap = client
        .iter()
        .filter(|(name, _)| !ours(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    strip_hop_by_hop(&mut headers);
    let is_signed = Signature::of(client).is_some_and(|it| it.covers("accept-encoding"));
    if !is_signed && let Some(accepted) = text(client, "accept-encoding") {
        // The recording has to be able to read whatever the upstream chooses.
        let readable = |coding: &&str| {
            ["gzip", "deflate", "zstd"].iter().any(|known| coding.starts_with(known))
        };
        let codings: Vec<_> = accepted.split(',').map(str::trim).filter(readable).collect();
        let value =
            HeaderValue::from_str(&codings.join(", ")).ok().filter(|value| !value.is_empty());
        headers.insert("accept-encoding", value.unwrap_or(HeaderValue::from_static("identity")));
    }
    headers
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn value<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

fn pairs(headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let kept = headers.iter().filter(|(name, _)| keep(name.as_str()));
    kept.filter_map(|(name, value)| Some((name.as_str().into(), value.to_str().ok()?.into())))
        .collect()
}

pub fn to_map(pairs: &[(String, String)]) -> HeaderMap {
    pairs
        .iter()
        .filter_map(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?)))
        .collect()
}

pub fn kept_in_request(headers: &HeaderMap) -> Vec<(String, String)> {
    pairs(headers, |name| {
        KEPT_IN_REQUESTS.contains(&name)
            || ALWAYS_MATCHED.contains(&name)
            || name.starts_with(BEDROCK_PREFIX)
    })
}

/// Rate limits are kept only with a failure: they differ on each call, and explain only that one.
pub fn kept_in_response(headers: &HeaderMap, status: u16) -> Vec<(String, String)> {
    pairs(headers, |name| {
        KEPT_IN_RESPONSES.contains(&name)
            || name.starts_with(BEDROCK_PREFIX)
            || (status >= 400 && name.contains("ratelimit"))
            || ((300..400).contains(&status) && name == "location")
    })
}

/// Any header may matter to a tool, such as the `link` to a next page. The body is kept decoded,
/// and secret values are masked before they are stored.
pub fn kept_for_tool(headers: &HeaderMap, method: &http::Method) -> Vec<(String, String)> {
    pairs(headers, |name| {
        let is_stale = name == "content-length" && method != http::Method::HEAD;
        !is_stale && !HOP_BY_HOP.contains(&name)
    })
}

/// The header that authenticates a request.
pub fn credential_name(headers: &HeaderMap) -> Option<String> {
    CREDENTIALS.into_iter().find(|name| headers.contains_key(*name)).map(String::from)
}

fn without_scheme(key: &str) -> &str {
    key.trim().rsplit(' ').next().unwrap_or_default()
}

/// A digest of a key, so short that it tells the key apart only among a user's own few.
pub fn digest_of(key: &str) -> String {
    secrets::short_digest(without_scheme(key))
}

pub fn credential_digest(headers: &HeaderMap) -> Option<String> {
    if let Some(signature) = Signature::of(headers) {
        return Some(secrets::stored_digest(signature.key_id));
    }
    text(headers, &credential_name(headers)?).map(without_scheme).map(secrets::stored_digest)
}

pub fn may_be_secret(name: &str) -> bool {
    let words = ["auth", "-key", "apikey", "token", "secret", "cookie", "passw"];
    let others =
        ["idempotency", "authenticate", "page", "next", "continuation", "ratelimit", "token-count"];
    words.iter().any(|word| name.contains(word)) && !others.iter().any(|word| name.contains(word))
}

pub fn strip_secrets(headers: &mut HeaderMap) {
    let names: Vec<_> =
        headers.keys().filter(|name| may_be_secret(name.as_str())).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}

/// The values of all headers that may be secret, without a scheme such as `Bearer`.
pub fn secrets(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    // A model call's signature is new each time, and good for nothing but that very call.
    let key_id = Signature::for_model(headers).map(|signature| signature.key_id);
    headers
        .iter()
        .filter(move |(name, _)| key_id.is_none() || *name != "authorization")
        .filter(|(name, _)| may_be_secret(name.as_str()))
        .filter_map(|(name, value)| Some((name, value.to_str().ok()?)))
        .flat_map(|(name, value)| {
            value.split(';').filter_map(move |part| match name.as_str().ends_with("cookie") {
                // A short cookie is a setting, such as a language, and not a session.
                true => Some(part.split_once('=')?.1).filter(|value| value.len() >= 16),
                false => part.rsplit(' ').next(),
            })
        })
        .chain(key_id)
}
