//! The runaway breaker: freezes a key that spends in a burst or repeats itself.

use serde::{Deserialize, Serialize};

use super::{Scope, Window};
use crate::clock::{Millis, SECOND};
use crate::credits::Credits;

/// How many different requests are followed at once; a loop over a few URLs is caught too.
const FOLLOWED: usize = 8;

/// An absent threshold follows the key's smallest limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// Credits charged within the window that freeze the key. By default, a twentieth of the smallest limit.
    pub burst_credits: Option<Credits>,
    /// How often the same request may be sent within the window. By default the same twentieth, from 2 to 20.
    pub max_repeats: Option<u32>,
    /// By default, 60.
    pub window_seconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Freeze {
    pub at: Millis,
    pub reason: String,
}

/// What a key did lately.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Charges, by the time at which each tenth of the window began.
    charges: Vec<(Millis, Credits)>,
    /// A request's digest, when its run began, and how often it came. The latest is last.
    requests: Vec<(u64, Millis, u32)>,
}

impl Breaker {
    fn window(&self) -> Millis {
        Millis::from(self.window_seconds.unwrap_or(60)) * SECOND
    }

    fn twentieth(scope: &Scope, now: Millis) -> Option<Credits> {
        Window::ALL.into_iter().filter_map(|window| scope.limit(window, now)).min().map(|limit| limit / 20)
    }
}

impl Watch {
    /// Counts a request that is about to go, and says why it must not.
    pub fn request(&mut self, breaker: Breaker, scope: &Scope, digest: u64, now: Millis) -> Option<Freeze> {
        let default = || Breaker::twentieth(scope, now).unwrap_or(20).clamp(2, 20) as u32;
        let limit = breaker.max_repeats.unwrap_or_else(default);
        self.requests.retain(|&(_, since, _)| now - since < breaker.window());
        let known = self.requests.iter().position(|&(seen, _, _)| seen == digest);
        let (_, since, count) = known.map_or((digest, now, 0), |index| self.requests.remove(index));
        if self.requests.len() == FOLLOWED {
            self.requests.remove(0);
        }
        self.requests.push((digest, since, count + 1));
        let seconds = breaker.window() / SECOND;
        let reason = || format!("it sent the same request more than {limit} times in {seconds} seconds");
        (count >= limit).then(|| Freeze { at: now, reason: reason() })
    }

    /// Counts a charge, and says why the key must stop.
    pub fn charge(&mut self, breaker: Breaker, scope: &Scope, credits: Credits, now: Millis) -> Option<Freeze> {
        let limit = breaker.burst_credits.or_else(|| Breaker::twentieth(scope, now).map(|share| share.max(3)))?;
        self.charges.retain(|&(since, _)| now - since < breaker.window());
        match self.charges.last_mut() {
            Some((since, sum)) if now - *since < breaker.window() / 10 => *sum += credits,
            _ => self.charges.push((now, credits)),
        }
        let spent: Credits = self.charges.iter().map(|&(_, credits)| credits).sum();
        let seconds = breaker.window() / SECOND;
        let reason = || format!("it spent {spent} credits in {seconds} seconds, and its breaker trips at {limit}");
        (spent >= limit).then(|| Freeze { at: now, reason: reason() })
    }
}
