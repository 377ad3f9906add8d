//! The variables that send all of a program's HTTP to the proxy, and make it trust the run's CA.

use std::fs;
use std::path::Path;

use crate::base::config::variable;
use crate::base::error::{Error, Result};
use crate::run::net::client::PROXY_VARIABLE;
use crate::run::net::settings::{CA_VARIABLES, NetworkSettings};

const PROXY_VARIABLES: [&str; 5] =
    [PROXY_VARIABLE, "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];
/// The proxy applies these itself, on the way to the server.
pub const REMOVED_VARIABLES: [&str; 4] = ["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"];
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Node adds this bundle to its own roots. The other variables replace a client's roots.
const ADDITIONAL: &str = "NODE_EXTRA_CA_CERTS";

/// The file whose roots the clients that read `name` would trust without Retake.
fn roots_for(name: &str) -> Option<String> {
    let fallback = match name {
        ADDITIONAL => return variable(name),
        "REQUESTS_CA_BUNDLE" => "CURL_CA_BUNDLE",
        "AWS_CA_BUNDLE" => "REQUESTS_CA_BUNDLE",
        _ => "SSL_CERT_FILE",
    };
    let system = || SYSTEM_BUNDLES.into_iter().find(|file| Path::new(file).is_file());
    variable(name).or(variable(fallback)).or_else(|| system().map(String::from))
}

/// Writes the bundles of certificates into `folder`.
pub fn variables(
    proxy: &str,
    authority: &str,
    settings: &NetworkSettings,
    folder: &Path,
) -> Result<Vec<(String, String)>> {
    let mut from_dotenv = Vec::new();
    for bundle in settings.bundles_from_dotenv() {
        from_dotenv.extend(fs::read(bundle).unwrap_or_default());
        from_dotenv.push(b'\n');
    }
    let write = |name: &str, roots: &[u8]| -> Result<String> {
        let file = folder.join(format!("{name}.pem"));
        let bundle = [roots, b"\n", authority.as_bytes()].concat();
        fs::write(&file, bundle).map_err(|cause| Error::file("write", &file, &cause))?;
        Ok(file.to_string_lossy().into_owned())
    };
    let alone = write("ca", b"")?;
    let additional = write("additional", &from_dotenv)?;
    let mut variables: Vec<_> = PROXY_VARIABLES.map(|name| (name.into(), proxy.into())).into();
    let mut written = foldhash::HashMap::<String, String>::default();
    for name in CA_VARIABLES {
        let roots = roots_for(name).unwrap_or_default();
        if !written.contains_key(&roots)
            && let Ok(bytes) = fs::read(&roots)
        {
            written.insert(roots.clone(), write(name, &[&from_dotenv[..], &bytes].concat())?);
        }
        // A bundle with nothing but the run's CA would take a client's own roots away.
        let bundle = written.get(&roots).or((name == ADDITIONAL).then_some(&additional));
        variables.extend(bundle.map(|bundle| (name.into(), bundle.clone())));
    }
    variables.push(("RETAKE_CA".into(), alone));
    Ok(variables)
}
