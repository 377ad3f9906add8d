//! A regular expression that is compiled when it is first needed.
//!
//! `\w{60}` takes as long to compile as a whole workspace does to sketch, and a sketch often rules
//! out every text.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::base::error::{Error, Result};

/// A heavier one is compiled at once, so that it can be refused as too large. `\w` weighs about 800.
const HEAVY: usize = 100_000;

#[derive(Debug)]
pub struct Matcher {
    pub syntax: Hir,
    builder: RegexBuilder,
    regex: OnceLock<Regex>,
}

impl Matcher {
    pub fn new(source: &str, exact_case: bool) -> Result<Self> {
        let mut parser =
            ParserBuilder::new().case_insensitive(!exact_case).multi_line(true).build();
        let syntax = parser.parse(source).map_err(invalid)?;
        let (mut builder, mut regex) = (RegexBuilder::new(source), OnceLock::new());
        builder.case_insensitive(!exact_case).multi_line(true);
        if weight(&syntax) > HEAVY {
            regex = builder.build().map_err(invalid)?.into();
        }
        builder.size_limit(usize::MAX);
        Ok(Self { syntax, builder, regex })
    }

    pub fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| self.builder.build().expect("it parses, and is not too large"))
    }
}

/// About how many states it compiles to.
fn weight(part: &Hir) -> usize {
    let own = match part.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => class.ranges().len() + 10,
        _ => 1,
    };
    let copies = match part.kind() {
        HirKind::Repetition(repeated) => repeated.max.unwrap_or(repeated.min).max(1) as usize,
        _ => 1,
    };
    part.kind().subs().iter().map(weight).fold(own, usize::saturating_add).saturating_mul(copies)
}

fn invalid(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Error::new(format!("the pattern is not valid: {reason}"))
        .hint("shorten it, or put a backslash before a character that is meant literally")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_compiled_is_refused_at_once() {
        for source in [r"\w{9999}", "((a{999}){999}){999}", "(?-u:.)", "(?<a>x)(?<a>y)", "(a"] {
            let refusal = Matcher::new(source, false).unwrap_err().message;
            assert!(refusal.contains("not valid"), "{source}: {refusal}");
        }
    }
}
