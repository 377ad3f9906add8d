//! From an edit to a new branch: the editor, the preview, and the run as it happens.

mod additions;
mod changes;
mod console;
mod edit;
mod held;
mod outcome;
mod preview;
mod replay;
mod resume;
mod watch;

pub use self::console::{dismiss_output, draw_output, output_rows};
pub use self::edit::{before_and_after, parameter};
pub use self::preview::ForkPreview;
pub use self::watch::{RunKind, Watched, mode_word, streaming};
use super::kit::*;

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("edit", &["e"], "Edit what is under the cursor", |app, what| {
            edit::open(app, what, false)
        })
        .argument("[result|args|reply|system]")
        .footer("edit", 95),
        Action::new("edit-outside", &["E"], "The same, in $EDITOR", |app, what| {
            edit::open(app, what, true)
        })
        .argument("[result|args|reply|system]"),
        Action::new("add", &["="], "Add a message, an instruction or a tool", additions::add),
        Action::new("insert", &[], "Insert a message before message N", additions::insert)
            .argument("[N=ROLE:TEXT]"),
        Action::new("system-append", &[], "Add to the system prompt", additions::append_to_system)
            .argument("[TEXT]"),
        Action::new("add-tool", &[], "Offer the model one more tool", additions::add_tool)
            .argument("[JSON]"),
        Action::new("tool-schema", &[], "Edit a tool's schema", additions::edit_schema)
            .argument("[NAME[=JSON]]"),
        Action::new("drop", &["D"], "Drop the message or tool under the cursor", edit::drop_item),
        Action::new("model", &["M"], "Swap the model from here on", edit::swap_model)
            .argument("[NAME]"),
        Action::new("set", &[], "Set a field of the request, as in /temperature=0", edit::set)
            .argument("POINTER=JSON"),
        Action::new("discard", &["u"], "Discard this step's unforked edits", edit::discard)
            .footer("discard", 75)
            .when(has_edits),
        Action::new("fork", &["ctrl-s"], "Preview a fork with your edits", preview::open)
            .footer("fork", 80)
            .when(|app| !super::live::is_paused(app)),
        Action::new(
            "carry-on",
            &["ctrl-r"],
            "Resume in the real coding agent from here",
            resume::open,
        )
        .argument("[AGENT]")
        .footer("resume", 85)
        .when(resume::is_possible),
        Action::new("replay", &["R"], "Run the command against the recording", replay::ask)
            .argument("[no-sandbox]"),
        Action::new("output", &["o"], "All that the agent has printed", console::open),
        Action::new("input", &["i"], "Type a line to the running agent", console::ask)
            .footer("input", 99)
            .when(|app| app.watched.input.is_some()),
        Action::new("close-input", &[], "End the running agent's input", console::close_input),
    ],
    views: &[EDITOR_KEYS, preview::KEYS, resume::KEYS, held::KEYS],
    ..Feature::titled("Edit and fork")
};

fn has_edits(app: &App) -> bool {
    app.session().is_ok_and(|session| session.pending().next().is_some())
}
