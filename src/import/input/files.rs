//! Which files of a folder or an archive are read, and in what order.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 14] = [
    "json", "jsonl", "ndjson", "traj", "eval", "har", "txt", "log", "pb", "binpb", "otlp", "gz",
    "zst", "zip",
];

/// Whether a file in a folder is worth a look. A file named by the user always is.
pub fn may_be_log(path: &Path) -> bool {
    path.extension().is_none_or(|extension| {
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Files that others refer to come first: an archive's header, a session's sub-agents. Numbers in
/// names count by their value.
pub fn reading_order(path: &Path) -> Vec<(bool, String)> {
    let key = |part: &std::ffi::OsStr| {
        let name = part.to_string_lossy();
        let leads = name.starts_with("agent-") || ["header.json", "_journal"].contains(&&*name);
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let padded = runs.map(String::from_utf8_lossy).map(|run| {
            let width = if run.starts_with(|c: char| c.is_ascii_digit()) { 20 } else { 0 };
            format!("{run:0>width$}")
        });
        (!leads, padded.collect())
    };
    path.iter().map(key).collect()
}

/// The folder that holds the sub-agents of a Claude Code transcript, if it has one.
pub fn sub_agent_folder(transcript: &Path) -> Option<PathBuf> {
    Some(transcript.with_extension("")).filter(|folder| folder.join("subagents").is_dir())
}

/// What under `folder` may be a log of its own, going by names alone. Sub-agents' files are not:
/// a session that has some is given as its folder, which brings the transcript too.
pub fn logs_under(folder: &Path) -> Vec<PathBuf> {
    let is_part = |path: &PathBuf| path.iter().any(|name| name == "subagents");
    let is_own = |path: &PathBuf| path.starts_with(folder) && !is_part(path) && path.is_file();
    let logs = under(folder).into_iter().filter(is_own);
    logs.map(|path| sub_agent_folder(&path).unwrap_or(path)).collect()
}

/// The logs under `folder`, and what cannot be looked into, so that reading it tells why. A Claude
/// Code session's folder brings the transcript beside it.
pub fn under(folder: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .filter_entry(|entry| {
            ![".git", "node_modules", ".venv"].iter().any(|name| entry.file_name() == *name)
        })
        .build();
    let paths = walk.flatten().map(ignore::DirEntry::into_path);
    let is_wanted = |path: &PathBuf| match path.metadata() {
        Ok(found) if found.is_dir() => path.read_dir().is_err(),
        Ok(found) => found.is_file() && may_be_log(path),
        Err(cause) => cause.kind() != ErrorKind::NotFound && may_be_log(path),
    };
    let mut files: Vec<_> = paths.filter(is_wanted).collect();
    files.sort_by_cached_key(|path| reading_order(path));
    let transcript = folder.canonicalize().map(|folder| folder.with_added_extension("jsonl"));
    files.extend(transcript.ok().filter(|path| path.is_file() && sub_agent_folder(path).is_some()));
    files
}
