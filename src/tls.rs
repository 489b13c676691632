//! Whom our own connections trust.

use std::path::Path;

use anyhow::Context;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

/// Trusts the authorities in `ca_file`, or else the system's.
pub fn client(ca_file: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .with_context(|| format!("could not read the certificates in {}", path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    pingora::tls::install_default_crypto_provider();
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let builder = ClientConfig::builder_with_provider(provider.clone());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

/// For the calls that the gateway makes on its own account. A redirect could carry a secret elsewhere.
pub fn http_client(ca_file: Option<&Path>) -> anyhow::Result<reqwest::ClientBuilder> {
    let builder = reqwest::Client::builder().use_preconfigured_tls(client(ca_file)?);
    Ok(builder.redirect(reqwest::redirect::Policy::none()).user_agent(concat!("firegate/", env!("CARGO_PKG_VERSION"))))
}
