//! The options that choose who can open a trace, and that open one.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::report;
use crate::base::error::{Error, Result};
use crate::base::own_key;
use crate::base::text::sanitize;
use crate::cli::{Global, output};
use crate::store::Signer;
use crate::store::keys::{self, PASSPHRASE_VARIABLE, Protection, Settings};

#[derive(Args)]
pub struct Unlock {
    /// A file of age identities that open encrypted traces
    #[arg(long, global = true, value_name = "FILE")]
    identity: Vec<PathBuf>,
}

impl Unlock {
    /// Lets every later opening of a trace use these identities, and ask at a terminal.
    pub fn install(&self) {
        keys::offer_identity_files(&self.identity);
        keys::set_prompt(Some(ask_to_open));
    }
}

fn ask(question: &str) -> Option<String> {
    if !std::io::stdin().is_terminal() {
        return None;
    }
    rpassword::prompt_password(sanitize(question)).ok().filter(|answer| !answer.is_empty())
}

fn ask_to_open(path: &Path, again: bool) -> Option<String> {
    let before = if again { "That was wrong. " } else { "" };
    ask(&format!("{before}Passphrase for {}: ", path.display()))
}

#[derive(Args)]
pub struct Recipients {
    /// Encrypt to this age public key, or to each in this file; can be repeated
    #[arg(long, value_name = "KEY")]
    recipient: Vec<String>,
}

impl Recipients {
    /// Chooses the first that exists of these recipients, the passphrase in `variable` and the
    /// recipients in the settings. With none of them, the user types a passphrase twice.
    pub(super) fn protection(&self, variable: &str) -> Result<Protection> {
        if !self.recipient.is_empty() {
            return Protection::for_recipients(&self.recipient);
        }
        if let Some(passphrase) = keys::passphrase_in(variable) {
            return Ok(Protection::Passphrase(passphrase));
        }
        let usual = Settings::read()?.recipients;
        if !usual.is_empty() {
            return Protection::for_recipients(&usual);
        }
        let passphrase = ask("New passphrase: ").ok_or_else(|| {
            Error::new("encryption needs a passphrase or a recipient").hint(format!(
                "set {variable}, add --recipient, or type a passphrase at a terminal"
            ))
        })?;
        if ask("The same again: ").as_ref() != Some(&passphrase) {
            return Err(Error::new("the two passphrases differ").hint("try again"));
        }
        Ok(Protection::Passphrase(passphrase))
    }
}

#[derive(Args)]
pub struct Encryption {
    /// Encrypt the trace with a passphrase (asked for, or RETAKE_PASSPHRASE)
    #[arg(long)]
    encrypt: bool,
    /// Do not encrypt it, whatever the settings or the original have
    #[arg(long, conflicts_with_all = ["encrypt", "recipient"])]
    pub(super) plaintext: bool,
    #[command(flatten)]
    recipients: Recipients,
}

impl Encryption {
    /// Chooses a new trace's protection, from the flags or else the settings. It may ask for a
    /// passphrase.
    pub fn protection(&self) -> Result<Protection> {
        let usual = Settings::read()?.recipients;
        match self.asked_for()? {
            Protection::None if !self.plaintext && !usual.is_empty() => {
                Protection::for_recipients(&usual)
            }
            asked => Ok(asked),
        }
    }

    /// Returns the protection that the flags ask for, which is none if no flag asks for encryption.
    pub(super) fn asked_for(&self) -> Result<Protection> {
        if self.encrypt || !self.recipients.recipient.is_empty() {
            self.recipients.protection(PASSPHRASE_VARIABLE)
        } else {
            Ok(Protection::None)
        }
    }
}

#[derive(Args)]
pub struct Keys {
    /// Print your secret key for masking passwords, which CI takes in RETAKE_PLACEHOLDER_KEY
    #[arg(long)]
    placeholder: bool,
}

/// `retake keys`.
pub(super) fn print(arguments: &Keys, global: &Global) -> Result<()> {
    if arguments.placeholder {
        let key = own_key::reveal()?;
        if global.json {
            output::json(&json!({"placeholder_key": key}));
        } else {
            output::line(key);
        }
        return Ok(());
    }
    let recipient = keys::own_recipient()?;
    let signer = Signer::own()?.name();
    let value = json!({"recipient": recipient, "signer": signer});
    report(global, &value, vec![("recipient", recipient), ("signer", signer)]);
    let [identity, signing] = [keys::own_identity_file(), Signer::own_file()];
    output::note(format_args!(
        "Back up their private halves: {} and {}",
        identity.display(),
        signing.display()
    ));
    Ok(())
}
