//! `ledger verify` passes on a true ledger, and names what was tampered with.

use super::*;
use crate::support::desk::{batch_of, started};

/// Entry 1 settles 5 credits for the grandchild, and entry 2 nothing. A job and a call are open.
fn in_business() -> (Shop, Ticket) {
    let shop = Shop::new();
    shop.call(&shop.keys[2], Cost::Known(5));
    shop.call(&shop.keys[3], Cost::Failed(0));
    shop.fold();
    let job = shop.admit(request(&shop.keys[4], batch_of(10)));
    let ending = started(&job);
    end(job, ending);
    let call = shop.admit(request(&shop.keys[5], scrape_of(7)));
    (shop, call)
}

#[test]
fn each_kind_of_tampering_is_named() {
    let again = "INSERT INTO entries (at, day, outcome, hold_id, hold, charge, saved, calls)";
    for (tampering, named) in [
        ("UPDATE entries SET charge = 4 WHERE id = 1", "lifetime spent is 5, but should be 4"),
        ("DELETE FROM entries WHERE id = 1", "monthly spent is 5, but should be 0"),
        (
            "UPDATE entries SET day = day + 1 WHERE id = 2; UPDATE entries SET key_id = 5 WHERE id = 1",
            "is 5, but should be 0",
        ),
        ("UPDATE entries SET charge = -1 WHERE id = 2", "is not a correction"),
        (
            "UPDATE states SET document = REPLACE(document, ':[[5,', ':[[0,') WHERE id = 2",
            "daily spent is 0, but should be 5",
        ),
        ("UPDATE states SET document = REPLACE(document, '20,20]', '20,0]')", "held by jobs is 0, but should be 20"),
        (
            "UPDATE states SET document = REPLACE(document, '\"jobs\":1', '\"jobs\":2')",
            "open jobs is 2, but should be 1",
        ),
        ("DELETE FROM holds WHERE process_id IS NOT NULL", "daily held is 7, but should be 0"),
        ("DELETE FROM holds WHERE process_id IS NOT NULL", "open calls is 1, but should be 0"),
        ("DELETE FROM holds WHERE process_id IS NULL", "which is not open for it"),
        ("UPDATE jobs SET ended_at = 1", "has ended or does not list it"),
        ("DELETE FROM states WHERE id = 4", "scope 4 is missing"),
        ("DELETE FROM rollups", "the rollups add up to 0 credits, the entries to 5"),
        (&format!("{again} SELECT at, day, outcome, hold_id, 0, 0, 0, 1 FROM entries WHERE id = 2"), "settled twice"),
        (&format!("{again} SELECT 0, 20300315, 'failed', id, 0, 0, 0, 1 FROM holds"), "is open, but has been settled"),
    ] {
        let (shop, _call) = in_business();
        shop.assert_verifies();
        shop.rig.store.execute(tampering);
        let found = shop.desk.read(upkeep::verify_on).differences;
        assert!(found.iter().any(|difference| difference.contains(named)), "{tampering}: {found:#?}");
    }
}

#[test]
fn the_command_exits_1_and_names_every_scope_that_a_wrong_charge_counts_against() {
    let (shop, _call) = in_business();
    let clean = json!({"scopes": 9, "entries": 2, "open_holds": 2, "differences": [], "unnamed": 0});
    assert_eq!(shop.rig.cli(["ledger", "verify", "--json"]).json(), clean);
    shop.rig.store.execute("UPDATE entries SET charge = 6 WHERE id = 1");
    let output = shop.rig.cli(["ledger", "verify"]);
    assert_eq!(output.status.code(), Some(1));
    let entry = &shop.desk.entries()[0];
    for scope in shop.keys[2].lineage().chain(entry.group).chain(entry.account) {
        assert_eq!(
            output.stdout.lines().filter(|line| line.contains(&shop.name(scope))).count(),
            3,
            "{}",
            output.stdout
        );
    }
}

#[test]
fn a_hold_may_end_again_only_after_its_assumed_charge_was_reversed() {
    let (shop, call) = in_business();
    let _rival = shop.rival();
    shop.assert_verifies();
    end(call, costing(Cost::Known(1)));
    shop.assert_verifies();
    shop.rig.store.execute("UPDATE entries SET hold_id = NULL WHERE outcome = 'correction'");
    let found = shop.desk.read(upkeep::verify_on).differences;
    assert!(found.len() == 1 && found[0].contains("settled twice"), "{found:?}");
}

#[test]
fn a_ledger_that_is_not_there_does_not_pass() {
    assert!(Rig::on(Store::sqlite()).cli(["ledger", "verify"]).failure().contains("there is no ledger at"));
}
