//! An account as the operator describes it.

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::clock::Millis;
use crate::pricing::Surcharges;

/// Tells secrets apart without revealing them: the first bytes of a secret's SHA-256. A job names its credential
/// by this, so it keeps the same secret when the operator gives that credential's id a new one.
pub type Fingerprint = i64;

/// One Firecrawl team. Its monthly budget is the monthly limit of its scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub plan_type: Option<String>,
    /// Calls a minute, for each of Firecrawl's rate buckets.
    pub rpm_limit: Option<u32>,
    pub max_concurrency: Option<u32>,
    pub surcharges: Surcharges,
    pub paused: bool,
    /// Comes from the file or the environment, which then own everything but `paused`.
    pub declared: bool,
    pub credentials: Vec<Credential>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credential {
    pub id: String,
    pub name: Option<String>,
    pub fingerprint: Fingerprint,
    /// The secret, sealed under the key file.
    pub sealed: String,
    pub paused: bool,
    /// Once removed, a credential takes no new calls, and is kept only for its jobs.
    pub retired_at: Option<Millis>,
}

impl Account {
    pub fn plan(&self) -> Option<Plan> {
        self.plan_type.as_deref().and_then(Plan::named)
    }

    pub fn credential(&self, fingerprint: Fingerprint) -> Option<&Credential> {
        self.credentials.iter().find(|credential| credential.fingerprint == fingerprint)
    }

    /// The credentials that the operator lets take new calls.
    pub fn in_service(&self) -> impl Iterator<Item = &Credential> {
        self.credentials.iter().filter(|credential| !credential.paused && credential.retired_at.is_none())
    }
}

impl Credential {
    pub fn fingerprint_of(secret: &str) -> Fingerprint {
        Fingerprint::from_be_bytes(*crate::seal::digest(secret).first_chunk().expect("a digest has 32 bytes"))
    }
}
