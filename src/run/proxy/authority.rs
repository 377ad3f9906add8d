//! The certificate authority of one run. Its key is only ever in memory.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use jiff::{ToSpan, Zoned};
use rcgen::*;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::run::net::client::cryptography;

/// Injected code knows a decrypted connection by this issuer.
const NAME: &str = "Retake run CA";

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    by_host: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot make a certificate: {cause}"))
}

fn parameters(name: &str, hosts: Vec<String>) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts).map_err(failed)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    // Some systems refuse a server's certificate that lasts much longer than a year.
    [parameters.not_before, parameters.not_after] = [-2, 360].map(|days| {
        let day = Zoned::now().date().saturating_add(days.days());
        date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8)
    });
    Ok(parameters)
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut parameters = parameters(NAME, Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().map_err(failed)?;
        let issuer = CertifiedIssuer::self_signed(parameters, key).map_err(failed)?;
        Ok(Self { issuer, by_host: Mutex::default() })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// What it takes to answer as this host.
    pub fn settings_for(&self, host: &str) -> Result<Arc<ServerConfig>> {
        if let Some(known) = lock(&self.by_host).get(host) {
            return Ok(known.clone());
        }
        let mut parameters = parameters("Retake", vec![host.into()])?;
        parameters.use_authority_key_identifier_extension = true;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = parameters.signed_by(&key, &self.issuer).map_err(failed)?;
        let mut settings = ServerConfig::builder_with_provider(cryptography().into())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::from(key))
            .map_err(failed)?;
        settings.alpn_protocols = vec![b"http/1.1".into()];
        Ok(lock(&self.by_host).entry(host.into()).or_insert(settings.into()).clone())
    }
}
