// Where the credits went, for the gateway or for one key.

import { chart } from "../lib/chart.js";
import { div, h, span } from "../lib/dom.js";
import { count, date, day, fromNow, number, percent, words } from "../lib/format.js";
import { setQuery } from "../lib/route.js";
import { bar, card, keyLink, link, segmented, stat } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */

const RANGES = { "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
const SPLITS = /** @type {const} */ (["key", "account", "endpoint"]);
const MOST_RANKED = 6;

/** @param {Api.Spending} spending */
export function spendingStats({ range, total, burn_rate, runs_out_at }) {
  const period = Object.entries(RANGES).find(([id]) => id === range)?.[1];
  const end =
    runs_out_at && h("span", { title: date(runs_out_at) }, `Runs out ${fromNow(runs_out_at)} · ${day(runs_out_at)}`);
  return [
    stat(
      `Spent in ${period}`,
      number(total.credits),
      `${count(total.calls, "call")} · ${number(total.refused)} refused`,
    ),
    stat("Burn rate", [number(burn_rate), h("small", {}, " a day")], end ?? "No end in sight"),
    stat(
      "Saved by the cache",
      number(total.saved),
      `${percent(total.saved, total.saved + total.credits)} off the bill`,
    ),
  ];
}

/** @type {(parts: Api.Part[], figure: "credits" | "refused", label: (part: Api.Part) => Child, none: string) => Child} */
function ranking(parts, figure, label, none) {
  const shown = parts.filter((part) => part[figure] > 0).slice(0, MOST_RANKED);
  const most = Math.max(...shown.map((part) => part[figure]));
  const rows = shown.map((part) => {
    const line = div("line", span("clip", part.id ? label(part) : part.name), h("b", {}, number(part[figure])));
    return h("li", { key: part.id ?? part.name }, line, bar(most, [figure, part[figure]]));
  });
  return rows.length ? h("ol", { class: "ranking" }, rows) : h("p", { class: "nothing" }, none);
}

/** @type {(spending: Api.Spending, by?: string, key?: string) => Child} */
export function spendingCards(spending, by, key) {
  const split = SPLITS.find((name) => name === by) ?? "key";
  const switches = [
    segmented(
      "Split by",
      SPLITS.map((name) => [name, words(name)]),
      split,
      (by) => setQuery({ by }),
    ),
    segmented(
      "Period",
      Object.keys(RANGES).map((id) => [id, id]),
      spending.range,
      (range) => setQuery({ range }),
    ),
  ];
  const from = spending.buckets[0].starts_at;
  const spenders = ranking(
    spending.by_key,
    "credits",
    ({ name, id }) => keyLink(name, id),
    "No key has spent anything.",
  );
  const hosts = ranking(
    spending.top_hosts,
    "credits",
    ({ name }) => link(name, "requests", { host: name, key, from }),
    "No page was paid for.",
  );
  const refusal = (/** @type {Api.Part} */ { name }) => link(words(name), "requests", { code: name, key, from });
  return [
    card("Credits spent", switches, chart(spending, spending[`by_${split}`])),
    div(
      "thirds",
      spending.by_key.some(({ id }) => id !== key) && card("Top spenders", span("caption", "credits"), spenders),
      card("Top hosts", span("caption", "credits"), hosts),
      card(
        "Refusals",
        span("caption", "calls"),
        ranking(spending.refusals, "refused", refusal, "No call was refused."),
      ),
    ),
  ];
}
