//! Runs the binary in a pseudo-terminal, and reads the screen as a person would.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::{BINARY, Sandbox};

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    ended: bool,
}

pub struct Tui {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: Arc<Mutex<Output>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Tui {
    /// Runs `retake ARGS` at 120x34.
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::sized(sandbox, args, 120, 34)
    }

    pub fn sized(sandbox: &Sandbox, args: &[&str], columns: u16, rows: u16) -> Self {
        let pty = native_pty_system().openpty(size(columns, rows)).unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.args(args);
        command.cwd(sandbox.folder());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        sandbox.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).unwrap();
        let parser = vt100::Parser::new(rows, columns, 0);
        let output = Arc::new(Mutex::new(Output { parser, bytes: Vec::new(), ended: false }));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let mut output = shared.lock().unwrap();
                output.parser.process(&chunk[..length]);
                output.bytes.extend(&chunk[..length]);
            }
            shared.lock().unwrap().ended = true;
        });
        Self { keyboard: pty.master.take_writer().unwrap(), master: pty.master, child, output }
    }

    /// Types `text` as it is, once the TUI has the terminal. `\r` is Enter.
    #[track_caller]
    pub fn type_text(&mut self, text: &str) -> &mut Self {
        self.wait_until("the TUI to start", |tui| tui.with_screen(vt100::Screen::alternate_screen));
        self.send(text)
    }

    /// Types `text` now, for a command that is not the TUI.
    pub fn send(&mut self, text: &str) -> &mut Self {
        self.keyboard.write_all(text.as_bytes()).unwrap();
        self
    }

    /// Presses keys by name, such as `"j j ctrl-s enter"`.
    #[track_caller]
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_whitespace() {
            let control = key
                .strip_prefix("ctrl-")
                .map(|key| char::from(key.as_bytes()[0] & 0x1f).to_string());
            self.type_text(match key {
                "enter" => "\r",
                // A bare escape byte would join the next key if both were read at once.
                "esc" => "\x1b[27u",
                "tab" => "\t",
                "space" => " ",
                "backspace" => "\x7f",
                "up" => "\x1b[A",
                "down" => "\x1b[B",
                "right" => "\x1b[C",
                "left" => "\x1b[D",
                _ => control.as_deref().unwrap_or(key),
            });
        }
        self
    }

    /// Runs `:line`.
    #[track_caller]
    pub fn command(&mut self, line: &str) -> &mut Self {
        self.type_text(&format!(":{line}\r"))
    }

    #[track_caller]
    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.type_text(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")))
    }

    pub fn with_screen<T>(&self, read: impl FnOnce(&vt100::Screen) -> T) -> T {
        read(self.output.lock().unwrap().parser.screen())
    }

    pub fn screen(&self) -> String {
        self.with_screen(|screen| screen.rows(0, screen.size().1).collect::<Vec<_>>().join("\n"))
    }

    /// Every byte that the program has written.
    pub fn bytes(&self) -> Vec<u8> {
        self.output.lock().unwrap().bytes.clone()
    }

    /// The time limit only keeps a failure from hanging.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> &mut Self {
        let start = Instant::now();
        loop {
            let ended = self.output.lock().unwrap().ended;
            if done(self) {
                return self;
            }
            assert!(
                !ended && start.elapsed().as_secs() < 40,
                "gave up waiting for {what}:\n{}",
                self.screen()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until `text` is on the screen.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?}"), |tui| tui.screen().contains(text))
    }

    /// Waits until `text` is not on the screen.
    #[track_caller]
    pub fn loses(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?} to go"), |tui| !tui.screen().contains(text))
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.output.lock().unwrap().parser.screen_mut().set_size(rows, columns);
        self.master.resize(size(columns, rows)).unwrap();
        self
    }

    /// Erases the screen without telling the program.
    pub fn wipe_screen(&mut self) {
        self.output.lock().unwrap().parser.process(b"\x1b[2J");
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Waits for the end, checks that the terminal is as it was, and returns the exit code.
    #[track_caller]
    pub fn ended(&mut self) -> u32 {
        self.wait_until("the end", |tui| tui.output.lock().unwrap().ended);
        let restored = self.with_screen(|screen| {
            let mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen()
                || screen.hide_cursor()
                || screen.bracketed_paste()
                || mouse)
        });
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        assert!(restored && modes.contains("ICANON"), "the terminal was not restored: {modes}");
        assert!(!self.screen().contains("panicked"), "{}", self.screen());
        self.child.wait().unwrap().exit_code()
    }

    /// Runs `:quit`, which must end the program cleanly. Close any layer first. A job that
    /// is just ending may be cancelled, but no edit may be lost.
    #[track_caller]
    pub fn quit(&mut self) {
        let has_ended = |tui: &Self| tui.output.lock().unwrap().ended;
        let asks = |tui: &Self| ["Quit?", "cancels"].iter().all(|it| tui.screen().contains(it));
        self.command("quit").wait_until("the end", |tui| has_ended(tui) || asks(tui));
        if asks(self) {
            assert!(!self.screen().contains("loses"), "{}", self.screen());
            self.send("y");
        }
        assert_eq!(self.ended(), 0);
    }
}

impl Drop for Tui {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}
