//! Choosing the limits that the caller left open, so that the ceiling fits the budget.

use super::cost::Tariff;
use super::order::{LONGEST_BROWSER_SECONDS, MOST_RESULTS};
use super::plan::{Crawl, Limits, Pdf, Plan, Work};
use super::prices::{Filling, Price};
use super::{Order, Surcharges};
use crate::credits::{self, Credits};
use crate::firecrawl::{Endpoint, Version};

const LONGEST_INTERACT_SECONDS: u64 = 600;

/// What a request has to fit.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// What is unspent less the holds of running jobs, or [`credits::UNLIMITED`]. The aims are fractions of it.
    pub free: Credits,
    /// A hard cap from the account. It shrinks a request only as far as needed.
    pub room: Credits,
    pub strict: bool,
    /// What the key may hold for a call that has no ceiling.
    pub allowance: Option<Credits>,
    pub surcharges: Surcharges,
}

impl Terms {
    pub(super) fn most(&self) -> Credits {
        self.free.min(self.room).min(credits::MAX)
    }
}

/// The hold for a request, and the limits that make it true.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub hold: Credits,
    pub on_allowance: bool,
    /// The PDF cap, if the gateway chose it.
    pub filled_pdf_pages: Option<u64>,
    /// The limit, if the gateway chose a crawl's, or set another call's below Firecrawl's default.
    pub filled_limit: Option<u64>,
    pub skipped_sitemap: bool,
    /// The most pages that a crawl or batch can bill; otherwise 0.
    pub pages: u64,
    /// The most that one of those pages can cost, or 0 where a running job's hold must not shrink.
    pub page_ceiling: Credits,
    /// How long a browser or interact session may stay open.
    pub session_ms: Option<u64>,
    pub(super) limits: Limits,
    /// What to write under the plan's limit field.
    pub(super) written_limit: Option<u64>,
    pub(super) filled_concurrency: Option<u64>,
    pub(super) strict: bool,
    pub(super) surcharges: Surcharges,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// `needed` is the least hold that this request can be given.
    TooDear {
        needed: Credits,
    },
    Unbounded {
        field: String,
        way_out: String,
    },
}

impl Order {
    /// Constant time, and no allocation unless the request is unbounded.
    pub fn fit(&self, terms: &Terms) -> Result<Fit, Unfit> {
        self.fit_plan(&self.plan, terms)
    }

    pub(super) fn tariff<'a>(&'a self, fit: &'a Fit) -> Tariff<'a> {
        Tariff::new(self, &self.plan, &fit.surcharges, fit.strict)
    }

    pub(super) fn fit_plan(&self, plan: &Plan, terms: &Terms) -> Result<Fit, Unfit> {
        let tariff = Tariff::new(self, plan, &terms.surcharges, terms.strict);
        let allowance = match tariff.gap() {
            None => None,
            Some((field, remedy)) => Some(terms.allowance.filter(|allowance| *allowance > 0).ok_or_else(|| {
                let way_out = format!("{remedy}. Or ask the operator to give this key an allowance for such calls.");
                Unfit::Unbounded { field: field.into(), way_out }
            })?),
        };
        if let Some((field, way_out)) = tariff.left_open_by_strict_key() {
            return Err(Unfit::Unbounded { field: field.into(), way_out: way_out.into() });
        }

        let widest = tariff.widest();
        let limits = tariff.narrow(widest, terms);
        let cost = tariff.cost(&limits);
        let hold = cost.total.max(allowance.unwrap_or(0));
        if hold > terms.most() {
            return Err(Unfit::TooDear { needed: hold.min(credits::MAX + 1) });
        }

        let is_crawl = self.endpoint == Endpoint::Crawl;
        let pages = if is_crawl || self.endpoint == Endpoint::BatchScrape { cost.pages } else { 0 };
        // A job's running total leaves out scan fees, and an appended batch's includes the earlier pages.
        let can_shrink = pages > 0 && allowance.is_none() && !tariff.scans() && !self.body.contains_key("appendToId");
        let fills_limit = tariff.fills_limit();
        let mut fit = Fit {
            hold,
            on_allowance: allowance.is_some(),
            filled_pdf_pages: (plan.page.pdf == Pdf::Open).then_some(limits.pdf_pages),
            filled_limit: (fills_limit && (is_crawl || limits.limit < widest.limit)).then_some(limits.limit),
            skipped_sitemap: limits.reads_sitemap != widest.reads_sitemap,
            pages,
            page_ceiling: if can_shrink { cost.dearest_page } else { 0 },
            session_ms: None,
            limits,
            written_limit: (fills_limit || self.endpoint == Endpoint::Agent).then_some(limits.limit),
            filled_concurrency: (limits.concurrency != widest.concurrency).then_some(limits.concurrency),
            strict: terms.strict,
            surcharges: terms.surcharges,
        };
        if self.endpoint.is_session() {
            tariff.time_session(&mut fit);
        }
        Ok(fit)
    }
}

