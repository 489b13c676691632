//! Chargeback and the overview, whatever part of the entries has been folded.

use std::collections::BTreeMap;

use firegate::budget::{Day, Freeze, Outcome};
use firegate::clock::{HOUR, MINUTE};
use firegate::ledger::Entry;
use firegate::ledger::reports::{MOST_NAMES, Part, Range, Spending};
use jiff::ToSpan;

use super::*;
use crate::support::desk::{batch_of, order, started};
use crate::support::in_parallel;

/// Credits, admitted calls and refused calls, by subject.
type Counts = BTreeMap<Option<String>, [i64; 3]>;

fn count<'a>(entries: impl Iterator<Item = (Option<String>, &'a Entry)>) -> Counts {
    let mut counts = Counts::new();
    for (subject, entry) in entries {
        let figures = counts.entry(subject).or_default();
        figures[0] += entry.charge;
        figures[if entry.outcome == Outcome::Refused { 2 } else { 1 }] += entry.calls as i64;
    }
    counts.retain(|_, figures| *figures != [0; 3]);
    counts
}

fn shown<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Counts {
    parts.into_iter().map(|it| (it.id.clone(), [it.figures.credits, it.figures.calls, it.figures.refused])).collect()
}

impl Shop {
    fn lineage(&self, entry: &Entry) -> Vec<ScopeId> {
        self.keys.iter().filter(|key| Some(key.id) == entry.key).flat_map(KeyRef::lineage).collect()
    }

    fn names(&self) -> BTreeMap<ScopeId, String> {
        let rows =
            self.desk.read(|db| db.all("SELECT id, public_id FROM scopes", &[], |it| Ok((it.get(0)?, it.get(1)?))));
        rows.into_iter().collect()
    }

    fn assert_chargeback_is_exact(&self) {
        let (entries, names, mut rng) = (self.desk.entries(), self.names(), fastrand::Rng::with_seed(1));
        let name = |id: Option<ScopeId>| id.map(|id| names[&id].clone());
        for by in ["key", "child", "group", "account", "endpoint", "host", "tag", "refusal"].repeat(3) {
            let to = jiff::civil::date(2030, 3, 18) - rng.i64(0..20).days();
            let from = to - rng.i64(0..70).days();
            let within = entries.iter().filter(|entry| (Day::from(from)..=to.into()).contains(&entry.day));
            let subjects = within.filter_map(|entry| {
                let lineage = self.lineage(entry);
                let subject = match by {
                    "key" => name(lineage.last().copied()),
                    "child" => name(Some(entry.key.filter(|_| lineage.len() > 1)?)),
                    "group" => name(entry.group),
                    "account" => name(entry.account),
                    "endpoint" => entry.endpoint.map(|endpoint| endpoint.name().into()),
                    "host" => entry.host.clone(),
                    "tag" => entry.tag.clone(),
                    _ => Some(entry.code.clone().filter(|_| entry.outcome == Outcome::Refused)?),
                };
                Some((subject, entry))
            });
            let (expected, report) = (count(subjects), self.chargeback(json!({"by": by, "from": from, "to": to})));
            assert_eq!(shown(&report.rows), expected, "by {by} from {from} to {to}");
            assert_eq!(report.total.credits, expected.values().map(|figures| figures[0]).sum::<i64>());
        }
    }

    fn spending(&self, owner: Option<ScopeId>, range: Range) -> Spending {
        match owner {
            Some(key) => block_on(reports::key_overview(&self.desk.0, self.name(key), range)).unwrap().spending,
            None => block_on(reports::overview(&self.desk.0, range)).unwrap().spending,
        }
    }

