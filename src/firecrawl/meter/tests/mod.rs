//! Replies run through the whole meter, in every chunking.

mod edits;
mod generated;
mod model;
mod readings;

use bytes::Bytes;

use super::{Edits, Meter, Reading, Shape, lexer::MAX_TOKEN};

const LINK: &str = "https://gate.example/v2/crawl/j";

const SHAPES: [Shape; 8] = [
    Shape::Document,
    Shape::Search,
    Shape::Map,
    Shape::Results,
    Shape::JobStart,
    Shape::Pages,
    Shape::Task,
    Shape::Opaque,
];

/// Also checks, after each chunk, that what the meter holds is bounded.
fn run<'a>(shape: Shape, edits: &Edits, chunks: impl IntoIterator<Item = &'a [u8]>) -> (Reading, Vec<u8>) {
    let mut meter = Meter::new(shape, edits.clone());
    let mut out = Vec::new();
    let mut largest = 0;
    for chunk in chunks {
        largest = largest.max(chunk.len());
        meter.push(Bytes::copy_from_slice(chunk), &mut out);
        assert!(meter.lexer.offset() - meter.splice.front <= (2 * MAX_TOKEN + largest) as u64);
        assert!(meter.lexer.partial.len() <= MAX_TOKEN + 1);
    }
    let reading = meter.finish(&mut out);
    assert!(!out.iter().any(Bytes::is_empty), "an empty chunk can end a body early");
    (reading, out.concat())
}

/// Meters a reply in one chunk, and checks that every other chunking gives the same.
fn meter(shape: Shape, edits: &Edits, reply: impl AsRef<[u8]>) -> (Reading, String) {
    let reply = reply.as_ref();
    let expected = run(shape, edits, [reply]);
    assert_eq!(run(shape, edits, reply.chunks(1)), expected);
    for at in (0..reply.len()).step_by(1 + reply.len() / 1000 * 100) {
        assert_eq!(run(shape, edits, [&reply[..at], &reply[at..]]), expected, "split at {at}");
    }
    (expected.0, String::from_utf8_lossy(&expected.1).into_owned())
}

fn linked() -> Edits {
    Edits { link: Some(LINK.into()), ..Edits::default() }
}
