//! The files that exist to hold keys or passwords, of which a trace keeps nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::code_files::has_name_of_code;

static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)(^|/)(\.(ssh|aws|gnupg|kube|docker|azure)(/.*)?",
        r"|\.env([._-][^/]*)?|\.envrc|\.dev\.vars|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials",
        r"|id_(rsa|dsa|ecdsa|ed25519)|kubeconfig|\.?credentials(\.(json|toml|ya?ml))?",
        r"|(auth|token|oauth_creds|client_secret[^/]*|service[_-]?account[^/]*)\.json|\.?secrets?\.(json|toml|ya?ml)",
        r"|[^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate))$",
    ))
    .ok()
});

/// Whether the path names such a file.
pub fn is_credential(path: &str) -> bool {
    PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(path))
        && ![".example", ".sample", ".template"].iter().any(|end| path.ends_with(end))
}

/// The names that `text` gives a value, other than in a comment or by referring to a variable.
fn settings(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.filter_map(|line| {
        let (name, value) = line.split_once('=').or_else(|| line.split_once(':'))?;
        let value = value.trim().trim_matches(['"', '\'']);
        (!value.is_empty() && !value.starts_with("${")).then_some(name)
    })
}

/// Like `is_credential`, for a file in an archive. Many packages carry public certificates, or such
/// a file with nothing but harmless settings.
pub fn holds_credentials(path: &str, content: &[u8]) -> bool {
    if content.is_empty() || !is_credential(path) {
        return false;
    }
    let text = String::from_utf8_lossy(content);
    if path.ends_with(".npmrc") || path.ends_with(".pypirc") {
        settings(&text).any(|name| name.contains("_auth") || name.contains("password"))
    } else if path.ends_with(".pem") {
        text.contains("PRIVATE KEY") || !text.contains("-----BEGIN")
    } else if path.rsplit('/').next().is_some_and(|name| name.contains(".env")) {
        settings(&text).next().is_some()
    } else {
        !has_name_of_code(path)
    }
}
