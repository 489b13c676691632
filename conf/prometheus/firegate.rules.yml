# Every replica reports the same ledger, so gauges are combined with max or min, and counters with sum.
groups:
  - name: firegate
    rules:
      - alert: FiregateDown
        expr: >-
          up{job="firegate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape firegate at {{ $labels.instance }}."

      - alert: FiregateLedgerFailing
        expr: >-
          firegate_ledger_up == 0 or increase(firegate_commit_failures_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "firegate at {{ $labels.instance }} cannot use its ledger, so it refuses billed calls."

      - alert: FiregateNoAccount
        expr: >-
          sum(increase(firegate_refusals_total{code="no_account"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Calls are being refused because no account can carry them."

      - alert: FiregateUpstreamFailing
        expr: >-
          sum(rate(firegate_refusals_total{code=~"upstream_.+"}[5m]))
          / sum(rate(firegate_requests_total{route!~"/healthz|/readyz"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Firecrawl is unreachable or silent for {{ $value | humanizePercentage }} of requests."

      - alert: FiregateOverrun
        expr: >-
          sum(increase(firegate_overruns_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Firecrawl billed a call past its hold. Check the prices and the accounts' surcharges."

      - alert: FiregateAssumedCharges
        expr: >-
          sum(increase(firegate_assumed_charges_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Many calls were charged their whole hold because their cost is unknown."

      - alert: FiregateSlowLedger
        expr: >-
          histogram_quantile(0.99, sum by (instance, le) (rate(firegate_commit_latency_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ledger commits at {{ $labels.instance }} are slow, and every billed call waits for two."

      - alert: FiregateKeyNearlySpent
        expr: >-
          max by (key, window) (firegate_key_credits_spent / (firegate_key_credits_limit > 0)) >= 0.9
        labels: {severity: info}
        annotations:
          summary: "The key {{ $labels.key }} has spent {{ $value | humanizePercentage }} of its {{ $labels.window }} budget."

      - alert: FiregateGroupNearlySpent
        expr: >-
          max by (group, window) (firegate_group_credits_spent / (firegate_group_credits_limit > 0)) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} has spent {{ $value | humanizePercentage }} of its {{ $labels.window }} budget."

      - alert: FiregateKeyFrozen
        expr: >-
          max by (key) (firegate_key_frozen) > 0
        labels: {severity: warning}
        annotations:
          summary: "The key {{ $labels.key }}, or one of its children, is frozen."

      - alert: FiregateAccountLow
        expr: >-
          min by (account) (firegate_account_credits_remaining / (firegate_account_credits_plan > 0)) < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The account {{ $labels.account }} has {{ $value | humanizePercentage }} of its plan's credits left."

      - alert: FiregateAccountOut
        expr: >-
          max by (account, status) (firegate_account_status{status=~"credit_exhausted|invalid"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The account {{ $labels.account }} is out of service: {{ $labels.status }}."

      - alert: FiregateDrift
        expr: >-
          max by (account) (firegate_account_credits_drift) - max by (account) (firegate_account_credits_drift offset 1h) > 0
        labels: {severity: warning}
        annotations:
          summary: "Firecrawl took {{ $value }} more credits from {{ $labels.account }} than the ledger booked."

      - alert: FiregateJobsStuck
        expr: >-
          max by (endpoint) (firegate_jobs_stuck) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stuck {{ $labels.endpoint }} jobs are holding credits. See `firegate job list --open`."
