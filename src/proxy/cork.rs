//! Sends a request's head and body as one packet. Pingora flushes each by itself, which costs a second trip through
//! the network stack and wakes the upstream twice.

use std::future::poll_fn;
use std::os::fd::{BorrowedFd, RawFd};
use std::task::Poll;

/// An upstream socket that holds back what is written to it.
#[derive(Clone, Copy)]
pub struct Cork(RawFd);

impl Cork {
    /// # Safety
    ///
    /// The socket must be open now, and for as long as [`Self::pull`] may be polled.
    pub unsafe fn put_on(socket: RawFd) -> Self {
        let cork = Self(socket);
        cork.set(true);
        cork
    }

    /// Pingora writes the body just after it first polls this, in the same turn of the task, so one turn later the
    /// request is whole. Pulling too early would only cost the second packet.
    pub async fn pull(self) {
        let mut first_turn = true;
        poll_fn(|context| {
            if !std::mem::take(&mut first_turn) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.set(false);
    }

    fn set(self, on: bool) {
        // SAFETY: by the promise made to `put_on`.
        let _ = rustix::net::sockopt::set_tcp_cork(unsafe { BorrowedFd::borrow_raw(self.0) }, on);
    }
}
