//! Finding a secret by the name in front of it, as in `DB_PASSWORD=…` or `"apiKey": "…"`.
//!
//! The bytes may be JSON at any depth of escaping, so no span starts or ends inside an escape.

use std::ops::Range;

use super::span::{Strictness, in_token, run_end, run_start};
use super::words::*;

/// Parts of the names that can hold a secret. A search for them finds the few places to look at.
pub const NAME_PARTS: &[&str] = &[
    "key",
    "Key",
    "KEY",
    "oken",
    "TOKEN",
    "ecret",
    "SECRET",
    "assw",
    "assphr",
    "PASS",
    "_pwd",
    "_PWD",
    "_PAT",
    "thorization",
    "THORIZATION",
    "ookie",
    "COOKIE",
    "sig=",
    "ignature=",
];
const SCHEMES: [&str; 5] = ["Bearer ", "bearer ", "Basic ", "Token ", "token "];
const TYPES: &[&str] = &[
    "any",
    "bool",
    "boolean",
    "bytes",
    "null",
    "number",
    "option",
    "secretstr",
    "secretstring",
    "str",
    "string",
    "u8",
    "undefined",
    "vec",
];
const LONGEST_QUOTED: usize = 4096;

/// How a value is written after its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ValueSyntax {
    Quoted,
    /// `NAME=value`, as in a `.env` file.
    Variable,
    /// `?name=value`
    Query,
    /// `name: value` on a line of its own, as in YAML.
    Line,
    /// Anything else, which is often a program's expression.
    Bare,
}

fn backslashes(bytes: &[u8], at: usize) -> usize {
    run_end(bytes, at, |byte| byte == b'\\') - at
}

/// Where the string ends that a quote opened, which had `depth` backslashes in front of it.
fn quoted_end(bytes: &[u8], start: usize, quote: u8, depth: usize) -> Option<usize> {
    let mut at = start;
    let period = 2 * (depth + 1);
    while at < start + LONGEST_QUOTED {
        let run = backslashes(bytes, at);
        match *bytes.get(at + run)? {
            b'\n' => return None,
            b'\'' | b'"' if quote == b'\'' => return Some(at),
            b'"' if run % period == depth => return Some(at + run - depth),
            // Such a quote ends a string that encloses this one.
            b'"' if !(run + 1).is_multiple_of(period) => return None,
            _ => at += run + 1,
        }
    }
    None
}

fn unquoted_end(bytes: &[u8], start: usize, stops: &[u8]) -> usize {
    let mut at = start;
    loop {
        let run = backslashes(bytes, at);
        match bytes.get(at + run) {
            Some(byte) if run > 0 && b"nrt".contains(byte) => return at,
            Some(byte) if !byte.is_ascii_control() && *byte != b'"' && !stops.contains(byte) => {
                if bytes[at..].starts_with(b"\\u0026") && stops.contains(&b'&') {
                    return at;
                }
                at += run + 1;
            }
            _ => return at,
        }
        if at > start + LONGEST_QUOTED {
            return start;
        }
    }
}

fn starts_a_line(bytes: &[u8], at: usize) -> bool {
    let before = &bytes[..run_start(bytes, at, |byte| b" -<>".contains(&byte))];
    matches!(before, [] | [.., b'\n' | b'"'] | [.., b'\\', b'n'])
}

fn ends_a_line(rest: &[u8]) -> bool {
    let run = backslashes(rest, 0);
    matches!(
        (run, rest.get(run)),
        (_, None | Some(b'\n' | b'\r' | b'"')) | (1.., Some(b'n' | b'r'))
    )
}

