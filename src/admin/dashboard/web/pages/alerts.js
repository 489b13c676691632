import { get } from "../lib/api.js";
import { div } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { PAGE_SIZE, offsetPager, table } from "../lib/table.js";
import { empty, link, pill } from "../lib/widgets.js";

/** @param {Api.Alert} alert */
const subject = ({ subject_kind: kind, subject_id: id, subject_name: name }) =>
  div("clip", link(name, kind === "key" ? `keys/${id}` : `${kind}s`));

/** @returns {import("../lib/route.js").Page} */
export const alertsPage = () => ({
  title: "Alerts",
  about: "Each fires once for its cause, and goes to the webhooks in the configuration.",
  async load({ offset }) {
    /** @type {{ alerts: Api.Alert[] }} */
    const { alerts } = await get("/admin/alerts", { offset, limit: PAGE_SIZE });
    if (!alerts.length && !offset) {
      return empty(
        "alerts",
        "All quiet",
        "A budget running low, a frozen key or an account in trouble would show here.",
      );
    }
    const rows = table(alerts, (alert) => alert.at + alert.text, [
      ["Kind", (alert) => pill(alert.kind)],
      ["Subject", subject],
      ["What happened", (alert) => alert.text, "wide"],
      ["Webhook", (alert) => alert.delivery],
      ["When", (alert) => when(alert.at), "figure"],
    ]);
    return div("card", rows, offsetPager(alerts.length));
  },
});
