//! Reads a reply as it streams past: what it cost, which job it names, and the few edits that the caller needs.
//!
//! `lexer` finds the members, `paths` says which of them matter, `reader` takes them down, and `editor` and `splice`
//! cut and insert around slices of the input.

mod editor;
mod lexer;
mod paths;
mod reader;
mod rewrite;
mod splice;
mod string;
#[cfg(test)]
mod tests;
mod value;

use bytes::Bytes;

use crate::credits::Credits;
use lexer::Lexer;
use reader::Reader;
use splice::Splice;

/// Where a reply keeps its figures. `success` and `code` are read from every shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Scrape, parse and a scrape read back: one document under `data`.
    Document,
    /// Documents under `data.web`, `data.news` and `data.images`; in v1, `data` is the array.
    Search,
    /// `links`.
    Map,
    /// Developer search: `results`, or else `data`.
    Results,
    /// `id`, `threadId`, and a `url` to rewrite.
    JobStart,
    /// Crawl and batch status: totals, documents under `data`, and a `next` to rewrite.
    Pages,
    /// The status of any other job, or a closed session. Its `data` is user-shaped and never entered.
    Task,
    Opaque,
}

/// What to change on the way.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// The gateway's absolute URL of this job, with no query. Without one, `url` and `next` are dropped: a client
    /// that followed them would send its key to Firecrawl.
    pub link: Option<String>,
    /// The request's own `?skip=`.
    pub skip: u64,
    /// The PDF cap, if the gateway chose it.
    pub filled_pdf_pages: Option<u64>,
    /// The `limit`, if the gateway chose it.
    pub filled_limit: Option<u64>,
    pub skipped_sitemap: bool,
}

/// What a reply said. A member that is absent, of the wrong type or out of range is `None`, never zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The reply was one complete object. Otherwise the other fields hold what came before the fault.
    pub whole: bool,
    pub success: Option<bool>,
    pub code: Option<String>,
    /// A fraction is rounded up.
    pub credits: Option<Credits>,
    pub id: Option<String>,
    pub thread_id: Option<String>,
    pub status: Option<String>,
    pub completed: Option<u64>,
    pub total: Option<u64>,
    /// The links, results or documents in this reply.
    pub items: Option<u64>,
    /// Every link of a map is a post of a media profile, so each is billed.
    pub media: bool,
    /// The status that the scraped site answered with.
    pub target_status: Option<u64>,
}

/// Meters one reply in constant memory. It never fails: from the first byte that is not JSON, all passes unchanged.
pub struct Meter {
    lexer: Lexer,
    reader: Reader,
    splice: Splice,
}

impl Meter {
    pub fn new(shape: Shape, edits: Edits) -> Self {
        Self { lexer: Lexer::default(), reader: Reader::new(shape, edits), splice: Splice::default() }
    }

    /// Appends to `out` what may be sent on. A chunk that ends in a member which may yet be edited waits for the next.
    pub fn push(&mut self, chunk: Bytes, out: &mut Vec<Bytes>) {
        if chunk.is_empty() {
            return;
        }
        self.lexer.feed(&chunk, &mut self.reader);
        let editor = &mut self.reader.editor;
        let settled = editor.settled(self.lexer.offset());
        self.splice.push(chunk, &mut editor.changes, settled, out);
    }

    /// Call once, when the reply has ended or broken off.
    pub fn finish(&mut self, out: &mut Vec<Bytes>) -> Reading {
        self.splice.advance(self.lexer.offset(), out);
        Reading { whole: self.lexer.is_whole(), ..self.reader.take_reading() }
    }
}