/// The value after the name at `name`, and how it is written.
fn value_after(
    bytes: &[u8],
    name: Range<usize>,
    text: &str,
) -> Option<(Range<usize>, ValueSyntax)> {
    let sign = run_end(bytes, name.end, |byte| b"\\\"'] ".contains(&byte));
    let after_sign = match bytes.get(sign..)? {
        // The value of a variable may itself start with a sign.
        [b'=', ..] if sign == name.end && is_variable(text) && starts_a_line(bytes, name.start) => {
            sign + 1
        }
        [b':', b'=', ..] | [b'=', b'>', ..] => sign + 2,
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b':' | b'=', ..] => sign + 1,
        _ => return None,
    };
    let start = run_end(bytes, after_sign, |byte| byte == b' ');
    let depth = backslashes(bytes, start);
    let name_is_quoted = bytes[name.end..sign].contains(&b'"');
    if let Some(&quote @ (b'"' | b'\'')) = bytes.get(start + depth) {
        let start = start + depth + 1;
        // The quote may be the one that ends a JSON string, as in `{"say": "Password:"}`.
        let may_be_an_end =
            !name_is_quoted && quote == b'"' && b",:]} \t\r\n\\\"".contains(bytes.get(start)?);
        if may_be_an_end {
            return None;
        }
        let end = quoted_end(bytes, start, quote, depth)?;
        return Some((start..end, ValueSyntax::Quoted));
    }
    // A JSON value without quotes is no string, and would not be JSON with a placeholder in it.
    if name_is_quoted || depth > 0 {
        return None;
    }
    let is_tight = sign == name.end && start == after_sign && bytes[sign] == b'=';
    let before = &bytes[..name.start];
    if is_tight
        && (matches!(before.last(), Some(b'?' | b'&'))
            || before.ends_with(b"u0026")
            || before.ends_with(b"&amp;"))
    {
        return Some((start..unquoted_end(bytes, start, b" &#'<>)`"), ValueSyntax::Query));
    }
    if is_tight && is_variable(text) {
        let end =
            run_start(bytes, unquoted_end(bytes, start, b" "), |byte| b"'`,;".contains(&byte));
        return Some((
            start..run_start(bytes, end, |byte| byte == b'\\').max(start),
            ValueSyntax::Variable,
        ));
    }
    let scheme = SCHEMES.into_iter().find(|scheme| bytes[start..].starts_with(scheme.as_bytes()));
    let start = start + scheme.map_or(0, str::len);
    let is_cookie = text.to_ascii_lowercase().ends_with("cookie");
    let line_end = unquoted_end(bytes, start, if is_cookie { b"'" } else { b" '" });
    if is_cookie || (starts_a_line(bytes, name.start) && ends_a_line(&bytes[line_end..])) {
        return Some((start..line_end, ValueSyntax::Line));
    }
    // Only a form's fields are joined by `&`, and they have no space after the sign.
    let end = unquoted_end(bytes, start, if is_tight { b" ',;&)}]<`" } else { b" ',;)}]<`" });
    Some((
        start..run_start(bytes, end, |byte| b".\\".contains(&byte)).max(start),
        ValueSyntax::Bare,
    ))
}

/// Whether `value` is a call, an index or a path of names, as in `os.environ[` and `config.apiKey`.
fn is_expression(value: &str, syntax: ValueSyntax) -> bool {
    let head =
        value.split(['(', '[']).next().unwrap_or(value).trim_end_matches([',', ';', '!', ')', ':']);
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && is_made_of_words(part)
    };
    let goes_on = value[head.len()..].trim_start_matches(['(', '[']);
    let is_call = value[head.len()..].starts_with(['(', '['])
        && head.len() > 2
        && is_made_of_words(goes_on.trim_matches(|c: char| !c.is_ascii_alphanumeric()));
    let is_path = head.len() == value.len() && !head.contains(|c: char| c.is_ascii_digit());
    // `NAME=a_b` is a line of a `.env` file far more often than it is a program's.
    let joins: &[char] = if syntax == ValueSyntax::Variable { &['.'] } else { &['.', '_'] };
    let is_joined = head.contains(joins) && (is_path || head.len() < value.len());
    head.split('.').all(is_name) && (is_call || is_joined)
}

/// Whether `value` only says what the name says, as in `password=new_password` and `"secret":
/// "Secret"`.
fn repeats_the_name(value: &str) -> bool {
    let is_identifier = !value.contains(|c: char| c.is_ascii_digit()) && is_made_of_words(value);
    let last = words(value).into_iter().rfind(|word| word != "here").unwrap_or_default();
    is_identifier && ["password", "passwd", "secret", "token", "key", "apikey"].contains(&&*last)
}

