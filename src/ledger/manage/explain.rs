//! Where a request would go now, and why not elsewhere. It asks the code that admits requests, and holds nothing.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::accounts::SkipView;
use super::{Moment, keys, new_scope};
use crate::budget::{self, Ask, Book, Decision, Key, KeyRef, Refusal, Role, State};
use crate::credits::UNLIMITED;
use crate::firecrawl::Endpoint;
use crate::ledger::db::Db;
use crate::ledger::{Result, scopes};
use crate::pool::{Score, Skip};
use crate::pricing::{Fit, Order};

pub struct Explanation {
    /// The ceiling and the limits behind it, unless the request can't be given any.
    pub fit: Option<Fit>,
    /// Why it would not go at once. With a `fit`, it would wait.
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

/// `key` is an id or a name. Without one, the caller is a key that has every scope and no budget.
pub fn explain(db: &mut dyn Db, key: Option<&str>, order: &Order, at: &Moment) -> Result<Explanation> {
    let chain = match key {
        Some(which) => {
            let lineage: Vec<_> = KeyRef::of(&keys::find(db, which)?.scope).lineage().collect();
            scopes::chain(db, &lineage)?
        }
        None => {
            let key = Key { allow: Endpoint::ALL.map(Endpoint::permission).into(), ..Key::default() };
            vec![Book { scope: Arc::new(new_scope(String::new(), Role::Key(key), at.now)), state: State::default() }]
        }
    };
    let pool = scopes::accounts(db)?;
    let (chain, accounts): (Vec<_>, Vec<_>) = (chain.iter().collect(), pool.iter().collect());
    let Moment { calendar, now, today } = at;
    let (now, today) = (*now, *today);
    let ask = Ask {
        order,
        chain: &chain,
        accounts: &accounts,
        spurned: &[],
        counted: false,
        patient: true,
        calendar,
        today,
        now,
    };
    let (chosen, fit, refusal) = match budget::vet(&chain, None, now).map(|()| budget::decide(&ask)) {
        Ok(Decision::Go(choice)) => (Some(choice.account), Some(choice.fit), None),
        Ok(Decision::Wait(refusal, fit)) => (None, fit, Some(refusal)),
        Ok(Decision::Refuse(refusal)) | Err(refusal) => (None, None, Some(refusal)),
    };
    let mut candidates: Vec<_> = pool.iter().filter_map(|book| judge(&ask, book, chosen, fit)).collect();
    candidates.sort_by(|a, b| {
        let rank = |it: &Candidate| (!it.chosen, it.skipped.is_some());
        rank(a).cmp(&rank(b)).then(b.score.total_cmp(&a.score))
    });
    Ok(Explanation { fit, refusal, accounts: candidates })
}

fn judge(ask: &Ask, book: &Book, chosen: Option<i64>, fit: Option<Fit>) -> Option<Candidate> {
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
