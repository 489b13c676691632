//! Asks Firecrawl for an account's balance and limits.

use crate::budget::ScopeId;
use crate::gateway::Gateway;
use crate::ledger::{Ledger, Refreshed};
use crate::pool::Credential;
use crate::upstream::{Team, Upstream};

pub async fn refresh(gateway: &Gateway, account: ScopeId) -> anyhow::Result<()> {
    refresh_with(&gateway.ledger, &gateway.upstream, account).await
}

/// What Firecrawl said, or why it didn't, is stored on the account. An error here is the ledger's.
pub async fn refresh_with(ledger: &Ledger, upstream: &Upstream, account: ScopeId) -> anyhow::Result<()> {
    let (book, asked_at) = ledger.write(move |books| Ok((books.book(account)?.clone(), books.now))).await?;
    let (Some(described), Some(standing)) = (book.scope.account(), &book.state.standing) else { return Ok(()) };
    let mut found = Refreshed {
        account,
        asked_at,
        charged_before: standing.balance.charged,
        report: None,
        unsupported: false,
        concurrency: None,
        credentials: Vec::new(),
        error: Some("It has no credential in service".into()),
    };
    // One good credential is enough for the balance; each rejected one is tried, so that it comes back by itself.
    let is_rejected = |credential: &Credential| standing.rejected.contains_key(&credential.fingerprint);
    let mut credentials: Vec<_> = described.in_service().filter(|_| book.scope.retired_at.is_none()).collect();
    credentials.sort_by_key(|credential| is_rejected(credential));
    for credential in credentials {
        if found.report.is_some() && !is_rejected(credential) {
            continue;
        }
        let fault = match async { upstream.team(&upstream.bearer(credential)?).await }.await {
            Ok(Team::Known { report, concurrency }) => {
                (found.report, found.concurrency) = (Some(report), concurrency);
                found.credentials.push((credential.fingerprint, true));
                None
            }
            Ok(Team::Rejected) => {
                found.credentials.push((credential.fingerprint, false));
                Some(format!("Firecrawl rejected the credential \"{}\"", credential.id))
            }
            Ok(Team::Unsupported) => {
                found.unsupported = true;
                Some("The upstream has no team/credit-usage route, so the balance is unknown".into())
            }
            Err(error) => Some(format!("{error:#}")),
        };
        found.error = fault.filter(|_| found.report.is_none());
    }
    if let Some(error) =
        found.error.as_ref().filter(|_| found.error != standing.refresh_error && book.scope.retired_at.is_none())
    {
        tracing::warn!(account = book.scope.public_id, error, "could not refresh an account");
    }
    if let Some(comparison) = ledger.write(move |books| books.refreshed(&found)).await? {
        ledger.write(move |books| books.reconcile(account, comparison)).await?;
    }
    Ok(())
}
