//! Which accounts a request is judged against.
//!
//! Scoring and locking a thousand accounts for each call would cost more than the call. So a call is first offered
//! the few that ranked best a moment ago, on their live figures, and all of them only if those can't carry it whole.

use super::{Books, Placement, Request, Result, scopes};
use crate::budget::ScopeId;
use crate::clock::{Millis, SECOND};
use crate::firecrawl::Bucket;

const SHORTLIST: usize = 8;
const RANKING_LIFETIME: Millis = SECOND;

#[derive(Default)]
pub(super) struct Roster {
    /// Best first.
    ranked: Vec<ScopeId>,
    ranked_at: Millis,
}

impl Roster {
    /// Ranks afresh when the ranking is old, or when a request needs every account that exists.
    pub fn update(&mut self, books: &mut Books, needs_all: bool) -> Result<()> {
        let (now, today) = (books.now, books.today);
        if !needs_all && (0..RANKING_LIFETIME).contains(&(now - self.ranked_at)) {
            return Ok(());
        }
        let accounts = scopes::accounts(&mut *books.db)?;
        let mut ranked: Vec<_> = accounts
            .iter()
            .filter_map(|book| Some((book.scope.id, book.offer(now, today)?)))
            .map(|(id, offer)| {
                let usable = offer.check(Bucket::Scrape, 1, now).is_ok();
                // Scores count in steps, so that among close ones the credits that lapse first come first.
                let step = (offer.score(Bucket::Scrape, now).total() * 20.0) as i64;
                ((!usable, -step, offer.lapses_at(), offer.standing.balance.charged_at), id)
            })
            .collect();
        ranked.sort_unstable();
        self.ranked = ranked.into_iter().map(|(_, id)| id).collect();
        self.ranked_at = now;
        Ok(())
    }

    pub fn expire(&mut self) {
        self.ranked_at = 0;
    }

    /// The accounts to offer a request, and whether no other could serve it. Its keys have been locked.
    pub fn offer(&self, books: &Books, request: &Request, wide: bool) -> (Vec<ScopeId>, bool) {
        let keys = || request.key.lineage().filter_map(|id| books.scopes.peek(id)?.scope.key());
        let allowed = |account: &ScopeId| keys().all(|key| key.may_use(*account));
        let home = || books.scopes.peek(request.key.id)?.state.home;
        match request.placement {
            Placement::Only(account) | Placement::Append { account, .. } => return (vec![account], true),
            Placement::Prefer(account) if !wide => return (vec![account], false),
            // A home that has left the pool, or the key's accounts, gives way to a new one.
            Placement::Home => match home().filter(allowed) {
                Some(home) if !wide => return (vec![home], false),
                Some(home) if self.ranked.contains(&home) => return (vec![home], true),
                _ => {}
            },
            Placement::Any | Placement::Prefer(_) => {}
        }
        let most = if wide { usize::MAX } else { SHORTLIST };
        (self.ranked.iter().copied().filter(allowed).take(most).collect(), wide)
    }
}
