//! Searching and exporting the entries.

use firegate::budget::Outcome;
use firegate::clock::timestamp;
use firegate::ledger::Entry;
use firegate::ledger::reports::RequestPage;
use futures_util::TryStreamExt;

use super::*;

type Matches<'a> = &'a dyn Fn(&Entry) -> bool;

impl Shop {
    fn page(&self, query: &Value) -> RequestPage {
        block_on(reports::requests(&self.desk.0, parse(query.clone()))).unwrap()
    }

    /// Follows the cursors to the end, and gives the ids and the number of pages.
    fn search(&self, mut query: Value) -> (Vec<i64>, usize) {
        let mut ids = Vec::new();
        for pages in 1.. {
            let page = self.page(&query);
            ids.extend(page.logs.iter().map(|entry| entry.id));
            let Some(cursor) = page.next_cursor else { return (ids, pages) };
            query["cursor"] = cursor.into();
        }
        unreachable!()
    }
}

#[test]
fn each_filter_finds_exactly_its_entries_folded_or_not() {
    let shop = Shop::new();
    shop.fill(5_000, 10);
    shop.keys.iter().for_each(|key| _ = shop.call(key, Cost::Assumed));
    shop.correct(5_001, 0, "not billed").unwrap();
    let entries = shop.desk.entries();
    let rare =
        entries[1_000..].iter().find(|it| it.host.as_ref().is_some_and(|host| host.starts_with("site"))).unwrap();
    let (from, to) = (entries[1_023].at, entries[3_100].at);
    let of = |entry: &Entry, keys: std::ops::Range<usize>| shop.keys[keys].iter().any(|key| Some(key.id) == entry.key);
    let succeeded = |it: &Entry| it.status == Some(200) || it.outcome == Outcome::Correction;
    let cases: [(Value, Matches); 16] = [
        (json!({}), &|_| true),
        (json!({"key": shop.cast.keys[0]}), &|it| of(it, 0..3)),
        (json!({"key": shop.cast.keys[1]}), &|it| of(it, 1..3)),
        (json!({"key": shop.cast.keys[4]}), &|it| of(it, 4..5)),
        (json!({"account": shop.cast.accounts[1]}), &|it| it.account == Some(shop.accounts[1])),
        (json!({"endpoint": "agent"}), &|it| it.endpoint.unwrap().name() == "agent"),
        (json!({"outcome": "assumed"}), &|it| it.outcome == Outcome::Assumed),
        (json!({"status": "success"}), &succeeded),
        (json!({"status": "rate_limited"}), &|it| it.status == Some(429)),
        (json!({"status": "error"}), &|it| !succeeded(it) && !matches!(it.status, Some(402 | 429))),
        (json!({"code": "budget_exceeded"}), &|it| it.status == Some(402)),
        (json!({"host": rare.host.as_ref().unwrap().to_uppercase()}), &|it| it.host == rare.host),
        (json!({"request_id": rare.request_id}), &|it| it.id == rare.id),
        (json!({"from": timestamp(from), "to": timestamp(to)}), &|it| (from..=to).contains(&it.at)),
        (json!({"from": "2030-03-08", "to": "2030-03-08"}), &|it| {
            timestamp(it.at).to_string().starts_with("2030-03-08")
        }),
        (json!({"tag": "support", "key": shop.cast.keys[3]}), &|it| {
            it.tag.as_deref() == Some("support") && of(it, 3..4)
        }),
    ];
    for (mut query, matches) in cases {
        let expected: Vec<_> = entries.iter().rev().filter(|entry| matches(entry)).map(|entry| entry.id).collect();
        assert!(!expected.is_empty(), "{query} has nothing to find");
        query["limit"] = 333.into();
        assert_eq!(shop.search(query.clone()).0, expected, "{query}");
        query["offset"] = (expected.len() / 2).into();
        assert_eq!(shop.search(query.clone()).0, expected[expected.len() / 2..], "{query}");
    }
}

#[test]
fn a_long_search_stops_with_a_cursor_and_folding_lets_it_skip_ahead() {
    let shop = Shop::new();
    shop.rig.store.execute(
        "INSERT INTO entries (at, day, outcome, hold, charge, saved, calls, tag)
         WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < 270000)
         SELECT 0, 19700101, 'refused', 0, 0, 0, 1, CASE WHEN n IN (5, 6, 269000) THEN 'needle' END FROM series",
    );
    let query = json!({"tag": "needle", "offset": 2});
    assert_eq!(shop.search(query.clone()), (vec![5], 2));
    let found = shop.rig.cli(["requests", "--tag", "needle", "--json"]).json();
    assert_eq!((found["logs"].as_array().unwrap().len(), &found["next_cursor"]), (3, &Value::Null));
    let mut folder = Folder::default();
    while block_on(folder.step(&shop.desk.0)).unwrap() {}
    assert_eq!(shop.search(query), (vec![5], 1));
}

#[test]
fn an_export_has_every_match_once_in_pieces_of_a_page() {
    let shop = Shop::new();
    shop.fill(1_300, 2);
    for (query, pieces, ids) in [(json!({}), 3, 1..=1_300), (json!({"limit": 600, "offset": 1}), 2, 700..=1_299)] {
        let export: Vec<_> = block_on(reports::requests_csv(shop.desk.0.clone(), parse(query)).try_collect()).unwrap();
        let text = export.concat();
        let found = csv::Reader::from_reader(&text[..]).into_records().map(|row| row.unwrap()[0].parse().unwrap());
        assert_eq!((export.len(), found.collect::<Vec<i64>>()), (pieces, ids.rev().collect()));
    }
}
