// Leads a new gateway from an account to a key to its first call.

import { get } from "../lib/api.js";
import { button, openDialog } from "../lib/dialog.js";
import { div, h, span } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { card } from "../lib/widgets.js";
import { addAccount } from "./account-form.js";
import { createKey } from "./key-form.js";
import { firstCall, proxyUrl } from "./snippets.js";

async function showHow() {
  const snippets = firstCall(await proxyUrl(), "fg_YOUR_KEY");
  openDialog("Make a first call", () => [h("p", { class: "muted" }, "Put in the key that you copied."), snippets]);
}

/** @param {Api.Overview} overview */
export async function firstSteps(overview) {
  /** @type {Api.KeyList} */
  const { total } = await get("/admin/keys", { limit: 1 });
  const steps = [
    {
      title: "Add a Firecrawl account",
      text: "Paste its API key. The gateway keeps it encrypted, and pools as many accounts as you add.",
      done: overview.total_accounts > 0,
      label: "Add account",
      work: addAccount,
    },
    {
      title: "Create a key for an agent",
      text: "It works like a Firecrawl key, with a budget that the agent can't pass.",
      done: total > 0,
      label: "New key",
      work: createKey,
    },
    {
      title: "Make a first call",
      text: "Point any Firecrawl client at the gateway. This page fills in as soon as the call arrives.",
      done: overview.recent_requests.total > 0,
      label: "Show me how",
      work: showHow,
    },
  ];
  const next = steps.find((step) => !step.done);
  const items = steps.map((step, index) =>
    h(
      "li",
      { "aria-current": step === next && "step" },
      step.done ? span("badge done", icon("done"), span("unseen", "Done")) : span("badge", index + 1),
      div("text", h("h3", {}, step.title), h("p", { class: "muted" }, step.text)),
      !step.done && button(step.label, step.work, step === next ? "primary" : ""),
    ),
  );
  return card("Three steps to a budget that holds", null, h("ol", { class: "steps" }, items));
}
