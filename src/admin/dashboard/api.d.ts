// The fields of the admin API's replies that the dashboard reads. `/openapi.json` has them all.
declare namespace Api {
  type Time = string;
  type WindowName = "daily" | "monthly" | "lifetime";
  type Line = { item: string; credits: number };

  interface Session {
    authenticated: boolean;
    passwordRequired: boolean;
    totpRequiredOnLogin: boolean;
    totpConfigured: boolean;
    bootstrapRequired: boolean;
    authMode: "standard" | "trusted_header" | "disabled";
    passwordSessionActive: boolean;
  }

  interface Runtime {
    refresh_scheduler_enabled: boolean;
    database_url_masked: string;
    encryption_key_file: string;
    proxy_listen: string;
    proxy_tls: boolean;
    proxy_public_url: string | null;
    upstream_url: string;
    timezone: string | null;
  }

  interface Window {
    limit: number | null;
    spent: number;
    held: number;
    remaining: number | null;
    resets_at: Time | null;
  }

  interface Budgeted extends Record<WindowName, Window>, Record<`${WindowName}_credits`, number | null> {
    id: string;
    name: string;
    raise: { window: WindowName; credits: number; until: Time } | null;
    calls: number;
    jobs: number;
  }

  interface Group extends Budgeted {
    members: number;
    share_cache: boolean;
  }

  interface Key extends Budgeted {
    status: "active" | "frozen" | "expired" | "revoked";
    parent: string | null;
    group: string | null;
    allow: string[];
    accounts: string[];
    max_concurrency: number | null;
    rpm: number | null;
    allowance: number | null;
    strict: boolean;
    cache: boolean;
    can_delegate: boolean;
    breaker: Record<"burst_credits" | "max_repeats" | "window_seconds", number | null> | null;
    frozen: { at: Time; reason: string } | null;
    expires_at: Time | null;
    grace_until: Time | null;
    created_at: Time;
  }

  type KeyList = { keys: Key[]; total: number };
  type CreatedKey = { id: string; name: string; key: string };
  type Credential = { id: string; name: string | null; status: string };

  interface Account extends Record<WindowName, Window> {
    id: string;
    team_label: string;
    plan_type: string;
    status: string;
    source: "file" | "stored";
    credentials: Credential[];
    monthly_budget_credits: number | null;
    rpm_limit: number | null;
    max_concurrency: number | null;
    effective_max_concurrency: number | null;
    remaining_credits_live: number | null;
    plan_credits_live: number | null;
    available: number | null;
    held: number;
    calls: number;
    jobs: number;
    drift: number;
    score: number;
    cooldown_until: Time | null;
    period_end: Time | null;
    refreshed_at: Time | null;
    refresh_error: string | null;
    skipped: { reason: string; text: string; until: Time | null } | null;
  }

  interface CredentialTest {
    outcome: "accepted" | "rejected" | "unsupported" | "unreachable";
    message: string;
    remaining_credits_live: number | null;
    plan_type: string | null;
    max_concurrency: number | null;
  }

  interface Job {
    id: number;
    upstream_job_id: string;
    endpoint: string;
    status: string;
    open: boolean;
    stuck: boolean;
    cancel_reason: string | null;
    key_id: string | null;
    key_name: string | null;
    account_id: string | null;
    host: string | null;
    completed: number | null;
    total: number | null;
    held: number;
    credits_used: number | null;
    credits_used_final: number | null;
    created_at: Time;
  }

  interface Entry {
    id: number;
    created_at: Time;
    request_id: string | null;
    key: string | null;
    key_id: string | null;
    group: string | null;
    account: string | null;
    endpoint: string | null;
    host: string | null;
    tag: string | null;
    outcome: string;
    hold: number;
    charge: number;
    calls: number;
    http_status: number | null;
    code: string | null;
    latency_ms: number | null;
    reason: string | null;
  }

  type Log = { logs: Entry[]; next_cursor: string | null };

  interface EntryDetail extends Entry {
    parts: Line[];
    explanation: string;
    corrections: Entry[];
    total: number;
    correctable: boolean;
  }

  interface Quote {
    allowed: boolean;
    max_credits: number | null;
    breakdown: Line[];
    forwarded_body: unknown;
    error: string | null;
  }

  type Figures = Record<"credits" | "calls" | "refused" | "failed" | "saved" | "assumed_credits", number>;
  type Part = Figures & { id: string | null; name: string };
  type Series = Part & { points: number[] };
  type Chargeback = { by: string; from: string; to: string; total: Figures; rows: Part[] };

  interface Spending {
    range: string;
    total: Figures;
    buckets: (Figures & { starts_at: Time })[];
    by_key: Series[];
    by_account: Series[];
    by_endpoint: Series[];
    top_hosts: Part[];
    refusals: Part[];
    burn_rate: number;
    credits_left: number | null;
    runs_out_at: Time | null;
  }

  interface Overview extends Spending {
    total_accounts: number;
    active_accounts: number;
    total_budget_credits: number;
    credits_held: number;
    active_jobs: number;
    recent_requests: { total: number };
    attention: {
      alerts: Alert[];
      frozen_keys: Key[];
      stuck_jobs: Job[];
      skipped_accounts: Account[];
      failed_refreshes: Account[];
    };
  }

  type KeyReport = Spending & { key: Key };

  interface Alert {
    at: Time;
    kind: string;
    subject_kind: string;
    subject_id: string;
    subject_name: string;
    text: string;
    delivery: string | null;
  }

  type Audit = { id: number; timestamp: Time; action: string; actor: string; actorIp: string | null; details: object };
  type Allowlist = { entries: { ipAddress: string; createdAt: Time }[]; clientIp: string | null };
}
