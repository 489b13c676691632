//! The real binary, with a simulator, a database and a configuration of its own.

use std::path::PathBuf;
use std::process::Command;

use firegate::simulator::{Options, Simulator, Team};
use serde_json::{Value, json};

use super::{Output, Server, Store, wait_for};

pub const ADMIN_TOKEN: &str = "admin-token-for-tests-0123456789abcdef";
/// The id of the default account, and the name of its team in the simulator.
pub const ACCOUNT: &str = "main";
pub const UPSTREAM_KEY: &str = "fc-0123456789abcdef0123456789abcdef";

pub struct Rig {
    pub simulator: Simulator,
    pub store: Store,
    /// The whole environment of every command.
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub id: String,
    pub name: String,
    pub token: String,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Store::new())
    }

    /// The defaults under `overlay`: see [`Self::configure`].
    pub fn with(overlay: Value) -> Self {
        let rig = Self::new();
        rig.configure(overlay);
        rig
    }

    pub fn on(store: Store) -> Self {
        let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), Options::default()).unwrap();
        simulator.add_team(Team::new(ACCOUNT).key(UPSTREAM_KEY));
        let rig = Self { simulator, store, env: Vec::new() };
        rig.write_config(&json!({
            "proxy": {"listen": "127.0.0.1:0", "threads": 2},
            "admin": {"listen": "127.0.0.1:0", "token": ADMIN_TOKEN},
            "database": rig.store.location(),
            "encryption_key_file": rig.path("encryption.key"),
            "upstream": {"url": rig.simulator.url()},
            "jobs": {"poll_interval_ms": 1000, "max_poll_interval_ms": 1000, "cancel_quiet_ms": 1000},
            "accounts": [{"id": ACCOUNT, "credentials": [{"id": "main-primary", "api_key": UPSTREAM_KEY}]}],
        }));
        rig
    }

    /// Changes the configuration file. Objects merge, `null` removes a setting, and anything else replaces it.
    pub fn configure(&self, overlay: Value) {
        let mut config = serde_json::from_slice(&std::fs::read(self.config_file()).unwrap()).unwrap();
        merge(&mut config, overlay);
        self.write_config(&config);
    }

    fn write_config(&self, config: &Value) {
        let upstream: url::Url = config["upstream"]["url"].as_str().expect("an upstream").parse().unwrap();
        assert!(matches!(upstream.host_str(), Some("127.0.0.1" | "localhost")), "tests stay on loopback");
        self.write("firegate.yaml", format!("{config:#}"));
    }

    pub fn config_file(&self) -> PathBuf {
        self.path("firegate.yaml")
    }

    /// A file in the test's folder, where commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.store.folder().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// The binary with this rig's configuration, for [`Output::of`] or [`Server::start`].
    pub fn command(&self, args: impl IntoIterator<Item: AsRef<str>>) -> Command {
        let mut command = self.unconfigured(args);
        command.env_remove("FIREGATE_UPSTREAM_URL").env("FIREGATE_CONFIG", self.config_file());
        command
    }

    /// The binary with no setting but the upstream. Give it listeners on port 0 before it serves.
    pub fn unconfigured(&self, args: impl IntoIterator<Item: AsRef<str>>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_firegate"));
        command.args(args.into_iter().map(|arg| arg.as_ref().to_owned())).current_dir(self.store.folder());
        command.env_clear().envs(self.env.clone()).env("FIREGATE_UPSTREAM_URL", self.simulator.url());
        command
    }

    #[track_caller]
    pub fn cli(&self, args: impl IntoIterator<Item: AsRef<str>>) -> Output {
        Output::of(self.command(args))
    }

    #[track_caller]
    pub fn key<'a>(&self, name: &'a str, flags: impl IntoIterator<Item = &'a str>) -> Key {
        let created = self.cli(["key", "create", name, "--json"].into_iter().chain(flags)).json();
        let [id, name, token] = ["id", "name", "key"].map(|field| created[field].as_str().unwrap().to_owned());
        Key { id, name, token }
    }

    /// Starts one more gateway on this database.
    #[track_caller]
    pub fn serve(&self) -> Server {
        Server::start(self.command(["serve"]))
    }

    /// Replaces a gateway, after SIGTERM if it still runs. The ports change unless they were configured.
    #[track_caller]
    pub fn restart(&self, server: &mut Server) {
        server.stop();
        *server = self.serve();
    }

    #[track_caller]
    pub fn usage(&self) -> Usage {
        Usage(self.cli(["usage", "--json"]).json())
    }

    /// Waits until the simulator is idle and nothing is held. Jobs end only while a gateway runs.
    #[track_caller]
    pub fn settled(&self) -> Usage {
        wait_for("every hold to end", || {
            self.simulator.wait_idle();
            Some(self.usage()).filter(|usage| usage.total("held") == 0 && self.simulator.is_idle())
        })
    }

    /// Once [`Self::settled`], the keys have spent what was billed and the ledger verifies. Gives that amount.
    #[track_caller]
    pub fn assert_books_match_bill(&self) -> u64 {
        let usage = self.settled();
        assert_eq!(usage.total("spent"), self.simulator.bill().total, "booked and billed differ: {:#}", usage.0);
        self.cli(["ledger", "verify"]).success();
        usage.total("spent")
    }
}

fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (name, value) in overlay {
                match value {
                    Value::Null => drop(base.shift_remove(&name)),
                    value => merge(base.entry(name).or_insert(Value::Null), value),
                }
            }
        }
        (base, overlay) => *base = overlay,
    }
}

/// The document of `firegate usage` and `GET /admin/usage`.
#[derive(Debug)]
pub struct Usage(pub Value);

impl Usage {
    #[track_caller]
    pub fn key(&self, key: &Key) -> &Value {
        self.keys().find(|listed| listed["id"] == key.id).expect("the key in the usage document")
    }

    /// Over the key's lifetime.
    #[track_caller]
    pub fn spent(&self, key: &Key) -> u64 {
        self.key(key)["lifetime"]["spent"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn held(&self, key: &Key) -> u64 {
        self.key(key)["lifetime"]["held"].as_u64().unwrap()
    }

    /// Of `spent` or `held`, over all keys. A child's figures are already in its parent's.
    pub fn total(&self, figure: &str) -> u64 {
        let roots = self.keys().filter(|key| key["parent"].is_null());
        roots.map(|key| key["lifetime"][figure].as_u64().unwrap()).sum()
    }

    /// The most recent ones.
    pub fn entries(&self) -> &[Value] {
        self.0["ledger"].as_array().unwrap()
    }

    fn keys(&self) -> impl Iterator<Item = &Value> {
        self.0["keys"].as_array().unwrap().iter()
    }
}
