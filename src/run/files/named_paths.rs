//! The files outside the project that a tool's arguments name, as in `echo milk >> ~/notes.txt`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::analysis::texts;

/// A file's whole text can be an argument, and the paths in that are not the call's own.
const MOST_PATHS: usize = 20;
const MOST_WORDS: usize = 100;

static PATH: LazyLock<Regex> =
    LazyLock::new(|| texts::regex(r#"(?:^|[\s"'=<>(])((?:~|\$HOME|\$\{HOME\})?/[^\s"'<>|;&()]+)"#));

/// Any word may be a path from the working folder.
static WORD: LazyLock<Regex> = LazyLock::new(|| texts::regex(r#"[^\s"'=<>|;&()]+"#));

/// Texts of which a reply that names a file in one of `folders` has at least one. They allow a quick
/// test of a whole reply, whose slashes may be escaped, before its calls have been read.
pub fn signs_of_paths<'a>(folders: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let names =
        folders.map(|folder| folder.file_name().unwrap_or_default().to_string_lossy().into());
    names.chain(["~".into(), "HOME".into()]).collect()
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

    #[test]
    fn each_spelling_of_a_path_has_a_sign() {
        let signs = signs_of_paths(["/dev/shm", "/data/ann"].map(Path::new).into_iter());
        let has_sign = |reply: &str| signs.iter().any(|sign| reply.contains(sign));
        assert!(["/dev/shm/a", r"\/data\/ann\/a", "~/a", "${HOME}/a"].into_iter().all(has_sign));
        assert!(!has_sign("src/main.rs"));
    }
}
