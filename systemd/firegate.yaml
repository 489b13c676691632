# The service's settings, for /etc/firegate/firegate.yaml. docs/configuration.md lists them all.
database: /var/lib/firegate/gateway.sqlite

proxy:
  listen: 127.0.0.1:8787

admin:
  listen: 127.0.0.1:2465
  token_file: ${CREDENTIALS_DIRECTORY}/admin-token
  metrics_token_file: ${CREDENTIALS_DIRECTORY}/metrics-token

accounts:
  - id: main
    credentials:
      - id: main-primary
        api_key_file: ${CREDENTIALS_DIRECTORY}/firecrawl-key
