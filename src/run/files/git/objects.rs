//! Git's objects as a trace keeps them.
//!
//! Each is stored as text, in the way that a file is. A pack would be smaller, but would hide its
//! secrets from masking and from `redact`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Git, SUBMODULE_MODE};
use crate::run::files::entry::{Content, Entry, LARGEST_FILE};
use crate::run::files::walk::is_storable;
use crate::run::output::BranchWriter;
use crate::trace::*;

/// The name of an effect that holds one object.
pub const OBJECT_EFFECT: &str = "git-object";
/// The limits of what one step adds.
pub(super) const MOST_OBJECTS: usize = 4000;
pub(super) const MOST_BYTES: u64 = 32 << 20;

pub(super) struct Object {
    pub id: String,
    /// `commit`, `tree`, `blob` or `tag`.
    kind: String,
    /// Where a blob was found, from the project's root.
    path: Option<String>,
    size: u64,
}

impl Object {
    /// Nothing says that a blob without a path is no credential file.
    fn may_be_stored(&self) -> bool {
        self.size <= LARGEST_FILE
            && (self.kind != "blob" || self.path.as_deref().is_some_and(is_storable))
    }

    fn effect(&self, bytes: Option<&[u8]>, writer: &mut BranchWriter) -> Step {
        let mut effect = Step::new(Kind::Event, OBJECT_EFFECT, MAIN_AGENT);
        effect.attributes.insert(attribute::OBJECT.into(), self.id.clone());
        effect.attributes.insert(attribute::OBJECT_TYPE.into(), self.kind.clone());
        if let Some(path) = &self.path {
            effect.attributes.insert(attribute::BLOB_OF.into(), path.clone());
        }
        if let Some(bytes) = bytes {
            let bytes =
                if self.kind == "tree" { listing(bytes, self.id.len() / 2) } else { bytes.into() };
            let content = Content::File { bytes, executable: false };
            let entry = Entry::new("", &content, &mut writer.secrets);
            effect.output = writer.put_bytes(entry.content.to_string().as_bytes());
        }
        effect
    }
}

pub(super) fn fit_limits(objects: &[Object]) -> bool {
    let sizes = objects.iter().filter(|it| it.may_be_stored()).map(|it| it.size);
    objects.len() <= MOST_OBJECTS && sizes.sum::<u64>() <= MOST_BYTES
}

/// A name as `git mktree` reads it.
fn quoted(name: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(name)
        && !text.contains(|c: char| c.is_control() || c == '"')
    {
        return text.into();
    }
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' | ..0x20 | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(*byte).to_string(),
    };
    format!("\"{}\"", name.iter().map(escape).collect::<String>())
}

/// A tree as `git ls-tree` prints it. Asking git would take a process for each tree.
fn listing(mut tree: &[u8], id_bytes: usize) -> Vec<u8> {
    let mut lines = String::new();
    while let Some(space) = memchr::memchr(b' ', tree)
        && let Some(end) = memchr::memchr(0, tree).filter(|end| *end > space)
        && let Some(id) = tree.get(end + 1..end + 1 + id_bytes)
    {
        let mode = String::from_utf8_lossy(&tree[..space]);
        let kind = match &*mode {
            "40000" => "tree",
            SUBMODULE_MODE => "commit",
            _ => "blob",
        };
        let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        lines += &format!("{mode:0>6} {kind} {id}\t{}\n", quoted(&tree[space + 1..end]));
        tree = &tree[end + 1 + id_bytes..];
    }
    lines.into_bytes()
}

/// Which objects of one repository are wanted.
pub(super) struct Search<'a> {
    /// The way from the project's root to the repository's.
    pub prefix: &'a str,
    pub tips: BTreeSet<&'a str>,
    /// Nothing is wanted that these revisions reach.
    pub known: &'a BTreeSet<String>,
    /// The path of each blob among the tips.
    pub paths: BTreeMap<&'a str, &'a str>,
}

impl Git {
    /// `more` are further arguments for `git rev-list`.
    pub(super) fn find_objects(&self, search: &Search, more: &[&str]) -> Option<Vec<Object>> {
        let mut asked: String = search.tips.iter().map(|tip| format!("{tip}\n")).collect();
        asked.extend(search.known.iter().map(|known| format!("^{known}\n")));
        let most = format!("--max-count={}", MOST_OBJECTS + 1);
        let list =
            ["rev-list", "--objects", "--ignore-missing", "--missing=allow-any", &most, "--stdin"];
        let listed = self.run_offline(&[&list, more].concat(), asked.as_bytes())?;
        let check = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)";
        let mut objects = Vec::new();
        for line in self.lines(&["cat-file", check], &listed)? {
            let [id, kind, size, path] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let path = search.paths.get(id).copied().unwrap_or(path);
            let path =
                (kind == "blob" && !path.is_empty()).then(|| format!("{}{path}", search.prefix));
            objects.push(Object {
                id: id.into(),
                kind: kind.into(),
                path,
                size: size.parse().ok()?,
            });
        }
        Some(objects)
    }

    /// An effect for each object. One that may not be stored has no content.
    pub(super) fn effects_of(
        &self,
        objects: &[Object],
        writer: &mut BranchWriter,
    ) -> Option<Vec<Step>> {
        let storable = objects.iter().filter(|it| it.may_be_stored());
        let asked: String = storable.map(|it| format!("{}\n", it.id)).collect();
        let output = self.run_offline(&["cat-file", "--batch"], asked.as_bytes())?;
        let mut rest = &output[..];
        let mut effects = Vec::new();
        for object in objects {
            let mut bytes = None;
            if object.may_be_stored() {
                // A line comes before the content, and a line feed after it.
                let start = memchr::memchr(b'\n', rest)? + 1;
                let end = start + object.size as usize;
                bytes = Some(rest.get(start..end)?);
                rest = rest.get(end + 1..)?;
            }
            effects.push(object.effect(bytes, writer));
        }
        Some(effects)
    }
}
