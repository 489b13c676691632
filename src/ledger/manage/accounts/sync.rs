//! Bringing the ledger's accounts into line with those that the configuration declares.

use foldhash::{HashMap, HashSet};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{AccountSettings, blank, credentials, described, retire};
use crate::budget::{Scope, ScopeId};
use crate::clock::Millis;
use crate::config::{self, DeclaredAccount};
use crate::ledger::db::Db;
use crate::ledger::{Actor, Books, Error, Result};
use crate::pool::{Account, Credential};
use crate::seal::Keyring;

/// A declared account, with its secrets sealed.
#[derive(Clone, Debug)]
pub struct Declared {
    settings: config::Account,
    credentials: Vec<Credential>,
}

impl Declared {
    /// Call it outside the transaction.
    pub fn seal_all(accounts: &[DeclaredAccount], keyring: &Keyring) -> anyhow::Result<Vec<Self>> {
        let seal = |DeclaredAccount { account, secrets }: &DeclaredAccount| {
            let credentials = account.credentials.iter().zip(secrets).map(|(declared, secret)| {
                Ok(Credential {
                    id: declared.id.clone(),
                    name: declared.name.clone(),
                    fingerprint: Credential::fingerprint_of(secret.expose_secret()),
                    sealed: keyring.seal(secret.expose_secret())?,
                    ..Credential::default()
                })
            });
            Ok(Self { settings: account.clone(), credentials: credentials.collect::<anyhow::Result<_>>()? })
        };
        accounts.iter().map(seal).collect()
    }

    fn label(&self) -> &str {
        self.settings.team_label.as_deref().unwrap_or(&self.settings.id)
    }

    /// The account as declared, with what the file doesn't own carried over from `old`.
    fn over(&self, old: &Scope, now: Millis) -> Scope {
        let mut scope = Scope { name: self.label().into(), retired_at: None, ..old.clone() };
        scope.limits.monthly = self.settings.monthly_budget_credits;
        let account = described(&mut scope);
        let mut credentials = self.credentials.clone();
        for new in &mut credentials {
            let same = |old: &&Credential| old.id == new.id || old.fingerprint == new.fingerprint;
            new.paused = account.credentials.iter().filter(same).any(|old| old.paused && old.retired_at.is_none());
        }
        let stays = |old: &Credential| self.credentials.iter().any(|new| new.fingerprint == old.fingerprint);
        credentials.extend(account.credentials.iter().filter(|it| !stays(it)).map(|it| credentials::retired(it, now)));
        let config::Account { rpm_limit, max_concurrency, surcharges, .. } = self.settings;
        let (plan_type, paused) = (self.settings.plan_type.clone(), account.paused);
        *account = Account { plan_type, rpm_limit, max_concurrency, surcharges, paused, declared: true, credentials };
        scope
    }
}

/// The ids among these that no account has or had.
pub fn lacking(db: &mut dyn Db, accounts: &[config::Account]) -> Result<HashSet<String>> {
    let mut ids: HashSet<_> = accounts.iter().map(|account| account.id.clone()).collect();
    for known in db.all("SELECT public_id FROM scopes WHERE kind = 'account'", &[], |row| row.get::<String>(0))? {
        ids.remove(&known);
    }
    Ok(ids)
}

/// Locks every account, removed ones too, and gives copies to change.
pub fn lock_all(books: &mut Books) -> Result<Vec<Scope>> {
    books.take_turn()?;
    let sql = "SELECT id FROM scopes WHERE kind = 'account' ORDER BY id";
    let ids: Vec<ScopeId> = books.db.all(sql, &[], |row| row.get(0))?;
    books.scopes.load(&mut *books.db, ids.iter().copied())?;
    Ok(ids.into_iter().filter_map(|id| books.scopes.peek(id)).map(|book| Scope::clone(&book.scope)).collect())
}

fn is_declared(scope: &Scope) -> bool {
    scope.account().is_some_and(|account| account.declared)
}

/// Applies the declared accounts. With `retire_missing` they are the whole list, and other declared accounts go.
pub fn sync(books: &mut Books, declared: &[Declared], retire_missing: bool) -> Result<()> {
    let actor = Actor::named("config");
    let known = lock_all(books)?;
    let wanted: HashMap<_, _> = declared.iter().map(|it| (it.settings.id.as_str(), it)).collect();

    let mut labels = HashMap::default();
    for scope in known.iter().filter(|scope| scope.retired_at.is_none()) {
        match (wanted.get(scope.public_id.as_str()), is_declared(scope)) {
            (Some(_), false) => {
                return Err(Error::Conflict(format!(
                    "The configuration declares the account {:?}, but a stored account has that id. Give it another \
                     id, or remove the stored one with `firegate account remove`",
                    scope.public_id
                )));
            }
            // Two accounts may swap labels, which the unique index allows only by way of a third.
            (Some(new), true) if new.label() != scope.name => {
                books.replace(Scope { name: format!("\u{1}{}", scope.id), ..scope.clone() })?;
            }
            (Some(_), true) => {}
            (None, true) if retire_missing => retire(books, scope.clone(), &actor)?,
            (None, _) => drop(labels.insert(scope.name.as_str(), &scope.public_id)),
        }
    }

    let known: HashMap<_, _> = known.iter().map(|scope| (&scope.public_id, scope)).collect();
    for new in declared {
        let (id, label) = (&new.settings.id, new.label());
        if let Some(other) = labels.insert(label, id) {
            return Err(Error::Conflict(format!("The accounts {other:?} and {id:?} have the same label, {label:?}")));
        }
        apply(books, new, known.get(id).copied(), &actor)?;
    }
    Ok(())
}

fn apply(books: &mut Books, new: &Declared, old: Option<&Scope>, actor: &Actor) -> Result<()> {
    let now = books.now;
    let scope = match old {
        // Stored even if nothing changed: text sealed afresh mends the loss of a key file.
        Some(old) => books.replace(new.over(old, now))?,
        None => books.insert(new.over(&blank(&new.settings.id, now), now))?,
    };
    let old = old.filter(|old| old.retired_at.is_none());
    let secrets = |scope: &Scope| -> Vec<_> {
        let live = scope.account().into_iter().flat_map(|it| &it.credentials).filter(|it| it.retired_at.is_none());
        live.map(|it| (it.id.clone(), it.fingerprint)).collect()
    };
    let (settings, new_secrets) = (AccountSettings::of(&scope), old.is_none_or(|old| secrets(old) != secrets(&scope)));
    if new_secrets {
        books.check_account(scope.id)?;
    }
    if new_secrets || old.is_some_and(|old| AccountSettings::of(old) != settings) {
        let details = json!({
            "id": scope.public_id,
            "name": scope.name,
            "settings": settings,
            "credentials_changed": new_secrets,
        });
        books.audit(actor, if old.is_some() { "account_updated" } else { "account_created" }, details)?;
    }
    Ok(())
}
