//! Why a handler ends the run. Only the session's own loop acts on it, by killing the agent.

use crate::base::error::Error;
use crate::run::divergence::Divergence;
use crate::trace::Ending;

#[derive(Debug)]
pub enum Halt {
    Diverged(Divergence),
    StepLimit,
    Cancelled,
    Held { what: String, peer: String },
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Halt {
    pub fn ending(&self) -> Ending {
        match self {
            Self::Diverged(divergence) => Ending::Diverged { reason: divergence.describe() },
            Self::StepLimit => Ending::StepLimit,
            Self::Cancelled => Ending::Cancelled,
            Self::Held { what, peer } => Ending::Held { what: what.clone(), peer: peer.clone() },
            Self::Failed(error) => {
                let hint = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
                Ending::Failed { reason: format!("{error}{hint}") }
            }
        }
    }
}
