//! The admin listener of the real binary.

mod guards;
mod keys;
mod pool;
mod reports;
mod second_factor;
mod sign_in;

use std::cell::RefCell;
use std::net::SocketAddr;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Reply, Rig, Server, wait_for};

const PASSWORD: &str = "correct horse battery";
const COOKIE: &str = "firecrawl_lb_dashboard_session";
const AUTH: &str = "/api/dashboard-auth";
const POOL: &str = "/v2/admin/firecrawl";

/// A caller with no token, who keeps the session's cookie and sends the same headers each time.
#[derive(Clone)]
struct Visitor {
    api: Api,
    cookie: RefCell<String>,
    headers: Vec<(&'static str, String)>,
}

impl Visitor {
    fn of(server: &Server) -> Self {
        Self { api: Api::new(&server.admin.url, None), cookie: RefCell::default(), headers: Vec::new() }
    }

    /// Sets the first password, and so is signed in.
    #[track_caller]
    fn first(server: &Server) -> Self {
        let visitor = Self::of(server);
        visitor.set_up(&bootstrap_token(server)).expect(200);
        visitor
    }

    fn with(&self, name: &'static str, value: &str) -> Self {
        let mut visitor = self.clone();
        visitor.headers.push((name, value.into()));
        visitor
    }

    fn at(&self, server: &Server) -> Self {
        Self { api: Api::new(&server.admin.url, None), ..self.clone() }
    }

    #[track_caller]
    fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        let mut request = self.api.request(method, path).header("cookie", format!("a=b; {}", self.cookie.borrow()));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let reply = Reply::to(if body.is_null() { request } else { request.json(&body) });
        if let Some(cookie) = reply.header("set-cookie") {
            self.cookie.replace(cookie.split(';').next().unwrap().into());
        }
        reply
    }

    #[track_caller]
    fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, Value::Null)
    }

    #[track_caller]
    fn auth(&self, route: &str, body: Value) -> Reply {
        self.send(Method::POST, &format!("{AUTH}/{route}"), body)
    }

    #[track_caller]
    fn set_up(&self, token: &str) -> Reply {
        self.auth("password/setup", json!({"password": PASSWORD, "bootstrapToken": token}))
    }

    #[track_caller]
    fn log_in(&self, password: &str) -> Reply {
        self.auth("password/login", json!({"password": password}))
    }

    #[track_caller]
    fn session(&self) -> Value {
        self.get(&format!("{AUTH}/session")).expect(200).json
    }

    #[track_caller]
    fn keys(&self) -> Reply {
        self.get("/admin/keys")
    }
}

impl Reply {
    /// A refusal of the admin listener.
    #[track_caller]
    fn denied(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, self.json["error"]["code"].as_str()), (status, Some(code)), "{}", self.text);
        self
    }

    #[track_caller]
    fn blames(self, status: u16, field: &str) -> Self {
        assert_eq!((self.status, self.json["error"]["field"].as_str()), (status, Some(field)), "{}", self.text);
        self
    }
}

fn serve(overlay: Value) -> (Rig, Server) {
    let rig = Rig::with(overlay);
    let server = rig.serve();
    (rig, server)
}

fn address(server: &Server) -> SocketAddr {
    server.admin.url.split_once("://").unwrap().1.parse().unwrap()
}

fn token_in(text: &str) -> Option<String> {
    Some(text.rsplit_once("/#bootstrap=")?.1.split_whitespace().next()?.into())
}

#[track_caller]
fn bootstrap_token(server: &Server) -> String {
    wait_for("the bootstrap link", || token_in(&(server.stdout() + &server.logs())))
}

/// Oldest first.
#[track_caller]
fn audited(server: &Server, action: &str) -> Vec<Value> {
    let mut records = server.admin.get(&format!("/api/audit-logs?action={action}")).expect(200).json;
    std::mem::take(records.as_array_mut().unwrap()).into_iter().rev().collect()
}

/// Every field of `expected` has that value in `actual`.
#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(field), Some(value), "{field} of {actual:#}");
    }
}

/// One field of each item of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}
