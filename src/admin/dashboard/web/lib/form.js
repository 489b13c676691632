// Every form. A fault appears beside its field, and what was typed stays.

import { Fault, asFault } from "./api.js";
import { div, h } from "./dom.js";

/**
 * `name` is the API's name for the field, which is how its faults find their place.
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "password" | "number" | "date" | "search" | "code" | "select" | "check" | "checks"} [type]
 * @property {string | number | boolean | string[] | null} [value]
 * @property {string[][]} [options] Pairs of a value and its label.
 * @property {string} [hint]
 * @property {boolean} [required]
 * @property {"half" | "third"} [width]
 * @property {import("./dom.js").Props} [props] For the input itself.
 */
/** @typedef {{ section: string, fields: Field[] }} Section */
/** @typedef {Record<string, any>} Values Blank fields are null. */
/**
 * @typedef {object} Form
 * @property {(Field | Section | Node | false)[]} fields
 * @property {string} submit
 * @property {boolean} [danger]
 * @property {(values: Values, changed: Values) => Promise<unknown>} onSubmit
 * @property {() => void} [onCancel]
 */

let lastId = 0;

/** @type {(field: Field, more?: import("./dom.js").Props) => HTMLElement} */
export function control({ name, type = "text", value, options = [], props }, more = {}) {
  const all = { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...more, ...props };
  const text = String(value ?? "");
  switch (type) {
    case "select":
      return h(
        "select",
        all,
        options.map(([id, label]) => h("option", { value: id, selected: id === text }, label)),
      );
    case "code":
      return h("textarea", { rows: 5, ...all }, text);
    case "check":
      return h("input", { type: "checkbox", checked: Boolean(value), ...all });
    case "checks": {
      const box = (/** @type {string} */ id) =>
        h("input", { type: "checkbox", name, value: id, checked: Array.isArray(value) && value.includes(id) });
      const boxes = options.map(([id, label]) => h("label", {}, box(id), label));
      return h("div", { class: "checks", role: "group", tabindex: -1, ...more }, boxes);
    }
    // Not `type=number`, which reports a typo as an empty field: here that would mean no limit.
    case "number":
      return h("input", { inputmode: "numeric", value: text, ...all });
    default:
      return h("input", { type, value: text, ...all });
  }
}

/** @type {(field: Field, data: FormData) => unknown} */
function read({ name, type, required }, data) {
  if (type === "check") return data.has(name);
  if (type === "checks") return data.getAll(name);
  const text = String(data.get(name)).trim();
  if (!text && required) throw new Fault("This is required.", name);
  if (!text || type !== "number") return text || null;
  if (!/^(\d{1,15}|\d{1,3}([, _]\d{3}){1,4})$/.test(text)) throw new Fault("Use a whole number, such as 500.", name);
  return Number(text.replace(/\D/g, ""));
}

/** @param {Field} field */
function row(field) {
  const id = `field-${++lastId}`;
  const described = { "aria-labelledby": `${id}-label`, "aria-describedby": `${id}-fault ${id}-hint` };
  const input = control(field, { id, ...described, "aria-required": field.required && "true" });
  const label = h("label", { id: `${id}-label`, for: field.type !== "checks" && id }, field.label);
  const fault = h("p", { id: `${id}-fault`, class: "fault", role: "alert" });
  const hint = h("p", { id: `${id}-hint`, class: "hint" }, field.hint);
  const parts = field.type === "check" ? [input, label] : [label, input];
  const element = div(`field ${field.type === "check" ? "check" : ""} ${field.width ?? ""}`, parts, fault, hint);
  return { field, input, fault, element };
}

/** @param {Form} options */
export function form({ fields, submit, danger, onSubmit, onCancel }) {
  /** @type {ReturnType<typeof row>[]} */
  const rows = [];
  const place = (/** @type {Field} */ field) => rows[rows.push(row(field)) - 1].element;
  const laidOut = fields.map((item) => {
    if (!item || item instanceof Node) return item;
    if (!("section" in item)) return place(item);
    return h("details", {}, h("summary", {}, item.section), div("fields", item.fields.map(place)));
  });
  const general = h("p", { class: "fault general", role: "alert" });
  const cancel = onCancel && h("button", { type: "button", class: "button", onclick: onCancel }, "Cancel");
  const button = h("button", { class: `button ${danger ? "danger" : "primary"}` }, submit);
  const element = h(
    "form",
    { novalidate: true, onsubmit },
    div("fields", laidOut),
    general,
    div("buttons", cancel, button),
  );
  const initial = new FormData(element);

  /** @param {Fault | null} shown */
  function show(shown) {
    const blamed = rows.find(({ field }) => field.name === shown?.field);
    for (const it of rows) {
      it.fault.textContent = it === blamed ? (shown?.message ?? "") : "";
      it.input.setAttribute("aria-invalid", String(it === blamed));
    }
    general.textContent = blamed ? "" : (shown?.message ?? "");
    blamed?.element.closest("details")?.setAttribute("open", "");
    blamed?.input.focus();
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    // Not `disabled`, which would drop the focus.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    show(null);
    try {
      const data = new FormData(element);
      const values = rows.map(({ field }) => /** @type {const} */ ([field.name, read(field, data)]));
      const changed = values.filter(([name]) => String(data.getAll(name)) !== String(initial.getAll(name)));
      await onSubmit(Object.fromEntries(values), Object.fromEntries(changed));
    } catch (error) {
      show(asFault(error));
    }
    button.ariaDisabled = null;
  }

  return element;
}
