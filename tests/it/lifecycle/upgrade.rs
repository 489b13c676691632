//! SIGUSR2.

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use firegate::simulator::{Fault, JobFault};
use http::Method;
use rustix::process::{Pid, kill_process};
use serde_json::json;

use super::{Manager, PAGE, secure};
use crate::support::{Api, Reply, Rig, Server, Signal, eventually, free_port, http_client};

/// Puts a program at the path that [`serve`] starts the gateway by.
fn install(rig: &Rig, program: &str) {
    std::os::unix::fs::symlink(program, rig.path("next")).unwrap();
    fs::rename(rig.path("next"), rig.path("firegate")).unwrap();
}

fn serve(rig: &Rig) -> Server {
    install(rig, env!("CARGO_BIN_EXE_firegate"));
    let mut command = rig.command(["serve"]);
    command.arg0(rig.path("firegate")).env("RUNTIME_DIRECTORY", rig.path(""));
    Server::start(command)
}

/// The process that took over. It shares the first one's output, and is stopped when dropped.
struct Successor(Option<Pid>);

impl Successor {
    fn announced(manager: &Manager) -> Self {
        let pid = Pid::from_raw(manager.expect("MAINPID=")["MAINPID=".len()..].trim().parse().unwrap());
        let successor = Self(pid);
        manager.expect("READY=1");
        successor
    }

    fn upgrade(&mut self, manager: &Manager) {
        kill_process(self.0.unwrap(), Signal::USR2).unwrap();
        // The one before stops by itself.
        std::mem::replace(self, Self::announced(manager)).0.take();
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        let _ = self.0.map(|pid| kill_process(pid, Signal::TERM));
    }
}

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Runs `work` while clients with and without keep-alive call both listeners. Gives the number of scrapes.
fn under_load(agent: &Api, admin: &Api, work: impl FnOnce()) -> u64 {
    let (done, scrapes) = (&AtomicBool::new(false), &AtomicU64::new(0));
    std::thread::scope(|scope| {
        let _done = Raise(done);
        for connection in ["keep-alive", "close", "keep-alive", "close"] {
            scope.spawn(move || {
                while !done.load(Ordering::SeqCst) {
                    let scrape = agent.request(Method::POST, "/v2/scrape").json(&json!({"url": PAGE}));
                    Reply::to(scrape.header("connection", connection)).expect(200);
                    scrapes.fetch_add(1, Ordering::SeqCst);
                    Reply::to(admin.request(Method::GET, "/healthz").header("connection", connection)).expect(200);
                }
            });
        }
        let more_calls = || {
            let before = scrapes.load(Ordering::SeqCst);
            eventually("calls to go through", || scrapes.load(Ordering::SeqCst) > before + 20);
        };
        more_calls();
        work();
        more_calls();
    });
    scrapes.load(Ordering::SeqCst)
}

fn upgrade_twice_under_load(tls: bool) {
    let mut rig = Rig::new();
    let client = if tls { secure(&rig) } else { http_client(None) };
    let (manager, key) = (Manager::of(&mut rig), rig.key("agent", ["--unlimited"]));
    let server = serve(&rig);
    manager.expect("READY=1");
    let [agent, admin] = [server.with_key(&key), server.admin.clone()].map(|api| Api { client: client.clone(), ..api });
    rig.simulator.inject(Fault::job(JobFault::Manual));
    let job = agent.post("/v2/crawl", json!({"url": PAGE, "limit": 5})).expect(200).json;

    let mut successor = None;
    let scrapes = under_load(&agent, &admin, || {
        std::thread::scope(|scope| {
            scope.spawn(|| agent.scrape("https://example.com/?delay_ms=6000").expect(200));
            server.signal(Signal::USR2);
            successor.insert(Successor::announced(&manager)).upgrade(&manager);
        });
        eventually("the first process to end", || !server.is_running());
    });

    rig.simulator.finish(job["id"].as_str().unwrap());
    assert_eq!(rig.assert_books_match_bill(), scrapes + 1 + 5);
    drop(successor);
    manager.expect("STOPPING=1");
    let logs = server.wait().success().stderr;
    assert!(!logs.contains("assumed") && !logs.contains("socket transfer"), "{logs}");
}

#[test]
fn an_upgrade_fails_no_request_and_loses_no_hold() {
    upgrade_twice_under_load(false);
}

#[test]
fn an_upgrade_fails_no_request_over_tls() {
    upgrade_twice_under_load(true);
}

#[test]
fn the_old_process_serves_on_when_the_new_one_can_not_start() {
    let mut rig = Rig::new();
    let (manager, key) = (Manager::of(&mut rig), rig.key("agent", ["--unlimited"]));
    let server = serve(&rig);
    manager.expect("READY=1");
    let fails_with = |cause: &str| {
        server.signal(Signal::USR2);
        let notice = manager.expect("READY=1");
        assert!(notice.contains("the upgrade failed") && notice.contains(cause), "{notice}");
    };
    under_load(&server.with_key(&key), &server.admin, || {
        install(&rig, "/nowhere");
        fails_with("could not run");
        install(&rig, "/bin/false");
        fails_with("ended before it was serving");
        // This one fails only after it has the sockets.
        install(&rig, env!("CARGO_BIN_EXE_firegate"));
        rig.configure(json!({"database": "firegate.yaml"}));
        fails_with("ended before it was serving");
    });
    server.wait_for_log("could not open");
    server.stop().success();
    assert!(
        !fs::read_dir(rig.path("")).unwrap().any(|it| it
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("firegate-"))
    );
}

#[test]
fn an_upgrade_applies_every_setting_even_an_address() {
    let mut rig = Rig::new();
    let manager = Manager::of(&mut rig);
    let server = serve(&rig);
    manager.expect("READY=1");
    let moved = format!("127.0.0.1:{}", free_port());
    rig.configure(json!({"proxy": {"listen": moved}}));
    server.signal(Signal::USR2);
    let successor = Successor::announced(&manager);

    Api::new(&format!("http://{moved}"), None).get("/healthz").expect(200);
    eventually("the first process to end", || !server.is_running());
    assert!(TcpStream::connect(server.address()).is_err());
    server.admin.get("/metrics").expect(200);
    drop(successor);
    server.wait().success();
}
