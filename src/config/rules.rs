//! What well-typed settings must also satisfy. Nothing here reads a file or a variable.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use http::HeaderName;
use secrecy::ExposeSecret;
use tracing::level_filters::LevelFilter;

use super::faults::{Faults, quoted};
use super::tree::Node;
use super::{Account, Admin, AuthMode, Database, Settings, Webhook, WebhookFormat, schema, value_at, values};
use crate::credits;

/// Thirty days: far from where adding a duration to a time overflows.
const MAX_MS: u64 = 30 * 24 * 3_600_000;

/// Headers that a client or another proxy sets for its own ends, and that so can't vouch for a user.
const RESERVED_HEADERS: [&str; 14] = [
    "accept",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "forwarded",
    "host",
    "origin",
    "user-agent",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
];

fn range_of(path: &str) -> RangeInclusive<u64> {
    match path {
        "proxy.threads" | "jobs.concurrency" => 1..=1024,
        "jobs.poll_interval_ms" => 1_000..=300_000,
        "retention.days" => 1..=36_500,
        "queue.wait_ms"
        | "queue.key_limit_wait_ms"
        | "upstream.timeout_margin_ms"
        | "jobs.unknown_grace_ms"
        | "jobs.cancel_quiet_ms"
        | "refresh.quiet_period_ms" => 0..=MAX_MS,
        _ if path.ends_with("_ms") => 1..=MAX_MS,
        _ if path.ends_with("_bytes") => 1..=1 << 40,
        _ => 1..=10_000_000,
    }
}

pub(super) fn faults(settings: &Settings, tree: &Node) -> Faults {
    let mut rules = Rules { tree, faults: Faults::default() };
    let numbers = settings.comparable();
    for setting in schema::settings() {
        rules.within(&setting.path, value_at(&numbers, &setting.path).as_u64(), range_of(&setting.path));
    }
    rules.listeners(settings);
    rules.admin(&settings.admin);
    rules.accounts(&settings.accounts);
    for (index, webhook) in settings.alerts.webhooks.iter().enumerate() {
        rules.webhook(&format!("alerts.webhooks.{index}"), webhook);
    }
    for (index, percent) in settings.alerts.thresholds.iter().enumerate() {
        rules.within(&format!("alerts.thresholds.{index}"), Some(*percent), 1..=100);
    }
    if matches!(&settings.database, Database::Sqlite(path) if path.to_string_lossy().contains("://")) {
        rules.fail("database", "expected the path of a SQLite file, or a postgres:// URL");
    }
    if settings.log.level.parse::<LevelFilter>().is_err() {
        rules.fail("log.level", "expected one of: off, error, warn, info, debug, trace");
    }
    rules.faults
}

pub(super) fn warnings(settings: &Settings, tree: &Node) -> Vec<String> {
    let prefixed = settings.proxy.public_url.as_ref().is_some_and(|url| url.path() != "/");
    let open = settings.admin.auth_mode == AuthMode::Disabled;
    [
        (prefixed, "proxy.public_url", "the synchronous Python SDK drops a path prefix when it follows job links"),
        (open, "admin.auth_mode", "sign-in is off: whoever reaches the admin listener, agents too, can raise budgets"),
    ]
    .into_iter()
    .filter(|(applies, ..)| *applies)
    .map(|(_, path, message)| tree.fault(path, message).to_string())
    .collect()
}

struct Rules<'a> {
    tree: &'a Node,
    faults: Faults,
}

