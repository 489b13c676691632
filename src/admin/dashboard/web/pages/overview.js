import { POOL, get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { count, number, when } from "../lib/format.js";
import { bar, card, keyLink, link, stat } from "../lib/widgets.js";
import { firstSteps } from "../parts/first-steps.js";
import { unfreezeButton } from "../parts/key-actions.js";
import { spendingCards, spendingStats } from "../parts/spending.js";

/** @import { Child } from "../lib/dom.js" */

const MOST_ALERTS = 3;

/** @param {Api.Overview} overview */
function creditsLeft({ credits_left: left, credits_held: held, total_budget_credits: budget, ...pool }) {
  const accounts = link(`${pool.active_accounts} of ${count(pool.total_accounts, "account")} active`, "accounts");
  const known = left !== null && bar(Math.max(budget, left + held), ["left", left], ["held", held]);
  return stat(
    "Credits left",
    left === null ? "Unknown" : number(left),
    known,
    accounts,
    held > 0 && ` · ${number(held)} held`,
  );
}

/** @param {Api.Overview["attention"]} attention */
function needsAttention({ alerts, frozen_keys, stuck_jobs, skipped_accounts, failed_refreshes }) {
  /** @type {(key: string, tone: string, text: Child, aside?: Child) => HTMLElement} */
  const item = (key, tone, text, aside) => h("li", { key }, div(`dot ${tone}`), h("p", {}, text), aside);
  const named = (/** @type {Api.Account} */ account) => link(account.team_label, "accounts");
  // A freeze is listed for as long as it lasts, and not again as an alert.
  const others = alerts.filter(({ kind }) => kind !== "key_frozen");
  const bySubject = Map.groupBy(others, ({ kind, subject_id }) => `${kind} ${subject_id}`);
  const latest = [...bySubject.values()].map(([newest]) => newest).slice(0, MOST_ALERTS);
  const items = [
    ...frozen_keys.map((key) =>
      item(key.id, "bad", [keyLink(key.name, key.id), ` is frozen: ${key.frozen?.reason}`], unfreezeButton(key)),
    ),
    ...skipped_accounts.map((it) =>
      item(`skip ${it.id}`, "bad", [named(it), ` is being skipped: ${it.skipped?.text}`]),
    ),
    ...failed_refreshes.map((it) =>
      item(`stale ${it.id}`, "warn", [named(it), ` could not be refreshed: ${it.refresh_error}`]),
    ),
    ...stuck_jobs.map((job) =>
      item(`job ${job.id}`, "warn", [
        link("A job", "jobs", { open: true }),
        ` of ${job.key_name} is stuck, holding ${count(job.held, "credit")}`,
      ]),
    ),
    ...latest.map((alert) => item(alert.text, "warn", alert.text, when(alert.at))),
  ];
  return (
    items.length > 0 && card("Needs attention", link("All alerts", "alerts"), h("ul", { class: "attention" }, items))
  );
}

/** @returns {import("../lib/route.js").Page} */
export const overviewPage = () => ({
  title: "Overview",
  about: "Where the credits went, and how long the rest will last.",
  async load({ range, by }) {
    /** @type {Api.Overview} */
    const overview = await get(`${POOL}/overview`, { range });
    const isUsed = overview.recent_requests.total > 0 || overview.active_jobs > 0;
    return [
      !(isUsed && overview.total_accounts > 0) && (await firstSteps(overview)),
      isUsed && div("stats lead", creditsLeft(overview), spendingStats(overview)),
      needsAttention(overview.attention),
      isUsed && spendingCards(overview, by),
    ];
  },
});
