import { get, withQuery } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { number, percent, words } from "../lib/format.js";
import { PAGE_SIZE, filters, offsetPager, table } from "../lib/table.js";
import { bar, card, empty, keyLink, stat } from "../lib/widgets.js";

const REPORT = "/admin/usage/chargeback";
const SPLITS = [["", "Key"], ...["child", "group", "tag", "account", "endpoint", "host"].map((it) => [it, words(it)])];

/** @returns {import("../lib/route.js").Page} */
export const chargebackPage = () => ({
  title: "Chargeback",
  about: "Who spent what, over any days. Agents tag their calls with the x-firegate-tag header.",
  tools: filters([
    { name: "by", label: "Split by", type: "select", options: SPLITS },
    { name: "from", label: "First day", type: "date" },
    { name: "to", label: "Last day", type: "date" },
  ]),
  async load({ offset, ...query }) {
    /** @type {Api.Chargeback} */
    const { by, from, to, total, rows } = await get(REPORT, query);
    if (!rows.length) return empty("chargeback", "Nothing to charge", `There are no such calls from ${from} to ${to}.`);
    const shown = rows.slice(Number(offset) || 0).slice(0, PAGE_SIZE);
    const share = (/** @type {Api.Part} */ { credits }) =>
      div("budget", span("muted", percent(credits, total.credits)), bar(total.credits, ["credits", credits]));
    return [
      div(
        "stats",
        stat("Credits", number(total.credits)),
        stat("Calls", number(total.calls)),
        stat("Saved by the cache", number(total.saved)),
        stat("Assumed", number(total.assumed_credits)),
      ),
      card(
        `${from} to ${to}`,
        h("a", { class: "button small", href: withQuery(`${REPORT}.csv`, query), download: true }, "Export CSV"),
        table(shown, (row) => row.id ?? row.name, [
          [words(by), ({ name, id }) => div("clip", keyLink(name, by === "key" || by === "child" ? id : null))],
          ["Credits", (row) => h("b", {}, number(row.credits)), "figure"],
          ["Share", share, "wide"],
          ["Calls", (row) => number(row.calls), "figure"],
          ["Failed", (row) => number(row.failed), "figure"],
          ["Refused", (row) => number(row.refused), "figure"],
          ["Saved", (row) => number(row.saved), "figure"],
        ]),
        offsetPager(shown.length, rows.length),
      ),
    ];
  },
});
