//! The only test that leaves the machine. `tests/run` includes it when `FIRECRAWL_LIVE_KEY` is set.

use serde_json::json;

use crate::support::{Rig, Server, wait_for};

#[test]
#[ignore = "spends 3 credits of the account in FIRECRAWL_LIVE_KEY"]
fn a_scrape_a_map_and_a_batch_are_booked_as_firecrawl_reports_them() {
    let secret = std::env::var("FIRECRAWL_LIVE_KEY").expect("FIRECRAWL_LIVE_KEY");
    let rig = Rig::with(json!({"accounts": null}));
    let key = rig.key("smoke", ["--lifetime-credits", "5"]);
    let mut serve = rig.command(["serve"]);
    serve.env("FIREGATE_UPSTREAM_URL", "https://api.firecrawl.dev").env("FIRECRAWL_UPSTREAM_API_KEY", secret);
    let server = Server::start(serve);
    let (api, url) = (server.with_key(&key), "https://example.com");

    let page = api.scrape(url).expect(200).json["data"].take();
    assert!(page["markdown"].is_string(), "{page}");
    api.post("/v2/map", json!({"url": url, "limit": 1})).expect(200);
    let batch = api.post("/v2/batch/scrape", json!({"urls": [url]})).expect(200);
    let ended = wait_for("the batch to end", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        Some(api.get(batch.json["url"].as_str().unwrap()).expect(200).json).filter(|job| job["status"] == "completed")
    });
    api.post("/v2/crawl", json!({"url": url, "limit": 100})).refused(402, "budget_exceeded");

    let reported = [&page["metadata"], &ended].map(|reply| reply["creditsUsed"].as_u64().unwrap());
    assert_eq!(rig.settled().spent(&key), reported[0] + 1 + reported[1]);
    rig.cli(["ledger", "verify"]).success();
}
