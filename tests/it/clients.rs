//! The official clients, as published, through the real binary. Their drivers are in tests/clients.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use firegate::simulator::Route;
use serde_json::{Value, json};

use crate::support::*;

const PAGE: &str = include_str!("../../docs/clients.md");

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A gateway, a key of 500 credits, and a home folder with the clients and a long PDF in it.
struct User {
    server: Server,
    rig: Rig,
    key: Key,
    mcp_port: u16,
}

impl User {
    fn new(flags: &[&str]) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| assert!(Command::new(in_project("tests/clients/install")).status().unwrap().success()));
        // The drivers cancel slow crawls, whose last page bills seconds later.
        let rig = Rig::with(json!({"jobs": {"cancel_quiet_ms": null}}));
        rig.simulator.configure(|options| options.status_page_size = 10);
        rig.write("report.pdf", "%PDF ?pages=4 ");
        std::os::unix::fs::symlink(in_project("tests/clients/node_modules"), rig.path("node_modules")).unwrap();
        let key = rig.key("user", ["--daily-credits", "500"].iter().chain(flags).copied());
        Self { server: rig.serve(), rig, key, mcp_port: free_port() }
    }

    fn with_allowance() -> Self {
        Self::new(&["--allowance", "60", "--allow", "scrape,map,search,crawl,batch,agent,parse,extract,browser"])
    }

    /// A shell in which the clients know no address but the gateway's.
    fn shell(&self, script: &str) -> Command {
        let bins = [in_project("target/clients/node/bin"), self.rig.path("node_modules/.bin")];
        let path = format!("{}:{}:{}", bins[0].display(), bins[1].display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(self.rig.store.folder()).env_clear();
        command.env("PATH", path).env("HOME", self.rig.store.folder()).env("DRIVERS", in_project("tests/clients"));
        command.env("PYTHONS", in_project("target/clients")).env("PYTHONDONTWRITEBYTECODE", "1");
        command.env("FIRECRAWL_API_URL", &self.server.proxy.url).env("FIRECRAWL_API_KEY", &self.key.token);
        command.envs(["FIRECRAWL_NO_TELEMETRY", "FIRECRAWL_NO_UPDATE_CHECK", "DO_NOT_TRACK"].map(|name| (name, "1")));
        command.env("npm_config_offline", "true").env("npm_config_update_notifier", "false");
        command
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let process = Process::spawn(self.shell(script));
        // A driver makes dozens of calls and sleeps between polls, so it is given a while for each line it prints.
        let mut shown = 0;
        while process.is_running() {
            eventually("the client to move on", || !process.is_running() || process.stdout().len() > shown);
            shown = process.stdout().len();
        }
        process.wait().success().stdout
    }

    /// Runs a driver, which must walk a crawl's pages, and checks the books.
    #[track_caller]
    fn drive(&self, script: &str) {
        self.run(script);
        assert!(self.polled_with("skip=20"));
        assert!(self.rig.assert_books_match_bill() > 25);
    }

    fn polled_with(&self, query: &str) -> bool {
        self.rig.simulator.requests_to(Route::Status).iter().any(|seen| seen.path.ends_with(query))
    }

    /// The clients fall back on polling, which would hide a broken socket.
    #[track_caller]
    fn assert_socket_was_used(&self) {
        assert!(self.polled_with("skip=0&limit=25"));
    }

    /// A snippet with this user's addresses and key.
    fn fill(&self, snippet: &str) -> String {
        let port = self.mcp_port.to_string();
        snippet
            .replace("3000", &port)
            .replace("http://127.0.0.1:8787", &self.server.proxy.url)
            .replace("fg_...", &self.key.token)
    }

    fn drive_mcp(&self, settings: &str) {
        self.rig.write("mcp.json", self.fill(settings));
        self.drive(r#"exec node "$DRIVERS/mcp.js" mcp.json"#);
    }
}

/// The code blocks of a part of the page, each with its language.
fn snippets(text: &str) -> Vec<(&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// The page's section on MCP, and the sections after it.
fn sections() -> (&'static str, &'static str) {
    PAGE.split_once("\n## REST").unwrap()
}

#[test]
fn the_python_sdk_works_unchanged() {
    let user = User::new(&[]);
    user.drive(r#"exec "$PYTHONS/python/bin/python" -u "$DRIVERS/sdk.py" sync"#);
    user.assert_socket_was_used();
}

#[test]
fn the_async_python_sdk_works_unchanged() {
    let user = User::new(&[]);
    user.drive(r#"exec "$PYTHONS/python/bin/python" -u "$DRIVERS/sdk.py" async"#);
    user.assert_socket_was_used();
}

#[test]
fn the_python_sdk_has_browsers_and_extract_on_an_allowance() {
    let user = User::with_allowance();
    user.run(r#"exec "$PYTHONS/python/bin/python" -u "$DRIVERS/sdk.py" allowance"#);
    assert_eq!(user.rig.assert_books_match_bill(), 2 + 1 + 7 + 23);
}

#[test]
fn the_v1_python_sdk_works_on_an_allowance() {
    let user = User::with_allowance();
    user.drive(r#"exec "$PYTHONS/python-v1/bin/python" -u "$DRIVERS/sdk_v1.py""#);
    user.assert_socket_was_used();
}

#[test]
fn the_javascript_sdk_works_unchanged() {
    let user = User::new(&[]);
    user.drive(r#"exec node "$DRIVERS/sdk.js""#);
    user.assert_socket_was_used();
}

#[test]
fn the_cli_works_unchanged() {
    User::new(&[]).drive(r#"exec node "$DRIVERS/cli.js""#);
}

#[test]
fn the_mcp_server_works_over_stdio_as_the_docs_set_it_up() {
    User::new(&[]).drive_mcp(snippets(sections().0)[0].1);
}

#[test]
fn the_mcp_server_works_over_http_as_the_docs_set_it_up() {
    let [_, ("sh", serve), ("json", settings)] = snippets(sections().0)[..] else { panic!("a snippet has no test") };
    let user = User::new(&[]);
    let mut command = user.shell(&format!("exec env {}", user.fill(serve)));
    command.env_remove("FIRECRAWL_API_KEY");
    let server = Process::spawn(command);
    eventually("the MCP server to listen", || {
        assert!(server.is_running());
        std::net::TcpStream::connect(("127.0.0.1", user.mcp_port)).is_ok()
    });
    user.drive_mcp(settings);
}

#[test]
fn every_other_snippet_in_the_docs_makes_a_billed_call_through_the_gateway() {
    let user = User::with_allowance();
    let api = user.server.with_key(&user.key);
    let spent = || -> Value { api.get("/gateway/budget").json["daily"]["spent"].take() };
    for (language, code) in snippets(sections().1) {
        let before = spent();
        user.rig.write("snippet", user.fill(code));
        let printed = user.run(match language {
            "sh" => "source ./snippet",
            "js" => "node --input-type=module <snippet",
            "python" if code.contains("FirecrawlApp") => r#""$PYTHONS/python-v1/bin/python" snippet"#,
            "python" => r#""$PYTHONS/python/bin/python" snippet"#,
            other => panic!("no way to run {other}"),
        });
        assert!(printed.contains("example.com") && spent() != before, "{code}\n{printed}");
    }
    user.rig.assert_books_match_bill();
}
