// What keys and groups share: budgets as bars, as fields, and raised for a while.

import { post } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { div, h, span } from "../lib/dom.js";
import { fromNow, number, words } from "../lib/format.js";
import { bar, stat } from "../lib/widgets.js";

/** @import { Field, Values } from "../lib/form.js" */

/** @type {Api.WindowName[]} */
const WINDOWS = ["daily", "monthly", "lifetime"];
const PERIODS = { daily: "today", monthly: "this month", lifetime: "in all" };

/** @param {Api.Budgeted} owner */
export const limited = (owner) => WINDOWS.filter((name) => owner[name].limit !== null);

/** @param {Api.Window} window */
function meter({ limit, spent, held }) {
  if (limit === null) return null;
  return bar(
    limit,
    [spent >= limit ? "spent gone" : spent >= 0.8 * limit ? "spent low" : "spent", spent],
    ["held", held],
  );
}

/** @param {Api.Budgeted} owner Shows the budget with the least left. */
export function tightestBudget(owner) {
  const name = limited(owner)
    .sort((a, b) => Number(owner[a].remaining) - Number(owner[b].remaining))
    .at(0);
  if (!name) return span("muted", "No limit of its own");
  const { limit, spent, held, remaining } = owner[name];
  const used = `${number(spent)} of ${number(limit)} ${PERIODS[name]}${held ? ` · ${number(held)} held` : ""}`;
  return div("budget", div("line", span("muted", used), h("b", {}, `${number(remaining)} left`)), meter(owner[name]));
}

/** @param {Api.Budgeted} owner */
export function budgetStats(owner) {
  const stats = WINDOWS.map((name) => {
    const { limit, spent, held, remaining, resets_at } = owner[name];
    const { raise } = owner;
    const notes = [
      limit === null ? "No limit" : `${number(remaining)} left`,
      held && `${number(held)} held`,
      limit !== null && resets_at && `resets ${fromNow(resets_at)}`,
      raise?.window === name && `raised by ${number(raise.credits)}, ends ${fromNow(raise.until)}`,
    ];
    const figure = [number(spent), limit !== null && h("small", {}, ` of ${number(limit)}`)];
    return stat(`Spent ${PERIODS[name]}`, figure, meter(owner[name]), notes.filter(Boolean).join(" · "));
  });
  return div("stats", stats);
}

/** @type {(owner?: Api.Budgeted) => Field[]} */
export const budgetFields = (owner) => [
  ...WINDOWS.map((window) => {
    const name = /** @type {const} */ (`${window}_credits`);
    const label = `${words(window)} credits`;
    return /** @type {Field} */ ({ name, label, type: "number", value: owner?.[name], width: "third" });
  }),
  { name: "unlimited", label: "No budget of its own", type: "check", value: owner && !limited(owner).length },
];

/** @type {(values: Values, changed: Values) => Values} `unlimited` is judged together with every budget. */
export function withBudgets(values, changed) {
  const budgets = budgetFields().map(({ name }) => [name, values[name]]);
  return budgets.some(([name]) => name in changed) ? { ...changed, ...Object.fromEntries(budgets) } : changed;
}

/** @type {(owner: Api.Budgeted, path: string) => void} */
export function raise(owner, path) {
  const options = limited(owner).map((name) => [name, words(name)]);
  ask({
    title: `Raise the budget of ${owner.name}`,
    about: "The extra credits end by themselves. A new raise replaces the last, and 0 ends it.",
    fields: [
      { name: "credits", label: "Extra credits", type: "number", required: true, width: "half" },
      { name: "window", label: "Budget", type: "select", options, width: "half" },
      {
        name: "expires",
        label: "Ends",
        hint: "Such as 2h. By default, when the budget resets; for lifetime, in a day.",
      },
    ],
    submit: "Raise",
    done: "Raise saved",
    onSubmit: (values) => post(`${path}/raise`, values),
  });
}
