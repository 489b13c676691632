// Creating and changing a key.

import { Fault, accounts, groups, post, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { budgetFields, withBudgets } from "./budgets.js";
import { proxyUrl, showToken } from "./snippets.js";

/** @import { Field, Form, Values } from "../lib/form.js" */

const DEFAULT_SCOPES = ["scrape", "map", "search", "crawl", "batch", "agent", "parse"];
const SCOPES = [...DEFAULT_SCOPES, "extract", "browser"].map((scope) => [scope, scope]);
const BREAKER = /** @type {const} */ ([
  ["burst_credits", "Burst of credits"],
  ["max_repeats", "Repeats of one call"],
  ["window_seconds", "Within seconds"],
]);

/** @type {(key?: Api.Key) => Promise<Form["fields"]>} */
async function fields(key) {
  const [allGroups, pool] = await Promise.all([groups(), accounts()]);
  const groupOptions = [["", "None"], ...allGroups.map(({ name }) => [name, name])];
  const accountOptions = pool.map(({ id, team_label }) => [id, team_label]);
  /** @type {(name: keyof Api.Key, label: string, type: Field["type"], more?: Partial<Field>) => Field} */
  const field = (name, label, type, more) => ({
    name,
    label,
    type,
    value: /** @type {Field["value"]} */ (key?.[name]),
    ...more,
  });
  /** @type {Field[]} */
  const thresholds = BREAKER.map(([name, label]) => {
    const [value, props] = [key?.breaker?.[name], { placeholder: "Automatic" }];
    return { name: `breaker.${name}`, label, type: "number", width: "third", value, props };
  });
  return [
    field("name", "Name", "text", { required: true, props: { placeholder: "research-agent" } }),
    ...budgetFields(key),
    field("group", "Group", "select", { options: groupOptions, width: "half" }),
    {
      name: "expires",
      label: "Expires",
      value: key?.expires_at,
      width: "half",
      props: { placeholder: "Never, or such as 30d" },
    },
    {
      section: "What it may call",
      fields: [
        field("allow", "Endpoints", "checks", { options: SCOPES, value: key?.allow ?? DEFAULT_SCOPES }),
        field("accounts", "Accounts", "checks", {
          options: accountOptions,
          hint: "With none chosen, it uses them all.",
        }),
        field("rpm", "Calls a minute", "number", { width: "third" }),
        field("max_concurrency", "Calls at once", "number", { width: "third" }),
        field("allowance", "Allowance", "number", { width: "third", hint: "Held for a call with no ceiling." }),
        field("strict", "Strict", "check", { hint: "Refuse a call that states no ceiling, rather than write one in." }),
      ],
    },
    {
      section: "Runaway breaker",
      fields: [field("breaker", "Freeze the key on a burst of spend or a repeating call", "check"), ...thresholds],
    },
    {
      section: "Cache and sub-agents",
      fields: [
        field("cache", "Cache scrapes", "check", { hint: "A repeat is served by the gateway, for no credits." }),
        field("can_delegate", "May mint child keys", "check", { hint: "What they spend counts against this key too." }),
      ],
    },
  ];
}

/** @type {(values: Values, changed: Values) => Values} Puts the breaker's four fields into the API's one. */
function body(values, changed) {
  if (!values.breaker && BREAKER.some(([name]) => changed[`breaker.${name}`])) {
    throw new Fault("Turn this on, or the thresholds below do nothing.", "breaker");
  }
  const others = Object.entries(changed).filter(([name]) => !name.startsWith("breaker"));
  const thresholds = Object.fromEntries(BREAKER.map(([name]) => [name, values[`breaker.${name}`]]));
  const breaker = others.length < Object.keys(changed).length ? values.breaker && thresholds : undefined;
  return { ...withBudgets(values, Object.fromEntries(others)), breaker };
}

export async function createKey() {
  // Asked for first: once the key exists, nothing may keep it from being shown.
  const url = await proxyUrl();
  ask({
    title: "New key",
    about: "Give each agent its own. It can never spend past its budget.",
    fields: await fields(),
    submit: "Create key",
    onSubmit: (values, changed) => post("/admin/keys", body(values, changed)),
    then: (created) => showToken(created, url),
  });
}

/** @param {Api.Key} key */
export async function editKey(key) {
  ask({
    title: `Edit ${key.name}`,
    fields: await fields(key),
    submit: "Save",
    done: "Key saved",
    onSubmit: (values, changed) => send("PATCH", `/admin/keys/${key.id}`, body(values, changed)),
  });
}
