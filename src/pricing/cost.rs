//! The most that a plan can cost on one account, once its limits are chosen.

use super::plan::{Crawl, Fence, Limits, Plan, Work};
use super::prices::{Price, Prices};
use super::{Order, Surcharges};
use crate::credits::Credits;
use crate::firecrawl::{Endpoint, Version};

/// Up to 20 sitemap jobs and the start-up job admit pages beside the running ones.
const SITEMAP_WORKERS: u64 = 21;
/// A page is scanned at its own address and where it redirects; a search scans twice the results it returns.
const SCANS_A_PAGE: u64 = 2;

impl Crawl {
    /// Firecrawl checks the count and admits a page in two steps, so each worker can admit one too many.
    fn most_pages(limits: &Limits) -> u64 {
        let Some(others) = limits.limit.checked_sub(1) else { return 1 };
        let raced = others.saturating_add(others.min(limits.concurrency));
        if limits.reads_sitemap { raced.saturating_add(SITEMAP_WORKERS) } else { raced.max(1) }
    }

    /// The highest limit that can't lead to more than this many pages.
    pub(super) fn highest_limit(pages: u64) -> u64 {
        pages.checked_sub(SITEMAP_WORKERS).map_or(0, |raced| raced / 2 + 1)
    }
}

/// A ceiling, in the parts that a quote lists.
#[derive(Default)]
pub(super) struct Cost {
    /// What is billed for the call rather than for pages.
    pub fee: Credits,
    pub link_scans: Credits,
    pub pages: u64,
    /// Further PDF pages or the X price, over all pages: no page is both.
    pub content: Credits,
    pub dearest_page: Credits,
    pub total: Credits,
}

/// A plan with the prices that apply to it.
pub(super) struct Tariff<'a> {
    pub order: &'a Order,
    pub plan: &'a Plan,
    pub prices: &'a Prices,
    pub surcharges: &'a Surcharges,
    pub strict: bool,
    /// What every page costs, whatever it turns out to be.
    flat: Credits,
}

impl<'a> Tariff<'a> {
    pub fn new(order: &'a Order, plan: &'a Plan, surcharges: &'a Surcharges, strict: bool) -> Self {
        let mut tariff = Self { order, plan, prices: &order.prices, surcharges, strict, flat: 0 };
        let page = tariff.prices.of(Price::Page) + plan.page.formats;
        tariff.flat = tariff.page_surcharges().iter().fold(page, |sum, (_, credits)| sum.saturating_add(*credits));
        tariff
    }

    /// What is added to every page apart from its formats.
    pub fn page_surcharges(&self) -> [(&'static str, Credits); 7] {
        let (page, account) = (&self.plan.page, self.surcharges);
        let when = |applies: bool, price| if applies { self.prices.of(price) } else { 0 };
        let retains_nothing = page.zero_data_retention
            || account.zero_data_retention
            || (account.search_zero_data_retention && self.order.endpoint == Endpoint::Search);
        let retention = account.zero_data_retention_credits.unwrap_or(self.prices.of(Price::ZeroDataRetention));
        [
            ("lockdown", when(page.lockdown || account.lockdown, Price::Lockdown)),
            ("redactPII", when(page.redacts, Price::RedactPii)),
            ("checkPromptInjection", when(page.checks_injection, Price::PromptInjectionCheck)),
            // Lockdown includes it.
            ("zeroDataRetention", if retains_nothing && !page.lockdown { retention } else { 0 }),
            ("threatProtection", when(self.scans(), Price::ThreatScan) * SCANS_A_PAGE),
            ("unblocked domains", when(account.unblocked_domains, Price::UnblockedDomain)),
            ("account surcharge", account.per_page),
        ]
    }

    pub fn scans(&self) -> bool {
        self.plan.page.scans || self.surcharges.threat_protection
    }

    /// Whether the gateway writes the fence into this crawl.
    pub fn adds_fence(&self) -> bool {
        matches!(self.plan.work, Work::Crawl(crawl) if crawl.fence == Fence::Possible && !self.strict)
    }

    /// Whether a map is held at the price of a link each.
    pub fn bills_links(&self) -> bool {
        matches!(self.plan.work, Work::Map { on_media_host } if on_media_host || self.strict)
            && self.order.version == Version::V2
    }

    pub fn search_fee(&self, results: u64) -> Credits {
        let is_private = matches!(self.plan.work, Work::Search { is_private: true, .. })
            || self.surcharges.search_zero_data_retention;
        let rate = self.prices.of(if is_private { Price::TenPrivateResults } else { Price::TenResults });
        results.div_ceil(10).saturating_mul(rate)
    }

    pub fn further_pdf_page(&self) -> Credits {
        self.prices.of(Price::PdfPage) + if self.plan.page.redacts { self.prices.of(Price::RedactPii) } else { 0 }
    }

    pub fn session_minute(&self) -> Credits {
        // Any later call can use a prompt, which reprices the whole of an interact session.
        self.prices.of(if self.order.endpoint == Endpoint::Browser {
            Price::BrowserMinute
        } else {
            Price::InteractMinute
        })
    }

    pub fn cost(&self, limits: &Limits) -> Cost {
        let price = |price| self.prices.of(price);
        let x = price(Price::XPage);
        // The most that a page on a host of Firecrawl's choosing can add.
        let anywhere = x.max(price(Price::ProviderPage).saturating_sub(price(Price::Page)));
        let scan = if self.scans() { price(Price::ThreatScan) } else { 0 };
        let limit = limits.limit;

        let mut cost = Cost::default();
        let (mut ordinary, mut special, mut special_price) = (0, 0, anywhere);
        match self.plan.work {
            Work::Pages { ordinary: count, on_x, .. } => (ordinary, special, special_price) = (count, on_x, x),
            Work::Map { .. } => {
                let links = if self.bills_links() { limit.saturating_mul(price(Price::MediaLink)) } else { 0 };
                cost.fee = price(Price::Map).max(links);
                cost.link_scans = limit.saturating_mul(scan);
            }
            Work::Search { sources, scrapes, .. } => {
                let results = limit.saturating_mul(sources);
                cost.fee = self.search_fee(results);
                cost.link_scans = results.saturating_mul(scan * SCANS_A_PAGE);
                special = if scrapes { results } else { 0 };
            }
            Work::DeveloperSearch => cost.fee = self.search_fee(limit),
            Work::Crawl(crawl) => {
                let pages = Crawl::most_pages(limits);
                let stays_ordinary =
                    crawl.fence == Fence::Present || self.adds_fence() || (pages == 1 && !crawl.starts_on_x);
                *(if stays_ordinary { &mut ordinary } else { &mut special }) = pages;
            }
            Work::Agent => cost.fee = limit,
            Work::Research => cost.fee = limit.saturating_mul(price(Price::ResearchUrl)),
            Work::Session => cost.fee = self.session_minute(),
            Work::Extract => {}
        }

        let pdf = (limits.pdf_pages - 1).saturating_mul(self.further_pdf_page());
        let dearest = if special > 0 { pdf.max(special_price) } else { pdf };
        cost.pages = ordinary.saturating_add(special);
        cost.content = ordinary.saturating_mul(pdf).saturating_add(special.saturating_mul(dearest));
        cost.dearest_page = self.flat.saturating_add(dearest);
        cost.total = [cost.fee, cost.link_scans, cost.content]
            .into_iter()
            .fold(cost.pages.saturating_mul(self.flat), Credits::saturating_add);
        cost
    }
}
