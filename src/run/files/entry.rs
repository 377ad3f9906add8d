//! One file as a trace keeps it, and how it is put back.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::database::{has_log, is_database, read_whole, remove_side_files};
use super::scan::is_folder;
use super::walk::glob_of;
use crate::base::error::{Error, Result};
use crate::base::{os, text};
use crate::run::output::{BranchWriter, SecretFilter};
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::*;

pub const LARGEST_FILE: u64 = 16 << 20;

/// What is at a path, before any masking.
#[derive(Debug, Clone)]
pub enum Content {
    Absent,
    Folder,
    Link(String),
    File { bytes: Vec<u8>, executable: bool },
}

impl Content {
    pub fn read(file: &Path) -> io::Result<Self> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let read = || {
            let metadata = fs::symlink_metadata(file)?;
            if metadata.is_symlink() {
                Ok(Self::Link(fs::read_link(file)?.to_string_lossy().into_owned()))
            } else if metadata.is_dir() && file.to_str().is_some_and(is_folder) {
                Ok(Self::Folder)
            } else if !metadata.is_file() {
                Ok(Self::Absent)
            } else if metadata.len() > LARGEST_FILE {
                Err(io::Error::other(format!("it is larger than {}", text::bytes(LARGEST_FILE))))
            } else {
                Ok(Self::File {
                    bytes: read_whole(file)?,
                    executable: os::is_executable(&metadata),
                })
            }
        };
        match read() {
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(Self::Absent),
            result => result,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Relative to the run's folder or its repository, if it lies inside.
    pub path: String,
    /// Its text, `{"base64": …}`, `{"link": …}`, `{"folder": true}`, or null once it is deleted.
    pub content: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: bool,
}

/// Where `path` goes under `root`. It is untrusted, so it may not climb or pass a link.
pub fn place(root: &Path, path: &str) -> Result<PathBuf> {
    let mut place = root.to_owned();
    for component in Path::new(path).components() {
        if !matches!(component, Component::Normal(_)) || (place != root && place.is_symlink()) {
            return Err(Error::new(format!("{path} lies outside the run's folder"))
                .hint("fork with --mode model, which restores no file"));
        }
        place.push(component);
    }
    Some(place).filter(|place| place != root).ok_or_else(|| Error::new("a file has no name"))
}

impl Entry {
    pub fn absent(path: &str) -> Self {
        Self { path: path.into(), content: Value::Null, executable: false }
    }

    pub fn new(path: &str, content: &Content, secrets: &mut SecretFilter) -> Self {
        let (content, executable) = match content {
            Content::Absent => (Value::Null, false),
            Content::Folder => (json!({"folder": true}), false),
            Content::Link(target) => (json!({"link": target}), false),
            Content::File { bytes, executable } => {
                let content = match String::from_utf8(secrets.masker.mask(bytes).into_owned()) {
                    Ok(text) => text.into(),
                    Err(binary) => json!({"base64": BASE64_STANDARD.encode(binary.as_bytes())}),
                };
                (content, *executable)
            }
        };
        Self { path: path.into(), content, executable }
    }

    /// Reads a file. One that cannot be kept gives `None`, with a warning.
    pub fn read(file: &Path, path: &str, secrets: &mut SecretFilter) -> Option<Self> {
        let content = Content::read(file);
        let content =
            content.inspect_err(|cause| secrets.warn(Error::file("keep", Path::new(path), cause)));
        Some(Self::new(path, &content.ok()?, secrets))
    }

    pub fn size(&self) -> usize {
        self.content.as_str().or(self.content["base64"].as_str()).map_or(0, str::len)
            + self.path.len()
    }

    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(format!("{}{}", self.executable, self.content).as_bytes())
    }

    pub fn step(&self, agent: &str, writer: &mut BranchWriter) -> Step {
        let mut step = Step::new(Kind::State, format!("{FILE_PREFIX}{}", self.path), agent);
        step.output = writer.put_bytes(self.content.to_string().as_bytes());
        step.summary = match &self.content {
            Value::Null => "deleted".into(),
            _ if is_folder(&self.path) => "made".into(),
            Value::String(text) => text::plural(text.lines().count(), "line"),
            other => other.get("link").map_or("binary".into(), |target| {
                text::one_line(&format!("link to {target}"), SUMMARY_COLUMNS)
            }),
        };
        step.mark(attribute::EXECUTABLE, self.executable);
        step
    }

    pub fn of_step(trace: &Trace, step: &Step) -> Result<Option<Self>> {
        let Some((path, body)) = step.file().zip(step.output) else { return Ok(None) };
        Ok(Some(Self {
            path: path.into(),
            content: trace.value(body)?,
            executable: step.is(attribute::EXECUTABLE),
        }))
    }