/// Whether `value` is the type of a field or a parameter, as in `string;` and `Option<String>,`.
fn is_type(value: &str) -> bool {
    let is_sign = |c: char| "<>[]&?!|,;".contains(c);
    let mut names = value.split(is_sign).filter(|name| !name.is_empty()).peekable();
    names.peek().is_some() && names.all(|name| TYPES.contains(&name.to_ascii_lowercase().as_str()))
}

fn is_secret(name: &str, value: &str, syntax: ValueSyntax, strictness: Strictness) -> bool {
    if is_stand_in(value) || (syntax != ValueSyntax::Quoted && is_expression(value, syntax)) {
        return false;
    }
    if syntax == ValueSyntax::Line && is_type(value) {
        return false;
    }
    let lower = name.to_ascii_lowercase();
    let is_generated = looks_random(value.as_bytes()) && !value.contains("://");
    if lower.ends_with("cookie") {
        return value.contains('=') && is_generated;
    }
    if syntax == ValueSyntax::Query
        && (["key", "sig"].contains(&lower.as_str()) || lower.ends_with("signature"))
    {
        return is_generated;
    }
    let is_sentence =
        value.split(' ').count() > 2 && !lower.ends_with("passphrase") && !is_variable(name);
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    match (Secrecy::of(name), syntax) {
        (Secrecy::None, _) => false,
        (_, ValueSyntax::Variable | ValueSyntax::Query) if strictness == Strictness::Address => {
            value.len() >= 12 || (value.len() >= 6 && has_digit)
        }
        _ if is_sentence || repeats_the_name(value) => false,
        (Secrecy::Certain, ValueSyntax::Bare) => {
            value.len() >= 5
                && (has_digit || !is_made_of_words(value))
                && !value.contains(['(', '[', '{'])
        }
        (Secrecy::Certain, _) => !value.starts_with(['|', '>', '[', '{']) || is_generated,
        _ if strictness == Strictness::Address => is_generated,
        _ => is_generated && !value.contains(' ') && !may_name_an_id(name),
    }
}

/// Whether all of `value` is a secret, as the content of a column or a field with this name.
pub fn is_secret_in(name: &str, value: &[u8]) -> bool {
    value.len() <= LONGEST_QUOTED
        && NAME_PARTS.iter().any(|part| name.contains(part))
        && str::from_utf8(value)
            .is_ok_and(|it| is_secret(name, it, ValueSyntax::Quoted, Strictness::Content))
}

/// The secret under a name, if it has one. `part` is where one of the `NAME_PARTS` was found in
/// that name.
pub fn find(bytes: &[u8], part: Range<usize>, strictness: Strictness) -> Option<Range<usize>> {
    let part_end = part.end - usize::from(bytes[part.end - 1] == b'=');
    let end =
        part_end + bytes[part_end..].iter().take(24).take_while(|byte| in_token(**byte)).count();
    // Most such words are followed by no sign at all, and need no closer look.
    if !matches!(
        bytes.get(run_end(bytes, end, |byte| b"\\\"'] ".contains(&byte))),
        Some(b':' | b'=')
    ) {
        return None;
    }
    let mut start = run_start(bytes, part.start, in_token);
    if bytes[..start].ends_with(b"\\") {
        start = part.start.min(start + if bytes[start] == b'u' { 5 } else { 1 });
    }
    let name = std::str::from_utf8(&bytes[start..end]).ok()?;
    let (mut value, syntax) = value_after(bytes, start..end, name)?;
    let text = String::from_utf8_lossy(&bytes[value.clone()]);
    if let Some(scheme) = SCHEMES.into_iter().find(|scheme| text.starts_with(scheme)) {
        value.start += scheme.len();
    }
    is_secret(name, &String::from_utf8_lossy(&bytes[value.clone()]), syntax, strictness)
        .then_some(value)
}