    fn assert_overviews_are_exact(&self) {
        let (entries, names, calendar) = (self.desk.entries(), self.names(), &self.desk.0.rules().calendar);
        let ranges = [(Range::Hour, 60), (Range::Day, 24), (Range::Week, 7), (Range::Month, 30)];
        let owners = [None, Some(self.keys[0].id), Some(self.keys[1].id), Some(self.keys[4].id)];
        for (owner, (range, length)) in owners.into_iter().flat_map(|owner| ranges.map(|range| (owner, range))) {
            let report = self.spending(owner, range);
            let starts: Vec<_> = report.buckets.iter().map(|bucket| bucket.starts_at.as_millisecond()).collect();
            assert!(starts.len() == length && starts[length - 1] <= self.clock.now());
            let bucket = |entry: &Entry| match range {
                Range::Week | Range::Month => starts.iter().position(|&start| calendar.day(start) == entry.day),
                _ if entry.outcome == Outcome::Correction && calendar.day(entry.at) != entry.day => None,
                _ => starts.iter().rposition(|&start| start <= entry.at),
            };
            let own = entries.iter().filter(|entry| owner.is_none_or(|key| self.lineage(entry).contains(&key)));
            let within: Vec<_> = own.filter_map(|entry| Some((bucket(entry)?, entry))).collect();
            let mut credits = vec![0; length];
            within.iter().for_each(|(bucket, entry)| credits[*bucket] += entry.charge);
            let case = format!("{range:?} of {owner:?}");
            assert!(credits.iter().sum::<i64>() > 0, "{case} has nothing to compare");
            assert_eq!(report.buckets.iter().map(|it| it.figures.credits).collect::<Vec<_>>(), credits, "{case}");
            for series in [&report.by_key, &report.by_account, &report.by_endpoint] {
                let stacked = (0..length).map(|bucket| series.iter().map(|line| line.points[bucket]).sum::<i64>());
                assert_eq!(stacked.collect::<Vec<_>>(), credits, "{case}");
            }
            let through = |entry| {
                let mut below = self.lineage(entry).into_iter().take_while(|&key| Some(key) != owner);
                below.by_ref().last().or(owner).map(|key| names[&key].clone())
            };
            let by_key = count(within.iter().map(|(_, entry)| (through(entry), *entry)));
            assert_eq!(shown(report.by_key.iter().map(|line| &line.part)), by_key, "{case}");
            let refused = within.iter().filter(|(_, entry)| entry.outcome == Outcome::Refused);
            assert_eq!(shown(&report.refusals), count(refused.map(|it| (it.1.code.clone(), it.1))), "{case}");
            assert_eq!(report.total.saved, within.iter().map(|it| it.1.saved as i64).sum::<i64>(), "{case}");
        }
    }
}

#[test]
fn reports_equal_the_entries_before_during_and_after_a_fold() {
    // Its days don't begin on the hour, and it moves its clocks on 10 March 2030.
    let shop = Shop::on(Store::new(), "America/St_Johns");
    shop.fill(3_000, 75);
    let old = shop.number("SELECT MAX(id) FROM entries WHERE outcome = 'settled' AND day < 20300312");
    for (index, key) in shop.keys.iter().enumerate().cycle().take(30) {
        shop.clock.advance(7 * MINUTE);
        shop.call(key, if index == 2 { Cost::Assumed } else { Cost::Known(index as u64 + 1) });
    }
    shop.correct(old, 500, "repriced").unwrap();
    let mut folder = Folder::default();
    for _ in 0..2 {
        shop.assert_chargeback_is_exact();
        shop.assert_overviews_are_exact();
        // The gateway's share is folded now, and only some of the keys'.
        block_on(folder.step(&shop.desk.0)).unwrap();
        shop.keys.iter().for_each(|key| _ = shop.call(key, Cost::Known(3)));
    }
    shop.fold();
    assert_eq!(shop.number("SELECT MIN(entry_id) FROM folds"), shop.number("SELECT MAX(id) FROM entries"));
    shop.assert_chargeback_is_exact();
    shop.assert_overviews_are_exact();
    shop.assert_verifies();
}

#[test]
fn replicas_that_fold_at_once_count_each_entry_once() {
    let shop = Shop::new();
    shop.fill(500, 40);
    let desks: Vec<_> = (0..3).map(|_| Desk::open(&shop.settings, &shop.clock)).collect();
    in_parallel(3, |index| {
        let mut folder = Folder::default();
        for key in shop.keys.iter().cycle().take(40) {
            let Ok(Admitted::Go(ticket)) = block_on(desks[index].apply(request(key, scrape_of(5)))) else { panic!() };
            end(ticket, costing(Cost::Known(2)));
            block_on(folder.step(&desks[index].0)).unwrap();
        }
        block_on(folder.catch_up(&desks[index].0)).unwrap();
    });
    shop.assert_chargeback_is_exact();
    shop.assert_overviews_are_exact();
    shop.assert_verifies();
}

#[test]
fn a_flood_of_hosts_and_tags_goes_into_other_and_the_dear_ones_keep_their_names() {
    let shop = Shop::new();
    let flood = MOST_NAMES + 300;
    let scrape = |name: usize| {
        let order = order(firegate::firecrawl::Endpoint::Scrape, json!({"url": format!("https://h{name}.example/")}));
        shop.desk.apply(Request { tag: Some(format!("t{name}")), ..request(&shop.keys[3], order) })
    };
    for names in (0..=flood).collect::<Vec<_>>().chunks(MOST_NAMES / 2 + 10) {
        let answers: Vec<_> = names.iter().map(|&name| (name, scrape(name))).collect();
        let tickets: Vec<_> = answers.into_iter().map(|(name, answer)| (name, block_on(answer))).collect();
        for (name, answer) in tickets {
            let Ok(Admitted::Go(ticket)) = answer else { panic!() };
            drop(ticket.end(costing(Cost::Known(if name == flood { 9 } else { 1 }))));
        }
        shop.desk.catch_up();
        shop.fold();
    }
    for (by, dearest) in [("host", format!("h{flood}.example")), ("tag", format!("t{flood}"))] {
        let report = shop.chargeback(json!({"by": by}));
        let (first, last) = (&report.rows[0], report.rows.last().unwrap());
        assert_eq!((report.rows.len(), report.total.credits), (MOST_NAMES + 1, flood as i64 + 9));
        assert_eq!((&first.name, first.figures.credits), (&dearest, 9));
        assert_eq!((last.name.as_str(), last.figures.credits), ("(other)", 301));
    }
    assert!(shop.number("SELECT MAX(CAST(LENGTH(document) AS BIGINT)) FROM rollups WHERE owner > 0") < 1_000);
}