    /// What the file holds, with its secrets still masked.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        if let Some(text) = self.content.as_str() {
            return Ok(text.into());
        }
        let decoded =
            self.content["base64"].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
        decoded.ok_or_else(|| {
            Error::new(format!("the trace's copy of {} is damaged", self.path))
                .hint("if this is a redacted copy, redact the original again")
        })
    }

    /// What the file holds, with the secrets that are known or that `own_file` has.
    fn unmasked(&self, own_file: &Path, secrets: &mut SecretFilter) -> Result<Bytes> {
        let bytes = self.bytes()?;
        let (restored, unknown) = secrets.masker.restore_and_learn(&bytes, false);
        if unknown.is_empty() {
            return Ok(restored.into_owned().into());
        }
        Self::read(own_file, &self.path, secrets);
        let path = &self.path;
        let (restored, unknown) = secrets.masker.restore(&bytes);
        if !unknown.is_empty() {
            if let Some(placeholder) = secrets.masker.missing_in_binary(&bytes) {
                let problem =
                    format!("{path} is binary, and broken without the secret of {placeholder}");
                // The flag's paths start at the run's folder, which may lie below the project's root.
                let own = text::shell_words(&[glob_of(&own_file.to_string_lossy())]);
                return Err(Error::new(problem).hint(format!(
                    "replay or fork with `--current {own}` to use today's file, or put back a \
                     version of it that has the secret"
                )));
            }
            secrets.note_masked_file(path, unknown.len());
        }
        Ok(restored.into_owned().into())
    }

    /// Whether masking has taken a secret out of the file.
    pub fn has_placeholders(&self) -> bool {
        let knows_nothing = Masker::credentials_only([0; 16]);
        self.bytes().is_ok_and(|bytes| !knows_nothing.restore(&bytes).1.is_empty())
    }

    /// Puts the file into `root`. Secrets come back from the user's own file under `original`.
    pub fn write(&self, root: &Path, original: &Path, secrets: &mut SecretFilter) -> Result<()> {
        let place = place(root, &self.path)?;
        // No run stores such a file, and a hook or a setting there would make git run a command.
        if self.path.split('/').any(|part| part.eq_ignore_ascii_case(".git")) {
            secrets.warn(Error::new(format!("{} is git's own, so it was not written", self.path)));
            return Ok(());
        }
        let failed = |cause| Error::file("write", Path::new(&self.path), &cause);
        if is_folder(&self.path) {
            let is_there = fs::symlink_metadata(&place).is_ok_and(|found| found.is_dir());
            return match (self.content.is_null(), is_there) {
                (true, true) => fs::remove_dir_all(&place).map_err(failed),
                (true, false) if place.is_symlink() => fs::remove_file(&place).map_err(failed),
                (false, false) if !place.is_symlink() => {
                    let _ = fs::remove_file(&place);
                    fs::create_dir_all(&place).map_err(failed)
                }
                _ => Ok(()),
            };
        }
        // Writing it again would cost a copy, and lose its time and its mode.
        if !has_log(&place)
            && Content::read(&place)
                .is_ok_and(|it| Self::new(&self.path, &it, secrets).hash() == self.hash())
        {
            return Ok(());
        }
        let is_file = !self.content.is_null() && self.content.get("link").is_none();
        let bytes =
            is_file.then(|| self.unmasked(&original.join(&self.path), secrets)).transpose()?;
        if is_database(&place) {
            remove_side_files(&place, |_| false);
        }
        match fs::symlink_metadata(&place) {
            Ok(old) if old.is_dir() => fs::remove_dir_all(&place).map_err(failed)?,
            Ok(_) => fs::remove_file(&place).map_err(failed)?,
            Err(_) => {}
        }
        if self.content.is_null() {
            return Ok(());
        }
        place.parent().map(fs::create_dir_all).transpose().map_err(failed)?;
        if let Some(target) = self.content["link"].as_str() {
            return os::link(Path::new(target), &place).map_err(failed);
        }
        fs::write(&place, bytes.unwrap_or_default()).map_err(failed)?;
        if self.executable { os::make_executable(&place).map_err(failed) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::cancel::Cancel;
    use crate::run::control::{Control, Warnings};

    #[test]
    fn a_file_whose_base64_is_damaged_is_an_error_and_not_an_empty_file() {
        let content = json!({"base64": "U1FM[redacted:email:1]"});
        assert!(Entry { content, ..Entry::absent("a.db") }.bytes().is_err());
    }

    #[test]
    fn a_trace_cannot_write_a_hook_or_a_setting_of_git() {
        let root = tempfile::tempdir().unwrap();
        let warnings = Warnings::new(&Control::silent(Cancel::default()));
        let mut secrets = SecretFilter::new(Masker::credentials_only([0; 16]), warnings);
        for path in [".git/config", "sub/.GIT/hooks/pre-commit", "sub/.git", ".gitignore"] {
            let entry = Entry { content: "text".into(), ..Entry::absent(path) };
            entry.write(root.path(), root.path(), &mut secrets).unwrap();
            assert_eq!(root.path().join(path).exists(), path == ".gitignore", "{path}");
        }
    }
}
