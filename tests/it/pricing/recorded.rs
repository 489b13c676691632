//! The model-derived price vectors, and requests recorded from the official clients.

use firegate::simulator::{WorstCase, worst_case};

use super::*;

#[test]
fn every_price_vector_is_held_at_exactly_what_its_forwarded_body_can_cost() {
    let vectors: Vec<Value> = serde_json::from_str(include_str!("../../data/price-vectors.json")).unwrap();
    let mut refused = Vec::new();
    for vector in &vectors {
        let (name, path) = (vector["name"].as_str().unwrap(), vector["path"].as_str().unwrap());
        let true_max = vector["true_max"].as_u64();
        let order = try_order(path, &vector["body"]).ok();
        let Some((fit, order)) = order.and_then(|order| Some((order.fit(&free(credits::UNLIMITED)).ok()?, order)))
        else {
            assert!(matches!(true_max, None | Some(0)), "{name} has a ceiling");
            refused.extend(true_max.is_none().then_some(name));
            continue;
        };
        match worst_case(path, &forwarded(&order, &fit)) {
            WorstCase::Rejected => assert_eq!(true_max, Some(0), "{name}"),
            // The gateway won't fence a crawl with a prompt, and holds the X price though this one has its own.
            WorstCase::Credits(worst) if name == "crawl_prompt_without_limit" => assert!(worst <= fit.hold),
            worst => assert_eq!(worst, WorstCase::Credits(fit.hold), "{name}"),
        }
        assert!(true_max.is_none_or(|most| most == 0 || fit.hold <= most), "{name} holds {}", fit.hold);
    }
    let crawls = ["crawl_lockdown", "crawl_threat_normal", "crawl_outlives_page_counter"];
    assert_eq!(refused, [&crawls[..], &["agent_max_zero", "extract", "v1_scrape_default", "v1_scrape_fire1"]].concat());
}

#[test]
fn every_recorded_client_call_with_a_ceiling_fits_500_credits() {
    let (mut passed, mut refused) = (0, std::collections::BTreeSet::new());
    for line in include_str!("../../data/client-requests.jsonl").lines() {
        let request: Value = serde_json::from_str(line).unwrap();
        let target = request["path"].as_str().unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let body = match (route(path), request["method"].as_str().unwrap(), &request["body"]) {
            (Some((Endpoint::DeveloperSearch, _)), "GET", _) => {
                url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
            }
            (Some((Endpoint::Parse, _)), "POST", body) => {
                body["multipart"].as_array().unwrap().iter().find_map(|part| part.get("json")).unwrap().clone()
            }
            (Some(_), "POST", body) => body.clone(),
            _ => continue,
        };
        let order = order(path, body);
        match order.fit(&free(500)) {
            Ok(fit) => {
                // The simulator judges POSTs, and GitHub search has only a GET.
                let worst = worst_case(&path.replace("research/github", "developer"), &forwarded(&order, &fit));
                assert!(matches!(worst, WorstCase::Credits(worst) if worst <= fit.hold), "{worst:?}: {line}");
                passed += 1;
            }
            Err(Unfit::Unbounded { field, .. }) => drop(refused.insert(field)),
            Err(dear) => panic!("{dear:?}: {line}"),
        }
    }
    assert!(passed > 90, "{passed}");
    assert_eq!(Vec::from_iter(refused), ["alexandria", "browser", "deep_research", "extract", "interact", "parsePDF"]);
}
