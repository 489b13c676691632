//! A running server obeys each command from its next request.

use firegate::simulator::Team;
use serde_json::json;

use super::{assert_has, run};
use crate::support::Rig;

const PAGE: &str = "https://example.com";

#[test]
fn changes_to_a_key_bind_at_once() {
    let rig = Rig::new();
    let server = rig.serve();
    let agent = server.with_key(&rig.key("agent", ["--daily-credits", "1"]));
    agent.scrape(PAGE).expect(200);
    agent.scrape(PAGE).refused(402, "budget_exceeded");
    run(&rig, "key raise agent 9");
    agent.scrape(PAGE).expect(200);

    run(&rig, "key freeze agent --reason maintenance");
    assert!(agent.scrape(PAGE).refused(403, "key_frozen").text.contains("maintenance"));
    run(&rig, "key unfreeze agent");
    agent.scrape(PAGE).expect(200);

    let rotated = server.with_token(run(&rig, "key rotate agent")["key"].as_str().unwrap());
    agent.scrape(PAGE).refused(401, "invalid_key");
    rotated.scrape(PAGE).expect(200);
    assert_eq!(run(&rig, "key revoke agent")["daily"]["spent"], 4);
    rotated.scrape(PAGE).refused(401, "invalid_key");
}

#[test]
fn changes_to_the_pool_bind_at_once() {
    let rig = Rig::new();
    rig.simulator.add_team(Team::new("sales").key("fc-sales"));
    let server = rig.serve();
    let agent = server.with_key(&rig.key("agent", ["--unlimited"]));
    run(&rig, "account disable main");
    agent.scrape(PAGE).refused(503, "no_account");

    rig.write("key", "fc-sales");
    run(&rig, "account add sales --api-key-file key");
    run(&rig, "account rotate-key");
    agent.scrape(PAGE).expect(200);
    assert_has(&run(&rig, "account remove sales")["monthly"], json!({"spent": 1}));
    agent.scrape(PAGE).refused(503, "no_account");

    run(&rig, "account enable main");
    agent.scrape(PAGE).expect(200);
    assert_eq!((rig.simulator.bill().team("sales"), rig.simulator.bill().team("main")), (1, 1));
}
