// The way to every page, and the switches that apply to all of them.

import { AUTH, post } from "../lib/api.js";
import { button } from "../lib/dialog.js";
import { div, h, patch, span } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { href, refresh } from "../lib/route.js";
import { THEMES, setTheme, theme } from "../lib/theme.js";
import { segmented } from "../lib/widgets.js";

export const brand = () => div("brand", h("img", { src: "/assets/logo.svg", alt: "" }), "firegate");

/**
 * @param {import("../lib/icons.js").IconName[]} pages
 * @param {Api.Session} session
 */
export function sidebar(pages, session) {
  let paused = false;
  const links = pages.map((name) => h("a", { href: href(name) }, icon(name), words(name)));
  const foot = div("foot");
  const setOpen = (/** @type {boolean} */ open) => (menu.ariaExpanded = String(open));
  const menu = h("button", { class: "button quiet menu", "aria-label": "Menu" }, icon("menu"));
  menu.onclick = () => setOpen(menu.ariaExpanded !== "true");

  function togglePause() {
    paused = !paused;
    draw();
    if (!paused) refresh();
  }

  function draw() {
    const live = { class: "button quiet", title: paused ? "Resume updates" : "Pause updates", onclick: togglePause };
    const signOut = () => post(`${AUTH}/logout`).then(() => location.reload());
    patch(foot, [
      segmented(
        "Theme",
        THEMES.map((name) => [name, words(name)]),
        theme(),
        (name) => (setTheme(name), draw()),
      ),
      div(
        "buttons",
        h("button", live, span(`dot ${paused ? "" : "live"}`), paused ? "Paused" : "Live"),
        session.passwordSessionActive && button("Sign out", signOut, "quiet"),
      ),
    ]);
  }

  draw();
  const nav = h("nav", { "aria-label": "Main", onclick: () => setOpen(false) }, links);
  return {
    element: h("aside", { class: "sidebar" }, brand(), menu, div("drawer", nav, foot)),
    isPaused: () => paused,
    /** @param {string} page */
    mark(page) {
      links.forEach((link, index) => (link.ariaCurrent = pages[index] === page ? "page" : null));
      setOpen(false);
    },
  };
}
