//! Finding secrets by how they look.
//!
//! One vectorised search finds the few places worth a closer look. The bytes may be JSON at any
//! depth of escaping, so no span starts or ends inside an escape.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

use super::containers::holds_pages;
use super::named::{self, NAME_PARTS};
use super::span::{LONGEST_VALUE, Span, Strictness, in_base64, in_token, run_end, run_start};
use super::words::*;

/// A key's prefix, its label, and the least that follows the prefix. Longer prefixes come first.
const KEYS: &[(&str, &str, usize)] = &[
    ("sk-ant-", "anthropic-key", 16),
    ("sk-", "api-key", 20),
    ("sk_live_", "stripe-key", 16),
    ("sk_test_", "stripe-key", 16),
    ("rk_live_", "stripe-key", 16),
    ("whsec_", "webhook-secret", 24),
    ("AIza", "google-key", 30),
    ("ya29.", "google-token", 30),
    ("AKIA", "aws-key", 16),
    ("ASIA", "aws-key", 16),
    ("ghp_", "github-token", 30),
    ("gho_", "github-token", 30),
    ("ghs_", "github-token", 30),
    ("ghu_", "github-token", 30),
    ("github_pat_", "github-token", 30),
    ("glpat-", "gitlab-token", 20),
    ("xoxb-", "slack-token", 20),
    ("xoxp-", "slack-token", 20),
    ("gsk_", "groq-key", 30),
    ("xai-", "xai-key", 40),
    ("hf_", "huggingface-token", 30),
    ("pplx-", "perplexity-key", 30),
    ("tvly-", "tavily-key", 20),
    ("lsv2_", "langsmith-key", 30),
    ("npm_", "npm-token", 36),
    ("pypi-", "pypi-token", 50),
    ("xapp-", "slack-token", 20),
    ("GOCSPX-", "google-secret", 20),
    ("shpat_", "shopify-token", 30),
    ("dop_v1_", "digitalocean-token", 60),
    ("pcsk_", "pinecone-key", 30),
    ("nvapi-", "nvidia-key", 40),
    ("r8_", "replicate-token", 30),
    ("SG.", "sendgrid-key", 60),
    ("AGE-SECRET-KEY-", "age-key", 50),
    (JWT, "jwt", 30),
];
const JWT: &str = "eyJ";
const PEM: &str = "PRIVATE KEY-----";
const URL: &str = "://";
const BEARER: &str = "Bearer ";
/// Whoever knows the rest of such an address can post there.
const WEBHOOK: &str = "hooks.slack.com/services/";
/// The fields whose values must reach the provider unchanged.
const OPAQUE_FIELDS: &[&str] = &[
    "id",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "signature",
    "thoughtSignature",
    "thought_signature",
    "encrypted_content",
    "encrypted_index",
];

static NEEDLES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let prefixes = KEYS.iter().map(|(prefix, ..)| prefix);
    let all = prefixes.chain(&[PEM, URL, BEARER, WEBHOOK]).chain(NAME_PARTS);
    let pattern = all.map(|needle| regex::escape(needle)).collect::<Vec<_>>().join("|");
    RegexBuilder::new(&pattern).unicode(false).build().ok()
});

pub fn label(value: &[u8]) -> &'static str {
    let known = KEYS.iter().find(|(prefix, ..)| value.starts_with(prefix.as_bytes()));
    known.map_or("secret", |(_, label, _)| label)
}

