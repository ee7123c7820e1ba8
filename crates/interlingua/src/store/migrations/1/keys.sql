-- Every key that ever existed. Rows stay, since any row keeps the gateway closed.
CREATE TABLE keys (
    scope TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    digest BLOB NOT NULL,
    -- Whether it comes from the configuration.
    declared INTEGER NOT NULL,
    limits TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;
CREATE UNIQUE INDEX keys_in_use ON keys (name) WHERE revoked_at IS NULL;
CREATE INDEX keys_by_digest ON keys (digest);

-- What a key with a budget has spent in a day (2027-01-31), in a month (2027-01) and in `total`, as decimal text.
CREATE TABLE key_spending (
    scope TEXT NOT NULL,
    period TEXT NOT NULL,
    usd TEXT NOT NULL,
    PRIMARY KEY (scope, period)
) STRICT, WITHOUT ROWID;

-- The most that each attempt in flight can cost.
CREATE TABLE key_holds (
    scope TEXT NOT NULL,
    request_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    -- Billionths of a dollar, rounded up, so that SQL can add them.
    nanos INTEGER NOT NULL,
    -- When its process is taken for dead.
    expires_at INTEGER NOT NULL,
    -- The ledger's row for that case, as JSON.
    attempt TEXT NOT NULL,
    PRIMARY KEY (scope, request_id, number)
) STRICT;

-- Ids that a vendor issued in a reply to a key.
CREATE TABLE key_issued (
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX key_issued_by_expiry ON key_issued (expires_at);
