//! What has been learned about an account: balance, cooldowns, rejected credentials, health.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Account, Balance, Credential, Fingerprint};
use crate::clock::{MINUTE, Millis, SECOND};
use crate::credits::Credits;
use crate::firecrawl::Bucket;
use crate::rate::Rate;

/// How long calls wait for a refresh that the account needs before it can be trusted.
pub const CHECK_WAIT: Millis = 3 * SECOND;
/// Without a refresh to say otherwise, a dry account or a rejected credential is tried again after this long.
const RETRY_AFTER: Millis = MINUTE;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub balance: Balance,
    /// From `team/queue-status`.
    pub concurrency: Option<u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rates: BTreeMap<Bucket, Rate>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cooldowns: BTreeMap<Bucket, Millis>,
    /// A cooldown of every endpoint, set by the operator.
    pub resting_until: Millis,
    /// Firecrawl answered 402, and no refresh has said what is left.
    pub dry_until: Millis,
    /// The smallest hold that got that 402. Smaller ones may still fit.
    pub dry_from: Credits,
    pub checking_until: Millis,
    /// The balance before a charge that seemed to run it low. The alert waits for a refresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fell_from: Option<i64>,
    /// The total of charges as the last job's settlement left it, until a refresh has been asked for after that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread_job: Option<Credits>,
    /// Credentials that Firecrawl refused, each with the time of its next trial. A success clears the mark.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected: BTreeMap<Fingerprint, Millis>,
    errors: u32,
    error_at: Millis,
    pub refreshed_at: Option<Millis>,
    pub refresh_error: Option<String>,
}

/// What a call's ending says about the account that carried it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Healthy,
    /// No answer, or one that we can't read.
    Failed,
    RateLimited {
        wait: Millis,
    },
    OutOfCredits {
        hold: Credits,
    },
    BadCredential,
    Banned,
}

impl Standing {
    pub fn hear(&mut self, signal: Signal, account: &Account, credential: Fingerprint, bucket: Bucket, now: Millis) {
        match signal {
            Signal::Healthy => {
                // A call sent before the rejection may finish after it, and proves nothing.
                self.rejected.retain(|&rejected, &mut trial| rejected != credential || trial > now);
                return;
            }
            Signal::Failed => {}
            Signal::RateLimited { wait } => {
                let until = self.cooldowns.entry(bucket).or_default();
                *until = (*until).max(now + wait);
            }
            Signal::OutOfCredits { hold } => {
                if !self.is_dry_for(hold, now) {
                    self.dry_from = hold;
                }
                self.dry_until = now + RETRY_AFTER;
            }
            Signal::BadCredential => self.reject(credential, now),
            Signal::Banned => account.in_service().for_each(|each| self.reject(each.fingerprint, now)),
        }
        self.errors = self.recent_errors(now) + 1;
        self.error_at = now;
    }

    pub fn is_dry_for(&self, hold: Credits, now: Millis) -> bool {
        self.dry_until > now && hold >= self.dry_from
    }

    /// No refresh will follow Firecrawl's last report, which could therefore only fall.
    pub fn forget_report(&mut self) {
        if !self.balance.typed {
            (self.balance.report, self.fell_from) = (None, None);
            self.balance.forget_anchor();
        }
    }

    pub fn reject(&mut self, credential: Fingerprint, now: Millis) {
        self.rejected.insert(credential, now + RETRY_AFTER);
    }

    /// Errors, halved for each minute since the last.
    pub fn recent_errors(&self, now: Millis) -> u32 {
        self.errors >> ((now - self.error_at) / MINUTE).clamp(0, 31)
    }

    /// The credential for a new call: the first in good standing, else one whose trial is due.
    pub fn credential<'a>(&self, account: &'a Account, now: Millis) -> Option<&'a Credential> {
        let trial = |credential: &&Credential| self.rejected.get(&credential.fingerprint).copied();
        account.in_service().filter(|credential| trial(credential).is_none_or(|at| at <= now)).min_by_key(trial)
    }

    /// The credential for reading work that `fingerprint` started. Ids belong to the team, so once Firecrawl has
    /// rejected that credential, another of the account's can stand in.
    pub fn credential_of_job<'a>(
        &self,
        account: &'a Account,
        fingerprint: Fingerprint,
        now: Millis,
    ) -> Option<&'a Credential> {
        let own = account.credential(fingerprint);
        own.filter(|_| !self.rejected.contains_key(&fingerprint)).or_else(|| self.credential(account, now)).or(own)
    }
}
