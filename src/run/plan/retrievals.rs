//! Finds the model calls that read a retrieval's documents.

use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::run::conversation::items::items;
use crate::run::edits::{NotFound, find_holder};
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::trace::{Kind, Step, StepId, document_texts};

/// A document that none of so many calls has quoted is taken for unused.
const REACH: usize = 20;

fn texts_of(recording: &RecordedBranch, step: &Step) -> Result<Vec<String>> {
    Ok(document_texts(&recording.trace.text(step.output)?))
}

/// The text of the document with this number.
pub fn document_at(recording: &RecordedBranch, at: &RecordedStep, number: usize) -> Result<String> {
    let texts = texts_of(recording, &at.step)?;
    number.checked_sub(1).and_then(|index| texts.get(index)).cloned().ok_or_else(|| {
        let count = plural(texts.len(), "document");
        Error::new(format!("there is no document {number}: step {} found {count}", at.number))
            .hint(format!("`retake show FILE {}` lists them, and the first is 1", at.number))
    })
}

/// The origins of the calls after the retrieval `at`, until another finds the same document.
pub fn possible_readers(recording: &RecordedBranch, at: usize, document: &str) -> Vec<StepId> {
    let mut calls = Vec::new();
    for RecordedStep { step, .. } in recording.after(at) {
        if step.kind == Kind::Model {
            calls.push(step.origin());
        } else if step.is_retrieval()
            && !calls.is_empty()
            && texts_of(recording, &step).is_ok_and(|texts| texts.iter().any(|it| it == document))
        {
            break;
        }
    }
    calls
}

/// The number of the first call that quotes a document of the retrieval `at`.
pub fn first_reader(recording: &RecordedBranch, at: &RecordedStep, number: usize) -> Result<usize> {
    let document = document_at(recording, at, number)?;
    let subject = format!("document {number} of step {}", at.number);
    for origin in possible_readers(recording, at.number, &document).into_iter().take(REACH) {
        let Some(call) = recording.standing_for(origin) else { continue };
        let Ok(context) = recording.trace.context(&call.step) else { continue };
        match find_holder(&document, &context, &items(&context)) {
            Ok(_) => return Ok(call.number),
            Err(NotFound::Absent) => {}
            Err(NotFound::Ambiguous) => {
                let call = call.number;
                return Err(Error::new(format!("step {call} holds {subject} in several places"))
                    .hint(format!("edit one of them: `retake show FILE {call}`, then --message")));
            }
        }
    }
    Err(Error::new(format!("no model call quotes {subject} in full"))
        .hint("edit what the model saw of it, with --message or --system on that call"))
}
