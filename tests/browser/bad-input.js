import assert from "node:assert/strict";
import {
  PAGES,
  admin,
  call,
  dialog,
  field,
  given,
  inBrowser,
  press,
  refused,
  see,
  seeFault,
  submit,
  visit,
} from "./harness.js";

const HOSTILE = `<img src=x onerror=alert(1) id=injected>"'&amp;`;
/** As near to markup as a URL's host can be. */
const HOST = `a"onclick='x'&lt;.example.com`;

await inBrowser(async (page) => {
  await admin("POST", "/admin/groups", { name: HOSTILE, unlimited: true });
  await admin("POST", "/v2/admin/firecrawl/accounts", { id: `${HOSTILE}/?#`, team_label: HOSTILE });
  const { id, key } = await admin("POST", "/admin/keys", {
    name: HOSTILE,
    group: HOSTILE,
    daily_credits: 99,
    breaker: true,
  });
  const tag = { "x-firegate-tag": HOSTILE };
  await call(key, "/v2/batch/scrape", { urls: ["https://example.com"] }, tag);
  let reply;
  do reply = await call(key, "/v2/scrape", { url: `https://${HOST}/` }, tag);
  while (reply.status === 200);
  assert.equal(reply.body.code, "key_frozen");

  await page.goto(given.admin);
  for (const name of PAGES) {
    await visit(page, name);
    await see(page, HOSTILE);
    assert.equal(await page.locator("#injected, [onclick]").count(), 0, name);
  }
  await page.goto(`${given.admin}/#/keys/${id}`);
  await page.getByRole("heading", { name: HOSTILE }).waitFor();
  await page.getByRole("link", { name: HOST }).click();
  assert.equal(await field(page, "Host").inputValue(), HOST);
  await page.getByRole("cell", { name: HOST }).first().waitFor();

  await visit(page, "Accounts");
  await press(page.getByRole("region", { name: HOSTILE }), "Pause");
  await see(page.getByRole("region", { name: HOSTILE }), "Resume");

  await visit(page, "Keys");
  await press(page, "New key");
  for (const typo of ["5o", "1,5", "-1", "1e3"]) {
    await submit(page, { Name: HOSTILE, "Monthly credits": "700", "Daily credits": typo }, "Create key");
    await seeFault(page, "Daily credits", "whole number");
  }
  await refused(422, async () => {
    await submit(page, { "Daily credits": "50", Expires: "soon" }, "Create key");
    await seeFault(page, "Expires", /./);
  });
  await refused(409, async () => {
    await submit(page, { Expires: "30d" }, "Create key");
    await seeFault(page, "Name", "already named");
  });
  // A fault in a folded section unfolds it.
  await page.getByText("What it may call").click();
  await field(page, "Calls a minute").fill("0");
  await page.getByText("What it may call").click();
  await refused(422, async () => {
    await submit(page, { Name: "another" }, "Create key");
    await seeFault(page, "Calls a minute", /./);
  });
  const typed = ["Name", "Daily credits", "Monthly credits", "Expires"].map((it) =>
    field(dialog(page), it).inputValue(),
  );
  assert.deepEqual(await Promise.all(typed), ["another", "50", "700", "30d"]);
  assert.equal((await admin("GET", "/admin/keys")).total, 1);

  await refused(404, async () => {
    await page.goto(`${given.admin}/#/keys/missing`);
    await see(page, "There is no key");
  });
});
