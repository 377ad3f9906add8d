//! Undoes compression and UTF-16, going by content alone.

use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

pub type Stream<'a> = Box<dyn Read + 'a>;

/// Enough to tell every container apart, and less than any record.
const HEAD: u64 = 4;
const NESTED_COMPRESSIONS: usize = 4;

pub enum Decoded<'a> {
    Text(Stream<'a>),
    Zip(Stream<'a>),
    /// Starts as an OTLP message does. So does pretty JSON after a blank line.
    MaybeProtobuf(Stream<'a>),
}

/// Whether bytes that start with `head` can be read as they are appended.
pub fn is_text(head: &[u8]) -> bool {
    !matches!(head, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', ..])
        && !is_binary(head)
}

fn is_binary(head: &[u8]) -> bool {
    match head {
        // A field tag, a length of one to four bytes, and another tag.
        [b'\n', 0x80..=0xff, ..] | [b'\n', 0x0e..=0x7f, b'\n' | 0x12, ..] => true,
        // The collector's file exporter puts a length before each message.
        [0, 0, ..] => true,
        [0, _, third, _] => *third != 0,
        _ => false,
    }
}

pub fn decode(mut stream: Stream<'_>) -> io::Result<Decoded<'_>> {
    for _ in 0..NESTED_COMPRESSIONS {
        let mut head = Vec::new();
        stream.by_ref().take(HEAD).read_to_end(&mut head)?;
        let whole = Box::new(Cursor::new(head.clone()).chain(stream));
        stream = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                let mut decoder = zstd::stream::read::Decoder::new(whole)?;
                decoder.window_log_max(30)?;
                Box::new(decoder)
            }
            [b'P', b'K', 3, 4] => return Ok(Decoded::Zip(whole)),
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0] => {
                return Ok(Utf16::text(whole, u16::from_le_bytes));
            }
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f] => {
                return Ok(Utf16::text(whole, u16::from_be_bytes));
            }
            _ if is_binary(&head) => return Ok(Decoded::MaybeProtobuf(whole)),
            _ => return Ok(Decoded::Text(whole)),
        };
    }
    Err(io::Error::other("it is compressed many times over"))
}

/// The content of a body that may be compressed.
pub fn decompressed(bytes: &[u8]) -> io::Result<Stream<'_>> {
    let (Decoded::Text(stream) | Decoded::Zip(stream) | Decoded::MaybeProtobuf(stream)) =
        decode(Box::new(bytes))?;
    Ok(stream)
}

/// The content of a file that may be compressed.
pub fn open_text(path: &Path) -> io::Result<BufReader<Stream<'static>>> {
    let (Decoded::Text(stream) | Decoded::Zip(stream) | Decoded::MaybeProtobuf(stream)) =
        decode(Box::new(std::fs::File::open(path)?))?;
    Ok(BufReader::with_capacity(32 << 10, stream))
}

struct Utf16<'a> {
    source: Stream<'a>,
    unit: fn([u8; 2]) -> u16,
    /// The start of a character whose end has not arrived.
    held: Vec<u8>,
    text: Cursor<Vec<u8>>,
}

impl<'a> Utf16<'a> {
    fn text(source: Stream<'a>, unit: fn([u8; 2]) -> u16) -> Decoded<'a> {
        Decoded::Text(Box::new(Self { source, unit, held: Vec::new(), text: Cursor::default() }))
    }
}

impl Read for Utf16<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let ready = self.text.read(out)?;
            if ready > 0 {
                return Ok(ready);
            }
            let length = self.source.read(out)?;
            if length == 0 {
                return Ok(0);
            }
            self.held.extend_from_slice(&out[..length]);
            let mut units: Vec<_> =
                self.held.as_chunks().0.iter().map(|pair| (self.unit)(*pair)).collect();
            units.pop_if(|last| (0xd800..0xdc00).contains(last));
            self.held.drain(..units.len() * 2);
            self.text = Cursor::new(String::from_utf16_lossy(&units).into_bytes());
        }
    }
}
