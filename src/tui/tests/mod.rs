//! Screens of traces that are written here, for what a recording cannot easily produce.

mod in_sight;
mod reading;
mod reference;
mod screens;

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::Value;
use tempfile::TempDir;

use super::app::App;
use super::jobs::{Mailbox, Message as Posted};
use super::keymap::Keymap;
use crate::store::{Options, Trace, Writer};
use crate::trace::*;

struct Draft {
    folder: TempDir,
    writer: Writer,
    branch: BranchId,
}

impl Draft {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("run.retake");
        let mut writer = Writer::create(&path, &Options::default()).unwrap();
        let branch = writer.add_branch(Branch::named(MAIN_BRANCH));
        Self { folder, writer, branch }
    }

    fn add(&mut self, mut step: Step, output: impl Into<Value>) -> StepId {
        step.output = Some(self.writer.put_value(&output.into()));
        self.writer.add_step(self.branch, &mut step)
    }

    fn tool(&mut self, name: &str, agent: &str, result: &str) -> StepId {
        self.add(Step::new(Kind::Tool, name, agent), result)
    }

    fn call(&mut self, mut step: Step, messages: &[Message], reply: Reply) -> StepId {
        let context = Context { messages: messages.to_vec(), ..Context::default() };
        step.input = Some(self.writer.put_request(&serde_json::to_vec(&context).unwrap(), None));
        (step.protocol, step.summary) = (Some(Protocol::Neutral), reply.summary());
        self.add(step, serde_json::to_value(reply).unwrap())
    }

    fn open(mut self) -> Screen {
        self.writer.end_branch(self.branch, Ending::Finished);
        self.writer.finish().unwrap();
        let (sender, inbox) = channel();
        let mut app = App::new(Mailbox(sender), Keymap::new(&Default::default()).unwrap(), false);
        let trace = Trace::open(&self.folder.path().join("run.retake")).unwrap();
        app.open(trace, None, Some(1)).unwrap();
        Screen { app, inbox, size: (120, 34), folder: self.folder }
    }
}

struct Screen {
    app: App,
    inbox: Receiver<Posted>,
    size: (u16, u16),
    folder: TempDir,
}

impl Screen {
    fn text(&mut self) -> String {
        for message in self.inbox.try_iter() {
            if let Posted::Run(update) = message {
                update(&mut self.app);
            }
        }
        let _ = self.app.detail();
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| super::screen::draw(frame, &mut self.app)).unwrap();
        terminal.backend().to_string()
    }

    /// `\r` is Enter and `\x1b` is Esc.
    fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.text();
            let code = match key {
                '\r' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            };
            self.app.handle(Event::Key(KeyEvent::from(code)));
        }
        self
    }

    /// The time limit only keeps a failure from hanging.
    #[track_caller]
    fn sees(&mut self, wanted: &str) -> &mut Self {
        let start = Instant::now();
        while !self.text().contains(wanted) {
            assert!(start.elapsed().as_secs() < 20, "no {wanted:?} in:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(5));
        }
        self
    }

    #[track_caller]
    fn lacks(&mut self, unwanted: &str) -> &mut Self {
        let text = self.text();
        assert!(!text.contains(unwanted), "{unwanted:?} in:\n{text}");
        self
    }
}
