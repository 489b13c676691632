//! What every request passes before its handler.

use std::collections::HashSet;
use std::io::{Read, Write};

use super::*;
use crate::support::{ADMIN_TOKEN, Cluster, PATIENCE, Store, UPSTREAM_KEY, eventually, http_client, raw};

const IPS: &str = "/api/firewall/ips";

/// Each operation of the OpenAPI document, with `x` for every parameter of its path.
fn operations(server: &Server) -> Vec<(Method, String, Value)> {
    let document = server.admin.get("/openapi.json").expect(200).json;
    let parameter = regex::Regex::new(r"\{\w+\}").unwrap();
    let mut found = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let path = parameter.replace_all(path, "x").into();
            found.push((method.to_uppercase().parse().unwrap(), path, operation.clone()));
        }
    }
    found
}

#[test]
fn no_route_is_open_without_credentials_but_health_and_sign_in() {
    let (_rig, server) = serve(json!({"admin": {"metrics_token": "metrics-token-0123456789"}}));
    Visitor::first(&server);
    let stranger = Visitor::of(&server);
    let scraper = stranger.with("authorization", "Bearer metrics-token-0123456789");
    let (mut open, mut closed) = (Vec::new(), 0);
    for (method, path, operation) in operations(&server) {
        if operation["security"].is_null() {
            assert!(path.starts_with(AUTH) || operation["tags"] == json!(["health"]), "{path}");
            open.extend((stranger.send(method, &path, Value::Null).status == 200).then_some(path));
            continue;
        }
        stranger.send(method.clone(), &path, Value::Null).denied(401, "authentication_required");
        scraper.send(method.clone(), &path, Value::Null).expect(if path == "/metrics" { 200 } else { 401 });
        let reply = Reply::to(server.admin.request(method, &path));
        assert!(
            matches!(reply.status, 200 | 400 | 404 | 422) && !reply.text.contains("no such route"),
            "{path}: {reply:?}"
        );
        assert!(!reply.text.contains(ADMIN_TOKEN) && !reply.text.contains(UPSTREAM_KEY), "{path}");
        closed += 1;
    }
    let (logout, session) = (format!("{AUTH}/logout"), format!("{AUTH}/session"));
    open.sort();
    assert_eq!(open, [&logout, &session, "/health", "/health/live", "/health/ready", "/healthz", "/readyz"]);
    assert!(closed > 40, "{closed}");
}

#[test]
fn the_openapi_document_defines_all_that_it_refers_to() {
    let (_rig, server) = serve(json!({}));
    let document = server.admin.get("/openapi.json").expect(200);
    for reference in regex::Regex::new(r##""\$ref":"#([^"]+)""##).unwrap().captures_iter(&document.text) {
        assert!(document.json.pointer(&reference[1]).is_some(), "{}", &reference[1]);
    }
    let mut ids = HashSet::new();
    for (_, path, operation) in operations(&server) {
        assert!(ids.insert(operation["operationId"].to_string()) && operation["summary"].is_string(), "{path}");
    }
}

#[test]
fn in_every_mode_another_sites_page_can_neither_change_anything_nor_rebind() {
    for mode in ["standard", "trusted_header", "disabled"] {
        let settings = json!({"auth_mode": mode, "trust_proxy_headers": true, "allowed_hosts": ["gate.example"]});
        let (_rig, server) = serve(json!({"admin": settings}));
        let user = if mode == "standard" { Visitor::first(&server) } else { Visitor::of(&server) };
        let user = user.with("remote-user", "ada");
        let create = |by: Visitor| {
            by.send(Method::POST, "/admin/keys", json!({"name": fastrand::u64(..).to_string(), "unlimited": true}))
        };
        for (name, value) in [
            ("origin", "https://evil.example"),
            ("origin", "null"),
            ("origin", &server.proxy.url),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
        ] {
            create(user.with(name, value)).denied(403, "cross_origin");
            user.with(name, value).log_in(PASSWORD).denied(403, "cross_origin");
        }
        assert_eq!(user.keys().json["total"], 0);
        for sender in [user.clone(), user.with("origin", &server.admin.url), user.with("sec-fetch-site", "same-origin")]
        {
            create(sender).expect(201);
        }

        for host in ["evil.example", "localhost.evil.example:2465", "127.0.0.1.evil.example"] {
            let rebound = user.with("host", host).with("x-forwarded-host", "localhost");
            rebound.keys().denied(403, "host_not_allowed");
            rebound.get(&format!("{AUTH}/session")).denied(403, "host_not_allowed");
            rebound.with("authorization", "Bearer wrong").keys().expect(403);
            rebound.with("authorization", &format!("Bearer {ADMIN_TOKEN}")).keys().expect(200);
            rebound.get("/healthz").expect(200);
        }
        for host in ["localhost:2465", "Gate.Example:443", "[::1]:2465", "192.0.2.1"] {
            user.with("host", host).keys().expect(200);
        }
    }
}

