// Signs in, then shows whichever page the address names.

import { asFault, onSignedOut } from "./lib/api.js";
import { div, h, patch } from "./lib/dom.js";
import { keepLive } from "./lib/live.js";
import { current } from "./lib/route.js";
import { setTheme } from "./lib/theme.js";
import { empty, link, notice } from "./lib/widgets.js";
import { accountsPage } from "./pages/accounts.js";
import { alertsPage } from "./pages/alerts.js";
import { chargebackPage } from "./pages/chargeback.js";
import { groupsPage } from "./pages/groups.js";
import { jobsPage } from "./pages/jobs.js";
import { keyPage } from "./pages/key.js";
import { keysPage } from "./pages/keys.js";
import { overviewPage } from "./pages/overview.js";
import { requestsPage } from "./pages/requests.js";
import { settingsPage } from "./pages/settings.js";
import { sidebar } from "./parts/sidebar.js";
import { isSignInLink, signIn } from "./parts/sign-in.js";

/** @import { Page } from "./lib/route.js" */

/** @type {[import("./lib/icons.js").IconName, (id: string) => Page][]} */
const PAGES = [
  ["overview", overviewPage],
  ["keys", (id) => (id ? keyPage(id) : keysPage())],
  ["groups", groupsPage],
  ["accounts", accountsPage],
  ["jobs", jobsPage],
  ["requests", requestsPage],
  ["chargeback", chargebackPage],
  ["alerts", alertsPage],
  ["settings", settingsPage],
];

/** @type {Page} */
const MISSING = {
  title: "Not found",
  load: async () => empty("warning", "There is no such page", "Check the address.", link("Go to the overview", "")),
};

/** @param {Api.Session} session */
function start(session) {
  const main = h("main", { tabindex: -1 });
  const side = sidebar(
    PAGES.map(([name]) => name),
    session,
  );
  const skip = h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to the page");
  document.body.prepend(skip, side.element, main);
  let visit = new AbortController();

  function show() {
    visit.abort();
    visit = new AbortController();
    const { page: name, id } = current();
    const page = PAGES.find(([known]) => known === name)?.[1](id) ?? MISSING;
    const titles = div("titles", h("h1", {}, page.title), page.about && h("p", {}, page.about));
    const [fault, region] = [h("div", { role: "alert" }), h("div", { class: "stack", "aria-busy": "true" })];
    const head = page.title && h("header", { class: "head" }, titles, div("buttons", page.actions));
    main.replaceChildren(div("stack", head, page.tools, fault, region));
    document.title = `${page.title || "Key"} · firegate`;
    side.mark(name);
    keepLive(region, page.load, {
      isPaused: side.isPaused,
      signal: visit.signal,
      report: (message) => patch(fault, message && notice("bad", message)),
    });
  }

  addEventListener("hashchange", () => {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    show();
    main.focus();
    scrollTo(0, 0);
  });
  show();
}

setTheme();
onSignedOut(signIn);
// A link pasted into a tab that is open already changes only the fragment.
addEventListener("hashchange", () => isSignInLink() && location.reload());
signIn().then(start, (error) => document.body.append(notice("bad", asFault(error).message)));
