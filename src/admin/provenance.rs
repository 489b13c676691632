//! What a request's headers show of where it came from. No I/O.

use std::net::{IpAddr, SocketAddr};

use http::uri::Authority;
use http::{HeaderMap, header};

use crate::config;

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn is_trusted_proxy(settings: &config::Admin, ip: IpAddr) -> bool {
    settings.trust_proxy_headers && settings.trusted_proxies.iter().any(|network| network.contains(&ip))
}

/// Reads `X-Forwarded-For` from the right to the first hop that is not a trusted proxy: the rest is hearsay.
/// `None` if that hop is unreadable, since taking the proxy's address instead could pass the allowlist.
pub fn client(settings: &config::Admin, peer: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
    let lines = headers.get_all("x-forwarded-for").into_iter();
    let mut hops = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    let mut client = peer;
    while is_trusted_proxy(settings, client)
        && let Some(hop) = hops.next_back()
    {
        let hop = str::from_utf8(hop).ok()?.trim();
        client = hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|socket| socket.ip())).ok()?.to_canonical();
    }
    Some(client)
}

pub fn is_https(settings: &config::Admin, peer: IpAddr, headers: &HeaderMap) -> bool {
    let forwarded = text(headers, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"));
    settings.tls.is_some() || (forwarded && is_trusted_proxy(settings, peer))
}

/// A stranger's page can point its own name at this listener (DNS rebinding), but can't change the `Host` it sends.
pub fn is_known_host(settings: &config::Admin, headers: &HeaderMap) -> bool {
    host(headers).is_some_and(|authority| {
        let name = authority.host();
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let mut known = settings.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        is_address || known.any(|known| known.eq_ignore_ascii_case(name) || authority == known)
    })
}

/// Whether a browser sent this for another origin's page. Scripts send neither header, and pass.
pub fn is_cross_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    // Browsers send only `Origin` to a plain-HTTP host other than localhost.
    headers.get(header::ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        !origin.zip(host(headers)).is_some_and(|((_scheme, origin), host)| host == origin)
    })
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    text(headers, header::HOST)?.parse().ok()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // As bytes: another program on this host may have set a cookie that is not ASCII.
    let pairs =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The user that a trusted proxy vouches for. Of two values, one may be the client's own, so neither counts.
pub fn proxied_user(settings: &config::Admin, peer: IpAddr, headers: &HeaderMap) -> Option<String> {
    let mut values = headers.get_all(&settings.proxy_header).into_iter();
    let user = values.next().filter(|_| values.next().is_none() && is_trusted_proxy(settings, peer))?;
    let user: String = String::from_utf8_lossy(user.as_bytes()).trim().chars().take(200).collect();
    (!user.is_empty()).then_some(user)
}
