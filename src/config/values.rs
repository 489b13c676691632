//! How single values are read and shown.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};
use url::Url;

use super::Database;
use crate::seal;

/// Parses inside the visitor, where the decoder still knows the value's place.
struct Parse<T>(fn(&str) -> Result<T, &'static str>);

impl<T> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }
}

pub(super) fn address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    from.deserialize_str(Parse(|text| {
        let numeric = text.to_lowercase().replace("localhost:", "127.0.0.1:");
        numeric.parse().or(Err("expected an IP address or localhost, and a port, such as 127.0.0.1:8787"))
    }))
}

struct Network(IpNet);

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Parse(|text| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network.map(Self).or(Err("expected an IP address, or a range such as 10.0.0.0/8"))
        }))
    }
}

pub(super) fn networks<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    Ok(Vec::<Network>::deserialize(from)?.into_iter().map(|network| network.0).collect())
}

pub(super) fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that starts with http:// or https://")
}

/// A URL that paths are appended to, and that may be logged.
pub(super) fn base_url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    from.deserialize_str(Parse(|text| {
        let url = http_url(text)?;
        let extras = url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty();
        if extras { Err("the URL must have no user name, password, query or fragment") } else { Ok(url) }
    }))
}

pub(super) fn some_base_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    base_url(from).map(Some)
}

pub(super) fn digest<S: Serializer>(secret: &SecretString, to: S) -> Result<S::Ok, S::Error> {
    seal::digest(secret.expose_secret()).serialize(to)
}

pub(super) fn some_digest<S: Serializer>(secret: &Option<SecretString>, to: S) -> Result<S::Ok, S::Error> {
    secret.as_ref().map(|secret| seal::digest(secret.expose_secret())).serialize(to)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not `Url`: PostgreSQL takes several hosts, and passwords with characters that a URL forbids.
        static IN_QUERY: LazyLock<Regex> = LazyLock::new(|| Regex::new("(password=)[^&]*").expect("a valid pattern"));
        static IN_USER: LazyLock<Regex> = LazyLock::new(|| Regex::new("(://[^:]*:).*@").expect("a valid pattern"));
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => {
                f.write_str(&IN_USER.replace(&IN_QUERY.replace_all(url.expose_secret(), "${1}***"), "${1}***@"))
            }
        }
    }
}
