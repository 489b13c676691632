//! Writing the chosen limits into the request.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::json::Object;
use super::{Fit, Order};
use crate::firecrawl::{Endpoint, Version};

impl Order {
    /// A fresh serialisation of what was priced, so that no odd spelling can mean something else to Firecrawl.
    pub fn body(&self, fit: &Fit) -> Vec<u8> {
        let mut edits: Vec<_> = self.limit_fields(fit).map(|(key, value)| (key, Edit::Owned(value))).collect();
        if self.endpoint == Endpoint::Interact {
            // A session that lapses is billed with no reply, and a later call might open another under the same id.
            edits.push(("activityTtl", Edit::Owned(fit.written_limit.into())));
        }
        if let Some(pages) = fit.filled_pdf_pages {
            edits.push(if matches!(self.endpoint, Endpoint::Crawl | Endpoint::Search) {
                let base = self.body.get("scrapeOptions").and_then(Value::as_object);
                ("scrapeOptions", Edit::Object(Overlay { base, edits: vec![self.capped_parsers(base, pages)] }))
            } else {
                self.capped_parsers(Some(&self.body), pages)
            });
        }
        if self.tariff(fit).adds_fence() {
            edits.extend(self.notes.fence.iter().map(|(key, value)| (*key, Edit::Borrowed(value))));
        }
        let mut bytes = Vec::with_capacity(512);
        serde_json::to_writer(&mut bytes, &Overlay { base: Some(&self.body), edits }).expect("JSON values serialise");
        bytes
    }

    /// The value of `x-firegate-limits`: each way in which the gateway narrowed the request.
    pub fn limits_header(&self, fit: &Fit) -> Option<String> {
        let mut parts: Vec<String> = fit.filled_pdf_pages.iter().map(|pages| format!("maxPages={pages}")).collect();
        // Spelling out the caller's own figure, or Firecrawl's default, narrows nothing.
        let narrows_limit = match self.endpoint {
            Endpoint::Agent | Endpoint::Browser | Endpoint::Interact => fit.written_limit != self.plan.limit,
            _ => fit.filled_limit.is_some(),
        };
        for (key, value) in self.limit_fields(fit) {
            if narrows_limit || key != self.plan.work.limit_field() {
                parts.push(value.as_str().map_or_else(|| format!("{key}={value}"), |text| format!("{key}={text}")));
            }
        }
        if self.tariff(fit).adds_fence() {
            parts.push("excludePaths=premium-hosts".into());
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    fn limit_fields(&self, fit: &Fit) -> impl Iterator<Item = (&'static str, Value)> {
        let limit = fit.written_limit.map(|limit| (self.plan.work.limit_field(), limit.into()));
        let concurrency = fit.filled_concurrency.map(|concurrency| ("maxConcurrency", concurrency.into()));
        let sitemap = fit.skipped_sitemap.then(|| match self.version {
            Version::V1 => ("ignoreSitemap", true.into()),
            Version::V2 => ("sitemap", "skip".into()),
        });
        [limit, concurrency, sitemap].into_iter().flatten()
    }

    fn capped_parsers<'a>(&self, options: Option<&'a Object>, pages: u64) -> (&'static str, Edit<'a>) {
        let cap = |base, mut edits: Vec<_>| {
            edits.push(("maxPages", Edit::Owned(pages.into())));
            Edit::Object(Overlay { base, edits })
        };
        let parsers = match options.and_then(|options| options.get("parsers")?.as_array()) {
            Some(parsers) => {
                let edit = |parser: &'a Value| match parser["type"].as_str() {
                    Some("pdf") => cap(parser.as_object(), Vec::new()),
                    _ => Edit::Borrowed(parser),
                };
                parsers.iter().map(edit).collect()
            }
            None => {
                let mut parsers = vec![cap(None, vec![("type", Edit::Owned(json!("pdf")))])];
                parsers.extend(self.prices.image_parser.then(|| Edit::Owned(json!("image"))));
                parsers
            }
        };
        ("parsers", Edit::List(parsers))
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Edit<'a> {
    Owned(Value),
    Borrowed(&'a Value),
    List(Vec<Edit<'a>>),
    Object(Overlay<'a>),
}

/// An object with some fields replaced where they stand and others added at the end, written without copying it.
struct Overlay<'a> {
    base: Option<&'a Object>,
    edits: Vec<(&'static str, Edit<'a>)>,
}

impl Serialize for Overlay<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for (key, value) in self.base.into_iter().flatten() {
            match self.edits.iter().find(|(edited, _)| edited == key) {
                Some((_, edit)) => object.serialize_entry(key, edit)?,
                None => object.serialize_entry(key, value)?,
            }
        }
        for (key, edit) in &self.edits {
            if !self.base.is_some_and(|base| base.contains_key(*key)) {
                object.serialize_entry(key, edit)?;
            }
        }
        object.end()
    }
}
