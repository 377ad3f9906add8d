//! Checks on the words of the answer.

use std::ops::Range;

use regex::{Match, Regex};

use super::evidence::Answer;
use super::{Evidence, Form, Source, State, Test, Verdict};
use crate::analysis::answer::Carrier;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;

pub const CONTAINS: Form = Form {
    name: "contains",
    argument: ":TEXT",
    meaning: "the answer holds TEXT",
    parse: |source| Pattern::plain(source.argument, true),
};

pub const NOT_CONTAINS: Form = Form {
    name: "not-contains",
    argument: ":TEXT",
    meaning: "the answer lacks TEXT",
    parse: |source| Pattern::plain(source.argument, false),
};

pub const EQUALS: Form = Form {
    name: "equals",
    argument: ":TEXT",
    meaning: "the answer is TEXT, apart from white space around it",
    parse: |source| {
        Pattern::boxed(&format!(r"\A\s*{}\s*\z", regex::escape(source.argument.trim())), true)
    },
};

pub const MATCHES: Form = Form {
    name: "matches",
    argument: ":REGEX",
    meaning: "the answer matches REGEX; (?i) ignores case",
    parse: |source| Pattern::boxed(source.argument, true),
};

pub const NOT_MATCHES: Form = Form {
    name: "not-matches",
    argument: ":REGEX",
    meaning: "the answer does not match REGEX",
    parse: |source| Pattern::boxed(source.argument, false),
};

pub const GROUNDED: Form = Form {
    name: "grounded",
    argument: "",
    meaning: "each id and number in the answer is in what the model was given",
    parse: |_: &Source| Ok(Box::new(Grounded)),
};

struct Pattern {
    regex: Regex,
    /// The text that is sought as it is written inside a JSON string, if it is plain text.
    escaped: Option<Regex>,
    wanted: bool,
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|cause| Error::new(cause.to_string()))
}

impl Pattern {
    fn boxed(pattern: &str, wanted: bool) -> Result<Box<dyn Test>> {
        Ok(Box::new(Self { regex: compile(pattern)?, escaped: None, wanted }))
    }

    fn plain(text: &str, wanted: bool) -> Result<Box<dyn Test>> {
        let quoted = serde_json::Value::from(text).to_string();
        let escaped = compile(&regex::escape(&quoted[1..quoted.len() - 1]))?;
        Ok(Box::new(Self { regex: compile(&regex::escape(text))?, escaped: Some(escaped), wanted }))
    }

    /// Whether it matches whatever stands in the `unknown` parts of the answer.
    fn surely_matches(&self, answer: &Answer, unknown: &[Range<usize>]) -> bool {
        // A pattern such as `\b` looks at the character beside its match, and plain text does not.
        let margin = usize::from(self.escaped.is_none());
        let is_clear = |found: Match| {
            unknown
                .iter()
                .all(|gap| found.end() + margin <= gap.start || gap.end + margin <= found.start())
        };
        let escaped = self.escaped.as_ref().filter(|_| answer.carrier != Carrier::Words);
        let mut spellings = std::iter::once(&self.regex).chain(escaped);
        spellings.any(|regex| regex.find_iter(&answer.real).any(is_clear))
    }
}

impl Test for Pattern {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        evidence.on_answer(|answer| {
            let matches = self.surely_matches(answer, &evidence.secrets.placeholders(&answer.real));
            if !matches && let Some(verdict) = evidence.unknown_secret(&answer.real) {
                return verdict;
            }
            let quoted = || format!("the answer is \"{}\"", one_line(&answer.stored, 100));
            Verdict::unless((matches != self.wanted).then(quoted))
        })
    }

    fn wants_presence(&self) -> bool {
        self.wanted
    }
}

struct Grounded;

impl Test for Grounded {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        evidence.on_answer(|answer| {
            let context = match evidence.trace.context(&answer.step) {
                Ok(context) => context,
                Err(error) => return Verdict::new(State::Errored, error.message),
            };
            // A secret has the same placeholder on both sides, so none needs to be put back.
            let loose = crate::analysis::value::ungrounded(&answer.stored, &context);
            let listed = one_line(&loose.join(", "), 100);
            Verdict::unless((!loose.is_empty()).then(|| format!("not in the context: {listed}")))
        })
    }
}
