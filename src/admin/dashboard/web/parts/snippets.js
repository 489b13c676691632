// A new token, shown once, with a first call for each client.

import { runtime } from "../lib/api.js";
import { button, openDialog } from "../lib/dialog.js";
import { div, h, patch } from "../lib/dom.js";
import { copyable, notice, segmented } from "../lib/widgets.js";

/** Where agents reach the proxy. One that listens everywhere is taken to be on this page's host. */
export async function proxyUrl() {
  const { proxy_public_url, proxy_listen, proxy_tls } = await runtime();
  const address = proxy_listen.replace(/^(0\.0\.0\.0|\[::\])/, location.hostname);
  return proxy_public_url?.replace(/\/$/, "") ?? `${proxy_tls ? "https" : "http"}://${address}`;
}

/** @type {(url: string, token: string) => Record<string, string>} */
function snippets(url, token) {
  const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", `'\\''`)}'`;
  const [address, key] = [JSON.stringify(url), JSON.stringify(token)];
  const env = { FIRECRAWL_API_URL: url, FIRECRAWL_API_KEY: token };
  return {
    curl: `curl ${quoted(`${url}/v2/scrape`)} \\
  -H 'Authorization: Bearer ${token}' \\
  -H 'Content-Type: application/json' \\
  -d '{"url": "https://example.com"}'`,
    Python: `from firecrawl import Firecrawl

firecrawl = Firecrawl(
    api_url=${address},
    api_key=${key},
)
print(firecrawl.scrape("https://example.com").markdown)`,
    JavaScript: `import { Firecrawl } from "firecrawl";

const firecrawl = new Firecrawl({
  apiUrl: ${address},
  apiKey: ${key},
});
console.log((await firecrawl.scrape("https://example.com")).markdown);`,
    LangChain: `from langchain_firecrawl import FirecrawlScrape

tool = FirecrawlScrape(
    api_url=${address},
    api_key=${key},
)
print(tool.invoke({"url": "https://example.com"}))`,
    CLI: `export FIRECRAWL_API_URL=${quoted(url)}
export FIRECRAWL_API_KEY=${token}
npx firecrawl-cli scrape https://example.com`,
    MCP: JSON.stringify({ mcpServers: { firecrawl: { command: "npx", args: ["-y", "firecrawl-mcp"], env } } }, null, 2),
    "Go, Java": `# Both clients read these.
export FIRECRAWL_API_URL=${quoted(url)}
export FIRECRAWL_API_KEY=${token}`,
    Rust: `let firecrawl = firecrawl::Client::new_selfhosted(
    ${address},
    Some(${key}),
)?;`,
  };
}

/** @type {(url: string, token: string) => HTMLElement} */
export function firstCall(url, token) {
  const all = snippets(url, token);
  const [tabs, code] = [div("tabs"), div("snippet")];
  /** @param {string} client */
  function choose(client) {
    patch(
      tabs,
      segmented(
        "Client",
        Object.keys(all).map((name) => [name, name]),
        client,
        choose,
      ),
    );
    code.replaceChildren(copyable(all[client], "Snippet"));
  }
  choose("curl");
  return div("stack tight", tabs, code);
}

/** @type {(created: Api.CreatedKey, url: string) => void} */
export function showToken({ name, key }, url) {
  openDialog(`The key for ${name}`, (close) => [
    notice("warn", "Copy it now. Only its hash is kept, so it can't be shown again."),
    copyable(key, "Token"),
    h("h3", {}, "Make a first call"),
    firstCall(url, key),
    div("buttons end", button("I have copied it", close, "primary")),
  ]);
}
