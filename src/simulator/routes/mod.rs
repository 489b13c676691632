//! The routes' own work, once a request has passed the gate.

mod account;
mod calls;
mod jobs;
mod sessions;
mod socket;
mod status;

use std::time::Duration;

use serde_json::{Map, Value, json};
use uuid::Uuid;

pub use account::bill;
pub use calls::Upload;
pub use sessions::Session;
pub use socket::watch;

use super::faults::{Effect, JobFault};
use super::job::Job;
use super::price::{list, text, timeout};
use super::reply::{Answer, Refusal};
use super::route::{Route, Target};
use super::schema::validate;
use super::team::Team;
use super::web::{self, Page};
use super::world::{Payer, Receipt, Shared, World};

/// A request from a known team.
pub struct Call {
    pub effects: Vec<Effect>,
    world: Shared,
    target: Target,
    payer: Payer,
    /// Where the client reached us, for links in replies.
    origin: String,
    /// For a GET, the query's parameters.
    body: Value,
    upload: Option<Upload>,
}

/// Counts a call as under way until it is dropped.
pub struct Open {
    world: Shared,
    synchronous_for: Option<String>,
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut world = self.world.lock();
        world.open_calls -= 1;
        if let Some(account) = self.synchronous_for.as_ref().and_then(|team| world.accounts.get_mut(team)) {
            account.open_calls = account.open_calls.saturating_sub(1);
        }
    }
}

impl Call {
    pub fn new(
        world: Shared,
        target: Target,
        team: String,
        origin: String,
        uri: &http::Uri,
        (body, upload): (Value, Option<Upload>),
        effects: Vec<Effect>,
    ) -> Self {
        let body = if body.is_null() { Value::Object(parameters(uri)) } else { body };
        let names = [&body["url"], &body["query"], &body["prompt"], &body["urls"][0]];
        let named = upload.as_ref().map(|upload| upload.name.as_str()).or(names.into_iter().find_map(Value::as_str));
        let lag =
            effects.iter().find_map(|effect| if let Effect::LateBilling(lag) = effect { Some(*lag) } else { None });
        let payer = Payer {
            team,
            route: target.route,
            target: named.unwrap_or_default().chars().take(2048).collect(),
            lag: lag.unwrap_or_default(),
        };
        Self { effects, world, target, payer, origin, body, upload }
    }

    pub fn open(&self, world: &mut World) -> Open {
        world.open_calls += 1;
        let synchronous = self.target.route.is_synchronous();
        let account = world.account(&self.payer.team);
        account.open_calls += usize::from(synchronous);
        account.peak_calls = account.peak_calls.max(account.open_calls);
        Open { world: self.world.clone(), synchronous_for: synchronous.then(|| self.payer.team.clone()) }
    }

    /// The caller's team as it is now, and whether the worst case is on.
    fn terms(&self) -> (Team, bool) {
        let mut world = self.world.lock();
        (world.account(&self.payer.team).team.clone(), world.options.worst_case)
    }

    /// Bills a synchronous call, and remembers its id.
    fn settle(&self, id: Uuid, credits: u64, page: Option<Page>) {
        let mut world = self.world.lock();
        world.charge(self.payer.charge(None, credits, None), self.payer.lag);
        let bytes =
            1024 + page.as_ref().map_or(0, |page| 2 * page.source.len() + page.options.schema.to_string().len());
        world.receipts.push(Receipt { id, team: self.payer.team.clone(), page }, bytes);
    }

    /// The page behind one of the team's scrape ids; `None` for its other calls.
    fn receipt(&self, id: &str) -> Result<Option<Page>, Refusal> {
        let id = parse_id(id)?;
        let world = self.world.lock();
        let receipt = world.receipts.iter().rev().find(|receipt| receipt.id == id && receipt.team == self.payer.team);
        receipt.map(|receipt| receipt.page.clone()).ok_or_else(Refusal::not_found)
    }

