//! Loading as a whole, through real files.

mod faults;
mod referenced;
mod sources;

use std::fs;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;

use super::*;

const EXAMPLE: &str = include_str!("../../../conf/firegate.yaml");

type Vars<'a> = &'a [(&'a str, &'a str)];

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    fn source(&self, yaml: &str, variables: Vars) -> Source {
        let mut source = Source::with_env(Some(self.write("f.yaml", yaml)), variables.iter().copied());
        source.dotenv_folder = Some(self.0.path().into());
        source
    }

    fn load(&self, yaml: &str, variables: Vars) -> Config {
        self.source(yaml, variables).load().unwrap()
    }

    /// The faults of loading and checking, without this folder's path.
    fn faults(&self, yaml: &str, variables: Vars) -> String {
        let faults = self.source(yaml, variables).load().and_then(|config| config.check()).expect_err(yaml);
        faults.to_string().replace(&format!("{}/", self.0.path().display()), "")
    }
}

fn exposed(secret: Result<Option<SecretString>, Faults>) -> String {
    secret.unwrap().unwrap().expose_secret().into()
}

/// The second cell of each row that starts with `name`.
fn documented(name: &str) -> Vec<&'static str> {
    let start = format!("| `{name}` |");
    let rows = include_str!("../../../docs/configuration.md").lines().filter_map(|row| row.strip_prefix(&start));
    rows.map(|rest| rest.split('|').next().unwrap().trim()).collect()
}

#[test]
fn the_manual_lists_every_setting_once_with_its_default() {
    let defaults = Settings::default().comparable();
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    assert!(schema::ALL.iter().any(|setting| setting.path == "accounts[].credentials[].api_key_file"));
    for schema::Setting { path, .. } in schema::ALL.iter() {
        let cells = documented(path);
        assert_eq!(cells.len(), 1, "{path}");
        let default = match value_at(&defaults, path) {
            _ if path == "database" => Settings::default().database.to_string(),
            Value::Null => continue,
            Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
            value => plain(value),
        };
        assert_eq!(cells[0].trim_matches('`'), default, "{path}");
    }
}

#[test]
fn the_manual_lists_every_alias_once_with_its_setting() {
    for (name, alias) in aliases::ALIASES {
        let cells = documented(name);
        assert_eq!(cells.len(), 1, "{name}");
        if let aliases::Alias::Same(path) | aliases::Alias::Seconds(path) = alias {
            assert!(cells[0].contains(path) && schema::settings().any(|setting| setting.path == path), "{name}");
        }
    }
}

#[test]
fn no_two_settings_share_a_variable() {
    let variables: std::collections::HashSet<_> = schema::settings().map(schema::Setting::variable).collect();
    assert_eq!(variables.len(), schema::settings().count());
}

#[test]
fn only_changes_that_a_reload_cannot_apply_need_a_restart() {
    let folder = Folder::new();
    let running = folder.load("admin: {token: one}", &[]);
    let reloadable = "admin: {token: one}\nprices_file: p.yaml\njobs: {poll_interval_ms: 5000}";
    assert_eq!(running.needs_restart(&folder.load(reloadable, &[("FIRECRAWL_UPSTREAM_API_KEY", "k")])), [""; 0]);
    let newer = folder.load("admin: {token: two}\ntimezone: Asia/Tokyo\nproxy: {keyless: {key: k, from: '::1'}}", &[]);
    assert_eq!(running.needs_restart(&newer), ["proxy.keyless.key", "proxy.keyless.from", "admin.token", "timezone"]);
}

#[test]
fn a_database_is_shown_without_its_password() {
    for (given, shown) in [
        ("postgres://fg:p@ss/w:rd@db:5432/fg", "postgres://fg:***@db:5432/fg"),
        ("postgresql://a:1,b:2/fg?password=p@ss&user=fg", "postgresql://a:1,b:2/fg?password=***&user=fg"),
        ("postgres://fg@db:5432/fg", "postgres://fg@db:5432/fg"),
        ("data/a.sqlite", "data/a.sqlite"),
    ] {
        assert_eq!(Database::from(given.to_owned()).to_string(), shown);
    }
}