impl Tariff<'_> {
    /// The field that leaves the request without a ceiling on this account, and what to do about it.
    fn gap(&self) -> Option<(&str, &str)> {
        if let Some(gap) = &self.order.notes.gap {
            return Some((&gap.field, gap.remedy));
        }
        let field = match self.plan.work {
            Work::Crawl(_) | Work::Agent if self.surcharges.threat_protection => "threatProtection",
            Work::Crawl(_) if self.surcharges.lockdown => "lockdown",
            _ => return None,
        };
        Some((field, "The Firecrawl account forces it on, and this call's limit doesn't cap its fees. Map, then batch"))
    }

    fn left_open_by_strict_key(&self) -> Option<(&'static str, &'static str)> {
        if !self.strict {
            None
        } else if self.plan.limit.is_none() && (self.order.endpoint == Endpoint::Crawl || self.bills_links()) {
            Some(("limit", "This key is strict, so no limit is filled in. Send limit."))
        } else if self.plan.page.pdf == Pdf::Open {
            let way_out = r#"This key is strict, so no PDF cap is filled in. Among the scrape options, send "parsers": [{"type": "pdf", "maxPages": 10}], or [] to get PDFs as base64."#;
            Some(("parsers", way_out))
        } else {
            None
        }
    }

    /// Whether the limit is the gateway's to choose. An agent's and a session's follow rules of their own.
    fn fills_limit(&self) -> bool {
        let matters = match self.plan.work {
            Work::Map { .. } => self.bills_links() || self.scans(),
            Work::Search { .. } | Work::DeveloperSearch | Work::Crawl(_) | Work::Research => true,
            Work::Pages { .. } | Work::Agent | Work::Session | Work::Extract => false,
        };
        matters && self.plan.limit.is_none() && !self.strict
    }

    /// The caller's limits, with the most generous value for each omitted one.
    fn widest(&self) -> Limits {
        let filling = |filling| self.prices.filling(filling);
        let pdf_pages = match (self.plan.page.pdf, self.plan.work) {
            (Pdf::Flat, _) => 1,
            (Pdf::Capped(pages), _) => pages,
            // An X page is not a PDF, so allow just the pages that its price covers anyway.
            (Pdf::Open, Work::Pages { ordinary: 0, .. }) => {
                (1 + self.prices.of(Price::XPage) / self.further_pdf_page().max(1)).min(filling(Filling::PdfPages))
            }
            (Pdf::Open, Work::Pages { is_document: true, .. }) => filling(Filling::DocumentPdfPages),
            (Pdf::Open, _) => filling(Filling::PdfPages),
        };
        let default = match self.plan.work {
            Work::Map { .. } => 5000,
            Work::Search { .. } if self.order.version == Version::V1 => 5,
            // Not every route of this kind has a published default, so an unwritten `k` is held at its maximum.
            Work::DeveloperSearch if self.strict => MOST_RESULTS,
            Work::Research if self.order.endpoint == Endpoint::DeepResearch => 20,
            Work::Search { .. } | Work::DeveloperSearch | Work::Research => 10,
            Work::Crawl(crawl) => filling(Filling::CrawlLimit).min(crawl.longest).max(1),
            Work::Agent => filling(Filling::AgentCredits),
            Work::Pages { .. } | Work::Session | Work::Extract => 0,
        };
        let (concurrency, reads_sitemap) = match self.plan.work {
            Work::Crawl(crawl) => (crawl.concurrency, crawl.reads_sitemap),
            _ => (None, None),
        };
        Limits {
            pdf_pages,
            limit: self.plan.limit.unwrap_or(default),
            concurrency: concurrency.unwrap_or(Limits::ANY_CONCURRENCY),
            reads_sitemap: reads_sitemap.unwrap_or(true),
        }
    }

    /// Lets the omitted limits give way, in order, until the cost meets its aim.
    fn narrow(&self, mut limits: Limits, terms: &Terms) -> Limits {
        if self.order.endpoint == Endpoint::Agent {
            return Limits { limit: limits.limit.min(terms.most()).max(1), ..limits };
        }
        if self.strict {
            return limits;
        }
        let is_web_page =
            self.order.endpoint == Endpoint::Scrape && matches!(self.plan.work, Work::Pages { is_document: false, .. });
        let divisor = self.prices.filling(if is_web_page { Filling::ScrapeDivisor } else { Filling::Divisor });
        let aim = (terms.free / divisor).min(terms.most());

        if self.plan.page.pdf == Pdf::Open {
            self.lower(&mut limits, |limits| &mut limits.pdf_pages, 1, aim);
        }
        match self.plan.work {
            Work::Crawl(crawl) => self.narrow_crawl(&crawl, &mut limits, aim, terms.most()),
            _ if self.fills_limit() => self.lower(&mut limits, |limits| &mut limits.limit, 1, aim),
            _ => {}
        }
        limits
    }

    fn narrow_crawl(&self, crawl: &Crawl, limits: &mut Limits, aim: Credits, most: Credits) {
        if crawl.concurrency.is_none() {
            let floor = self.prices.filling(Filling::CrawlConcurrencyFloor);
            self.lower(limits, |limits| &mut limits.concurrency, floor, aim);
        }
        if self.fills_limit() {
            self.lower(limits, |limits| &mut limits.limit, self.prices.filling(Filling::CrawlLimitFloor), aim);
        }
        // The rest changes how the crawl works, so it is done only where the alternative is a refusal.
        if crawl.concurrency.is_none() && self.cost(limits).total > most {
            self.lower(limits, |limits| &mut limits.concurrency, 1, 0);
        }
        if crawl.reads_sitemap.is_none() && self.cost(limits).total > most {
            limits.reads_sitemap = false;
        }
        if self.fills_limit() {
            self.lower(limits, |limits| &mut limits.limit, 1, most);
        }
    }

    /// Lowers one limit, not below `floor`, until the cost is at most `aim`. It stops where going lower saves nothing.
    fn lower(&self, limits: &mut Limits, which: impl Fn(&mut Limits) -> &mut u64, floor: u64, aim: Credits) {
        let now = self.cost(limits).total;
        if now <= aim {
            return;
        }
        let current = *which(limits);
        let cost_at = |value| {
            let mut tried = *limits;
            *which(&mut tried) = value;
            self.cost(&tried).total
        };
        let floor = floor.min(current);
        let aim = aim.max(cost_at(floor));
        if now > aim {
            *which(limits) = highest(floor, current, |value| cost_at(value) <= aim);
        }
    }

    fn time_session(&self, fit: &mut Fit) {
        let lifetime =
            if self.order.endpoint == Endpoint::Browser { LONGEST_BROWSER_SECONDS } else { LONGEST_INTERACT_SECONDS };
        let paid = (fit.hold / self.session_minute().max(1)).saturating_mul(60).min(lifetime);
        let seconds = self.plan.limit.map_or(paid, |ttl| ttl.min(paid));
        // Should the gateway's own close come late or never, the session still ends within its hold.
        fit.written_limit = Some(seconds);
        fit.session_ms = Some(seconds * 1000);
    }
}

/// The highest value from `low` up to, but not including, `high` that passes. `low` must pass.
pub(super) fn highest(mut low: u64, mut high: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while high - low > 1 {
        // The answer is usually small, and `high` may be astronomical.
        let middle = low.midpoint(high).min(low.saturating_add(16).saturating_mul(8));
        *(if passes(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}
