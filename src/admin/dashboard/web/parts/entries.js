// The ledger's entries: as a table, and one in full.

import { POOL, get, post } from "../lib/api.js";
import { ask, button, openDialog } from "../lib/dialog.js";
import { div, h, span } from "../lib/dom.js";
import { count, duration, moment, number, when, words } from "../lib/format.js";
import { table } from "../lib/table.js";
import { facts, keyLink, pill, receipt, stat, twoLines } from "../lib/widgets.js";

/** @param {Api.EntryDetail} entry */
function correct(entry) {
  ask({
    title: "Correct the charge",
    about: `It stands at ${count(entry.total, "credit")}. The difference is booked as a new entry.`,
    fields: [
      { name: "credits", label: "What it should have cost", type: "number", required: true },
      { name: "reason", label: "Reason", required: true },
    ],
    submit: "Book correction",
    done: "Charge corrected",
    onSubmit: (values) => post(`${POOL}/logs/${entry.id}/correct`, values),
  });
}

/** @param {number} id */
async function showEntry(id) {
  /** @type {Api.EntryDetail} */
  const entry = await get(`${POOL}/logs/${id}`);
  const corrections = entry.corrections.map((it) => ({ item: it.reason ?? "Correction", credits: it.charge }));
  openDialog(`${words(entry.endpoint ?? "call")}${entry.host ? ` of ${entry.host}` : ""}`, (close) => [
    div(
      "stats",
      stat("Held", number(entry.hold)),
      stat("Charged", number(entry.total)),
      stat("Outcome", pill(entry.outcome)),
    ),
    h("p", { tabindex: -1, autofocus: true }, entry.explanation),
    entry.parts.length > 0 && [h("h3", {}, "What the hold was for"), receipt(entry.parts, "Held")],
    corrections.length > 0 && [
      h("h3", {}, "Corrections"),
      receipt([{ item: "First charged", credits: entry.charge }, ...corrections], "Charged"),
    ],
    facts([
      ["Time", moment(entry.created_at)],
      ["Key", keyLink(entry.key, entry.key_id)],
      ["Group", entry.group],
      ["Account", entry.account],
      ["Tag", entry.tag],
      ["Answer", [entry.http_status, entry.code].filter(Boolean).join(" ")],
      ["Took", entry.latency_ms !== null && duration(entry.latency_ms)],
      ["Reason", entry.reason],
      ["Request id", entry.request_id && h("code", {}, entry.request_id)],
    ]),
    entry.correctable &&
      div(
        "buttons end",
        button("Correct the charge", () => (close(), correct(entry))),
      ),
  ]);
}

/** @param {Api.Entry[]} entries */
export const entryTable = (entries) =>
  table(entries, (entry) => entry.id, [
    ["Call", (entry) => twoLines(words(entry.endpoint ?? "call"), entry.host)],
    ["Key", (entry) => twoLines(keyLink(entry.key, entry.key_id), entry.tag)],
    [
      "Outcome",
      ({ outcome, calls, code }) =>
        twoLines([pill(outcome), calls > 1 && span("muted", ` × ${number(calls)}`)], outcome !== "settled" && code),
    ],
    ["Held", (entry) => span("muted", number(entry.hold)), "figure"],
    ["Charged", (entry) => h("b", {}, number(entry.charge)), "figure"],
    ["Took", (entry) => duration(entry.latency_ms), "figure"],
    ["When", (entry) => when(entry.created_at), "figure"],
    ["Details", (entry) => button("Details", () => showEntry(entry.id), "small"), "actions"],
  ]);
