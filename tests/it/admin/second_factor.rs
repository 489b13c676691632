//! TOTP. A test has two codes to spend: this step's and the next's, which both stay good for 30 seconds at least.

use base64::prelude::{BASE64_STANDARD, Engine};
use totp_rs::Totp;

use super::*;
use crate::support::{Store, in_parallel};

struct Enrolled {
    secret: String,
    spent: String,
    next: String,
}

fn enrol(visitor: &Visitor) -> Enrolled {
    let offer = visitor.auth("totp/setup/start", Value::Null).expect(200).json;
    let app = Totp::from_url(offer["otpauthUri"].as_str().unwrap()).unwrap();
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let [spent, next] = [now, now + 30].map(|time| app.generate(time).to_string());
    visitor.auth("totp/setup/confirm", json!({"secret": offer["secret"], "code": spent})).expect(200);
    Enrolled { secret: offer["secret"].as_str().unwrap().into(), spent, next }
}

fn half_signed_in(server: &Server) -> Visitor {
    let visitor = Visitor::of(server);
    let session = visitor.log_in(PASSWORD).expect(200).json;
    assert_has(&session, json!({"authenticated": false, "totpRequiredOnLogin": true, "totpConfigured": true}));
    visitor
}

#[test]
fn an_offer_has_a_qr_code_and_stores_nothing_until_a_code_confirms_it() {
    let (_rig, server) = serve(json!({}));
    let visitor = Visitor::first(&server);
    Visitor::of(&server).auth("totp/setup/start", Value::Null).denied(401, "authentication_required");
    let offer = visitor.auth("totp/setup/start", Value::Null).expect(200).json;
    assert_eq!(offer["secret"].as_str().unwrap().len(), 32);
    let picture = offer["qrSvgDataUri"].as_str().unwrap().strip_prefix("data:image/svg+xml;base64,").unwrap();
    assert!(String::from_utf8(BASE64_STANDARD.decode(picture).unwrap()).unwrap().contains("<svg"));

    let confirm = |secret: &Value| visitor.auth("totp/setup/confirm", json!({"secret": secret, "code": "12345"}));
    confirm(&offer["secret"]).denied(400, "invalid_totp_code");
    confirm(&json!("AAAA")).denied(400, "invalid_totp_setup");
    assert_eq!(visitor.session()["totpConfigured"], false);
}

#[test]
fn once_enrolled_the_password_alone_opens_nothing() {
    let (_rig, server) = serve(json!({}));
    let (owner, earlier) = (Visitor::first(&server), Visitor::of(&server));
    earlier.log_in(PASSWORD).expect(200);
    let codes = enrol(&owner);
    owner.keys().expect(200);
    owner.auth("totp/setup/start", Value::Null).denied(400, "invalid_totp_setup");
    earlier.keys().expect(401);

    let visitor = half_signed_in(&server);
    let before = visitor.clone();
    for refused in [
        visitor.keys(),
        visitor.get("/metrics"),
        visitor.auth("password/change", json!({"currentPassword": PASSWORD, "newPassword": "a newer one"})),
        visitor.send(Method::DELETE, &format!("{AUTH}/password"), json!({"password": PASSWORD})),
        visitor.auth("totp/setup/confirm", json!({"secret": codes.secret, "code": codes.next})),
        visitor.auth("totp/disable", json!({"code": codes.next})),
    ] {
        refused.denied(401, "totp_required");
    }
    Visitor::of(&server).auth("totp/verify", json!({"code": codes.next})).denied(401, "authentication_required");
    visitor.auth("totp/verify", json!({"code": codes.spent})).denied(400, "invalid_totp_code");
    let spaced = format!("{} {}", &codes.next[..3], &codes.next[3..]);
    assert_eq!(visitor.auth("totp/verify", json!({"code": spaced})).expect(200).json["authenticated"], true);
    visitor.keys().expect(200);
    before.keys().denied(401, "authentication_required");
}

#[test]
fn a_code_is_accepted_once_among_replicas_and_after_the_key_file_is_rotated() {
    let (rig, server) = serve(json!({}));
    let codes = enrol(&Visitor::first(&server));
    rig.cli(["account", "rotate-key"]).success();
    let replicas = [rig.serve(), rig.serve()];
    let mut statuses =
        in_parallel(4, |n| half_signed_in(&replicas[n % 2]).auth("totp/verify", json!({"code": codes.next})).status);
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400, 400, 400]);
}

#[test]
fn a_new_sign_in_or_address_buys_no_more_guesses_at_the_code() {
    let (rig, server) = serve(json!({"admin": {"trust_proxy_headers": true}}));
    let codes = enrol(&Visitor::first(&server));
    for n in 0..8 {
        let guesser = half_signed_in(&server).with("x-forwarded-for", &format!("192.0.2.{n}"));
        guesser.auth("totp/verify", json!({"code": codes.spent})).denied(400, "invalid_totp_code");
    }
    half_signed_in(&server).auth("totp/verify", json!({"code": codes.next})).denied(429, "totp_rate_limited");

    let token = token_in(&rig.cli(["admin", "reset-password"]).success().stdout).unwrap();
    assert_eq!(Visitor::of(&server).set_up(&token).expect(200).json["totpConfigured"], false);
}

#[test]
fn a_fresh_code_removes_the_second_factor() {
    let (_rig, server) = serve(json!({}));
    let owner = Visitor::first(&server);
    let codes = enrol(&owner);
    owner.auth("totp/disable", json!({"code": codes.spent})).denied(400, "invalid_totp_code");
    owner.auth("totp/disable", json!({"code": codes.next})).expect(200);
    assert_eq!(Visitor::of(&server).log_in(PASSWORD).json["authenticated"], true);
    assert_eq!([audited(&server, "totp_enabled").len(), audited(&server, "totp_disabled").len()], [1, 1]);
}

#[test]
fn neither_the_ledger_nor_the_log_holds_what_signs_someone_in() {
    let rig = Rig::on(Store::sqlite());
    rig.configure(json!({"log": {"level": "trace"}}));
    let server = rig.serve();
    let (token, owner) = (bootstrap_token(&server), Visitor::first(&server));
    let codes = enrol(&owner);
    let cookie = owner.cookie.borrow().split_once('=').unwrap().1.to_owned();
    let logs = server.kill().stderr;
    let files = std::fs::read_dir(rig.store.sqlite_file().parent().unwrap()).unwrap();
    let stored: Vec<u8> = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("$argon2id$") && !stored.contains(&token));
    for secret in [PASSWORD, &codes.secret, &cookie] {
        assert!(!stored.contains(secret) && !logs.contains(secret), "{secret}");
    }
}
