//! A hold in the hands of its request.

use std::sync::mpsc::Sender;

use tokio::sync::oneshot;

use super::batch::{Fact, Happened};
use super::writer::Op;
use super::{Ending, Grant, Settlement};
use crate::budget::{Cost, KeyRef};

/// Resolves when what was booked is durable. Dropping it does not undo the booking.
pub type Receipt = oneshot::Receiver<()>;

/// Not `Clone`, and it ends once. One that is dropped, as by a panic or a shutdown, still ends: for nothing if the
/// request was never sent, and as assumed if it was.
#[must_use = "end this hold"]
pub struct Ticket {
    pub grant: Grant,
    key: KeyRef,
    sent: bool,
    writer: Option<Sender<Op>>,
}

impl Ticket {
    pub(super) fn new(grant: Grant, key: KeyRef, writer: Sender<Op>) -> Self {
        Self { grant, key, sent: false, writer: Some(writer) }
    }

    /// Call this before the bytes that make the request billable can leave.
    pub fn mark_sent(&mut self) {
        self.sent = true;
    }

    pub fn was_sent(&self) -> bool {
        self.sent
    }

    pub fn end(mut self, ending: Ending) -> Receipt {
        let (done, receipt) = oneshot::channel();
        self.book(ending, Some(done));
        receipt
    }

    fn book(&mut self, ending: Ending, done: Option<oneshot::Sender<()>>) {
        if let Some(writer) = self.writer.take() {
            let what = Happened::Ended { hold: self.grant.hold, key: std::mem::take(&mut self.key), ending };
            // With the writer stopped, the hold stays open until another process closes it as assumed.
            let _ = writer.send(Op::Book(Fact { what, done }));
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.book(Ending::Settled(Settlement::of(if self.sent { Cost::Assumed } else { Cost::Unsent })), None);
    }
}
