//! Reads bodies, queries and paths. A fault names its field and never repeats a value, which may be a secret.

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use serde::de::DeserializeOwned;

use super::failure::{Failure, Reply};
use crate::gateway::Gateway;

pub const MAX_BODY_BYTES: usize = 64 << 10;

/// A JSON object, whatever the `Content-Type`. An empty body is an empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Reply<Self> {
        let read = tokio::time::timeout(super::client_timeout(gateway), Bytes::from_request(request, &())).await;
        let read = read.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "timeout", "The body stopped short."))?;
        let bytes = read.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Failure::new(status, "body_too_large", "The body is too large."),
            status => Failure::new(status, "invalid_request", "The body could not be read."),
        })?;
        parse(&bytes).map(Self)
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Reply<T> {
    let text = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        text @ [b'{', ..] => text,
        _ => return Err(Failure::invalid("The body must be a JSON object.")),
    };
    let not_json = |error: &serde_json::Error| Failure::invalid(format!("The body is not valid JSON: {error}."));
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| if error.inner().is_data() { field_fault(&error) } else { not_json(error.inner()) })?;
    reader.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

pub fn from_fields<T: DeserializeOwned>(fields: serde_json::Map<String, serde_json::Value>) -> Reply<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| field_fault(&error))
}

/// Serde quotes what it found and then says what it expected. Only the second half is passed on.
fn field_fault(error: &serde_path_to_error::Error<impl Display>) -> Failure {
    let text = error.inner().to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(text, _position)| text);
    let mut path: Vec<_> = error.path().iter().map(ToString::to_string).filter(|step| !step.starts_with('[')).collect();
    let mut named = |prefix| text.strip_prefix(prefix).map(|name: &str| path.push(name.trim_matches('`').into()));
    let expected = text.rsplit_once(", expected ").map(|(_found, expected)| expected);
    let expected = expected.or(text.strip_prefix("expected ")).map(|expected| match expected {
        "u16" | "u32" | "u64" | "usize" => "a whole number, not negative and not too large",
        "i32" | "i64" => "a whole number",
        other => other,
    });
    let message = if named("missing field ").is_some() {
        "This field is required.".into()
    } else if named("duplicate field ").is_some() {
        "This field is given twice.".into()
    } else if text.starts_with("unknown field ") {
        format!("There is no such field; expected {}.", expected.unwrap_or("none"))
    } else {
        expected.map_or_else(|| "This is not a valid value.".into(), |expected| format!("Expected {expected}."))
    };
    if path.is_empty() { Failure::invalid(message) } else { Failure::invalid(message).at(path.join(".")) }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        refuse_nul(parts)?;
        let query = axum::extract::Query::try_from_uri(&parts.uri).map_err(|rejection| {
            let mut causes = std::iter::successors(rejection.source(), |&cause| cause.source());
            let located =
                causes.find_map(|cause| cause.downcast_ref::<serde_path_to_error::Error<serde::de::value::Error>>());
            located.map_or_else(|| Failure::invalid("The query could not be read."), field_fault).in_query()
        })?;
        Ok(Self(query.0))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        refuse_nul(parts)?;
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|_| Failure::new(StatusCode::NOT_FOUND, "not_found", "Nothing has such an id."))?.0))
    }
}

/// PostgreSQL takes no such text, and would fail as if it were down.
fn refuse_nul(parts: &Parts) -> Reply<()> {
    if parts.uri.path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Failure::invalid("The address holds a NUL character.").in_query());
    }
    Ok(())
}
