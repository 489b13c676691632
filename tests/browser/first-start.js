import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import {
  complete,
  dialog,
  field,
  figure,
  given,
  inBrowser,
  press,
  scrape,
  see,
  seeFault,
  submit,
  visit,
} from "./harness.js";

await inBrowser(async (page) => {
  await page.goto(given.link);
  await submit(page, { "New password": "correct horse", "Repeat it": "correct hoarse" }, "Set password");
  await seeFault(page, "Repeat it", "differ");
  await submit(page, { "Repeat it": "correct horse" }, "Set password");
  await see(page, "Three steps");
  assert.ok(!page.url().includes("bootstrap"));

  await press(page, "Add account");
  await submit(page, { "Firecrawl API key": "fc-closed" }, "Add account");
  await seeFault(page, "Firecrawl API key", "does not accept");
  await field(page, "Firecrawl API key").fill(" fc-pasted ");
  await see(dialog(page), "It has 100,000 credits left");
  assert.equal(await field(page, "Plan").inputValue(), "standard");
  await press(dialog(page), "Add account");
  await see(page.locator("[aria-current=step]"), "Create a key");

  await press(page, "New key");
  await submit(page, { Name: "first-agent", "Daily credits": "50" }, "Create key");
  const token = await field(page, "Token").innerText();
  const curl = await field(page, "Snippet").innerText();
  for (const client of await field(page, "Client").getByRole("button").all()) {
    await client.click();
    const snippet = await field(page, "Snippet").innerText();
    assert.ok(snippet.includes(token) && snippet.includes(given.proxy), snippet);
  }
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await press(field(page, "Token").locator(".."), "Copy");
  await page.waitForFunction(() => document.body.innerText.includes("Copied"));
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), token);
  await press(page, "I have copied it");
  await see(page.locator("[aria-current=step]"), "Make a first call");

  // The snippet works as it stands, and the page follows with no reload.
  assert.ok(JSON.parse(execSync(curl, { env: { PATH: process.env.PATH }, stdio: "pipe" })).success);
  await see(figure(page, "Spent in 24 hours"), /^1$/);
  await see(page.getByRole("region", { name: "Top hosts" }), "example.com");

  await page.getByRole("link", { name: "first-agent" }).click();
  await see(figure(page, "Spent today"), "49 left");
  assert.deepEqual([await scrape(token), await scrape(token)], [200, 200]);
  await see(figure(page, "Spent today"), "47 left");
  assert.ok(!(await page.content()).includes(token));

  await complete(page, "Revoke", {}, "Revoke");
  await see(page, /^Revoked$/);
  assert.equal(await scrape(token), 401);

  await visit(page, "Accounts");
  await see(page, "99,997");
  assert.ok(!(await page.content()).includes("fc-pasted"));
  await visit(page, "Settings");
  await see(page.getByRole("region", { name: "Audit log" }), "Key revoked");
});
