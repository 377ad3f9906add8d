use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::*;
use crate::tui::jobs::Mailbox;
use crate::tui::keymap::Keymap;

struct Desk {
    app: App,
    size: (u16, u16),
}

impl Desk {
    /// The `|` in `text` is where the caret starts.
    fn with(text: &str, vim: bool) -> Self {
        let keymap = Keymap::new(&Default::default()).unwrap();
        let mut app = App::new(Mailbox(std::sync::mpsc::channel().0), keymap, false);
        app.vim = vim;
        let editor = Editor::new("Edit", &text.replace('|', ""), |_, _| Err(Error::new("saved")));
        editor.caret(text.find('|')).in_place().open(&mut app, false).unwrap();
        Self { app, size: (40, 12) }
    }

    fn editor(&mut self) -> &mut Editor {
        self.app.layer().unwrap()
    }

    fn screen(&mut self) -> String {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| crate::tui::screen::draw(frame, &mut self.app)).unwrap();
        terminal.backend().to_string()
    }

    /// `^z` is Ctrl-z, `⇧` adds Shift to an arrow, `⌫` is Backspace and `\x1b` is Esc.
    fn keys(&mut self, keys: &str) -> &mut Self {
        let mut modifiers = KeyModifiers::NONE;
        for key in keys.chars() {
            let code = match key {
                '^' | '⇧' => {
                    modifiers |=
                        if key == '^' { KeyModifiers::CONTROL } else { KeyModifiers::SHIFT };
                    continue;
                }
                '\r' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                '⌫' => KeyCode::Backspace,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                '↑' => KeyCode::Up,
                '↓' => KeyCode::Down,
                _ => KeyCode::Char(key),
            };
            self.send(Event::Key(KeyEvent::new(
                code,
                std::mem::replace(&mut modifiers, KeyModifiers::NONE),
            )));
        }
        self
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        self.send(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    fn send(&mut self, event: Event) -> &mut Self {
        self.screen();
        self.app.handle(event);
        self
    }

    fn text(&mut self) -> String {
        self.editor().text()
    }

    /// What is shown, with `|` at the caret.
    fn marked(&mut self) -> String {
        let buffer = &self.editor().sheet.buffer;
        [&buffer.text()[..buffer.caret()], &buffer.text()[buffer.caret()..]].join("|")
    }

    fn notice(&mut self) -> String {
        match &self.app.notice {
            Some(crate::tui::app::Notice::Failure(error)) => error.message.clone(),
            _ => String::new(),
        }
    }
}

fn desk(text: &str) -> Desk {
    Desk::with(text, false)
}

#[test]
fn undo_and_redo_go_by_word() {
    let mut desk = desk("go |");
    assert_eq!(desk.keys("one two, three^z").marked(), "go one two, |");
    assert_eq!(desk.keys("^z^z^z").marked(), "go |");
    assert_eq!(desk.keys("^y^y").marked(), "go one two, |");
    assert_eq!(desk.keys("⌫⌫⌫⌫⌫⌫⌫^z^y^y").marked(), "go on|");
    assert_eq!(desk.keys("^z").marked(), "go one |");
}

#[test]
fn a_selection_is_cut_pasted_and_typed_over() {
    assert_eq!(desk("a👩‍🔬b|\nc").keys("⇧←⇧←^x↓^v").marked(), "a\nc👩‍🔬b|");
    assert_eq!(desk("one |two three").keys("⇧^→2").marked(), "one 2| three");
    assert_eq!(desk("a\r\nb|\r\n").keys("↑\rx").text(), "a\r\nx\r\nb\r\n");
}

#[test]
fn up_and_down_keep_their_column() {
    assert_eq!(desk("abcd|e\nf\n日本語\n").keys("↓↓").marked(), "abcde\nf\n日本|語\n");
}

#[test]
fn the_mouse_places_the_caret_and_selects() {
    let (down, drag) =
        (MouseEventKind::Down(MouseButton::Left), MouseEventKind::Drag(MouseButton::Left));
    let mut desk = desk("first\n日本 second line");
    assert!(desk.screen().contains("│  2  日"), "{}", desk.screen());
    assert_eq!(desk.mouse(down, 13, 2).marked(), "first\n日本 se|cond line");
    assert_eq!(desk.mouse(down, 13, 2).keys("2nd").text(), "first\n日本 2nd line");
    assert_eq!(desk.mouse(down, 7, 1).mouse(drag, 10, 2).keys("⌫").text(), "f 2nd line");
}

#[test]
fn matches_are_found_and_replaced() {
    assert_eq!(desk("a1 |A2 a3").keys("^fa↓↓\r").marked(), "a|1 A2 a3");
    assert_eq!(desk("a1 |A2 a3").keys("^fa3\x1b").marked(), "a1 |A2 a3");
    assert_eq!(desk("|a a a").keys("^ra\raa\r↓\r\x1b").text(), "aa a aa");
    let mut desk = desk("|x1 x22");
    assert_eq!(desk.keys("^r/x(\\d+)/\r${1}y^r").text(), "1y 22y");
    assert_eq!(desk.keys("^z").text(), "x1 x22");
}

#[test]
fn lines_added_to_a_string_become_a_part_of_it() {
    let mut desk = desk(r#"{"code":"def f():|\n\tp\u0061ss","n":1.0}"#);
    desk.keys("\r# \"hi\"").send(Event::Paste("\r\"\"\"\r  doc".into()));
    let expected = r##"{"code":"def f():\n# \"hi\"\n\"\"\"\n  doc\n\tp\u0061ss","n":1.0}"##;
    assert_eq!(desk.text(), expected);
}

#[test]
fn broken_json_is_pointed_out_and_can_be_kept() {
    let mut desk = desk(r#"{"a":[{"b":1},|{"b":"\u00e9"}]}"#);
    assert!(desk.keys("⌫↓↓").screen().contains("not JSON, line 3"), "{}", desk.screen());
    assert!(desk.keys("^s").notice().contains("at line 3: expected `,`"));
    assert!(desk.marked().contains("1}|\n"));
    assert_eq!(desk.keys("^s").notice(), "saved");
    assert_eq!(desk.text(), r#"{"a":[{"b":1}{"b":"\u00e9"}]}"#);
}

#[test]
fn text_in_place_of_json_is_taken_as_typed() {
    for typed in ["Error: no such \"id\"", "{\"a\":  2}"] {
        let mut desk = desk(r#"{"a":1}"#);
        assert_eq!(desk.keys("^l").keys(typed).keys("^s").notice(), "saved");
        assert_eq!(desk.text(), typed);
    }
}

#[test]
fn the_exact_text_keeps_the_edit_and_the_caret() {
    let mut desk = desk(r#"{"a":[{"b":"x\ny|"}],"c":1}"#);
    assert_eq!(desk.keys("z^t").marked(), r#"{"a":[{"b":"x\nyz|"}],"c":1}"#);
    assert_eq!(desk.keys("^t!").text(), r#"{"a":[{"b":"x\nyz!"}],"c":1}"#);
}

#[test]
fn a_line_of_context_takes_one_row() {
    let mut desk = desk("");
    let editor = Editor::new("Answer", "the body", |_, _| Ok(()));
    editor.context(vec![Item::text("Nothing is sent.")]).open(&mut desk.app, false).unwrap();
    desk.size = (80, 24);
    let screen = desk.screen();
    let row = |text| screen.lines().position(|line| line.contains(text)).unwrap();
    assert_eq!(row("the body"), row("Nothing is sent.") + 2, "{screen}");
}

#[test]
fn vim_keys_do_what_vim_does() {
    // Opening steps back onto the character before the `|`.
    for (before, keys, after) in [
        ("one two| three", "ciw2\x1b", "one |2 three"),
        ("o|ne two three", "wdw", "one |three"),
        ("o|ne two\nthree", "wdw", "one| \nthree"),
        ("o|ne two three", "cw1\x1bw.w.", "1 1 |1"),
        ("a|\nb\nc", "ddp", "b\n|a\nc"),
        ("a|\nb\nc", "Gdd", "a\n|b"),
        ("a|\nb", "yyGp", "a\nb\n|a"),
        ("a|\nb\nc\nd", "j2ddu^r", "a\n|d"),
        ("a|\nb\nc", "Vjd", "|c"),
        ("s|ay \"old\" now", "ci\"new words\x1bu", "|say \"old\" now"),
        ("f(a, (b)|, c)", "ldi(", "f(|)"),
        ("a|,b,c,d", "f,;D", "a,|b"),
        ("a|bc def", "vey$p", "abc defab|c"),
        ("a|b\n  c", "JAd\x1bOtop\x1b", "to|p\nab cd"),
        ("a|b ab ab", "/ab\rnnrX", "ab ab |Xb"),
        ("a|1\na2", ":%s/a/b/g\r:1\r", "|b1\nb2"),
    ] {
        assert_eq!(Desk::with(before, true).keys(keys).marked(), after, "{before:?} {keys:?}");
    }
    assert_eq!(Desk::with("a", true).keys("x:w\r").notice(), "saved");
}

#[test]
fn any_keys_can_be_undone_and_none_panics() {
    let keys: Vec<_> = "a é \r ⌫ ← → ↑ ↓ ⇧← ⇧↓ ^← ^w ^k ^u ^x ^v ^z ^y ^f ^r \x1bx \x1bx d c y w b e $ 0 2 G v V p P o O J u . i \" { % f r n /"
        .split(' ')
        .collect();
    let mut random = fastrand::Rng::with_seed(6);
    let texts =
        ["", "日本 e\u{301}\r\n\n\t👩‍🔬 end\n", r#"{"a":[1,{"é":"x\n\"y\""}],"b":"[\"z\"]"}"#];
    for round in 0..30 {
        let text = texts[round % texts.len()];
        let mut desk = Desk::with(text, round % 2 == 0);
        for _ in 0..50 {
            desk.size = (random.u16(40..50), 10);
            desk.keys(keys[random.usize(..keys.len())]);
            if random.u8(..8) == 0 {
                desk.mouse(
                    MouseEventKind::Drag(MouseButton::Left),
                    random.u16(..50),
                    random.u16(..10),
                );
            }
            if desk.app.layers.is_empty() {
                desk = Desk::with(text, false);
            }
            desk.text();
        }
        while desk.editor().sheet.buffer.undo() {}
        assert_eq!(desk.text(), text);
    }
}
