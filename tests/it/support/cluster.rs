//! A throwaway PostgreSQL server on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Cluster {
    pub port: u16,
    folder: PathBuf,
    keeper: Mutex<Child>,
}

impl Cluster {
    /// The one that all tests of this process use. Never stop or reconfigure it.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::private);
        SHARED.clone()
    }

    /// A running cluster for one test to stop, restart or configure. See [`super::Store::postgres`].
    pub fn private() -> Arc<Self> {
        let path = format!("{}:/usr/bin:/bin", binaries().display());
        let folder = tempfile::Builder::new().prefix("firegate-postgres-").tempdir().unwrap().keep();
        let mut keeper = Command::new("/bin/sh");
        keeper.args(["-c", include_str!("cluster.sh")]).current_dir(&folder);
        keeper.env_clear().env("PATH", path).env("PGDATA", folder.join("data"));
        // In a group of its own, so that it survives Ctrl-C and can clean up.
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        if let Some(user) = other_user() {
            chown(&folder, Some(user), Some(user)).unwrap();
            keeper.uid(user).gid(user);
        }
        let cluster = Self { port: super::free_port(), folder, keeper: Mutex::new(keeper.spawn().unwrap()) };
        cluster.expect_success(&mut cluster.keeper.lock());
        cluster.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\n\
             max_connections = 400\nfsync = off\nfull_page_writes = off",
            cluster.port
        ));
        cluster.start();
        Arc::new(cluster)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://firegate@127.0.0.1:{}/{database}", self.port)
    }

    pub fn connect(&self, database: &str) -> Result<postgres::Client, postgres::Error> {
        postgres::Client::connect(&self.url(database), postgres::NoTls)
    }

    pub fn start(&self) {
        self.control("start");
    }

    /// An orderly stop, which drops every connection.
    pub fn stop(&self) {
        self.control("stop --mode=fast");
    }

    /// Stops without a checkpoint, so that the next start has to recover.
    pub fn crash(&self) {
        self.control("stop --mode=immediate");
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, lines: &str) {
        let mut file = fs::File::options().append(true).open(self.folder.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{lines}").unwrap();
    }

    /// Writes a private file in the data folder, such as `pg_hba.conf`, `server.crt` or `server.key`.
    pub fn write(&self, name: &str, contents: &str) {
        let path = self.folder.join("data").join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, other_user(), other_user()).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    fn control(&self, command: &str) {
        let mut keeper = self.keeper.lock();
        writeln!(keeper.stdin.as_mut().unwrap(), "{command}").unwrap();
        self.expect_success(&mut keeper);
    }

    fn expect_success(&self, keeper: &mut Child) {
        let mut status = String::new();
        BufReader::new(keeper.stdout.as_mut().unwrap()).read_line(&mut status).unwrap();
        assert_eq!(status.trim(), "0", "PostgreSQL failed:\n{}", self.log());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.get_mut().wait();
    }
}

fn other_user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

fn binaries() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let servers = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    servers.max().expect("PostgreSQL is not installed; tests/run installs it")
}
