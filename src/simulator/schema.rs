//! Firecrawl's strict request validation: an unknown key, a quoted number or a `null` is an error.

use serde_json::Value;

use super::price::{entry, list, named};
use super::route::Route;
use super::web;

/// Field names apart by spaces, and their type. A name that ends in `!` is required.
type Fields = &'static [(&'static str, Type)];

enum Type {
    Any,
    Bool,
    Text,
    Url,
    Number(f64, f64),
    Integer(f64, f64),
    /// One of these words.
    Word(&'static str),
    List(&'static Type),
    Strict(&'static [Fields]),
    /// An object whose unknown keys are dropped.
    Loose(Fields),
    /// A name, or an object with that name as its `type`.
    Tagged(Fields),
    Either(&'static Type, &'static Type),
}

use Type::*;

const MAX: f64 = f64::MAX;
const OBJECT: Type = Loose(&[]);
const TEXTS: Type = List(&Text);
const TAG: Fields = &[("type", Text)];
const CLIENT: Fields = &[("origin", Text), ("integration", Any), ("auditMetadata", OBJECT)];
const ZDR: Fields = &[("zeroDataRetention", Bool)];
const TOOLS: Fields = &[("domainTools", Bool), ("toolDetail", Text)];
const PROMPTED: Fields = &[("prompt", Text), ("schema", Any)];
const THREAT: Fields = &[(
    "threatProtection",
    Strict(&[&[
        ("mode", Word("off normal zscaler manual-only")),
        ("riskScoreThreshold", Number(0., 100.)),
        ("blacklist whitelist blockedTlds", TEXTS),
        ("failurePolicy", Word("open closed")),
    ]]),
)];

const FORMAT: Type = Tagged(&[
    ("markdown html rawHtml rawBase64 links images summary branding product menu audio video", Strict(&[TAG])),
    ("screenshot", OBJECT),
    ("attributes", Strict(&[TAG, &[("selectors!", List(&OBJECT))]])),
    ("json", Strict(&[TAG, PROMPTED, &[("checkPromptInjection", Bool)]])),
    ("deterministicJson", Strict(&[TAG, PROMPTED])),
    ("question", Strict(&[TAG, &[("question!", Text)]])),
    ("query", Strict(&[TAG, &[("prompt! mode", Text)]])),
    ("highlights", Strict(&[TAG, &[("query!", Text)]])),
    ("changeTracking", Strict(&[TAG, PROMPTED, &[("modes", List(&Word("git-diff json"))), ("tag", Any)]])),
]);
const PDF: Fields = &[
    ("maxPages", Integer(1., 10_000.)),
    ("mode", Word("fast auto ocr")),
    ("pages pageMarkdown blocks pageMarkers", Bool),
];
const PAGE: Fields = &[
    ("onlyMainContent onlyCleanContent mobile skipTlsVerification removeBase64Images", Bool),
    ("fastMode blockAds storeInCache", Bool),
    ("includeTags excludeTags", TEXTS),
    ("headers location auditMetadata", OBJECT),
    ("timeout", Integer(1000., MAX)),
    ("waitFor", Integer(0., 60_000.)),
    ("maxAge", Integer(0., MAX)),
    ("proxy", Word("basic stealth enhanced auto")),
    (
        "actions",
        List(&Loose(&[("type!", Word("wait click write press scroll screenshot scrape executeJavascript pdf"))])),
    ),
];
const PAGE_V2: Fields = &[
    ("formats", List(&FORMAT)),
    ("parsers", List(&Tagged(&[("pdf", Strict(&[TAG, PDF])), ("image", Strict(&[TAG]))]))),
    ("lockdown checkPromptInjection", Bool),
    ("redactPII", Either(&Bool, &Strict(&[&[("mode replaceStyle", Text), ("entities", TEXTS)]]))),
    ("minAge", Integer(0., MAX)),
    ("profile", Loose(&[("name!", Text), ("saveChanges", Bool)])),
];
const PAGE_V1: Fields = &[
    (
        "formats",
        List(&Word(
            "markdown html rawHtml links screenshot screenshot@fullPage extract json summary changeTracking branding",
        )),
    ),
    ("jsonOptions extract geolocation", OBJECT),
    ("changeTrackingOptions", Strict(&[PROMPTED, &[("modes", List(&Word("git-diff json"))), ("tag", Any)]])),
    ("parsePDF", Bool),
];
const NESTED_V2: Fields = &[("scrapeOptions", Strict(&[PAGE, PAGE_V2, THREAT, TOOLS]))];
const NESTED_V1: Fields = &[("scrapeOptions", Strict(&[PAGE, PAGE_V1, THREAT]))];
const URL: Fields = &[("url!", Url)];
const WEBHOOK: Fields =
    &[("webhook", Either(&Text, &Strict(&[&[("url!", Text), ("headers metadata", OBJECT), ("events", TEXTS)]])))];
const JOB: Fields = &[("maxConcurrency", Integer(1., MAX)), ("zeroDataRetention", Bool)];
const BATCH: Fields = &[("urls!", TEXTS), ("appendToId", Text), ("ignoreInvalidURLs", Bool)];
const SCOPE: Fields = &[
    ("includePaths excludePaths", TEXTS),
    ("crawlEntireDomain allowExternalLinks allowSubdomains ignoreRobotsTxt regexOnFullURL", Bool),
    ("deduplicateSimilarURLs ignoreQueryParameters", Bool),
    ("maxDiscoveryDepth", Number(-MAX, MAX)),
    ("robotsUserAgent", Text),
    ("delay", Number(0., 60.)),
];
const SCOPE_V2: Fields = &[("sitemap", Word("include skip only"))];
const SCOPE_V1: Fields = &[("ignoreSitemap allowBackwardLinks", Bool), ("maxDepth", Number(-MAX, MAX))];
const CRAWL: Fields = &[("url!", Url), ("limit", Number(-MAX, MAX))];
const MAP: Fields = &[
    ("url!", Url),
    ("limit", Number(1., 100_000.)),
    ("search", Text),
    ("includeSubdomains ignoreCache filterByPath useIndex", Bool),
    ("timeout", Number(1., MAX)),
    ("location headers", OBJECT),
];
const SEARCH: Fields = &[
    ("query! tbs filter lang country location", Text),
    ("limit", Integer(1., 100.)),
    ("timeout", Integer(1., MAX)),
    ("ignoreInvalidURLs", Bool),
];
const SEARCH_V2: Fields = &[
    ("sources", List(&Tagged(&[("web news images alexandria", OBJECT)]))),
    ("categories", List(&Either(&Text, &OBJECT))),
    ("enterprise", List(&Word("default anon zdr"))),
    ("includeDomains excludeDomains", TEXTS),
    ("safe highlights asyncScraping", Bool),
];
const AGENT: Fields = &[
    ("prompt! model effort mode threadId", Text),
    ("urls", List(&Url)),
    ("schema exchange location", Any),
    ("maxCredits", Number(-MAX, MAX)),
    ("strictConstrainToURLs", Bool),
];
const EXTRACT: Fields = &[
    ("urls", TEXTS),
    ("systemPrompt", Text),
    ("agent", OBJECT),
    ("limit timeout", Integer(1., MAX)),
    ("enableWebSearch ignoreSitemap includeSubdomains allowExternalLinks showSources ignoreInvalidURLs urlTrace", Bool),
];
const CODE: Fields = &[("code prompt", Text), ("language", Word("python node bash")), ("timeout", Integer(1., 300.))];

fn schema(route: Route, v1: bool, body: &Value) -> Type {
    match (route, v1) {
        (Route::Scrape, false) if body.get("alexandria").is_some() => {
            Loose(&[("alexandria", Either(&List(&OBJECT), &OBJECT))])
        }
        (Route::Scrape, false) => Strict(&[CLIENT, URL, ZDR, PAGE, PAGE_V2, THREAT, TOOLS]),
        (Route::Scrape, true) => Strict(&[CLIENT, URL, ZDR, PAGE, PAGE_V1, THREAT, &[("agent", OBJECT)]]),
        (Route::Parse, _) => Strict(&[CLIENT, ZDR, PAGE, PAGE_V2, THREAT]),
        (Route::Batch, false) => Strict(&[CLIENT, BATCH, JOB, WEBHOOK, PAGE, PAGE_V2, THREAT, TOOLS]),
        (Route::Batch, true) => Strict(&[CLIENT, BATCH, JOB, WEBHOOK, PAGE, PAGE_V1, THREAT]),
        (Route::Crawl, false) => {
            Strict(&[CLIENT, CRAWL, JOB, WEBHOOK, SCOPE, SCOPE_V2, NESTED_V2, &[("prompt", Text)]])
        }
        (Route::Crawl, true) => Strict(&[CLIENT, CRAWL, JOB, WEBHOOK, SCOPE, SCOPE_V1, NESTED_V1]),
        (Route::Map, false) => Strict(&[CLIENT, MAP, SCOPE, SCOPE_V2, THREAT]),
        (Route::Map, true) => Strict(&[CLIENT, MAP, SCOPE, SCOPE_V1, THREAT, &[("sitemapOnly", Bool)]]),
        (Route::Search, false) => Strict(&[CLIENT, SEARCH, SEARCH_V2, NESTED_V2, THREAT, TOOLS]),
        (Route::Search, true) => Strict(&[CLIENT, SEARCH, NESTED_V1, THREAT]),
        (Route::Agent, _) => Strict(&[CLIENT, AGENT, WEBHOOK, THREAT, ZDR]),
        (Route::Extract, false) => Strict(&[CLIENT, EXTRACT, PROMPTED, NESTED_V2, THREAT]),
        (Route::Extract, true) => Strict(&[CLIENT, EXTRACT, PROMPTED, NESTED_V1, THREAT]),
        (Route::DeepResearch, _) => Loose(&[("query!", Text), ("maxUrls", Number(1., 1000.))]),
        (Route::LlmsTxt, _) => Loose(&[("url!", Url), ("maxUrls", Number(1., 5000.))]),
        (Route::DeveloperSearch, _) => Loose(&[("query!", Text), ("k", Integer(1., 100.))]),
        (Route::Browser, _) => Loose(&[("ttl", Number(30., 3600.)), ("activityTtl", Number(10., 3600.))]),
        (Route::Execute | Route::Interact, _) => Loose(CODE),
        (Route::ParamsPreview, _) => Loose(&[("url!", Url), ("prompt!", Text)]),
        (Route::Feedback, _) => Loose(&[("rating!", Word("good partial bad")), ("jobId endpoint", Text)]),
        _ => Any,
    }
}

/// What is wrong with the body, if anything.
pub fn validate(route: Route, v1: bool, body: &Value) -> Result<(), String> {
    schema(route, v1, body).check(body, "body")?;
    let page = body.get("scrapeOptions").unwrap_or(body);
    let has = |format| named(&page["formats"], format);
    let formats = list(&page["formats"]);
    let only = |allowed| formats.iter().all(|format| is_among(entry(format), allowed));
    let rule = match route {
        _ if has("json") && has("deterministicJson") => "json and deterministicJson exclude each other",
        _ if has("changeTracking") && !has("markdown") => "changeTracking needs the markdown format",
        _ if has("rawBase64") && formats.len() > 1 => "rawBase64 must be the only format",
        _ if list(&page["actions"]).len() > 50 => "at most 50 actions are allowed",
        _ if page["waitFor"].as_f64().zip(page["timeout"].as_f64()).is_some_and(|(wait, all)| wait * 2. > all) => {
            "waitFor must not exceed half of timeout"
        }
        _ if v1 && has("json") && page["jsonOptions"].is_null() => "the json format needs jsonOptions",
        _ if v1 && has("extract") && page["extract"].is_null() => "the extract format needs extract",
        Route::Search if !v1 && !only(SEARCH_FORMATS) => "search does not take this format",
        Route::Parse if ["screenshot", "branding", "changeTracking", "rawBase64"].into_iter().any(has) => {
            "parse does not take this format"
        }
        Route::Parse
            if !list(&body["actions"]).is_empty()
                || body["waitFor"].as_f64() > Some(0.)
                || !body["location"].is_null()
                || body["mobile"] == true =>
        {
            "parse does not take actions, waitFor, location or mobile"
        }
        Route::Batch => match web::batch_urls(body) {
            (valid, _) if valid.is_empty() => "at least one valid URL is needed",
            (_, invalid) if !invalid.is_empty() && body["ignoreInvalidURLs"] != true => "urls holds an invalid URL",
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    Err(rule.into())
}

const SEARCH_FORMATS: &str =
    "markdown html rawHtml links images summary product menu screenshot json question query highlights";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.trim_end_matches('!') == word)
}

impl Type {
    fn check(&self, value: &Value, path: &str) -> Result<(), String> {
        let fits = match (self, value) {
            (Any, _) | (Bool, Value::Bool(_)) | (Text, Value::String(_)) => true,
            (Url, Value::String(text)) => web::parse(text).is_some(),
            (Word(words), Value::String(word)) => is_among(word, words),
            (Number(low, high), _) => value.as_f64().is_some_and(|n| (*low..=*high).contains(&n)),
            (Integer(low, high), _) => value.as_f64().is_some_and(|n| n.fract() == 0. && (*low..=*high).contains(&n)),
            (List(item), Value::Array(items)) => return items.iter().try_for_each(|value| item.check(value, path)),
            (Strict(groups), Value::Object(object)) => {
                let known = |key: &str| groups.iter().copied().flatten().any(|(names, _)| is_among(key, names));
                if let Some(key) = object.keys().find(|key| !known(key)) {
                    return Err(format!("Unrecognized key in {path}: {key:?}"));
                }
                return groups.iter().try_for_each(|fields| Loose(fields).check(value, path));
            }
            (Loose(fields), Value::Object(object)) => {
                for (names, kind) in *fields {
                    for name in names.split(' ') {
                        let key = name.trim_end_matches('!');
                        match object.get(key) {
                            Some(value) => kind.check(value, &format!("{path}.{key}"))?,
                            None if key != name => return Err(format!("{path}.{key} is required")),
                            None => {}
                        }
                    }
                }
                true
            }
            (Tagged(variants), _) => match variants.iter().find(|(names, _)| is_among(entry(value), names)) {
                Some((_, kind)) if value.is_string() => return kind.check(&serde_json::json!({"type": value}), path),
                Some((_, kind)) => return kind.check(value, path),
                None => false,
            },
            (Either(first, second), _) => return first.check(value, path).or_else(|_| second.check(value, path)),
            _ => false,
        };
        if fits { Ok(()) } else { Err(format!("Invalid value for {path}")) }
    }
}
