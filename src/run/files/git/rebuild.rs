//! Makes the objects that a repository lacks, from those that a trace keeps.
//!
//! An object comes back under its own id, unless a part of it is masked, redacted or not stored.
//! It then has a new id, and so has every tree and commit above it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::{Git, is_id};
use crate::run::files::entry::{Content, Entry, place};
use crate::run::files::history::FileHistory;
use crate::run::output::SecretFilter;
use crate::trace::{Step, attribute};

static ID: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\b([0-9a-f]{64}|[0-9a-f]{40})\b").ok());

#[derive(Default)]
pub(super) struct Rebuilt {
    /// The objects that the repository still lacks.
    pub lost: BTreeSet<String>,
    /// The blobs that are not stored, and for which no file stands in.
    pub left_out: BTreeSet<String>,
    new_ids: BTreeMap<String, String>,
    /// The paths of the blobs that are not as they were.
    pub inexact_paths: BTreeSet<String>,
}

impl Rebuilt {
    /// The object's id in the repository, if it is there.
    pub fn id<'a>(&'a self, old: &'a str) -> Option<&'a str> {
        let is_there = is_id(old) && !self.lost.contains(old) && !self.left_out.contains(old);
        is_there.then(|| self.new_ids.get(old).map_or(old, String::as_str))
    }

    pub fn is_exact(&self) -> bool {
        self.new_ids.is_empty() && self.left_out.is_empty()
    }

    pub fn with_new_ids(&self, text: &[u8]) -> Vec<u8> {
        let Some(pattern) = ID.as_ref().filter(|_| !self.new_ids.is_empty()) else {
            return text.into();
        };
        let renamed = |found: &Captures| {
            let new = self.new_ids.get(&*String::from_utf8_lossy(&found[0]));
            new.map_or(found[0].to_vec(), |new| new.clone().into_bytes())
        };
        pattern.replace_all(text, renamed).into_owned()
    }

    /// Notes the ids that git gave the `old` objects. If it refused, they are lost.
    fn note(&mut self, old: Vec<String>, new: Option<Vec<String>>) {
        match new.filter(|new| new.len() == old.len()) {
            Some(new) => {
                self.new_ids.extend(old.into_iter().zip(new).filter(|(old, new)| old != new))
            }
            None => self.lost.extend(old),
        }
    }
}

/// A tree, a commit or a tag that has yet to be written.
struct Waiting {
    kind: String,
    bytes: Vec<u8>,
    /// The objects that it refers to.
    parts: Vec<String>,
}

/// The object that a line of a tree refers to. A submodule's commit is in another repository.
fn entry_id(line: &str) -> Option<&str> {
    let mut words = line.split([' ', '\t']).skip(1);
    words.next().filter(|kind| *kind != "commit").and(words.next())
}

impl Waiting {
    fn new(kind: &str, bytes: Vec<u8>) -> Self {
        let text = String::from_utf8_lossy(&bytes);
        let mut parts = Vec::new();
        for line in text.lines().take_while(|line| !line.is_empty()) {
            match line.split_once(' ') {
                _ if kind == "tree" => parts.extend(entry_id(line).map(String::from)),
                Some(("tree" | "parent" | "object", id)) => parts.push(id.into()),
                _ => {}
            }
        }
        Self { kind: kind.into(), bytes, parts }
    }
}

pub(super) struct Rebuilder<'a> {
    pub git: &'a Git,
    pub history: &'a FileHistory,
    /// Where Retake finds the project that is being set.
    pub view: &'a Path,
    /// The user's own project, whose files know the secrets.
    pub original: &'a Path,
}

