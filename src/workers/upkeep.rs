//! Keeps the rollups current and the ledger within its retention period.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::gateway::Gateway;
use crate::ledger::upkeep::{self, Folder};

/// Reports add what has not been folded themselves, so this sets only how much that can be.
const FOLD_EVERY: Duration = Duration::from_secs(2);
/// The pause between the steps of a backlog, which leaves the cores to calls.
const BREATHER: Duration = Duration::from_millis(100);
/// How often to ask whether a pass is due.
const PRUNE_CHECK: Duration = Duration::from_secs(15);

pub async fn run(gateway: Arc<Gateway>) {
    let ledger = &gateway.ledger;
    let fold = async {
        let mut folder = Folder::default();
        loop {
            let behind =
                folder.step(ledger).await.inspect_err(|error| tracing::warn!(%error, "could not fold entries"));
            sleep(if behind.unwrap_or(false) { BREATHER } else { FOLD_EVERY }).await;
        }
    };
    let prune = async {
        loop {
            sleep(PRUNE_CHECK).await;
            if let Err(error) = upkeep::prune(ledger, gateway.settings().retention.days).await {
                tracing::warn!(%error, "could not prune the ledger");
            }
        }
    };
    tokio::join!(fold, prune);
}
