//! Who can open an encrypted trace: its key, wrapped with age.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use age::secrecy::ExposeSecret;
use age::{scrypt, x25519};
use bech32::{ToBase32, Variant};
use serde::Deserialize;

use super::cipher::{Cipher, FileKey, random};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::{config, home, os, own_key};

pub const PASSPHRASE_VARIABLE: &str = "RETAKE_PASSPHRASE";
/// The passphrase that a change of key sets.
pub const NEW_PASSPHRASE_VARIABLE: &str = "RETAKE_NEW_PASSPHRASE";
/// Holds an age identity, or the path of a file of them.
pub const IDENTITY_VARIABLE: &str = "RETAKE_IDENTITY";
/// scrypt's log N: 128 MB and a fraction of a second. A file may ask for one more.
const WORK_FACTOR: u8 = 17;
const LONGEST_WRAPPED_KEY: usize = 256 << 10;
const LONGEST_KEY_FILE: u64 = 1 << 20;
const PROMPTS: usize = 3;

/// Asks for the passphrase of a trace. The flag says that the last answer was wrong.
pub type Prompt = fn(&Path, bool) -> Option<String>;

/// What this process can open traces with.
struct Keyring {
    /// The file keys by their wrapped form, so that a passphrase is stretched only once for each
    /// trace.
    unwrapped: BTreeMap<Vec<u8>, FileKey>,
    passphrases: Vec<String>,
    identity_files: Vec<PathBuf>,
    prompt: Option<Prompt>,
}

fn keyring() -> MutexGuard<'static, Keyring> {
    static KEYRING: Mutex<Keyring> = Mutex::new(Keyring {
        unwrapped: BTreeMap::new(),
        passphrases: Vec::new(),
        identity_files: Vec::new(),
        prompt: None,
    });
    lock(&KEYRING)
}

/// Sets how to ask for a passphrase, and returns the previous prompt. With `None`, the user is
/// never asked.
pub fn set_prompt(prompt: Option<Prompt>) -> Option<Prompt> {
    std::mem::replace(&mut keyring().prompt, prompt)
}

/// Adds a passphrase to try. A wrong one is forgotten after its first failure.
pub fn offer_passphrase(passphrase: String) {
    keyring().passphrases.push(passphrase);
}

pub fn has_passphrase() -> bool {
    !keyring().passphrases.is_empty()
}

pub fn offer_identity_files(files: &[PathBuf]) {
    keyring().identity_files.extend_from_slice(files);
}

pub fn passphrase_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|passphrase| !passphrase.is_empty())
}

/// The `[encryption]` table of the user's settings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Whom each new recording and import is encrypted to, when no `--recipient` is given.
    pub recipients: Vec<String>,
    pub identities: Vec<PathBuf>,
}

impl Settings {
    pub fn read() -> Result<Self> {
        config::user("encryption")
    }
}

/// Whom a new trace is encrypted to.
#[derive(Clone, Default)]
pub enum Protection {
    #[default]
    None,
    Passphrase(String),
    Recipients(Vec<x25519::Recipient>),
    /// Whoever can open another trace.
    Like(Key),
}

impl Protection {
    /// Each name is an age public key, or a file with one on each line.
    pub fn for_recipients(names: &[String]) -> Result<Self> {
        let mut recipients = Vec::new();
        for name in names {
            let invalid = || {
                // It may be a private key, given by mistake.
                let start: String = name.chars().take(15).collect();
                Error::new(format!("the recipient `{start}…` is no age public key or file of them"))
                    .hint("a public key starts with `age1`; `retake keys` prints yours")
            };
            let is_file = Path::new(name).is_file();
            let lines = if is_file { key_lines(name.as_ref())? } else { vec![name.clone()] };
            if lines.is_empty() {
                return Err(invalid());
            }
            for line in lines {
                recipients.push(line.trim().parse().map_err(|_| invalid())?);
            }
        }
        Ok(Self::Recipients(recipients))
    }

    /// For whoever has this user's placeholder key, as a team and its CI do.
    pub fn for_placeholder_key() -> Result<Self> {
        // This fails unless the key is saved.
        own_key::reveal()?;
        let identity = placeholder_identity().ok_or(Error::new("cannot derive an age identity"))?;
        Ok(Self::Recipients(vec![identity.to_public()]))
    }