pub fn find(bytes: &[u8], strictness: Strictness) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut from = 0;
    while let Some(hit) = NEEDLES.as_ref().and_then(|needles| needles.find_at(bytes, from)) {
        let needle = hit.as_bytes();
        let found = match KEYS.iter().find(|(prefix, ..)| prefix.as_bytes() == needle) {
            Some(&(prefix, _, least)) => key(bytes, hit.start(), prefix, least),
            None if needle == PEM.as_bytes() => private_key(bytes, hit.end()),
            None if needle == WEBHOOK.as_bytes() => webhook_path(bytes, hit.end()),
            None if strictness == Strictness::Code => None,
            None if needle == URL.as_bytes() => url_password(bytes, hit.end(), strictness),
            None if needle == BEARER.as_bytes() => bearer_token(bytes, hit.end(), strictness),
            None => named::find(bytes, hit.range(), strictness),
        };
        from = found.as_ref().map_or(0, |range| range.end).max(hit.end());
        spans.extend(found.map(Span::secret));
    }
    if strictness == Strictness::Address {
        spans.extend(query_values(bytes).map(Span::secret));
    }
    spans
}

/// The secrets in one `word` of a command line, which follows the word `flag`.
pub fn find_in_argument(flag: &str, word: &str) -> Vec<Span> {
    let named = word.split_once('=').filter(|(name, _)| !name.contains([' ', '?', '/', '"']));
    let secret = match named {
        _ if flag.starts_with('-') && !flag.contains(['=', ' ']) && names_a_secret(flag) => {
            Some(word).filter(|word| !word.starts_with('-'))
        }
        _ if ["-u", "--user"].contains(&flag) && !word.contains(' ') => {
            word.split_once(':').map(|(_, password)| password).filter(|p| p.parse::<u32>().is_err())
        }
        Some((name, value)) if is_variable(name) && !holds_a_secret(name, value) => None,
        Some((name, value)) if names_a_secret(name) && !value.contains(' ') => Some(value),
        _ => None,
    };
    let tail = secret.map(without_scheme).filter(|secret| !is_stand_in(secret));
    let mut spans = find(word.as_bytes(), Strictness::Address);
    if let Some(tail) = tail
        && let Some(at) = word.rfind(tail)
    {
        spans.push(Span::secret(at..at + tail.len()));
    }
    spans
}

fn starts_a_word(bytes: &[u8], at: usize) -> bool {
    match &bytes[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] | [.., b'%', _, _] => true,
        // In MessagePack or a pickle, the byte before a string is its length.
        [.., 0xd9 | 0x8c | 0xc4, _] | [.., 0xda, _, _] => true,
        before => before.last().is_none_or(|&byte| !in_token(byte)),
    }
}

/// Whether `at` lies in a JSON string, not a nested one, that is the value of an opaque field.
pub fn in_opaque_field(bytes: &[u8], at: usize) -> bool {
    in_field(bytes, at, OPAQUE_FIELDS)
}

/// Like `in_opaque_field`, for fields with these names.
pub fn in_field(bytes: &[u8], at: usize, names: &[&str]) -> bool {
    let field = || {
        let before = &bytes[at.saturating_sub(LONGEST_VALUE)..at];
        let before = before[..memchr::memrchr(b'"', before)?].trim_ascii_end();
        let name = before.strip_suffix(b":")?.strip_suffix(b"\"")?;
        Some(&name[memchr::memrchr(b'"', name)? + 1..])
    };
    field().is_some_and(|name| names.iter().any(|field| field.as_bytes() == name))
}

fn key(bytes: &[u8], start: usize, prefix: &str, least: usize) -> Option<Range<usize>> {
    let is_in_pages = holds_pages(bytes);
    if !starts_a_word(bytes, start) && !is_in_pages {
        return None;
    }
    let mut end = run_end(bytes, start + prefix.len(), in_token);
    if is_in_pages && label(prefix.as_bytes()) == "aws-key" {
        end = end.min(start + prefix.len() + least);
    }
    let dots = match prefix {
        JWT => 2,
        "SG." => 1,
        _ => 0,
    };
    for _ in 0..dots {
        if bytes.get(end) != Some(&b'.') {
            return None;
        }
        end = run_end(bytes, end + 1, in_token);
    }
    let rest = &bytes[start + prefix.len()..end];
    let shaped = match label(prefix.as_bytes()) {
        "aws-key" => rest.len() == least && !rest.iter().any(u8::is_ascii_lowercase),
        _ => {
            rest.len() >= least
                && looks_random(rest)
                && !is_stand_in(&String::from_utf8_lossy(rest))
        }
    };
    let in_media = || {
        bytes[start..end].iter().all(u8::is_ascii_alphanumeric)
            && (start - run_start(bytes, start, in_base64))
                + (run_end(bytes, end, in_base64) - end)
                + (end - start).saturating_sub(prefix.len() + least + 8)
                >= 40
    };
    (shaped && !in_media() && !in_opaque_field(bytes, start)).then_some(start..end)
}

