//! A virtual key: who holds it, and what it may do.

use serde::{Deserialize, Serialize};

use super::{Breaker, ScopeId};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::firecrawl::Permission;

/// The SHA-256 of a token. The token itself is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenHash(#[serde(with = "hex::serde")] pub [u8; 32]);

impl TokenHash {
    /// `None` for what is not one of our tokens at all. MCP over HTTP passes on only keys that start with `fc-`,
    /// so `fc-fg_…` is the same key as `fg_…`.
    pub fn of(token: &str) -> Option<Self> {
        let token = token.strip_prefix("fc-").unwrap_or(token);
        token.starts_with("fg_").then(|| Self(crate::seal::digest(token)))
    }

    pub fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

/// A child is bound by every ancestor's settings as well as its own, as they stand at each call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Key {
    pub token: TokenHash,
    /// The token before the last rotation, while it still works.
    pub grace: Option<Grace>,
    pub allow: Vec<Permission>,
    /// Calls in flight and running jobs, together.
    pub max_concurrency: Option<u32>,
    pub rpm: Option<u32>,
    pub expires_at: Option<Millis>,
    pub strict: bool,
    /// What to hold for a call that has no ceiling. Without it, such calls are refused.
    pub allowance: Option<Credits>,
    /// The accounts that may carry its calls; empty for all.
    pub accounts: Vec<ScopeId>,
    /// Only a key with no parent has one; its children count against it too.
    pub group: Option<ScopeId>,
    /// Parent first, root last. Fixed for life.
    pub ancestors: Vec<ScopeId>,
    pub can_delegate: bool,
    pub breaker: Option<Breaker>,
    pub cache: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grace {
    pub token: TokenHash,
    pub until: Millis,
}

impl Key {
    pub fn accepts(&self, token: TokenHash, now: Millis) -> bool {
        self.token == token || self.grace.is_some_and(|grace| grace.token == token && grace.until > now)
    }

    pub fn may_use(&self, account: ScopeId) -> bool {
        self.accounts.is_empty() || self.accounts.contains(&account)
    }
}

/// A key with its ancestors: the rows to lock before touching anything of that key's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRef {
    pub id: ScopeId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<ScopeId>,
}

impl KeyRef {
    pub fn of(scope: &super::Scope) -> Self {
        Self { id: scope.id, ancestors: scope.key().map(|key| key.ancestors.clone()).unwrap_or_default() }
    }

    /// The key itself, then each ancestor.
    pub fn lineage(&self) -> impl Iterator<Item = ScopeId> + Clone {
        std::iter::once(self.id).chain(self.ancestors.iter().copied())
    }
}