    /// Whether the user chose to encrypt the trace. One that is for the placeholder key was encrypted
    /// for a part of its content, and the rest of it is no secret.
    pub fn is_chosen_by_user(&self) -> bool {
        match self {
            Self::None => false,
            Self::Like(key) => {
                placeholder_identity().and_then(|it| decrypt(&key.wrapped, &it)).is_none()
            }
            Self::Passphrase(_) | Self::Recipients(_) => true,
        }
    }

    /// Fails unless this user could open a trace that has this protection.
    pub fn check_own(&self) -> Result<()> {
        let Self::Recipients(recipients) = self else { return Ok(()) };
        let own: Vec<_> =
            keyring().identities()?.iter().map(|it| it.to_public().to_string()).collect();
        if recipients.iter().any(|recipient| own.contains(&recipient.to_string())) {
            return Ok(());
        }
        Err(Error::new("none of these recipients is you, so you could no longer open your only copy").hint(
            "add your own key, which `retake keys` prints, or name its identity with --identity; -o writes a copy for others",
        ))
    }

    pub(super) fn key(&self) -> Result<Option<Key>> {
        let key = match self {
            Self::None => return Ok(None),
            Self::Like(key) => key.clone(),
            Self::Passphrase(passphrase) => {
                let mut recipient = scrypt::Recipient::new(passphrase.clone().into());
                recipient.set_work_factor(WORK_FACTOR);
                Key::new([&recipient as _].into_iter())?
            }
            Self::Recipients(recipients) => Key::new(recipients.iter().map(|one| one as _))?,
        };
        // Whoever records for others can read that trace until the process ends.
        keyring().unwrapped.insert(key.wrapped.clone(), key.plain);
        Ok(Some(key))
    }
}

#[derive(Clone)]
pub struct Key {
    plain: FileKey,
    /// An age message that holds `plain`.
    pub(super) wrapped: Vec<u8>,
}

impl Key {
    fn new<'a>(recipients: impl Iterator<Item = &'a dyn age::Recipient>) -> Result<Self> {
        let plain = random()?;
        let wrap = || -> std::io::Result<Vec<u8>> {
            let encryptor =
                age::Encryptor::with_recipients(recipients).map_err(std::io::Error::other)?;
            let mut message = encryptor.wrap_output(Vec::new())?;
            message.write_all(&plain)?;
            message.finish()
        };
        match wrap() {
            Ok(wrapped) if wrapped.len() <= LONGEST_WRAPPED_KEY => Ok(Self { plain, wrapped }),
            Ok(_) => Err(Error::new("there are too many recipients").hint("name at most 2,000")),
            Err(cause) => Err(Error::new(format!("cannot encrypt the trace's key: {cause}"))),
        }
    }

    pub(super) fn cipher(&self) -> Cipher {
        Cipher::new(&self.plain)
    }

    pub(super) fn needs_passphrase(wrapped: &[u8]) -> bool {
        !keyring().unwrapped.contains_key(wrapped)
            && message(wrapped).is_some_and(|message| message.is_scrypt())
    }

    pub(super) fn unwrap(path: &Path, wrapped: &[u8]) -> Result<Self> {
        // Held throughout, so that threads which open one trace share one prompt.
        let mut keyring = keyring();
        let plain = match (keyring.unwrapped.get(wrapped), message(wrapped)) {
            (Some(plain), _) => *plain,
            (None, Some(message)) if message.is_scrypt() => keyring.by_passphrase(path, wrapped)?,
            (None, Some(_)) => keyring.by_identity(path, wrapped)?,
            (None, None) => {
                return Err(Error::new(format!("the key in {} cannot be read", path.display()))
                    .hint("restore the trace from a copy"));
            }
        };
        keyring.unwrapped.insert(wrapped.into(), plain);
        Ok(Self { plain, wrapped: wrapped.into() })
    }
}

fn placeholder_identity() -> Option<x25519::Identity> {
    let secret = blake3::derive_key("retake case identity 1", own_key::get());
    let spelled = bech32::encode("age-secret-key-", secret.to_base32(), Variant::Bech32).ok()?;
    spelled.to_uppercase().parse().ok()
}

fn message(wrapped: &[u8]) -> Option<age::Decryptor<&[u8]>> {
    if wrapped.len() > LONGEST_WRAPPED_KEY {
        return None;
    }
    age::Decryptor::new(wrapped).ok()
}

fn decrypt(wrapped: &[u8], identity: &dyn age::Identity) -> Option<FileKey> {
    let mut plain = Vec::new();
    message(wrapped)?.decrypt([identity].into_iter()).ok()?.read_to_end(&mut plain).ok()?;
    plain.try_into().ok()
}

