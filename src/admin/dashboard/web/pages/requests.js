import { POOL, get, withQuery } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { PAGE_SIZE, filters, pager } from "../lib/table.js";
import { card, empty } from "../lib/widgets.js";
import { entryTable } from "../parts/entries.js";

const ENDPOINTS =
  "scrape search map crawl batch_scrape agent parse developer_search extract deep_research llmstxt browser interact";
const OUTCOMES = "settled cached refused failed failover unsent assumed correction";

/** @param {string} names */
const anyOf = (names) => [["", "Any"], ...names.split(" ").map((name) => [name, words(name)])];

/** @returns {import("../lib/route.js").Page} */
export const requestsPage = () => ({
  title: "Requests",
  about: "Every call, with what was held for it and what it cost.",
  tools: filters([
    { name: "key", label: "Key" },
    { name: "account", label: "Account" },
    { name: "endpoint", label: "Endpoint", type: "select", options: anyOf(ENDPOINTS) },
    { name: "outcome", label: "Outcome", type: "select", options: anyOf(OUTCOMES) },
    { name: "code", label: "Error code" },
    { name: "host", label: "Host" },
    { name: "tag", label: "Tag" },
    { name: "request_id", label: "Request id" },
    { name: "from", label: "From", props: { placeholder: "YYYY-MM-DD" } },
    { name: "to", label: "To", props: { placeholder: "YYYY-MM-DD" } },
  ]),
  async load({ cursor, ...filter }) {
    /** @type {Api.Log} */
    const { logs, next_cursor: next } = await get(`${POOL}/logs`, { ...filter, cursor, limit: PAGE_SIZE });
    if (!logs.length && !next && !cursor) {
      return empty("requests", "No requests to show", "Calls appear here as they end, whether served or refused.");
    }
    return card(
      cursor ? "Older entries" : "Latest entries",
      h("a", { class: "button small", href: withQuery(`${POOL}/logs.csv`, filter), download: true }, "Export CSV"),
      logs.length ? entryTable(logs) : div("nothing", "Nothing matches in this stretch of the log."),
      pager("", ["Newest", Boolean(cursor) && {}], ["Older", next !== null && { cursor: next }]),
    );
  },
});