    /// One of the team's jobs, of the kind that the path names.
    fn job<'a>(&self, world: &'a mut World, id: &str) -> Result<&'a mut Job, Refusal> {
        world.jobs.get_mut(&parse_id(id)?).filter(|job| self.can_see(job)).ok_or_else(Refusal::not_found)
    }

    fn can_see(&self, job: &Job) -> bool {
        // Crawls and batches are one kind of thing, and the v1 Python SDK polls a batch as a crawl.
        let kind = |route| if route == Route::Batch { Route::Crawl } else { route };
        job.payer.team == self.payer.team
            && kind(job.payer.route) == kind(self.target.family)
            && !job.has(JobFault::Expired)
            && status::expires(job) > jiff::Timestamp::now()
    }

    fn job_url(&self, id: Uuid) -> String {
        let family = if self.target.family == Route::Batch { "batch/scrape" } else { "crawl" };
        format!("{}/v{}/{family}/{id}", self.origin, if self.target.v1 { 1 } else { 2 })
    }

    /// The `delay_ms` of the URL that the request names.
    fn delay(&self) -> Duration {
        let urls = list(&self.body["urls"]).iter().map(text);
        let mut urls = self.payer.target.split_whitespace().chain(urls).filter_map(web::parse);
        Duration::from_millis(urls.find_map(|url| web::parameter::<u32>(&url, "delay_ms")).unwrap_or(0).into())
    }
}

fn parameters(uri: &http::Uri) -> Map<String, Value> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let typed = |name: &str, value: &str| match value.parse::<u64>() {
        Ok(number) if matches!(name, "k" | "skip" | "limit") => json!(number),
        _ => json!(value),
    };
    pairs.map(|(name, value)| (name.to_string(), typed(&name, &value))).collect()
}

fn parse_id(id: &str) -> Result<Uuid, Refusal> {
    id.parse()
        .ok()
        .filter(|_| id.len() == 36)
        .ok_or_else(|| Refusal::new(400, "Invalid job ID format. Job ID must be a valid UUID."))
}

pub async fn answer(call: Call) -> Answer {
    let Target { route, v1, .. } = call.target;
    validate(route, v1, &call.body).map_err(|issue| {
        let mut refusal = Refusal::invalid(&issue);
        if route == Route::Search {
            refusal.body["error"] = json!("Invalid request body");
        }
        refusal
    })?;
    let minimum = match route {
        Route::Batch => list(&call.body["urls"]).len() as i64,
        Route::Agent => 20,
        _ => 1,
    };
    let (credits, slots) = {
        let mut world = call.world.lock();
        let account = world.account(&call.payer.team);
        (account.team.credits, account.slots.clone())
    };
    if Route::BILLED.contains(&route) && credits < minimum {
        let error = "Insufficient credits to perform this request. For more credits, you can upgrade your plan at \
                     https://firecrawl.dev/pricing or try changing the request limit to a lower value.";
        return Err(Refusal::new(402, error));
    }
    let queue_timeout = |_| Refusal::coded(408, "CONCURRENCY_QUEUE_TIMEOUT", "Timed out waiting for a free browser");
    let _slot = match route.is_synchronous() {
        true => Some(tokio::time::timeout(timeout(&call.body), slots.acquire()).await.map_err(queue_timeout)?),
        false => None,
    };
    match route {
        Route::Scrape | Route::Parse => calls::scrape(&call).await,
        Route::Map => calls::map(&call).await,
        Route::Search => calls::search(&call).await,
        Route::DeveloperSearch => Ok(calls::developer_search(&call)),
        Route::Papers => Ok(calls::papers(&call)),
        Route::ScrapeReadBack => calls::read_back(&call),
        Route::Feedback => calls::feedback(&call),
        Route::ParseFormats => Ok(calls::parse_formats()),
        Route::Crawl => jobs::crawl(&call),
        Route::Batch => jobs::batch(&call),
        Route::Agent | Route::Extract | Route::DeepResearch | Route::LlmsTxt => jobs::task(&call),
        Route::Cancel => jobs::cancel(&call),
        Route::ParamsPreview => Ok(jobs::params_preview(&call)),
        Route::Status => status::status(&call),
        Route::Errors => status::errors(&call),
        Route::AgentThread => status::thread(&call),
        Route::AgentTrace | Route::AgentSnapshot => status::trace(&call),
        Route::Browser => sessions::open(&call),
        Route::Interact | Route::Execute => sessions::execute(&call).await,
        Route::CloseSession => sessions::close(&call),
        Route::Sessions => Ok(sessions::list(&call)),
        Route::ActiveCrawls => Ok(account::active_crawls(&call)),
        Route::Agents => Ok(account::agents(&call)),
        Route::CreditUsage => Ok(account::credit_usage(&call)),
        Route::QueueStatus | Route::ConcurrencyCheck => Ok(account::queue(&call)),
    }
}
