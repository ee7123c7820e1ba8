-- A run of items that follows its parent's. Conversations that start alike share their passages.
CREATE TABLE passages (
    number INTEGER PRIMARY KEY,
    -- Of the key's scope and of every item up to this passage's last.
    digest BLOB NOT NULL UNIQUE,
    parent INTEGER,
    -- JSON values with commas between them.
    items BLOB NOT NULL
);
CREATE INDEX passages_by_parent ON passages (parent) WHERE parent IS NOT NULL;

CREATE TABLE replies (
    number INTEGER PRIMARY KEY,
    -- A digest of the key's scope and the reply's id. Where an upstream repeats an id, the newest counts.
    name BLOB NOT NULL,
    expires_at INTEGER NOT NULL,
    -- The last passage of the whole input, and how many of its items the request itself gave.
    input INTEGER,
    given INTEGER NOT NULL,
    -- The passage with the long settings that the reply repeats.
    settings INTEGER,
    -- The bytes that this reply added to the store.
    size INTEGER NOT NULL,
    -- Where a vendor holds the same conversation.
    upstream BLOB,
    body BLOB NOT NULL
);
CREATE INDEX replies_by_name ON replies (name);
CREATE INDEX replies_by_expiry ON replies (expires_at);
CREATE INDEX replies_by_input ON replies (input);
CREATE INDEX replies_by_settings ON replies (settings) WHERE settings IS NOT NULL;

-- The output items whose ids do not name their reply.
CREATE TABLE reply_items (
    reply INTEGER NOT NULL,
    name BLOB NOT NULL,
    PRIMARY KEY (reply, name)
) WITHOUT ROWID;
CREATE INDEX reply_items_by_name ON reply_items (name);

-- A reply takes along the passages that nothing else needs.
CREATE TRIGGER reply_deleted AFTER DELETE ON replies BEGIN
    DELETE FROM reply_items WHERE reply = old.number;
    DELETE FROM passages
    WHERE number = old.settings AND NOT EXISTS (SELECT 1 FROM replies WHERE settings = old.settings);
    DELETE FROM passages WHERE number IN (
        WITH RECURSIVE freed (number, parent) AS (
            SELECT 0, old.input
            UNION ALL
            SELECT passage.number, passage.parent FROM freed JOIN passages passage ON passage.number = freed.parent
            WHERE NOT EXISTS (SELECT 1 FROM replies WHERE input = passage.number)
              AND NOT EXISTS (SELECT 1 FROM passages WHERE parent = passage.number AND number <> freed.number)
        )
        SELECT number FROM freed
    );
END;
