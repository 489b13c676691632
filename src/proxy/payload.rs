//! The three forms in which a billed request carries its options, read from the caller and written afresh.

use bytes::{Bytes, BytesMut};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use pingora_proxy::Session;
use serde_json::{Map, Value};
use url::form_urlencoded;

use super::body::{BATCH_LIMIT, Body, Buffers, FILE_LIMIT, JSON_LIMIT, Share};
use super::caller::Caller;
use crate::budget::Refusal;
use crate::firecrawl::Endpoint;
use crate::pricing;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub enum Payload {
    Json,
    Query,
    /// The file's part, which is kept from one attempt to the next; the options follow it.
    Upload {
        boundary: String,
        form: Bytes,
        file_end: usize,
    },
}

pub struct Received {
    pub payload: Payload,
    pub options: Map<String, Value>,
    /// What tells this request from another.
    pub raw: Bytes,
    pub share: Share,
}

pub fn parse_json(text: &[u8]) -> Result<Map<String, Value>, Refusal> {
    pricing::parse_body(text).map_err(|invalid| Refusal::Invalid(invalid.0))
}

pub async fn receive(
    buffers: &Buffers,
    session: &mut Session,
    caller: &Caller,
    endpoint: Endpoint,
) -> Result<Received, Refusal> {
    if session.req_header().method == http::Method::GET {
        let raw = Bytes::copy_from_slice(session.req_header().uri.query().unwrap_or_default().as_bytes());
        return Ok(Received { payload: Payload::Query, options: parse_query(&raw), raw, share: Share::default() });
    }
    if endpoint == Endpoint::Parse {
        return receive_upload(buffers, session, caller).await;
    }
    let limit = if endpoint == Endpoint::BatchScrape { BATCH_LIMIT } else { JSON_LIMIT };
    let (raw, share) = buffers.read(session, caller, limit).await?;
    Ok(Received { payload: Payload::Json, options: parse_json(&raw)?, raw, share })
}

/// A name that repeats becomes a list, as it does for Firecrawl.
fn parse_query(query: &[u8]) -> Map<String, Value> {
    let mut options = Map::new();
    for (name, value) in form_urlencoded::parse(query) {
        match options.get_mut(&*name) {
            None => drop(options.insert(name.into(), value.into())),
            Some(Value::Array(values)) => values.push(value.into()),
            Some(first) => *first = Value::Array(vec![first.take(), value.into()]),
        }
    }
    options
}

async fn receive_upload(buffers: &Buffers, session: &mut Session, caller: &Caller) -> Result<Received, Refusal> {
    let invalid = |cause: &str| {
        Refusal::Invalid(format!("{cause}; send multipart/form-data with a part `file`, and optionally `options`"))
    };
    let content_type = session.get_header(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let theirs = multer::parse_boundary(content_type).map_err(|_| invalid("its Content-Type names no boundary"))?;
    let mut body = Body::open(buffers, session, caller, FILE_LIMIT + JSON_LIMIT, 1).await?;
    let boundary = crate::seal::random_token();
    let mut form = BytesMut::with_capacity(body.declared.unwrap_or(0) + 4096);
    let mut options = None;

    let chunks = futures_util::stream::try_unfold(&mut body, |body| async {
        // The parser reads ahead for as long as chunks are ready, which would buffer the file a second time.
        tokio::task::yield_now().await;
        Ok::<_, Refusal>(body.next().await?.map(|chunk| (chunk, body)))
    });
    let sizes = multer::SizeLimit::new().for_field("file", FILE_LIMIT as u64).for_field("options", JSON_LIMIT as u64);
    let rules = multer::Constraints::new().allowed_fields(vec!["file", "options"]).size_limit(sizes);
    let refuse = |error| match error {
        multer::Error::StreamReadFailed(cause) => cause.downcast().map_or(Refusal::Overloaded, |refusal| *refusal),
        multer::Error::FieldSizeExceeded { limit, .. } => Refusal::TooLarge { limit_bytes: limit as usize },
        other => invalid(&other.to_string()),
    };
    let mut parts = multer::Multipart::with_constraints(chunks, theirs, rules);
    while let Some(mut part) = parts.next_field().await.map_err(refuse)? {
        if part.name() == Some("options") && options.is_none() {
            options = Some(part.bytes().await.map_err(refuse)?);
        } else if part.name() == Some("file") && form.is_empty() {
            let name =
                part.file_name().unwrap_or("file").replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
            let kind = part.content_type().map_or("application/octet-stream", |kind| kind.essence_str());
            let disposition = format!("Content-Disposition: form-data; name=\"file\"; filename=\"{name}\"");
            form.extend_from_slice(format!("--{boundary}\r\n{disposition}\r\nContent-Type: {kind}\r\n\r\n").as_bytes());
            while let Some(chunk) = part.chunk().await.map_err(refuse)? {
                form.extend_from_slice(&chunk);
            }
        } else {
            return Err(invalid("a part comes twice"));
        }
    }
    drop(parts);
    while body.next().await?.is_some() {}
    if form.is_empty() {
        return Err(invalid("it has no file"));
    }
    let options = options.unwrap_or_default();
    // The same file again has the same size and ending; our own boundary at its start differs each time.
    let ending = &form[form.len().saturating_sub(4096).max(boundary.len() + 2)..];
    let raw = [&options[..], &form.len().to_be_bytes(), ending].concat().into();
    let payload = Payload::Upload { boundary, file_end: form.len(), form: form.freeze() };
    Ok(Received { payload, options: parse_json(&options)?, raw, share: body.share })
}

/// What is sent for one attempt.
#[derive(Default)]
pub struct Outgoing {
    pub query: Option<String>,
    pub content_type: Option<HeaderValue>,
    pub body: Bytes,
}

impl Outgoing {
    pub fn json(body: Vec<u8>) -> Self {
        Self { query: None, content_type: Some(JSON), body: body.into() }
    }
}

impl Payload {
    /// Wraps the options, as priced.
    pub fn write(&mut self, options: Vec<u8>) -> Outgoing {
        match self {
            Self::Json => Outgoing::json(options),
            Self::Query => {
                let mut query = form_urlencoded::Serializer::new(String::new());
                for (name, value) in serde_json::from_slice::<Map<_, _>>(&options).unwrap_or_default() {
                    for each in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                        query.append_pair(&name, &each.as_str().map_or_else(|| each.to_string(), Into::into));
                    }
                }
                Outgoing { query: Some(query.finish()), ..Outgoing::default() }
            }
            Self::Upload { boundary, form, file_end } => {
                // With the last attempt's body dropped, this takes the buffer back without a copy.
                let mut whole = BytesMut::from(std::mem::take(form));
                whole.truncate(*file_end);
                whole.extend_from_slice(
                    format!("\r\n--{boundary}\r\nContent-Disposition: form-data; name=\"options\"\r\n\r\n").as_bytes(),
                );
                whole.extend_from_slice(&options);
                whole.extend_from_slice(format!("\r\n--{boundary}--\r\n").as_bytes());
                *form = whole.freeze();
                let content_type = format!("multipart/form-data; boundary={boundary}").try_into().ok();
                Outgoing { query: None, content_type, body: form.clone() }
            }
        }
    }
}
