//! The links and warnings that the gateway writes into a reply.

use super::{Edits, Shape, value};

/// Firecrawl refuses a higher `maxPages`.
const MAX_PDF_PAGES: u64 = 10_000;

/// The JSON to write for an upstream `url` or `next`, or `None` to leave the member out.
pub fn job_link(shape: Shape, edits: &Edits, token: &[u8], page_is_empty: bool) -> Option<Vec<u8>> {
    if token == b"null" {
        return Some(token.to_vec());
    }
    let link = edits.link.as_ref()?;
    if shape == Shape::JobStart {
        return serde_json::to_vec(link).ok();
    }
    let upstream = value::text(token)?;
    let query = upstream.find('?').map_or("", |at| &upstream[at..]);
    // Firecrawl offers the same `next` for ever on a job that did not complete, and some clients would follow it.
    if page_is_empty && skip_in(query).unwrap_or(0) <= edits.skip {
        return None;
    }
    serde_json::to_vec(&format!("{link}{query}")).ok()
}

fn skip_in(query: &str) -> Option<u64> {
    query.split(['?', '&']).find_map(|pair| pair.strip_prefix("skip=")?.parse().ok())
}

/// The notice for a document that the gateway's own cap cut short.
pub fn pdf_notice(edits: &Edits, pages_read: Option<u64>, pages_in_file: Option<u64>) -> Option<String> {
    let (read, all) = (pages_read?, pages_in_file?);
    (edits.filled_pdf_pages == Some(read) && all > read).then(|| {
        format!(
            "firegate read only the first {read} of {all} pages to fit this key's budget. \
             To get more, set maxPages yourself: parsers: [{{type: 'pdf', maxPages: {}}}].",
            all.min(MAX_PDF_PAGES)
        )
    })
}

/// Whether a reply may get a notice at its top level.
pub fn may_have_notice(shape: Shape, edits: &Edits) -> bool {
    match shape {
        Shape::Pages => edits.filled_limit.is_some() || edits.skipped_sitemap,
        Shape::Map | Shape::Search => edits.filled_limit.is_some(),
        _ => false,
    }
}

/// The notice for a whole reply. `found` is the figure that the request's `limit` bounds.
pub fn reply_notice(shape: Shape, edits: &Edits, found: Option<u64>) -> Option<String> {
    let limit = edits.filled_limit.filter(|&limit| found >= Some(limit)).map(|limit| {
        format!(
            "firegate set limit to {limit} to fit this key's budget, and it was reached. \
             To get more, set limit yourself."
        )
    });
    let sitemap = (shape == Shape::Pages && edits.skipped_sitemap)
        .then_some("firegate skipped the sitemap to fit this key's budget. To use it, set sitemap yourself.");
    match (limit, sitemap) {
        (Some(limit), Some(sitemap)) => Some(format!("{limit} {sitemap}")),
        (limit, sitemap) => limit.or(sitemap.map(String::from)),
    }
}

/// A JSON string of the upstream's warning, if that is one, then the notice. Notices hold nothing that needs escaping.
pub fn join(token: &[u8], notice: &str) -> Vec<u8> {
    match token {
        [b'"', text @ .., b'"'] if !text.is_empty() => [b"\"", text, b" ", notice.as_bytes(), b"\""].concat(),
        _ => format!("\"{notice}\"").into_bytes(),
    }
}
