//! What the simulator remembers for its users: the bill, and the requests seen.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

use super::route::Route;

#[derive(Clone, Debug)]
pub struct Bill {
    /// Every credit billed since the start.
    pub total: u64,
    /// The same, by team name.
    pub teams: BTreeMap<String, u64>,
    /// The latest charges, oldest first: about 200,000 of them. The totals don't depend on these.
    pub items: Vec<Charge>,
}

impl Bill {
    /// What one team was billed. An undeclared team's name is its token.
    pub fn team(&self, name: &str) -> u64 {
        self.teams.get(name).copied().unwrap_or(0)
    }

    /// The charges whose `target` or `url` contains `text`. Give each caller a host of its own to tell them apart.
    pub fn mentioning(&self, text: &str) -> u64 {
        self.sum(|charge| charge.target.contains(text) || charge.url.contains(text))
    }

    pub fn job(&self, id: &str) -> u64 {
        self.sum(|charge| charge.job.as_deref() == Some(id))
    }

    pub fn sum(&self, chosen: impl Fn(&Charge) -> bool) -> u64 {
        self.items.iter().filter(|charge| chosen(charge)).map(|charge| charge.credits).sum()
    }
}

/// One line of the bill: a call, or one page of a crawl or batch.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Charge {
    pub team: String,
    pub endpoint: Route,
    /// What the request named: its URL, else its query or prompt, else its first URL.
    pub target: String,
    /// The page billed, in a crawl or batch; else `target` again.
    pub url: String,
    pub credits: u64,
    /// The id of the job or browser session.
    pub job: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SeenRequest {
    pub method: String,
    /// As it arrived, with prefix and query.
    pub path: String,
    /// `None` for a path that Firecrawl doesn't have.
    pub route: Option<Route>,
    /// Names are in lower case; the values of a repeated header are joined by commas.
    pub headers: BTreeMap<String, String>,
    /// The JSON body, or an upload's `options` part; `Null` if there is none.
    pub body: Value,
    /// The size of the whole body as sent.
    pub body_bytes: usize,
    /// `None` if the key was refused.
    pub team: Option<String>,
}

/// The latest entries that fit a fixed number of bytes.
pub struct Recent<T> {
    entries: VecDeque<(T, usize)>,
    bytes: usize,
    pushed: u64,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), bytes: 0, pushed: 0 }
    }
}

impl<T> Recent<T> {
    const BYTES: usize = 64 << 20;

    /// `bytes` is roughly what the entry keeps alive.
    pub fn push(&mut self, entry: T, bytes: usize) {
        while self.bytes + bytes > Self::BYTES
            && let Some((_, freed)) = self.entries.pop_front()
        {
            self.bytes -= freed;
        }
        self.entries.push_back((entry, bytes));
        self.bytes += bytes;
        self.pushed += 1;
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.entries.iter().map(|(entry, _)| entry)
    }

    pub fn pushed(&self) -> u64 {
        self.pushed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_entries_make_room_and_still_count() {
        let mut recent = Recent::default();
        (0..10).for_each(|entry| recent.push(entry, Recent::<i32>::BYTES / 3));
        assert_eq!(recent.iter().copied().collect::<Vec<_>>(), [7, 8, 9]);
        assert_eq!(recent.pushed(), 10);
    }
}
