//! Correcting a charge, and explaining one.

use firegate::ledger::{Actor, Error};

use super::*;
use crate::support::in_parallel;

impl Shop {
    fn spent(&self, id: ScopeId) -> [u64; 3] {
        let (balances, today) = (self.desk.book(id).state.balances, self.desk.0.rules().calendar.day(self.clock.now()));
        firegate::budget::Window::ALL.map(|window| balances.tally(window, today).spent)
    }

    fn detail(&self, entry: i64) -> reports::RequestDetail {
        block_on(reports::request(&self.desk.0, entry)).unwrap()
    }
}

#[test]
fn a_correction_sets_the_total_on_the_day_of_the_hold_and_is_audited() {
    let shop = Shop::new();
    let entry = shop.call(&shop.keys[2], Cost::Assumed);
    shop.fold();
    shop.clock.advance(DAY);
    shop.call(&shop.keys[2], Cost::Known(1));
    for (total, before) in [(0, 10), (4, 0), (4, 4)] {
        assert_eq!(shop.correct(entry, total, "the invoice says so").unwrap().previous_total, before);
    }
    shop.keys[..3].iter().for_each(|key| assert_eq!(shop.spent(key.id), [1, 5, 5]));
    assert_eq!(shop.chargeback(json!({"to": "2030-03-15"})).total.credits, 4);
    let detail = shop.detail(entry);
    assert_eq!(detail.corrections.iter().map(|it| it.charge).collect::<Vec<_>>(), [-10, 4]);
    assert!(detail.explanation.ends_with("charged: 10 credits. After corrections it stands at 4 credits."));
    let audit = block_on(reports::audit(&shop.desk.0, parse(json!({"action": "charge_corrected"})))).unwrap();
    assert_eq!(audit.len(), 2);
    assert_eq!(audit[0].details, json!({"entry": entry, "from": 0, "to": 4, "reason": "the invoice says so"}));
    shop.assert_verifies();
}

#[test]
fn only_a_call_that_had_a_hold_can_be_corrected_and_only_with_a_reason() {
    let shop = Shop::new();
    shop.fill(500, 1);
    let entry = shop.call(&shop.keys[0], Cost::Known(12));
    assert!(shop.detail(entry).explanation.contains("2 credits past the hold"));
    assert!(matches!(shop.correct(entry, 1, " "), Err(Error::Invalid { .. })));
    assert!(matches!(shop.correct(entry, u64::MAX, "why"), Err(Error::Invalid { .. })));
    shop.correct(entry, 1, "why").unwrap();
    for outcome in ["correction", "refused", "cached"] {
        let entry = shop.number(&format!("SELECT MAX(id) FROM entries WHERE outcome = '{outcome}'"));
        assert!(matches!(shop.correct(entry, 3, "why"), Err(Error::Conflict(_))) && !shop.detail(entry).correctable);
    }
}

#[test]
fn an_assumed_charge_that_its_true_ending_replaced_is_corrected_there() {
    let shop = Shop::new();
    let ticket = shop.admit(request(&shop.keys[3], scrape_of(10)));
    let _rival = shop.rival();
    shop.correct(1, 7, "a guess").unwrap();
    end(ticket, costing(Cost::Known(2)));
    assert!(matches!(shop.correct(1, 0, "again"), Err(Error::Conflict(_))));
    assert_eq!(shop.correct(4, 0, "refunded").unwrap().previous_total, 2);
    assert_eq!([1, 4].map(|id| shop.detail(id)).map(|it| (it.total, it.corrections.len())), [(0, 2), (0, 1)]);
    assert_eq!(shop.spent(shop.keys[3].id), [0; 3]);
    shop.assert_verifies();
}

#[test]
fn the_same_correction_from_several_processes_is_made_once() {
    let shop = Shop::new();
    shop.call(&shop.keys[1], Cost::Known(9));
    let entry = shop.call(&shop.keys[1], Cost::Known(9));
    let desks: Vec<_> = (0..4).map(|_| Desk::open(&shop.settings, &shop.clock)).collect();
    in_parallel(4, |index| {
        desks[index].write(move |books| reports::correct(books, entry, 0, "why", &Actor::default()))
    });
    assert_eq!(shop.spent(shop.keys[0].id), [9; 3]);
}
