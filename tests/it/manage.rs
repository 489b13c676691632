//! The management operations that need a moving clock or have no command, on a real database.

mod children;
mod sync;

use firegate::budget::{self, Book, KeyRef, Refusal, TokenHash};
use firegate::clock::{HOUR, SECOND};
use firegate::ledger::db::Db;
use firegate::ledger::manage::keys::{self, CreatedKey, KeyInput};
use firegate::ledger::manage::{self, Moment};
use firegate::ledger::{self, Actor, Books, Error, Ledger, Mode, scopes};
use serde_json::{Value, json};

use crate::support::{Clock, Store};

struct Desk {
    ledger: Ledger,
    clock: Clock,
    store: Store,
}

impl Desk {
    fn new() -> Self {
        let (store, clock) = (Store::new(), Clock::at("2030-03-15T12:00Z"));
        Self { ledger: clock.ledger(&store.settings(), Mode::Manage), clock, store }
    }

    fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books, &Actor) -> ledger::Result<T> + Send + 'static,
    ) -> ledger::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(self.ledger.write(|books| work(books, &Actor::named("test"))))
    }

    #[track_caller]
    fn read<T>(&self, work: impl FnOnce(&mut dyn Db, &Moment) -> ledger::Result<T>) -> T {
        self.ledger.read_blocking(|db| work(db, &Moment::of(&self.ledger))).unwrap()
    }

    #[track_caller]
    fn key(&self, input: Value) -> CreatedKey {
        self.write(|books, actor| keys::create(books, &manage::parse(input)?, actor)).unwrap()
    }

    #[track_caller]
    fn show(&self, key: &CreatedKey) -> Value {
        json!(self.read(|db, at| keys::show(db, &key.id, at)))
    }

    /// What the proxy would find for a key's token.
    fn chain(&self, key: &CreatedKey) -> Vec<Book> {
        self.read(|db, _| {
            let own = scopes::key_of_token(db, TokenHash::of(&key.key).unwrap())?.unwrap();
            scopes::chain(db, &KeyRef::of(&own.scope).lineage().collect::<Vec<_>>())
        })
    }

    fn vet(&self, key: &CreatedKey) -> Result<(), Refusal> {
        budget::vet(&self.chain(key).iter().collect::<Vec<_>>(), TokenHash::of(&key.key), self.clock.now())
    }

    fn audit(&self) -> Vec<(String, Value)> {
        let sql = "SELECT action, details FROM audit ORDER BY id";
        self.read(|db, _| db.all(sql, &[], |row| Ok((row.get(0)?, row.json(1)?))))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.ledger.close();
    }
}

#[test]
fn json_takes_either_case_and_a_fault_names_its_field() {
    let desk = Desk::new();
    let key = desk.key(json!({"name": " agent ", "dailyCredits": 5, "canDelegate": true, "breaker": true}));
    crate::cli::assert_has(&desk.show(&key), json!({"name": "agent", "daily_credits": 5, "can_delegate": true}));
    for (input, named) in [
        (json!({"name": "a", "daily_credit": 5}), "daily_credit"),
        (json!({"name": "a", "daily_credits": -1}), "daily_credits"),
        (json!({"name": "a", "daily_credits": "5"}), "daily_credits"),
        (json!({"name": "a", "breaker": {"burst": 1}}), "breaker"),
        (json!({"daily_credits": 1, "dailyCredits": 2}), "body"),
        (json!(["a", 5]), "body"),
    ] {
        let fault = manage::parse::<KeyInput>(input).unwrap_err();
        assert!(matches!(&fault, Error::Invalid { field, .. } if field == named), "{fault}");
    }
}

#[test]
fn an_old_token_works_until_its_grace_ends() {
    let desk = Desk::new();
    let rotate = |input: Value| desk.write(|books, actor| keys::rotate(books, "a", &manage::parse(input)?, actor));
    let first = desk.key(json!({"name": "a", "unlimited": true}));
    let second = rotate(json!({"grace": "1h"})).unwrap();
    assert_eq!(second.id, first.id);
    desk.clock.advance(HOUR - 1);
    assert_eq!(desk.vet(&first), Ok(()));
    desk.clock.advance(1);
    assert!(desk.vet(&first).is_err() && desk.vet(&second).is_ok());

    let third = rotate(json!({})).unwrap();
    assert!(desk.vet(&second).is_err() && desk.vet(&third).is_ok());
}

#[test]
fn a_raise_ends_by_itself() {
    let desk = Desk::new();
    let raise = |input: Value| desk.write(|books, actor| keys::raise(books, "a", &manage::parse(input)?, actor));
    let key = desk.key(json!({"name": "a", "daily_credits": 50}));
    assert!(matches!(raise(json!({"credits": 5, "window": "monthly"})), Err(Error::Invalid { .. })));
    raise(json!({"credits": 25})).unwrap();
    desk.clock.advance(12 * HOUR - SECOND);
    assert_eq!(desk.show(&key)["daily"]["limit"], 75);
    desk.clock.advance(SECOND);
    assert_eq!((&desk.show(&key)["daily"]["limit"], &desk.show(&key)["raise"]), (&json!(50), &Value::Null));
}

#[test]
fn the_audit_log_has_each_real_change_and_no_token() {
    let desk = Desk::new();
    let key = desk.key(json!({"name": "a", "daily_credits": 50, "rpm": 5}));
    for _ in 0..2 {
        let patch = json!({"daily_credits": 60, "rpm": null, "strict": false});
        desk.write(|books, actor| keys::update(books, "a", &manage::parse(patch)?, actor)).unwrap();
    }
    let audit = desk.audit();
    assert_eq!(audit.iter().map(|(action, _)| action).collect::<Vec<_>>(), ["key_created", "key_updated"]);
    assert_eq!(audit[1].1["changes"], json!({"daily_credits": {"from": 50, "to": 60}, "rpm": {"from": 5, "to": null}}));
    assert!(!format!("{audit:?}").contains(&key.key));
}