impl Rules<'_> {
    fn fail(&mut self, path: &str, message: impl Display) {
        self.faults.add(self.tree.fault(path, message));
    }

    fn within(&mut self, path: &str, number: Option<u64>, range: RangeInclusive<u64>) {
        if number.is_some_and(|number| !range.contains(&number)) {
            self.fail(path, format_args!("must be from {} to {}", range.start(), range.end()));
        }
    }

    /// Allows at most one of `names` in a section, and needs one if `required`.
    fn one_of(&mut self, section: &str, names: &[&str], required: bool) {
        let given = names.iter().filter(|name| self.tree.get(&format!("{section}.{name}")).is_some()).count();
        if given > 1 || (required && given == 0) {
            self.fail(
                section,
                format_args!("{} one of {}", if given > 1 { "set only" } else { "set" }, names.join(", ")),
            );
        }
    }

    fn listeners(&mut self, Settings { proxy, admin, .. }: &Settings) {
        let (public, private) = (proxy.listen, admin.listen);
        let same_host = public.ip() == private.ip() || public.ip().is_unspecified() || private.ip().is_unspecified();
        if same_host && public.port() == private.port() && public.port() != 0 {
            let path = if self.tree.get("proxy.listen").is_some() { "proxy.listen" } else { "admin.listen" };
            let message = format!(
                "both listeners would use port {}. firegate has two: agents call the proxy (proxy.listen, or HOST \
                 and PORT; 8787 by default), while the dashboard and admin API have their own (admin.listen, or \
                 FIREGATE_ADMIN_LISTEN; 2465 by default). Move one of them",
                public.port()
            );
            self.fail(path, message);
        }
        if !admin.allow_remote && !private.ip().to_canonical().is_loopback() {
            self.fail("admin.listen", "an address beyond loopback needs admin.allow_remote: true");
        }
        if proxy.keyless.as_ref().is_some_and(|keyless| keyless.from.is_empty()) {
            self.fail("proxy.keyless.from", "list the addresses that may spend without a key");
        }
    }

    fn admin(&mut self, admin: &Admin) {
        self.one_of("admin", &["token", "token_file"], false);
        self.one_of("admin", &["metrics_token", "metrics_token_file"], false);
        match admin.proxy_header.parse::<HeaderName>() {
            Ok(name) if !RESERVED_HEADERS.contains(&name.as_str()) => {}
            Ok(_) => self.fail("admin.proxy_header", "that header is reserved; use one such as Remote-User"),
            Err(_) => self.fail("admin.proxy_header", "expected a header name such as Remote-User"),
        }
        if admin.auth_mode == AuthMode::TrustedHeader
            && (!admin.trust_proxy_headers || admin.trusted_proxies.is_empty())
        {
            self.fail(
                "admin.auth_mode",
                "trusted_header needs admin.trust_proxy_headers: true and admin.trusted_proxies",
            );
        }
    }

    fn accounts(&mut self, accounts: &[Account]) {
        let (mut account_ids, mut credential_ids, mut labels) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, account) in accounts.iter().enumerate() {
            let path = format!("accounts.{index}");
            self.unique(&mut account_ids, &account.id, format!("{path}.id"));
            let label = account.team_label.as_ref().unwrap_or(&account.id);
            if let Some(other) = labels.insert(label, &account.id).filter(|&other| *other != account.id) {
                self.fail(&path, format_args!("the account {} has the same team_label", quoted(other)));
            }
            for (name, number, range) in [
                ("monthly_budget_credits", account.monthly_budget_credits, 0..=credits::MAX),
                ("rpm_limit", account.rpm_limit.map(u64::from), 1..=u32::MAX.into()),
                ("max_concurrency", account.max_concurrency.map(u64::from), 1..=u32::MAX.into()),
                ("surcharges.per_page", Some(account.surcharges.per_page), 0..=credits::MAX),
                (
                    "surcharges.zero_data_retention_credits",
                    account.surcharges.zero_data_retention_credits,
                    0..=credits::MAX,
                ),
            ] {
                self.within(&format!("{path}.{name}"), number, range);
            }
            if account.credentials.is_empty() {
                self.fail(&format!("{path}.credentials"), "an account needs at least one credential");
            }
            for (index, credential) in account.credentials.iter().enumerate() {
                let path = format!("{path}.credentials.{index}");
                self.unique(&mut credential_ids, &credential.id, format!("{path}.id"));
                self.one_of(&path, &["api_key", "api_key_env", "api_key_file"], true);
            }
        }
    }

    fn unique<'a>(&mut self, paths_by_id: &mut HashMap<&'a str, String>, id: &'a str, path: String) {
        if let Some(first) = paths_by_id.insert(id, path.clone()) {
            let message = format!("duplicate id {}, also at {}", quoted(id), self.tree.place_of(&first));
            self.fail(&path, message);
        }
    }

    fn webhook(&mut self, path: &str, webhook: &Webhook) {
        if let Err(message) = values::http_url(webhook.url.expose_secret()) {
            self.fail(&format!("{path}.url"), message);
        }
        // A receiver can trust a JSON alert only by its signature. Slack checks none.
        self.one_of(path, &["secret", "secret_env", "secret_file"], webhook.format == WebhookFormat::Json);
    }
}
