# What Firecrawl charges and which request fields firegate understands. This file is built into the binary.
# An override file names only what it changes: its numbers replace these, and its lists add to these.

# In credits, from 0 to 1,000,000.
prices:
  page: 1
  # Added to each page.
  json: 4                   # once for json, v1 extract and change tracking in json mode
  deterministic_json: 9
  question: 4               # once for question and query
  highlights: 4
  audio: 4
  video: 4
  lockdown: 4
  redact_pii: 4             # also added to each further PDF page
  prompt_injection_check: 4
  zero_data_retention: 1
  unblocked_domain: 4
  x_page: 29
  pdf_page: 1               # each page after the first
  # Firecrawl publishes no ceiling for this one: the whole price of a provider page that a search or crawl finds.
  provider_page: 30
  lockdown_miss: 1
  threat_scan: 2            # each URL scanned
  map: 1
  media_link: 1             # each link of a map on a media host
  ten_results: 2
  ten_private_results: 10   # a search with zero data retention
  research_url: 1           # each URL of llmstxt and deep research
  browser_minute: 2
  interact_minute: 7

# Formats with a flat price a page that this release doesn't know, as `name: credits`.
other_formats: {}

# How omitted limits are filled in. From 1 to 10,000.
filling:
  scrape_divisor: 8         # a scrape aims to hold an eighth of what is free
  divisor: 2                # every other call, half
  pdf_pages: 100
  document_pdf_pages: 10000 # a parse, or a scrape whose URL looks like a PDF
  crawl_limit: 10000
  crawl_limit_floor: 10
  crawl_concurrency_floor: 5
  agent_credits: 2500

# Whether a `parsers` list that firegate writes includes "image". Older servers reject it; newer ones skip image OCR
# without it.
image_parser: false

hosts:
  # Exactly these, with or without `www.`.
  x: [x.com, twitter.com, mobile.twitter.com]
  # These and their subdomains.
  provider: [linkedin.com, instagram.com, tiktok.com]
  # Where a map may bill per link. Firecrawl keeps its own list private.
  media: [youtube.com, youtu.be, tiktok.com, instagram.com, x.com, twitter.com, facebook.com, threads.net,
          threads.com, twitch.tv, vimeo.com, dailymotion.com, soundcloud.com]

# A field that is not listed might cost anything, so it is refused. Add one only if it can't raise the bill.
fields:
  everywhere: [origin, integration]
  # At the top level of scrape, parse and batch; under `scrapeOptions` in crawl and search.
  page: [formats, zeroDataRetention, threatProtection, timeout, waitFor, maxAge, storeInCache, proxy, actions, headers,
         includeTags, excludeTags, onlyMainContent, onlyCleanContent, mobile, location, skipTlsVerification,
         removeBase64Images, fastMode, blockAds, auditMetadata]
  page_v2: [parsers, lockdown, redactPII, checkPromptInjection, minAge, profile, domainTools, toolDetail]
  page_v1: [parsePDF, extract, jsonOptions, changeTrackingOptions, geolocation]
  scrape: [url]
  batch: [urls, appendToId, ignoreInvalidURLs, maxConcurrency, webhook]
  crawl: [url, limit, scrapeOptions, zeroDataRetention, maxConcurrency, delay, includePaths, excludePaths,
          regexOnFullURL, maxDiscoveryDepth, crawlEntireDomain, allowExternalLinks, allowSubdomains, ignoreRobotsTxt,
          robotsUserAgent, deduplicateSimilarURLs, ignoreQueryParameters, webhook]
  crawl_v2: [prompt, sitemap]
  crawl_v1: [maxDepth, ignoreSitemap, allowBackwardLinks]
  map: [url, limit, threatProtection, search, sitemap, ignoreSitemap, sitemapOnly, includeSubdomains,
        ignoreQueryParameters, ignoreCache, filterByPath, useIndex, timeout, location, headers, auditMetadata,
        includePaths, excludePaths, regexOnFullURL, maxDepth, maxDiscoveryDepth, crawlEntireDomain, allowBackwardLinks,
        allowExternalLinks, allowSubdomains, ignoreRobotsTxt, robotsUserAgent, deduplicateSimilarURLs, delay]
  search: [query, limit, scrapeOptions, threatProtection, tbs, filter, lang, country, location, timeout,
           ignoreInvalidURLs]
  search_v2: [sources, enterprise, categories, includeDomains, excludeDomains, safe, highlights, asyncScraping,
              domainTools, toolDetail]
  developer_search: [query, k, types, repos, sources, skills, passages, language, topic, license, min_stars, max_stars,
                     archived, fork]
  agent: [prompt, urls, schema, maxCredits, threatProtection, zeroDataRetention, model, strictConstrainToURLs, webhook,
          auditMetadata, effort, mode, location, threadId]
  # Inside an entry of `formats`, `parsers` and `sources`.
  format: [type, schema, prompt, checkPromptInjection, question, query, mode, modes, tag, fullPage, quality, viewport,
           selectors]
  parser: [type, maxPages, mode, pages, pageMarkdown, blocks, pageMarkers]
  source: [type, tbs, filter, lang, country, location]
  # Values that cost nothing.
  free_formats: [markdown, html, rawHtml, rawBase64, links, images, summary, branding, product, menu, screenshot,
                 screenshot@fullPage, attributes, changeTracking]
  free_parsers: [image]
  free_sources: [alexandria]
