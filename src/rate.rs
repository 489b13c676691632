//! Calls in the last minute.

use serde::{Deserialize, Serialize};

use crate::clock::{MINUTE, Millis, SECOND};

/// Calls are counted in slots this long, so that the record stays small at any rate.
const SLOT: Millis = 5 * SECOND;

/// A sliding count: the time of each slot's last call, and its calls. A slot counts until a minute after its last
/// call, so no sixty seconds, however aligned, hold more than the limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rate(Vec<(Millis, u32)>);

impl Rate {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self, now: Millis) -> u32 {
        self.recent(now).map(|&(_, calls)| calls).sum()
    }

    /// When the next call may go, if not now.
    pub fn full_until(&self, limit: u32, now: Millis) -> Option<Millis> {
        let mut left = self.count(now);
        let mut until = None;
        for &(last, calls) in self.recent(now) {
            if left < limit {
                break;
            }
            left -= calls;
            until = Some(last + MINUTE);
        }
        until
    }

    pub fn add(&mut self, now: Millis) {
        self.0.retain(|&(last, _)| last + MINUTE > now);
        match self.0.last_mut() {
            Some((last, calls)) if now / SLOT <= *last / SLOT => (*last, *calls) = (now.max(*last), *calls + 1),
            _ => self.0.push((now, 1)),
        }
    }

    fn recent(&self, now: Millis) -> impl Iterator<Item = &(Millis, u32)> {
        self.0.iter().filter(move |&&(last, _)| last + MINUTE > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_minute_holds_more_than_the_limit_and_the_wait_is_true() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut rate, mut sent, mut now) = (Rate::default(), Vec::new(), 0);
        while now < 30 * MINUTE {
            now += random.i64(0..3 * SECOND);
            if let Some(until) = rate.full_until(20, now) {
                assert!(rate.full_until(20, until - 1).is_some());
                now = until;
                assert_eq!(rate.full_until(20, now), None);
            }
            rate.add(now);
            sent.push(now);
        }
        assert!(sent.windows(21).all(|calls| calls[20] - calls[0] >= MINUTE));
        assert!(sent.len() > 30 * 18, "only {} calls passed", sent.len());
    }
}
