//! A breakpoint in an agent that draws its own screen: it is asked about on the last line.

use std::io::{Read, Write};

use crossterm::cursor::{MoveTo, RestorePosition, SavePosition};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};

use crate::base::os::process;
use crate::base::text::one_line;
use crate::run::{Breakpoints, Pause, Resume, take_keyboard};
use crate::store::Trace;

const KEYS: &str = "c continues, s steps, a aborts";

fn show(line: &str) {
    let (columns, rows) = terminal::size().unwrap_or((80, 24));
    let line = one_line(line, usize::from(columns).saturating_sub(1));
    let mut screen = std::io::stderr();
    let (start, clear) = (MoveTo(0, rows.saturating_sub(1)), Clear(ClearType::CurrentLine));
    let line = Print(line.reverse());
    let _ = crossterm::queue!(screen, SavePosition, start, clear, line, RestorePosition);
    let _ = screen.flush();
}

/// Returns at once. The agent's output and keys wait until the user has answered.
pub fn ask(pause: Pause, mut trace: Trace, breakpoints: Breakpoints) {
    std::thread::spawn(move || {
        let _ = trace.refresh();
        let step = trace.step(pause.step);
        let _keyboard = take_keyboard();
        show(&format!("Retake paused ({KEYS}) at {} {}", step.name, step.summary));
        let (mut input, mut key) = (process::unbuffered_stdin(), [0]);
        let resume = loop {
            match input.as_mut().map(|input| input.read(&mut key)).map(|read| (read, key[0])) {
                Ok((Ok(1), b'c')) => break Resume::Continue(Vec::new()),
                Ok((Ok(1), b's')) => {
                    breakpoints.step();
                    break Resume::Continue(Vec::new());
                }
                Ok((Ok(1), key)) if key != b'a' => {}
                _ => break Resume::Abort,
            }
        };
        show("");
        // It fails only if the run has ended meanwhile.
        let _ = pause.resume.send(resume);
    });
}
