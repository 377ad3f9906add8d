//! The files that exist to hold keys or passwords, of which a trace keeps nothing.

use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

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

/// Like `is_credential`, for a file in an archive. Many packages carry public certificates.
pub fn holds_credentials(path: &str, content: &[u8]) -> bool {
    let has = |text: &str| memmem::find(content, text.as_bytes()).is_some();
    let is_public = || path.ends_with(".pem") && has("BEGIN CERTIFICATE") && !has("PRIVATE KEY");
    !content.is_empty() && is_credential(path) && !is_public()
}
