//! The files outside the project that a tool's arguments name, as in `echo milk >> ~/notes.txt`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::analysis::texts;

/// A file's whole text can be an argument, and the paths in that are not the call's own.
const MOST_PATHS: usize = 20;
const MOST_WORDS: usize = 100;
/// A reply that names such a file has one of these in it.
const STARTS: [&str; 7] = ["~/", "HOME", "/home/", "/Users/", "/root/", "/tmp/", "/var/"];

static PATH: LazyLock<Regex> =
    LazyLock::new(|| texts::regex(r#"(?:^|[\s"'=<>(])((?:~|\$HOME|\$\{HOME\})?/[^\s"'<>|;&()]+)"#));

/// Any word may be a path from the working folder.
static WORD: LazyLock<Regex> = LazyLock::new(|| texts::regex(r#"[^\s"'=<>|;&()]+"#));

/// A quick test of a whole reply, before its calls have been read.
pub fn may_name_outside_file(reply: &[u8]) -> bool {
    STARTS.iter().any(|start| memchr::memmem::find(reply, start.as_bytes()).is_some())
}

fn paths_below(folder: &Path, text: &str) -> Vec<String> {
    let words = WORD.find_iter(text).take(MOST_WORDS).map(|word| word.as_str());
    let whole = (!text.contains('\n') && text.contains(' ')).then_some(text);
    let names = words.chain(whole).map(|name| name.trim_start_matches("./"));
    let relative = names.filter(|name| !name.starts_with(['/', '~', '$', '-']));
    relative.map(|name| folder.join(name).display().to_string()).collect()
}

/// With a `working_folder`, paths that start there count too.
pub fn named_paths(arguments: &Value, home: &str, working_folder: Option<&Path>) -> Vec<String> {
    let mut paths = Vec::new();
    let mut values = vec![arguments];
    while let Some(value) = values.pop() {
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.values()),
            Value::String(text) => {
                paths.extend(working_folder.map_or(Vec::new(), |it| paths_below(it, text)));
                let found = PATH.captures_iter(text).filter_map(|found| found.get(1));
                let mut names: Vec<_> = found.take(MOST_PATHS).map(|it| it.as_str()).collect();
                // An argument that is only a path may have spaces in it.
                if text.starts_with(['/', '~']) && !text.contains('\n') && text.contains(' ') {
                    names.push(text);
                }
                for name in names {
                    let (start, rest) = name.split_at(name.find('/').unwrap_or(0));
                    paths.push(if start.is_empty() {
                        rest.into()
                    } else {
                        format!("{home}{rest}")
                    });
                }
            }
            _ => {}
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_are_found_in_commands_and_alone() {
        let found = |arguments: Value| named_paths(&arguments, "/home/ann", None);
        let command = r#"echo a>>~/notes; cp "$HOME/b" /tmp/c && curl http://x.example/d src/e"#;
        assert_eq!(
            found(json!({"command": command})),
            ["/home/ann/notes", "/home/ann/b", "/tmp/c"]
        );
        assert_eq!(found(json!({"edits": [{"path": "/tmp/a b"}]})), ["/tmp/a", "/tmp/a b"]);
    }
}
