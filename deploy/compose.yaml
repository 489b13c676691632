# firegate with Prometheus and Grafana. docs/containers.md says how to make the files in secrets/.
name: firegate

services:
  firegate:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: firegate
    environment:
      FIRECRAWL_UPSTREAM_API_KEY_FILE: /run/secrets/firecrawl-key
      FIREGATE_ADMIN_TOKEN_FILE: /run/secrets/admin-token
      FIREGATE_ADMIN_METRICS_TOKEN_FILE: /run/secrets/metrics-token
    secrets: [firecrawl-key, admin-token, metrics-token]
    ports: ["127.0.0.1:8787:8787", "127.0.0.1:2465:2465"]
    volumes: ["ledger:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Above shutdown.drain_timeout_ms. An idle gateway stops at once.
    stop_grace_period: 370s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [metrics-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../conf/prometheus/firegate.rules.yml:/etc/prometheus/firegate.rules.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/firegate.json
    secrets: [grafana-password]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/firegate.json:/etc/grafana/dashboards/firegate.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  firecrawl-key: {file: secrets/firecrawl-key}
  admin-token: {file: secrets/admin-token}
  metrics-token: {file: secrets/metrics-token}
  grafana-password: {file: secrets/grafana-password}

volumes:
  ledger:
  prometheus:
  grafana:
