//! Background work. Each piece is claimed through the ledger, so one process does it however many run.

mod alerts;
pub mod reconciler;
pub mod refresh;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::gateway::Gateway;
use crate::ledger::Task;

/// How often to look for work that time or another process has made due.
const IDLE: Duration = Duration::from_millis(250);

/// The workers stop when the set is dropped. What they had claimed falls due again.
pub fn start(gateway: &Arc<Gateway>) -> anyhow::Result<JoinSet<()>> {
    let mut workers = JoinSet::new();
    workers.spawn(reconciler::run(gateway.clone()));
    workers.spawn(upkeep::run(gateway.clone()));
    workers.spawn(each(gateway.clone(), Task::Refresh, 16, async |gateway, account| {
        refresh::refresh(&gateway, account).await
    }));
    workers.spawn(each(gateway.clone(), Task::Halt, 1, async |gateway, key| {
        Ok(gateway.ledger.write(move |books| books.halt(key)).await?)
    }));
    let courier = Arc::new(alerts::Courier::new(&gateway.config)?);
    workers
        .spawn(each(gateway.clone(), Task::Alert, 32, move |gateway, alert| courier.clone().deliver(gateway, alert)));
    Ok(workers)
}

/// Does every task of one kind as it falls due, so many at once. `work` schedules or finishes its task; if it
/// fails, the task falls due again when its claim runs out.
async fn each<F>(gateway: Arc<Gateway>, task: Task, at_once: usize, work: impl Fn(Arc<Gateway>, i64) -> F)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let (mut due, mut running) = (gateway.ledger.tasks_due(), JoinSet::new());
    loop {
        for subject in gateway.ledger.claim(task, at_once - running.len(), Vec::new()).await {
            running.spawn(work(gateway.clone(), subject));
        }
        let mut finished = tokio::select! {
            Some(finished) = running.join_next() => Some(finished),
            _ = tokio::time::timeout(IDLE, due.changed()) => None,
        };
        while let Some(outcome) = finished {
            if let Ok(Err(error)) = outcome {
                tracing::warn!(?task, "background work failed, and will be tried again: {error:#}");
            }
            finished = running.try_join_next();
        }
    }
}
