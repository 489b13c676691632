//! The one decision that every billed call, and every quote, goes through.

use super::{Book, Calendar, Day, Key, Refusal, ScopeId, Shortfall, Tally, TokenHash};
use crate::clock::Millis;
use crate::credits::{Credits, UNLIMITED};
use crate::firecrawl::Permission;
use crate::pool::{self, Fingerprint, Offer, Skip};
use crate::pricing::{Fit, Order, Surcharges, Terms, Unfit};

/// A request, with the books that it is judged by.
pub struct Ask<'a> {
    pub order: &'a Order,
    /// The key, its ancestors, then its group.
    pub chain: &'a [&'a Book],
    pub accounts: &'a [&'a Book],
    /// Accounts that turned this request away, each with the smallest hold that it refused.
    pub spurned: &'a [(ScopeId, Credits)],
    /// The key's rate limit has counted this request already, on an earlier attempt.
    pub counted: bool,
    /// It would rather wait for an account that can carry it whole than be shrunk for one that is free now.
    pub patient: bool,
    pub calendar: &'a Calendar,
    pub today: Day,
    pub now: Millis,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub account: ScopeId,
    pub credential: Fingerprint,
    pub fit: Fit,
    /// Made smaller for the account's sake.
    pub shrunk: bool,
}

pub enum Decision {
    Go(Choice),
    /// It would pass later. The refusal is the answer if the wait runs out, and the fit is the one it waits for.
    Wait(Refusal, Option<Fit>),
    Refuse(Refusal),
}

/// Checks that a key is alive: its token current, and neither it nor an ancestor revoked or expired.
/// `token` is `None` for a keyless caller.
pub fn vet(chain: &[&Book], token: Option<TokenHash>, now: Millis) -> Result<(), Refusal> {
    let own = chain.first().and_then(|book| book.scope.key());
    if !own.is_some_and(|key| token.is_none_or(|token| key.accepts(token, now))) {
        return Err(Refusal::InvalidKey("is not known"));
    }
    for (book, key) in keys(chain) {
        if book.scope.retired_at.is_some() {
            return Err(Refusal::InvalidKey("has been revoked"));
        }
        if key.expires_at.is_some_and(|at| at <= now) {
            return Err(Refusal::InvalidKey("has expired"));
        }
    }
    Ok(())
}

/// Checks that no key in the chain is frozen, and that each may use this kind of call.
pub fn permitted(chain: &[&Book], permission: Permission) -> Result<(), Refusal> {
    for (book, key) in keys(chain) {
        if let Some(freeze) = &book.state.frozen {
            return Err(Refusal::Frozen { reason: freeze.reason.clone() });
        }
        if !key.allow.contains(&permission) {
            return Err(Refusal::NotAllowed(permission));
        }
    }
    Ok(())
}

fn keys<'a>(chain: &'a [&'a Book]) -> impl Iterator<Item = (&'a Book, &'a Key)> {
    chain.iter().filter_map(|&book| Some((book, book.scope.key()?)))
}

pub fn decide(ask: &Ask) -> Decision {
    if let Err(refusal) = permitted(ask.chain, ask.order.endpoint().permission()) {
        return Decision::Refuse(refusal);
    }
    let terms = ask.terms(ask.left(|tally| tally.spent + tally.held_by_jobs));
    let whole = match ask.order.fit(&terms) {
        Ok(fit) => fit,
        Err(unfit) => return ask.unfit(unfit, terms),
    };
    if let Err(refusal) = ask.within_key_limits() {
        return Decision::Wait(refusal, Some(whole));
    }
    match ask.route(whole, terms) {
        Decision::Go(Choice { fit, .. }) if fit.hold > ask.left(|tally| tally.spent + tally.held) => {
            Decision::Wait(ask.held(fit.hold), Some(fit))
        }
        decision => decision,
    }
}

impl<'a> Ask<'a> {
    /// What the tightest window has left after `used`.
    pub fn left(&self, used: impl Fn(Tally) -> Credits) -> Credits {
        let windows = self.chain.iter().flat_map(|book| book.limited(self.now, self.today));
        windows.map(|(_, limit, tally)| limit.saturating_sub(used(tally))).min().unwrap_or(UNLIMITED)
    }

    fn terms(&self, free: Credits) -> Terms {
        Terms {
            free,
            room: UNLIMITED,
            strict: keys(self.chain).any(|(_, key)| key.strict),
            // `None` sorts first: one key without an allowance leaves its descendants none.
            allowance: keys(self.chain).map(|(_, key)| key.allowance).min().flatten(),
            surcharges: Surcharges::default(),
        }
    }

    fn within_key_limits(&self) -> Result<(), Refusal> {
        for (book, key) in keys(self.chain) {
            if let Some(limit) = key.rpm.filter(|_| !self.counted)
                && let Some(until) = book.state.rate.full_until(limit, self.now)
            {
                return Err(Refusal::RateLimited { limit, wait: until - self.now });
            }
            if let Some(limit) = key.max_concurrency.filter(|&limit| book.state.calls + book.state.jobs >= limit) {
                return Err(Refusal::Concurrency { limit });
            }
        }
        Ok(())
    }

