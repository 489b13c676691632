//! Every setting, with its default. The structs mirror the YAML file.
//!
//! They serialize only so that two loads can be compared: a secret comes out as its digest.

use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use super::values;
use crate::credits::Credits;
use crate::pricing::Surcharges;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub proxy: Proxy,
    pub admin: Admin,
    /// A SQLite path, or a `postgres://` URL.
    pub database: Database,
    /// Trusted, in place of the system's roots, for PostgreSQL over TLS.
    pub database_ca_file: Option<PathBuf>,
    /// Seals stored credentials. Once loaded it is always set: by default, `encryption.key` beside the ledger.
    pub encryption_key_file: Option<PathBuf>,
    /// The zone whose midnights end the daily and monthly windows.
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub timezone: jiff::tz::TimeZone,
    /// Overrides of the built-in prices.
    pub prices_file: Option<PathBuf>,
    pub upstream: Upstream,
    pub queue: Queue,
    pub jobs: Jobs,
    pub refresh: Refresh,
    pub replicas: Replicas,
    pub cache: Cache,
    pub alerts: Alerts,
    pub retention: Retention,
    pub log: Log,
    pub otel: Otel,
    pub shutdown: Shutdown,
    pub accounts: Vec<Account>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            proxy: Proxy::default(),
            admin: Admin::default(),
            database: Database::Sqlite("./data/gateway.sqlite".into()),
            database_ca_file: None,
            encryption_key_file: None,
            timezone: jiff::tz::TimeZone::UTC,
            prices_file: None,
            upstream: Upstream::default(),
            queue: Queue::default(),
            jobs: Jobs::default(),
            refresh: Refresh::default(),
            replicas: Replicas::default(),
            cache: Cache::default(),
            alerts: Alerts::default(),
            retention: Retention::default(),
            log: Log::default(),
            otel: Otel::default(),
            shutdown: Shutdown::default(),
            accounts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String")]
pub enum Database {
    Sqlite(PathBuf),
    /// The URL may hold a password.
    Postgres(#[serde(serialize_with = "values::digest")] SecretString),
}

impl From<String> for Database {
    fn from(text: String) -> Self {
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            Self::Postgres(text.into())
        } else {
            Self::Sqlite(text.into())
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// The base of rewritten job links. By default, the request's own origin.
    #[serde(deserialize_with = "values::some_base_url")]
    pub public_url: Option<Url>,
    /// By default, one for each core.
    pub threads: Option<usize>,
    pub keyless: Option<Keyless>,
    pub tls: Option<Tls>,
    /// Open client connections; further ones are refused at once.
    pub max_connections: usize,
    /// Request bodies and uploads in memory at once.
    pub max_buffered_bytes: usize,
    /// How long a client may stall while it sends a request or reads a reply.
    pub client_timeout_ms: u64,
}

impl Default for Proxy {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8787).into(),
            public_url: None,
            threads: None,
            keyless: None,
            tls: None,
            max_connections: 20_000,
            max_buffered_bytes: 256 << 20,
            client_timeout_ms: 30_000,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyless {
    /// The name or id of the virtual key that pays.
    pub key: String,
    #[serde(default, deserialize_with = "values::networks")]
    pub from: Vec<IpNet>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// Lets the listener bind beyond loopback.
    pub allow_remote: bool,
    pub tls: Option<Tls>,
    #[serde(serialize_with = "values::some_digest")]
    pub token: Option<SecretString>,
    pub token_file: Option<PathBuf>,
    /// Opens `/metrics` and nothing else.
    #[serde(serialize_with = "values::some_digest")]
    pub metrics_token: Option<SecretString>,
    pub metrics_token_file: Option<PathBuf>,
    /// Host names that browsers may use, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<String>,
    pub auth_mode: AuthMode,
    /// The header that names the user in `trusted_header` mode.
    pub proxy_header: String,
    /// Replaces the generated token that sets the first password.
    #[serde(serialize_with = "values::some_digest")]
    pub bootstrap_token: Option<SecretString>,
    pub trust_proxy_headers: bool,
    #[serde(deserialize_with = "values::networks")]
    pub trusted_proxies: Vec<IpNet>,
}

impl Default for Admin {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 2465).into(),
            allow_remote: false,
            tls: None,
            token: None,
            token_file: None,
            metrics_token: None,
            metrics_token_file: None,
            allowed_hosts: Vec::new(),
            auth_mode: AuthMode::Standard,
            proxy_header: "Remote-User".into(),
            bootstrap_token: None,
            trust_proxy_headers: false,
            trusted_proxies: vec![
                std::net::IpAddr::from(std::net::Ipv4Addr::LOCALHOST).into(),
                std::net::IpAddr::from(std::net::Ipv6Addr::LOCALHOST).into(),
            ],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMode {
    Standard,
    TrustedHeader,
    Disabled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    #[serde(deserialize_with = "values::base_url")]
    pub url: Url,
    /// Trusted in place of the system's roots.
    pub ca_file: Option<PathBuf>,
    pub connect_timeout_ms: u64,
    /// The least time to wait for an answer.
    pub timeout_ms: u64,
    /// Added to a request's own `timeout`, where that makes a longer wait.
    pub timeout_margin_ms: u64,
    /// Keep this below the upstream's own limit: a call that races a close can't be proven unsent.
    pub idle_timeout_ms: u64,
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            url: Url::parse("https://api.firecrawl.dev").expect("a valid URL"),
            ca_file: None,
            connect_timeout_ms: 10_000,
            timeout_ms: 330_000,
            timeout_margin_ms: 30_000,
            idle_timeout_ms: 4_000,
        }
    }
}

