import assert from "node:assert/strict";
import { admin, dialog, field, given, inBrowser, press, scrape, see } from "./harness.js";

const create = (name) => admin("POST", "/admin/keys", { name, daily_credits: 50 });

await inBrowser(async (page) => {
  const { key } = await create("middle");
  await page.clock.install();
  await page.goto(`${given.admin}/#/keys`);
  const focused = () => page.evaluate(() => document.activeElement.textContent);

  await page.getByRole("link", { name: "middle" }).focus();
  await create("above");
  await see(page, "above");
  assert.equal(await focused(), "middle");

  await page.getByRole("button", { name: "New key" }).focus();
  await page.keyboard.press("Enter");
  await field(dialog(page), "Name").and(page.locator(":focus")).waitFor();
  await page.keyboard.type("half-");
  await scrape(key);
  await see(page, "49 left");
  await page.keyboard.type("typed");
  assert.equal(await field(dialog(page), "Name").inputValue(), "half-typed");
  await page.keyboard.press("Escape");
  assert.equal(await focused(), "New key");

  /** Counts the polls of five minutes, by the page's own clock. */
  async function polls() {
    await page.evaluate(() => {
      const fetch = (window.realFetch ??= window.fetch);
      window.fetched = 0;
      window.fetch = (...args) => (window.fetched++, fetch(...args));
    });
    await page.clock.runFor(300_000);
    return page.evaluate(() => window.fetched);
  }
  const setHidden = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);

  await page.getByText("49 left").selectText();
  await scrape(key);
  assert.equal(await polls(), 0);
  assert.equal(await page.evaluate(() => String(getSelection())), "49 left");
  await page.evaluate(() => getSelection().removeAllRanges());
  await see(page, "48 left");

  await setHidden(true);
  await scrape(key);
  assert.equal(await polls(), 0);
  await setHidden(false);
  await see(page, "47 left");
  assert.ok((await page.evaluate(() => window.fetched)) > 0);

  await press(page, "Live");
  assert.equal(await polls(), 0);
  for (let number = 0; number < 60; number++) await create(`worker-${String(number).padStart(2, "0")}`);
  await press(page, "Paused");
  await see(page, "1–50 of 62");
  await press(page, "Next");
  await see(page, "51–62 of 62");
  await field(page, "Search").pressSequentially("ER-07");
  await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  await page.reload();
  await see(page, "worker-07");
  assert.equal(await field(page, "Search").inputValue(), "ER-07");
});
