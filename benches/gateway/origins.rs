//! What the gateways stand in front of, and the two that firegate is compared with.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use async_trait::async_trait;
use pingora::prelude::{HttpPeer, ProxyHttp, Server, Session, http_proxy_service};
use serde_json::{Value, json};

use crate::Options;
use crate::process::{Process, free_port};

/// The one job that the origin knows.
pub const JOB: &str = "01990000-0000-7000-8000-000000000001";

/// One nginx that answers like Firecrawl, on a port for each size of reply.
pub struct Bed {
    pub short: u16,
    pub short_over_tls: u16,
    pub megabyte: u16,
    pub huge: u16,
    pub runtime: tokio::runtime::Runtime,
    pub origin: Process,
    /// On the disk that the build is on, since a temporary folder may be in memory, where a sync costs nothing.
    folder: tempfile::TempDir,
}

/// A proxy that does nothing else.
pub struct Plain {
    pub url: String,
    pub process: Process,
}

impl Bed {
    pub fn start(options: &Options) -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let write = |name: &str, text: String| std::fs::write(folder.path().join(name), text);
        write("megabyte.json", scrape(1 << 20).to_string())?;
        write("huge.json", scrape(50 << 20).to_string())?;
        let documents: Vec<Value> = (0..100).map(|_| scrape(100 << 10)["data"].take()).collect();
        let page = json!({
            "success": true, "status": "completed", "completed": 200, "total": 200, "creditsUsed": 200,
            "next": format!("http://127.0.0.1/v2/crawl/{JOB}?skip=100"), "data": documents,
        });
        write("page.json", page.to_string())?;
        let certified = rcgen::generate_simple_self_signed(["localhost".into()])?;
        write("cert.pem", certified.cert.pem())?;
        write("key.pem", certified.signing_key.serialize_pem())?;

        let short = if options.origin_port == 0 { free_port()? } else { options.origin_port };
        let (short_over_tls, megabyte, huge) = (free_port()?, free_port()?, free_port()?);
        // Like Firecrawl's, each scrape's id is new and sorts after the last.
        let reply = scrape(1700).to_string().replace(JOB, "${stamp}-0000-7000-${connection}").replace('\\', "\\\\");
        let common = format!(
            r#"location / {{ return 404; }}
               location = /v2/team/credit-usage {{ return 200 '{{"data":{{"remainingCredits":1e12,"planCredits":1e12}}}}'; }}
               location = /v2/crawl {{ return 200 '{{"success":true,"id":"{JOB}","url":"http://127.0.0.1/"}}'; }}
               location /v2/crawl/ {{ try_files /page.json =404; }}"#
        );
        let file = |port, name| {
            format!(
                "server {{ listen 127.0.0.1:{port}; {common} location = /v2/scrape {{ error_page 405 =200 $uri; alias {name}; }} }}"
            )
        };
        let servers = format!(
            r"map $msec $stamp {{ ~^(\d+)\.(\d+)$ $1$2; }}
              server {{
                  listen 127.0.0.1:{short}; listen 127.0.0.1:{short_over_tls} ssl;
                  ssl_certificate cert.pem; ssl_certificate_key key.pem;
                  {common} location = /v2/scrape {{ return 200 '{reply}'; }}
              }}
              {} {}",
            file(megabyte, "megabyte.json"),
            file(huge, "huge.json")
        );
        let origin = nginx(folder.path().into(), &servers, short)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { short, short_over_tls, megabyte, huge, runtime, origin, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn nginx(&self, upstream: u16) -> Result<Plain> {
        let port = free_port()?;
        let servers = format!(
            r#"upstream origin {{ server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 100000000; }}
               server {{
                   listen 127.0.0.1:{port};
                   location / {{
                       proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
                       proxy_buffer_size 64k; proxy_buffers 8 64k; proxy_max_temp_file_size 0;
                   }}
               }}"#
        );
        Ok(Plain { url: local(port), process: nginx(self.folder.path().into(), &servers, port)? })
    }

    pub fn stock(&self, upstream: u16) -> Result<Plain> {
        let (port, mut command) = (free_port()?, Command::new(std::env::current_exe()?));
        command.args(["--stock", &format!("127.0.0.1:{port}"), &format!("127.0.0.1:{upstream}")]);
        Ok(Plain { url: local(port), process: Process::listening(&mut command, port)? })
    }
}

pub fn local(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

fn nginx(folder: PathBuf, servers: &str, port: u16) -> Result<Process> {
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let conf = format!(
        "daemon off; master_process off; pid {port}.pid; events {{ worker_connections 4096; }}
         http {{
             access_log off; sendfile on; keepalive_requests 100000000; default_type application/json; root .;
             {} {servers}
         }}",
        temporary.join(" ")
    );
    std::fs::write(folder.join(format!("{port}.conf")), conf)?;
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", &format!("{port}.conf"), "-p"]).arg(&folder).stdin(Stdio::null());
    Process::listening(&mut command, port)
}

/// A scrape's reply, with Markdown that has the line breaks, quotes and links of a real page.
fn scrape(bytes: usize) -> Value {
    const WORDS: [&str; 12] =
        ["the", "gateway", "of", "credits", "and", "a", "request", "is", "settled", "once", "café", "between"];
    let (mut random, mut markdown) = (fastrand::Rng::with_seed(bytes as u64), String::new());
    while markdown.len() < bytes {
        let word = WORDS[random.usize(..WORDS.len())];
        let _ = match random.u8(..40) {
            0 => write!(markdown, "\n\n## {word} "),
            1..=3 => write!(markdown, "\n- {word} "),
            4 => write!(markdown, "\"{word}\" "),
            5 => write!(markdown, "[{word}](https://example.com/{word}) "),
            _ => write!(markdown, "{word} "),
        };
    }
    let metadata = json!({
        "title": "A page", "scrapeId": JOB, "sourceURL": "https://example.com/page", "url": "https://example.com/page",
        "statusCode": 200, "contentType": "text/html", "proxyUsed": "basic", "cacheState": "miss", "creditsUsed": 1,
    });
    json!({ "success": true, "data": { "markdown": markdown, "metadata": metadata } })
}

struct Stock(std::net::SocketAddr);

#[async_trait]
impl ProxyHttp for Stock {
    type CTX = ();

    fn new_ctx(&self) {}

    async fn upstream_peer(&self, _: &mut Session, _: &mut ()) -> pingora::Result<Box<HttpPeer>> {
        Ok(Box::new(HttpPeer::new(self.0, false, String::new())))
    }
}

/// Pingora at its defaults, which are one thread and no filters.
pub fn run_stock(listen: &str, upstream: &str) -> ! {
    let mut server = Server::new(None).expect("the default configuration");
    server.bootstrap();
    let mut service = http_proxy_service(&server.configuration, Stock(upstream.parse().expect("an address")));
    service.add_tcp(listen);
    server.add_service(service);
    server.run_forever()
}
