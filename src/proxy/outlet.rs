//! The way out to the client. A short reply waits here whole, so that it can still be judged, retried or replaced;
//! a long one streams. Either way its end stays behind until the call is settled.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use pingora_core::protocols::http::{HttpTask, ServerSession};

use super::answer::Head;
use super::body::SLOWEST;

#[derive(Default)]
pub struct Outlet {
    /// Taken back when the exchange with the upstream is over.
    pub client: Option<Box<ServerSession>>,
    /// `None` before the upstream's reply has begun, and once it has been written.
    pub head: Option<Head>,
    pub pending: Vec<Bytes>,
    /// How much may wait before streaming starts.
    pub room: usize,
    /// Part of the reply has been written, so it can no longer be replaced.
    pub streaming: bool,
    /// The client has gone or stopped reading. The upstream is still read to the end, to learn the cost.
    pub gone: bool,
    /// Left here for the relay to pull.
    pub cork: Option<super::cork::Cork>,
    lag: Lag,
}

/// How far a client has fallen behind the slowest rate allowed. Each write has its own timeout, but a client that
/// takes a little just in time could otherwise keep a hold, and its account's place, for hours.
#[derive(Default)]
struct Lag(Duration);

impl Lag {
    fn after(&mut self, bytes: usize, took: Duration) -> Duration {
        self.0 = (self.0 + took).saturating_sub(Duration::from_secs_f64(bytes as f64 / SLOWEST as f64));
        self.0
    }
}

impl Outlet {
    pub fn waiting(&self) -> usize {
        self.pending.iter().map(Bytes::len).sum()
    }

    /// What is waiting, as one piece.
    pub fn whole(&mut self) -> Bytes {
        if self.pending.len() != 1 {
            self.pending = vec![self.pending.concat().into()];
        }
        self.pending[0].clone()
    }

    /// Writes all but the last piece, if the reply has outgrown its room.
    pub async fn stream(&mut self) {
        if !self.streaming && self.waiting() <= self.room {
            return;
        }
        self.streaming = true;
        let (Some(client), Some(last)) = (&mut self.client, self.pending.pop()) else { return };
        if let Some(mut head) = self.head.take() {
            // Without either header, as for HTTP/1.0, the end of the connection ends the reply.
            if client.req_header().version >= http::Version::HTTP_11 {
                head.set(TRANSFER_ENCODING, "chunked");
            }
            self.gone = client.write_response_header(head.0).await.is_err();
        }
        for piece in self.pending.drain(..) {
            let (bytes, started) = (piece.len(), Instant::now());
            self.gone = self.gone
                || client.write_response_body(piece, false).await.is_err()
                || client.get_write_timeout().is_some_and(|most| self.lag.after(bytes, started.elapsed()) > most);
        }
        self.pending.push(last);
    }

    /// Writes what is left.
    pub async fn finish(&mut self, client: &mut ServerSession) {
        let body = self.whole();
        self.gone = self.gone
            || match self.head.take() {
                Some(head) => !write(client, head, body).await,
                None => client.write_response_body(body, true).await.is_err(),
            };
    }
}

/// Writes a whole reply, its head and body in one send. Says whether the client took it.
pub async fn write(client: &mut ServerSession, mut head: Head, body: Bytes) -> bool {
    head.set(CONTENT_LENGTH, body.len());
    client.response_duplex_vec(vec![HttpTask::Header(head.0, false), HttpTask::Body(Some(body), true)]).await.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drip_adds_up_and_a_fast_start_buys_it_no_time() {
        let (mut lag, second) = (Lag::default(), Duration::from_secs(1));
        assert_eq!(lag.after(100 * SLOWEST, second), Duration::ZERO);
        assert_eq!(lag.after(SLOWEST, 20 * second), 19 * second);
        assert_eq!(lag.after(SLOWEST, 20 * second), 38 * second);
        assert_eq!(lag.after(40 * SLOWEST, second), Duration::ZERO);
    }
}
