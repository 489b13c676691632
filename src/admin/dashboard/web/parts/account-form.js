// Adding and changing accounts, and their credentials.

import { Fault, POOL, accounts, asFault, post, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { debounced } from "../lib/live.js";
import { notice } from "../lib/widgets.js";

/** @import { Field } from "../lib/form.js" */

/** @param {Api.Account} account */
export const accountPath = (account) => `${POOL}/accounts/${encodeURIComponent(account.id)}`;

/** @type {Field} */
const SECRET = {
  name: "api_key",
  label: "Firecrawl API key",
  // Not a password field, into which a browser might put the dashboard's own password, for us to send to Firecrawl.
  props: { class: "masked", placeholder: "fc-…" },
  required: true,
  hint: "It is stored encrypted, and no agent ever sees it.",
};

/** @type {(account?: Api.Account) => Field[]} */
const limitFields = (account) => [
  {
    name: "plan_type",
    label: "Plan",
    value: account?.plan_type,
    hint: "free, hobby, standard, growth or scale brings that plan's rate limits.",
  },
  {
    name: "monthly_budget_credits",
    label: "Monthly budget",
    type: "number",
    value: account?.monthly_budget_credits,
    width: "third",
  },
  { name: "rpm_limit", label: "Calls a minute", type: "number", value: account?.rpm_limit, width: "third" },
  { name: "max_concurrency", label: "Calls at once", type: "number", value: account?.max_concurrency, width: "third" },
];

/** @type {(secret: string) => Promise<Api.CredentialTest>} */
async function check(secret) {
  const test = await post(`${POOL}/credentials/test`, { api_key: secret });
  if (test.outcome === "rejected") throw new Fault(test.message, SECRET.name);
  return test;
}

/** @param {Api.CredentialTest} test */
export const verdict = ({ message, remaining_credits_live: left }) =>
  left === null ? message : `${message} It has ${count(left, "credit")} left.`;

export async function addAccount() {
  const taken = (await accounts()).flatMap(({ id, team_label }) => [id, team_label]);
  let serial = 1;
  while (taken.includes(`team-${serial}`) || taken.includes(`Team ${serial}`)) serial++;
  const found = h("div", { role: "status" });

  /** @param {string} name */
  const input = (name) => /** @type {HTMLInputElement} */ (found.closest("form")?.elements.namedItem(name));
  let suggested = "";
  async function lookUp() {
    const secret = input(SECRET.name).value;
    const test = secret.trim() ? await check(secret).catch(asFault) : null;
    if (secret !== input(SECRET.name).value) return;
    if (!test || test instanceof Fault) return patch(found, test && notice("bad", test.message));
    patch(found, notice(test.outcome === "accepted" ? "good" : "warn", verdict(test)));
    const plan = input("plan_type");
    if (plan.value === suggested) plan.value = suggested = test.plan_type ?? "";
    input("max_concurrency").placeholder = String(test.max_concurrency ?? "");
  }

  ask({
    title: "Add an account",
    about: "Paste its key, and the rest fills in.",
    fields: [
      { ...SECRET, props: { ...SECRET.props, oninput: debounced(lookUp) } },
      found,
      { name: "team_label", label: "Name", value: words(`team_${serial}`), width: "half" },
      { name: "id", label: "Id", value: `team-${serial}`, required: true, width: "half" },
      ...limitFields(),
    ],
    submit: "Add account",
    done: "Account added",
    async onSubmit(values) {
      await check(values.api_key);
      await post(`${POOL}/accounts`, values);
    },
  });
}

/** @param {Api.Account} account */
export function editAccount(account) {
  ask({
    title: `Edit ${account.team_label}`,
    fields: [{ name: "team_label", label: "Name", value: account.team_label, required: true }, ...limitFields(account)],
    submit: "Save",
    done: "Account saved",
    onSubmit: (_, changed) => send("PATCH", accountPath(account), changed),
  });
}

/** @param {Api.Account} account */
export function addCredential(account) {
  ask({
    title: `Add a credential to ${account.team_label}`,
    about: "Another key of the same Firecrawl team. It shares the team's credits and limits.",
    fields: [SECRET, { name: "name", label: "Name" }],
    submit: "Add credential",
    done: "Credential added",
    async onSubmit(values) {
      await check(values.api_key);
      await post(`${accountPath(account)}/credentials`, values);
    },
  });
}
