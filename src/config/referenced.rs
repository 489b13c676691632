//! The secrets and files that settings refer to, read when they are needed.

use std::path::Path;

use pingora::tls::{RootCertStore, load_ca_file_into_store, load_certs_and_key_files};
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::faults::{Faults, quoted};
use super::paths::{CREDENTIALS, read_text};
use super::tree::Node;
use super::{Account, Config, Tls, WebhookFormat, values};
use crate::seal::Keyring;

#[derive(Clone, Debug)]
pub struct DeclaredAccount {
    pub account: Account,
    /// One for each credential, in order.
    pub secrets: Vec<SecretString>,
}

/// Not `Debug`: the URL may be a secret.
#[derive(Clone)]
pub struct ResolvedWebhook {
    pub url: Url,
    pub format: WebhookFormat,
    pub secret: Option<SecretString>,
}

impl Config {
    pub fn accounts(&self) -> Result<Vec<DeclaredAccount>, Faults> {
        let mut faults = Faults::default();
        let mut declared = Vec::new();
        for (index, account) in self.settings.accounts.iter().enumerate() {
            let paths = (0..account.credentials.len()).map(|n| format!("accounts.{index}.credentials.{n}.api_key"));
            let secrets = paths.filter_map(|path| faults.keep(self.secret(&path))?).collect();
            declared.push(DeclaredAccount { account: account.clone(), secrets });
        }
        faults.or(declared)
    }

    pub fn admin_token(&self) -> Result<Option<SecretString>, Faults> {
        self.secret("admin.token")
    }

    pub fn metrics_token(&self) -> Result<Option<SecretString>, Faults> {
        self.secret("admin.metrics_token")
    }

    pub fn webhooks(&self) -> Result<Vec<ResolvedWebhook>, Faults> {
        let mut faults = Faults::default();
        let mut resolved = Vec::new();
        for (index, webhook) in self.settings.alerts.webhooks.iter().enumerate() {
            let path = format!("alerts.webhooks.{index}");
            let url =
                values::http_url(webhook.url.expose_secret()).map_err(|message| self.tree.fault(&path, message))?;
            let secret = faults.keep(self.secret(&format!("{path}.secret"))).flatten();
            resolved.push(ResolvedWebhook { url, format: webhook.format, secret });
        }
        faults.or(resolved)
    }

    pub fn prices_text(&self) -> Result<Option<String>, Faults> {
        self.settings.prices_file.as_deref().map(|file| self.read("prices_file", file)).transpose()
    }

    /// Reads everything that serving needs. Pingora panics on a bad TLS file, so this must come first.
    pub fn check(&self) -> Result<(), Faults> {
        let settings = &self.settings;
        let mut faults = Faults::default();
        faults.keep(self.accounts());
        faults.keep(self.admin_token());
        faults.keep(self.metrics_token());
        faults.keep(self.webhooks());
        faults.keep(self.prices_text());
        faults.keep(self.check_keyring());
        for (path, tls) in [("proxy.tls", &settings.proxy.tls), ("admin.tls", &settings.admin.tls)] {
            faults.keep(tls.as_ref().map_or(Ok(()), |tls| self.check_identity(path, tls)));
        }
        for (path, file) in
            [("upstream.ca_file", &settings.upstream.ca_file), ("database_ca_file", &settings.database_ca_file)]
        {
            faults.keep(file.as_deref().map_or(Ok(()), |file| self.check_roots(path, file)));
        }
        faults.or(())
    }

    /// The secret given at `path`, or through its `_env` or `_file` twin.
    fn secret(&self, path: &str) -> Result<Option<SecretString>, Faults> {
        let given = |suffix| {
            let path = format!("{path}{suffix}");
            self.tree.get(&path).and_then(Node::as_text).map(|text| (path, text))
        };
        let (path, text) = if let Some((path, name)) = given("_env") {
            let unset = || self.tree.fault(&path, format_args!("the variable {} is not set", quoted(name)));
            let text = self.environment.get(name).ok_or_else(unset)?.0.to_owned();
            (path, text)
        } else if let Some((path, file)) = given("_file") {
            let text = self.read(&path, Path::new(file))?;
            (path, text)
        } else if let Some((path, text)) = given("") {
            (path, text.to_owned())
        } else {
            return Ok(None);
        };
        let secret = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if secret.is_empty() || !secret.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(self.tree.fault(&path, "the secret must be one line of printable ASCII, and not empty"));
        }
        Ok(Some(secret.into()))
    }

    fn read(&self, path: &str, file: &Path) -> Result<String, Faults> {
        self.check_expanded(path, file)?;
        read_text(file).map_err(|error| {
            let name = quoted(&file.file_name().unwrap_or_default().to_string_lossy());
            let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            self.tree.fault(path, format_args!("cannot read {name} in {}: {error}", folder.display()))
        })
    }

    fn check_expanded(&self, path: &str, file: &Path) -> Result<(), Faults> {
        if file.starts_with(CREDENTIALS) {
            return Err(self.tree.fault(path, "CREDENTIALS_DIRECTORY is not set; systemd sets it for the service"));
        }
        Ok(())
    }

    /// A missing key file is fine: the first start makes it.
    fn check_keyring(&self) -> Result<(), Faults> {
        let (path, file) = ("encryption_key_file", self.encryption_key_file());
        self.check_expanded(path, file)?;
        if file.exists() {
            Keyring::open(file).map_err(|error| self.tree.fault(path, format_args!("{error:#}")))?;
        }
        Ok(())
    }

    // These two use Pingora's own loaders, so that what passes here can't fail there.

    fn check_identity(&self, path: &str, tls: &Tls) -> Result<(), Faults> {
        self.read(&format!("{path}.cert_file"), &tls.cert_file)?;
        self.read(&format!("{path}.key_file"), &tls.key_file)?;
        let Ok(Some((chain, key))) =
            load_certs_and_key_files(&tls.cert_file.to_string_lossy(), &tls.key_file.to_string_lossy())
        else {
            let message = "expected PEM certificates in cert_file, and an unencrypted PEM private key in key_file";
            return Err(self.tree.fault(path, message));
        };
        pingora::tls::install_default_crypto_provider();
        let provider = CryptoProvider::get_default().expect("just installed");
        CertifiedKey::from_der(chain, key, provider).map(drop).map_err(|error| {
            self.tree.fault(path, format_args!("the certificate and key are not a usable pair: {error}"))
        })
    }

    fn check_roots(&self, path: &str, file: &Path) -> Result<(), Faults> {
        self.read(path, file)?;
        let mut roots = RootCertStore::empty();
        if load_ca_file_into_store(file, &mut roots).is_err() || roots.is_empty() {
            return Err(self.tree.fault(path, "expected PEM certificates, and nothing else"));
        }
        Ok(())
    }
}