impl Keyring {
    fn by_passphrase(&mut self, path: &Path, wrapped: &[u8]) -> Result<FileKey> {
        let stored = self.passphrases.pop().into_iter().chain(passphrase_in(PASSPHRASE_VARIABLE));
        let mut stored = stored.fuse();
        let mut wrong = false;
        let mut prompts = 0..PROMPTS;
        while let Some(passphrase) =
            stored.next().or_else(|| prompts.next().and_then(|tries| self.prompt?(path, tries > 0)))
        {
            let mut identity = scrypt::Identity::new(passphrase.clone().into());
            identity.set_max_work_factor(WORK_FACTOR + 1);
            if let Some(plain) = decrypt(wrapped, &identity) {
                self.passphrases = vec![passphrase];
                return Ok(plain);
            }
            wrong = true;
        }
        let name = path.display();
        let message = if wrong {
            format!("wrong passphrase for the encrypted trace {name}")
        } else {
            format!("{name} is encrypted with a passphrase")
        };
        Err(Error::new(message)
            .hint(format!("set {PASSPHRASE_VARIABLE}, or type it at a terminal")))
    }

    fn identities(&self) -> Result<Vec<x25519::Identity>> {
        let mut files = [self.identity_files.clone(), Settings::read()?.identities].concat();
        let own_file = own_identity_file();
        if own_file.is_file() {
            files.push(own_file);
        }
        let mut identities = Vec::new();
        match passphrase_in(IDENTITY_VARIABLE) {
            Some(text) if text.contains("AGE-SECRET-KEY-") => {
                identities.extend(text.split_whitespace().flat_map(str::parse::<x25519::Identity>))
            }
            Some(file) => files.push(file.into()),
            None => {}
        }
        for file in files {
            identities.extend(read_identities(&file)?);
        }
        Ok(identities)
    }

    fn by_identity(&self, path: &Path, wrapped: &[u8]) -> Result<FileKey> {
        let identities = self.identities()?;
        let placeholder = placeholder_identity();
        let mut all = identities.iter().chain(&placeholder);
        all.find_map(|identity| decrypt(wrapped, identity)).ok_or_else(|| {
            let name = path.display();
            let message = match identities.len() {
                0 => format!("{name} is encrypted to age recipients, and no identity was given"),
                _ => format!("wrong key: {name} is encrypted to none of your identities"),
            };
            Error::new(message).hint(format!(
                "name the identity file with --identity or {IDENTITY_VARIABLE}; for an eval case, set \
                 {} to what `retake keys --placeholder` prints where it was added",
                own_key::VARIABLE
            ))
        })
    }
}

/// The lines of a key file, without blanks and comments.
pub(super) fn key_lines(file: &Path) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|open| open.take(LONGEST_KEY_FILE).read_to_end(&mut bytes))
        .map_err(|cause| Error::file("read", file, &cause))?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect())
}

/// Writes a key file for the user alone, unless it exists. It appears whole or not at all.
pub(super) fn create_key_file(file: &Path, text: impl FnOnce() -> Result<String>) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    let dir = file.parent().unwrap_or(file);
    let text = text()?;
    home::ensure_dir(dir)?;
    os::survive_file_size_limit();
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(file).map(drop).map_err(|failure| failure.error)
    };
    match write() {
        Err(cause) if !file.exists() => Err(Error::file("create", file, &cause)),
        _ => Ok(()),
    }
}

fn read_identities(file: &Path) -> Result<Vec<x25519::Identity>> {
    let identities: Vec<_> = key_lines(file)?.iter().flat_map(|line| line.parse()).collect();
    if identities.is_empty() {
        return Err(Error::new(format!("{} holds no age identity", file.display()))
            .hint("an identity starts with AGE-SECRET-KEY-; `retake keys` makes one"));
    }
    Ok(identities)
}

pub fn own_identity_file() -> PathBuf {
    home::config_dir().join("identity.key")
}

/// The public half of the user's own identity, which is made if there is none.
pub fn own_recipient() -> Result<String> {
    let file = own_identity_file();
    create_key_file(&file, || {
        Ok(format!("{}\n", x25519::Identity::generate().to_string().expose_secret()))
    })?;
    Ok(read_identities(&file)?.iter().take(1).map(|own| own.to_public().to_string()).collect())
}
