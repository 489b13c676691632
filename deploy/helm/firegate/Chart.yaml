apiVersion: v2
name: firegate
description: A Firecrawl gateway that gives each agent a hard credit budget and pools your accounts
type: application
version: 0.1.0
appVersion: 0.1.0
