// Figures and times, as people read them.

import { h } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

/** @type {(options: Intl.DateTimeFormatOptions) => (at: string) => string} */
function dates(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (at) => format.format(new Date(at));
}

export const clock = dates({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const day = dates({ month: "short", day: "numeric" });
export const date = dates({ dateStyle: "medium" });
export const moment = dates({ dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @param {number | null} value */
export const number = (value) => (value === null ? "–" : whole.format(value));

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @type {(value: number, noun: string) => string} */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(part: number, all: number) => string} */
export const percent = (part, all) => `${all > 0 ? ((100 * part) / all).toFixed(1) : 0}%`;

/** @param {number | null} ms */
export const duration = (ms) => (ms === null ? "–" : ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

/** @param {string} name Such as `batch_scrape`. */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["year", 31_557_600],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {string} at */
export function fromNow(at) {
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= 1.5 * length) ?? ["second", 1];
  return Math.abs(seconds) < 5 ? "just now" : relative.format(Math.round(seconds / length), unit);
}

/** @param {string} at */
export const when = (at) => h("time", { datetime: at, title: moment(at) }, fromNow(at));
