//! Colour on the command line. Text is made safe first, so only Retake's own escapes get through.

use std::fmt::Display;
use std::io::IsTerminal;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};

use crate::base::config::variable;
use crate::base::text::sanitize;
use crate::trace::{Kind, Role};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const NAME: Style = AnsiColor::Cyan.on_default();

static IS_ON: LazyLock<bool> = LazyLock::new(|| {
    std::io::stdout().is_terminal()
        && variable("NO_COLOR").is_none()
        && variable("TERM").is_none_or(|term| term != "dumb")
});

pub fn of_kind(kind: Kind) -> Style {
    match kind {
        Kind::Model => NAME,
        Kind::Tool => NOTABLE,
        Kind::User => GOOD,
        Kind::State | Kind::Event => DIM,
    }
}

pub fn of_role(role: Role) -> Style {
    match role {
        Role::Assistant => NAME,
        Role::Tool => NOTABLE,
        Role::User => GOOD,
        Role::System => PLAIN,
    }
}

/// A line that is ready for standard output.
#[derive(Default)]
pub struct Styled(String);

impl Styled {
    pub fn new(style: Style, text: impl Display) -> Self {
        Self::default().then(style, text)
    }

    pub fn then(mut self, style: Style, text: impl Display) -> Self {
        let text = text.to_string();
        let style = if *IS_ON && !text.trim().is_empty() { style } else { PLAIN };
        self.0 += &format!("{style}{}{style:#}", sanitize(&text));
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
