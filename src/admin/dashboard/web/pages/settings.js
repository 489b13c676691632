import { AUTH, get, runtime } from "../lib/api.js";
import { button, openDialog } from "../lib/dialog.js";
import { div, h } from "../lib/dom.js";
import { when, words } from "../lib/format.js";
import { PAGE_SIZE, offsetPager, table } from "../lib/table.js";
import { card, copyable, facts, twoLines } from "../lib/widgets.js";
import { allowlistCard, signInCard } from "../parts/security.js";
import { proxyUrl } from "../parts/snippets.js";

async function gatewayFacts() {
  const [settings, url, { currentVersion }] = await Promise.all([runtime(), proxyUrl(), get("/api/runtime/version")]);
  const code = (/** @type {string} */ text) => h("code", {}, text);
  /** @type {() => HTMLElement} */
  return () =>
    facts([
      ["Agents call", code(url)],
      ["Firecrawl is at", code(settings.upstream_url)],
      ["Ledger", code(settings.database_url_masked)],
      ["Encryption key", code(settings.encryption_key_file)],
      ["Budgets reset in", settings.timezone],
      ["Balance refresh", settings.refresh_scheduler_enabled ? "On" : "Off"],
      ["Version", currentVersion],
      ["Admin API", h("a", { href: "/openapi.json" }, "openapi.json")],
    ]);
}

/** @param {Api.Audit[]} records */
function auditLog(records) {
  /** @param {Api.Audit} record */
  const show = ({ action, details }) =>
    openDialog(words(action), () => copyable(JSON.stringify(details, null, 2), "Details"));
  const rows = table(records, (record) => record.id, [
    ["Action", ({ action, details }) => twoLines(words(action), "name" in details && String(details.name))],
    ["By", (record) => twoLines(record.actor, record.actorIp)],
    ["When", (record) => when(record.timestamp), "figure"],
    [
      "Details",
      (record) => Object.keys(record.details).length > 0 && button("Details", () => show(record), "small"),
      "actions",
    ],
  ]);
  return card("Audit log", null, rows, offsetPager(records.length));
}

/** @returns {import("../lib/route.js").Page} */
export function settingsPage() {
  /** @type {Awaited<ReturnType<typeof gatewayFacts>> | undefined} These change only with a restart. */
  let gateway;
  return {
    title: "Settings",
    about: "Who may sign in, how the gateway runs, and what was changed.",
    async load({ offset }) {
      gateway ??= await gatewayFacts();
      const [session, allowlist, records] = await Promise.all([
        get(`${AUTH}/session`),
        get("/api/firewall/ips"),
        get("/api/audit-logs", { offset, limit: PAGE_SIZE }),
      ]);
      return [
        div("halves", signInCard(session), allowlistCard(allowlist)),
        card("Gateway", null, gateway()),
        auditLog(records),
      ];
    },
  };
}
