//! The routes that answer in one exchange.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::sleep;
use uuid::Uuid;

use super::Call;
use crate::simulator::document::{document, document_among, title};
use crate::simulator::price::{PREMIUM, PageOptions, count, list, text, timeout};
use crate::simulator::reply::{Answer, Refusal};
use crate::simulator::route::Route;
use crate::simulator::search::{Map, Search, results_fee};
use crate::simulator::web::{self, Page};

const MOST_FILE_BYTES: usize = 50 << 20;
const DESCRIPTION: &str = "A page made up by the firegate simulator.";

/// A file sent to parse.
pub struct Upload {
    pub name: String,
    /// The URL that behaves as the file should.
    url: String,
}

impl Upload {
    /// The `options` part and the file, in either order.
    pub async fn read(body: Bytes, boundary: String) -> anyhow::Result<(Value, Option<Self>)> {
        let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(body)]), boundary);
        let (mut options, mut upload) = (json!({}), None);
        while let Some(part) = parts.next_field().await? {
            match part.name() {
                Some("options") => options = serde_json::from_slice(&part.bytes().await?)?,
                Some("file") => {
                    let name = part.file_name().unwrap_or("upload").to_owned();
                    let file = part.bytes().await?;
                    anyhow::ensure!(file.len() <= MOST_FILE_BYTES, "The file is larger than 50 MB");
                    upload = Some(Self::new(name, &file));
                }
                _ => {}
            }
        }
        Ok((options, upload))
    }

    /// A word such as `?pages=40` near the start of the file acts as a URL's query would.
    fn new(name: String, file: &[u8]) -> Self {
        let mut url = web::parse("https://upload.example").expect("a valid URL");
        let unlabelled_pdf = file.starts_with(b"%PDF") && !name.to_ascii_lowercase().ends_with(".pdf");
        url.set_path(&format!("{name}{}", if unlabelled_pdf { ".pdf" } else { "" }));
        let start = String::from_utf8_lossy(&file[..file.len().min(1024)]);
        url.set_query(start.split_whitespace().find_map(|word| word.strip_prefix('?')));
        Self { name, url: url.into() }
    }
}

pub async fn scrape(call: &Call) -> Answer {
    if let Some(calls) = call.body.get("alexandria") {
        let calls = list(calls).len().max(1);
        let credits = (1 + PREMIUM) * calls as u64;
        call.settle(Uuid::now_v7(), credits, None);
        let results = vec![json!({"provider": "example", "capability": "lookup", "data": {}}); calls];
        return Ok(json!({"success": true, "data": {"alexandria": results, "creditsCost": credits}}));
    }
    let source = match call.target.route {
        Route::Parse => &call.upload.as_ref().ok_or_else(|| Refusal::invalid("The file part is missing"))?.url,
        _ => text(&call.body["url"]),
    };
    let (team, worst) = call.terms();
    let options = PageOptions::read(&call.body, call.body["zeroDataRetention"] == true, &team.surcharges);
    let page = Page::visit(source, &Arc::new(options), worst);
    wait(page.delay).await;
    call.settle(page.id, page.credits, Some(page.clone()));
    match page.failure {
        Some(failure) => Err(Refusal::coded(failure.status, failure.code, failure.message)),
        None => Ok(json!({"success": true, "data": document(&page)})),
    }
}

