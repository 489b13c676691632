import { POOL, get, post } from "../lib/api.js";
import { ask, button } from "../lib/dialog.js";
import { div, h, span } from "../lib/dom.js";
import { count, number, when, words } from "../lib/format.js";
import { PAGE_SIZE, filters, offsetPager, table } from "../lib/table.js";
import { bar, empty, keyLink, pill, twoLines } from "../lib/widgets.js";

const KINDS = ["crawl", "batch_scrape", "agent", "extract", "deep_research", "llmstxt", "browser", "interact"];
const REASON = { name: "reason", label: "Reason", hint: "For the audit log." };

/** @param {Api.Job} job */
function cancel(job) {
  ask({
    title: "Cancel this job?",
    about: "Pages that are already running are still billed. The rest of its hold is then given back.",
    fields: [REASON],
    submit: "Cancel the job",
    danger: true,
    onSubmit: (values) => post(`${POOL}/jobs/${job.id}/cancel`, values),
  });
}

/** @param {Api.Job} job */
function settle(job) {
  const hint = `Left blank, all that it holds is charged: ${count(job.held, "credit")}.`;
  ask({
    title: "Settle this job?",
    about: "This ends it in the ledger alone. Firecrawl is not told, and may go on billing.",
    fields: [{ name: "credits", label: "What it cost in all", type: "number", hint }, REASON],
    submit: "Settle",
    danger: true,
    onSubmit: (values) => post(`${POOL}/jobs/${job.id}/settle`, values),
  });
}

/** @param {Api.Job} job */
function progress({ completed, total, open }) {
  if (!total) return span("muted", open ? "No pages reported yet" : "–");
  const text = span("muted", `${number(completed ?? 0)} of ${count(total, "page")}`);
  return div("budget", div("line", text), bar(total, [open ? "credits" : "spent", completed ?? 0]));
}

/** @param {Api.Job} job */
const status = (job) => (job.open && job.cancel_reason ? "cancelling" : job.stuck ? "stuck" : job.status);

/** @param {Api.Job} job */
const actions = (job) =>
  job.open &&
  div(
    "buttons",
    (job.stuck || job.cancel_reason) && button("Settle", () => settle(job), "small"),
    !job.cancel_reason && button("Cancel", () => cancel(job), "small risky"),
  );

/** @returns {import("../lib/route.js").Page} */
export const jobsPage = () => ({
  title: "Jobs",
  about: "Crawls, batches and agents. Each keeps its hold until Firecrawl says what it cost.",
  tools: filters([
    {
      name: "open",
      label: "Show",
      type: "select",
      options: [
        ["", "All jobs"],
        ["true", "Running"],
      ],
    },
    { name: "endpoint", label: "Kind", type: "select", options: [["", "Any"], ...KINDS.map((it) => [it, words(it)])] },
    { name: "key", label: "Key" },
    { name: "account", label: "Account" },
  ]),
  async load({ open, endpoint, key, account, offset }) {
    /** @type {{ jobs: Api.Job[] }} */
    const { jobs } = await get(`${POOL}/jobs`, { open, endpoint, key, account, offset, limit: PAGE_SIZE });
    if (!jobs.length && !offset)
      return empty("jobs", "No jobs to show", "A crawl or a batch appears here as soon as it starts.");
    const rows = table(jobs, (job) => job.id, [
      ["Job", (job) => twoLines(h("span", { title: job.upstream_job_id }, words(job.endpoint)), job.host)],
      ["Owner", (job) => twoLines(keyLink(job.key_name, job.key_id), job.account_id)],
      ["Status", (job) => pill(status(job))],
      ["Progress", progress, "wide"],
      ["Used", (job) => h("b", {}, number(job.credits_used_final ?? job.credits_used)), "figure"],
      ["Held", (job) => number(job.held), "figure"],
      ["Started", (job) => when(job.created_at), "figure"],
      ["Actions", actions, "actions"],
    ]);
    return div("card", rows, offsetPager(jobs.length));
  },
});
