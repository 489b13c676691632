// What the scripts share. `tests/it/dashboard.rs` starts the gateway, and passes its addresses as one JSON argument.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const PATIENCE_MS = 60_000;
const OFFLINE = ["background-networking", "component-update", "sync", "quic", "gpu"].map((it) => `--disable-${it}`);

export const given = JSON.parse(process.argv[2]);
export const PAGES = "Overview Keys Groups Accounts Jobs Requests Chargeback Alerts Settings".split(" ");

const faults = [];
/** The statuses of the refusals that the script has provoked, which Chromium logs as errors. */
const expected = new Set();

/** Runs `script` on a new page, and fails on any error in the console. `CHROMIUM` names another browser. */
export async function inBrowser(script) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const status = Number(/^Failed to load resource: .* status of (\d+)/.exec(message.text())?.[1]);
    if (message.type() === "error" && !expected.has(status)) faults.push(message.text());
  });
  try {
    await script(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

/** Lets the gateway refuse with `status` while `work` runs. */
export async function refused(status, work) {
  expected.add(status);
  await work();
  expected.delete(status);
}

async function request(method, url, token, body, headers) {
  headers = { authorization: `Bearer ${token}`, ...headers };
  const reply = await fetch(url, { method, headers, body: JSON.stringify(body) });
  return { status: reply.status, body: await reply.json() };
}

export async function admin(method, path, body) {
  const reply = await request(method, given.admin + path, given.adminToken, body);
  assert.ok(reply.status < 300, JSON.stringify(reply.body));
  return reply.body;
}

export const call = (token, path, body, headers) => request("POST", given.proxy + path, token, body, headers);
export const scrape = async (token) => (await call(token, "/v2/scrape", { url: "https://example.com" })).status;

export const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const field = (within, label) => within.getByLabel(label, { exact: true });
export const dialog = (page) => page.getByRole("dialog").last();
export const figure = (page, name) => page.getByRole("group", { name, exact: true });

/** Fills in the dialog on top, by label, and presses one of its buttons. */
export async function submit(page, values, button) {
  for (const [label, value] of Object.entries(values)) await field(dialog(page), label).fill(value);
  await press(dialog(page), button);
}

/** Opens a dialog by one button, and has it accepted by another. */
export async function complete(page, opener, values, button) {
  await press(page, opener);
  await submit(page, values, button);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Waits for a message beside the field, which must have the focus. */
export async function seeFault(page, label, text) {
  const input = field(dialog(page), label);
  await see(input.locator("..").getByRole("alert"), text);
  await input.and(page.locator("[aria-invalid=true]:focus")).waitFor();
}

export async function visit(page, name) {
  await page.getByRole("navigation", { name: "Main" }).getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).waitFor();
  await page.locator("[aria-busy]").waitFor({ state: "detached" });
}
