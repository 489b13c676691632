// Every table, with its filters and its pages.

import { div, h, span } from "./dom.js";
import { control } from "./form.js";
import { number } from "./format.js";
import { debounced } from "./live.js";
import { current, setQuery } from "./route.js";

/** @import { Child } from "./dom.js" */

export const PAGE_SIZE = 50;

/**
 * On a phone each row becomes a card, in which a `wide` cell takes a line to itself.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} identify
 * @param {[title: string, cell: (row: Row) => Child, kind?: "figure" | "wide" | "actions"][]} columns
 */
export function table(rows, identify, columns) {
  const heads = columns.map(([title, , kind]) =>
    h("th", { scope: "col", class: kind }, kind === "actions" ? span("unseen", title) : title),
  );
  const cells = (/** @type {Row} */ row) =>
    columns.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(row)));
  const body = rows.map((row) => h("tr", { key: identify(row) }, cells(row)));
  return div("table", h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body)));
}

/** @type {(summary: string, ...turns: [label: string, to: import("./api.js").Query | false][]) => Child} */
export function pager(summary, ...turns) {
  const buttons = turns.map(([label, to]) =>
    h("button", { class: "button small", "aria-disabled": !to && "true", onclick: () => to && setQuery(to) }, label),
  );
  return (
    turns.some(([, to]) => to) && h("nav", { class: "pager", "aria-label": "Pages" }, span("muted", summary), buttons)
  );
}

/** @type {(shown: number, total?: number) => Child} Without a total, a full page is taken to have another after it. */
export function offsetPager(shown, total) {
  const offset = Number(current().query.offset) || 0;
  const hasMore = total === undefined ? shown === PAGE_SIZE : offset + shown < total;
  return pager(
    shown ? `${number(offset + 1)}–${number(offset + shown)}${total ? ` of ${number(total)}` : ""}` : "",
    ["Previous", offset > 0 && { offset: Math.max(0, offset - PAGE_SIZE) }],
    ["Next", hasMore && { offset: offset + PAGE_SIZE }],
  );
}

/** @param {import("./form.js").Field[]} fields Each sets the part of the address that has its name. */
export function filters(fields) {
  const { query } = current();
  const labelled = fields.map((field) =>
    h(
      "label",
      {},
      span("caption", field.label),
      control({ ...field, value: query[field.name] }, { "aria-label": field.label }),
    ),
  );
  const apply = debounced(() => {
    const given = [...new FormData(bar)].map(([name, value]) => [name, String(value).trim()]);
    if (bar.isConnected) setQuery(Object.fromEntries(given));
  });
  const onsubmit = (/** @type {Event} */ event) => event.preventDefault();
  const bar = h("form", { class: "filters", role: "search", oninput: apply, onsubmit }, labelled);
  return bar;
}
