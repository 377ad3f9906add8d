//! Writing a redacted copy of a trace, or of one of its conversations.

use std::path::PathBuf;

use crate::base::error::Result;
use crate::export::whose_conversations;
use crate::run::{CarriedFiles, Joined, with_prerequisites};
use crate::secrets::{self, Patterns, Redacted};
use crate::store::Trace;
use crate::store::keys::Protection;
use crate::trace::BranchId;

pub struct Redaction {
    pub view: Trace,
    pub branches: Vec<BranchId>,
    pub patterns: Patterns,
    pub output: PathBuf,
    pub protection: Protection,
}

pub struct RedactedCopy {
    pub redacted: Redacted,
    pub files: CarriedFiles,
    /// Labels and values, for any front end to lay out.
    pub rows: Vec<(&'static str, String)>,
}

impl Redaction {
    /// What the copy of one conversation would hold that may be other users'.
    pub fn joined(&self) -> Option<Joined> {
        self.view.conversation().and_then(|_| Joined::in_trace(&self.view, &self.branches))
    }

    pub fn write(self, with_joined: bool) -> Result<RedactedCopy> {
        Joined::check(self.joined(), with_joined)?;
        let Self { mut view, branches, patterns, output, protection } = self;
        for &branch in &branches {
            view = with_prerequisites(&view, branch);
        }
        let redacted = secrets::redact(&view, &branches, &patterns, &output, protection)?;
        let files = CarriedFiles::of(&view, &branches)?;
        let mut rows = redacted.rows();
        rows.extend(files.row());
        rows.extend(whose_conversations(&view, &branches).map(|whose| ("holds", whose)));
        Ok(RedactedCopy { redacted, files, rows })
    }
}
