// The password, the second factor and the allowlist.

import { AUTH, post, send } from "../lib/api.js";
import { ask, button, confirm } from "../lib/dialog.js";
import { div, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { table } from "../lib/table.js";
import { card, copyable, notice, pill } from "../lib/widgets.js";
import { CODE_FIELD, newPasswordFields, passwordField, repeated } from "./sign-in.js";

const ALLOWLIST = "/api/firewall/ips";
const MODES = {
  standard: "Whoever has the password, or the admin token, may use this dashboard.",
  trusted_header: "A trusted proxy says who you are. A password is a second way in.",
  disabled: "Sign-in is turned off: anyone who can reach this address has full control.",
};

/** @type {(title: string, path: string, fields: import("../lib/form.js").Field[], twice?: string) => void} */
function askAuth(title, path, fields, twice) {
  ask({
    title,
    fields: twice ? [...fields, ...newPasswordFields(twice)] : fields,
    submit: "Confirm",
    done: "Sign-in updated",
    onSubmit: (values) => post(`${AUTH}/${path}`, twice ? repeated(values, twice) : values),
  });
}

async function enrol() {
  /** @type {{ secret: string, qrSvgDataUri: string }} */
  const { secret, qrSvgDataUri } = await post(`${AUTH}/totp/setup/start`);
  const picture = h("img", { class: "qr", src: qrSvgDataUri, alt: "QR code of the secret below" });
  ask({
    title: "Set up two-factor sign-in",
    about: "Scan this with an authenticator app, or type in the secret. Then give the code that it shows.",
    fields: [picture, copyable(secret, "Secret"), { ...CODE_FIELD, props: { ...CODE_FIELD.props, autofocus: true } }],
    submit: "Turn on",
    done: "Two-factor sign-in is on",
    onSubmit: ({ code }) => post(`${AUTH}/totp/setup/confirm`, { secret, code }),
  });
}

/** @param {Api.Session} session */
function waysIn({ passwordRequired, passwordSessionActive, totpConfigured, totpRequiredOnLogin }) {
  /** @type {(label: string, ...rest: [string, import("../lib/form.js").Field[], string?]) => HTMLElement} */
  const opener = (label, ...rest) => button(label, () => askAuth(label, ...rest));
  if (!passwordRequired) return opener("Set a password", "password/setup", [], "password");
  if (!passwordSessionActive) {
    if (totpRequiredOnLogin) return opener("Give the code", "totp/verify", [CODE_FIELD]);
    return opener("Give the password", "password/login", [passwordField("password", "Password")]);
  }
  return [
    opener("Change password", "password/change", [passwordField("currentPassword", "Current password")], "newPassword"),
    totpConfigured ? opener("Turn off two-factor", "totp/disable", [CODE_FIELD]) : button("Set up two-factor", enrol),
  ];
}

/** @param {Api.Session} session */
export function signInCard(session) {
  if (session.authMode === "disabled") return card("Sign-in", null, notice("warn", MODES.disabled));
  return card(
    "Sign-in",
    div("line", h("span", { class: "caption" }, "Two-factor"), pill(session.totpConfigured ? "on" : "off")),
    div("stack", h("p", { class: "muted" }, MODES[session.authMode]), div("buttons", waysIn(session))),
  );
}

/** @param {Api.Allowlist} list */
export function allowlistCard({ entries, clientIp }) {
  const add = () =>
    ask({
      title: "Allow an address",
      about: `Once the list has an entry, all other addresses are shut out. Yours is ${clientIp}.`,
      fields: [{ name: "ipAddress", label: "Address or range", required: true, value: entries.length ? "" : clientIp }],
      submit: "Allow",
      onSubmit: (values) => post(ALLOWLIST, values),
    });
  /** @param {string} address */
  function remove(address) {
    const about =
      entries.length > 1 ? "It will be shut out, unless another entry covers it." : "Every address will be allowed.";
    confirm(`Remove ${address}?`, about, "Remove", () => send("DELETE", `${ALLOWLIST}/${encodeURIComponent(address)}`));
  }
  const rows = table(entries, (entry) => entry.ipAddress, [
    ["Address", (entry) => h("code", {}, entry.ipAddress)],
    ["Added", (entry) => when(entry.createdAt)],
    ["Actions", (entry) => button("Remove", () => remove(entry.ipAddress), "small"), "actions"],
  ]);
  const open = h("p", { class: "muted" }, "Any address may reach the dashboard and the admin API.");
  return card("Allowed addresses", button("Add address", add, "small"), entries.length ? rows : open);
}
