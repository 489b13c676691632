import { accounts, post, send } from "../lib/api.js";
import { action, button, confirm, toast } from "../lib/dialog.js";
import { div, h, span } from "../lib/dom.js";
import { count, date, fromNow, number, when, words } from "../lib/format.js";
import { bar, card, empty, facts, notice, pill, stat } from "../lib/widgets.js";
import { accountPath, addAccount, addCredential, editAccount, verdict } from "../parts/account-form.js";

/** @type {(path: string, status: string) => HTMLElement} */
const pauseButton = (path, status) =>
  status === "paused"
    ? action("Resume", () => send("PATCH", path, { status: "active" }), "Resumed", "small")
    : action("Pause", () => send("PATCH", path, { status: "paused" }), "Paused", "small");

/** @type {(path: string, name: string) => HTMLElement} */
function removeButton(path, name) {
  const about = "No new call will use it. Its running jobs finish, and its history stays.";
  return button("Remove", () => confirm(`Remove ${name}?`, about, "Remove", () => send("DELETE", path)), "small risky");
}

/** @type {(account: Api.Account, credential: Api.Credential) => HTMLElement} */
function credentialRow(account, { id, name, status }) {
  const path = `${accountPath(account)}/credentials/${encodeURIComponent(id)}`;
  const test = () => post(`${path}/test`).then((it) => toast(verdict(it), it.outcome === "accepted" ? "good" : "bad"));
  const buttons = [
    button("Test", test, "small"),
    pauseButton(path, status),
    account.source === "stored" && removeButton(path, id),
  ];
  return h("li", { key: id }, h("code", { class: "clip" }, name ?? id), pill(status), div("buttons", buttons));
}

/** @param {Api.Account} account */
function balance({ remaining_credits_live: left, plan_credits_live: plan, held }) {
  if (left === null) return stat("Balance", "Unknown", "Firecrawl has reported none");
  const figure = [number(left), plan !== null && h("small", {}, ` of ${number(plan)}`)];
  return stat("Balance", figure, bar(Math.max(plan ?? 0, left), ["left", left - held], ["held", held]));
}

/** @param {Api.Account} account */
function accountCard(account) {
  const { skipped, monthly, effective_max_concurrency: most, cooldown_until: cooldown } = account;
  const [path, isStored] = [accountPath(account), account.source === "stored"];
  const details = facts([
    ["Id", h("code", {}, account.id)],
    ["Plan", words(account.plan_type)],
    ["Renews", account.period_end && date(account.period_end)],
    ["Spent this month", `${number(monthly.spent)}${monthly.limit === null ? "" : ` of ${number(monthly.limit)}`}`],
    ["Held", number(account.held)],
    ["Calls in flight", `${number(account.calls)}${most ? ` of ${number(most)}` : ""}`],
    ["Running jobs", number(account.jobs)],
    ["Routing score", account.score.toFixed(2)],
    ["Refreshed", account.refreshed_at ? when(account.refreshed_at) : "Never"],
    ["Cooldown ends", cooldown && when(cooldown)],
    ["Drift from the ledger", account.drift && count(account.drift, "credit")],
  ]);
  const buttons = [
    action("Refresh", () => post(`${path}/refresh`), "Asking Firecrawl for the balance", "small"),
    pauseButton(path, account.status),
    isStored && button("Edit", () => editAccount(account), "small"),
    isStored && button("Add credential", () => addCredential(account), "small"),
    isStored ? removeButton(path, account.team_label) : span("hint", "Its settings are in the configuration."),
  ];
  const content = [
    balance(account),
    skipped &&
      notice("warn", `Calls skip it: ${skipped.text}${skipped.until ? ` (ends ${fromNow(skipped.until)})` : ""}`),
    account.refresh_error && notice("bad", `The last refresh failed: ${account.refresh_error}`),
    details,
    h(
      "ul",
      { class: "credentials", "aria-label": "Credentials" },
      account.credentials.map((it) => credentialRow(account, it)),
    ),
    div("buttons", buttons),
  ];
  return card(account.team_label, pill(account.status), div("stack", content));
}

/** @returns {import("../lib/route.js").Page} */
export const accountsPage = () => ({
  title: "Accounts",
  about: "The Firecrawl teams that carry the calls. Each call goes to the one with the most room.",
  actions: button("Add account", addAccount, "primary"),
  async load() {
    const pool = await accounts();
    if (pool.length) return div("halves", pool.map(accountCard));
    return empty(
      "accounts",
      "No accounts yet",
      "Calls are refused until there is one.",
      button("Add the first", addAccount),
    );
  },
});
