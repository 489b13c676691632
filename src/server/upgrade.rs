//! Replacing the process without closing its sockets.
//!
//! The old process starts the new one and sends it the sockets. Both accept until the new one says, on its standard
//! input, that it is serving; only then does the old one stop. So a new binary that can't start costs nothing.

use std::fs::Permissions;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use pingora_core::server::Fds;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};

/// Tells the new process where to receive the sockets. It is no setting, so it lacks their prefix.
const HANDOVER: &str = "_FIREGATE_HANDOVER";
const START_LIMIT: Duration = Duration::from_secs(60);

/// The old process, as the new one sees it.
pub struct Predecessor(UnixStream);

impl Predecessor {
    /// If an upgrade started this process, puts the old one's sockets in `fds`.
    pub fn receive(fds: &mut Fds) -> Result<Option<Self>> {
        let Ok(path) = std::env::var(HANDOVER) else { return Ok(None) };
        fds.get_from_sock(path.as_str()).context("the old process did not hand over its sockets")?;
        Ok(Some(Self(std::io::stdin().as_fd().try_clone_to_owned()?.into())))
    }

    /// Says that this process serves, and waits until the old one has told the service manager so, or has died.
    pub fn relieve(mut self) {
        let _ = self.0.write_all(&[1]).and_then(|()| self.0.read(&mut [0]));
    }
}

/// A process that is starting. If the old one is told to stop meanwhile, dropping this stops it too.
struct Starting(Option<Child>);

impl Drop for Starting {
    fn drop(&mut self) {
        if let Some(child) = &self.0 {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
        }
    }
}

/// A new process that is serving. It says nothing to the service manager until this is dropped.
pub struct Successor {
    pub pid: u32,
    _channel: tokio::net::UnixStream,
}

/// Runs whatever is now at the path that this process was started by, with the same arguments.
#[expect(clippy::zombie_processes, reason = "a successor outlives this process, and its end is for the manager to see")]
pub async fn start_successor(sockets: Fds) -> Result<Successor> {
    ensure!(std::process::id() != 1, "a container ends with its first process, so replace the container instead");
    // Pingora opens its socket file to everyone, so the folder must not be.
    let base = std::env::var_os("RUNTIME_DIRECTORY").map_or_else(std::env::temp_dir, Into::into);
    let folder =
        tempfile::Builder::new().prefix("firegate-").permissions(Permissions::from_mode(0o700)).tempdir_in(base)?;
    let path = folder.path().join("upgrade.sock").display().to_string();
    SocketAddr::from_pathname(&path).with_context(|| format!("{path} can't name a socket"))?;

    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut channel = tokio::net::UnixStream::from_std(ours)?;
    let mut args = std::env::args_os();
    let program = args.next().context("this process was started without a name")?;
    let child = Command::new(&program)
        .args(args)
        .env(HANDOVER, &path)
        .env_remove("WATCHDOG_PID")
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .with_context(|| format!("could not run {}", program.display()))?;
    let mut starting = Starting(Some(child));

    let serving = timeout(START_LIMIT, async {
        tokio::select! {
            Err(error) = send(sockets, path) => Err(error),
            said = channel.read_u8() => said.map_err(|_| anyhow!("the new process ended before it was serving")),
        }
    });
    let outcome =
        serving.await.unwrap_or_else(|_| Err(anyhow!("the new process was not serving after {START_LIMIT:?}")));
    let mut child = starting.0.take().expect("set above");
    if outcome.is_err() {
        let _ = child.kill().and_then(|()| child.wait());
    }
    outcome.map(|_| Successor { pid: child.id(), _channel: channel })
}

async fn send(sockets: Fds, path: String) -> Result<()> {
    // Pingora would wait only five seconds, and could not be interrupted.
    while !Path::new(&path).exists() {
        sleep(Duration::from_millis(10)).await;
    }
    let sent = tokio::task::spawn_blocking(move || sockets.send_to_sock(path.as_str())).await?;
    sent.map(drop).context("could not hand over the sockets")
}