fn private_key(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let opening = &bytes[start.saturating_sub(PEM.len() + 24)..start];
    memmem::find(opening, b"-----BEGIN")?;
    let end = run_end(bytes, start, |byte| in_base64(byte) || b"=\\\r\n ".contains(&byte));
    let end = run_start(bytes, end, |byte| byte == b'\\').max(start);
    (longest_run(&bytes[start..end]) >= 20).then_some(start..end)
}

/// The password in `scheme://user:password@host`, or a token in place of both.
fn url_password(bytes: &[u8], start: usize, strictness: Strictness) -> Option<Range<usize>> {
    let end =
        run_end(bytes, start, |byte| byte.is_ascii_graphic() && !b"/\"\\?#<>[]'`,".contains(&byte));
    let user_end = start + memchr::memrchr(b'@', &bytes[start..end])?;
    let Some(colon) = memchr::memchr(b':', &bytes[start..user_end]) else {
        return looks_random(&bytes[start..user_end]).then_some(start..user_end);
    };
    let password = start + colon + 1..user_end;
    let text = std::str::from_utf8(&bytes[password.clone()]).ok()?;
    let example = text.len() < 12 && !text.bytes().any(|byte| byte.is_ascii_digit());
    (!is_stand_in(text) && (strictness == Strictness::Address || !example)).then_some(password)
}

fn bearer_token(bytes: &[u8], start: usize, strictness: Strictness) -> Option<Range<usize>> {
    let end = run_end(bytes, start, |byte| in_token(byte) || b"+/.~%".contains(&byte));
    let end = run_start(bytes, end, |byte| byte == b'.').max(start);
    let end = run_end(bytes, end, |byte| byte == b'=');
    let text = std::str::from_utf8(&bytes[start..end]).ok()?;
    let secret = match strictness {
        Strictness::Code | Strictness::Content => looks_random(text.as_bytes()),
        Strictness::Address => {
            text.len() >= 12 || text.len() >= 6 && text.contains(char::is_numeric)
        }
    };
    (secret && !is_stand_in(text)).then_some(start..end)
}

fn webhook_path(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let path = start..run_end(bytes, start, |byte| in_token(byte) || byte == b'/');
    let text = String::from_utf8_lossy(&bytes[path.clone()]);
    (longest_run(text.as_bytes()) >= 20 && !is_stand_in(&text)).then_some(path)
}

/// The values of the query parameters that carry credentials, whatever they look like.
fn query_values(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    memchr::memchr2_iter(b'?', b'&', bytes).filter_map(|mark| {
        let sign = run_end(bytes, mark + 1, in_token);
        let name = std::str::from_utf8(&bytes[mark + 1..sign]).ok()?.to_ascii_lowercase();
        let secret = ["key", "sig"].contains(&name.as_str())
            || name.ends_with("signature")
            || names_a_secret(&name);
        if !secret || bytes.get(sign) != Some(&b'=') {
            return None;
        }
        let in_value = |byte: u8| byte.is_ascii_graphic() && !b"&#\"'\\)>".contains(&byte);
        let range = sign + 1..run_end(bytes, sign + 1, in_value);
        (!is_stand_in(std::str::from_utf8(&bytes[range.clone()]).ok()?)).then_some(range)
    })
}
