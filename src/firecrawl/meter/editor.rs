//! Takes members out of objects and appends others, keeping the commas right.
//!
//! A cut runs from the comma before a member to the next key that stays, or to the closing brace. Whatever ends the
//! cut writes its own comma.

use bytes::Bytes;

use super::{
    lexer::{MAX_TOKEN, Offset},
    splice::Change,
};

/// The member that may still be taken out.
#[derive(Clone, Copy)]
struct Candidate {
    /// Its comma, or its key if it has none.
    start: Offset,
    key: Option<Offset>,
}

#[derive(Default)]
pub struct Editor {
    pub changes: Vec<(Offset, Change)>,
    candidate: Option<Candidate>,
    cutting: bool,
    /// Nothing was written since the opening brace of the innermost object.
    empty: bool,
}

impl Editor {
    pub fn open(&mut self) {
        self.empty = true;
    }

    pub fn comma(&mut self, at: Offset) {
        self.candidate = Some(Candidate { start: at, key: None });
    }

    pub fn key_begins(&mut self, at: Offset) {
        let start = self.candidate.map_or(at, |candidate| candidate.start);
        self.candidate = Some(Candidate { start, key: Some(at) });
    }

    /// Leaves the current member where it is.
    pub fn keep(&mut self) {
        if let Some(Candidate { key: Some(key), .. }) = self.candidate.take() {
            if self.cutting {
                self.write(key, self.separator());
            }
            self.empty = false;
        }
    }

    /// Takes the current member out.
    pub fn cut(&mut self) {
        if let Some(candidate) = self.candidate.take() {
            self.changes.push((candidate.start, Change::Cut));
            self.cutting = true;
        }
    }

    /// Whether the current member, read up to `end`, can still be taken out.
    pub fn can_cut(&self, end: Offset) -> bool {
        self.candidate.is_some_and(|candidate| end - candidate.key.unwrap_or(candidate.start) <= MAX_TOKEN as Offset)
    }

    /// Adds a member before the closing brace at `at`.
    pub fn append(&mut self, at: Offset, key: &str, value: &[u8]) {
        self.write(at, [self.separator().as_bytes(), b"\"", key.as_bytes(), b"\":", value].concat());
        self.empty = false;
    }

    /// Ends the edits of an object, at its closing brace or at a fault.
    pub fn close(&mut self, at: Offset) {
        self.candidate = None;
        if self.cutting {
            self.write(at, "");
        }
        // The object is itself a member of the one around it.
        self.empty = false;
    }

    pub fn write(&mut self, at: Offset, text: impl Into<Bytes>) {
        self.changes.push((at, Change::Write(text.into())));
        self.cutting = false;
    }

    /// How much of the input, read up to `end`, no later change can touch. Only a bounded part is ever in doubt: a long
    /// member stays, and a long gap after a comma goes.
    pub fn settled(&mut self, end: Offset) -> Offset {
        match self.candidate {
            Some(candidate) if self.can_cut(end) => return candidate.start,
            Some(Candidate { key: Some(_), .. }) => self.keep(),
            Some(Candidate { key: None, .. }) => self.cut(),
            None => {}
        }
        end
    }

    fn separator(&self) -> &'static str {
        if self.empty { "" } else { "," }
    }
}
