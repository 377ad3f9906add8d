//! `retake redact`, `encrypt`, `decrypt` and `rekey`.

use std::path::PathBuf;

use serde_json::json;

use super::keys::{Encryption, Recipients};
use super::report;
use crate::base::error::{Error, Result};
use crate::cli::Global;
use crate::export;
use crate::secrets::Patterns;
use crate::store::keys::{NEW_PASSPHRASE_VARIABLE, PASSPHRASE_VARIABLE, Protection};
use crate::store::{self, Trace};
use crate::workspace::catalog::Catalog;
use crate::workspace::redaction::{RedactedCopy, Redaction};

#[derive(clap::Args)]
pub struct Redact {
    /// A trace, or a log to import
    file: PathBuf,
    /// The copy [default: NAME-redacted.retake]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Replace e-mail addresses. With no pattern chosen, these and phone numbers are replaced
    #[arg(long)]
    email: bool,
    /// Replace phone numbers
    #[arg(long)]
    phone: bool,
    /// Replace what this regular expression matches; can be repeated
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    regex: Vec<String>,
    /// Copy pictures, sound and PDFs as they are, though they cannot be searched
    #[arg(long)]
    keep_media: bool,
    /// Also print what each placeholder stands for, secrets excepted
    #[arg(long)]
    legend: bool,
    /// Of a fork, keep every conversation, and not only the one that was forked
    #[arg(long, conflicts_with = "conversation")]
    all_conversations: bool,
    /// With one conversation, keep what cannot be parted from it, though it may be other users'
    #[arg(long, conflicts_with = "all_conversations")]
    with_joined: bool,
    #[command(flatten)]
    encryption: Encryption,
}

#[derive(clap::Args)]
pub struct Target {
    file: PathBuf,
    /// Write a new trace, and leave FILE as it is [default: replace FILE]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Encrypt {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    recipients: Recipients,
}

pub fn redact(arguments: Redact, global: &Global) -> Result<()> {
    let Redact { file, output, email, phone, regex, keep_media, encryption, .. } = arguments;
    let named = if arguments.all_conversations { None } else { global.branch.as_deref() };
    let trace = export::shared_part(&global.read(&file)?, named, None)?;
    let branches: Vec<_> = match &global.branch {
        Some(name) => vec![trace.pick_branch(Some(name))?.id],
        None => trace.branches().iter().map(|branch| branch.id).collect(),
    };
    let protection = match encryption.asked_for()? {
        Protection::None if !encryption.plaintext => trace.protection(),
        chosen => chosen,
    };
    let output = output.unwrap_or_else(|| store::sibling(&file, "redacted"));
    let patterns = Patterns { email, phone, regexes: regex, keep_media };
    let redaction = Redaction { view: trace, branches, patterns, output, protection };
    let RedactedCopy { redacted, files, mut rows } = redaction.write(arguments.with_joined)?;
    let mut value = serde_json::to_value(&redacted).unwrap_or_default();
    value["files"] = json!(files);
    if arguments.legend {
        value["legend"] = redacted.legend.iter().cloned().collect();
        rows.extend(redacted.legend.iter().map(|(name, text)| (name.as_str(), text.clone())));
    }
    report(global, &value, rows);
    Ok(())
}

pub fn encrypt(Encrypt { target, recipients }: &Encrypt, global: &Global) -> Result<()> {
    target.check(false, "is encrypted already", "`retake rekey` changes who can open it")?;
    target.rewrite(&recipients.protection(PASSPHRASE_VARIABLE)?, "encrypted", global)
}

pub fn decrypt(target: &Target, global: &Global) -> Result<()> {
    target.check(true, "is not encrypted", "it can be read as it is")?;
    target.rewrite(&Protection::None, "decrypted", global)
}

pub fn rekey(Encrypt { target, recipients }: &Encrypt, global: &Global) -> Result<()> {
    target.check(true, "is not encrypted", "use `retake encrypt`")?;
    target.rewrite(&recipients.protection(NEW_PASSPHRASE_VARIABLE)?, "re-keyed", global)
}

impl Target {
    /// Fails unless the file's state of encryption is `encrypted`. It runs before any question
    /// about a new key, and asks for the old one.
    fn check(&self, encrypted: bool, otherwise: &str, hint: &str) -> Result<()> {
        if !encrypted && store::is_encrypted(&self.file)
            || Trace::open(&self.file)?.is_encrypted() != encrypted
        {
            return Err(Error::new(format!("{} {otherwise}", self.file.display())).hint(hint));
        }
        Ok(())
    }

    fn rewrite(&self, protection: &Protection, done: &str, global: &Global) -> Result<()> {
        store::rekey(&self.file, self.output.as_deref(), protection)?;
        Catalog::withdraw(&self.file)?;
        let path = self.output.as_ref().unwrap_or(&self.file).display().to_string();
        let encrypted = !matches!(protection, Protection::None);
        report(global, &json!({"output": path, "encrypted": encrypted}), vec![(done, path)]);
        Ok(())
    }
}
