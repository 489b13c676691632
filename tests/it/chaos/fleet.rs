//! Gateways on fixed ports, each started again when it ends, as a service manager would.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;

use super::GATEWAYS;
use crate::support::{Api, Process, Reply, Rig, Signal, free_port};

pub struct Fleet<'a> {
    rig: &'a Rig,
    pub addresses: [String; GATEWAYS],
    /// Those that have started, unless a fault has one in hand.
    serving: [Mutex<Option<Arc<Process>>>; GATEWAYS],
    stopped: AtomicBool,
}

impl<'a> Fleet<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        let addresses = std::array::from_fn(|_| format!("127.0.0.1:{}", free_port()));
        Self { rig, addresses, serving: Default::default(), stopped: AtomicBool::new(false) }
    }

    pub fn supervise(&self, slot: usize) {
        while !self.stopped.load(SeqCst) {
            let process = Arc::new(Process::spawn(self.rig.command(["serve", "--listen", &self.addresses[slot]])));
            let mut started = false;
            while process.is_running() && !self.stopped.load(SeqCst) {
                if !started && process.stdout().contains("Admin listening") {
                    started = true;
                    self.give_back(slot, process.clone());
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            self.take(slot);
            let ended = process.kill();
            assert!(!ended.stderr.contains("panicked"), "a gateway panicked");
            // One may refuse to start while the database is away, but none may end by itself later.
            let refused = !started && ended.status.code() == Some(1);
            let told_to = ended.status.success() || ended.status.signal() == Some(Signal::KILL.as_raw());
            assert!(refused || told_to, "a gateway died: {}", ended.status);
            if refused {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }

    pub fn take(&self, slot: usize) -> Option<Arc<Process>> {
        self.serving[slot].lock().take()
    }

    pub fn give_back(&self, slot: usize, process: Arc<Process>) {
        *self.serving[slot].lock() = Some(process);
    }

    pub fn slots_serving(&self) -> Vec<usize> {
        (0..GATEWAYS).filter(|&slot| self.serving[slot].lock().is_some()).collect()
    }

    pub fn api(&self, slot: usize, token: &str) -> Api {
        Api::new(&format!("http://{}", self.addresses[slot]), Some(token))
    }

    pub fn all_ready(&self) -> bool {
        let ask = |slot| Reply::try_to(self.api(slot, "").request(reqwest::Method::GET, "/readyz"));
        (0..GATEWAYS).all(|slot| ask(slot).is_ok_and(|reply| reply.status == 200))
    }
}
