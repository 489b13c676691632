-- One schema for both databases, in SQLite's words. For PostgreSQL, src/ledger/db/postgres.rs widens INTEGER, makes
-- each INTEGER PRIMARY KEY an identity and drops AUTOINCREMENT and WITHOUT ROWID.
-- Times are milliseconds since the Unix epoch; days are yyyymmdd; a `document` is JSON.

-- Keys, groups and accounts, as the operator set them.
CREATE TABLE scopes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    public_id TEXT NOT NULL,
    name TEXT NOT NULL,
    parent_id INTEGER,
    root_id INTEGER, -- of a child key
    group_id INTEGER, -- of a top-level key
    retired_at INTEGER,
    ends_at INTEGER, -- when it expires or was retired, whichever is first
    document TEXT NOT NULL
);
CREATE UNIQUE INDEX scopes_by_public_id ON scopes (kind, public_id);
CREATE UNIQUE INDEX scopes_by_name ON scopes (kind, name) WHERE retired_at IS NULL AND parent_id IS NULL;
CREATE INDEX scopes_by_parent ON scopes (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX scopes_by_root ON scopes (root_id, ends_at) WHERE root_id IS NOT NULL;
CREATE INDEX scopes_by_group ON scopes (group_id) WHERE group_id IS NOT NULL AND retired_at IS NULL;

-- Each scope's balances and load. Every call rewrites these rows, so they are kept apart and small.
CREATE TABLE states (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);

-- The SHA-256 of every token that a key has had. The key's document says which still work.
CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    key_id INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX tokens_by_key ON tokens (key_id);

-- Open holds only. One is deleted in the transaction that writes its entry.
CREATE TABLE holds (
    id INTEGER PRIMARY KEY,
    process_id INTEGER,
    document TEXT NOT NULL
);

-- What happened, appended and never edited.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    day INTEGER NOT NULL, -- whose windows the charge counts in
    outcome TEXT NOT NULL,
    key_id INTEGER,
    group_id INTEGER,
    account_id INTEGER,
    credential INTEGER,
    endpoint TEXT,
    host TEXT,
    tag TEXT,
    hold_id INTEGER,
    hold INTEGER NOT NULL,
    charge INTEGER NOT NULL, -- below zero only in a correction
    saved INTEGER NOT NULL,
    calls INTEGER NOT NULL, -- one row stands for a run of like refusals
    status INTEGER,
    code TEXT,
    latency_ms INTEGER,
    request_id TEXT,
    upstream_id TEXT,
    note TEXT
);
CREATE INDEX entries_by_upstream_id ON entries (upstream_id) WHERE upstream_id IS NOT NULL;
CREATE INDEX entries_in_question ON entries (hold_id) WHERE outcome IN ('assumed', 'correction');

-- Assumed charges that later evidence may lower, by the id of their hold.
CREATE TABLE doubts (
    id INTEGER PRIMARY KEY,
    account_id INTEGER NOT NULL,
    at INTEGER NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX doubts_by_account ON doubts (account_id, at);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    upstream_id TEXT NOT NULL,
    thread_id TEXT,
    key_id INTEGER NOT NULL,
    account_id INTEGER NOT NULL,
    endpoint TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    ended_at INTEGER,
    document TEXT NOT NULL
);
CREATE INDEX jobs_by_upstream_id ON jobs (upstream_id);
CREATE INDEX jobs_by_thread ON jobs (thread_id) WHERE thread_id IS NOT NULL;
CREATE INDEX jobs_by_key ON jobs (key_id, created_at);
CREATE INDEX jobs_by_age ON jobs (created_at);
CREATE INDEX open_jobs ON jobs (key_id) WHERE ended_at IS NULL;

-- Idempotency keys, as a digest with the virtual key and the endpoint.
CREATE TABLE replays (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    document TEXT NOT NULL
);

CREATE TABLE processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    seen_at INTEGER NOT NULL
);

-- Background work. A process claims a task by moving its time forward, so a dead one's falls due again.
CREATE TABLE tasks (
    kind TEXT NOT NULL,
    subject INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    PRIMARY KEY (kind, subject)
) WITHOUT ROWID;
CREATE INDEX tasks_by_time ON tasks (kind, due_at);

-- The id is a digest of the cause, so that each cause is stored once.
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    document TEXT NOT NULL,
    delivery TEXT
);
CREATE INDEX alerts_by_time ON alerts (at);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    actor_ip TEXT,
    request_id TEXT,
    details TEXT NOT NULL
);

-- The administrator's password hash and sealed secrets: one row, whose lock guards the three tables below.
CREATE TABLE sign_in (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);

-- Dashboard sign-ins, by the SHA-256 of their cookie.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    document TEXT NOT NULL
) WITHOUT ROWID;

-- The last minute's tries at a password or a code.
CREATE TABLE attempts (
    subject TEXT NOT NULL,
    at INTEGER NOT NULL
);
CREATE INDEX attempts_by_subject ON attempts (subject);

-- The addresses that may reach the admin listener. While it is empty, all may.
CREATE TABLE allowlist (
    network TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;

-- One period's totals, for a key with its descendants or, as owner 0, for the whole gateway.
CREATE TABLE rollups (
    grain TEXT NOT NULL,
    period INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (grain, period, owner)
);

-- A Bloom filter of each run of entries, by which a search of the log skips it.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    bits TEXT NOT NULL
);

-- The last entry that each share of the rollups includes.
CREATE TABLE folds (
    id INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL
);

-- The balances that pruned entries added up to, by scope or, as 0, for the whole gateway.
CREATE TABLE carried (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);
