//! From a body to what the ledger judges, and the same for a call that is only asked about.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Map, Value};

use super::tenancy;
use crate::budget::{KeyRef, Refusal, TokenHash};
use crate::credits::Credits;
use crate::firecrawl::{Action, Endpoint, Route, Version};
use crate::ledger::manage::explain::{Candidate, Explanation};
use crate::ledger::{Admitted, Ledger, Placement, Purpose, Request};
use crate::pricing::{Fit, Line, Order, Prices};

/// Every billed call and every quote becomes a request here.
pub async fn prepare(
    ledger: &Ledger,
    prices: &Arc<Prices>,
    (key, public_id): (&KeyRef, &str),
    (endpoint, version): (Endpoint, Version),
    mut body: Map<String, Value>,
) -> Result<Request, Refusal> {
    let has_state = tenancy::claim_names(&mut body, version, public_id);
    let continues = tenancy::continuation(ledger, key.id, endpoint, &body).await?;
    let order = Order::new(endpoint, version, body, prices).map_err(|invalid| Refusal::Invalid(invalid.0))?;
    Ok(Request {
        id: String::new(),
        key: key.clone(),
        token: None,
        order: Arc::new(order),
        body: bytes::Bytes::new(),
        tag: None,
        placement: continues.unwrap_or(if has_state { Placement::Home } else { Placement::Any }),
        idempotency_key: None,
        purpose: Purpose::Send,
        spurned: Vec::new(),
        counted: false,
    })
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Quote {
    pub allowed: bool,
    /// The hold that the call would get; for one that is too dear, the least that it needs.
    pub max_credits: Option<Credits>,
    pub breakdown: Vec<Line>,
    pub forwarded_body: Option<Value>,
    /// The limits that the gateway would write in.
    pub limits: Option<String>,
    /// Why it would be refused or, if it is allowed, have to wait.
    pub code: Option<&'static str>,
    pub error: Option<String>,
    pub details: Option<Value>,
}

impl Quote {
    pub fn of(order: &Order, fit: Option<Fit>, refusal: Option<Refusal>) -> Self {
        let details = refusal.as_ref().map(Refusal::details);
        Self {
            allowed: fit.is_some(),
            max_credits: fit.map(|fit| fit.hold).or_else(|| details.as_ref()?["needed"].as_u64()),
            breakdown: fit.map(|fit| order.breakdown(&fit)).unwrap_or_default(),
            forwarded_body: fit.and_then(|fit| serde_json::from_slice(&order.body(&fit)).ok()),
            limits: fit.and_then(|fit| order.limits_header(&fit)),
            code: refusal.as_ref().map(|refusal| refusal.status_and_code().1),
            error: refusal.as_ref().map(Refusal::text),
            details,
        }
    }
}

/// A quote, with where the call would go.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Explained {
    #[serde(flatten)]
    pub quote: Quote,
    /// The chosen account first, then the others by score.
    pub accounts: Vec<Candidate>,
}

impl Explained {
    pub fn of(order: &Order, found: Explanation) -> Self {
        let quote = Quote { allowed: found.allowed, ..Quote::of(order, found.fit, found.refusal) };
        Self { quote, accounts: found.accounts }
    }
}

pub fn billed_route(path: &str) -> Result<(Endpoint, Version), Refusal> {
    let route = ["POST", "GET"].into_iter().find_map(|method| Route::find(method, path)).map(|target| target.route);
    match route.map(|route| (route.action, route.version())) {
        Some((Action::Bill(endpoint), version)) => Ok((endpoint, version)),
        _ => Err(Refusal::Invalid("path must name a billed route, such as /v2/scrape".into())),
    }
}

/// Holds and spends nothing. `token` is `None` when the operator asks on a key's behalf.
pub async fn quote(
    ledger: &Ledger,
    prices: &Arc<Prices>,
    key: (&KeyRef, &str),
    token: Option<TokenHash>,
    path: &str,
    body: Map<String, Value>,
) -> Result<Quote, Refusal> {
    let request = prepare(ledger, prices, key, billed_route(path)?, body).await?;
    let order = request.order.clone();
    let (fit, refusal) =
        match ledger.admit(Arc::new(Request { token, purpose: Purpose::Quote, ..request }), Instant::now()).await {
            Ok(Admitted::Quote { fit, waits }) => (Some(fit), waits),
            Ok(_) => unreachable!("a quote is answered with a quote"),
            Err(refusal @ (Refusal::InvalidKey(_) | Refusal::LedgerUnavailable)) => return Err(refusal),
            Err(refusal) => (None, Some(refusal)),
        };
    Ok(Quote::of(&order, fit, refusal))
}
