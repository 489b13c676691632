//! Keys that a key mints for its sub-agents.

use std::sync::Arc;

use super::{CreatedKey, KeyInput, add, new_scope, new_token};
use crate::budget::{self, Key, KeyRef, Refusal, Scope, ScopeId, TokenHash};
use crate::clock::{self, DAY, Millis};
use crate::ledger::manage::input::{self, invalid};
use crate::ledger::{Actor, Books, Error, Result};

/// Generations below a top-level key.
const DEEPEST: usize = 4;
const MOST_LIVE: u64 = 1_000;
/// Descendants that were live at any time in the last day. It bounds how fast a loop can add rows.
const MOST_IN_A_DAY: u64 = 10_000;
const DEFAULT_LIFE: Millis = DAY;

/// `token` is the parent's, or `None` for a keyless caller.
pub fn mint_child(
    books: &mut Books,
    parent: &KeyRef,
    token: Option<TokenHash>,
    input: serde_json::Value,
    actor: &Actor,
) -> Result<std::result::Result<CreatedKey, Refusal>> {
    let now = books.now;
    let chain = books.chain(parent)?;
    if let Err(refusal) = budget::vet(&chain, token, now) {
        return Ok(Err(refusal));
    }
    if let Some(freeze) = chain.iter().find_map(|book| book.state.frozen.as_ref()) {
        return Ok(Err(Refusal::Frozen { reason: freeze.reason.clone() }));
    }
    let above: Vec<Key> = chain.iter().filter_map(|book| book.scope.key().cloned()).collect();
    if let Some(cause) = forbidden(books, parent, &above)? {
        return Ok(Err(Refusal::Forbidden(cause)));
    }
    let (token, hash) = new_token();
    let inherited = inherit(parent, &above, hash, now);
    let mut scope = new_scope(inherited.clone(), now);
    let described = input::parse(input).and_then(|mut input: KeyInput| {
        // Null asks for the default life, not for an endless one.
        input.expires = input.expires.filter(Option::is_some);
        input.apply(&mut *books.db, &mut scope, None, now)?;
        scope.key().map_or(Ok(()), |child| check_within(child, &inherited, &above))
    });
    match described {
        Err(fault @ Error::Invalid { .. }) => Ok(Err(Refusal::Invalid(fault.to_string()))),
        described => described.and_then(|()| add(books, scope, token, actor)).map(Ok),
    }
}

fn root_of(key: &KeyRef) -> ScopeId {
    key.lineage().last().unwrap_or(key.id)
}

/// Completes "This key …". The root is locked, so the counts stay true.
fn forbidden(books: &mut Books, parent: &KeyRef, above: &[Key]) -> Result<Option<String>> {
    if !above.iter().all(|key| key.can_delegate) {
        return Ok(Some("may not mint child keys; that needs can_delegate, which the operator can grant".into()));
    }
    if above.len() > DEEPEST {
        return Ok(Some(format!("may not mint child keys: they go at most {DEEPEST} generations deep")));
    }
    let (root, now) = (root_of(parent), books.now);
    let mut lasting_past = |time: Millis| {
        let sql = "SELECT COUNT(*) FROM scopes WHERE root_id = $1 AND ends_at > $2";
        books.db.scalar::<u64>(sql, &[root.into(), time.into()])
    };
    Ok(if lasting_past(now)? >= MOST_LIVE {
        Some(format!("is in a family that has {MOST_LIVE} live child keys, the most allowed; wait for one to expire"))
    } else if lasting_past(now - DAY)? >= MOST_IN_A_DAY {
        Some(format!("is in a family that has had {MOST_IN_A_DAY} child keys in a day, the most allowed; reuse them"))
    } else {
        None
    })
}

fn expiry(above: &[Key]) -> Millis {
    above.iter().filter_map(|key| key.expires_at).min().unwrap_or(Millis::MAX)
}

fn inherit(parent: &KeyRef, above: &[Key], token: TokenHash, now: Millis) -> Key {
    let mut allow = above[0].allow.clone();
    allow.retain(|scope| above.iter().all(|key| key.allow.contains(scope)));
    Key {
        token,
        allow,
        expires_at: Some(expiry(above).min(now + DEFAULT_LIFE)),
        strict: above.iter().any(|key| key.strict),
        cache: above[0].cache,
        ancestors: parent.lineage().collect(),
        ..Key::default()
    }
}

/// Admission holds a child to its ancestors' settings anyway. This says so now, rather than at the first call.
fn check_within(child: &Key, inherited: &Key, above: &[Key]) -> Result<()> {
    if let Some(scope) = child.allow.iter().find(|scope| !inherited.allow.contains(scope)) {
        return Err(invalid("allow", format_args!("the parent key may not use \"{}\"", scope.name())));
    }
    if child.expires_at > Some(expiry(above)) {
        let until = clock::timestamp(expiry(above));
        return Err(invalid("expires", format_args!("a child can't outlive its parent, which expires at {until}")));
    }
    let wider = [
        ("allowance", above.iter().any(|key| child.allowance > key.allowance)),
        ("accounts", !child.accounts.iter().all(|&account| above.iter().all(|key| key.may_use(account)))),
        ("strict", inherited.strict && !child.strict),
        ("cache", child.cache && !inherited.cache),
    ];
    let wider = wider.into_iter().find(|&(_, is_wider)| is_wider);
    wider.map_or(Ok(()), |(field, _)| Err(invalid(field, "a child can't be given more than its parent key has")))
}

/// Locks and gives those that have neither expired nor been revoked. The key's lineage is locked, so none can appear.
pub(super) fn live_descendants(books: &mut Books, key: &KeyRef) -> Result<Vec<Arc<Scope>>> {
    let sql = "SELECT id FROM scopes WHERE root_id = $1 AND ends_at > $2";
    let family: Vec<ScopeId> = books.db.all(sql, &[root_of(key).into(), books.now.into()], |row| row.get(0))?;
    books.scopes.load(&mut *books.db, family.iter().copied())?;
    let family = family.into_iter().filter_map(|id| books.scopes.peek(id)).map(|book| book.scope.clone());
    Ok(family.filter(|scope| scope.key().is_some_and(|child| child.ancestors.contains(&key.id))).collect())
}
