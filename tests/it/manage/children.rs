//! Keys that keys mint.

use firegate::budget::{KeyRef, Refusal, TokenHash};
use firegate::clock::{DAY, HOUR, MINUTE};
use firegate::ledger::manage::keys::{self, CreatedKey, FreezeInput};
use firegate::ledger::manage::{self, accounts, groups};
use serde_json::{Value, json};

use super::Desk;
use crate::cli::assert_has;

impl Desk {
    fn mint(&self, parent: &CreatedKey, input: Value) -> Result<CreatedKey, Refusal> {
        self.mint_many(parent, input, 1)
    }

    /// Gives the last outcome.
    fn mint_many(&self, parent: &CreatedKey, input: Value, count: usize) -> Result<CreatedKey, Refusal> {
        let (key, token) = (KeyRef::of(&self.chain(parent)[0].scope), TokenHash::of(&parent.key));
        let minted = self.write(move |books, actor| {
            (0..count).map(|_| keys::mint_child(books, &key, token, input.clone(), actor)).last().unwrap()
        });
        minted.unwrap()
    }

    #[track_caller]
    fn refusal(&self, parent: &CreatedKey, input: Value) -> Refusal {
        self.mint(parent, input).map(|child| child.id).unwrap_err()
    }
}

fn delegate() -> Value {
    json!({"name": "sub", "lifetime_credits": 10, "can_delegate": true})
}

#[test]
fn a_child_inherits_and_is_never_given_more_than_its_parent() {
    let desk = Desk::new();
    for id in ["ours", "theirs"] {
        desk.write(move |books, actor| accounts::create(books, &manage::parse(json!({"id": id}))?, actor)).unwrap();
    }
    let parent = desk.key(json!({
        "name": "root", "daily_credits": 50, "can_delegate": true, "allow": ["scrape", "map"], "strict": true,
        "allowance": 20, "accounts": ["ours"], "expires": "2h",
    }));
    let child = desk.mint(&parent, json!({"name": "sub", "lifetime_credits": 9000, "expires": null})).unwrap();
    let inherited = json!({
        "allow": ["scrape", "map"], "strict": true, "can_delegate": false, "expires_at": "2030-03-15T14:00:00Z",
        "parent": parent.id, "lifetime_credits": 9000,
    });
    assert_has(&desk.show(&child), inherited);

    for (field, wider) in [
        ("allow", json!(["scrape", "crawl"])),
        ("expires", json!("3h")),
        ("allowance", json!(21)),
        ("accounts", json!(["theirs"])),
        ("strict", json!(false)),
        ("cache", json!(true)),
        ("group", json!("any")),
        ("lifetime_credit", json!(5)),
    ] {
        let refusal = desk.refusal(&parent, json!({"name": "sub", "daily_credits": 5, field: wider}));
        assert!(matches!(&refusal, Refusal::Invalid(text) if text.starts_with(field)), "{refusal:?}");
    }
    assert!(matches!(desk.refusal(&child, delegate()), Refusal::Forbidden(_)));
}

#[test]
fn freezing_and_revoking_reach_descendants_and_no_other_key() {
    let desk = Desk::new();
    let root = desk.key(json!({"name": "root", "unlimited": true, "can_delegate": true}));
    let [branch, sibling] = [(); 2].map(|()| desk.mint(&root, delegate()).unwrap());
    let leaf = desk.mint(&branch, delegate()).unwrap();
    let statuses = || json!([&root, &branch, &leaf, &sibling].map(|key| desk.show(key)["status"].clone()));

    let id = branch.id.clone();
    desk.write(move |books, actor| keys::freeze(books, &id, &FreezeInput::default(), actor)).unwrap();
    assert_eq!(statuses(), json!(["active", "frozen", "frozen", "active"]));
    assert!(matches!(desk.refusal(&leaf, delegate()), Refusal::Frozen { .. }));

    let id = branch.id.clone();
    desk.write(move |books, actor| keys::revoke(books, &id, actor)).unwrap();
    assert_eq!(statuses(), json!(["active", "revoked", "revoked", "active"]));
    assert!(desk.show(&leaf)["revoked_at"].is_string());
    assert!(matches!(desk.refusal(&leaf, delegate()), Refusal::InvalidKey(_)));

    desk.clock.advance(DAY);
    assert_eq!(statuses(), json!(["active", "revoked", "revoked", "expired"]));
}

#[test]
fn a_family_is_bounded_in_depth_and_number() {
    let desk = Desk::new();
    let root = desk.key(json!({"name": "root", "unlimited": true, "can_delegate": true}));
    let deepest = (0..4).fold(root.clone(), |parent, _| desk.mint(&parent, delegate()).unwrap());
    assert!(desk.refusal(&deepest, delegate()).text().contains("4 generations"));

    let brief = json!({"name": "sub", "lifetime_credits": 1, "expires": "1m"});
    desk.mint_many(&root, brief.clone(), 996).unwrap();
    assert!(desk.refusal(&root, brief.clone()).text().contains("1000 live"));
    desk.clock.advance(MINUTE);
    desk.mint(&root, brief.clone()).unwrap();

    // The rows of 8,999 more that have come and gone, without the time that minting them takes.
    desk.store.execute(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 8999)
         INSERT INTO scopes (kind, public_id, name, parent_id, root_id, ends_at, document)
         SELECT 'key', 'vk_' || i, 'sub', id, id, {}, '' FROM n, scopes WHERE name = 'root'",
        desk.clock.now()
    ));
    desk.clock.advance(23 * HOUR);
    assert!(desk.refusal(&root, brief.clone()).text().contains("10000 child keys in a day"));
    desk.clock.advance(HOUR);
    desk.mint(&root, brief).unwrap();
}

#[test]
fn a_key_sees_the_budgets_above_it_but_not_whose_they_are() {
    let desk = Desk::new();
    let group = json!({"name": "secret-project", "monthly_credits": 7});
    desk.write(|books, actor| groups::create(books, &manage::parse(group)?, actor)).unwrap();
    let root = desk.key(json!({
        "name": "secret-root", "daily_credits": 50, "can_delegate": true, "rpm": 30, "group": "secret-project",
    }));
    let child = desk.mint(&root, json!({"name": "sub", "lifetime_credits": 10, "rpm": 99})).unwrap();

    let budget = json!(keys::budget(&desk.chain(&child), &desk.ledger.rules().calendar, desk.clock.now()));
    assert_has(&budget, json!({"id": child.id, "remaining": 7, "rpm": 30, "expires_at": "2030-03-16T12:00:00Z"}));
    assert_eq!(budget["lifetime"]["remaining"], 10);
    assert_eq!((&budget["shared"][0]["daily"]["limit"], &budget["shared"][1]["scope"]), (&json!(50), &json!("group")));
    assert!(["secret", "grp_", &root.id].iter().all(|text| !budget.to_string().contains(text)), "{budget}");
}
