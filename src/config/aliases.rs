//! The variables of firecrawl-guard and firecrawl-lb, so that their users can keep their environment.

use super::Proxy;
use super::environment::{Environment, Variables};
use super::faults::{Faults, Place};
use super::tree::{Node, Value};

#[derive(Clone, Copy)]
pub(super) enum Alias {
    Same(&'static str),
    /// Seconds, for a setting in milliseconds.
    Seconds(&'static str),
    ProxyHost,
    ProxyPort,
    /// That field of the credential of the account `default`.
    DefaultCredential(&'static str),
    /// firecrawl-lb's store, which has to be imported.
    ForeignStore,
}

const UPSTREAM_KEY: &str = "FIRECRAWL_UPSTREAM_API_KEY";

pub(super) const ALIASES: [(&str, Alias); 18] = [
    (UPSTREAM_KEY, Alias::DefaultCredential("api_key")),
    ("FIRECRAWL_UPSTREAM_API_KEY_FILE", Alias::DefaultCredential("api_key_file")),
    ("ADMIN_TOKEN", Alias::Same("admin.token")),
    ("DATABASE_PATH", Alias::Same("database")),
    ("HOST", Alias::ProxyHost),
    ("PORT", Alias::ProxyPort),
    ("FIRECRAWL_GUARD_PUBLIC_URL", Alias::Same("proxy.public_url")),
    ("FIRECRAWL_GUARD_JOB_POLL_INTERVAL_MS", Alias::Same("jobs.poll_interval_ms")),
    ("FIRECRAWL_GUARD_ALLOW_REMOTE_ADMIN", Alias::Same("admin.allow_remote")),
    ("FIRECRAWL_LB_DASHBOARD_AUTH_MODE", Alias::Same("admin.auth_mode")),
    ("FIRECRAWL_LB_DASHBOARD_AUTH_PROXY_HEADER", Alias::Same("admin.proxy_header")),
    ("FIRECRAWL_LB_DASHBOARD_BOOTSTRAP_TOKEN", Alias::Same("admin.bootstrap_token")),
    ("FIRECRAWL_LB_FIREWALL_TRUST_PROXY_HEADERS", Alias::Same("admin.trust_proxy_headers")),
    ("FIRECRAWL_LB_FIREWALL_TRUSTED_PROXY_CIDRS", Alias::Same("admin.trusted_proxies")),
    ("FIRECRAWL_LB_USAGE_REFRESH_ENABLED", Alias::Same("refresh.enabled")),
    ("FIRECRAWL_LB_USAGE_REFRESH_INTERVAL_SECONDS", Alias::Seconds("refresh.interval_ms")),
    ("FIRECRAWL_LB_DATABASE_URL", Alias::ForeignStore),
    ("FIRECRAWL_LB_DATA_DIR", Alias::ForeignStore),
];

fn present(variables: &Variables) -> impl Iterator<Item = (Alias, &str, Place)> {
    ALIASES.iter().filter_map(|(name, alias)| variables.get(name).map(|(text, place)| (*alias, text, place)))
}

/// The settings that aliases in `variables` stand for. `HOST` and `PORT` each change half of the address in `weaker`.
pub(super) fn translate(variables: &Variables, weaker: &Node) -> Vec<(&'static str, String, Place)> {
    const LISTEN: &str = "proxy.listen";
    let default = Proxy::default().listen.to_string();
    let address = weaker.get(LISTEN).and_then(Node::as_text).unwrap_or(&default);
    let (mut host, mut port) = address.rsplit_once(':').unwrap_or((address, ""));
    let mut address_places = Vec::new();
    let mut settings = Vec::new();
    for (alias, text, place) in present(variables) {
        match alias {
            Alias::Same(path) => settings.push((path, text.to_owned(), place)),
            Alias::Seconds(path) => settings.push((path, format!("{text}000"), place)),
            Alias::ProxyHost | Alias::ProxyPort => {
                *(if matches!(alias, Alias::ProxyHost) { &mut host } else { &mut port }) = text;
                address_places.push(place.to_string());
            }
            Alias::DefaultCredential(_) | Alias::ForeignStore => {}
        }
    }
    if !address_places.is_empty() {
        let bare_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
        let address = if bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        settings.push((LISTEN, address, Place::named(address_places.join(" and "))));
    }
    settings
}

/// Adds the account `default`, if a variable gives its key.
pub(super) fn add_default_account(tree: &mut Node, environment: &Environment) {
    let fields_in = |variables| -> Vec<_> {
        let field = |(alias, text, place)| match alias {
            Alias::DefaultCredential(field) => Some((field, Node::text(place, text))),
            _ => None,
        };
        present(variables).filter_map(field).collect()
    };
    let Some(fields) = environment.0.iter().rev().map(fields_in).find(|fields| !fields.is_empty()) else { return };
    let mut accounts = match tree.get("accounts").map(|node| &node.value) {
        // Two accounts over one team would count its balance twice.
        Some(Value::List(_)) if tree.refers_to(UPSTREAM_KEY) => return,
        Some(Value::List(accounts)) => accounts.clone(),
        Some(_malformed) => return,
        None => Vec::new(),
    };
    let place = fields[0].1.place.clone();
    let list = |items| Node { place: place.clone(), value: Value::List(items) };
    let mut account = Node::unset(place.clone());
    account.set("id", Node::text(place.clone(), "default"));
    let mut credential = account.clone();
    for (field, node) in fields {
        credential.set(field, node);
    }
    account.set("credentials", list(vec![credential]));
    accounts.push(account);
    tree.set("accounts", list(accounts));
}

/// Starting on an empty ledger beside firecrawl-lb's data would look as if that data were lost.
pub(super) fn refuse_foreign_store(tree: &Node, environment: &Environment) -> Result<(), Faults> {
    match environment.0.iter().flat_map(present).find(|(alias, ..)| matches!(alias, Alias::ForeignStore)) {
        Some((_, _, place)) if tree.get("database").is_none() => Err(Faults::at(
            &place,
            "firegate keeps its own ledger: name one in FIREGATE_DATABASE or `database`, \
             then bring the accounts over with `firegate import firecrawl-lb DIR`",
        )),
        _ => Ok(()),
    }
}