/// Calls that would pass later wait for their turn.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Queue {
    /// For held credits and for a free account.
    pub wait_ms: u64,
    /// For a key's own concurrency and rate limits.
    pub key_limit_wait_ms: u64,
    pub max_waiting: usize,
    pub max_waiting_per_key: usize,
}

impl Default for Queue {
    fn default() -> Self {
        Self { wait_ms: 30_000, key_limit_wait_ms: 500, max_waiting: 10_000, max_waiting_per_key: 1_000 }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub poll_interval_ms: u64,
    /// Polling of a job that shows no progress backs off to this.
    pub max_poll_interval_ms: u64,
    /// Background polls in flight at once.
    pub concurrency: usize,
    /// How long Firecrawl may deny knowing a job before it is closed at its full hold.
    pub unknown_grace_ms: u64,
    /// How long a cancelled job's figure must stand still to count as final.
    pub cancel_quiet_ms: u64,
    /// The age at which a job is cancelled. Firecrawl's page counter starts afresh after 24 hours.
    pub deadline_ms: u64,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            poll_interval_ms: 5_000,
            max_poll_interval_ms: 60_000,
            concurrency: 8,
            unknown_grace_ms: 60_000,
            cancel_quiet_ms: 90_000,
            deadline_ms: 23 * 3_600_000,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refresh {
    pub enabled: bool,
    pub interval_ms: u64,
    /// How long an account must be idle before its balance counts as proof of what was billed.
    pub quiet_period_ms: u64,
}

impl Default for Refresh {
    fn default() -> Self {
        Self { enabled: true, interval_ms: 60_000, quiet_period_ms: 600_000 }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replicas {
    /// A process that has been silent this long has its calls closed by another.
    pub dead_after_ms: u64,
}

impl Default for Replicas {
    fn default() -> Self {
        Self { dead_after_ms: 8_000 }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub max_bytes: u64,
    pub max_entry_bytes: u64,
    /// The oldest reply that is served, whatever a request's `maxAge`.
    pub max_age_ms: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self { max_bytes: 128 << 20, max_entry_bytes: 2 << 20, max_age_ms: 4 * 3_600_000 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub webhooks: Vec<Webhook>,
    /// Percentages of a budget whose spending raises an alert.
    pub thresholds: Vec<u64>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self { webhooks: Vec::new(), thresholds: vec![80, 100] }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// A Slack URL is itself a secret.
    #[serde(serialize_with = "values::digest")]
    pub url: SecretString,
    #[serde(default)]
    pub format: WebhookFormat,
    #[serde(serialize_with = "values::some_digest")]
    pub secret: Option<SecretString>,
    pub secret_env: Option<String>,
    pub secret_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long each call's own entry is kept.
    pub days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 90 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: String,
    pub format: LogFormat,
}

impl Default for Log {
    fn default() -> Self {
        Self { level: "info".into(), format: LogFormat::Text }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Otel {
    pub enabled: bool,
    /// An OTLP collector's HTTP address.
    #[serde(deserialize_with = "values::some_base_url")]
    pub endpoint: Option<Url>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long calls in flight may take to finish after SIGTERM or an upgrade.
    pub drain_timeout_ms: u64,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { drain_timeout_ms: 340_000 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub id: String,
    pub team_label: Option<String>,
    /// `free`, `hobby`, `standard`, `growth` or `scale` brings that plan's rate limits.
    pub plan_type: Option<String>,
    pub monthly_budget_credits: Option<Credits>,
    pub rpm_limit: Option<u32>,
    pub max_concurrency: Option<u32>,
    #[serde(default)]
    pub surcharges: Surcharges,
    pub credentials: Vec<Credential>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub id: String,
    pub name: Option<String>,
    #[serde(serialize_with = "values::some_digest")]
    pub api_key: Option<SecretString>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
}
