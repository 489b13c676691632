// The address after `#` is all the state that a page has, so every view can be bookmarked.

import { withQuery } from "./api.js";

/**
 * The head and the tools are built once. What `load` gives is patched in at each poll, so it holds no inputs.
 * @typedef {object} Page
 * @property {string} title
 * @property {string} [about]
 * @property {import("./dom.js").Child} [actions]
 * @property {import("./dom.js").Child} [tools]
 * @property {(query: Record<string, string>) => Promise<import("./dom.js").Child>} load
 */

export function current() {
  const [path, ...rest] = location.hash.slice(1).split("?");
  const [, page = "", id = ""] = path.split("/");
  return { path, page: page || "overview", id, query: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

/** @type {(path: string, query?: import("./api.js").Query) => string} */
export const href = (path, query) => `#/${withQuery(path, query)}`;

/** Loads the page's data again, now. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {import("./api.js").Query} changes Any change but paging goes back to the first page. */
export function setQuery(changes) {
  const { path, query } = current();
  history.replaceState(null, "", `#${withQuery(path || "/", { ...query, offset: null, cursor: null, ...changes })}`);
  refresh();
}
