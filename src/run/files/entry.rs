//! One file as a trace keeps it, and how it is put back.

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::base::{os, text};
use crate::run::control::Warning;
use crate::run::output::BranchWriter;
use crate::store::Trace;
use crate::trace::*;

const LARGEST_FILE: u64 = 16 << 20;
/// A file written this recently can be written again without its time changing.
const SETTLING: Duration = Duration::from_millis(100);

/// What shows, without reading a file, that it has not changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(SystemTime, u64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok()?;
        let changed = os::changed(&metadata);
        changed.elapsed().is_ok_and(|age| age > SETTLING).then_some(Self(changed, metadata.len()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Relative to the run's folder, if it lies inside.
    pub path: String,
    /// Its text, `{"base64": …}`, `{"link": …}`, or null once it is deleted.
    pub content: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    executable: bool,
}

impl Entry {
    /// `None`, with a warning, for a file that cannot be kept.
    pub fn read(file: &Path, path: String, writer: &mut BranchWriter) -> Option<Self> {
        let read = |writer: &mut BranchWriter| -> io::Result<(Value, bool)> {
            let metadata = fs::symlink_metadata(file)?;
            if metadata.is_symlink() {
                return Ok((json!({"link": fs::read_link(file)?.to_string_lossy()}), false));
            } else if !metadata.is_file() {
                return Ok((Value::Null, false));
            } else if metadata.len() > LARGEST_FILE {
                return Err(io::Error::other(format!(
                    "it is larger than {}",
                    text::bytes(LARGEST_FILE)
                )));
            }
            let bytes = writer.secrets.masker.mask(&fs::read(file)?).into_owned();
            let content = String::from_utf8(bytes).map_or_else(
                |binary| json!({"base64": BASE64_STANDARD.encode(binary.as_bytes())}),
                Value::from,
            );
            Ok((content, os::is_executable(&metadata)))
        };
        match read(writer) {
            Ok((content, executable)) => Some(Self { path, content, executable }),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Some(Self { path, content: Value::Null, executable: false })
            }
            Err(cause) => {
                writer.warnings.warn(Warning::Problem(Error::file(
                    "keep",
                    Path::new(&path),
                    &cause,
                )));
                None
            }
        }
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

    /// Where it goes under `root`. The path is untrusted, so it may not climb or pass a link.
    fn place(&self, root: &Path) -> Result<PathBuf> {
        let mut place = root.to_owned();
        for component in Path::new(&self.path).components() {
            if !matches!(component, Component::Normal(_)) || (place != root && place.is_symlink()) {
                return Err(Error::new(format!("{} lies outside the run's folder", self.path))
                    .hint("fork with --mode model, which restores no file"));
            }
            place.push(component);
        }
        Some(place).filter(|place| place != root).ok_or_else(|| Error::new("a file has no name"))
    }

    /// Puts the file into `root`. Secrets come back from the user's own file under `original`.
    pub fn write(&self, root: &Path, original: &Path, writer: &mut BranchWriter) -> Result<()> {
        let place = self.place(root)?;
        let failed = |cause| Error::file("write", Path::new(&self.path), &cause);
        match fs::symlink_metadata(&place) {
            Ok(old) if old.is_dir() && self.content.is_null() => {}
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
        let binary = || {
            BASE64_STANDARD
                .decode(self.content["base64"].as_str().unwrap_or_default())
                .unwrap_or_default()
        };
        let bytes = self.content.as_str().map_or_else(binary, |text| text.into());
        if !writer.secrets.masker.restore(&bytes).1.is_empty() {
            Self::read(&original.join(&self.path), self.path.clone(), writer);
        }
        fs::write(&place, writer.secrets.unmask(&bytes)).map_err(failed)?;
        if self.executable { os::make_executable(&place).map_err(failed) } else { Ok(()) }
    }
}
