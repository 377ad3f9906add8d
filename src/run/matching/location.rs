//! Locations: the names of the places where a run can differ from its recording.
//!
//! One is a JSON pointer into a request's body, or a pointer under `url`, `response`,
//! `tool:NAME/arguments` or `tool:NAME/result`. In a pattern, `*` stands for any one key or index.

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::protocol::json::pointer;

pub const BODY: &str = "";
pub const URL: &str = "url";
/// What a service answers to its user.
pub const RESPONSE: &str = "response";

pub fn of_tool(name: &str, part: &str) -> String {
    format!("tool:{}/{part}", &pointer::to(name)[1..])
}

/// Refuses a pattern that can name nothing, because it would be without effect and no one told.
pub fn check_location(pattern: &str) -> Result<()> {
    let mut tokens = pattern.split('/');
    let is_valid = match (tokens.next().unwrap_or_default(), tokens.next()) {
        (BODY, Some(_)) | (URL, Some("path" | "query" | "headers")) | (RESPONSE, _) => true,
        (tool, Some("arguments" | "result" | "*")) => tool.starts_with("tool:"),
        _ => false,
    };
    if is_valid {
        return Ok(());
    }
    Err(Error::new(format!("`{pattern}` names no part of a request or of a tool's call")).hint(
        "write it like /messages/3/content, url/query/NAME, url/headers/NAME, response/KEY, \
         tool:NAME/arguments/KEY or tool:NAME/result",
    ))
}

fn token_fits(pattern: &str, token: &str) -> bool {
    pattern == "*" || pattern == token
}

pub fn matches(pattern: &str, location: &str) -> bool {
    let mut tokens = location.split('/');
    let all_fit = pattern
        .split('/')
        .all(|wanted| tokens.next().is_some_and(|token| token_fits(wanted, token)));
    all_fit && tokens.next().is_none()
}

/// Takes what the patterns name out of `value`, which stands at the location `root`.
pub fn remove_ignored(patterns: &[String], root: &str, value: &mut Value) {
    for pattern in patterns {
        let mut tokens = pattern.split('/');
        let is_inside = root
            .split('/')
            .all(|token| tokens.next().is_some_and(|wanted| token_fits(wanted, token)));
        if is_inside {
            remove(value, &tokens.map(pointer::key).collect::<Vec<_>>());
        }
    }
}

fn remove(value: &mut Value, tokens: &[String]) {
    let Some((token, rest)) = tokens.split_first() else {
        *value = "<ignored>".into();
        return;
    };
    match value {
        // A field that is ignored may as well be absent.
        Value::Object(fields) if rest.is_empty() => fields.retain(|key, _| !token_fits(token, key)),
        Value::Object(fields) => {
            for (_, field) in fields.iter_mut().filter(|(key, _)| token_fits(token, key)) {
                remove(field, rest);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if token_fits(token, &index.to_string()) {
                    remove(item, rest);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_reaches_only_into_the_value_that_it_names() {
        let after = |pattern: &str, root: &str| {
            let mut value = json!({"a": [{"b": 1, "c": 2}]});
            remove_ignored(&[pattern.into()], root, &mut value);
            value.to_string()
        };
        assert_eq!(after("/a/*/b", BODY), r#"{"a":[{"c":2}]}"#);
        assert_eq!(after("tool:pay/arguments/a", "tool:pay/arguments"), "{}");
        assert_eq!(after("tool:pay/result", "tool:pay/result"), "\"<ignored>\"");
        for (pattern, root) in [("/a", URL), ("url/a", BODY), ("tool:pay/result", "tool:x/result")]
        {
            assert_eq!(after(pattern, root), r#"{"a":[{"b":1,"c":2}]}"#, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_names_nothing_is_refused() {
        for pattern in ["", "messages", "messages/0", "url", "url/server", "tool:pay"] {
            assert!(check_location(pattern).is_err(), "{pattern}");
        }
        for pattern in ["/user", "/*", "url/query/at", "tool:pay/arguments/key"] {
            assert!(check_location(pattern).is_ok(), "{pattern}");
        }
    }
}
