//! A case's recording: one run, alone in a trace.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use crate::analysis::effects::Effects;
use crate::base::error::{Error, Result};
use crate::base::own_key;
use crate::base::text::one_line;
use crate::run::{ConversationFiles, FileHistory, Project};
use crate::secrets::UnmaskedSearch;
use crate::store::keys::Protection;
use crate::store::{self, Content, Filter, Options, Trace, Writer};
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
    search: Option<UnmaskedSearch>,
}

impl Filter for AsFixed<'_> {
    fn bytes<'b>(&mut self, _content: Content, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        if let Some(search) = &mut self.search {
            search.look_at_bytes(bytes);
        }
        Cow::Borrowed(bytes)
    }

    fn branch(&mut self, branch: &mut Branch) {
        branch.name = MAIN_BRANCH.into();
        branch.experiment = None;
        branch.hidden = false;
    }

    fn step(&mut self, step: &mut Step) {
        if let Some(search) = &mut self.search {
            search.look_at_step(self.trace, step);
        }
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

struct Unchanged;

impl Filter for Unchanged {}

/// Saves `branch` as a trace at `path`. If that fails, the old file is left as it was. For a trace
/// that is narrowed to one conversation, `files` go along.
///
/// A case is committed. So unless `plaintext` is set, one that may hold what its readers should not
/// see is encrypted, and the result says why.
pub fn save(
    trace: &Trace,
    branch: &Branch,
    path: &Path,
    files: ConversationFiles,
    plaintext: bool,
) -> Result<Option<String>> {
    let failed = |cause| Error::file("write", path, &cause);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let drafts = tempfile::tempdir_in(folder.unwrap_or(".".as_ref())).map_err(failed)?;
    let mut draft = drafts.path().join("draft");
    let options = Options { protection: trace.protection(), salt: Some(trace.salt()), level: 19 };
    let mut writer = Writer::create(&draft, &options)?;
    let history = FileHistory::of_effects(trace, &Effects::of(trace, branch.id))?;
    let (changed, found) = (history.changed_paths(), history.paths_until(0));
    let search = (!plaintext && !trace.is_encrypted()).then(|| UnmaskedSearch::new(trace));
    let mut filter = AsFixed { trace, changed, found, files, search };
    let copied = store::copy(trace, &[branch.id], &mut writer, &mut filter)?;
    writer.finish()?;
    if let Some((step, what)) = copied.losses.iter().find_map(|l| Some((l.step?, &l.what))) {
        return Err(Error::new(format!("step {step} is damaged: {what} is lost"))
            .hint("record the run again"));
    }
    let mut reasons = Vec::new();
    if let Some(search) = filter.search {
        reasons.extend(search.found.into_iter().map(|found| found.describe().to_owned()));
        let folder = trace.command(branch.id).map_or(".", |command| &command.folder);
        // A conversation's files go along only if the user names them.
        let private = history.private_files(&Project::at(folder.as_ref()))?;
        if !private.is_empty() && trace.conversation().is_none() {
            let names = one_line(&private.join(", "), 200);
            reasons.push(format!("{names}, which is not in the repository"));
        }
    }
    if !reasons.is_empty() {
        let readable = Trace::open(&draft)?;
        let options = Options { protection: Protection::for_placeholder_key()?, ..options };
        draft = drafts.path().join("encrypted");
        let branches = [readable.pick_branch(None)?.id];
        store::copy_to_file(&readable, &branches, &draft, &options, &mut Unchanged)?;
    }
    std::fs::rename(&draft, path).map_err(failed)?;
    Ok((!reasons.is_empty()).then(|| {
        format!(
            "its recording is encrypted, because it holds {}; others and CI need {} set to what \
             `retake keys --placeholder` prints",
            reasons.join(" and "),
            own_key::VARIABLE
        )
    }))
}
