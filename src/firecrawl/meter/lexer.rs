//! A JSON lexer that resumes at any byte. It checks the grammar of the containers that its visitor enters; in the rest
//! it only counts brackets. What a string holds is never checked, so a lone surrogate can't hide a reply's cost.

use super::string::string_end;

/// The longest token that is sure to reach the visitor whole. Of a longer one, more than this many bytes do.
pub const MAX_TOKEN: usize = 16 * 1024;

/// A position in the whole reply.
pub type Offset = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Object,
    Array,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// Tokens are given as written, quotes included.
pub trait Visitor {
    /// A comma between two members of an object.
    fn comma(&mut self, at: Offset);
    fn key_begins(&mut self, at: Offset);
    fn key(&mut self, token: &[u8]);
    /// Whether to enter this container, or to keep this token. At most 32 containers may be open.
    fn value_begins(&mut self, kind: Kind) -> bool;
    /// The end of any value but an entered container. The token is empty unless it was asked for.
    fn value(&mut self, token: &[u8], end: Offset);
    /// The closing bracket of an entered container.
    fn close(&mut self, at: Offset);
    /// The first byte that is not JSON. Nothing is reported after it.
    fn fault(&mut self, at: Offset);
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Start,
    /// Just after an opening bracket.
    Opened,
    BeforeKey,
    InKey,
    BeforeColon,
    BeforeValue,
    InString,
    InScalar,
    Skipping,
    SkippingString,
    AfterValue,
    Whole,
    Faulty,
}

#[derive(Default)]
pub struct Lexer {
    state: State,
    /// Where the current chunk starts.
    offset: Offset,
    /// How many entered containers are open.
    depth: u32,
    /// A bit for each of them, the innermost lowest: set for an object.
    objects: u32,
    skipped_depth: u64,
    /// The last chunk ended in a string, on a backslash that escapes the next byte.
    escaped: bool,
    wanted: bool,
    /// The part of a wanted token that came in earlier chunks.
    pub(super) partial: Vec<u8>,
}

impl Lexer {
    /// How many bytes were fed.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    pub fn is_whole(&self) -> bool {
        self.state == State::Whole
    }

    pub fn feed(&mut self, chunk: &[u8], visitor: &mut impl Visitor) {
        let mut at = 0;
        let mut token_start = 0;
        while at < chunk.len() {
            let token_end = match self.state {
                State::Faulty => break,
                State::InKey | State::InString => string_end(chunk, at, &mut self.escaped),
                State::InScalar => chunk[at..].iter().position(|&byte| !in_scalar(byte)).map(|length| at + length),
                State::Skipping | State::SkippingString => self.container_end(chunk, at),
                _ => {
                    self.step(chunk[at], self.offset + at as Offset, visitor);
                    token_start = at;
                    at += 1;
                    continue;
                }
            };
            let Some(end) = token_end else { break };
            self.end_token(&chunk[token_start..end], self.offset + end as Offset, visitor);
            at = end;
        }
        if self.wanted && matches!(self.state, State::InKey | State::InString | State::InScalar) {
            self.keep(&chunk[token_start..]);
        }
        self.offset += chunk.len() as Offset;
    }

    /// Takes one byte between tokens, or the first of a token.
    fn step(&mut self, byte: u8, at: Offset, visitor: &mut impl Visitor) {
        let in_object = self.objects & 1 == 1;
        self.state = match (self.state, byte, in_object) {
            (State::Opened | State::BeforeKey, b'"', true) => {
                visitor.key_begins(at);
                self.wanted = true;
                State::InKey
            }
            (State::BeforeColon, b':', _) | (State::AfterValue, b',', false) => State::BeforeValue,
            (State::AfterValue, b',', true) => {
                visitor.comma(at);
                State::BeforeKey
            }
            (state, b' ' | b'\n' | b'\r' | b'\t', _) => state,
            (State::Opened | State::AfterValue, b'}', true) | (State::Opened | State::AfterValue, b']', false) => {
                visitor.close(at);
                self.objects >>= 1;
                self.depth -= 1;
                if self.depth == 0 { State::Whole } else { State::AfterValue }
            }
            (State::Start, b'{', _) | (State::BeforeValue, ..) | (State::Opened, _, false) => {
                self.begin_value(byte, visitor)
            }
            _ => State::Faulty,
        };
        if self.state == State::Faulty {
            visitor.fault(at);
        }
    }

    fn begin_value(&mut self, byte: u8, visitor: &mut impl Visitor) -> State {
        let kind = match byte {
            b'"' => Kind::String,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'0'..=b'9' | b'-' | b't' | b'f' | b'n' => Kind::Scalar,
            _ => return State::Faulty,
        };
        self.wanted = visitor.value_begins(kind);
        match kind {
            Kind::String => State::InString,
            Kind::Scalar => State::InScalar,
            _ if self.wanted => {
                self.objects = self.objects << 1 | u32::from(kind == Kind::Object);
                self.depth += 1;
                State::Opened
            }
            _ => {
                self.skipped_depth = 1;
                State::Skipping
            }
        }
    }

    fn end_token(&mut self, tail: &[u8], end: Offset, visitor: &mut impl Visitor) {
        let token = if !self.wanted {
            &[]
        } else if self.partial.is_empty() {
            tail
        } else {
            self.keep(tail);
            &self.partial[..]
        };
        if self.state == State::InKey {
            visitor.key(token);
            self.state = State::BeforeColon;
        } else {
            visitor.value(token, end);
            self.state = State::AfterValue;
        }
        self.partial.clear();
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = MAX_TOKEN + 1 - self.partial.len();
        self.partial.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    /// The index after the bracket that closes the skipped container, if this chunk has it.
    fn container_end(&mut self, chunk: &[u8], mut at: usize) -> Option<usize> {
        if self.state == State::SkippingString {
            at = string_end(chunk, at, &mut self.escaped)?;
        }
        while let Some(&byte) = chunk.get(at) {
            at += 1;
            match byte {
                b'"' => {
                    self.state = State::SkippingString;
                    at = string_end(chunk, at, &mut self.escaped)?;
                }
                b'{' | b'[' => self.skipped_depth += 1,
                b'}' | b']' if self.skipped_depth == 1 => return Some(at),
                b'}' | b']' => self.skipped_depth -= 1,
                _ => {}
            }
        }
        self.state = State::Skipping;
        None
    }
}

fn in_scalar(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-')
}
