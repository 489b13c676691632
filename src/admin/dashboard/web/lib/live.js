// Keeps one page's data fresh.

import { asFault } from "./api.js";
import { patch } from "./dom.js";
import { current } from "./route.js";

const INTERVAL_MS = 5000;
const LONGEST_INTERVAL_MS = 30_000;
/** A slow gateway is asked less often: the pause is this many times as long as its last answer took. */
const REST = 20;

/**
 * @param {HTMLElement} region
 * @param {import("./route.js").Page["load"]} load
 * @param {{ isPaused: () => boolean, report: (fault: string | null) => void, signal: AbortSignal }} options
 */
export function keepLive(region, load, { isPaused, report, signal }) {
  let [timer, latest] = [0, 0];

  function isSelecting() {
    const selection = getSelection();
    return selection !== null && !selection.isCollapsed && selection.containsNode(region, true);
  }

  /** @param {boolean} asked By the operator, as opposed to the timer. */
  async function update(asked) {
    clearTimeout(timer);
    const [turn, started] = [++latest, performance.now()];
    if (asked || !(document.hidden || isPaused() || isSelecting())) {
      const loaded = await load(current().query).then(
        (content) => ({ content, fault: null }),
        (error) => ({ content: null, fault: asFault(error).message }),
      );
      if (turn !== latest || signal.aborted) return;
      report(loaded.fault);
      // After a failed poll the last figures stay. After a failed filter they would mislead.
      if (asked || !(loaded.fault || isSelecting())) patch(region, loaded.content);
      region.removeAttribute("aria-busy");
    }
    const rest = Math.min(LONGEST_INTERVAL_MS, Math.max(INTERVAL_MS, REST * (performance.now() - started)));
    timer = setTimeout(() => update(false), rest);
  }

  addEventListener("refresh", () => update(true), { signal });
  document.addEventListener("visibilitychange", () => document.hidden || update(!region.hasChildNodes()), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  update(true);
}

/**
 * Waits for a pause in typing.
 * @param {() => unknown} work
 */
export function debounced(work) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, 300);
  };
}
