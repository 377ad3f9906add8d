//! What an export has of an attached file.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::secrets::without_copy;
use crate::trace::Media;

/// The file without its encrypted copy, which no reader of an export can use.
pub fn exported(media: &Media) -> Cow<'_, Media> {
    // Masking never opens a picture.
    if !media.mime.starts_with("image")
        && let Ok(bytes) = media.bytes()
        && without_copy(&bytes).len() < bytes.len()
    {
        let data = BASE64_STANDARD.encode(without_copy(&bytes));
        return Cow::Owned(Media { data, ..media.clone() });
    }
    Cow::Borrowed(media)
}
