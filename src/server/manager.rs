//! What a service manager is told, by systemd's notify protocol. With none listening, these do nothing.

use std::time::Duration;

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

/// Feeds the watchdog for as long as `runtime` responds. Never returns.
pub async fn feed_watchdog(runtime: &Handle) {
    if let Some(limit) = sd_notify::watchdog_enabled() {
        pulse(runtime, limit / 3, || notify(&[NotifyState::Watchdog])).await;
    }
    std::future::pending().await
}

/// The pause is spent on `runtime`, so each beat proves that its tasks and timers run.
async fn pulse(runtime: &Handle, pause: Duration, beat: impl Fn()) {
    beat();
    while runtime.spawn(async move { tokio::time::sleep(pause).await }).await.is_ok() {
        beat();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::server::runtime;

    #[test]
    fn the_pulse_stops_while_the_proxy_is_wedged() {
        let (proxy, background) = (runtime("proxy", 1).unwrap(), runtime("background", 1).unwrap());
        let ((release, wedge), (beat, beats)) = (mpsc::channel::<()>(), mpsc::channel());
        proxy.spawn(async move { wedge.recv() });
        let watched = proxy.handle().clone();
        background.spawn(async move { pulse(&watched, Duration::from_millis(1), || _ = beat.send(())).await });

        beats.recv().unwrap();
        assert!(beats.recv_timeout(Duration::from_millis(200)).is_err());
        drop(release);
        beats.recv_timeout(Duration::from_secs(60)).unwrap();
    }
}
