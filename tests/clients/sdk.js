// Drives the JavaScript SDK through the gateway.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Firecrawl } from "firecrawl";

const url = "https://example.com";
const client = new Firecrawl({ apiUrl: process.env.FIRECRAWL_API_URL, apiKey: process.env.FIRECRAWL_API_KEY });

function watch(id, kind) {
  const watcher = client.watcher(id, { kind });
  let documents = 0;
  watcher.on("document", () => documents++);
  return new Promise((resolve, reject) => {
    watcher.on("done", ({ status, data }) => resolve({ status, documents, atEnd: data.length }));
    watcher.on("error", ({ error }) => {
      watcher.close();
      reject(new Error(error));
    });
    watcher.start();
  });
}

assert.match((await client.scrape(url)).markdown, /example\.com/);
const usage = await client.getCreditUsage();
assert.deepEqual([usage.remainingCredits, usage.planCredits], [499, 500]);
assert.equal((await client.getTokenUsage()).remainingTokens, 499 * 15);
assert.equal((await client.getCreditUsageHistorical(true)).periods[0].creditsUsed, 1);
assert.equal((await client.getTokenUsageHistorical()).periods[0].tokensUsed, 15);
assert.equal((await client.map(url)).links.length, 25);
assert.equal((await client.search("example")).web.length, 10);
const parsed = await client.parse({ data: readFileSync("report.pdf"), filename: "report.pdf" });
assert.equal(parsed.metadata.numPages, 4);
console.log("calls");

const crawl = await client.crawl(url);
assert.equal(new Set(crawl.data.map((page) => page.metadata.url)).size, 25);
assert.equal((await client.batchScrape([url, `${url}/a`])).data.length, 2);
assert.equal((await client.agent({ prompt: "find the title" })).creditsUsed, 17);
const [agent] = (await client.listAgents()).agents;
assert.deepEqual([agent.status, agent.settings.hidden], ["completed", false]);
assert.deepEqual((await client.listBrowsers()).sessions, []);
console.log("jobs");

const slow = await client.startCrawl(url, { limit: 25, delay: 2 });
assert.deepEqual(
  (await client.getActiveCrawls()).crawls.map(({ id }) => id),
  [slow.id],
);
assert.equal((await client.getQueueStatus()).jobsInQueue, 1);
assert.equal((await client.getConcurrency()).concurrency, 1);
const cancelled = watch(slow.id, "crawl");
assert.equal(await client.cancelCrawl(slow.id), true);
assert.equal((await cancelled).status, "cancelled");

const watched = await client.startCrawl(url, { limit: 3, delay: 1 });
assert.deepEqual(await watch(watched.id, "crawl"), { status: "completed", documents: 3, atEnd: 3 });
const batch = await client.startBatchScrape([url, `${url}/a`]);
assert.deepEqual(await watch(batch.id, "batch"), { status: "completed", documents: 2, atEnd: 2 });
await assert.rejects(watch(crypto.randomUUID(), "crawl"), /Job not found/);
console.log("watchers");

assert.match((await client.scrape(`${url}/download?pages=200`)).warning, /maxPages/);
await assert.rejects(client.startCrawl(url, { limit: 5000 }), { status: 402, message: /Budget exceeded.*of 500 left/ });
