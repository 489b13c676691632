import { get } from "../lib/api.js";
import { button } from "../lib/dialog.js";
import { div } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { PAGE_SIZE, filters, offsetPager, table } from "../lib/table.js";
import { empty, keyLink, pill, twoLines } from "../lib/widgets.js";
import { tightestBudget } from "../parts/budgets.js";
import { createKey } from "../parts/key-form.js";

const STATUSES = [["", "Not revoked"], ...["active", "frozen", "expired", "revoked"].map((it) => [it, words(it)])];

/** @param {Api.Budgeted} owner */
export const running = ({ calls, jobs }) =>
  [calls && count(calls, "call"), jobs && count(jobs, "job")].filter(Boolean).join(", ") || "–";

/** @param {Api.Key} key */
const traits = (key) =>
  [key.group, key.parent && "child", key.can_delegate && "delegates", key.breaker && "breaker", key.cache && "cache"]
    .filter(Boolean)
    .join(" · ");

/** @param {Api.KeyList} list */
export const keyTable = ({ keys, total }) => [
  table(keys, (key) => key.id, [
    ["Key", (key) => twoLines(keyLink(key.name, key.id), traits(key))],
    ["Status", (key) => pill(key.status)],
    ["Budget", tightestBudget, "wide"],
    ["Running", running, "figure"],
    ["Today", (key) => number(key.daily.spent), "figure"],
    ["This month", (key) => number(key.monthly.spent), "figure"],
  ]),
  offsetPager(keys.length, total),
];

/** @returns {import("../lib/route.js").Page} */
export const keysPage = () => ({
  title: "Keys",
  about: "One for each agent, with a budget that it can't pass.",
  actions: button("New key", createKey, "primary"),
  tools: filters([
    { name: "search", label: "Search", type: "search", props: { placeholder: "Name or id" } },
    { name: "status", label: "Status", type: "select", options: STATUSES },
    { name: "group", label: "Group" },
    {
      name: "children",
      label: "Child keys",
      type: "select",
      options: [
        ["", "Hidden"],
        ["true", "Shown"],
      ],
    },
  ]),
  async load({ search, status, group, children, offset }) {
    /** @type {Api.KeyList} */
    const list = await get("/admin/keys", { search, status, group, children, offset, limit: PAGE_SIZE });
    if (list.total) return div("card", keyTable(list));
    if (search || status || group) return empty("keys", "No key matches", "Try fewer filters.");
    return empty(
      "keys",
      "No keys yet",
      "A key works like a Firecrawl key, in any client.",
      button("Create the first", createKey),
    );
  },
});
