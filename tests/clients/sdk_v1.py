"""Drives firecrawl-py 2, which speaks v1, on a key with an allowance."""

import asyncio
import os

from requests import HTTPError

from firecrawl import AsyncFirecrawlApp, FirecrawlApp

URL = "https://example.com"
settings = {"api_url": os.environ["FIRECRAWL_API_URL"], "api_key": os.environ["FIRECRAWL_API_KEY"]}
client = FirecrawlApp(**settings)

assert "example.com" in client.scrape_url(URL).markdown
assert "example.com" in asyncio.run(AsyncFirecrawlApp(**settings).scrape_url(URL)).markdown
assert len(client.map_url(URL).links) == 25
assert len(client.search("example").data) == 5
print("calls")

crawl = client.crawl_url(URL)
assert (crawl.status, len(crawl.data)) == ("completed", 25)
assert len(client.batch_scrape_urls([URL, f"{URL}/a"]).data) == 2
assert client.extract([URL], prompt="the title").success
print("jobs")

slow = client.async_crawl_url(URL, limit=25, delay=2)
assert client.cancel_crawl(slow.id)["status"] == "cancelled"
assert client.check_crawl_status(slow.id).status == "cancelled"

for watcher in [client.crawl_url_and_watch(URL, limit=2), client.batch_scrape_urls_and_watch([URL, f"{URL}/a"])]:
    asyncio.run(watcher.connect())
    assert (watcher.status, len(watcher.data)) == ("completed", 2)
print("watchers")

try:
    client.async_crawl_url(URL, limit=5000)
except HTTPError as error:
    assert "Budget exceeded" in str(error), error
else:
    raise AssertionError("a crawl past the budget was accepted")
