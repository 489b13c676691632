//! Declared accounts, as a start or a reload applies them.

use std::sync::Arc;

use firegate::budget::Scope;
use firegate::config::Source;
use firegate::ledger::manage::accounts::{self, Declared};
use firegate::ledger::{self, Error, manage};
use firegate::pool::Credential;
use firegate::seal::Keyring;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Desk;

impl Desk {
    fn keyring(&self) -> Keyring {
        Keyring::open_or_create(self.store.folder().join("encryption.key")).unwrap()
    }

    /// Each account is an id, a label and a secret.
    fn declare(&self, accounts: &[[&str; 3]]) -> ledger::Result<()> {
        let account = |[id, label, secret]: &[&str; 3]| json!({"id": id, "team_label": label, "credentials": [{"id": id, "api_key": secret}]});
        let file = self.store.folder().join("firegate.yaml");
        std::fs::write(&file, json!({"accounts": accounts.iter().map(account).collect::<Value>()}).to_string())
            .unwrap();
        let config = Source::with_env::<&str, &str>(Some(file), []).load().unwrap();
        let declared = Declared::seal_all(&config.accounts().unwrap(), &self.keyring()).unwrap();
        self.write(move |books, _| accounts::sync(books, &declared, true))
    }

    fn account(&self, id: &str) -> Arc<Scope> {
        self.read(|db, _| accounts::find(db, id)).scope
    }

    fn labels(&self) -> Vec<String> {
        self.read(accounts::list).into_iter().map(|account| account.settings.team_label).collect()
    }
}

#[test]
fn a_changed_secret_is_kept_for_its_jobs_and_a_pause_outlasts_the_change() {
    let desk = Desk::new();
    desk.declare(&[["a", "A", "fc-old"]]).unwrap();
    desk.write(|books, actor| {
        accounts::set_paused(books, "a", true, actor)?;
        accounts::update_credential(books, "a", "a", &manage::parse(json!({"status": "paused"}))?, actor)
    })
    .unwrap();
    for (live, retired) in [("fc-new", "fc-old"), ("fc-old", "fc-new")] {
        desk.declare(&[["a", "A", live]]).unwrap();
        let scope = desk.account("a");
        let account = scope.account().unwrap();
        let [live, retired] = [live, retired].map(|it| account.credential(Credential::fingerprint_of(it)).unwrap());
        assert!(account.paused && live.paused && live.retired_at.is_none() && retired.retired_at.is_some());
        assert_eq!(account.credentials.len(), 2);
    }
}

#[test]
fn an_account_that_leaves_the_file_comes_back_as_itself() {
    let desk = Desk::new();
    desk.declare(&[["a", "A", "fc-a"], ["b", "B", "fc-b"]]).unwrap();
    let id = desk.account("a").id;
    desk.declare(&[["b", "A", "fc-b"]]).unwrap();
    assert_eq!(desk.labels(), ["A"]);
    desk.declare(&[["a", "B", "fc-a"], ["b", "A", "fc-b"]]).unwrap();
    desk.declare(&[["a", "A", "fc-a"], ["b", "B", "fc-b"]]).unwrap();
    assert_eq!((desk.account("a").id, desk.labels()), (id, vec!["A".into(), "B".into()]));
}

#[test]
fn a_collision_changes_nothing() {
    let desk = Desk::new();
    desk.declare(&[["a", "A", "fc-a"]]).unwrap();
    desk.write(|books, actor| accounts::create(books, &manage::parse(json!({"id": "stored"}))?, actor)).unwrap();
    for (second, cause) in
        [(["stored", "S", "fc-c"], "a stored account has that id"), (["c", "stored", "fc-c"], "the same label")]
    {
        let fault = desk.declare(&[["b", "B", "fc-b"], second]).unwrap_err();
        assert!(matches!(&fault, Error::Conflict(text) if text.contains(cause)), "{fault}");
        assert_eq!(desk.labels(), ["A", "stored"]);
    }
}

#[test]
fn applying_the_same_file_audits_nothing_and_mends_a_lost_key_file() {
    let desk = Desk::new();
    let ids: Vec<_> = (0..1_000).map(|n| format!("fc-{n}")).collect();
    let file: Vec<_> = ids.iter().map(|id| [&id[3..], &id[3..], id]).collect();
    desk.declare(&file).unwrap();
    std::fs::remove_file(desk.store.folder().join("encryption.key")).unwrap();
    desk.declare(&file).unwrap();
    assert_eq!(desk.audit().len(), 1_000);
    let sealed = desk.read(|db, _| accounts::credential(db, "7", "7")).sealed;
    assert_eq!(desk.keyring().unseal(&sealed).unwrap().expose_secret(), "fc-7");
}
