//! What a service manager is told, by systemd's notify protocol. With none listening, these do nothing.

use sd_notify::NotifyState;
use tokio::runtime::Handle;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "could not notify the service manager");
    }
}

/// `trouble` stays in `systemctl status` until the next notice.
pub fn ready(trouble: Option<&str>) {
    // A line break would start another assignment.
    let trouble = trouble.map(|text| format!("; {}", text.replace('\n', " "))).unwrap_or_default();
    notify(&[NotifyState::Ready, NotifyState::Status(&format!("Serving {}{trouble}", env!("CARGO_PKG_VERSION")))]);
}

pub fn reloading() {
    let states = std::iter::once(NotifyState::Reloading).chain(NotifyState::monotonic_usec_now());
    notify(&states.collect::<Vec<_>>());
}

pub fn stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("Finishing the calls in flight")]);
}

/// The last that this process may say: only the main one is heard.
pub fn hand_over(pid: u32) {
    notify(&[NotifyState::MainPid(pid)]);
}

/// Feeds the watchdog for as long as `runtime` runs its tasks and timers. Never returns.
pub async fn feed_watchdog(runtime: &Handle) {
    if let Some(limit) = sd_notify::watchdog_enabled() {
        notify(&[NotifyState::Watchdog]);
        while runtime.spawn(async move { tokio::time::sleep(limit / 3).await }).await.is_ok() {
            notify(&[NotifyState::Watchdog]);
        }
    }
    std::future::pending().await
}
