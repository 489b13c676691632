"""Drives firecrawl-py through the gateway: `sdk.py sync`, `async` or `allowance`."""

import asyncio
import inspect
import os
import sys
import threading

from firecrawl.v2.utils.error_handler import PaymentRequiredError

from firecrawl import AsyncFirecrawl, Firecrawl

URL = "https://example.com"
MODE = sys.argv[1]
kind = AsyncFirecrawl if MODE == "async" else Firecrawl
client = kind(api_url=os.environ["FIRECRAWL_API_URL"], api_key=os.environ["FIRECRAWL_API_KEY"])


async def call(name, *args, **options):
    print(name)
    result = getattr(client if hasattr(client, name) else client.v2, name)(*args, **options)
    return await result if inspect.isawaitable(result) else result


async def watch(job_id, kind):
    """The job as its watcher last saw it."""
    watcher = client.watcher(job_id, kind=kind, poll_interval=30)
    if MODE == "async":
        return [snapshot async for snapshot in watcher][-1]
    snapshots, ended = [], threading.Event()
    watcher.add_listener(lambda job: (snapshots.append(job), job.status == "scraping" or ended.set()))
    watcher.start()
    assert ended.wait(50)
    return snapshots[-1]


async def default_calls():
    assert "example.com" in (await call("scrape", URL)).markdown
    usage = await call("get_credit_usage")
    assert (usage.remaining_credits, usage.plan_credits) == (499, 500)
    assert (await call("get_token_usage")).remaining_tokens == 499 * 15
    assert len((await call("map", URL)).links) == 25
    assert (await call("search", "example")).web[0].url
    crawl = await call("crawl", url=URL)
    assert (crawl.status, crawl.credits_used) == ("completed", 25)
    assert len({page.metadata.url for page in crawl.data}) == 25
    assert len((await call("batch_scrape", [URL, f"{URL}/a"])).data) == 2
    agent = await call("agent", prompt="find the title")
    assert (agent.status, agent.credits_used) == ("completed", 17)
    assert (await call("parse", "report.pdf")).metadata.num_pages == 4
    assert (await call("developer_search", "example")).results


async def running_jobs():
    slow = await call("start_crawl", URL, limit=25, delay=2)
    assert [crawl.id for crawl in (await call("active_crawls")).crawls] == [slow.id]
    assert (await call("get_queue_status")).jobs_in_queue == 1
    assert (await call("get_concurrency")).concurrency == 1
    assert await call("cancel_crawl", slow.id)
    assert (await call("get_crawl_status", slow.id)).status == "cancelled"
    assert (await call("active_crawls")).crawls == []
    assert (await call("get_crawl_errors", slow.id)).errors == []

    crawl = await watch((await call("start_crawl", URL, limit=3, delay=1)).id, "crawl")
    assert (crawl.status, len(crawl.data)) == ("completed", 3)
    batch = await watch((await call("start_batch_scrape", [URL, f"{URL}/a"])).id, "batch")
    assert (batch.status, len(batch.data)) == ("completed", 2)


async def views_and_limits():
    # The async client of this version fails on any list of agents, and has no usage history.
    if MODE == "sync":
        assert [agent.status for agent in (await call("list_agents")).agents] == ["completed"]
        assert client._v2_client.get_credit_usage_historical().periods[0].creditsUsed > 50
        assert client._v2_client.get_token_usage_historical().periods[0].tokensUsed > 50 * 15
    cut = await call("scrape", f"{URL}/download?pages=200")
    assert cut.metadata.num_pages < 200 and "maxPages" in cut.warning, cut.warning
    try:
        await call("start_crawl", URL, limit=5000)
    except PaymentRequiredError as error:
        assert "Budget exceeded" in str(error) and "of 500 left" in str(error), error
    else:
        raise AssertionError("a crawl past the budget was accepted")


async def on_an_allowance():
    browser = await call("browser")
    assert [session.id for session in (await call("list_browsers")).sessions] == [browser.id]
    assert (await call("browser_execute", browser.id, "echo ok")).stdout == "ok\n"
    assert (await call("delete_browser", browser.id)).credits_billed == 2
    assert (await call("list_browsers")).sessions == []
    scrape_id = (await call("scrape", URL)).metadata.scrape_id
    assert (await call("interact", scrape_id, code="await page.title()")).success
    assert (await call("interact", scrape_id, prompt="click the link")).success
    assert (await call("stop_interaction", scrape_id)).credits_billed == 7
    assert (await call("extract", [URL], prompt="the title")).status == "completed"


async def main():
    for part in [on_an_allowance] if MODE == "allowance" else [default_calls, running_jobs, views_and_limits]:
        await part()


asyncio.run(main())
