# An example for `firegate serve --config firegate.yaml`. Every setting is optional, and
# docs/configuration.md lists them all. `firegate check` names any fault with its line.
# Relative paths start from this file's folder.

# Agents call the proxy with their virtual keys.
proxy:
  listen: 127.0.0.1:8787
  # public_url: https://gateway.example.com
  # tls:
  #   cert_file: tls/cert.pem
  #   key_file: tls/key.pem
  # For clients that send no key. Anyone at these addresses spends the named key's budget.
  # keyless:
  #   key: legacy
  #   from: [10.0.0.0/8]

# The dashboard, the admin API and /metrics.
admin:
  listen: 127.0.0.1:2465
  # token_file: ${CREDENTIALS_DIRECTORY}/admin-token
  # metrics_token_file: ${CREDENTIALS_DIRECTORY}/metrics-token

# A SQLite file, or a postgres:// URL. Back up encryption.key, which is made beside the file, with it.
database: ./data/gateway.sqlite

# Daily and monthly budgets start afresh at midnight here.
timezone: UTC

upstream:
  # url: http://127.0.0.1:3002  # a self-hosted Firecrawl

# Reloaded on SIGHUP. For one account, FIRECRAWL_UPSTREAM_API_KEY is enough.
accounts:
  - id: team-a
    monthly_budget_credits: 100000  # each limit is optional
    rpm_limit: 500
    max_concurrency: 50
    credentials:
      - id: team-a-primary
        api_key_env: TEAM_A_KEY  # or api_key_file, or api_key

alerts:
  thresholds: [80, 100]
  # webhooks:
  #   - url: https://alerts.example.com/firegate
  #     secret_env: ALERT_SECRET

log:
  level: info
  format: text  # or json
