//! Plain blocking HTTP.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::LazyLock;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::PATIENCE;

/// Follows no redirect and uses no proxy. It trusts `ca_file`, or else the system's authorities.
pub fn http_client(ca_file: Option<&Path>) -> Client {
    let builder = Client::builder().use_preconfigured_tls(firegate::tls::client(ca_file).unwrap());
    builder.no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build().unwrap()
}

/// A listener, as one caller sees it.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: Option<String>,
    pub client: Client,
}

impl Api {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| http_client(None));
        Self { url: url.into(), token: token.map(Into::into), client: CLIENT.clone() }
    }

    /// For headers or odd bodies: finish it with [`Reply::to`]. `path` may also be a link that this listener gave.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let path = path.strip_prefix(&self.url).unwrap_or(path);
        assert!(path.starts_with('/'), "{path} is not on {}", self.url);
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body))
    }

    #[track_caller]
    pub fn scrape(&self, url: &str) -> Reply {
        self.post("/v2/scrape", json!({"url": url}))
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Reply {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).unwrap()
    }

    /// For a request that may be cut off.
    pub fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text()?);
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, self.json["code"].as_str()), (status, Some(code)), "{}", self.text);
        self
    }
}

/// Sends bytes as they are, and reads until the server closes: say `Connection: close` in a well-formed request.
pub fn raw(address: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A server may answer and hang up before it has read everything.
    let _ = stream.write_all(request.as_ref());
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "after {}", String::from_utf8_lossy(&answer));
    }
    String::from_utf8_lossy(&answer).into_owned()
}
