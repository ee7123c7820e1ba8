-- Reasoning state that clients may drop, and the issuers of the state that they hold bare.
CREATE TABLE reasoning (
    owner TEXT NOT NULL,
    key INTEGER NOT NULL,
    -- A digest of the conversation before the answer, which tells equal keys apart.
    history INTEGER NOT NULL,
    -- NULL once two different records have had this key and history.
    record BLOB,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX reasoning_by_key ON reasoning (key, owner, history);
CREATE INDEX reasoning_by_expiry ON reasoning (expires_at);
