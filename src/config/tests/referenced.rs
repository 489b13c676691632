//! Secrets and files, which are read only on request.

use super::*;

#[test]
fn loading_needs_no_secret_and_checking_lists_each_missing_one() {
    let yaml = "accounts:
- id: a
  credentials:
  - {id: one, api_key_env: A_KEY}
  - {id: two, api_key_env: fc-hunter2}
  - {id: three, api_key_file: fc-hunter2}
admin: {token_file: '${CREDENTIALS_DIRECTORY}/token'}
prices_file: prices.yaml";
    let folder = Folder::new();
    assert_eq!(folder.load(yaml, &[]).settings.accounts.len(), 1);
    let text = folder.faults(yaml, &[("A_KEY", "")]);
    let expected = [
        "f.yaml:4: accounts.0.credentials.0.api_key_env: the variable `A_KEY` is not set",
        "f.yaml:5: accounts.0.credentials.1.api_key_env: the variable (not shown",
        "f.yaml:6: accounts.0.credentials.2.api_key_file: cannot read (not shown",
        "f.yaml:7: admin.token_file: CREDENTIALS_DIRECTORY is not set",
        "f.yaml:8: prices_file: cannot read `prices.yaml`",
    ];
    assert_eq!(text.lines().zip(expected).filter(|(fault, start)| fault.starts_with(start)).count(), 5, "{text}");
    assert!(!text.contains("hunter2"));
}

#[test]
fn secrets_are_trimmed_and_read_afresh() {
    let folder = Folder::new();
    let yaml = "admin:\n  token_file: ${CREDENTIALS_DIRECTORY}/token\nprices_file: token
alerts: {webhooks: [{url: 'https://a.example/?k=1', secret_file: token}, {url: 'https://b.example', format: slack}]}";
    let config = folder.load(yaml, &[("CREDENTIALS_DIRECTORY", folder.0.path().to_str().unwrap())]);
    folder.write("token", "\u{feff}first \r\n\r\n");
    assert_eq!(exposed(config.admin_token()), "first");
    assert_eq!(config.prices_text().unwrap().unwrap(), "first \r\n\r\n");
    let webhooks = config.webhooks().unwrap();
    assert_eq!((webhooks[0].url.query(), webhooks[0].secret.as_ref().unwrap().expose_secret()), (Some("k=1"), "first"));
    assert!(webhooks[1].secret.is_none());

    for unusable in ["\n", "two\nlines", "“quoted”"] {
        folder.write("token", unusable);
        assert!(config.admin_token().unwrap_err().to_string().contains("one line of printable ASCII"));
    }
}

#[test]
fn tls_and_key_files_are_checked_before_they_are_used() {
    let folder = Folder::new();
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    folder.write("cert", &ours.cert.pem().replace('\n', "\r\n"));
    folder.write("key", &ours.signing_key.serialize_pem());
    folder.write("other", &other.signing_key.serialize_pem());
    folder.write("junk", "junk");
    folder.load("proxy: {tls: {cert_file: cert, key_file: key}}\nupstream: {ca_file: cert}", &[]).check().unwrap();
    for (yaml, expected) in [
        (
            "proxy: {tls: {cert_file: cert, key_file: other}}",
            "proxy.tls: the certificate and key are not a usable pair",
        ),
        ("admin: {tls: {cert_file: key, key_file: cert}}", "admin.tls: expected PEM certificates"),
        ("admin: {tls: {cert_file: cert, key_file: absent}}", "admin.tls.key_file: cannot read `absent`"),
        ("upstream: {ca_file: key}", "upstream.ca_file: expected PEM certificates"),
        ("database_ca_file: junk", "database_ca_file: expected PEM certificates"),
        ("encryption_key_file: junk", "encryption_key_file: junk:1: expected a key"),
    ] {
        let text = folder.faults(yaml, &[]);
        assert!(text.starts_with(&format!("f.yaml:1: {expected}")), "{text}");
    }
}
