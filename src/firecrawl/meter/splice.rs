//! Applies cuts and insertions to a stream of chunks without copying them.

use std::collections::VecDeque;

use bytes::Bytes;

use super::lexer::Offset;

pub enum Change {
    /// Drop the input from here on.
    Cut,
    /// Write this text, then pass the input on from here.
    Write(Bytes),
}

#[derive(Default)]
pub struct Splice {
    /// Input that was neither sent nor dropped yet.
    waiting: VecDeque<Bytes>,
    /// Where that input starts.
    pub(super) front: Offset,
    cutting: bool,
}

impl Splice {
    /// Takes a chunk and the changes found in it, in order. No later change will lie before `settled`.
    pub fn push(&mut self, chunk: Bytes, changes: &mut Vec<(Offset, Change)>, settled: Offset, out: &mut Vec<Bytes>) {
        let untouched = changes.is_empty() && self.waiting.is_empty() && !self.cutting;
        if untouched && self.front + chunk.len() as Offset == settled {
            self.front = settled;
            return out.push(chunk);
        }
        self.waiting.push_back(chunk);
        for (at, change) in changes.drain(..) {
            self.advance(at, out);
            self.cutting = matches!(change, Change::Cut);
            if let Change::Write(text) = change
                && !text.is_empty()
            {
                out.push(text);
            }
        }
        // Whole chunks only, so that one which turns out to need no edit leaves as it came.
        while let Some(end) = self.waiting.front().map(|chunk| self.front + chunk.len() as Offset)
            && end <= settled
        {
            self.advance(end, out);
        }
    }

    /// Sends or drops the input up to `end`.
    pub fn advance(&mut self, end: Offset, out: &mut Vec<Bytes>) {
        while self.front < end
            && let Some(mut piece) = self.waiting.pop_front()
        {
            if end - self.front < piece.len() as Offset {
                self.waiting.push_front(piece.split_off((end - self.front) as usize));
            }
            self.front += piece.len() as Offset;
            if !self.cutting {
                out.push(piece);
            }
        }
    }
}
