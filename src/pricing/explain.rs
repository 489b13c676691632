//! Telling the caller what a hold is for, and what would fit.

use serde::{Deserialize, Serialize};

use super::fit::highest;
use super::plan::{Crawl, Page, Pdf, Plan, Work};
use super::prices::Price;
use super::{Fit, Order, Terms, Unfit};
use crate::credits::Credits;
use crate::firecrawl::Version;

/// One part of a hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Line {
    pub item: String,
    pub credits: Credits,
}

impl Order {
    /// The parts of a hold, which add up to it exactly.
    pub fn breakdown(&self, fit: &Fit) -> Vec<Line> {
        let tariff = self.tariff(fit);
        let (cost, limits) = (tariff.cost(&fit.limits), &fit.limits);
        let mut lines = Vec::new();
        let mut add = |item: String, credits| lines.extend((credits > 0).then_some(Line { item, credits }));

        let fee = match self.plan.work {
            Work::Map { .. } if tariff.bills_links() => format!("map of up to {}", count(limits.limit, "link")),
            Work::Search { sources, .. } => format!("search for up to {}", count(limits.limit * sources, "result")),
            Work::DeveloperSearch => format!("search for up to {}", count(limits.limit, "result")),
            Work::Research => format!("up to {}", count(limits.limit, "URL")),
            Work::Agent => "agent run, up to maxCredits".into(),
            Work::Session => "first minute".into(),
            _ => self.endpoint.name().into(),
        };
        add(fee, cost.fee);
        add("threat scans of links".into(), cost.link_scans);

        let pages = count(cost.pages, "page");
        let item = match self.plan.work {
            Work::Crawl(_) if cost.pages > limits.limit => {
                format!("{pages}: limit {} and Firecrawl's possible overshoot", limits.limit)
            }
            _ => pages.clone(),
        };
        add(item, cost.pages * self.prices.of(Price::Page));
        let formats = self.notes.formats.iter().map(|(name, credits)| (name.as_str(), *credits));
        for (name, credits) in formats.chain(tariff.page_surcharges()) {
            add(format!("{name} on {pages}"), cost.pages * credits);
        }
        let pdfs = cost.pages * (limits.pdf_pages - 1) * tariff.further_pdf_page();
        add(format!("PDFs of up to {}", count(limits.pdf_pages, "page")), pdfs);
        add("pages that may be on X or a provider's host".into(), cost.content - pdfs);
        add("allowance for what has no ceiling".into(), fit.hold - cost.total);
        lines
    }

    /// For a request that is too dear: a change to it that would fit these terms, if there is one.
    pub fn advice(&self, terms: &Terms) -> Option<String> {
        if !matches!(self.fit(terms), Err(Unfit::TooDear { .. })) {
            return None;
        }
        let plan = self.plan;
        let fits = |plan: Plan| self.fit_plan(&plan, terms).is_ok();
        // The highest value below the caller's own that fits.
        let most = |written: u64, with: &dyn Fn(u64) -> Plan| {
            (written > 1 && fits(with(1))).then(|| highest(1, written, |value| fits(with(value))))
        };
        let send = |field: &str, value: u64, omitted: Plan| {
            let or_less = if value > 1 { " or less" } else { "" };
            let or_omit = if fits(omitted) { format!(", or omit {field}") } else { String::new() };
            format!("Send {field} {value}{or_less}{or_omit}.")
        };
        let with_pdf = |pdf| Plan { page: Page { pdf, ..plan.page }, ..plan };
        let field = plan.work.limit_field();

        if let Pdf::Capped(written) = plan.page.pdf
            && let Some(pages) = most(written, &|pages| with_pdf(Pdf::Capped(pages)))
        {
            return Some(send("maxPages", pages, with_pdf(Pdf::Open)));
        }
        // Failing that alone, the advice is given for the caller's cap, and then for the lowest.
        let lowest_cap =
            matches!(plan.page.pdf, Pdf::Capped(2..)).then(|| (with_pdf(Pdf::Capped(1)), " Also send maxPages 1."));
        for (plan, also) in [(plan, "")].into_iter().chain(lowest_cap) {
            if let Some(limit) = most(plan.limit.unwrap_or(0), &|limit| Plan { limit: Some(limit), ..plan }) {
                return Some(send(field, limit, Plan { limit: None, ..plan }) + also);
            }
            if let Work::Pages { ordinary, on_x, is_document } = plan.work {
                // The dearest URLs are counted first, so that any choice of that many fits.
                let with = |urls: u64| {
                    let work = Work::Pages { ordinary: urls.saturating_sub(on_x), on_x: urls.min(on_x), is_document };
                    Plan { work, ..plan }
                };
                if let Some(urls) = most(ordinary + on_x, &with) {
                    return Some(format!("Send at most {}.{also}", count(urls, "URL")));
                }
            }
        }
        match plan.work {
            Work::Search { sources, scrapes: true, is_private } => {
                let work = Work::Search { sources, scrapes: false, is_private };
                fits(Plan { work, ..with_pdf(Pdf::Flat) }).then(|| "Search without scrapeOptions.formats.".into())
            }
            Work::Crawl(crawl) if crawl.reads_sitemap != Some(false) => {
                let work = Work::Crawl(Crawl { reads_sitemap: Some(false), ..crawl });
                let skip = match self.version {
                    Version::V1 => "ignoreSitemap true",
                    Version::V2 => "sitemap \"skip\"",
                };
                let with = |limit| Plan { work, limit: Some(limit), ..plan };
                let limit = most(plan.limit.unwrap_or(terms.most()).max(1).saturating_add(1), &with)?;
                Some(format!("Send {skip} and limit {limit}."))
            }
            _ => fits(Plan { page: Page { formats: 0, ..plan.page }, ..plan }).then(|| {
                let names: Vec<_> = self.notes.formats.iter().map(|(name, _)| name.as_str()).collect();
                format!("Leave out the priced formats: {}.", names.join(", "))
            }),
        }
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
