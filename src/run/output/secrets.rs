//! Masks secrets on their way into a run, and puts them back on their way out.

use bytes::Bytes;

use crate::base::error::{Error, Result};
use crate::base::own_key;
use crate::base::text::plural;
use crate::run::control::{Warning, Warnings};
use crate::run::net::Served;
use crate::secrets::Masker;
use crate::trace::Change;

/// Masks an edit, because what a user types into one is kept in the trace too.
pub fn masked_change(masker: &mut Masker, change: &Change) -> Result<Change> {
    let failed = |cause| Error::new(format!("cannot mask the secrets in the edit: {cause}"));
    let json = serde_json::to_vec(change).map_err(failed)?;
    serde_json::from_slice(&masker.mask(&json)).map_err(failed)
}

pub struct SecretFilter {
    pub masker: Masker,
    /// The first file that was put back with placeholders in it.
    pub masked_file: Option<String>,
    /// Why a response, an upload or a result that the program got was not the recorded file.
    pub broken_file: Option<String>,
    warnings: Warnings,
}

impl SecretFilter {
    pub fn new(masker: Masker, warnings: Warnings) -> Self {
        Self { masker, masked_file: None, broken_file: None, warnings }
    }

    /// Tells the user of something that could not be kept or put back.
    pub fn warn(&self, problem: Error) {
        self.warnings.warn(Warning::Problem(problem));
    }

    /// Warns once of a file that is put back with `count` placeholders, since it can have thousands.
    pub fn note_masked_file(&mut self, path: &str, count: usize) {
        self.masked_file.get_or_insert(path.into());
        let lost = plural(count, "secret");
        self.warn(
            Error::new(format!("{path} has placeholders for {lost} that could not be put back"))
                .hint("secrets come back from your own copy of the file, or from the environment"),
        );
    }

    /// Warns of each placeholder whose secret is not known.
    pub fn unmask(&mut self, bytes: &[u8]) -> Bytes {
        self.restore(bytes, false)
    }

    fn restore(&mut self, bytes: &[u8], is_download: bool) -> Bytes {
        let (restored, unknown) = self.masker.restore_and_learn(bytes, is_download);
        if !unknown.is_empty()
            && let Some(placeholder) = self.masker.missing_in_binary(bytes)
        {
            let reason = format!(
                "a recorded file is binary, and broken without the secret of {placeholder}; \
                 if someone else recorded it, set {} to their key",
                own_key::VARIABLE
            );
            self.warn(Error::new(&reason));
            self.broken_file.get_or_insert(reason);
        }
        for placeholder in unknown {
            self.warnings.warn(Warning::UnknownSecret(placeholder));
        }
        restored.into_owned().into()
    }

    pub fn unmask_text(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&self.unmask(text.as_bytes())).into_owned()
    }

    /// A header, such as a redirect's address, can hold a secret too.
    pub fn unmask_response(&mut self, mut served: Served) -> Served {
        for (_, value) in &mut served.headers {
            // A session's cookie is never known again, and a replay needs none, so nothing is said.
            *value = String::from_utf8_lossy(&self.masker.restore(value.as_bytes()).0).into_owned();
        }
        Served { body: self.restore(&served.body, true), ..served }
    }
}
