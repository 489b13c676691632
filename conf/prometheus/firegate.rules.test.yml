# promtool test rules firegate.rules.test.yml
rule_files: [firegate.rules.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="firegate",instance="a"}', values: 0x9}
      - {series: 'up{job="firegate",instance="blip"}', values: 1x4 0 1}
      - {series: 'up{job="other",instance="c"}', values: 0x9}
    alert_rule_test:
      - alertname: FiregateDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: firegate, instance: a, severity: critical}
            exp_annotations: {summary: "Prometheus cannot scrape firegate at a."}

  - interval: 1m
    input_series:
      - {series: 'firegate_ledger_up{instance="a"}', values: 0x9}
      - {series: 'firegate_commit_failures_total{instance="b"}', values: 0+1x9}
      - {series: 'firegate_commit_failures_total{instance="once"}', values: 0x6 1x3}
    alert_rule_test:
      - alertname: FiregateLedgerFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "firegate at a cannot use its ledger, so it refuses billed calls."}
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: "firegate at b cannot use its ledger, so it refuses billed calls."}

  - interval: 1m
    input_series:
      - {series: 'firegate_refusals_total{code="no_account"}', values: 0x7 1x2}
      - {series: 'firegate_refusals_total{code="budget_exceeded"}', values: 0+9x9}
    alert_rule_test:
      - {alertname: FiregateNoAccount, eval_time: 3m, exp_alerts: []}
      - alertname: FiregateNoAccount
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Calls are being refused because no account can carry them."}

  - interval: 1m
    input_series:
      - {series: 'firegate_refusals_total{code="upstream_no_answer"}', values: 0+1x9}
      - {series: 'firegate_requests_total{route="/v2/scrape"}', values: 0+10x9}
      - {series: 'firegate_requests_total{route="/healthz"}', values: 0+100x9}
    alert_rule_test:
      - {alertname: FiregateUpstreamFailing, eval_time: 3m, exp_alerts: []}
      - alertname: FiregateUpstreamFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Firecrawl is unreachable or silent for 10% of requests."}

  - interval: 1m
    input_series:
      - {series: 'firegate_overruns_total', values: 0x7 1x2}
    alert_rule_test:
      - {alertname: FiregateOverrun, eval_time: 3m, exp_alerts: []}
      - alertname: FiregateOverrun
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Firecrawl billed a call past its hold. Check the prices and the accounts' surcharges."}

  - interval: 1m
    input_series:
      - {series: 'firegate_assumed_charges_total', values: 0+2x9}
    alert_rule_test:
      - {alertname: FiregateAssumedCharges, eval_time: 3m, exp_alerts: []}
      - alertname: FiregateAssumedCharges
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Many calls were charged their whole hold because their cost is unknown."}

  - interval: 1m
    input_series:
      - {series: 'firegate_commit_latency_seconds_bucket{instance="a",le="0.1"}', values: 0x15}
      - {series: 'firegate_commit_latency_seconds_bucket{instance="a",le="1"}', values: 0+9x15}
      - {series: 'firegate_commit_latency_seconds_bucket{instance="a",le="+Inf"}', values: 0+9x15}
      - {series: 'firegate_commit_latency_seconds_bucket{instance="quick",le="0.1"}', values: 0+9x15}
      - {series: 'firegate_commit_latency_seconds_bucket{instance="quick",le="+Inf"}', values: 0+9x15}
    alert_rule_test:
      - alertname: FiregateSlowLedger
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Ledger commits at a are slow, and every billed call waits for two."}

  - interval: 1m
    input_series:
      - {series: 'firegate_key_credits_spent{key="a",window="daily",instance="1"}', values: 45x1}
      - {series: 'firegate_key_credits_limit{key="a",window="daily",instance="1"}', values: 50x1}
      - {series: 'firegate_key_credits_spent{key="a",window="daily",instance="2"}', values: 45x1}
      - {series: 'firegate_key_credits_limit{key="a",window="daily",instance="2"}', values: 50x1}
      - {series: 'firegate_key_credits_spent{key="below",window="daily",instance="1"}', values: 44x1}
      - {series: 'firegate_key_credits_limit{key="below",window="daily",instance="1"}', values: 50x1}
      - {series: 'firegate_key_credits_spent{key="stopped",window="daily",instance="1"}', values: 5x1}
      - {series: 'firegate_key_credits_limit{key="stopped",window="daily",instance="1"}', values: 0x1}
    alert_rule_test:
      - alertname: FiregateKeyNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {key: a, window: daily, severity: info}
            exp_annotations: {summary: "The key a has spent 90% of its daily budget."}

  - interval: 1m
    input_series:
      - {series: 'firegate_group_credits_spent{group="g",window="monthly"}', values: 0+20x5}
      - {series: 'firegate_group_credits_limit{group="g",window="monthly"}', values: 100x5}
    alert_rule_test:
      - {alertname: FiregateGroupNearlySpent, eval_time: 3m, exp_alerts: []}
      - alertname: FiregateGroupNearlySpent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {group: g, window: monthly, severity: warning}
            exp_annotations: {summary: "The group g has spent 100% of its monthly budget."}

  - interval: 1m
    input_series:
      - {series: 'firegate_key_frozen{key="a"}', values: 0 0 1}
      - {series: 'firegate_key_frozen{key="thawed"}', values: 0 1 0}
    alert_rule_test:
      - alertname: FiregateKeyFrozen
        eval_time: 2m
        exp_alerts:
          - exp_labels: {key: a, severity: warning}
            exp_annotations: {summary: "The key a, or one of its children, is frozen."}

  - interval: 1m
    input_series:
      - {series: 'firegate_account_credits_remaining{account="a"}', values: 50x6}
      - {series: 'firegate_account_credits_plan{account="a"}', values: 1000x6}
      - {series: 'firegate_account_credits_remaining{account="enough"}', values: 100x6}
      - {series: 'firegate_account_credits_plan{account="enough"}', values: 1000x6}
    alert_rule_test:
      - alertname: FiregateAccountLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {account: a, severity: warning}
            exp_annotations: {summary: "The account a has 5% of its plan's credits left."}

  - interval: 1m
    input_series:
      - {series: 'firegate_account_status{account="a",status="invalid"}', values: 1x6}
      - {series: 'firegate_account_status{account="b",status="invalid"}', values: 0x6}
      - {series: 'firegate_account_status{account="b",status="paused"}', values: 1x6}
    alert_rule_test:
      - alertname: FiregateAccountOut
        eval_time: 6m
        exp_alerts:
          - exp_labels: {account: a, status: invalid, severity: warning}
            exp_annotations: {summary: "The account a is out of service: invalid."}

  - interval: 1m
    input_series:
      - {series: 'firegate_account_credits_drift{account="a"}', values: 5x60 35x10}
      - {series: 'firegate_account_credits_drift{account="long-ago"}', values: 500x70}
    alert_rule_test:
      - alertname: FiregateDrift
        eval_time: 70m
        exp_alerts:
          - exp_labels: {account: a, severity: warning}
            exp_annotations: {summary: "Firecrawl took 30 more credits from a than the ledger booked."}

  - interval: 1m
    input_series:
      - {series: 'firegate_jobs_stuck{endpoint="crawl"}', values: 0 1x20}
      - {series: 'firegate_jobs_stuck{endpoint="agent"}', values: 0x15 1x5}
    alert_rule_test:
      - alertname: FiregateJobsStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {endpoint: crawl, severity: warning}
            exp_annotations: {summary: "Stuck crawl jobs are holding credits. See `firegate job list --open`."}
