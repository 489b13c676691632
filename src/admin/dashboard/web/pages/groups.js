import { groups, send } from "../lib/api.js";
import { ask, button, confirm } from "../lib/dialog.js";
import { div } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { PAGE_SIZE, offsetPager, table } from "../lib/table.js";
import { empty, link, twoLines } from "../lib/widgets.js";
import { budgetFields, limited, raise, tightestBudget, withBudgets } from "../parts/budgets.js";
import { running } from "./keys.js";

/** @param {Api.Group} [group] */
const path = (group) => (group ? `/admin/groups/${group.id}` : "/admin/groups");

/** @param {Api.Group} [group] Without one, a new group. */
function edit(group) {
  ask({
    title: group ? `Edit ${group.name}` : "New group",
    fields: [
      { name: "name", label: "Name", value: group?.name, required: true },
      ...budgetFields(group),
      { name: "share_cache", label: "Members share cached pages", type: "check", value: group?.share_cache },
    ],
    submit: group ? "Save" : "Create group",
    done: "Group saved",
    onSubmit: (values, changed) => send(group ? "PATCH" : "POST", path(group), withBudgets(values, changed)),
  });
}

/** @param {Api.Group} group */
function actions(group) {
  const remove = () =>
    confirm(`Delete ${group.name}?`, "Its history stays.", "Delete", () => send("DELETE", path(group)));
  return div(
    "buttons",
    !group.members && button("Delete", remove, "small risky"),
    limited(group).length > 0 && button("Raise", () => raise(group, path(group)), "small"),
    button("Edit", () => edit(group), "small"),
  );
}

/** @returns {import("../lib/route.js").Page} */
export const groupsPage = () => ({
  title: "Groups",
  about: "A budget that several keys share, on top of each key's own.",
  actions: button("New group", () => edit(), "primary"),
  async load({ offset }) {
    const all = await groups();
    if (!all.length)
      return empty("groups", "No groups yet", "Cap a team or a project as a whole, however many agents it runs.");
    const shown = all.slice(Number(offset) || 0).slice(0, PAGE_SIZE);
    const rows = table(shown, (group) => group.id, [
      ["Group", ({ name, share_cache }) => twoLines(name, share_cache && "shared cache")],
      ["Members", ({ name, members }) => link(count(members, "key"), "keys", { group: name })],
      ["Budget", tightestBudget, "wide"],
      ["Running", running, "figure"],
      ["Today", (group) => number(group.daily.spent), "figure"],
      ["Actions", actions, "actions"],
    ]);
    return div("card", rows, offsetPager(shown.length, all.length));
  },
});
