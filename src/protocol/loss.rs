//! What a rewritten request or response lacks, compared with the original.

use std::fmt;

use super::Rewritten;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LossKind {
    /// The rewrite dropped or changed something that it could not keep.
    Dropped,
    /// Something went only because an edit removed what it depends on, such as a call's result.
    KnockOn,
    /// The model saw something that the trace does not hold.
    NotInTrace,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Loss {
    pub kind: LossKind,
    /// The loss in words for the user. Code decides by `kind` instead.
    pub text: String,
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Collects the losses of one rewrite, each once.
#[derive(Debug, Default)]
pub struct Losses(Vec<Loss>);

impl Losses {
    /// Notes a loss of the usual kind, `Dropped`.
    pub fn note(&mut self, text: impl Into<String>) {
        self.note_as(LossKind::Dropped, text);
    }

    pub fn note_as(&mut self, kind: LossKind, text: impl Into<String>) {
        let loss = Loss { kind, text: text.into() };
        if !self.0.contains(&loss) {
            self.0.push(loss);
        }
    }

    pub fn with<T>(self, value: T) -> Rewritten<T> {
        Rewritten { value, losses: self.0 }
    }
}
