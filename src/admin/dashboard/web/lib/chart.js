// Stacked bars. Places are percentages, so the picture fits any width with no redrawing.

import { div, h, span, svg } from "./dom.js";
import { clock, compact, count, day, number } from "./format.js";

/** As many as there are colours, the last of which is for the rest. */
const MOST_SERIES = 7;
const GRID_LINES = 4;

/** @param {Api.Series[]} series */
function legible(series) {
  const spending = series.filter((it) => it.points.some((credits) => credits > 0));
  if (spending.length <= MOST_SERIES) return spending;
  const rest = spending.splice(MOST_SERIES - 1);
  const points = rest[0].points.map((_, bucket) => rest.reduce((sum, it) => sum + it.points[bucket], 0));
  return [...spending, { name: "(other)", points }];
}

/** @param {number} highest */
function axisTop(highest) {
  const least = Math.max(1, highest / GRID_LINES);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((it) => it * power).find((it) => it >= least && Number.isInteger(it));
  return GRID_LINES * (step ?? least);
}

/** @param {KeyboardEvent & { target: HTMLElement, currentTarget: HTMLElement }} event */
function walk(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const columns = /** @type {HTMLElement[]} */ ([...event.currentTarget.children]);
  columns.at((columns.indexOf(event.target) + step) % columns.length)?.focus();
}

/** @type {(spending: Api.Spending, split: Api.Series[]) => HTMLElement} */
export function chart({ buckets, range }, split) {
  const series = legible(split);
  const label = range.endsWith("h") ? clock : day;
  // A correction can take a bucket below zero. It is drawn as nothing, and its figure is in the readout.
  const stacks = buckets.map((_, bucket) => series.map((it) => Math.max(0, it.points[bucket])));
  const top = axisTop(Math.max(...stacks.map((stack) => stack.reduce((sum, credits) => sum + credits, 0))));
  const width = 100 / buckets.length;

  const grid = Array.from({ length: GRID_LINES + 1 }, (_, line) => {
    const y = `${100 - (100 * line) / GRID_LINES}%`;
    const figure = svg("text", { x: -8, y, dy: 4, "text-anchor": "end" }, compact((top * line) / GRID_LINES));
    return [svg("line", { x1: 0, x2: "100%", y1: y, y2: y }), figure];
  });
  const bars = stacks.map((stack, bucket) => {
    let y = 100;
    return stack.map((credits, index) => {
      const height = (100 * credits) / top;
      y -= height;
      const box = { x: `${(bucket + 0.15) * width}%`, width: `${0.7 * width}%`, y: `${y}%`, height: `${height}%` };
      return credits > 0 && svg("rect", { class: `series-${index}`, rx: 1.5, ...box });
    });
  });
  const every = Math.ceil(buckets.length / 5);
  const times = buckets.map(({ starts_at }, bucket) => {
    const place = { x: `${(bucket + 0.5) * width}%`, y: "100%", dy: 20, "text-anchor": "middle" };
    return (buckets.length - 1 - bucket) % every === 0 && svg("text", place, label(starts_at));
  });

  const swatch = (/** @type {number} */ index) => span(`swatch series-${index}`);
  const columns = buckets.map(({ starts_at, credits }, bucket) => {
    const heading = `${label(starts_at)} · ${count(credits, "credit")}`;
    const lines = series.map(({ name, points }, index) =>
      points[bucket] ? div("line", swatch(index), span("clip", name), h("b", {}, number(points[bucket]))) : null,
    );
    const readout = div(`readout ${bucket < buckets.length / 2 ? "after" : "before"}`, h("b", {}, heading), lines);
    return h("div", { role: "img", "aria-label": heading, tabindex: bucket === buckets.length - 1 ? 0 : -1 }, readout);
  });
  return div(
    "chart",
    div(
      "plot",
      svg("svg", { "aria-hidden": "true" }, svg("g", {}, grid), svg("g", {}, bars), svg("g", {}, times)),
      h("div", { class: "columns", role: "group", "aria-label": "Credits over time", onkeydown: walk }, columns),
      !series.length && h("p", { class: "nothing" }, "Nothing was spent in this period."),
    ),
    div(
      "legend",
      series.map(({ name }, index) => div("line", swatch(index), span("clip", name))),
    ),
  );
}
