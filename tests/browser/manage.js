import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  admin,
  call,
  complete,
  dialog,
  field,
  figure,
  given,
  inBrowser,
  press,
  scrape,
  see,
  submit,
  visit,
} from "./harness.js";

await inBrowser(async (page) => {
  await page.goto(given.admin);
  await visit(page, "Settings");
  await see(page, "Sign-in is turned off");
  await complete(page, "Add address", { "Address or range": "127.0.0.0/8" }, "Allow");
  await complete(page, "Remove", {}, "Remove");
  await see(page, "Any address may reach");

  await visit(page, "Groups");
  await complete(page, "New group", { Name: "team", "Monthly credits": "2,000" }, "Create group");
  await visit(page, "Keys");
  await press(page, "New key");
  await field(dialog(page), "Group").selectOption("team");
  await page.getByText("Runaway breaker").click();
  await page.getByLabel("Freeze the key").check();
  await page.getByText("Cache and sub-agents").click();
  await page.getByLabel("May mint child keys").check();
  await submit(page, { Name: "agent", "Daily credits": "900", "Repeats of one call": "7" }, "Create key");
  const firstToken = await field(page, "Token").innerText();
  await press(page, "I have copied it");
  await page.getByRole("link", { name: "agent" }).click();

  // An edit sends what was changed, and so keeps what someone else changed meanwhile.
  await press(page, "Edit");
  await field(dialog(page), "Daily credits").waitFor();
  await admin("PATCH", "/admin/keys/agent", { rpm: 600 });
  await submit(page, { "Daily credits": "1000" }, "Save");
  await see(figure(page, "Spent today"), "1,000 left");
  const { group, rpm, breaker, can_delegate } = await admin("GET", "/admin/keys/agent");
  assert.deepEqual([group, rpm, breaker.max_repeats, can_delegate], ["team", 600, 7, true]);

  await complete(page, "Raise", { "Extra credits": "200" }, "Raise");
  await see(figure(page, "Spent today"), "1,200 left");
  await press(page, "Rotate");
  await submit(page, {}, "Rotate");
  const token = await field(page, "Token").innerText();
  await press(page, "I have copied it");
  assert.deepEqual([await scrape(firstToken), await scrape(token)], [401, 200]);

  await complete(page, "Freeze", { Reason: "under review" }, "Freeze");
  await see(page, "under review");
  assert.equal(await scrape(token), 403);
  await press(page, "Lift the freeze");
  await see(page, /^Active$/);
  await call(token, "/gateway/keys", { name: "sub-agent", lifetime_credits: 10 });
  await see(page.getByRole("region", { name: "Child keys" }), "sub-agent");

  await press(page, "Quote");
  await submit(page, { Body: '{"url": "https://example.com", "parsers": []}' }, "Get quote");
  await see(dialog(page), "hold 1 credit.");
  await page.keyboard.press("Escape");

  await call(token, "/v2/crawl", {
    url: "https://slow.example.com/?site=90&delay_ms=2000",
    limit: 90,
    maxConcurrency: 1,
  });
  await visit(page, "Jobs");
  await see(page.getByRole("row", { name: "slow.example.com" }), "agent");
  await complete(page, "Cancel", {}, "Cancel the job");
  await see(page, /^Cancelled$/);

  await visit(page, "Requests");
  await field(page, "Endpoint").selectOption("scrape");
  await field(page, "Outcome").selectOption("settled");
  await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  for (const [was, credits] of [
    ["It cost 1 credit", "4"],
    ["stands at 4 credits", "1"],
  ]) {
    await press(page, "Details");
    await see(dialog(page), was);
    await complete(
      page,
      "Correct the charge",
      { "What it should have cost": credits, Reason: "as invoiced" },
      "Book correction",
    );
  }

  await visit(page, "Chargeback");
  await field(page, "Split by").selectOption("group");
  await page.getByRole("cell", { name: "team" }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export CSV").click()]);
  assert.match(await readFile(await download.path(), "utf8"), /,team,/);

  await visit(page, "Accounts");
  await press(page, "Test");
  await see(page, "Firecrawl accepts this key");
  await page.getByRole("button", { name: "Pause" }).last().click();
  await see(page, "Calls skip it");
  assert.equal(await scrape(token), 503);
  await press(page, "Resume");
  await page.getByText("Calls skip it").waitFor({ state: "detached" });
});
