//! The three modes, the password, and sessions.

use super::*;
use crate::support::{ADMIN_TOKEN, in_parallel};

#[test]
fn the_first_password_takes_the_bootstrap_token_even_from_loopback_and_only_once() {
    let (_rig, server) = serve(json!({}));
    let (visitor, token) = (Visitor::of(&server), bootstrap_token(&server));
    let fresh = json!({
        "authenticated": false, "passwordRequired": false, "totpRequiredOnLogin": false, "totpConfigured": false,
        "bootstrapRequired": true, "bootstrapTokenConfigured": true, "authMode": "standard",
        "passwordManagementEnabled": true, "passwordSessionActive": false,
    });
    assert_eq!(visitor.session(), fresh);
    visitor.keys().denied(401, "bootstrap_required");
    visitor.log_in(PASSWORD).denied(400, "password_not_configured");
    visitor.auth("password/setup", json!({"password": PASSWORD})).denied(401, "invalid_bootstrap_token");
    visitor.set_up("a guess").denied(401, "invalid_bootstrap_token");
    assert_eq!(audited(&server, "login_failed").len(), 2);
    let set_up =
        |password: &str| visitor.auth("password/setup", json!({"password": password, "bootstrap_token": token}));
    set_up("  seven77  ").denied(422, "validation_error").blames(422, "password");
    set_up(&"é".repeat(37)).denied(422, "password_too_long");

    let reply = set_up(PASSWORD).expect(200);
    assert_has(&reply.json, json!({"authenticated": true, "bootstrapRequired": false, "passwordSessionActive": true}));
    let cookie = reply.header("set-cookie").unwrap();
    assert!(
        cookie.starts_with(COOKIE) && cookie.ends_with("; Max-Age=43200; Path=/; HttpOnly; SameSite=Lax"),
        "{cookie}"
    );
    visitor.keys().expect(200);
    Visitor::of(&server).set_up(&token).denied(409, "password_already_configured");
    Visitor::of(&server).keys().denied(401, "authentication_required");
}

#[test]
fn replicas_and_restarts_share_the_bootstrap_token_and_sessions() {
    let (rig, mut one) = serve(json!({}));
    let (two, token) = (rig.serve(), bootstrap_token(&one));
    rig.restart(&mut one);
    assert_eq!([bootstrap_token(&one), bootstrap_token(&two)], [&*token; 2]);

    let racers = in_parallel(4, |n| {
        let visitor = Visitor::of([&one, &two][n % 2]);
        (visitor.set_up(&token).status, visitor)
    });
    let mut statuses: Vec<_> = racers.iter().map(|racer| racer.0).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409]);

    let winner = &racers.iter().find(|racer| racer.0 == 200).unwrap().1;
    rig.restart(&mut one);
    winner.at(&one).keys().expect(200);
    assert_eq!(token_in(&(one.stdout() + &one.logs())), None);
    winner.at(&two).auth("logout", Value::Null).expect(200);
    winner.at(&one).keys().denied(401, "authentication_required");
}

#[test]
fn a_configured_bootstrap_token_works_and_is_not_printed() {
    let (_rig, server) = serve(json!({"admin": {"bootstrap_token": "chosen-by-the-operator"}}));
    Visitor::of(&server).set_up("chosen-by-the-operator").expect(200);
    let output = server.stop();
    assert!(!(output.stdout + &output.stderr).contains("chosen-by-the-operator"));
}

#[test]
fn a_kept_cookie_is_useless_after_a_logout_a_password_change_or_twelve_hours() {
    let (rig, server) = serve(json!({}));
    let visitor = Visitor::first(&server);
    let kept = visitor.clone();
    assert!(visitor.auth("logout", Value::Null).expect(200).header("set-cookie").unwrap().contains("Max-Age=0"));
    kept.keys().denied(401, "authentication_required");

    let elsewhere = Visitor::of(&server);
    for each in [&visitor, &elsewhere] {
        each.log_in(PASSWORD).expect(200);
    }
    let kept = visitor.clone();
    let change =
        |from: &str| visitor.auth("password/change", json!({"currentPassword": from, "newPassword": "a newer one"}));
    change("not the password").denied(401, "invalid_credentials").blames(401, "currentPassword");
    assert_eq!(change(PASSWORD).expect(200).json, json!({"status": "ok"}));
    kept.keys().expect(401);
    elsewhere.keys().expect(401);
    visitor.keys().expect(200);
    elsewhere.log_in(PASSWORD).denied(401, "invalid_credentials");
    elsewhere.log_in("a newer one").expect(200);

    rig.store.execute("UPDATE sessions SET expires_at = expires_at - 12 * 3600 * 1000 - 1000");
    visitor.keys().expect(401);
}

#[test]
fn guesses_are_throttled_across_replicas_and_by_address() {
    let (rig, one) = serve(json!({"admin": {"trust_proxy_headers": true}}));
    let two = rig.serve();
    Visitor::first(&one);
    let from = |server, ip| Visitor::of(server).with("x-forwarded-for", ip);
    // One host can pick any address in its /64.
    let statuses =
        in_parallel(20, |n| from([&one, &two][n % 2], ["2001:db8::1", "2001:db8::2"][n / 10]).log_in("guess").status);
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    assert_eq!((count(401), count(429)), (8, 12));

    let refused = from(&two, "2001:db8::3").log_in(PASSWORD).denied(429, "password_rate_limited");
    assert!((1..=60).contains(&refused.header("retry-after").unwrap().parse::<u32>().unwrap()));
    for _ in 0..10 {
        from(&two, "192.0.2.7").log_in(PASSWORD).expect(200);
    }
    rig.store.execute("UPDATE attempts SET at = at - 61000");
    from(&one, "2001:db8::1").log_in(PASSWORD).expect(200);
    assert_eq!(audited(&one, "login_failed").len(), 8);
    assert_has(&audited(&one, "login_success")[0], json!({"actorIp": "192.0.2.7", "actor": "dashboard"}));
}

