//! Replies that the gateway writes itself, and the headers that every reply carries.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use pingora::http::ResponseHeader;
use serde::Serialize;

use super::payload::JSON;
use crate::budget::Refusal;
use crate::credits::{Credits, UNLIMITED};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-firegate-request-id");
pub const LIMITS: HeaderName = HeaderName::from_static("x-firegate-limits");
pub const CACHE: HeaderName = HeaderName::from_static("x-firegate-cache");
const HELD: HeaderName = HeaderName::from_static("x-firegate-credits-held");
const REMAINING: HeaderName = HeaderName::from_static("x-firegate-credits-remaining");

/// A reply's status and headers, less its framing.
pub struct Head(pub Box<ResponseHeader>);

impl Head {
    pub fn new(status: StatusCode) -> Self {
        Self(Box::new(ResponseHeader::build_no_case(status, Some(10)).expect("a status code is valid")))
    }

    /// A value that can't stand in a header is left out.
    pub fn set(&mut self, name: HeaderName, value: impl TryInto<HeaderValue>) {
        let _ = self.0.insert_header(name, value);
    }

    pub fn set_credits(&mut self, held: Credits, remaining: Credits) {
        self.set(HELD, held);
        self.set(
            REMAINING,
            if remaining == UNLIMITED { HeaderValue::from_static("unlimited") } else { remaining.into() },
        );
    }
}

pub struct Answer {
    pub head: Head,
    pub body: Bytes,
}

impl Answer {
    pub fn new(status: StatusCode, json: Bytes) -> Self {
        let mut head = Head::new(status);
        head.set(CONTENT_TYPE, JSON);
        Self { head, body: json }
    }

    pub fn json(status: StatusCode, body: &impl Serialize) -> Self {
        Self::new(status, serde_json::to_vec(body).expect("replies have only text keys").into())
    }

    pub fn ok(body: &impl Serialize) -> Self {
        Self::json(StatusCode::OK, body)
    }

    pub fn refusal(refusal: &Refusal) -> Self {
        let status = StatusCode::from_u16(refusal.status_and_code().0).expect("a refusal's status is valid");
        let mut answer = Self::json(status, &refusal.body());
        if let Some(seconds) = refusal.retry_after() {
            answer.head.set(RETRY_AFTER, seconds);
        }
        answer
    }
}
