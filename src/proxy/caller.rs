//! Who is calling.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use once_cell::sync::OnceCell;
use parking_lot::{Mutex, RwLock};
use pingora_proxy::Session;
use tokio::sync::Semaphore;

use super::pace::Pace;
use super::{Proxy, seats};
use crate::budget::{self, Book, KeyRef, Refusal, ScopeId, TokenHash};
use crate::ledger::{self, scopes};

/// Past this many, the memory starts afresh.
const REMEMBERED: usize = 100_000;
const RETRIES_AT_ONCE: usize = 8;

/// What this process remembers of a key. Nothing here permits anything: the ledger checks the key again whenever
/// it admits a call, so a change is obeyed from the next request.
pub struct Caller {
    pub key: KeyRef,
    pub public_id: String,
    /// `None` for a keyless caller.
    pub token: Option<TokenHash>,
    /// It was last found dead, so it is looked up again before a body is read.
    pub lapsed: AtomicBool,
    /// Its last call was refused outright, so it may be in a retry loop.
    pub refused: AtomicBool,
    /// The calls of such a key take turns, so that other keys' calls never queue behind many of them.
    pub retries: Semaphore,
    /// As the ledger last said.
    pub cache_partition: Mutex<Option<ScopeId>>,
    /// Scrapes that timed out but go on upstream, by a digest of the request, with the account that has them.
    pub resumable: Mutex<Vec<(u64, ScopeId)>>,
    pub pace: Mutex<Pace>,
    /// This key's share of the memory for large bodies.
    pub buffers: OnceCell<Arc<Semaphore>>,
    /// Each of its requests in progress keeps a clone.
    pub presence: Arc<()>,
}

#[derive(Default)]
pub struct Callers(RwLock<HashMap<Option<TokenHash>, Arc<Caller>>>);

/// A caller with its key's chain as it stands now.
pub struct Known {
    pub caller: Arc<Caller>,
    pub chain: Vec<Book>,
    /// Why the key may start nothing new. A revoked or expired key may still poll and cancel.
    pub lapsed: Option<Refusal>,
}

impl Known {
    pub fn alive(&self) -> Result<(), Refusal> {
        self.lapsed.clone().map_or(Ok(()), Err)
    }
}

impl Proxy {
    /// For billed calls: no read of the ledger, if the key was alive when last seen.
    pub(super) async fn remembered(&self, session: &Session) -> Result<Arc<Caller>, Refusal> {
        let token = self.token(session)?;
        if let Some(caller) = self.callers.0.read().get(&token).filter(|caller| !caller.lapsed.load(Ordering::Relaxed))
        {
            return seats::occupy(&caller.presence).map(|()| caller.clone());
        }
        let known = self.look_up(token).await?;
        known.alive().and_then(|()| seats::occupy(&known.caller.presence)).map(|()| known.caller)
    }

    pub(super) async fn known(&self, session: &Session) -> Result<Known, Refusal> {
        let known = self.look_up(self.token(session)?).await?;
        seats::occupy(&known.caller.presence).map(|()| known)
    }

    pub(super) async fn look_up(&self, token: Option<TokenHash>) -> Result<Known, Refusal> {
        let ledger = &self.gateway.ledger;
        let keyless = self.gateway.settings().proxy.keyless.as_ref().map(|keyless| keyless.key.clone());
        let chain = ledger.read(move |db| {
            let key = match token {
                Some(token) => scopes::key_of_token(db, token)?,
                None => scopes::named(db, "key", &keyless.unwrap_or_default())?,
            };
            key.map_or(Ok(Vec::new()), |key| scopes::chain(db, &KeyRef::of(&key.scope).lineage().collect::<Vec<_>>()))
        });
        let (chain, now) = (chain.await?, ledger.now());
        let holds =
            |book: &&Book| book.scope.key().is_some_and(|key| token.is_none_or(|token| key.accepts(token, now)));
        let own = chain.first().filter(holds).ok_or(Refusal::InvalidKey("is not known"))?;
        let books: Vec<&Book> = chain.iter().collect();
        let lapsed = budget::vet(&books, token, now).err();

        let mut callers = self.callers.0.write();
        if callers.len() >= REMEMBERED {
            callers.clear();
        }
        let caller = callers.get(&token).filter(|caller| caller.key.id == own.scope.id).cloned().unwrap_or_else(|| {
            Arc::new(Caller {
                key: KeyRef::of(&own.scope),
                public_id: own.scope.public_id.clone(),
                token,
                lapsed: AtomicBool::default(),
                refused: AtomicBool::default(),
                retries: Semaphore::new(RETRIES_AT_ONCE),
                cache_partition: Mutex::new(ledger::cache_partition(&books)),
                resumable: Mutex::default(),
                pace: Mutex::default(),
                buffers: OnceCell::new(),
                presence: Arc::default(),
            })
        });
        caller.lapsed.store(lapsed.is_some(), Ordering::Relaxed);
        callers.insert(token, caller.clone());
        Ok(Known { caller, chain, lapsed })
    }

    /// `None` for a caller whom `proxy.keyless` lets in. One that sends a bad key of ours is never taken for such.
    fn token(&self, session: &Session) -> Result<Option<TokenHash>, Refusal> {
        let text = |name| session.req_header().headers.get(name).map(|value| value.to_str().unwrap_or("fg_"));
        let bearer = text(AUTHORIZATION).map(|value| match value.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
            _ => value,
        });
        // A WebSocket opened from JavaScript can carry a key only as its subprotocol.
        let given = bearer.or_else(|| text(SEC_WEBSOCKET_PROTOCOL)).map(str::trim);
        if let Some(token) = given.and_then(TokenHash::of) {
            return Ok(Some(token));
        }
        let address = session.client_addr().and_then(|address| address.as_inet()).map(|inet| inet.ip().to_canonical());
        let keyless = self.gateway.settings().proxy.keyless.as_ref().zip(address);
        let welcome = keyless.is_some_and(|(keyless, address)| keyless.from.iter().any(|net| net.contains(&address)));
        // Any web page can make a browser at a welcome address send a request, and then it names its origin.
        if welcome && text(ORIGIN).is_none() && !given.is_some_and(|given| given.contains("fg_")) {
            return Ok(None);
        }
        Err(Refusal::InvalidKey(if given.is_none() { "is missing" } else { "is not known" }))
    }
}
