//! Writing an export: private, whole or not at all, and over nothing but an earlier one.

use std::io::{BufWriter, Read, Write};
use std::path::Path;

use super::receipts::matches_receipt;
use crate::base::error::{Error, Result};
use crate::base::os;

/// How a JUnit report and each kind of export but training data starts.
const OPENINGS: &str = concat!(
    r#"(?s-u)\A(\{\s*"format": ?"retake-json""#,
    r#"|\{"resourceSpans":\[\{"resource":.{0,400}"scope":\{"name":"retake""#,
    r#"|<!doctype html>\n.{0,100}content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">"#,
    r"|# `[^\n]*\n\n## Branch `",
    r#"|<\?xml [^\n]*\n<testsuites>\n  <testsuite name="retake" )"#,
);

fn starts_as_an_export(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head));
    read.is_ok() && regex::bytes::Regex::new(OPENINGS).is_ok_and(|it| it.is_match(&head))
}

/// Refuses a destination that is one of `sources` under any name, or any other file but an export.
pub fn check_destination(path: &Path, sources: &[impl AsRef<Path>]) -> Result<()> {
    let Ok(target) = path.metadata() else { return Ok(()) };
    let is_target = |source: &Path| source.metadata().is_ok_and(|it| os::same_file(&it, &target));
    let what = if sources.iter().any(|source| is_target(source.as_ref())) {
        "the file being exported"
    } else if crate::store::is_trace(path) {
        "a trace"
    } else if target.is_file()
        && target.len() > 0
        && !starts_as_an_export(path)
        && !matches_receipt(path)
    {
        "not an earlier export"
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{} is {what}, and would be lost", path.display()))
        .hint("choose another name for the export, or remove that file"))
}

/// Puts what `write` gives at `path`. After a failure, what was there is still there.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |cause: std::io::Error| Error::file("write", path, &cause);
    let fill = |file: &std::fs::File| {
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.flush().map_err(failed)
    };
    os::survive_file_size_limit();
    // A pipe or a device cannot be replaced, only written to.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return fill(&std::fs::File::options().write(true).open(path).map_err(failed)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    folder.metadata().map_err(failed)?;
    let draft = tempfile::Builder::new().prefix(".retake-").tempfile_in(folder).map_err(failed)?;
    fill(draft.as_file())?;
    draft.persist(&target).map(drop).map_err(|cause| failed(cause.error))
}
