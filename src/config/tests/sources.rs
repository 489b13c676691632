//! What is accepted, and which source wins.

use super::*;

#[test]
fn the_example_means_the_same_however_it_is_saved() {
    let folder = Folder::new();
    let clean = folder.load(EXAMPLE, &[]);
    assert_eq!((clean.settings.accounts[0].monthly_budget_credits, clean.warnings.len()), (Some(100_000), 0));
    for variant in [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")),
        format!("---\n{}\n---\n", EXAMPLE.replace('\n', "  \n\n")),
        EXAMPLE.replace("127.0.0.1", "localhost").replace("100000", "100_000").replace("text  #", "TEXT  #"),
        EXAMPLE.replace("rpm_limit: 500", "<<: {rpm_limit: '500', max_concurrency: 1}").replace("[80, 100]", "80, 100"),
    ] {
        assert_eq!(folder.load(&variant, &[]).settings.comparable(), clean.settings.comparable(), "{variant}");
    }
}

#[test]
fn empty_files_sections_and_variables_leave_the_defaults() {
    let bare = Source::with_env(None, [("PORT", " "), ("ADMIN_TOKEN", "")]).load().unwrap();
    assert_eq!(bare.encryption_key_file(), Path::new("./data/encryption.key"));
    assert!(bare.admin_token().unwrap().is_none());
    for yaml in ["", "# nothing\n", "proxy:\n  # listen: x\naccounts:\nadmin:\n  token: ''\n  tls: null"] {
        assert_eq!(Folder::new().load(yaml, &[]).settings.comparable(), bare.settings.comparable(), "{yaml}");
    }
}

#[test]
fn flags_beat_variables_which_beat_dotenv_files_which_beat_the_file() {
    let folder = Folder::new();
    let port = |source: &Source| source.load().unwrap().settings.proxy.listen.to_string();
    let yaml = "proxy: {listen: '10.0.0.1:1'}";
    let source = folder.source(yaml, &[("PORT", "")]);
    assert_eq!(port(&source), "10.0.0.1:1");
    folder.write(".env", "\u{feff}FIREGATE_PROXY_LISTEN=10.0.0.2:2\r\n\r\n# note\r\nPORT=9 ");
    assert_eq!(port(&source), "10.0.0.2:2");
    folder.write(".env.local", "export PORT=\"3\"");
    assert_eq!(port(&source), "10.0.0.2:3");
    let source = folder.source(yaml, &[("HOST", "::")]);
    assert_eq!(port(&source), "[::]:3");
    assert_eq!(port(&source.set("proxy.listen", "127.0.0.1:0")), "127.0.0.1:0");
}

#[test]
fn variables_set_text_numbers_switches_and_lists() {
    let config = Folder::new().load(
        "admin: {token_file: absent}",
        &[
            ("ADMIN_TOKEN", "0012345678901234567890123"),
            ("FIREGATE_ADMIN_METRICS_TOKEN", "[a: #b"),
            ("FIRECRAWL_GUARD_ALLOW_REMOTE_ADMIN", "True"),
            ("FIRECRAWL_GUARD_JOB_POLL_INTERVAL_MS", "300000"),
            ("FIRECRAWL_LB_USAGE_REFRESH_INTERVAL_SECONDS", "90"),
            ("FIRECRAWL_LB_FIREWALL_TRUSTED_PROXY_CIDRS", "10.0.0.0/8, ::1,"),
            ("FIREGATE_ACCOUNTS", "[{id: 007, credentials: [{id: c, api_key_env: FIREGATE_MY_KEY}]}]"),
            ("FIREGATE_MY_KEY", "fc-1"),
            ("FIREGATE_CONFIG", "f.yaml"),
        ],
    );
    let Settings { admin, jobs, refresh, accounts, .. } = &config.settings;
    assert_eq!(
        [exposed(config.admin_token()), exposed(config.metrics_token())],
        ["0012345678901234567890123", "[a: #b"]
    );
    assert_eq!([jobs.poll_interval_ms, jobs.max_poll_interval_ms, refresh.interval_ms], [300_000, 300_000, 90_000]);
    assert_eq!(format!("{:?}", admin.trusted_proxies), "[10.0.0.0/8, ::1/128]");
    assert_eq!((admin.allow_remote, accounts[0].id.as_str(), config.warnings.len()), (true, "007", 0));
}

#[test]
fn unknown_variables_and_a_path_prefix_are_only_warnings() {
    let variables = [("FIREGATE_PORT", "tcp://10.0.0.1:8787"), ("FIRECRAWL_LB_METRICS_PORT", "9090")];
    let warnings = Folder::new().load("proxy:\n  public_url: https://a.example/gate", &variables).warnings;
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].starts_with("FIREGATE_PORT: no such setting"));
    assert!(warnings[1].contains("f.yaml:2: proxy.public_url: the synchronous Python SDK"));
}

#[test]
fn paths_in_the_file_start_from_its_folder() {
    let folder = Folder::new();
    let config =
        folder.load("database: ./db/a.sqlite\ndatabase_ca_file: /ca.pem", &[("FIREGATE_PRICES_FILE", "p.yaml")]);
    assert_eq!(config.settings.database.to_string(), folder.path("db/a.sqlite").to_str().unwrap());
    assert_eq!(config.encryption_key_file(), folder.path("db/encryption.key"));
    assert_eq!(config.settings.database_ca_file.unwrap(), Path::new("/ca.pem"));
    assert_eq!(config.settings.prices_file.unwrap(), Path::new("p.yaml"));

    let config = folder.load("database: postgres://db/fg", &[("FIRECRAWL_LB_DATA_DIR", "/var/lib/lb")]);
    assert_eq!(config.encryption_key_file(), Path::new("./data/encryption.key"));
}

#[test]
fn the_upstream_key_adds_the_default_account_once() {
    let folder = Folder::new();
    let accounts = |yaml, variables: Vars| -> Vec<_> {
        let describe = |DeclaredAccount { account, secrets }| {
            format!("{}/{}={}", account.id, account.credentials[0].id, secrets[0].expose_secret())
        };
        folder.load(yaml, variables).accounts().unwrap().into_iter().map(describe).collect()
    };
    let key = ("FIRECRAWL_UPSTREAM_API_KEY", "fc-1");
    assert_eq!(
        accounts(EXAMPLE, &[key, ("TEAM_A_KEY", "fc-a")]),
        ["team-a/team-a-primary=fc-a", "default/default=fc-1"]
    );
    let named = EXAMPLE.replace("TEAM_A_KEY", key.0);
    assert_eq!(accounts(&named, &[key]), ["team-a/team-a-primary=fc-1"]);

    folder.write(".env", "FIRECRAWL_UPSTREAM_API_KEY=fc-weaker");
    let file = folder.write("key", "fc-2\n");
    assert_eq!(accounts("", &[("FIRECRAWL_UPSTREAM_API_KEY_FILE", file.to_str().unwrap())]), ["default/default=fc-2"]);
}
