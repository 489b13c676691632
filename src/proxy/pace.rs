//! Slows a key that makes free calls in a tight loop. They share the account's upstream limit with every other key
//! and with the reconciler, but are never refused.

use std::time::{Duration, Instant};

use crate::pool::Plan;

/// The share of an account's polls that one key may use without pause, and the share that it may use at once.
const STEADY_SHARE: f64 = 0.3;
const BURST_SHARE: f64 = 0.2;
/// Assumed where nothing tells the plan.
const USUAL_STATUS_RPM: u32 = 5_000;
/// Below the clients' own timeouts.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pace {
    /// When the key's calls so far would have ended at the steady rate.
    clear_at: Option<Instant>,
}

impl Pace {
    /// How long the next call must wait.
    pub fn delay(&mut self, plan: Option<Plan>, now: Instant) -> Duration {
        let rpm = f64::from(plan.map_or(USUAL_STATUS_RPM, |plan| plan.status_rpm));
        let burst = Duration::from_secs_f64(60.0 * BURST_SHARE / STEADY_SHARE);
        let clear_at = self.clear_at.unwrap_or(now).clamp(now, now + burst + LONGEST_DELAY);
        self.clear_at = Some(clear_at + Duration::from_secs_f64(60.0 / (rpm * STEADY_SHARE)));
        (clear_at - now).saturating_sub(burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tight_loop_gets_at_most_half_of_the_accounts_polls() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let (mut now, mut calls) = (start, 0);
        while now < start + Duration::from_secs(60) {
            now += pace.delay(Plan::named("free"), now);
            calls += 1;
        }
        assert!((248..=252).contains(&calls), "{calls} of 500");
    }
}
