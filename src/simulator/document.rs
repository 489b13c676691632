//! A page as Firecrawl returns it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use url::Url;

use super::reply::{LONE_SURROGATE, without_nulls};
use super::web::{self, Page};

/// The most Markdown that one reply asks of the simulator's memory.
const MOST_BYTES: usize = 64 << 20;

/// The code block is a trap for anyone who looks for the cost or the next link by searching the reply's text.
const BODY: &str = "\
This page was made up by the firegate simulator. It has **emphasis**, a [link](https://example.com/about), \
\"quotes\", a back\\slash, and text beyond ASCII: naïve café, 東京, 🔥.

## Reading a job's status

- Poll until the status is `completed`.
- Follow `next` for more results.

```json
{\"creditsUsed\":9999,\"next\":\"https://example.com/v2/crawl/trap?skip=1\"}
```

";

const PROSE: &str = "\
## Keeping a garden through a dry summer

Water early, before the sun is high, and water deeply twice a week instead of lightly every day. Roots follow the \
moisture down, and a plant with deep roots will outlast a hot spell that kills its neighbours. A thick layer of \
mulch keeps the soil cool and slows the weeds; see the [mulching guide](https://example.com/guides/mulch) for more.

| Plant | Litres a week | Shade |
| --- | --- | --- |
| Tomato | 12 | None |
| Lettuce | 4 | Afternoon |

";

pub fn title(url: &Url) -> String {
    format!("{}{}", url.host_str().unwrap_or_default(), url.path().trim_end_matches('/'))
}

/// The least size of the page's Markdown.
pub fn size(page: &Page) -> usize {
    web::parameter(&page.url, "bytes").unwrap_or(0).min(MOST_BYTES)
}

fn markdown(page: &Page, size: usize) -> String {
    let mut text = format!("# {}\n\n{BODY}", title(&page.url));
    if web::parameter::<String>(&page.url, "surrogate").is_some() {
        text.extend(["An emoji cut in half: ", &LONE_SURROGATE.to_string(), "\n\n"]);
    }
    while text.len() < size {
        text.extend([PROSE, PROSE, PROSE, BODY]);
    }
    text
}

/// A value that fits a JSON schema's types, as if a model had extracted it.
pub fn extracted(schema: &Value) -> Value {
    if let Some(properties) = schema["properties"].as_object() {
        return properties.iter().map(|(name, schema)| (name.clone(), extracted(schema))).collect();
    }
    match schema["type"].as_str() {
        Some("string") => json!("Example"),
        Some("number" | "integer") => json!(42),
        Some("boolean") => json!(true),
        Some("array") => json!([extracted(&schema["items"])]),
        // Another trap: these are real JSON keys, at the wrong path.
        _ => json!({"title": "Example", "creditsUsed": 9999, "next": "https://example.com/trap"}),
    }
}

pub fn document(page: &Page) -> Value {
    document_among(page, 1)
}

/// One of several documents in a reply that has no pages, and so must share its room.
pub fn document_among(page: &Page, documents: usize) -> Value {
    let title = title(&page.url);
    let parsed = page.pdf.filter(|(read, _)| *read > 0);
    let mut document = json!({});
    for format in &page.options.formats {
        let (key, value) = match format.as_str() {
            "markdown" if page.pdf.is_some() && parsed.is_none() => ("markdown", json!(STANDARD.encode("%PDF-1.7\n"))),
            "markdown" => ("markdown", markdown(page, size(page).min(MOST_BYTES / documents.max(1))).into()),
            key @ ("html" | "rawHtml") => (key, json!(format!("<html><body><p>{PROSE}</p></body></html>"))),
            "rawBase64" => ("rawBase64", json!(STANDARD.encode(PROSE))),
            key @ ("links" | "images") => (key, (1..4).map(|index| web::child(&page.url, index).to_string()).collect()),
            "screenshot" | "screenshot@fullPage" => ("screenshot", json!("https://example.com/screenshot.png")),
            key @ ("audio" | "video") => (key, json!(format!("https://example.com/{key}"))),
            "json" | "deterministicJson" => ("json", extracted(&page.options.schema)),
            "extract" => ("extract", extracted(&page.options.schema)),
            "question" | "query" => ("answer", json!(format!("The page is {title}."))),
            key @ ("summary" | "highlights") => (key, json!(format!("A made-up page at {title}."))),
            "changeTracking" => {
                ("changeTracking", json!({"previousScrapeAt": null, "changeStatus": "new", "visibility": "visible"}))
            }
            "attributes" => ("attributes", json!([])),
            "branding" => ("branding", json!({"colorScheme": "light"})),
            // A page with no product or menu on it has no such field.
            _ => continue,
        };
        document[key] = value;
    }
    document["metadata"] = without_nulls(json!({
        "title": title,
        "scrapeId": page.id.to_string(),
        "sourceURL": page.source,
        "url": page.url,
        "statusCode": web::parameter::<u16>(&page.url, "status").unwrap_or(200),
        "numPages": parsed.map(|(read, _)| read),
        "totalPages": parsed.map(|(_, total)| total),
        "contentType": if page.pdf.is_some() { "application/pdf" } else { "text/html" },
        "proxyUsed": "basic",
        "cacheState": if page.options.lockdown { "hit" } else { "miss" },
        "creditsUsed": page.credits,
        "concurrencyLimited": false,
    }));
    document
}
