//! Pricing through its public interface. The simulator, which shares no code with it, judges what is forwarded.

mod fence;
mod filling;
mod generated;
mod input;
mod recorded;
mod unbounded;

use firegate::credits::{self, Credits};
use firegate::firecrawl::{Endpoint, Version};
use firegate::pricing::{Fit, Invalid, Order, Prices, Surcharges, Terms, Unfit, parse_body};
use serde_json::Value;

const URL: &str = "https://example.com";

fn route(path: &str) -> Option<(Endpoint, Version)> {
    let endpoint = match &path[4..] {
        "search/developer" | "search/research/github" => Endpoint::DeveloperSearch,
        rest if rest.ends_with("/interact") => Endpoint::Interact,
        rest => Endpoint::from_name(&rest.replace(['/', '-'], "_"))?,
    };
    Some((endpoint, if path.starts_with("/v1/") { Version::V1 } else { Version::V2 }))
}

fn try_order(path: &str, body: &Value) -> Result<Order, Invalid> {
    let (endpoint, version) = route(path).unwrap();
    Order::new(endpoint, version, parse_body(body.to_string().as_bytes())?, &Prices::built_in())
}

fn order(path: &str, body: Value) -> Order {
    try_order(path, &body).unwrap()
}

fn free(free: Credits) -> Terms {
    Terms { free, room: credits::UNLIMITED, strict: false, allowance: None, surcharges: Surcharges::default() }
}

fn forwarded(order: &Order, fit: &Fit) -> Value {
    serde_json::from_slice(&order.body(fit)).unwrap()
}

/// The hold and the limits header, which is empty if absent.
fn outcome(order: &Order, terms: Terms) -> (Credits, String) {
    let fit = order.fit(&terms).unwrap();
    (fit.hold, order.limits_header(&fit).unwrap_or_default())
}

fn unbounded_field(order: &Order, terms: Terms) -> String {
    match order.fit(&terms) {
        Err(Unfit::Unbounded { field, .. }) => field,
        other => panic!("not refused as unbounded: {other:?}"),
    }
}
