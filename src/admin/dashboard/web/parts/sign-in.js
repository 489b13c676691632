// Signing in. It covers the page rather than replace it, so a form outlasts the end of a session.

import { AUTH, Fault, get, post } from "../lib/api.js";
import { button } from "../lib/dialog.js";
import { div, h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { brand } from "./sidebar.js";

/** @import { Field, Values } from "../lib/form.js" */

/** @type {(name: string, label: string) => Field} */
export const passwordField = (name, label) => ({
  name,
  label,
  type: "password",
  required: true,
  props: { autocomplete: "current-password" },
});

/** @type {(name: string) => Field[]} */
export const newPasswordFields = (name) => [
  { ...passwordField(name, "New password"), hint: "At least 8 characters.", props: { autocomplete: "new-password" } },
  { ...passwordField("again", "Repeat it"), props: { autocomplete: "new-password" } },
];

/** @type {(values: Values, name: string) => Values} The values to send, if both passwords are the same. */
export function repeated({ again, ...values }, name) {
  if (again !== values[name]) throw new Fault("The two passwords differ.", "again");
  return values;
}

/** @type {Field} */
export const CODE_FIELD = {
  name: "code",
  label: "Six-digit code",
  required: true,
  props: { inputmode: "numeric", autocomplete: "one-time-code" },
};

export const isSignInLink = () => /^#(bootstrap|password)=/.test(location.hash);

/** Takes a link's secret out of the address bar. */
function takeLink() {
  const given = new URLSearchParams(isSignInLink() ? location.hash.slice(1) : "");
  if (given.size) history.replaceState(null, "", "#/");
  return given;
}

/** @type {(session: Api.Session, token: string | null, next: () => Promise<void>) => import("../lib/dom.js").Child} */
function step(session, token, next) {
  /** @type {(title: string, about: import("../lib/dom.js").Child) => Node[]} */
  const heading = (title, about) => [h("h1", {}, title), h("p", { class: "muted" }, about)];
  /** @type {(path: string, body: object) => Promise<void>} */
  const submit = (path, body) => post(`${AUTH}/${path}`, body).then(next);
  if (session.totpRequiredOnLogin) {
    return [
      heading("One more step", "Give the code from your authenticator app."),
      form({ fields: [CODE_FIELD], submit: "Verify", onSubmit: (values) => submit("totp/verify", values) }),
      button("Start again", () => submit("logout", {}), "quiet"),
    ];
  }
  if (session.passwordRequired) {
    const fields = [passwordField("password", "Password")];
    return [
      heading("Sign in", "See where the credits went."),
      form({ fields, submit: "Sign in", onSubmit: (values) => submit("password/login", values) }),
      h("p", { class: "hint" }, "Lost it? Run ", h("code", {}, "firegate admin reset-password"), " on the server."),
    ];
  }
  if (!session.bootstrapRequired) {
    return [
      heading("Sign in through your proxy", "This gateway trusts a proxy to say who you are, and it named nobody."),
      button("Try again", next, "primary"),
    ];
  }
  const hint = "It is in the link that firegate printed at start.";
  /** @type {Field} */
  const tokenField = { name: "bootstrapToken", label: "Setup token", value: token, required: true, hint };
  return [
    heading("Welcome to firegate", "Choose the password for this dashboard."),
    form({
      fields: [
        ...newPasswordFields("password"),
        token ? { section: "From your link", fields: [tokenField] } : tokenField,
      ],
      submit: "Set password",
      onSubmit: (values) => submit("password/setup", repeated(values, "password")),
    }),
  ];
}

/** @type {() => Promise<Api.Session>} */
async function run() {
  const link = takeLink();
  /** @type {Api.Session} */
  let session = await get(`${AUTH}/session`);
  if (!session.authenticated && link.has("password")) {
    // The link of an earlier demo leads to the ordinary form.
    session = await post(`${AUTH}/password/login`, { password: link.get("password") }).catch(() => session);
  }
  if (session.authenticated) return session;

  const gate = h("dialog", { class: "gate", "aria-label": "Sign in" });
  // Escape must not open the way to the page behind.
  gate.onclose = () => gate.isConnected && gate.showModal();
  document.body.append(gate);
  gate.showModal();
  while (!session.authenticated) {
    session = await new Promise((resolve) => {
      const next = () => get(`${AUTH}/session`).then(resolve);
      gate.replaceChildren(brand(), div("card stack", step(session, link.get("bootstrap"), next)));
      gate.querySelector("input")?.focus();
    });
  }
  gate.close();
  gate.remove();
  return session;
}

/** @type {Promise<Api.Session> | null} */
let pending = null;

/** Resolves once signed in. Requests that fail together share one form. */
export const signIn = () => (pending ??= run().finally(() => (pending = null)));
