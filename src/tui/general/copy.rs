//! Taking text out: to the clipboard, or to a file.

use std::io::Write;
use std::process::{Command, Stdio};

use crossterm::clipboard::CopyToClipboard;

use crate::base::{os, text};
use crate::secrets::CopyCipher;
use crate::trace::{BodyId, Kind, Step};
use crate::tui::kit::*;
use crate::tui::panes::Focus;
use crate::tui::terminal;

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("copy", &["y y"], "Copy the item under the cursor", |app, _| {
            let text = item(app)?;
            app.copy(&text)
        })
        .footer("copy", 20),
        Action::new("copy-value", &["y v"], "Copy the word or the selection", |app, _| {
            let value = app.detail()?.value();
            app.copy(&value.ok_or_else(|| Error::new("the cursor is not on a word"))?)
        }),
        Action::new("copy-request", &["y i"], "Copy the request or the arguments", |app, _| {
            copy_body(app, |step| step.input)
        }),
        Action::new("copy-response", &["y o"], "Copy the response or the result", |app, _| {
            copy_body(app, |step| step.output)
        }),
        Action::new("copy-command", &["y c"], "Copy a command that opens this step", |app, _| {
            let at = app.selection()?;
            let file = at.trace.path().display().to_string();
            let step = at.number.to_string();
            let words = ["retake", &file, "--branch", &at.branch.name, "--step", &step];
            app.copy(&text::shell_words(&words.map(String::from)))
        }),
        Action::new("write", &["y w"], "Save the item, image or document to a file", write)
            .argument("FILE"),
    ],
    ..Feature::titled("Copy")
};

/// What the cursor is on: in the timeline, that is what the step produced.
fn item(app: &mut App) -> Result<String> {
    let selection = app.selection()?;
    if app.panes.focus == Focus::Detail {
        let view = app.detail()?;
        view.unfold();
        return Ok(view.item_text());
    }
    if selection.step.kind != Kind::Model {
        return selection.trace.text(selection.step.output);
    }
    let reply = selection.trace.reply(&selection.step)?.unwrap_or_default();
    let calls = reply.calls().map(|call| format!("\n{} {}", call.name, call.arguments));
    Ok((reply.text() + &calls.collect::<String>()).trim_start().into())
}

fn copy_body(app: &mut App, which: fn(&Step) -> Option<BodyId>) -> Result<()> {
    let selection = app.selection()?;
    let body = which(&selection.step).ok_or_else(|| Error::new("this step has no such body"))?;
    app.copy(&selection.trace.text(Some(body))?)
}

fn write(app: &mut App, name: &str) -> Result<()> {
    let focused = app.panes.focus == Focus::Detail;
    let media = app.detail()?.links().find_map(|link| match link {
        Link::Media(media) if focused => Some(media.clone()),
        _ => None,
    });
    let bytes = match media {
        Some(media) => {
            CopyCipher::new(app.selection()?.trace.salt()).original_of(media.bytes()?)?
        }
        None => item(app)?.into_bytes(),
    };
    let path = typed_path(name);
    let file = os::private_file().write(true).create_new(true).open(&path);
    file.and_then(|mut file| file.write_all(&bytes))
        .map_err(|cause| Error::file("write", &path, &cause))?;
    app.say(format!("Wrote {} to {}", text::bytes(bytes.len() as u64), path.display()));
    Ok(())
}

/// Uses the desktop's own clipboard program, where there is a desktop. Many terminals ignore OSC 52.
fn copy_locally(text: &str) -> Option<()> {
    let has = |name| std::env::var_os(name).is_some();
    if has("SSH_CONNECTION") || has("SSH_TTY") {
        return None;
    }
    let words: &[&str] = if cfg!(target_os = "macos") && has("TERM_PROGRAM") {
        &["pbcopy"]
    } else if has("WAYLAND_DISPLAY") {
        &["wl-copy"]
    } else if has("DISPLAY") {
        &["xclip", "-selection", "clipboard"]
    } else {
        return None;
    };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let written = child.stdin.take()?.write_all(text.as_bytes());
    (child.wait().ok()?.success() && written.is_ok()).then_some(())
}

impl App {
    /// Offers `text` to the clipboard.
    pub fn copy(&mut self, text: &str) -> Result<()> {
        let size = text::bytes(text.len() as u64);
        if copy_locally(text).is_some() {
            self.say(format!("Copied {size}"));
            return Ok(());
        }
        let mut out = std::io::stdout();
        crossterm::queue!(out, CopyToClipboard::to_clipboard_from(text))
            .and_then(|()| out.flush())
            .map_err(terminal::failure)?;
        self.say(format!("Sent {size} to the clipboard. If it did not arrive, use `:write FILE`."));
        Ok(())
    }
}
