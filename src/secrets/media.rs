//! What a redacted copy has for the files that no pattern can search: pictures, sound and the like.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Grey squares. A provider checks a picture against its stated type, and the copy can be forked
/// only if it accepts them.
const BLANK_PICTURES: [(&str, &str); 4] = [
    (
        "png",
        "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAGElEQVR42mNsYMAPmBhGFYwqGFUwQhUAAJe+AMD8\
         WknZAAAAAElFTkSuQmCC",
    ),
    (
        "jpg",
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////\
         ////////////////////////////////wAALCAAgACABAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAP/EABQQAQAA\
         AAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AAAAAAP/Z",
    ),
    (
        "gif",
        "R0lGODdhIAAgAIEAAICAgAAAAAAAAAAAACwAAAAAIAAgAEAINQABCBxIsKDBgwgTKlzIsKHDhxAjSpxIsaLFixgz\
         atzIsaPHjyBDihxJsqTJkyhTqlzJUmRAADs=",
    ),
    ("webp", "UklGRh4AAABXRUJQVlA4TBEAAAAvH8AHAAdQwAIWsP+BiOh/AAA="),
];
/// What stands for a file of any other type.
pub const LEFT_OUT: &[u8] = b"[redacted:media:0]";

/// What takes the place of a file that cannot be searched.
pub fn stand_in(file: &[u8]) -> Vec<u8> {
    let extension = infer::get(file).map(|kind| kind.extension());
    let blank = BLANK_PICTURES.iter().find(|(known, _)| Some(*known) == extension);
    blank.and_then(|(_, it)| BASE64_STANDARD.decode(it).ok()).unwrap_or(LEFT_OUT.into())
}

/// Whether `file` is of a type that is known, such as a picture, a sound or a PDF.
pub fn has_known_type(file: &[u8]) -> bool {
    infer::get(file).is_some()
}

/// Whether `bytes` are so few that they are an id, a digest or a time, and no picture or document.
pub fn is_id(bytes: &[u8]) -> bool {
    bytes.len() <= 32 && !has_known_type(bytes)
}
