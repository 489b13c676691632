// Dialogs, toasts, and the buttons that do something.

import { asFault } from "./api.js";
import { div, h } from "./dom.js";
import { form } from "./form.js";
import { icon } from "./icons.js";
import { refresh } from "./route.js";

/** @import { Child } from "./dom.js" */

/** @type {(text: string, tone?: "good" | "bad") => void} */
export function toast(text, tone = "good") {
  const note = div(`toast ${tone}`, text);
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), tone === "bad" ? 10_000 : 4000);
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function openDialog(title, content) {
  /** @type {() => void} */
  const close = () => dialog.close();
  const dismiss = h("button", { class: "button quiet dismiss", "aria-label": "Close", onclick: close }, icon("close"));
  // The close button comes last, so that the focus starts on the first field.
  const body = [h("h2", {}, title), div("stack", content(close)), dismiss];
  const dialog = h("dialog", { class: "sheet", "aria-label": title }, body);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A form in a dialog. Once it is accepted, the page is refreshed, and `then` may go on with the reply.
 * @param {import("./form.js").Form & { title: string, about?: Child, done?: string, then?: (reply: any) => void }} options
 */
export function ask({ title, about, done, then, onSubmit, ...rest }) {
  openDialog(title, (close) => [
    about && h("p", { class: "muted" }, about),
    form({
      ...rest,
      onCancel: close,
      async onSubmit(values, changed) {
        const reply = await onSubmit(values, changed);
        close();
        if (done) toast(done);
        then?.(reply);
        refresh();
      },
    }),
  ]);
}

/** @type {(title: string, about: string, verb: string, work: () => Promise<unknown>) => void} */
export const confirm = (title, about, verb, work) =>
  ask({ title, about, fields: [], submit: verb, danger: true, onSubmit: work });

/** @type {(label: string, work: () => unknown, classes?: string) => HTMLElement} A failure becomes a toast. */
export function button(label, work, classes = "") {
  async function onclick() {
    try {
      await work();
    } catch (error) {
      toast(asFault(error).message, "bad");
    }
  }
  return h("button", { type: "button", class: `button ${classes}`, key: label, onclick }, label);
}

/** @type {(label: string, work: () => Promise<unknown>, done: string, classes?: string) => HTMLElement} */
export const action = (label, work, done, classes) =>
  button(label, () => work().then(() => (toast(done), refresh())), classes);
