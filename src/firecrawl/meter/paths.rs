//! Which members of a reply matter, by exact path. A page's text and meta tags may use the same names elsewhere.

use super::Shape;

/// A container that the meter has entered.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Outside,
    Reply,
    /// The `data` object of a v2 search.
    Sources,
    /// An array that is counted, with its index among the [`LISTS`] of a reply.
    List(u8),
    Document,
    Metadata,
    MapLink,
}

/// A search has a list for each source.
pub const LISTS: usize = 3;

/// Outside, reply, sources, list, document, metadata.
pub const MAX_DEPTH: usize = 6;

/// What a value means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Ignored,
    Success,
    Code,
    Credits,
    /// The cost under its other name: `creditsCost` or `creditsBilled`.
    OtherCredits,
    Id,
    ThreadId,
    Status,
    Completed,
    Total,
    TargetStatus,
    PagesRead,
    PagesInFile,
    Description,
    /// `url` or `next`.
    JobLink,
    Warning,
    Document,
    Metadata,
    SearchData,
    List(u8),
}

pub fn field(shape: Shape, place: Place, key: &[u8]) -> Field {
    match place {
        Place::Reply => match (key, shape) {
            (b"success", _) => Field::Success,
            (b"code", _) => Field::Code,
            (b"warning", _) => Field::Warning,
            (b"creditsUsed", Shape::Search | Shape::Pages | Shape::Task) => Field::Credits,
            (b"creditsBilled", Shape::Task) => Field::OtherCredits,
            (b"id", Shape::Search | Shape::Map | Shape::JobStart) => Field::Id,
            (b"threadId", Shape::JobStart | Shape::Task) => Field::ThreadId,
            (b"status", Shape::Pages | Shape::Task) => Field::Status,
            (b"completed", Shape::Pages) => Field::Completed,
            (b"total", Shape::Pages) => Field::Total,
            (b"url", Shape::JobStart) | (b"next", Shape::Pages) => Field::JobLink,
            (b"data", Shape::Document) => Field::Document,
            (b"data", Shape::Search) => Field::SearchData,
            (b"data", Shape::Pages) | (b"links", Shape::Map) | (b"results", Shape::Results) => Field::List(0),
            (b"data", Shape::Results) => Field::List(1),
            _ => Field::Ignored,
        },
        Place::Sources => match key {
            b"web" => Field::List(0),
            b"news" => Field::List(1),
            b"images" => Field::List(2),
            _ => Field::Ignored,
        },
        Place::Document => match (key, shape) {
            (b"metadata", _) => Field::Metadata,
            (b"warning", _) => Field::Warning,
            (b"creditsCost", Shape::Document) => Field::OtherCredits,
            _ => Field::Ignored,
        },
        Place::Metadata => match (key, shape) {
            (b"numPages", _) => Field::PagesRead,
            (b"totalPages", _) => Field::PagesInFile,
            (b"creditsUsed", Shape::Document) => Field::Credits,
            (b"scrapeId", Shape::Document) => Field::Id,
            (b"statusCode", Shape::Document) => Field::TargetStatus,
            _ => Field::Ignored,
        },
        Place::MapLink if key == b"description" => Field::Description,
        Place::MapLink | Place::List(_) | Place::Outside => Field::Ignored,
    }
}
