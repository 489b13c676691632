//! Round trips, locks and outages. These always run on PostgreSQL.

use super::*;

fn tapped() -> (Office, Tap) {
    let (store, tap) = (Store::postgres(&Cluster::shared()), Tap::before(&Cluster::shared()));
    let url = tap.url(&store.location());
    (Office::on(store, |settings| settings.database = url.into()), tap)
}

#[test]
fn a_batch_takes_the_same_few_round_trips_whatever_its_size() {
    let (office, tap) = tapped();
    let group = office.add(daily(10_000), Role::Group(Group::default()));
    let parent = office.add_key(daily(10_000), Key { group: Some(group), ..Key::default() });
    // For each of `size` keys: a settlement, an assumed one, a job's start, a job's end and two admissions.
    let round_trips = |size: usize| {
        let child = || office.add_key(daily(100), Key { ancestors: vec![parent.id], ..Key::default() });
        let submit = |key: &KeyRef, name: &str| {
            office.apply(Request { idempotency_key: Some(name.into()), ..request(key, batch_of(2)) })
        };
        let prepare = |key: KeyRef| {
            let calls = [Cost::Known(1), Cost::Assumed].map(|cost| (ticket(office.try_hold(&key, 1)), cost));
            let job = office.job(accept(ticket(block_on(submit(&key, "ends")))));
            (calls, job, ticket(block_on(submit(&key, "starts"))), key)
        };
        let prepared: Vec<_> = std::iter::repeat_with(child).map(prepare).take(size).collect();
        let (before, answers) = office.in_one_batch(|| {
            let mut answers = Vec::new();
            for (calls, job, starting, key) in prepared {
                drop(calls.map(|(ticket, cost)| ticket.end(costing(cost))));
                drop(office.desk.0.sight(Poll::of(&job, status("completed", Some(2), 2, 2))));
                let ending = started(&starting);
                drop(starting.end(ending));
                answers.extend([submit(&key, "new"), office.apply(request(&key, scrape_of(1)))]);
            }
            (tap.round_trips(), answers)
        });
        let tickets: Vec<_> = answers.into_iter().map(|answer| ticket(block_on(answer))).collect();
        let taken = tap.round_trips() - before;
        tickets.into_iter().for_each(|ticket| end(ticket, Cost::Known(0)));
        taken
    };
    // The first use of a statement prepares it.
    round_trips(1);
    let (one, many) = (round_trips(1), round_trips(40));
    assert!(one == many && many <= 20, "{one} round trips for one key, {many} for forty");
}

#[test]
fn a_batch_locks_only_its_own_keys_and_accounts() {
    let office = Office::on(Store::postgres(&Cluster::shared()), |_| {});
    let [idle, own] = [(); 2].map(|()| office.add_account(Account::default()));
    let tied = office.add_key(daily(100), Key { accounts: vec![own], ..Key::default() });
    let mut client = office.store.client();
    let mut other = client.transaction().unwrap();
    let lock = "SELECT 1 FROM scopes JOIN states USING (id) WHERE id = ANY($1) FOR UPDATE";
    other.execute(lock, &[&[office.key.id, office.account, idle].as_slice()]).unwrap();

    end(ticket(office.try_hold(&tied, 5)), Cost::Known(2));

    let blocked = office.apply(request(&office.key, scrape_of(1)));
    office.await_blocked();
    other.rollback().unwrap();
    drop(ticket(block_on(blocked)));
}

impl Office {
    fn await_blocked(&self) {
        let waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        let mut client = self.store.client();
        eventually("the writer to wait for a lock", || client.execute(waiting, &[]).unwrap() > 0);
    }
}

/// A batch locks keys by rising id, and then groups and accounts by rising id. Any other order could deadlock.
#[test]
fn corrections_and_settlements_by_hand_lock_in_the_order_of_a_batch() {
    let mut office = Office::on(Store::postgres(&Cluster::shared()), |_| {});
    let group = office.add(daily(100), Role::Group(Group::default()));
    let parent = office.add_key(daily(100), Key { group: Some(group), ..Key::default() });
    office.key = office.add_key(daily(100), Key { ancestors: vec![parent.id], ..Key::default() });
    office.spend(10, Cost::Assumed);
    let (entry, job) = (office.entries().remove(0), office.job(office.start(5)));

    let in_order = |first: i64, then: i64, work: &(dyn Fn() + Sync)| {
        let mut client = office.store.client();
        let mut batch = client.transaction().unwrap();
        batch.execute("SELECT 1 FROM scopes WHERE id = $1 FOR UPDATE", &[&first]).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(work);
            office.await_blocked();
            let free = batch.execute("SELECT 1 FROM scopes WHERE id = $1 FOR UPDATE SKIP LOCKED", &[&then]).unwrap();
            batch.rollback().unwrap();
            assert_eq!(free, 1, "scope {then} was locked before scope {first}");
        });
    };
    let correct = || {
        let entry = entry.clone();
        office.write(move |books| books.correct(&entry, -1, "a test"));
    };
    in_order(parent.id, office.key.id, &correct);
    in_order(office.account, group, &correct);
    in_order(office.account, group, &|| {
        let job = job.clone();
        office.write(move |books| books.settle_job(&job, Some(3)));
    });
    assert_eq!(office.lifetime(), (11, 0));
}

#[test]
fn a_commit_whose_answer_is_lost_leaves_no_hold_and_charges_nothing_twice() {
    let (office, tap) = tapped();
    let losing = |work: &mut dyn FnMut()| {
        tap.lose_next_commit();
        work();
        assert!(tap.has_lost_it());
    };
    let mut calls = Vec::new();
    losing(&mut || calls.push(office.hold(100)));
    assert_eq!(office.lifetime(), (0, 100));
    losing(&mut || end(calls.pop().unwrap(), Cost::Known(7)));
    calls.push(office.hold(3));
    losing(&mut || end(calls.pop().unwrap(), Cost::Assumed));
    calls.push(ticket(block_on(office.apply(request(&office.key, batch_of(5))))));
    let job = calls[0].grant.hold;
    losing(&mut || assert_eq!(accept(calls.pop().unwrap()), job));
    losing(&mut || assert!(!office.see(job, status("completed", Some(6), 5, 5)).is_open()));

    let booked = [(Outcome::Unsent, 0), (Outcome::Settled, 7), (Outcome::Assumed, 3), (Outcome::Settled, 6)];
    assert_eq!((office.charges(), office.lifetime()), (booked.into(), (16, 0)));
}

#[test]
fn while_the_database_is_down_nothing_is_admitted_and_no_ending_is_lost() {
    let cluster = Cluster::private();
    let mut office = Office::on(Store::postgres(&cluster), |_| {});
    office.key = office.add_key(Limits::default(), Key::default());
    // More than fit in one batch.
    let answers: Vec<_> = (0..5000).map(|_| office.apply(request(&office.key, scrape_of(1)))).collect();
    let calls: Vec<_> = answers.into_iter().map(|answer| ticket(block_on(answer))).collect();

    cluster.crash();
    let receipts: Vec<_> = calls.into_iter().map(|call| call.end(costing(Cost::Known(1)))).collect();
    assert_eq!(code(office.try_hold(&office.key, 1)), "ledger_unavailable");
    cluster.start();
    receipts.into_iter().for_each(|receipt| block_on(receipt).unwrap());
    office.spend(1, Cost::Known(1));
    assert_eq!(office.lifetime(), (5001, 0));
}
