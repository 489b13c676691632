//! A running gateway.

use std::net::SocketAddr;
use std::process::Command;

use super::{ADMIN_TOKEN, Api, Key, Process, wait_for};

/// Also a [`Process`], for signals, logs and memory.
pub struct Server {
    process: Process,
    /// The proxy listener, with no key.
    pub proxy: Api,
    /// The admin listener, with the admin token.
    pub admin: Api,
}

impl std::ops::Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Server {
    /// Runs a command that serves, and waits until it says where.
    #[track_caller]
    pub fn start(command: Command) -> Self {
        let process = Process::spawn(command);
        let [proxy, admin] = ["Proxy listening on ", "Admin listening on "].map(|start| {
            wait_for(start, || {
                assert!(process.is_running(), "the gateway did not start: {}", process.wait().status);
                process.stdout().lines().find_map(|line| line.strip_prefix(start).map(str::to_owned))
            })
        });
        Self { process, proxy: Api::new(&proxy, None), admin: Api::new(&admin, Some(ADMIN_TOKEN)) }
    }

    pub fn with_key(&self, key: &Key) -> Api {
        self.with_token(&key.token)
    }

    pub fn with_token(&self, token: &str) -> Api {
        Api { token: Some(token.into()), ..self.proxy.clone() }
    }

    /// Of the proxy listener.
    pub fn address(&self) -> SocketAddr {
        self.proxy.url.split_once("://").unwrap().1.parse().unwrap()
    }
}
