//! Vim's commands that change the text, or that start insert mode.

use super::grammar::{Command, Word};
use super::targets::{self, Extent};
use crate::tui::widgets::editor::motions::*;
use crate::tui::widgets::editor::sheet::Sheet;

/// A count repeats a paste up to this size.
const LARGEST_PASTE: usize = 16 << 20;

/// What a command did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    Changed,
    Inserts,
}

/// Deletes, changes or yanks. On the clipboard, whole lines end with a newline.
pub fn operate(
    sheet: &mut Sheet,
    operator: char,
    Extent { mut range, is_lines }: Extent,
) -> Effect {
    let text = sheet.buffer.text();
    sheet.clipboard = text[range.clone()].to_owned();
    let is_last_line = is_lines && !sheet.clipboard.ends_with('\n');
    if is_last_line {
        sheet.clipboard.push('\n');
    }
    if operator == 'y' {
        let start = if is_lines { sheet.buffer.caret() } else { range.start };
        sheet.buffer.move_to(start, false);
        return Effect::None;
    }
    if is_lines && operator == 'c' {
        let end = if is_last_line { range.end } else { previous_character(text, range.end) };
        range = after_indent(text, range.start)..end;
    } else if is_last_line {
        range.start = previous_character(text, range.start);
    }
    sheet.buffer.replace(range.clone(), "");
    sheet.buffer.set_caret(range.start);
    if operator == 'c' {
        return Effect::Inserts;
    }
    if is_lines {
        sheet.buffer.set_caret(after_indent(sheet.buffer.text(), range.start));
    }
    Effect::Changed
}

fn put(sheet: &mut Sheet, after: bool, times: usize) {
    let (text, caret) = (sheet.buffer.text(), sheet.buffer.caret());
    let mut pasted =
        sheet.clipboard.repeat(times.min(LARGEST_PASTE / (sheet.clipboard.len() + 1) + 1));
    if !pasted.ends_with('\n') {
        let at = if after { next_character(text, caret).min(line_end(text, caret)) } else { caret };
        sheet.buffer.replace(at..at, &pasted);
        return sheet.buffer.set_caret(previous_character(sheet.buffer.text(), at + pasted.len()));
    }
    let at = if after { next_line(text, caret) } else { line_start(text, caret) };
    let needs_newline = after && line_end(text, caret) == text.len();
    if needs_newline {
        pasted.pop();
        pasted.insert(0, '\n');
    }
    sheet.buffer.replace(at..at, &pasted);
    sheet.buffer.set_caret(after_indent(sheet.buffer.text(), at + usize::from(needs_newline)));
}

fn open_line(sheet: &mut Sheet, below: bool) {
    let (text, caret) = (sheet.buffer.text(), sheet.buffer.caret());
    let at = if below { line_end(text, caret) } else { after_indent(text, caret) };
    let at = if below || sheet.indents { at } else { line_start(text, caret) };
    sheet.buffer.set_caret(at);
    sheet.break_line();
    if !below {
        sheet.buffer.set_caret(at);
    }
}

pub fn apply(sheet: &mut Sheet, command: Command) -> Effect {
    let (text, caret) = (sheet.buffer.text(), sheet.buffer.caret());
    if let Some(operator) = command.operator {
        let extent = targets::extent(text, caret, command);
        return extent.map_or(Effect::None, |extent| operate(sheet, operator, extent));
    }
    let end = line_end(text, caret);
    let next = next_character(text, caret).min(end);
    match command.word {
        Word::Key('i') => {}
        Word::Key('a') => sheet.buffer.set_caret(next),
        Word::Key('I') => sheet.buffer.set_caret(after_indent(text, caret)),
        Word::Key('A') => sheet.buffer.set_caret(end),
        Word::Key(key @ ('o' | 'O')) => open_line(sheet, key == 'o'),
        Word::Key(key @ ('p' | 'P')) => put(sheet, key == 'p', command.count.unwrap_or(1)),
        Word::Key('J') if end < text.len() => {
            sheet.buffer.replace(end..after_indent(text, next_line(text, end)), " ");
            sheet.buffer.set_caret(end);
        }
        Word::Pair('r', character) if next > caret => {
            sheet.buffer.replace(caret..next, &character.to_string());
            sheet.buffer.set_caret(caret);
        }
        _ => return Effect::None,
    }
    match command.word {
        Word::Key('i' | 'a' | 'I' | 'A' | 'o' | 'O') => Effect::Inserts,
        _ => Effect::Changed,
    }
}