    /// 402 means spent: a call that would fit once running jobs give back their holds only has to wait.
    fn unfit(&self, unfit: Unfit, terms: Terms) -> Decision {
        match unfit {
            Unfit::Unbounded { field, way_out } => Decision::Refuse(Refusal::Unbounded { field, way_out }),
            Unfit::TooDear { needed } if needed <= self.left(|tally| tally.spent).min(crate::credits::MAX) => {
                Decision::Wait(self.held(needed), None)
            }
            Unfit::TooDear { needed } => Decision::Refuse(match self.shortfall(needed, |tally| tally.spent) {
                Some(short) => {
                    Refusal::BudgetExceeded(Box::new(Shortfall { advice: self.order.advice(&terms), ..short }))
                }
                None => Refusal::Invalid("its limits could cost more than any budget can hold".into()),
            }),
        }
    }

    fn held(&self, needed: Credits) -> Refusal {
        let short = self.shortfall(needed, |tally| tally.spent + tally.held);
        short.map_or(Refusal::PoolBusy { wait: 0 }, |short| Refusal::BudgetHeld(Box::new(short)))
    }

    /// Of the windows that lack `needed`, the one that resets last: only its reset lets the call through.
    fn shortfall(&self, needed: Credits, used: impl Fn(Tally) -> Credits) -> Option<Shortfall> {
        let windows = self.chain.iter().enumerate().flat_map(|(depth, book)| {
            book.limited(self.now, self.today).map(move |(window, limit, tally)| (depth, book, window, limit, tally))
        });
        let (depth, book, window, limit, tally) = windows
            .filter(|&(.., limit, tally)| limit.saturating_sub(used(tally)) < needed)
            .min_by_key(|&(_, _, window, limit, tally)| (-(window as i8), limit.saturating_sub(used(tally))))?;
        Some(Shortfall {
            owner: if depth > 0 && book.scope.key().is_some() { "parent key" } else { book.scope.kind() },
            window,
            limit,
            spent: tally.spent,
            held: tally.held,
            needed,
            resets_at: self.calendar.resets_at(window, self.today.max(book.state.balances.day)),
            advice: None,
        })
    }

    fn offers(&self) -> impl Iterator<Item = (ScopeId, Offer<'a>)> {
        self.accounts.iter().filter_map(|&book| Some((book.scope.id, book.offer(self.now, self.today)?)))
    }

    /// Whether one account can take a call of this size now.
    pub fn check(&self, id: ScopeId, offer: &Offer, hold: Credits) -> Result<Fingerprint, Skip> {
        if !keys(self.chain).all(|(_, key)| key.may_use(id)) {
            return Err(Skip::NotAllowed);
        }
        match offer.check(self.order.endpoint().bucket(), hold, self.now) {
            Ok(_) if self.spurned.iter().any(|&(account, least)| account == id && hold >= least) => Err(Skip::Credits),
            checked => checked.map(|credential| credential.fingerprint),
        }
    }

    fn route(&self, whole: Fit, terms: Terms) -> Decision {
        let bucket = self.order.endpoint().bucket();
        let mut eligible = Vec::new();
        let mut passes_at = None;
        let mut note = |skip: Skip| passes_at = passes_at.into_iter().chain(skip.passes_at(self.now)).min();
        // An account's surcharges can put a call beyond the key's budget.
        let mut unfit = None;
        let mut in_service = false;
        for (id, offer) in self.offers() {
            if matches!(self.check(id, &offer, 0), Err(skip) if skip != Skip::Credits && skip.passes_at(0).is_none()) {
                continue;
            }
            in_service = true;
            let terms = Terms { surcharges: offer.account.surcharges, ..terms };
            let fit = if terms.surcharges == Surcharges::default() { Ok(whole) } else { self.order.fit(&terms) };
            match fit.map(|fit| (fit, self.check(id, &offer, fit.hold))) {
                Ok((fit, Ok(credential))) => {
                    eligible.push((offer, Choice { account: id, credential, fit, shrunk: false }))
                }
                Ok((_, Err(skip))) => note(skip),
                Err(cause) => unfit = Some((cause, terms)),
            }
        }
        if eligible.is_empty() && !(self.patient && passes_at.is_some()) {
            for (id, offer) in self.offers() {
                match self.shrink(id, &offer, terms) {
                    Ok(choice) => eligible.push((offer, choice)),
                    Err(skip) => passes_at = passes_at.into_iter().chain(skip.passes_at(self.now)).min(),
                }
            }
        }
        match (pool::best(eligible, bucket, self.now), passes_at, unfit) {
            (Some(choice), ..) => Decision::Go(choice),
            (None, Some(at), _) => Decision::Wait(Refusal::PoolBusy { wait: at - self.now }, Some(whole)),
            (None, None, Some((cause, terms))) => self.unfit(cause, terms),
            (None, None, None) => Decision::Refuse(Refusal::NoAccount(if in_service {
                "No Firecrawl account that this key may use has enough credits left for this call; a smaller limit may fit"
            } else {
                "The gateway has no working Firecrawl account that this key may use"
            })),
        }
    }

    /// Fits the call to what one account has, by the same rules that fit it to a key.
    fn shrink(&self, id: ScopeId, offer: &Offer, terms: Terms) -> Result<Choice, Skip> {
        let room = offer.available();
        let terms = Terms { free: terms.free.min(room), room, surcharges: offer.account.surcharges, ..terms };
        match self.order.fit(&terms) {
            Ok(fit) => Ok(Choice { account: id, credential: self.check(id, offer, fit.hold)?, fit, shrunk: true }),
            Err(Unfit::TooDear { needed }) => self.check(id, offer, needed).and(Err(Skip::Credits)),
            Err(Unfit::Unbounded { .. }) => Err(Skip::Credits),
        }
    }
}
