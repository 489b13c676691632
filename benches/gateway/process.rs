//! Servers that end with the benchmark, and what they use.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

pub struct Process(pub Child);

impl Process {
    /// Starts a server and waits until it listens on `port`.
    pub fn listening(command: &mut Command, port: u16) -> Result<Self> {
        let process = Self(command.spawn().with_context(|| format!("could not run {command:?}"))?);
        wait_until("a server to listen", || Ok(TcpStream::connect(("127.0.0.1", port)).is_ok()))?;
        Ok(process)
    }

    /// Of all its threads, in user and kernel mode.
    pub fn cpu(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let figures = std::fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            total += Duration::from_nanos(figures.split(' ').next().and_then(|first| first.parse().ok()).unwrap_or(0));
        }
        Ok(total)
    }

    /// `VmRSS` or `VmHWM`, in bytes.
    pub fn memory(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status.lines().find(|line| line.starts_with(field)).context("no such figure")?;
        Ok(line.split_whitespace().nth(1).context("no figure")?.parse::<f64>()? * 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::INT);
        let _ = self.0.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
