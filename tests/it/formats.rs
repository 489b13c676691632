//! What a release has stored opens, whole, in every later one. Each released format has a frozen ledger here.

use crate::support::{Rig, Store};

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let rig = Rig::on(Store::sqlite());
    std::fs::create_dir_all(rig.store.sqlite_file().parent().unwrap()).unwrap();
    rig.store.execute(include_str!("../data/ledger-format-1.sql"));

    rig.cli(["ledger", "verify"]).success();
    let parent = rig.cli(["key", "show", "parent", "--json"]).json();
    assert_eq!([&parent["lifetime"]["spent"], &parent["lifetime"]["held"], &parent["daily"]["limit"]], [3, 234, 500]);
    assert_eq!(rig.cli(["group", "show", "team", "--json"]).json()["lifetime"]["spent"], 3);
    assert_eq!(rig.cli(["job", "list", "--json"]).json()["jobs"][0]["endpoint"], "crawl");
    assert_eq!(rig.usage().entries().len(), 4);
}
