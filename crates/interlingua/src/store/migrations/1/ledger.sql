-- One row for each upstream attempt. A request that was refused before any has a row with number 0.
CREATE TABLE ledger (
    request_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- Two MessagePack values: what reports add up, then the whole row. Reading one column of a million
    -- rows takes a fraction of the time that a dozen take.
    record BLOB NOT NULL,
    UNIQUE (request_id, number)
) STRICT;

CREATE INDEX ledger_by_expiry ON ledger (expires_at);
