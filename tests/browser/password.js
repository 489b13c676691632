import assert from "node:assert/strict";
import { TOTP } from "otpauth";
import { complete, dialog, field, given, inBrowser, press, refused, see, seeFault, submit, visit } from "./harness.js";

await inBrowser(async (page) => {
  await page.goto(given.admin);
  await refused(401, async () => {
    const values = { "New password": "first password", "Repeat it": "first password", "Setup token": "a guess" };
    await submit(page, values, "Set password");
    await seeFault(page, "Setup token", "not the bootstrap token");
  });
  await submit(page, { "Setup token": given.link.split("=")[1] }, "Set password");

  await visit(page, "Settings");
  const change = { "Current password": "first password", "New password": "second one", "Repeat it": "second one" };
  await complete(page, "Change password", change, "Confirm");

  // A session that ends in the middle of a form costs nothing that was typed.
  await visit(page, "Groups");
  await press(page, "New group");
  await field(page, "Name").fill("kept");
  await field(page, "Daily credits").fill("5");
  await refused(401, async () => {
    await page.context().clearCookies();
    await page.evaluate(() => document.querySelector("dialog form").requestSubmit());
    await see(page, "Lost it?");
    await submit(page, { Password: "first password" }, "Sign in");
    await seeFault(page, "Password", "not the password");
    await submit(page, { Password: "second one" }, "Sign in");
    await page.getByRole("cell", { name: "kept" }).waitFor();
  });

  await visit(page, "Settings");
  await press(page, "Set up two-factor");
  const totp = new TOTP({ secret: await field(page, "Secret").innerText() });
  await page.waitForFunction(() => document.querySelector(".qr").naturalWidth > 0);
  const first = totp.generate();
  await submit(page, { "Six-digit code": first }, "Turn on");
  await see(page, "Turn off two-factor");

  await press(page, "Sign out");
  await submit(page, { Password: "second one" }, "Sign in");
  await see(dialog(page), "One more step");
  await page.reload();
  await see(dialog(page), "One more step");
  assert.equal((await page.request.get(`${given.admin}/admin/keys`)).status(), 401);
  await refused(400, async () => {
    await submit(page, { "Six-digit code": first }, "Verify");
    await seeFault(page, "Six-digit code", "has been used");
  });
  await submit(page, { "Six-digit code": totp.generate({ timestamp: Date.now() + 30_000 }) }, "Verify");
  await see(page, "Totp enabled");
});
