//! Reading a request's body, within bounds of size, time and memory.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT};
use pingora_proxy::Session;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::caller::Caller;
use crate::budget::Refusal;
use crate::config::Settings;

pub const JSON_LIMIT: usize = 1 << 20;
pub const BATCH_LIMIT: usize = 10 << 20;
pub const FILE_LIMIT: usize = 50 << 20;

/// A body up to this size needs no share of the buffers: the limit on connections bounds those.
const SMALL: usize = 16 << 10;
/// How much larger JSON is once parsed and written again.
const JSON_GROWTH: usize = 4;
/// The slowest that a large body may travel, either way, in bytes a second.
pub const SLOWEST: usize = 64 << 10;

/// The memory that large bodies may take together, counted in KiB.
pub struct Buffers {
    all: Arc<Semaphore>,
    /// Half, so that one key can't keep the others out.
    per_key: usize,
    wait: Duration,
    client_timeout: Duration,
}

/// Keep this for as long as the body is in memory.
#[derive(Default)]
pub struct Share(#[expect(dead_code, reason = "held for its drop")] Option<[OwnedSemaphorePermit; 2]>);

impl Buffers {
    pub fn new(settings: &Settings) -> Self {
        let all = (settings.proxy.max_buffered_bytes >> 10).clamp(2, u32::MAX as usize);
        Self {
            all: Arc::new(Semaphore::new(all)),
            per_key: all / 2,
            wait: Duration::from_millis(settings.queue.wait_ms),
            client_timeout: Duration::from_millis(settings.proxy.client_timeout_ms),
        }
    }

    pub async fn share(&self, caller: &Caller, bytes: usize) -> Result<Share, Refusal> {
        let size = (bytes >> 10).min(self.per_key) as u32;
        let own = caller.buffers.get_or_init(|| Arc::new(Semaphore::new(self.per_key))).clone();
        let both = async {
            Some([own.acquire_many_owned(size).await.ok()?, self.all.clone().acquire_many_owned(size).await.ok()?])
        };
        timeout(self.wait, both).await.ok().flatten().map(|permits| Share(Some(permits))).ok_or(Refusal::Overloaded)
    }

    /// A whole JSON body, decompressed.
    pub async fn read(&self, session: &mut Session, caller: &Caller, limit: usize) -> Result<(Bytes, Share), Refusal> {
        let mut body = Body::open(self, session, caller, limit, JSON_GROWTH).await?;
        let mut whole = BytesMut::from(body.next().await?.unwrap_or_default());
        while let Some(chunk) = body.next().await? {
            whole.extend_from_slice(&chunk);
        }
        let Some(encoding) = body
            .session
            .get_header(CONTENT_ENCODING)
            .filter(|name| !name.as_bytes().eq_ignore_ascii_case(b"identity"))
            .cloned()
        else {
            return Ok((whole.freeze(), body.share));
        };
        let plain = decompress(encoding.as_bytes(), &whole, limit)?;
        if plain.len() > SMALL {
            body.share = Share::default();
            body.share = self.share(caller, plain.len() * JSON_GROWTH).await?;
        }
        Ok((plain.into(), body.share))
    }
}

pub struct Body<'a> {
    session: &'a mut Session,
    buffers: &'a Buffers,
    caller: &'a Caller,
    pub declared: Option<usize>,
    read: usize,
    limit: usize,
    growth: usize,
    started: Instant,
    pub share: Share,
}

impl<'a> Body<'a> {
    pub async fn open(
        buffers: &'a Buffers,
        session: &'a mut Session,
        caller: &'a Caller,
        limit: usize,
        growth: usize,
    ) -> Result<Self, Refusal> {
        let declared: Option<usize> =
            session.get_header(CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
        let share = match declared {
            Some(size) if size > limit => return Err(Refusal::TooLarge { limit_bytes: limit }),
            Some(size) if size > SMALL => buffers.share(caller, size * growth).await?,
            _ => Share::default(),
        };
        if session.req_header_mut().remove_header(&EXPECT).is_some() {
            session.write_continue_response().await.map_err(|_| unreadable())?;
        }
        Ok(Self { session, buffers, caller, declared, read: 0, limit, growth, started: Instant::now(), share })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        if self.session.is_body_done() {
            return Ok(None);
        }
        let Some(chunk) = self.session.read_request_body().await.map_err(|_| unreadable())? else { return Ok(None) };
        let before = self.read;
        self.read += chunk.len();
        if self.read > self.limit {
            return Err(Refusal::TooLarge { limit_bytes: self.limit });
        }
        // Each read has its timeout; this stops a client that drips.
        if before > 0
            && self.started.elapsed() > self.buffers.client_timeout + Duration::from_secs((before / SLOWEST) as u64)
        {
            return Err(unreadable());
        }
        if self.declared.is_none() && before <= SMALL && self.read > SMALL {
            self.share = self.buffers.share(self.caller, self.limit * self.growth).await?;
            self.started = Instant::now();
        }
        Ok(Some(chunk))
    }
}

fn unreadable() -> Refusal {
    Refusal::Invalid("its body was cut short, badly framed or too slow to arrive".into())
}

fn decompress(encoding: &[u8], packed: &[u8], limit: usize) -> Result<Vec<u8>, Refusal> {
    let decoder: Box<dyn Read> = match &*encoding.to_ascii_lowercase() {
        b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        b"deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
        _ => return Err(Refusal::Invalid("its Content-Encoding must be gzip or deflate, or be left out".into())),
    };
    let mut plain = Vec::new();
    match decoder.take(limit as u64 + 1).read_to_end(&mut plain) {
        Ok(size) if size > limit => Err(Refusal::TooLarge { limit_bytes: limit }),
        Ok(_) => Ok(plain),
        Err(error) => Err(Refusal::Invalid(format!("its body does not decompress: {error}"))),
    }
}
