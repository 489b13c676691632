// What can be done to a key.

import { Fault, post, send } from "../lib/api.js";
import { action, ask, button, confirm, openDialog } from "../lib/dialog.js";
import { div, h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { count } from "../lib/format.js";
import { copyable, notice, receipt } from "../lib/widgets.js";
import { limited, raise } from "./budgets.js";
import { editKey } from "./key-form.js";
import { proxyUrl, showToken } from "./snippets.js";

const QUOTED = ["scrape", "crawl", "search", "map", "batch/scrape", "agent"].map((it) => [`/v2/${it}`, `/v2/${it}`]);

/** @param {Api.Key} key */
const path = (key) => `/admin/keys/${key.id}`;

/** @param {Api.Key} key */
async function rotate(key) {
  const url = await proxyUrl();
  ask({
    title: `Rotate ${key.name}`,
    about: "The key gets a new token, and keeps its budget and history.",
    fields: [{ name: "grace", label: "Keep the old token for", hint: "Such as 1h. Left blank, it stops at once." }],
    submit: "Rotate",
    onSubmit: (values) => post(`${path(key)}/rotate`, values),
    then: (created) => showToken(created, url),
  });
}

/** @param {Api.Key} key */
function freeze(key) {
  ask({
    title: `Freeze ${key.name}`,
    about: "Its calls are refused and its jobs cancelled, until you lift the freeze.",
    fields: [{ name: "reason", label: "Reason", hint: "The agent is told this." }],
    submit: "Freeze",
    danger: true,
    onSubmit: (values) => post(`${path(key)}/freeze`, values),
  });
}

/** @param {Api.Key} key */
function revoke(key) {
  const about = "It stops working for good, and so does every key that it minted. Its history stays.";
  confirm(`Revoke ${key.name}?`, about, "Revoke", () => send("DELETE", path(key)));
}

/** @param {string} text */
function parseBody(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Fault("This is not valid JSON.", "body");
  }
}

/** @param {Api.Quote} quote */
const quoteResult = ({ allowed, max_credits, breakdown, forwarded_body, error }) => [
  allowed && notice("good", `It would be allowed, and hold ${count(max_credits ?? 0, "credit")}.`),
  error && notice(allowed ? "warn" : "bad", error),
  allowed && [
    receipt(breakdown, "Most that it can cost"),
    h("h3", {}, "What Firecrawl would be sent"),
    copyable(JSON.stringify(forwarded_body, null, 2), "Forwarded body"),
  ],
];

/** @param {Api.Key} key */
function quote(key) {
  const result = h("div", { role: "status" });
  openDialog(`Quote a call for ${key.name}`, () => [
    h("p", { class: "muted" }, "Nothing is held or sent."),
    form({
      fields: [
        { name: "path", label: "Route", type: "select", options: QUOTED },
        { name: "body", label: "Body", type: "code", required: true, value: '{"url": "https://example.com"}' },
      ],
      submit: "Get quote",
      async onSubmit(values) {
        result.replaceChildren();
        const answer = await post("/admin/quote", { key: key.id, path: values.path, body: parseBody(values.body) });
        result.append(div("stack", quoteResult(answer)));
      },
    }),
    result,
  ]);
}

/** @param {Api.Key} key */
export const unfreezeButton = (key) =>
  action("Lift the freeze", () => post(`${path(key)}/unfreeze`), "Freeze lifted", "small");

/** @param {Api.Key} key */
export const keyActions = (key) =>
  key.status !== "revoked" && [
    button("Edit", () => editKey(key)),
    limited(key).length > 0 && button("Raise", () => raise(key, path(key))),
    button("Quote", () => quote(key)),
    button("Rotate", () => rotate(key)),
    key.status === "active" && button("Freeze", () => freeze(key)),
    button("Revoke", () => revoke(key), "risky"),
  ];
