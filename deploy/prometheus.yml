# For compose.yaml.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [firegate.rules.yml]
scrape_configs:
  - job_name: firegate
    authorization: {credentials_file: /run/secrets/metrics-token}
    static_configs: [{targets: ["firegate:2465"]}]
