import { POOL, get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { count, fromNow, moment } from "../lib/format.js";
import { PAGE_SIZE } from "../lib/table.js";
import { card, facts, link, notice, pill } from "../lib/widgets.js";
import { budgetStats } from "../parts/budgets.js";
import { entryTable } from "../parts/entries.js";
import { keyActions, unfreezeButton } from "../parts/key-actions.js";
import { spendingCards, spendingStats } from "../parts/spending.js";
import { keyTable } from "./keys.js";

const LATEST_ENTRIES = 8;

/** @param {Api.KeyReport} report */
function settings({ key, credits_left }) {
  const onOff = (/** @type {unknown} */ setting) => (setting ? "On" : "Off");
  return facts([
    ["Id", h("code", {}, key.id)],
    ["Can spend now", credits_left === null ? "Whatever the accounts have" : count(credits_left, "credit")],
    ["Minted by", key.parent && link(key.parent, `keys/${key.parent}`)],
    ["Group", key.group && link(key.group, "groups")],
    ["May call", key.allow.join(", ") || "Nothing"],
    ["Accounts", key.accounts.join(", ") || "All"],
    ["Calls a minute", key.rpm],
    ["Calls at once", key.max_concurrency],
    ["Allowance", key.allowance],
    ["Runaway breaker", onOff(key.breaker)],
    ["Cache", onOff(key.cache)],
    ["Strict", onOff(key.strict)],
    ["Mints child keys", onOff(key.can_delegate)],
    ["Created", moment(key.created_at)],
    ["Expires", key.expires_at && moment(key.expires_at)],
    ["Old token stops", key.grace_until && fromNow(key.grace_until)],
  ]);
}

/** @type {(id: string) => import("../lib/route.js").Page} Its head changes with the key, so `load` gives that too. */
export const keyPage = (id) => ({
  title: "",
  async load({ range, by, offset }) {
    /** @type {Api.KeyReport} */
    const report = await get(`/admin/keys/${encodeURIComponent(id)}/report`, { range });
    const { key } = report;
    /** @type {[Api.Log, Api.KeyList | null]} */
    const [{ logs }, children] = await Promise.all([
      get(`${POOL}/logs`, { key: key.id, limit: LATEST_ENTRIES }),
      key.can_delegate ? get("/admin/keys", { parent: key.id, offset, limit: PAGE_SIZE }) : null,
    ]);
    const titles = div(
      "titles",
      h("p", {}, link("Keys", "keys"), " /"),
      div("line", h("h1", {}, key.name), pill(key.status)),
    );
    const more = [link("Jobs", "jobs", { key: key.id }), link("All requests", "requests", { key: key.id })];
    return [
      h("header", { class: "head" }, titles, div("buttons", keyActions(key))),
      key.status === "frozen" &&
        key.frozen &&
        notice("warn", `Frozen ${fromNow(key.frozen.at)}: ${key.frozen.reason}`, unfreezeButton(key)),
      budgetStats(key),
      div("stats", spendingStats(report)),
      spendingCards(report, by ?? (report.by_key.length > 1 ? "key" : "endpoint"), key.id),
      children?.total ? card("Child keys", null, keyTable(children)) : null,
      card("Latest requests", more, logs.length ? entryTable(logs) : h("p", { class: "nothing" }, "No calls yet.")),
      card("Settings", null, settings(report)),
    ];
  },
});
