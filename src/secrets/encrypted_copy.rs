//! The original of a binary file that masking has changed, kept after the masked bytes.
//!
//! A rerun needs such a file as it was, and its secrets may be nowhere else, as with an example
//! token in a downloaded manual. Without the user's key, a reader has only the masked bytes.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

use crate::base::error::{Error, Result};
use crate::base::own_key;

/// What ends a file that has an encrypted copy. It is no UTF-8, so no text ends so.
const MARK: &[u8] = b"\0\xffretake-encrypted-copy-1";
const NONCE_BYTES: usize = 24;

/// Encrypts the copies of one trace.
#[derive(Clone)]
pub struct CopyCipher {
    salt: [u8; 16],
}

impl CopyCipher {
    pub fn new(salt: [u8; 16]) -> Self {
        Self { salt }
    }

    fn key(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &[&own_key::get()[..], &self.salt].concat())
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.key("retake encrypted copy 1").into())
    }

    /// The nonce comes from the content, because a request that carries the same file must match
    /// its recording.
    pub fn encrypt(&self, original: &[u8]) -> Vec<u8> {
        own_key::keep();
        let digest = blake3::keyed_hash(&self.key("retake encrypted copy nonce 1"), original);
        let nonce = &digest.as_bytes()[..NONCE_BYTES];
        // Encryption fails only for hundreds of gigabytes.
        [nonce, &self.cipher().encrypt(nonce.into(), original).unwrap_or_default()].concat()
    }

    pub fn append(&self, masked: &mut Vec<u8>, original: &[u8]) {
        let masked_length = (masked.len() as u64).to_le_bytes();
        for part in [&self.encrypt(original), &masked_length[..], MARK] {
            masked.extend_from_slice(part);
        }
    }

    /// `file` as it was before masking, if it has a copy.
    pub fn original_of(&self, file: Vec<u8>) -> Result<Vec<u8>> {
        let Some((_, copy)) = split(&file) else { return Ok(file) };
        self.decrypt(copy).ok_or_else(|| {
            Error::new("the file may hold a secret, and is encrypted to another key")
                .hint(format!("set {} to the key of whoever recorded it", own_key::VARIABLE))
        })
    }

    /// The original, unless `copy` was made with another key or for another trace.
    pub fn decrypt(&self, copy: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = copy.split_at_checked(NONCE_BYTES)?;
        self.cipher().decrypt(nonce.into(), encrypted).ok()
    }
}

/// The masked bytes and the encrypted copy, if `bytes` have one.
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (both, masked_length) = bytes.strip_suffix(MARK)?.split_last_chunk()?;
    both.split_at_checked(u64::from_le_bytes(*masked_length).try_into().ok()?)
}

/// The masked bytes alone, for a place from which a copy could not be taken out again.
pub fn without_copy(bytes: &[u8]) -> &[u8] {
    split(bytes).map_or(bytes, |(masked, _)| masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_copy(salt: u8, original: &[u8]) -> Vec<u8> {
        let mut bytes = b"masked".to_vec();
        CopyCipher::new([salt; 16]).append(&mut bytes, original);
        bytes
    }

    #[test]
    fn a_copy_is_the_same_each_time_and_opens_only_whole_and_for_its_own_trace() {
        let bytes = with_copy(1, b"the original");
        assert_eq!(bytes, with_copy(1, b"the original"));
        assert!(memchr::memmem::find(&bytes, b"original").is_none());
        let (masked, copy) = split(&bytes).unwrap();
        let cipher = CopyCipher::new([1; 16]);
        assert_eq!(masked, b"masked");
        assert_eq!(cipher.decrypt(copy).unwrap(), b"the original");
        assert_eq!(CopyCipher::new([2; 16]).decrypt(copy), None);
        assert!((0..copy.len()).all(|length| cipher.decrypt(&copy[..length]).is_none()));
    }

    #[test]
    fn two_files_share_no_nonce() {
        let (first, second) = (with_copy(1, b"one"), with_copy(1, b"two"));
        let nonce = |bytes| &split(bytes).unwrap().1[..NONCE_BYTES];
        assert_ne!(nonce(&first), nonce(&second));
    }

    #[test]
    fn a_length_that_does_not_fit_is_no_copy() {
        assert_eq!(split(&[&u64::MAX.to_le_bytes(), MARK].concat()), None);
        assert_eq!(split(MARK), None);
    }
}
