-- A ledger as release 0.1.0 left it. Never edit it: every later release must open it whole.
BEGIN TRANSACTION;
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    document TEXT NOT NULL,
    delivery TEXT
);
CREATE TABLE allowlist (
    network TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE attempts (
    subject TEXT NOT NULL,
    at INTEGER NOT NULL
);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    actor_ip TEXT,
    request_id TEXT,
    details TEXT NOT NULL
);
INSERT INTO "audit" VALUES(1,1798889353604,'group_created','cli',NULL,NULL,'{"id":"grp_c328a30423ae94b4b653","name":"team","settings":{"name":"team","daily_credits":null,"monthly_credits":5000,"lifetime_credits":null,"share_cache":false}}');
INSERT INTO "audit" VALUES(2,1798889353617,'key_created','cli',NULL,NULL,'{"id":"vk_b770a82a2250dce7ddf1","name":"parent","parent":null,"settings":{"name":"parent","daily_credits":500,"monthly_credits":null,"lifetime_credits":null,"allow":["scrape","map","search","crawl","batch","agent","parse"],"max_concurrency":null,"rpm":100,"expires_at":null,"strict":false,"group":"team","can_delegate":true,"allowance":null,"accounts":[],"breaker":{"burst_credits":null,"max_repeats":null,"window_seconds":null},"cache":false}}');
INSERT INTO "audit" VALUES(3,1798889353648,'account_created','config',NULL,NULL,'{"id":"default","name":"default","settings":{"team_label":"default","plan_type":"unknown","monthly_budget_credits":null,"rpm_limit":null,"max_concurrency":null,"surcharges":{"zero_data_retention":false,"zero_data_retention_credits":null,"search_zero_data_retention":false,"threat_protection":false,"unblocked_domains":false,"lockdown":false,"per_page":0}},"credentials_changed":true}');
INSERT INTO "audit" VALUES(4,1798889355152,'key_created','vk_b770a82a2250dce7ddf1','127.0.0.1','01a2d629-378f-742a-b007-7f98c3b01818','{"id":"vk_3d3c19bc12e519730e58","name":"child","parent":"vk_b770a82a2250dce7ddf1","settings":{"name":"child","daily_credits":null,"monthly_credits":null,"lifetime_credits":2,"allow":["scrape","map","search","crawl","batch","agent","parse"],"max_concurrency":null,"rpm":null,"expires_at":"2027-01-03T11:29:15.152Z","strict":false,"group":null,"can_delegate":false,"allowance":null,"accounts":[],"breaker":null,"cache":false}}');
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    bits TEXT NOT NULL
);
INSERT INTO "blocks" VALUES(0,1798889355180,1798889355251,'0000000000000000000000000000000000000000000000000000000000000200000000000000000000000000004000000000000000000000000000000000200000000000000000000000000000000000000800000000000000000000000000@00000000000000000000000000000000000002P000000000000000000000000000000000000000000000000000000000P000000200000000000000000000000000000000000000000000000000000000000000000000000000200000000000000000000000000000000000000000000000000000000P00000000000000000000000000200000000000000000000000000000000000000000000100000000000000000000000000000000000000000000000000000000000000000000000000080000000000000000000000000000000000000000000000P00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000P00000000000000000000010000000000000000000000000000000000@00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000@00000000000000100000000000000000002000000000000000000800000000000000000000000000000000000000000000000000000000000000000000000000000000000000000@000000000000000000000000000000000000000000000000000000000000@0000000000000008000000000000000001000000000000000000000000000000000000000000000000020000000000000000000000000000000004000000000000000000000000000000000000000000000000000000000000800020000000000000000000000000000000000200000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000400000400000P0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000800000000000000000000000000000000000000000002000000000000000000000001000000000000000000000008000002000000000000000000000000000000000000000000000000000000000000000000000000000000000000800000000000000000P0000000000000000000000P00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000080000000000000000000000000020000000000000000008000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000P00000000080000000000000000000000000000000@0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000P0000000000000000000000000000020000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000004000000000000000000000000000000000000000000000000010000000000000100000000000000000000000000000000000000000000000000000000000000000000000000000000000000100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000200000800000000008000000000000000000000000000000000000000000000000000000000000000000000000000000800000000000000000000000000000000000000000000000000000000000000000000000000000000000000080008000004000000000010000000000000000000000000000000000000000000000000000000P000000040000000000000000000000000000');
CREATE TABLE carried (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);
CREATE TABLE doubts (
    id INTEGER PRIMARY KEY,
    account_id INTEGER NOT NULL,
    at INTEGER NOT NULL,
    document TEXT NOT NULL
);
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
INSERT INTO "entries" VALUES(1,1798889355180,20270102,'settled',4,1,3,-4536725700364905960,'scrape','example.com','nightly',1099511627776,1,1,0,1,200,NULL,2,'01a2d629-37a6-7bab-91ec-9c84893402f8','01a2d629-37ac-72e4-87bc-3611c00f31f1','1 1 page
');
INSERT INTO "entries" VALUES(2,1798889355200,20270102,'settled',4,1,3,-4536725700364905960,'scrape','example.com','nightly',1099511627777,1,1,0,1,200,NULL,1,'01a2d629-37bf-77f4-89bf-bb07fbc8a031','01a2d629-37c0-776d-a1d0-6798abf419af','1 1 page
');
INSERT INTO "entries" VALUES(3,1798889355246,20270102,'refused',4,NULL,NULL,NULL,'scrape','example.com','nightly',NULL,0,0,0,1,402,'budget_exceeded',NULL,'01a2d629-37d6-7f33-a320-e644006baed1',NULL,NULL);
INSERT INTO "entries" VALUES(4,1798889355251,20270102,'settled',2,1,3,-4536725700364905960,'map','example.com','nightly',1099511627779,1,1,0,1,200,NULL,1,'01a2d629-37f1-7f6f-9b88-7e86e179fda6','01a2d629-37f2-777c-a93c-92147c8d1e2a','1 map
');
CREATE TABLE firegate_format (version INTEGER NOT NULL);
INSERT INTO "firegate_format" VALUES(1);
CREATE TABLE folds (
    id INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL
);
INSERT INTO "folds" VALUES(0,4);
INSERT INTO "folds" VALUES(9,4);
INSERT INTO "folds" VALUES(10,4);
INSERT INTO "folds" VALUES(11,4);
INSERT INTO "folds" VALUES(12,4);
INSERT INTO "folds" VALUES(13,4);
INSERT INTO "folds" VALUES(14,4);
INSERT INTO "folds" VALUES(15,4);
INSERT INTO "folds" VALUES(16,4);
INSERT INTO "folds" VALUES(17,4);
INSERT INTO "folds" VALUES(18,4);
INSERT INTO "folds" VALUES(19,4);
INSERT INTO "folds" VALUES(20,4);
INSERT INTO "folds" VALUES(21,4);
INSERT INTO "folds" VALUES(22,4);
INSERT INTO "folds" VALUES(23,4);
INSERT INTO "folds" VALUES(24,4);
CREATE TABLE holds (
    id INTEGER PRIMARY KEY,
    process_id INTEGER,
    document TEXT NOT NULL
);
INSERT INTO "holds" VALUES(1099511627780,NULL,'{"id":1099511627780,"request_id":"01a2d629-43c5-712f-a906-e6968ec9eedb","key":{"id":2},"group":1,"account":3,"credential":-4536725700364905960,"endpoint":"crawl","host":"example.com","tag":"nightly","ceiling":234,"credits":234,"breakdown":"39 39 pages: limit 10 and Firecrawl''s possible overshoot\n195 PDFs of up to 6 pages\n","day":20270102,"at":1798889358277,"process":null,"job":1099511627780}');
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
INSERT INTO "jobs" VALUES(1099511627780,'01a2d629-43c7-707b-a84b-807aab09030b',NULL,2,3,'crawl','submitted',1798889358277,NULL,'{"id":1099511627780,"upstream_id":"01a2d629-43c7-707b-a84b-807aab09030b","thread_id":null,"endpoint":"crawl","version":"v2","key":{"id":2},"account":3,"credential":-4536725700364905960,"host":"example.com","created_at":1798889358277,"status":"submitted","holds":[1099511627780],"appended":[],"revision":0,"reserved":234,"billed":0,"seen":null,"completed":null,"total":null,"changed_at":1798889358279,"polled_at":null,"blank_since":null,"cancel":null,"close_at":null,"ended_at":null,"pages":39,"page_ceiling":6,"page_timeout":null,"filled_pdf_pages":6,"filled_limit":null,"skipped_sitemap":false,"imported":false,"counted":null,"shrunk_to":null,"doubted":[]}');
CREATE TABLE processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    seen_at INTEGER NOT NULL
);
CREATE TABLE replays (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    document TEXT NOT NULL
);
INSERT INTO "replays" VALUES(-7966079437774046470,1798889358277,'{"at":1798889358277,"hold":1099511627780,"job":1099511627780}');
CREATE TABLE rollups (
    grain TEXT NOT NULL,
    period INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (grain, period, owner)
);
INSERT INTO "rollups" VALUES('minute',29981489,0,'[[3,3,1],[[[2,[3,3,1]]],[[4,[2,2,1]]],[[1,[3,3]],[0,[0,0,1]]],[[0,[0,0,1]],[3,[3,3]]],[["map",[1,1]],["scrape",[2,2,1]]],[["example.com",[3,3,1]]],[["nightly",[3,3,1]]],[["budget_exceeded",[0,0,1]]]]]');
INSERT INTO "rollups" VALUES('hour',499691,0,'[[3,3,1],[[[2,[3,3,1]]],[[4,[2,2,1]]],[[0,[0,0,1]],[1,[3,3]]],[[0,[0,0,1]],[3,[3,3]]],[["scrape",[2,2,1]],["map",[1,1]]],[["example.com",[3,3,1]]],[["nightly",[3,3,1]]],[["budget_exceeded",[0,0,1]]]]]');
INSERT INTO "rollups" VALUES('day',20270102,0,'[[3,3,1],[[[2,[3,3,1]]],[[4,[2,2,1]]],[[1,[3,3]],[0,[0,0,1]]],[[0,[0,0,1]],[3,[3,3]]],[["scrape",[2,2,1]],["map",[1,1]]],[["example.com",[3,3,1]]],[["nightly",[3,3,1]]],[["budget_exceeded",[0,0,1]]]]]');
INSERT INTO "rollups" VALUES('month',202701,0,'[[3,3,1],[[[2,[3,3,1]]],[[4,[2,2,1]]],[[1,[3,3]],[0,[0,0,1]]],[[0,[0,0,1]],[3,[3,3]]],[["map",[1,1]],["scrape",[2,2,1]]],[["example.com",[3,3,1]]],[["nightly",[3,3,1]]],[["budget_exceeded",[0,0,1]]]]]');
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
INSERT INTO "scopes" VALUES(1,'group','grp_c328a30423ae94b4b653','team',NULL,NULL,NULL,NULL,9223372036854775807,'{"public_id":"grp_c328a30423ae94b4b653","name":"team","limits":{"daily":null,"monthly":5000,"lifetime":null},"raise":null,"created_at":1798889353604,"retired_at":null,"role":{"group":{"share_cache":false}}}');
INSERT INTO "scopes" VALUES(2,'key','vk_b770a82a2250dce7ddf1','parent',NULL,NULL,1,NULL,9223372036854775807,'{"public_id":"vk_b770a82a2250dce7ddf1","name":"parent","limits":{"daily":500,"monthly":null,"lifetime":null},"raise":null,"created_at":1798889353617,"retired_at":null,"role":{"key":{"token":"0acd4781df1a5350c38dac94ff2f0523fe26d624b460eadeea91fdda5f555fbc","grace":null,"allow":["scrape","map","search","crawl","batch","agent","parse"],"max_concurrency":null,"rpm":100,"expires_at":null,"strict":false,"allowance":null,"accounts":[],"group":1,"ancestors":[],"can_delegate":true,"breaker":{"burst_credits":null,"max_repeats":null,"window_seconds":null},"cache":false}}}');
INSERT INTO "scopes" VALUES(3,'account','default','default',NULL,NULL,NULL,NULL,9223372036854775807,'{"public_id":"default","name":"default","limits":{"daily":null,"monthly":null,"lifetime":null},"raise":null,"created_at":1798889353648,"retired_at":null,"role":{"account":{"plan_type":null,"rpm_limit":null,"max_concurrency":null,"surcharges":{"zero_data_retention":false,"zero_data_retention_credits":null,"search_zero_data_retention":false,"threat_protection":false,"unblocked_domains":false,"lockdown":false,"per_page":0},"paused":false,"declared":true,"credentials":[{"id":"default","name":null,"fingerprint":-4536725700364905960,"sealed":"v1.546+hiM4tYqNEyhDultsxHsBCLp0tczVVGriM1mEaFlHWd6x50TRhEO+Tyi1DpJMzXA=","paused":false,"retired_at":null}]}}}');
INSERT INTO "scopes" VALUES(4,'key','vk_3d3c19bc12e519730e58','child',2,2,NULL,NULL,1798975755152,'{"public_id":"vk_3d3c19bc12e519730e58","name":"child","limits":{"daily":null,"monthly":null,"lifetime":2},"raise":null,"created_at":1798889355152,"retired_at":null,"role":{"key":{"token":"0a3b242ae8090931f4f72d4f384a9badf108b3b22e7c467a7929ce4da4591301","grace":null,"allow":["scrape","map","search","crawl","batch","agent","parse"],"max_concurrency":null,"rpm":null,"expires_at":1798975755152,"strict":false,"allowance":null,"accounts":[],"group":null,"ancestors":[2],"can_delegate":false,"breaker":null,"cache":false}}}');
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    document TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE sign_in (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);
INSERT INTO "sign_in" VALUES(1,'{"password":null,"totp_secret":null,"totp_step":0,"bootstrap_token":"v1.V5risEN1iMxr5DdZGVdKpuA1YrpH3et44ojX2yICIezE/79HzZexLCW3o9V+BpGgKMDQPdl9F/GmsIWz4NaDkqNbxA3o/4X7TwBVcRD8tSyDPWs="}');
CREATE TABLE states (
    id INTEGER PRIMARY KEY,
    document TEXT NOT NULL
);
INSERT INTO "states" VALUES(1,'{"balances":{"day":20270102,"tallies":[[3,234,234],[3,234,234],[3,234,234]]},"calls":0,"jobs":1}');
INSERT INTO "states" VALUES(2,'{"balances":{"day":20270102,"tallies":[[3,234,234],[3,234,234],[3,234,234]]},"calls":0,"jobs":1,"rate":[[1798889358277,4]],"watch":{"charges":[[1798889355180,3]],"requests":[[3375872107048703363,1798889355178,1],[5351288366460279617,1798889355199,1],[1529220388900431237,1798889355250,1],[17992042155002298903,1798889358277,1]]}}');
INSERT INTO "states" VALUES(3,'{"balances":{"day":20270102,"tallies":[[3,234,234],[3,234,234],[3,234,234]]},"calls":0,"jobs":1,"standing":{"balance":{"report":{"remaining":1000000000,"plan_credits":1000000000,"period_start":1798889353661,"period_end":1801481353661},"typed":false,"moved_at":1798889353662,"live":999999997,"at_most":999999997,"charged":3,"charged_at":1798889355251,"refills":0,"anchor":{"at":1798889353662,"remaining":1000000000,"charged":0},"drift":0},"concurrency":10000,"resting_until":0,"dry_until":0,"dry_from":0,"checking_until":0,"errors":0,"error_at":0,"refreshed_at":1798889353661,"refresh_error":null}}');
INSERT INTO "states" VALUES(4,'{"balances":{"day":20270102,"tallies":[[2,0,0],[2,0,0],[2,0,0]]},"calls":0,"jobs":0}');
CREATE TABLE tasks (
    kind TEXT NOT NULL,
    subject INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    PRIMARY KEY (kind, subject)
) WITHOUT ROWID;
INSERT INTO "tasks" VALUES('job',1099511627780,3,1798889363279);
INSERT INTO "tasks" VALUES('refresh',3,0,1798889413662);
CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    key_id INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "tokens" VALUES('0acd4781df1a5350c38dac94ff2f0523fe26d624b460eadeea91fdda5f555fbc',2);
INSERT INTO "tokens" VALUES('0a3b242ae8090931f4f72d4f384a9badf108b3b22e7c467a7929ce4da4591301',4);
CREATE UNIQUE INDEX scopes_by_public_id ON scopes (kind, public_id);
CREATE UNIQUE INDEX scopes_by_name ON scopes (kind, name) WHERE retired_at IS NULL AND parent_id IS NULL;
CREATE INDEX scopes_by_parent ON scopes (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX scopes_by_root ON scopes (root_id, ends_at) WHERE root_id IS NOT NULL;
CREATE INDEX scopes_by_group ON scopes (group_id) WHERE group_id IS NOT NULL AND retired_at IS NULL;
CREATE INDEX tokens_by_key ON tokens (key_id);
CREATE INDEX entries_by_upstream_id ON entries (upstream_id) WHERE upstream_id IS NOT NULL;
CREATE INDEX entries_in_question ON entries (hold_id) WHERE outcome IN ('assumed', 'correction');
CREATE INDEX doubts_by_account ON doubts (account_id, at);
CREATE INDEX jobs_by_upstream_id ON jobs (upstream_id);
CREATE INDEX jobs_by_thread ON jobs (thread_id) WHERE thread_id IS NOT NULL;
CREATE INDEX jobs_by_key ON jobs (key_id, created_at);
CREATE INDEX jobs_by_age ON jobs (created_at);
CREATE INDEX open_jobs ON jobs (key_id) WHERE ended_at IS NULL;
CREATE INDEX tasks_by_time ON tasks (kind, due_at);
CREATE INDEX alerts_by_time ON alerts (at);
CREATE INDEX attempts_by_subject ON attempts (subject);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('scopes',4);
INSERT INTO "sqlite_sequence" VALUES('processes',1);
COMMIT;
