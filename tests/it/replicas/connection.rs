//! The way to PostgreSQL: TLS, and outages.

use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The store's URL under another host name. The address is still loopback.
fn named(rig: &Rig, host: &str, query: &str) -> String {
    format!("{}?hostaddr=127.0.0.1{query}", rig.store.location().replace("127.0.0.1", host))
}

#[test]
fn tls_is_verified_against_the_given_authority_and_the_host_name() {
    let cluster = Cluster::private();
    let rig = Rig::on(Store::postgres(&cluster));
    let (authority, secret) = (authority(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["db.test".into()]).unwrap().signed_by(&secret, &authority).unwrap();
    cluster.write("server.crt", &certificate.pem());
    cluster.write("server.key", &secret.serialize_pem());
    cluster.write("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
    cluster.configure("ssl = on");
    cluster.restart();
    let (right, wrong) = (rig.write("right.pem", authority.pem()), rig.write("wrong.pem", self::authority().pem()));

    for mode in ["", "&sslmode=prefer", "&sslmode=require", "&sslmode=verify-ca", "&sslmode=verify-full"] {
        for (host, ca_file) in [("db.test", Some(&wrong)), ("db.test", None), ("other.test", Some(&right))] {
            rig.configure(json!({"database": named(&rig, host, mode), "database_ca_file": ca_file}));
            let error = rig.cli(["key", "list"]).failure();
            assert!(error.contains("certificate"), "{host} {mode}: {error}");
        }
        rig.configure(json!({"database": named(&rig, "db.test", mode), "database_ca_file": right}));
        rig.cli(["key", "list"]).success();
    }
    let (key, server) = (rig.key("agent", ["--unlimited"]), rig.serve());
    server.with_key(&key).scrape(PAGE).expect(200);
    assert_eq!(rig.assert_books_match_bill(), 1);
}

#[test]
fn a_remote_host_is_spoken_to_in_plaintext_only_when_told() {
    let rig = rig_on_postgres();
    for mode in ["", "&sslmode=prefer"] {
        rig.configure(json!({"database": named(&rig, "db.test", mode)}));
        let error = rig.cli(["key", "list"]).failure();
        assert!(error.contains("TLS"), "{error}");
    }
    rig.configure(json!({"database": named(&rig, "db.test", "&sslmode=disable")}));
    rig.cli(["key", "list"]).success();
}

#[test]
fn while_the_database_is_away_nothing_is_sent_and_afterwards_all_is_booked() {
    let cluster = Cluster::private();
    let rig = Rig::on(Store::postgres(&cluster));
    let (key, server) = (rig.key("agent", ["--unlimited"]), rig.serve());
    let api = server.with_key(&key);
    api.scrape(PAGE).expect(200);
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(|| api.scrape("https://example.com/a.pdf?delay_ms=2000"));
        eventually("the scrape to arrive", || rig.simulator.requests_to(Route::Scrape).len() == 2);
        cluster.crash();

        api.scrape(PAGE).refused(503, "ledger_unavailable");
        server.proxy.get("/healthz").expect(200);
        // Were each to wait for the database in its turn, the last would take over a minute.
        let started = Instant::now();
        in_parallel(200, |index| [&server.proxy, &server.admin][index % 2].get("/readyz").expect(503));
        assert!(started.elapsed() < Duration::from_secs(40));
        cluster.start();
        in_flight.join().unwrap().expect(200);
    });
    eventually("readiness", || server.proxy.get("/readyz").status == 200);
    api.scrape(PAGE).expect(200);
    assert_eq!(rig.assert_books_match_bill(), 5);
}

#[test]
fn the_first_replica_back_from_an_outage_does_not_take_the_others_for_dead() {
    let cluster = Cluster::private();
    let rig = Rig::on(Store::postgres(&cluster));
    rig.configure(json!({"replicas": {"dead_after_ms": 5000}}));
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    replicas.iter().for_each(|replica| start_silent_scrape(&rig, replica.with_key(&key)));
    cluster.stop();
    std::thread::sleep(Duration::from_secs(6));
    let returned_at = firegate::clock::now();
    cluster.start();
    let (mut client, alive) = (rig.store.client(), "SELECT 1 FROM processes WHERE seen_at > $1");
    eventually("three heartbeats", || client.execute(alive, &[&returned_at]).unwrap() == 3);
    assert_eq!(rig.usage().spent(&key), 0);
}
