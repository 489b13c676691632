// Drives the Firecrawl MCP server, reached as the settings file in the first argument says.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = "https://example.com";
const server = JSON.parse(readFileSync(process.argv[2], "utf8")).mcpServers.firecrawl;
const client = new Client({ name: "firegate-tests", version: "1" });
await client.connect(
  server.url
    ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
    : new StdioClientTransport({ ...server, env: { ...process.env, ...server.env } }),
);

/** What the agent reads. */
async function read(tool, input) {
  console.log(tool);
  const { content, isError } = await client.callTool({ name: `firecrawl_${tool}`, arguments: input });
  const text = content.map((part) => part.text).join("\n");
  if (isError) throw new Error(text);
  return text;
}

const json = async (tool, input) => JSON.parse(await read(tool, input));

assert.match(await read("scrape", { url }), /example\.com/);
assert.equal((await json("credit_usage", {})).remainingCredits, 499);
assert.equal((await json("credit_usage", { view: "historical", byApiKey: true })).periods[0].creditsUsed, 1);
assert.equal((await json("map", { url })).links.length, 25);
assert.equal((await json("search", { query: "example" })).data.web.length, 10);
assert.match(await read("developer_search", { query: "example" }), /Result 1/);
assert.match(await read("parse", { filePath: resolve("report.pdf") }), /"numPages": ?4/);

const crawl = await json("crawl", { url });
assert.equal(crawl.data.length, 25);
assert.equal((await json("check_crawl_status", { id: crawl.id })).status, "completed");
const { id } = await json("agent", { prompt: "find the title" });
while ((await json("agent_status", { id })).status !== "completed") await sleep(200);

assert.match(await read("scrape", { url: `${url}/download?pages=200` }), /maxPages/);
await assert.rejects(read("crawl", { url, limit: 5000 }), /Budget exceeded.*of 500 left/);
await client.close();