#[test]
fn every_reply_has_the_standing_headers_and_a_request_id() {
    let (_rig, server) = serve(json!({}));
    let visitor = Visitor::of(&server).with("x-request-id", "mine-1");
    for reply in [
        visitor.get("/healthz").expect(200),
        visitor.keys().expect(401),
        visitor.get("/api/nothing").denied(404, "not_found"),
        visitor.send(Method::PUT, "/readyz", Value::Null).denied(405, "method_not_allowed"),
    ] {
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'self';") && !policy.contains("unsafe"), "{policy}");
        let values =
            ["x-request-id", "cache-control", "x-content-type-options", "x-app-version"].map(|it| reply.header(it));
        assert_eq!(values, ["mine-1", "no-store", "nosniff", env!("CARGO_PKG_VERSION")].map(Some));
    }
    let created = server.admin.post("/admin/groups", json!({"name": "team", "unlimited": true})).expect(201);
    let by = json!({"actor": "token", "actorIp": "127.0.0.1", "requestId": created.header("x-request-id").unwrap()});
    assert_has(&audited(&server, "group_created")[0], by);
}

#[test]
fn the_allowlist_takes_addresses_and_ranges_and_keeps_a_remote_caller_from_locking_itself_out() {
    let (rig, server) = serve(json!({"admin": {"trust_proxy_headers": true}}));
    let holder = Visitor::of(&server).with("authorization", &format!("Bearer {ADMIN_TOKEN}"));
    let from = |hops| holder.with("x-forwarded-for", hops);
    let add = |ip| from("10.1.2.3").send(Method::POST, IPS, json!({"ipAddress": ip}));
    let remove = |ip| from("10.1.2.3").send(Method::DELETE, &format!("{IPS}/{ip}"), Value::Null);
    assert_has(&holder.get(IPS).json, json!({"mode": "allow_all", "entries": []}));
    add("10.1.2").denied(400, "invalid_ip");
    add("192.0.2.7").denied(409, "would_lock_out");
    assert_eq!(add(" 10.1.9.9/16 ").expect(200).json["ipAddress"], "10.1.0.0/16");
    assert_eq!(add("::ffff:192.0.2.7").expect(200).json["ipAddress"], "192.0.2.7");
    add("192.0.2.7/32").denied(409, "ip_exists");
    remove("10.1.0.0%2F16").denied(409, "would_lock_out");
    remove("192.0.2.8").denied(404, "ip_not_found");

    for admitted in ["192.0.2.7", "192.0.2.7:4711", "203.0.113.1, 10.1.0.1, 127.0.0.1"] {
        from(admitted).keys().expect(200);
    }
    for refused in ["203.0.113.1", "10.1.0.1, 203.0.113.1", "127.0.0.1, 203.0.113.1"] {
        for path in ["/admin/keys", IPS, "/metrics", "/api/dashboard-auth/session"] {
            from(refused).get(path).denied(403, "ip_forbidden");
        }
        from(refused).get("/readyz").expect(200);
    }
    from("10.1.0.1, unknown").keys().expect(400);
    assert_eq!(remove("192.0.2.7").expect(200).json, json!({"status": "deleted"}));
    from("192.0.2.7").keys().expect(403);

    assert_eq!(rig.cli(["admin", "clear-allowlist", "--json"]).json(), json!({"removed": 1}));
    from("203.0.113.1").keys().expect(200);
}

