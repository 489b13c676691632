// Line icons, on a grid of 20.

import { svg } from "./dom.js";

const PATHS = {
  overview: "M4 16v-5M8 16V5M12 16V8M16 16V3",
  keys: "M9.5 10.5a3.5 3.5 0 1 1-5 5 3.5 3.5 0 0 1 5-5L16 4M13.5 6.5 16 9",
  groups: "m10 3 7 3.5-7 3.5-7-3.5zM3 10l7 3.5 7-3.5M3 13.5 10 17l7-3.5",
  accounts: "M3 5h14v10H3zM3 8.5h14M6 12h3",
  jobs: "M17 10a7 7 0 1 1-7-7M10 6.5V10l2.5 1.5M14 4l.1.1",
  requests: "M3 7h13l-3-3M17 13H4l3 3",
  chargeback: "M5 3h10v14l-2.5-1.5L10 17l-2.5-1.5L5 17zM8 7h4M8 10.5h4",
  alerts: "M4 14c1-1 1.5-2 1.5-6a4.5 4.5 0 0 1 9 0c0 4 .5 5 1.5 6zM8.5 17h3",
  settings: "M3 6h8M15 6h2M3 14h2M9 14h8M11 6a2 2 0 1 0 4 0 2 2 0 0 0-4 0M5 14a2 2 0 1 0 4 0 2 2 0 0 0-4 0",
  warning: "M10 3.5 17.5 16h-15zM10 8.5v3M10 13.8v.1",
  done: "m5 10.5 3.5 3.5L15 6.5",
  close: "m5 5 10 10M15 5 5 15",
  menu: "M3 5.5h14M3 10h14M3 14.5h14",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
