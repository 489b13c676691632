# A whole Prometheus configuration. To add firegate to your own, copy the job and the rule file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - firegate.rules.yml

scrape_configs:
  # The rules and the dashboard find the gateway by this name.
  - job_name: firegate
    authorization:
      # The value of admin.metrics_token, in a file beside this one.
      credentials_file: firegate-metrics-token
    static_configs:
      # The admin listener of each replica.
      - targets: ["127.0.0.1:2465"]
