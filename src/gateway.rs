//! What the proxy, the admin listener and the workers of one process share.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;

use crate::config::{Config, Settings};
use crate::ledger::Ledger;
use crate::pricing::Prices;
use crate::seal::Keyring;
use crate::upstream::Upstream;

pub struct Gateway {
    /// As at start. A reload changes only accounts, which live in the ledger, and `prices`.
    pub config: Config,
    pub ledger: Ledger,
    pub keyring: Arc<Keyring>,
    pub prices: ArcSwap<Prices>,
    pub upstream: Upstream,
}

impl Gateway {
    pub fn new(config: Config, ledger: Ledger, keyring: Keyring) -> anyhow::Result<Self> {
        let keyring = Arc::new(keyring);
        let upstream = Upstream::new(&config.settings.upstream, keyring.clone())?;
        Ok(Self { prices: ArcSwap::new(prices(&config)?), config, ledger, keyring, upstream })
    }

    pub fn settings(&self) -> &Settings {
        &self.config.settings
    }
}

/// The built-in prices, under the configured overrides.
pub fn prices(config: &Config) -> anyhow::Result<Arc<Prices>> {
    let Some((text, path)) = config.prices_text()?.zip(config.settings.prices_file.as_ref()) else {
        return Ok(Prices::built_in());
    };
    Prices::with_overrides(&text).map_err(|fault| anyhow!(fault)).with_context(|| path.display().to_string())
}
