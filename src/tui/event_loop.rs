//! Waits for input, signals and jobs, handles all that has come, and draws once.

use std::io::{BufWriter, Stdout, stdout};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crossterm::event;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use super::app::App;
use super::jobs::{Mailbox, Message};
use super::terminal::{self, failure};
use super::{external_editor, rescue, screen};
use crate::base::error::Result;
use crate::base::os;

/// Messages that never stop coming still leave room for a frame this often.
const LONGEST_BATCH: Duration = Duration::from_millis(30);
/// Frames that no key asked for are at least this far apart.
const BACKGROUND_FRAME: Duration = Duration::from_millis(25);
/// How long to poll for input that has already come. With a zero timeout, crossterm does not look.
const SHORTEST_POLL: Duration = Duration::from_micros(20);
/// How long cancelled jobs get to save their work at the end.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

type Screen = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// Returns the signal that ended the session, if one did.
pub fn run(app: &mut App, inbox: &Receiver<Message>, mouse: bool) -> Result<Option<i32>> {
    forward_signals(app.mailbox.clone())?;
    let _guard = terminal::Guard::take(mouse)?;
    let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| serve(app, inbox)));
    if !matches!(ended, Ok(Ok(None))) {
        rescue::save_typed_text(app);
    }
    finish_jobs(app, inbox);
    app.close_trace();
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn serve(app: &mut App, inbox: &Receiver<Message>) -> Result<Option<i32>> {
    let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout()));
    let mut screen = Terminal::new(backend).map_err(failure)?;
    let keep_reading = forward_input(app.mailbox.clone());
    let mut next_poll = Instant::now() + app.poll_interval();
    let mut next_frame = Some(Instant::now());
    while !app.quitting {
        if next_frame.take_if(|due| *due <= Instant::now()).is_some() {
            match draw(&mut screen, app) {
                Err(_) if os::terminal::has_hung_up() => return Ok(Some(SIGHUP)),
                drawn => drawn.map_err(failure)?,
            }
        }
        let wake = next_frame.map_or(next_poll, |due| due.min(next_poll));
        let first = inbox.recv_timeout(wake.saturating_duration_since(Instant::now())).ok();
        let began = Instant::now();
        for message in first.into_iter().chain(inbox.try_iter()) {
            next_frame = match message {
                Message::Run(_) => next_frame.or(Some(began + BACKGROUND_FRAME)),
                _ => Some(began),
            };
            match message {
                Message::Input(events) => {
                    for event in events {
                        // A terminal that shrank has lost text, even if it has its old size again.
                        if event.is_resize() {
                            terminal::repaint();
                        }
                        app.handle(event);
                    }
                    let _ = keep_reading.send(());
                }
                Message::Run(update) => update(app),
                Message::Ready => {}
                Message::Signal(SIGTSTP) => terminal::suspend()?,
                Message::Signal(SIGCONT) => terminal::repaint(),
                // Ctrl-C in an external editor reaches us too, and is not meant for us.
                Message::Signal(SIGINT | SIGQUIT) if external_editor::just_ran() => {}
                Message::Signal(signal) => return Ok(Some(signal)),
                Message::Closed => return Ok(Some(SIGHUP)),
            }
            if app.quitting || began.elapsed() > LONGEST_BATCH {
                break;
            }
        }
        if next_poll <= Instant::now() {
            if os::terminal::has_hung_up() {
                return Ok(Some(SIGHUP));
            }
            if app.refresh() {
                next_frame = Some(began);
            }
            next_poll = Instant::now() + app.poll_interval();
        }
    }
    Ok(None)
}

fn draw(screen: &mut Screen, app: &mut App) -> std::io::Result<()> {
    if terminal::take_stale() {
        // Unlike `clear`, this asks the terminal nothing, so it needs no reader.
        screen.resize(screen.size()?.into())?;
    }
    screen.draw(|frame| screen::draw(frame, app)).map(drop)
}

/// Reads input on a thread. After each batch the thread waits for a message on the returned
/// channel, so that it never takes the keys of an external editor.
fn forward_input(mailbox: Mailbox) -> Sender<()> {
    let (keep_reading, permission) = channel();
    let batch = || {
        let mut events = vec![event::read()?];
        while event::poll(SHORTEST_POLL)? {
            events.push(event::read()?);
        }
        std::io::Result::Ok(events)
    };
    std::thread::spawn(move || {
        while let Ok(events) = batch() {
            if mailbox.0.send(Message::Input(events)).is_err() || permission.recv().is_err() {
                return;
            }
        }
        let _ = mailbox.0.send(Message::Closed);
    });
    keep_reading
}

fn forward_signals(mailbox: Mailbox) -> Result<()> {
    let mut signals =
        Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT]).map_err(failure)?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if mailbox.0.send(Message::Signal(signal)).is_err() {
                break;
            }
        }
    });
    Ok(())
}

/// Cancels what is running, and lets it stop its children and end its branch.
fn finish_jobs(app: &mut App, inbox: &Receiver<Message>) {
    app.jobs.abandon_quiet();
    for job in app.jobs.shown() {
        job.cancel.cancel();
    }
    let deadline = Instant::now() + SHUTDOWN_GRACE;
    while app.jobs.shown().next().is_some() {
        // A job may be waiting for an answer that a layer holds.
        app.layers.clear();
        match inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Message::Run(update)) => update(app),
            Ok(_) => {}
            Err(_) => break,
        }
    }
}