impl Rebuilder<'_> {
    pub fn make(&self, wanted: BTreeSet<&str>, secrets: &mut SecretFilter) -> Option<Rebuilt> {
        let kept = &self.history.git_objects;
        let absent =
            self.git.missing(wanted.iter().copied().chain(kept.keys().map(String::as_str)))?;
        let mut rebuilt = Rebuilt::default();
        let mut blobs = Vec::new();
        let mut waiting = BTreeMap::new();
        let mut unchecked = Vec::new();
        let mut seen = BTreeSet::new();
        let mut next: Vec<String> =
            wanted.into_iter().filter(|id| absent.contains(*id)).map(String::from).collect();
        while let Some(id) = next.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let Some(effect) = kept.get(&id) else {
                unchecked.push(id);
                continue;
            };
            if !absent.contains(&id) {
                continue;
            }
            let kind =
                effect.step.attributes.get(attribute::OBJECT_TYPE).map_or("", String::as_str);
            match (kind, self.content(&effect.step, secrets)) {
                ("blob", Some(bytes)) => blobs.push((id, bytes)),
                ("blob", None) => {
                    rebuilt.left_out.insert(id);
                }
                ("tree" | "commit" | "tag", Some(bytes)) => {
                    let object = Waiting::new(kind, bytes);
                    next.extend(object.parts.iter().cloned());
                    waiting.insert(id, object);
                }
                _ => unchecked.push(id),
            }
        }
        rebuilt.lost = self.git.missing(unchecked.iter().map(String::as_str))?;
        self.write_blobs(blobs, &mut rebuilt);
        let inexact = rebuilt.new_ids.keys().chain(&rebuilt.left_out);
        let paths = inexact.filter_map(|id| kept.get(id)?.step.blob_of());
        rebuilt.inexact_paths = paths.map(String::from).collect();
        self.write_rest(waiting, &mut rebuilt);
        Some(rebuilt)
    }

    fn content(&self, effect: &Step, secrets: &mut SecretFilter) -> Option<Vec<u8>> {
        let file_in = |root| Content::read(&place(root, effect.blob_of()?).ok()?).ok();
        let Some(body) = effect.output else {
            // A file that no trace holds is today's in a rerun, and so is what git gets of it.
            return match file_in(self.view)? {
                Content::File { bytes, .. } => Some(bytes),
                Content::Link(target) => Some(target.into_bytes()),
                _ => None,
            };
        };
        let content = self.history.trace.value(body).ok()?;
        let bytes = Entry { content, ..Entry::absent("") }.bytes().ok()?;
        if !secrets.masker.restore(&bytes).1.is_empty()
            && let Some(Content::File { bytes, .. }) = file_in(self.original)
        {
            secrets.masker.mask(&bytes);
        }
        if secrets.masker.missing_in_binary(&bytes).is_some() {
            return None;
        }
        // The project's own path stays, since a copy's path in its place would change the id.
        Some(secrets.masker.secrets().restore(&bytes).into_owned())
    }

    fn write_blobs(&self, blobs: Vec<(String, Vec<u8>)>, rebuilt: &mut Rebuilt) {
        if blobs.is_empty() {
            return;
        }
        let mut stream = Vec::new();
        for (_, bytes) in &blobs {
            stream.extend(format!("blob\nmark :1\ndata {}\n", bytes.len()).bytes());
            stream.extend(bytes);
            stream.extend(b"\nget-mark :1\n");
        }
        let old = blobs.into_iter().map(|(id, _)| id).collect();
        rebuilt.note(old, self.git.lines(&["fast-import", "--quiet"], &stream));
    }

    /// Writes each object once all of its parts have their ids.
    fn write_rest(&self, mut waiting: BTreeMap<String, Waiting>, rebuilt: &mut Rebuilt) {
        loop {
            let is_ready =
                |object: &Waiting| !object.parts.iter().any(|it| waiting.contains_key(it));
            let ready: Vec<_> =
                waiting.iter().filter(|(_, it)| is_ready(it)).map(|(id, _)| id.clone()).collect();
            if ready.is_empty() {
                // Only a damaged trace has objects left here, which refer to each other.
                return rebuilt.lost.extend(waiting.into_keys());
            }
            let (mut trees, mut listings) = (Vec::new(), Vec::new());
            for (id, object) in ready.iter().filter_map(|id| waiting.remove_entry(id)) {
                if object.parts.iter().any(|part| rebuilt.lost.contains(part)) {
                    rebuilt.lost.insert(id);
                } else if object.kind == "tree" {
                    for line in String::from_utf8_lossy(&object.bytes).split_inclusive('\n') {
                        if !entry_id(line).is_some_and(|id| rebuilt.left_out.contains(id)) {
                            listings.extend(rebuilt.with_new_ids(line.as_bytes()));
                        }
                    }
                    listings.push(b'\n');
                    trees.push(id);
                } else {
                    let write = ["hash-object", "-w", "-t", &object.kind, "--stdin"];
                    let new = self.git.lines(&write, &rebuilt.with_new_ids(&object.bytes));
                    rebuilt.note(vec![id], new);
                }
            }
            if !trees.is_empty() {
                rebuilt.note(trees, self.git.lines(&["mktree", "--batch"], &listings));
            }
        }
    }
}
