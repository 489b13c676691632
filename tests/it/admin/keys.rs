//! Keys and groups, and how bad input is answered.

use super::*;

fn token(created: &Reply) -> &str {
    created.json["key"].as_str().unwrap()
}

#[test]
fn a_key_is_created_changed_frozen_rotated_and_revoked() {
    let (_rig, server) = serve(json!({}));
    let admin = &server.admin;
    let scrape = |created: &Reply| server.with_token(token(created)).scrape("https://example.com");
    let created =
        admin.post("/admin/keys", json!({"name": "agent", "dailyCredits": 1, "allow": ["scrape"]})).expect(201);
    let path = format!("/admin/keys/{}", created.json["id"].as_str().unwrap());
    let act = |action: &str, body| admin.post(&format!("{path}/{action}"), body).expect(200);
    scrape(&created).expect(200);
    scrape(&created).refused(402, "budget_exceeded");
    assert_has(&admin.get("/admin/keys/agent").json["daily"], json!({"limit": 1, "spent": 1, "remaining": 0}));

    assert_eq!(act("raise", json!({"credits": 1})).json["daily"]["limit"], 2);
    scrape(&created).expect(200);
    let changed = admin.patch(&path, json!({"daily_credits": null, "monthly_credits": 90})).expect(200);
    assert_has(&changed.json, json!({"daily_credits": null, "monthly_credits": 90, "allow": ["scrape"]}));

    assert_eq!(act("freeze", json!({"reason": "looping"})).json["status"], "frozen");
    scrape(&created).refused(403, "key_frozen");
    Reply::to(admin.request(Method::POST, &format!("{path}/unfreeze"))).expect(200);
    let rotated = Reply::to(admin.request(Method::POST, &format!("{path}/rotate"))).expect(200);
    scrape(&created).refused(401, "invalid_key");
    scrape(&rotated).expect(200);

    assert_eq!(admin.delete(&path).expect(200).json["status"], "revoked");
    scrape(&rotated).refused(401, "invalid_key");
    admin.patch(&path, json!({"rpm": 1})).denied(409, "conflict");
    admin.get("/admin/keys/nobody").denied(404, "not_found");

    let log = admin.get("/api/audit-logs?limit=7");
    let actions = ["revoked", "rotated", "unfrozen", "frozen", "updated", "raised", "created"];
    assert_eq!(each(&log.json, "action"), actions.map(|it| json!(format!("key_{it}"))).each_ref());
    for shown in [log, admin.get(&path), admin.get("/admin/keys?revoked=true")] {
        assert!(!shown.text.contains(token(&created)) && !shown.text.contains(token(&rotated)));
    }
}

#[test]
fn keys_are_filtered_and_paged_and_a_group_goes_only_when_empty() {
    let (_rig, server) = serve(json!({}));
    let admin = &server.admin;
    admin.post("/admin/groups", json!({"name": "research", "daily_credits": 10})).expect(201);
    for (name, group) in [("c", Some("research")), ("a", None), ("b", None)] {
        admin.post("/admin/keys", json!({"name": name, "unlimited": true, "group": group})).expect(201);
    }
    let page = admin.get("/admin/keys?limit=1&offset=1").json;
    assert_eq!((each(&page["keys"], "name"), &page["total"]), (vec![&json!("b")], &json!(3)));
    assert_eq!(each(&admin.get("/admin/keys?group=research").json["keys"], "name"), ["c"]);

    admin.patch("/admin/groups/research", json!({"dailyCredits": 20})).expect(200);
    admin.post("/admin/groups/research/raise", json!({"credits": 5, "expires": "1h"})).expect(200);
    assert_eq!(admin.get("/admin/groups/research").json["daily"]["limit"], 25);
    admin.delete("/admin/groups/research").denied(409, "conflict");
    admin.patch("/admin/keys/c", json!({"group": null})).expect(200);
    admin.delete("/admin/groups/research").expect(200);
    assert_eq!(admin.get("/admin/groups").json, json!({"groups": []}));
}

#[test]
fn a_wrong_field_is_named_its_value_is_not_repeated_and_nothing_is_made() {
    let (_rig, server) = serve(json!({}));
    let send = |body: &str| Reply::to(server.admin.request(Method::POST, "/admin/keys").body(body.to_owned()));
    for (fields, field) in [
        (r#""daily_credit": 5, "unlimited": true"#, "daily_credit"),
        (r#""daily_credits": "s3cret, expected s3cret at line 1""#, "daily_credits"),
        (r#""daily_credits": -1"#, "daily_credits"),
        (r#""daily_credits": 1.5"#, "daily_credits"),
        (r#""daily_credits": 18446744073709551615"#, "daily_credits"),
        (r#""daily_credits": 5, "dailyCredits": 500"#, "daily_credits"),
        (r#""rpm": 5"#, "daily_credits"),
        (r#""unlimited": true, "allow": ["scrape", "s3cret"]"#, "allow"),
        (r#""unlimited": true, "breaker": {"burst": "s3cret"}"#, "breaker"),
        (r#""unlimited": true, "expires": "s3cret""#, "expires"),
        (r#""unlimited": true, "group": "nobody"#, ""),
        (&format!(r#""unlimited": true, "breaker": {}"#, "[".repeat(5000)), ""),
    ] {
        let reply = send(&format!(r#"{{"name": "a", {fields}}}"#)).denied(422, "validation_error");
        assert_eq!(reply.json["error"]["field"].as_str().unwrap_or_default(), field, "{}", reply.text);
        assert!(!reply.text.contains("s3cret"), "{}", reply.text);
    }
    for body in ["[]", "null", "name=a", r#"{"name": "a", "unlimited": true} x"#] {
        send(body).denied(422, "validation_error");
    }
    assert_eq!(server.admin.get("/admin/keys").json["total"], 0);

    send("\u{feff}{\"name\": \"a\", \"unlimited\": true}\r\n").expect(201);
    send(r#"{"name": "a", "unlimited": true}"#).blames(409, "name");
    for (query, field) in
        [("limit=many", "limit"), ("limit=0", "limit"), ("status=odd", "status"), ("serch=a", "serch")]
    {
        let reply = server.admin.get(&format!("/admin/keys?{query}")).blames(422, field);
        assert_eq!(reply.json["detail"][0]["loc"], json!(["query", field]));
    }
    server.admin.get("/api/audit-logs?action=%00").expect(422);
}
