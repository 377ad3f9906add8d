//! What all the ways of finding a secret share: the span that they report, and how they find its
//! ends.

use std::ops::Range;

const LONGEST_NAME: usize = 64;
pub const LONGEST_VALUE: usize = 16 << 10;

/// Bytes to hide, and what they are. Without a label, their shape gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    pub range: Range<usize>,
    pub label: Option<&'static str>,
}

impl Span {
    pub fn secret(range: Range<usize>) -> Self {
        Self { range, label: None }
    }
}

/// How much it takes for a value to count as a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// For the source code in an archive, which is full of examples. Only a key's shape counts.
    Code,
    /// For prompts and results, where a false alarm changes what a fork sends.
    Content,
    /// For a URL, a command or an error, where any value with a secret's name is one.
    Address,
}

pub fn in_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

pub fn in_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// Where the bytes from `start` on stop being `allowed`.
pub fn run_end(bytes: &[u8], start: usize, allowed: impl Fn(u8) -> bool) -> usize {
    start + bytes[start..].iter().take(LONGEST_VALUE).take_while(|&&byte| allowed(byte)).count()
}

/// Where the `allowed` bytes that lead up to `end` start.
pub fn run_start(bytes: &[u8], end: usize, allowed: impl Fn(u8) -> bool) -> usize {
    end - bytes[..end].iter().rev().take(LONGEST_NAME).take_while(|&&byte| allowed(byte)).count()
}
