// Drives the Firecrawl CLI through the gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

const url = "https://example.com";

function run(...args) {
  console.log(args.join(" "));
  return execFileSync("firecrawl", args, { encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] });
}

const json = (...args) => JSON.parse(run(...args));

assert.match(run("scrape", url), /example\.com/);
assert.equal(json("credit-usage", "--json").data.remainingCredits, 499);
assert.match(run("--status"), /499/);
assert.equal(run("map", url).trim().split("\n").length, 25);
assert.equal(json("search", "example", "--json").data.web.length, 10);
assert.equal(json("parse", "report.pdf", "--json").metadata.numPages, 4);
assert.match(run("developer", "example"), /Result 1/);
assert.match(run("research", "search-papers", "example"), /made-up paper/);

assert.equal(json("crawl", url, "--wait", "--poll-interval", "1").data.length, 25);
assert.match(run("agent", "find the title", "--wait", "--poll-interval", "1", "--json"), /"completed"/);
const slow = json("crawl", url, "--limit", "25", "--delay", "2").data.jobId;
assert.match(run("crawl", slow, "--cancel"), /cancelled/);

assert.match(json("scrape", `${url}/download?pages=200`, "--json").warning, /maxPages/);
assert.throws(() => run("crawl", url, "--limit", "5000"), { stderr: /Budget exceeded.*of 500 left/ });
