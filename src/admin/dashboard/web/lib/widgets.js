// The small pieces that pages are made of.

import { div, h, span } from "./dom.js";
import { number, percent, words } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./route.js";

/** @import { Child } from "./dom.js" */

const TONES = {
  good: ["active", "completed", "settled", "on"],
  busy: ["submitted", "scraping", "processing", "cached", "correction"],
  warn: [
    "frozen",
    "rate_limited",
    "stuck",
    "assumed",
    "failover",
    "refused",
    "cancelling",
    "budget_threshold",
    "account_low",
    "drift",
  ],
  bad: [
    "invalid",
    "credit_exhausted",
    "failed",
    "unsent",
    "overrun",
    "key_frozen",
    "account_out",
    "credential_rejected",
  ],
};

/** @param {string} status */
export function pill(status) {
  const tone = Object.entries(TONES).find(([, statuses]) => statuses.includes(status))?.[0];
  return span(`pill ${tone ?? ""}`, words(status));
}

/** @type {(text: Child, path: string, query?: import("./api.js").Query) => HTMLElement} */
export const link = (text, path, query) => h("a", { href: href(path, query) }, text);

/** @type {(name: string | null, id: string | null) => Child} */
export const keyLink = (name, id) => (id ? link(name, `keys/${id}`) : (name ?? "–"));

/** @type {(first: Child, second: Child) => HTMLElement} */
export const twoLines = (first, second) => div("two-lines", div("clip", first), second && div("clip muted", second));

/** @type {(title: string, aside: Child, ...content: Child[]) => HTMLElement} */
export const card = (title, aside, ...content) =>
  h(
    "section",
    { class: "card", key: title, "aria-label": title },
    h("header", {}, h("h2", {}, title), div("buttons", aside)),
    content,
  );

/** @type {(label: string, figure: Child, ...notes: Child[]) => HTMLElement} */
export const stat = (label, figure, ...notes) =>
  h(
    "div",
    { class: "stat", role: "group", "aria-label": label },
    div("caption", label),
    div("big", figure),
    div("note", notes),
  );

/** @type {(name: import("./icons.js").IconName, title: string, text: string, next?: Child) => HTMLElement} */
export const empty = (name, title, text, next) => div("empty", icon(name), h("h2", {}, title), h("p", {}, text), next);

/** @type {(tone: "warn" | "bad" | "good", text: Child, remedy?: Child) => HTMLElement} */
export const notice = (tone, text, remedy) =>
  div(`notice ${tone}`, icon(tone === "good" ? "done" : "warning"), h("p", {}, text), remedy);

/** @param {[string, Child][]} pairs Those with nothing to show are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => (value ? div("fact", h("dt", {}, name), h("dd", {}, value)) : null)),
  );

/** @type {(all: number, ...parts: [kind: string, size: number][]) => HTMLElement} The figures must be beside it. */
export function bar(all, ...parts) {
  const filled = parts.map(
    ([kind, size]) => size > 0 && h("i", { class: kind, style: `width: ${percent(size, all || size)}` }),
  );
  return h("div", { class: "bar", "aria-hidden": "true" }, filled);
}

/**
 * @param {string} label
 * @param {string[][]} options Pairs of a value and its label.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function segmented(label, options, chosen, choose) {
  const buttons = options.map(([value, text]) =>
    h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text),
  );
  return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}

/** @type {(lines: Api.Line[], total: string) => HTMLElement} */
export function receipt(lines, total) {
  const all = [...lines, { item: total, credits: lines.reduce((sum, line) => sum + line.credits, 0) }];
  return div(
    "receipt",
    all.map(({ item, credits }) => div("line", span("item", item), h("b", {}, number(credits)))),
  );
}

/** @type {(text: string, label: string) => HTMLElement} */
export function copyable(text, label) {
  const code = h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);
  async function onclick() {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      // Over plain HTTP, browsers give the clipboard to localhost alone.
      getSelection()?.selectAllChildren(code);
      copy.textContent = "Selected";
    }
    setTimeout(() => (copy.textContent = "Copy"), 2000);
  }
  const copy = h("button", { type: "button", class: "button small", "aria-live": "polite", onclick }, "Copy");
  return div("copyable", code, copy);
}