#[test]
fn the_overview_foresees_the_end_of_the_credits_and_lists_what_needs_attention() {
    let shop = Shop::new();
    let (key, ledger) = (&shop.keys[3], &shop.desk.0);
    shop.desk.change(key.id, |scope| scope.limits = Limits { daily: Some(1_000), lifetime: Some(130), monthly: None });
    assert_eq!(block_on(reports::overview(ledger, Range::Hour)).unwrap().credits_left, None);
    shop.accounts.iter().for_each(|&id| shop.desk.change(id, |scope| scope.limits.monthly = Some(125)));
    let job = shop.admit(request(&shop.keys[4], batch_of(10)));
    let ending = started(&job);
    end(job, ending);
    [Cost::Known(10), Cost::Known(10), Cost::Assumed].into_iter().for_each(|cost| _ = shop.call(key, cost));
    shop.clock.advance(HOUR / 2);
    let (frozen, account) = (shop.keys[5].id, shop.accounts[1]);
    shop.desk.write(move |books| {
        let now = books.now;
        let standing = books.standing(account)?;
        (standing.resting_until, standing.refresh_error) = (now + HOUR, Some("timed out".into()));
        books.freeze(frozen, Freeze { at: now, reason: "looping".into() })
    });

    // 30 credits in half an hour; 200 are neither spent nor held.
    let overview = json!(block_on(reports::overview(ledger, Range::Hour)).unwrap());
    let expected = json!({
        "total_accounts": 2, "active_accounts": 1, "total_budget_credits": 250, "active_jobs": 1,
        "recent_requests": {"total": 3, "success": 0, "error": 3},
        "credits_left": 200, "credits_held": 20, "burn_rate": 1440.0, "runs_out_at": "2030-03-15T16:10:00Z",
    });
    crate::cli::assert_has(&overview, expected);
    assert_eq!(
        (&overview["endpoint_breakdown"]["scrape"], &overview["total"]["assumed_credits"]),
        (&json!(3), &json!(10))
    );
    for (list, field, id) in [
        ("alerts", "subject_id", frozen),
        ("frozen_keys", "id", frozen),
        ("stuck_jobs", "key_id", shop.keys[4].id),
        ("skipped_accounts", "id", account),
        ("failed_refreshes", "id", account),
    ] {
        let listed: Vec<_> = overview["attention"][list].as_array().unwrap().iter().map(|it| &it[field]).collect();
        assert_eq!(listed, [&json!(shop.name(id))], "{list}");
    }
    let own = block_on(reports::key_overview(ledger, shop.name(key.id), Range::Hour)).unwrap();
    assert_eq!((own.credits_left, json!(own.runs_out_at)), (Some(100), json!("2030-03-15T14:30:00Z")));
    // A budget that resets before it is used up never runs out.
    shop.desk.change(key.id, |scope| scope.limits.lifetime = None);
    assert_eq!(block_on(reports::key_overview(ledger, shop.name(key.id), Range::Hour)).unwrap().runs_out_at, None);
}

#[test]
fn an_invented_history_adds_up_and_has_a_daily_rhythm() {
    let (store, clock) = (Store::new(), Clock::at("2030-03-15T23:59Z"));
    let desk = Desk(clock.ledger(&store.settings(), firegate::ledger::Mode::Manage));
    let (cast, tokens) = block_on(Cast::create(&desk.0, 30, 3)).unwrap();
    block_on(upkeep::fill(&desk.0, &cast, 12_000, 4)).unwrap();
    let found = desk.read(upkeep::verify_on);
    assert_eq!((found.is_clean(), found.entries, found.scopes, tokens.len()), (true, 12_000, 33, 30));
    let day = block_on(reports::overview(&desk.0, Range::Day)).unwrap().spending;
    assert!(day.buckets[14].figures.calls > 2 * day.buckets[2].figures.calls);
    assert_eq!((day.by_key.len(), day.by_key[10].part.name.as_str()), (11, "(other)"));
}
