//! Where a request would go now, and why not elsewhere. It asks the code that admits requests, and holds nothing.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::accounts::SkipView;
use super::{Moment, new_scope};
use crate::budget::{self, Ask, Book, Decision, Key, KeyRef, Refusal, Role, ScopeId, State};
use crate::credits::UNLIMITED;
use crate::firecrawl::Endpoint;
use crate::ledger::db::Db;
use crate::ledger::{Placement, Request, Result, scopes};
use crate::pool::{Account, Credential, Score, Skip};
use crate::pricing::Fit;

pub struct Explanation {
    pub allowed: bool,
    /// The ceiling and the limits behind it, unless the key can't make the call at all.
    pub fit: Option<Fit>,
    /// Why it would be refused or, if it is allowed, have to wait.
    pub refusal: Option<Refusal>,
    /// The chosen account first, then the others by score.
    pub accounts: Vec<Candidate>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Candidate {
    pub id: String,
    pub chosen: bool,
    pub why: String,
    pub score: f64,
    pub score_parts: Score,
    /// What a new hold may take now; null if nothing limits it.
    pub available: Option<u64>,
    pub skipped: Option<SkipView>,
}

/// A request whose key is `KeyRef::default()` comes from a key that has every scope and no budget.
pub fn explain(db: &mut dyn Db, request: &Request, at: &Moment) -> Result<Explanation> {
    let imagined = request.key == KeyRef::default();
    let chain = if imagined {
        vec![imagine(Role::Key(Key { allow: Endpoint::ALL.map(Endpoint::permission).into(), ..Key::default() }))]
    } else {
        scopes::chain(db, &request.key.lineage().collect::<Vec<_>>())?
    };
    let (chain, pool) = (chain.iter().collect::<Vec<_>>(), scopes::accounts(db)?);
    let pinned = pinned(request.placement, &chain, &pool);
    let accounts: Vec<_> = pool.iter().filter(|book| pinned.is_none_or(|id| id == book.scope.id)).collect();
    let ask = Ask {
        order: &request.order,
        chain: &chain,
        accounts: &accounts,
        spurned: &[],
        counted: false,
        patient: true,
        calendar: &at.calendar,
        today: at.today,
        now: at.now,
    };
    let (chosen, mut fit, refusal) = match budget::vet(&chain, None, at.now).map(|()| budget::decide(&ask)) {
        Ok(Decision::Go(choice)) => (Some(choice.account), Some(choice.fit), None),
        Ok(Decision::Wait(refusal, fit)) => (None, fit, Some(refusal)),
        Ok(Decision::Refuse(refusal)) | Err(refusal) => (None, None, Some(refusal)),
    };
    let allowed = fit.is_some();
    if matches!(refusal, Some(Refusal::NoAccount(_))) {
        // The price is worth knowing all the same, and shows what the accounts fall short of.
        let ideal = imagine(Role::Account(Account { credentials: vec![Credential::default()], ..Account::default() }));
        if let Decision::Go(choice) = budget::decide(&Ask { accounts: &[&ideal], ..ask }) {
            fit = Some(choice.fit);
        }
    }
    let mut candidates: Vec<_> = pool.iter().filter_map(|book| judge(&ask, book, chosen, pinned, fit)).collect();
    candidates.sort_by(|a, b| {
        let rank = |it: &Candidate| (!it.chosen, it.skipped.is_some());
        rank(a).cmp(&rank(b)).then(b.score.total_cmp(&a.score))
    });
    Ok(Explanation { allowed, fit, refusal, accounts: candidates })
}

fn imagine(role: Role) -> Book {
    let state = State { standing: Some(Box::default()), ..State::default() };
    Book { scope: Arc::new(new_scope(String::new(), role, 0)), state }
}

/// The one account that has the earlier work which a request builds on.
fn pinned(placement: Placement, chain: &[&Book], pool: &[Book]) -> Option<ScopeId> {
    let usable = |&home: &ScopeId| {
        pool.iter().any(|book| book.scope.id == home)
            && chain.iter().filter_map(|book| book.scope.key()).all(|key| key.may_use(home))
    };
    match placement {
        Placement::Only(account) | Placement::Append { account, .. } => Some(account),
        Placement::Home => chain.first()?.state.home.filter(usable),
        Placement::Any | Placement::Prefer(_) => None,
    }
}

fn judge(
    ask: &Ask,
    book: &Book,
    chosen: Option<ScopeId>,
    pinned: Option<ScopeId>,
    fit: Option<Fit>,
) -> Option<Candidate> {
    let (id, offer) = (book.scope.id, book.offer(ask.now, ask.today)?);
    let score = offer.score(ask.order.endpoint().bucket(), ask.now);
    // Offered alone, it shows what the request would be held at under this account's surcharges and balance.
    let alone = match budget::decide(&Ask { accounts: &[book], ..*ask }) {
        Decision::Go(choice) => Some(choice),
        Decision::Wait(..) | Decision::Refuse(_) => None,
    };
    let skip = match alone {
        _ if chosen == Some(id) => None,
        Some(choice) => choice.shrunk.then_some(Skip::Credits),
        None => ask.check(id, &offer, fit.map_or(1, |fit| fit.hold)).err(),
    };
    let why = match (skip, alone) {
        _ if pinned.is_some_and(|pinned| pinned != id) => "the call builds on work that another account has".into(),
        (Some(skip), _) => skip.to_string(),
        (None, Some(choice)) if chosen == Some(id) && choice.shrunk => {
            "no account can carry the whole call, and this one is best for a smaller one".into()
        }
        (None, _) if chosen == Some(id) => "it scores best, or nearly best with credits that lapse sooner".into(),
        (None, Some(_)) => "it could, but the chosen one scores higher, or about as high and lapses no later".into(),
        (None, None) => "it has room, but the key can't make this call on it".into(),
    };
    Some(Candidate {
        id: book.scope.public_id.clone(),
        chosen: chosen == Some(id),
        why,
        score: score.total(),
        score_parts: score,
        available: (offer.unspent() != UNLIMITED).then(|| offer.available()),
        skipped: skip.map(|skip| SkipView::of(skip, ask.now)),
    })
}