#[test]
fn the_allowlist_spares_the_proxy_and_can_be_mended_from_loopback() {
    let (rig, server) = serve(json!({}));
    server.admin.post(IPS, json!({"ip_address": "192.0.2.7"})).expect(200);
    // No proxy is trusted, so the header is hearsay.
    Reply::to(server.admin.request(Method::GET, "/admin/keys").header("x-forwarded-for", "192.0.2.7")).expect(403);
    server.with_key(&rig.key("agent", ["--unlimited"])).scrape("https://example.com").expect(200);
    Visitor::of(&server).get(IPS).expect(401);
    assert_eq!(server.admin.get(IPS).json["mode"], "allowlist_active");
    server.admin.delete(&format!("{IPS}/192.0.2.7")).expect(200);
    server.admin.get("/admin/keys").expect(200);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let (_rig, server) = serve(json!({"proxy": {"client_timeout_ms": 1000}}));
    let head = format!("POST {AUTH}/password/login HTTP/1.1\r\nHost: localhost\r\n");
    assert_eq!(raw(address(&server), &head), "");
    assert!(raw(address(&server), format!("{head}Content-Length: 9\r\n\r\n{{")).starts_with("HTTP/1.1 408"));
}

#[test]
fn oversized_headers_and_bodies_are_refused_but_a_quote_may_be_large() {
    let (_rig, server) = serve(json!({}));
    let head = format!("GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(200_000));
    assert!(raw(address(&server), head).starts_with("HTTP/1.1 431"));
    let batch = json!({"path": "/v2/batch/scrape", "body": {"urls": vec!["https://example.com/a"; 4000]}});
    server.admin.post("/admin/routing", batch).expect(200);
    Visitor::of(&server).log_in(&"x".repeat(70_000)).denied(413, "body_too_large");
}

#[test]
fn an_idle_connection_does_not_hold_up_a_shutdown() {
    let (_rig, server) = serve(json!({"proxy": {"client_timeout_ms": 600_000}}));
    let mut idle = std::net::TcpStream::connect(address(&server)).unwrap();
    idle.set_read_timeout(Some(PATIENCE)).unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert!(idle.read(&mut [0; 4096]).unwrap() > 0);
    server.stop().success();
}

#[test]
fn over_tls_the_cookie_is_secure() {
    let (rig, made) = (Rig::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let (certificate, key) =
        (rig.write("a.pem", made.cert.pem()), rig.write("a.key", made.signing_key.serialize_pem()));
    rig.configure(json!({"admin": {"tls": {"cert_file": certificate, "key_file": key}}}));
    let server = rig.serve();
    let mut visitor = Visitor::of(&server);
    visitor.api.client = http_client(Some(&certificate));
    assert!(visitor.set_up(&bootstrap_token(&server)).expect(200).header("set-cookie").unwrap().ends_with("; Secure"));
    visitor.keys().expect(200);
}

#[test]
fn without_its_database_the_listener_is_live_but_not_ready_and_still_gives_metrics() {
    let cluster = Cluster::private();
    let rig = Rig::on(Store::postgres(&cluster));
    let server = rig.serve();
    let visitor = Visitor::first(&server);
    assert_eq!(visitor.get("/health/ready").json, json!({"status": "ok", "checks": {"database": "ok"}}));
    cluster.stop();
    assert_eq!(visitor.get("/health").expect(200).json, json!({"status": "ok"}));
    visitor.get("/readyz").denied(503, "ledger_unavailable");
    visitor.keys().denied(503, "ledger_unavailable");
    server.admin.get("/metrics").expect(200);
    cluster.start();
    eventually("the session to work again", || visitor.keys().status == 200);
}
