import assert from "node:assert/strict";
import { complete, given, inBrowser, press, see, visit } from "./harness.js";

await inBrowser(async (page) => {
  await page.goto(given.admin);
  await see(page, "Sign in through your proxy");

  await page.setExtraHTTPHeaders({ "Remote-User": "operator" });
  await press(page, "Try again");
  await visit(page, "Groups");
  await complete(page, "New group", { Name: "team", "Daily credits": "5" }, "Create group");
  await visit(page, "Settings");
  await see(page.getByRole("row", { name: "Group created" }), "user:operator");
  assert.equal(await page.getByRole("button", { name: "Sign out" }).count(), 0);
});