#[test]
fn removing_or_resetting_the_password_signs_everyone_out_and_makes_a_new_token() {
    let (rig, server) = serve(json!({}));
    let (first_token, visitor) = (bootstrap_token(&server), Visitor::first(&server));
    let remove =
        |password| visitor.clone().send(Method::DELETE, &format!("{AUTH}/password"), json!({"password": password}));
    remove("not the password").denied(401, "invalid_credentials");
    remove(PASSWORD).expect(200);
    visitor.keys().denied(401, "bootstrap_required");
    visitor.set_up(&first_token).denied(401, "invalid_bootstrap_token");
    let second_token = wait_for("a new link", || token_in(&server.logs()).filter(|token| *token != first_token));
    visitor.set_up(&second_token).expect(200);

    let third_token = token_in(&rig.cli(["admin", "reset-password"]).success().stdout).unwrap();
    visitor.keys().denied(401, "bootstrap_required");
    visitor.set_up(&second_token).denied(401, "invalid_bootstrap_token");
    // The token is sealed, and so has to survive a new key file.
    rig.cli(["account", "rotate-key"]).success();
    visitor.at(&rig.serve()).set_up(&third_token).expect(200);
    assert_eq!(each(&audited(&server, "password_removed").into(), "actor"), ["dashboard", "cli"]);
}

#[test]
fn a_token_opens_the_api_but_not_the_password() {
    let (rig, server) = serve(json!({"admin": {"metrics_token": "metrics-token-0123456789"}}));
    Visitor::first(&server);
    let holding = |token: &str| Visitor::of(&server).with("authorization", &format!("bearer {token}"));
    let administrator = holding(ADMIN_TOKEN);
    administrator.keys().expect(200);
    assert_has(&administrator.session(), json!({"authenticated": true, "passwordSessionActive": false}));
    let change = json!({"currentPassword": PASSWORD, "newPassword": "a newer one"});
    administrator.auth("password/change", change).denied(401, "authentication_required");

    let agent = rig.key("agent", ["--unlimited"]);
    for wrong in [&ADMIN_TOKEN[1..], &format!("{ADMIN_TOKEN}0"), "", &agent.token] {
        holding(wrong).keys().denied(401, "authentication_required");
        holding(wrong).get("/metrics").expect(401);
    }
    for reader in [administrator, holding("metrics-token-0123456789")] {
        assert!(reader.get("/metrics").expect(200).text.contains("# TYPE firegate_"));
    }
}

#[test]
fn a_trusted_proxy_names_the_user_and_the_password_is_the_fallback() {
    let mode = json!({"auth_mode": "trusted_header", "trust_proxy_headers": true, "proxy_header": "X-Auth-User"});
    let (rig, mut server) = serve(json!({"admin": mode}));
    let stranger = Visitor::of(&server);
    let user = stranger.with("x-auth-user", "ada");
    for visitor in [stranger.clone(), stranger.with("x-auth-user", ""), user.with("x-auth-user", "eve")] {
        visitor.keys().denied(401, "proxy_auth_required");
        visitor.set_up("").denied(401, "proxy_auth_required");
    }
    user.send(Method::POST, "/admin/keys", json!({"name": "a", "unlimited": true})).expect(201);
    assert_eq!(audited(&server, "key_created")[0]["actor"], "user:ada");
    user.clone().auth("password/setup", json!({"password": PASSWORD})).expect(200);
    stranger.keys().denied(401, "authentication_required");
    stranger.log_in(PASSWORD).expect(200);
    stranger.keys().expect(200);

    rig.configure(json!({"admin": {"trusted_proxies": ["10.0.0.0/8"]}}));
    rig.restart(&mut server);
    user.at(&server).with("x-forwarded-for", "10.0.0.1").keys().expect(401);
}

#[test]
fn the_proxy_header_means_nothing_in_the_standard_mode() {
    let (_rig, server) = serve(json!({"admin": {"trust_proxy_headers": true}}));
    let visitor = Visitor::of(&server).with("remote-user", "ada").with("x-forwarded-proto", "https");
    visitor.keys().denied(401, "bootstrap_required");
    let reply = visitor.set_up(&bootstrap_token(&server)).expect(200);
    assert!(reply.header("set-cookie").unwrap().ends_with("; Secure"));
}

#[test]
fn with_sign_in_disabled_all_is_open_and_there_is_no_password() {
    let (_rig, server) = serve(json!({"admin": {"auth_mode": "disabled"}}));
    let visitor = Visitor::of(&server);
    visitor.keys().expect(200);
    assert_has(&visitor.session(), json!({"authenticated": true, "passwordManagementEnabled": false}));
    visitor.set_up("").denied(400, "password_management_disabled");
    visitor.log_in(PASSWORD).denied(400, "password_management_disabled");
    visitor.auth("totp/setup/start", Value::Null).denied(400, "password_management_disabled");
}
