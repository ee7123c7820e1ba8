-- One row for each run of the tool loop.
CREATE TABLE runs (
    -- A digest of the scope and the idempotency key.
    id TEXT PRIMARY KEY,
    -- A digest of what was asked.
    digest BLOB NOT NULL,
    -- Who carries the run on, if anyone does.
    lease TEXT,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_expiry ON runs (expires_at);

-- The model's turns and the tools' results, as JSON, in the order in which they ended.
CREATE TABLE run_steps (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    step TEXT NOT NULL,
    PRIMARY KEY (run, number)
) STRICT;

-- One row for each call with side effects, written before it runs.
CREATE TABLE tool_claims (
    key TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    -- The run's idempotency key.
    run_key TEXT NOT NULL,
    -- The call's turn, and its place there.
    place TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    -- The lease under which it began.
    lease TEXT NOT NULL,
    -- Whether the tool ended without an outcome.
    lost INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    -- These two are null until the outcome is known, so an unknown outcome is never forgotten.
    output TEXT,
    expires_at INTEGER
) STRICT;
CREATE INDEX tool_claims_by_place ON tool_claims (place);
CREATE INDEX tool_claims_by_expiry ON tool_claims (expires_at);
