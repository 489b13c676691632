// Light, dark, or whichever the system has.

const STORED = "firegate-theme";

export const THEMES = ["system", "light", "dark"];

export const theme = () => document.documentElement.dataset.theme ?? "system";

/** @param {string} [chosen] By default, what was chosen last time. */
export function setTheme(chosen) {
  try {
    if (chosen) localStorage.setItem(STORED, chosen);
    chosen ??= localStorage.getItem(STORED) ?? undefined;
  } catch {
    // A browser that blocks storage keeps the choice until the tab closes.
  }
  document.documentElement.dataset.theme = chosen ?? "system";
}
