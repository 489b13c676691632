//! The price list: `conf/prices.yaml`, with the operator's changes laid over it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use serde::Deserialize;

use super::fence;
use crate::credits::Credits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Price {
    Page,
    Json,
    DeterministicJson,
    Question,
    Highlights,
    Audio,
    Video,
    Lockdown,
    RedactPii,
    PromptInjectionCheck,
    ZeroDataRetention,
    UnblockedDomain,
    XPage,
    PdfPage,
    ProviderPage,
    LockdownMiss,
    ThreatScan,
    Map,
    MediaLink,
    TenResults,
    TenPrivateResults,
    ResearchUrl,
    BrowserMinute,
    InteractMinute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Filling {
    ScrapeDivisor,
    Divisor,
    PdfPages,
    DocumentPdfPages,
    CrawlLimit,
    CrawlLimitFloor,
    CrawlConcurrencyFloor,
    AgentCredits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Hosts {
    X,
    Provider,
    Media,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fields {
    Everywhere,
    Page,
    PageV2,
    PageV1,
    Scrape,
    Batch,
    Crawl,
    CrawlV2,
    CrawlV1,
    Map,
    Search,
    SearchV2,
    DeveloperSearch,
    Agent,
    Format,
    Parser,
    Source,
    FreeFormats,
    FreeParsers,
    FreeSources,
}

/// Prices, known fields, special hosts and the numbers for filling in. Each table is indexed by its enum.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    prices: [Credits; Price::InteractMinute as usize + 1],
    filling: [u64; Filling::AgentCredits as usize + 1],
    hosts: [Vec<String>; Hosts::Media as usize + 1],
    fields: [HashSet<String>; Fields::FreeSources as usize + 1],
    other_formats: BTreeMap<String, Credits>,
    pub(super) image_parser: bool,
    /// The `excludePaths` pattern that keeps a crawl off X and provider hosts.
    pub(super) fence: String,
}

const BUILT_IN: &str = include_str!("../../conf/prices.yaml");

impl Prices {
    pub fn built_in() -> Arc<Prices> {
        static PRICES: LazyLock<Arc<Prices>> =
            LazyLock::new(|| Prices::default().overlaid(BUILT_IN).expect("the built-in price list is valid"));
        Arc::clone(&PRICES)
    }

    /// The built-in list with a partial file laid over it: numbers replace, lists add.
    pub fn with_overrides(yaml: &str) -> Result<Arc<Prices>, String> {
        Self::clone(&Self::built_in()).overlaid(yaml)
    }

    fn overlaid(mut self, yaml: &str) -> Result<Arc<Self>, String> {
        let file: Option<File> = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
        let file = file.unwrap_or_default();
        for (price, amount) in file.prices.unwrap_or_default() {
            self.prices[price as usize] = amount.0;
        }
        for (filling, number) in file.filling.unwrap_or_default() {
            self.filling[filling as usize] = number.0;
        }
        for (kind, hosts) in file.hosts.unwrap_or_default() {
            let listed = &mut self.hosts[kind as usize];
            for Host(host) in hosts {
                if !listed.contains(&host) {
                    listed.push(host);
                }
            }
        }
        for (place, names) in file.fields.unwrap_or_default() {
            self.fields[place as usize].extend(names);
        }
        self.other_formats.extend(file.other_formats.into_iter().flatten().map(|(name, amount)| (name, amount.0)));
        self.image_parser = file.image_parser.unwrap_or(self.image_parser);
        self.fence = fence::pattern(self.hosts(Hosts::X).iter().chain(self.hosts(Hosts::Provider)));
        Ok(Arc::new(self))
    }

    pub(super) fn of(&self, price: Price) -> Credits {
        self.prices[price as usize]
    }

    pub(super) fn filling(&self, filling: Filling) -> u64 {
        self.filling[filling as usize]
    }

    pub(super) fn hosts(&self, kind: Hosts) -> &[String] {
        &self.hosts[kind as usize]
    }

    pub(super) fn knows(&self, place: Fields, name: &str) -> bool {
        self.fields[place as usize].contains(name)
    }

    pub(super) fn other_format(&self, name: &str) -> Option<Credits> {
        self.other_formats.get(name).copied()
    }
}

/// A section whose entries are all commented out reads as null.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    prices: Option<BTreeMap<Price, Amount>>,
    other_formats: Option<BTreeMap<String, Amount>>,
    filling: Option<BTreeMap<Filling, Within<1, 10_000>>>,
    image_parser: Option<bool>,
    hosts: Option<BTreeMap<Hosts, Vec<Host>>>,
    fields: Option<BTreeMap<Fields, Vec<String>>>,
}

/// Small enough that the prices of one page add up without overflow.
type Amount = Within<0, 1_000_000>;

#[derive(Deserialize)]
#[serde(try_from = "u64")]
struct Within<const LEAST: u64, const MOST: u64>(u64);

impl<const LEAST: u64, const MOST: u64> TryFrom<u64> for Within<LEAST, MOST> {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        if (LEAST..=MOST).contains(&number) {
            Ok(Self(number))
        } else {
            Err(format!("{number} is not between {LEAST} and {MOST}"))
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Host(String);

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The characters are limited because the name goes into the fence's pattern.
        let plain = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        match url::Host::parse(text.trim_end_matches('.')) {
            Ok(url::Host::Domain(name)) if name.split('.').all(plain) => {
                Ok(Self(name.strip_prefix("www.").unwrap_or(&name).to_owned()))
            }
            _ => Err(format!("{text:?} is not a host name such as example.com")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_file_sets_every_entry() {
        let (file, prices) = (serde_saphyr::from_str::<File>(BUILT_IN).unwrap(), Prices::built_in());
        assert_eq!(file.prices.unwrap().len(), prices.prices.len());
        assert_eq!(file.filling.unwrap().len(), prices.filling.len());
        assert_eq!(file.hosts.unwrap().len(), prices.hosts.len());
        assert_eq!(file.fields.unwrap().len(), prices.fields.len());
    }
}
