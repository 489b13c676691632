//! Child processes whose output is kept, and which never outlive their test.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::{eventually, wait_for};

/// Killed when dropped. If the test is failing by then, its output is shown.
pub struct Process {
    child: Mutex<Child>,
    stdout: Arc<Mutex<String>>,
    stderr: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        die_with_parent(&mut command);
        let (stdout, stderr) = (Arc::<Mutex<String>>::default(), Arc::<Mutex<String>>::default());
        let ((started, child), kept) = (mpsc::channel(), (stdout.clone(), stderr.clone()));
        // To the kernel the parent is the spawning thread, so it must be one that lasts as long as the child.
        let reader = thread::spawn(move || {
            let mut child = command.spawn().unwrap_or_else(|error| panic!("could not run {command:?}: {error}"));
            let pipes = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
            started.send(child).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| keep(pipes.0, &kept.0));
                keep(pipes.1, &kept.1);
            });
        });
        Self { child: Mutex::new(child.recv().unwrap()), stdout, stderr, reader }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().clone()
    }

    /// Standard error, so far.
    pub fn logs(&self) -> String {
        self.stderr.lock().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("{text:?} in the log"), || self.stderr.lock().contains(text));
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().try_wait().unwrap().is_none()
    }

    /// Does nothing once the process has ended, since its id may then be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if child.try_wait().unwrap().is_none() {
            rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// Waits for the end, and for all of the output.
    #[track_caller]
    pub fn wait(&self) -> Output {
        eventually("the process to close its output", || self.reader.is_finished());
        let status = wait_for("the process to end", || self.child.lock().try_wait().unwrap());
        Output { status, stdout: self.stdout(), stderr: self.logs() }
    }

    /// SIGTERM, and the end.
    #[track_caller]
    pub fn stop(&self) -> Output {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// SIGKILL, and the end.
    pub fn kill(&self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.memory("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("a running process");
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.get_mut().kill();
        let _ = self.child.get_mut().wait();
        if thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            let last = lines[lines.len().saturating_sub(100)..].join("\n");
            eprintln!("--- output of process {} ---\n{}{last}", self.pid(), self.stdout());
        }
    }
}

fn keep(pipe: impl Read, text: &Mutex<String>) {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while pipe.read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        text.lock().push_str(&String::from_utf8_lossy(&line));
        line.clear();
    }
}

fn die_with_parent(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        std::os::unix::process::CommandExt::pre_exec(command, ask);
    }
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: Command) -> Self {
        Process::spawn(command).wait()
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// The standard error of a command that must have refused, and neither panicked nor been killed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(matches!(self.status.code(), Some(1..=100)), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stderr
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success().stdout;
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error} in: {stdout}"))
    }
}
