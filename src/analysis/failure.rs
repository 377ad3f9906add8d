//! Tells whether a tool failed, from its status or from the words of its result.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::reading::DecodedStep;
use super::texts::{self, is_nothing, structure};
use crate::trace::{Kind, Status, value_text};

/// A result that is longer than this is content, whatever fields it has.
const LONGEST_ERROR: usize = 4096;
/// A result that only says that something is missing is a sentence or two.
const LONGEST_MISS: usize = 300;

/// Says what went wrong at a tool step. Most agents return errors as ordinary results.
pub fn failure(read: &DecodedStep) -> Option<String> {
    let step = &read.step;
    let text = read.output.trim();
    if step.kind != Kind::Tool {
        return None;
    }
    if step.status == Status::Error {
        return Some(step.error.clone().unwrap_or_else(|| text.into()));
    }
    error_in(text)
}

/// Whether a tool's result is an error, is empty, or says that what was asked for is not there.
pub fn finds_nothing(result: &str) -> bool {
    static MISS: LazyLock<Regex> = LazyLock::new(|| {
        texts::regex(concat!(
            r"(?i)not[ _]found|no such|unknown|invalid|n[o']t (?:exist|find)|\bno \w+ (?:found|with)",
            r"|^(?:false|no \w+)\b|(?:updated|deleted|matched|affected|rowcount)\w*\W{1,4}0\b",
        ))
    });
    let text = result.trim();
    is_nothing(text)
        || error_in(text).is_some()
        || (text.len() <= LONGEST_MISS && MISS.is_match(text))
}

fn error_in(text: &str) -> Option<String> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        texts::regex(concat!(
            r"^(?:\[?(?i:(?:tool |unexpected )?error|exception|fatal|failed)\]?(?::|\]| -| \d| to | executing| calling| running| while)",
            r"|[A-Z]\w+(?:Error|Exception)[:(]|An error occurred|Traceback \(most recent|<(?:tool_use_)?error>",
            r"|(?:HTTP )?[45]\d\d:? (?:Bad|Unauth|Forb|Not|Conf|Too|Inter|Serv|Gate))",
        ))
    });
    static EXIT: LazyLock<Regex> = LazyLock::new(|| {
        texts::regex(
            r"^(?:<returncode>|(?i:exit code):? |(?:.*\n){0,2}Process exited with code )(-?[1-9]\d*)",
        )
    });
    let head = &text[..text.floor_char_boundary(256)];
    if let Some(code) = EXIT.captures(head) {
        // Commands such as `grep` and `diff` answer a question with status 1.
        let line = text.lines().rev().find(|line| {
            ["rror", "FAILED", "No such", "not found"].iter().any(|word| line.contains(word))
        });
        return (line.is_some() || &code[1] != "1")
            .then(|| format!("exit code {}: {}", &code[1], line.unwrap_or_default()));
    }
    if OPENING.is_match(head) {
        let last = if text.starts_with("Traceback") { text.lines().next_back() } else { None };
        return Some(last.unwrap_or(head).into());
    }
    if text.len() > LONGEST_ERROR {
        return None;
    }
    let value = structure(text)?;
    let is_set =
        |value: &&Value| !is_nothing(&value_text(value)) && **value != false && **value != 0;
    let flagged = value["success"] == false
        || value["ok"] == false
        || value["isError"] == true
        || value["status"] == "error";
    let error = ["error", "errors"].iter().map(|field| &value[field]).find(is_set);
    match error {
        Some(error) if !error.is_boolean() => Some(value_text(error)),
        _ if flagged || error.is_some() => Some(text.into()),
        _ => None,
    }
}
