//! What is refused, and how it is told.

use super::*;

/// Each case must give exactly one fault, which starts as expected and quotes no secret.
fn assert_faults(cases: &[(&str, Vars, &str)]) {
    let folder = Folder::new();
    let wrong = cases.iter().filter_map(|(yaml, variables, expected)| {
        let text = folder.faults(yaml, variables);
        let right = text.starts_with(expected) && !text.contains('\n') && !text.contains("hunter2");
        (!right).then(|| format!("{text}\n  is not: {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn malformed_files_name_the_line_and_quote_nothing() {
    assert_faults(&[
        ("admin:\n\ttoken: hunter2", &[], "f.yaml:2: tab"),
        ("admin:\n  token: hunter2\n  token: hunter2", &[], "f.yaml:3: duplicate setting `token`, first at f.yaml:2"),
        ("admin:\n  token: \"hunter2", &[], "f.yaml:2: unclosed quote"),
        ("admin:\n  token:hunter2", &[("ADMIN_TOKEN", "a")], "f.yaml:1: admin: expected settings as `name: value`"),
        ("admin: {token:hunter2}", &[], "f.yaml:1: unknown setting (not shown"),
        ("admin:\n  token: [hunter2]", &[], "f.yaml:2: admin.token: expected one value"),
        ("log: {}\n---\nlog: {}", &[], "f.yaml:3: a second YAML document"),
        ("ADMIN_TOKEN=hunter2", &[], "f.yaml:1: expected settings"),
        ("\nproxy:\n  lisen:", &[], "f.yaml:3: unknown setting `lisen`; valid here: listen, public_url,"),
        ("accounts:\n  id: a", &[], "f.yaml:1: accounts: expected a list"),
        ("accounts:\n- credentials: []", &[], "f.yaml:2: accounts.0: `id` is missing"),
        ("a: &a [*a]", &[], "f.yaml:1: more than 32 levels"),
    ]);
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let levels = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9)));
    let yaml: String = std::iter::once("l0: &l0 x\n".to_owned()).chain(levels).collect();
    assert!(Folder::new().faults(&yaml, &[]).contains("500000 values"));
}

#[test]
fn bad_values_name_their_line_or_variable() {
    assert_faults(&[
        ("log:\n  format: hunter2", &[], "f.yaml:2: log.format: expected one of: text, json"),
        ("log:\n  level: loud", &[], "f.yaml:2: log.level: expected one of"),
        ("\ntimezone: Mars/Base", &[], "f.yaml:2: timezone: "),
        ("otel:\n  enabled: hunter2", &[], "f.yaml:2: otel.enabled: expected true or false"),
        ("retention:\n  days: 9999999999", &[], "f.yaml:2: retention.days: the number is too large"),
        ("queue:\n  wait_ms: 30s", &[], "f.yaml:2: queue.wait_ms: expected a whole number"),
        ("upstream:\n  timeout_ms: 0", &[], "f.yaml:2: upstream.timeout_ms: must be from 1 to"),
        ("proxy:\n  threads: 0", &[], "f.yaml:2: proxy.threads: must be from 1 to"),
        ("alerts:\n  thresholds:\n  - 80\n  - 0", &[], "f.yaml:4: alerts.thresholds.1: must be from 1 to 100"),
        ("upstream:\n  url: ftp://a", &[], "f.yaml:2: upstream.url: expected a URL"),
        ("upstream:\n  url: https://u:hunter2@a", &[], "f.yaml:2: upstream.url: the URL must have no user"),
        ("upstream:\n  url: https://a?k=hunter2", &[], "f.yaml:2: upstream.url: the URL must have no user"),
        ("database: mysql://u:hunter2@a/b", &[], "f.yaml:1: database: expected the path of a SQLite file"),
        ("database: ~/a.sqlite", &[], "f.yaml:1: `~` differs"),
        ("database: ${STATE}/a.sqlite", &[], "f.yaml:1: only ${CREDENTIALS_DIRECTORY} is expanded"),
        ("admin:\n  trusted_proxies:\n  - ::1\n  - x", &[], "f.yaml:4: admin.trusted_proxies.1: expected an IP"),
        ("", &[("PORT", "99999")], "PORT: proxy.listen: expected an IP address"),
        ("", &[("FIREGATE_ACCOUNTS", "[{api_key: hunter2")], "FIREGATE_ACCOUNTS: "),
        (
            "",
            &[("FIRECRAWL_GUARD_JOB_POLL_INTERVAL_MS", "999")],
            "FIRECRAWL_GUARD_JOB_POLL_INTERVAL_MS: jobs.poll_interval_ms: must be from 1000 to 300000",
        ),
    ]);
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    let key = [("FIRECRAWL_UPSTREAM_API_KEY", "hunter2"), ("FIRECRAWL_UPSTREAM_API_KEY_FILE", "key")];
    assert_faults(&[
        (
            "",
            &[("HOST", "0.0.0.0"), ("PORT", "2465")],
            "HOST and PORT: proxy.listen: both listeners would use port 2465",
        ),
        ("admin:\n  listen: localhost:8787", &[], "f.yaml:2: admin.listen: both listeners"),
        ("admin:\n  listen: 0.0.0.0:1", &[], "f.yaml:2: admin.listen: an address beyond loopback needs"),
        ("admin:\n  auth_mode: trusted_header", &[], "f.yaml:2: admin.auth_mode: trusted_header needs"),
        ("admin:\n  proxy_header: Cookie", &[], "f.yaml:2: admin.proxy_header: that header is reserved"),
        ("admin:\n  token: hunter2\n  token_file: t", &[], "f.yaml:1: admin: set only one of token, token_file"),
        ("proxy:\n  keyless:\n    key: k\n    from: []", &[], "f.yaml:4: proxy.keyless.from: list the addresses"),
        ("alerts:\n  webhooks:\n  - url: http://a/hunter2", &[], "f.yaml:3: alerts.webhooks.0: set one of secret,"),
        ("alerts: {webhooks: [{url: hunter2, format: slack}]}", &[], "f.yaml:1: alerts.webhooks.0.url: expected a URL"),
        ("", &key, "FIRECRAWL_UPSTREAM_API_KEY: accounts.0.credentials.0: set only one of"),
        ("", &[("FIRECRAWL_LB_DATABASE_URL", "hunter2")], "FIRECRAWL_LB_DATABASE_URL: firegate keeps its own ledger"),
    ]);
}

#[test]
fn every_fault_of_the_accounts_is_listed() {
    let yaml = "accounts:
- id: a
  monthly_budget_credits: 1000000000001
  credentials: [{id: c}]
- id: a
  rpm_limit: 0
  credentials: [{id: c, api_key: k, api_key_env: K}]";
    assert_eq!(
        Folder::new().faults(yaml, &[]),
        "f.yaml:3: accounts.0.monthly_budget_credits: must be from 0 to 1000000000000
f.yaml:4: accounts.0.credentials.0: set one of api_key, api_key_env, api_key_file
f.yaml:5: accounts.1.id: duplicate id `a`, also at f.yaml:2
f.yaml:6: accounts.1.rpm_limit: must be from 1 to 4294967295
f.yaml:7: accounts.1.credentials.0.id: duplicate id `c`, also at f.yaml:4
f.yaml:7: accounts.1.credentials.0: set only one of api_key, api_key_env, api_key_file"
    );
}

#[test]
fn several_slips_are_each_listed_once() {
    let text =
        Folder::new().faults("accounts: [{id: [a], credentials: []}]\njobs: {concurency: 1}\nlog: {format: x}", &[]);
    let places: Vec<_> = text.lines().map(|fault| fault.split(": ").next().unwrap()).collect();
    assert_eq!(places, ["f.yaml:1", "f.yaml:2", "f.yaml:3"], "{text}");
}

#[test]
fn a_dotenv_file_is_named_in_its_faults() {
    let folder = Folder::new();
    folder.write(".env", "# note\nA=1\nADMIN_TOKEN=hunter2 and more\n");
    let text = folder.faults("", &[]);
    assert!(text.starts_with(".env:3: expected NAME=value") && !text.contains("hunter2"), "{text}");
    folder.write(".env", "PORT=x");
    assert!(folder.faults("", &[]).starts_with("PORT in .env: proxy.listen"));
}

#[test]
fn no_damage_to_a_file_makes_loading_panic_or_quote_its_secret() {
    let folder = Folder::new();
    let clean = EXAMPLE.replace("api_key_env: TEAM_A_KEY", "api_key: fc-0123456789abcdef");
    let clean: String =
        clean.lines().filter(|line| !line.trim().starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut yaml = clean.clone();
        for _ in 0..2 {
            let at = random.usize(..yaml.len() - 1);
            let slip = random.choice(["", "\t", "\n", ": ", "- ", "[", "{", "}", ",", "&", "*", "? ", "'", "!", "|"]);
            yaml.replace_range(at..at + random.usize(..2), slip.unwrap());
        }
        if let Err(faults) = folder.source(&yaml, &[]).load() {
            assert!(faults.iter().count() > 0 && !faults.to_string().contains("0123456789"), "{faults}\n{yaml}");
        }
    }
}
