//! A case's recording: one run, alone in a trace.

use std::collections::BTreeSet;
use std::path::Path;

use crate::analysis::effects::Effects;
use crate::base::error::{Error, Result};
use crate::run::{ConversationFiles, FileHistory};
use crate::store::{self, Filter, Options, Trace, Writer};
use crate::trace::*;

pub const EXTENSION: &str = "retake";

/// Makes a fork into the run that an agent with the fix would have had. If the edits stayed, the
/// case would pass whatever became of the agent.
struct AsFixed<'a> {
    trace: &'a Trace,
    /// The files that the run changed. A case keeps only these, and takes all others as they are
    /// today.
    changed: BTreeSet<&'a str>,
    /// The files that the trace holds as the run found them.
    found: BTreeSet<&'a str>,
    files: ConversationFiles,
}

impl Filter for AsFixed<'_> {
    fn branch(&mut self, branch: &mut Branch) {
        branch.name = MAIN_BRANCH.into();
        branch.experiment = None;
        branch.hidden = false;
    }

    fn step(&mut self, step: &mut Step) {
        // A file that a case takes as it is today does not come along in a commit either.
        if let Some(path) = step.blob_of()
            && !self.changed.contains(path)
            && (self.found.contains(path) || step.is(attribute::AT_START))
        {
            step.output = None;
        }
        step.labels.retain(|label| *label != Label::Driven);
        // The fixed agent would pass the edited arguments itself.
        if step.kind == Kind::Tool && step.call_id.is_none() && step.has(Label::Edited) {
            step.agent_side.input = None;
        }
        if step.kind != Kind::Model || step.agent_side.input.is_none() {
            return;
        }
        // A translation, or history that was written out, is no part of the fix.
        let sent = self.trace.agent_request(step).and_then(|request| request.decode());
        if !step.has(Label::Translated) && sent.is_ok_and(|context| context.held.is_none()) {
            step.agent_side.input = None;
        }
    }

    fn keeps_effect(&mut self, effect: &Step) -> bool {
        effect.file().is_none_or(|path| self.changed.contains(path))
    }

    fn keeps(&mut self, annotation: &Annotation) -> bool {
        !matches!(annotation.content, Remark::Data { .. })
    }

    fn add_to(&mut self, branch: BranchId, writer: &mut Writer) -> Result<()> {
        self.files.add_to(branch, writer)
    }
}

/// Saves `branch` as a trace at `path`. If that fails, the old file is left as it was.
pub fn save(trace: &Trace, branch: &Branch, path: &Path) -> Result<()> {
    save_with(trace, branch, path, ConversationFiles::default())
}

/// Like `save`, for a trace that is narrowed to one conversation, with the files that go along.
pub fn save_with(
    trace: &Trace,
    branch: &Branch,
    path: &Path,
    files: ConversationFiles,
) -> Result<()> {
    let failed = |cause| Error::file("write", path, &cause);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let drafts = tempfile::tempdir_in(folder.unwrap_or(".".as_ref())).map_err(failed)?;
    let draft = drafts.path().join("draft");
    let options = Options { protection: trace.protection(), salt: Some(trace.salt()), level: 19 };
    let mut writer = Writer::create(&draft, &options)?;
    let history = FileHistory::of_effects(trace, &Effects::of(trace, branch.id))?;
    let (changed, found) = (history.changed_paths(), history.paths_until(0));
    let mut filter = AsFixed { trace, changed, found, files };
    let copied = store::copy(trace, &[branch.id], &mut writer, &mut filter)?;
    writer.finish()?;
    if let Some((step, what)) = copied.losses.iter().find_map(|l| Some((l.step?, &l.what))) {
        return Err(Error::new(format!("step {step} is damaged: {what} is lost"))
            .hint("record the run again"));
    }
    std::fs::rename(&draft, path).map_err(failed)
}
