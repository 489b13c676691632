import assert from "node:assert/strict";
import { PAGES, given, inBrowser, press, see, visit } from "./harness.js";

const SHOWN = {
  Overview: "is frozen",
  Keys: "support-copilot",
  Groups: "2 keys",
  Accounts: "of 500,000",
  Jobs: "kubernetes.io",
  Requests: "fact-checker",
  Chargeback: "docs-indexer",
  Alerts: "research-agent",
  Settings: "Key created",
};

await inBrowser(async (page) => {
  const { origin } = new URL(given.link);
  assert.equal((await fetch(`${origin}/admin/keys`)).status, 401);
  const elsewhere = [];
  page.on("request", (request) => request.url().startsWith(origin) || elsewhere.push(request.url()));
  await page.goto(given.link);
  await see(page, "Credits left");
  assert.ok(!page.url().includes("password"));

  await press(page, "7d");
  await see(page, "Spent in 7 days");
  const days = page.getByRole("group", { name: "Credits over time" }).getByRole("img");
  await days.last().press("ArrowLeft");
  await see(days.nth(5), "docs-indexer");

  const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await paper();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await paper(), light);
  await press(page, "Light");
  await page.reload();
  await see(page, "Credits left");
  assert.equal(await paper(), light);

  await page.setViewportSize({ width: 360, height: 740 });
  for (const name of PAGES) {
    await press(page, "Menu");
    await visit(page, name);
    await see(page.getByRole("main"), SHOWN[name]);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
  }
  assert.deepEqual(elsewhere, []);
});