/// Even a sleep of nothing would wait for the timer's next millisecond.
async fn wait(delay: std::time::Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

pub fn read_back(call: &Call) -> Answer {
    let page = call.receipt(&call.target.id)?.filter(|page| page.failure.is_none()).ok_or_else(Refusal::not_found)?;
    Ok(json!({"success": true, "data": document(&page)}))
}

pub fn feedback(call: &Call) -> Answer {
    let id = if call.target.id.is_empty() { text(&call.body["jobId"]) } else { &call.target.id };
    call.receipt(id)?;
    Ok(json!({"success": true, "feedbackId": Uuid::now_v7().to_string(), "creditsRefunded": 0}))
}

pub async fn map(call: &Call) -> Answer {
    let (team, worst) = call.terms();
    let map = Map::read(&call.body, call.target.v1, &team.surcharges, worst);
    wait(call.delay().min(timeout(&call.body))).await;
    if call.delay() > timeout(&call.body)
        || web::parameter::<String>(&map.url, "fail").is_some_and(|fail| fail == "timeout")
    {
        return Err(Refusal::coded(408, "MAP_TIMEOUT", "Map timed out"));
    }
    let id = Uuid::now_v7();
    call.settle(id, map.credits, None);
    let post = json!({"date": "2026-01-01T00:00:00.000Z", "type": "video", "media": ["https://example.com/video"]});
    let description = if map.media { post.to_string() } else { DESCRIPTION.into() };
    let links = (0..map.links).map(|index| if index == 0 { map.url.clone() } else { web::child(&map.url, index) });
    let link = |url| match call.target.v1 {
        true => json!(url),
        false => json!({"url": url, "title": title(&url), "description": description}),
    };
    Ok(json!({"success": true, "id": id.to_string(), "links": links.map(link).collect::<Value>()}))
}

pub async fn search(call: &Call) -> Answer {
    let (team, worst) = call.terms();
    let mut search = Search::read(&call.body, call.target.v1, &team.surcharges);
    if call.body["limit"].is_number() {
        search.limit = search.limit.min(team.credits.max(0) as u64);
    }
    wait(call.delay()).await;
    let mut credits = search.fee(worst);
    let mut data = json!({});
    for (source, before) in search.sources.iter().zip((0..).step_by(100)) {
        let mut results = Vec::new();
        for position in 1..=search.limit {
            let (url, page) = search.result(before + position, worst);
            let (title, image) = (title(&url), "https://example.com/image.png");
            let mut result = match *source {
                "news" => {
                    json!({"title": title, "url": url, "snippet": DESCRIPTION, "date": "1 day ago", "position": position})
                }
                "images" => json!({
                    "title": title, "imageUrl": image, "imageWidth": 640, "imageHeight": 480, "url": url, "position": position,
                }),
                _ => json!({"url": url, "title": title, "description": DESCRIPTION, "position": position}),
            };
            credits += page.as_ref().map_or(0, |page| page.credits);
            match page {
                Some(page) if page.failure.is_none() => {
                    let mut document = document_among(&page, search.results() as usize);
                    for (key, value) in document.as_object_mut().into_iter().flatten() {
                        result[key] = value.take();
                    }
                }
                Some(_) if call.target.v1 => continue,
                _ => {}
            }
            results.push(result);
        }
        data[*source] = results.into();
    }
    let id = Uuid::now_v7();
    call.settle(id, credits, None);
    Ok(match call.target.v1 {
        true => json!({"success": true, "data": data["web"].take(), "id": id.to_string()}),
        false => json!({"success": true, "data": data, "creditsUsed": credits, "id": id.to_string()}),
    })
}

pub fn developer_search(call: &Call) -> Value {
    let results = count(&call.body["k"]).unwrap_or(10);
    call.settle(Uuid::now_v7(), results_fee(results, false), None);
    let result = |index| {
        let (id, url) = (format!("doc:{index}"), format!("https://example.com/docs/{index}"));
        json!({"id": id, "type": "doc", "url": url, "title": format!("Result {index}"), "passages": [{"text": DESCRIPTION}]})
    };
    json!({"success": true, "results": (1..=results).map(result).collect::<Value>()})
}

pub fn papers(call: &Call) -> Value {
    let paper = |id: &str| json!({"paperId": id, "primaryId": id, "ids": {}, "title": "A made-up paper", "abstract": DESCRIPTION, "score": 0.9});
    let id = call.target.id.as_str();
    match (id, call.target.last.as_str(), call.body.get("query")) {
        ("", ..) => json!({"success": true, "results": [paper("paper1"), paper("paper2")]}),
        (_, "similar", _) => json!({"success": true, "results": [paper("paper2")], "poolSize": 1, "truncated": false}),
        (_, _, None) => json!({"success": true, "paper": paper(id)}),
        (_, _, Some(query)) => json!({
            "success": true, "paper": paper(id), "paperId": id, "query": query,
            "passages": [{"text": DESCRIPTION, "score": 0.9}],
        }),
    }
}

pub fn parse_formats() -> Value {
    let formats = [("pdf", "application/pdf"), ("html", "text/html")].map(|(format, mime)| {
        json!({"format": format, "kind": "document", "extensions": [format!(".{format}")], "mimeTypes": [mime], "available": true})
    });
    json!({"success": true, "data": {"formats": formats}})
}
