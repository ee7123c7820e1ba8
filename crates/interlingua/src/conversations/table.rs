//! The tables of stored conversations.
//!
//! A reply points at the last passage of its input, and each passage at the one before. Passages are named by a
//! digest of everything up to their end, so a history that is sent again is found rather than written again.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::json::{Document, Invalid, Json};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::store::Retention;

pub(crate) const RETENTION: Retention =
    Retention { table: "replies", key: "number", size: "size", max_size: 16 << 30 };

pub(super) type Digest = [u8; 32];
pub(super) type Name = [u8; 16];

/// A key's scope in one protocol. Every name and digest is made with it, so no look-up can cross scopes.
#[derive(Clone, Copy)]
pub(super) struct Owner(Digest);

impl Owner {
    pub fn new(scope: &str, protocol: Protocol) -> Self {
        Self(blake3::Hasher::new().update(&[protocol as u8]).update(scope.as_bytes()).finalize().into())
    }

    pub fn name(&self, id: &str) -> Name {
        let mut name = Name::default();
        blake3::Hasher::new_keyed(&self.0).update(id.as_bytes()).finalize_xof().fill(&mut name);
        name
    }

    /// The digest of a conversation that has no items yet.
    pub fn start(&self) -> Digest {
        after(&self.0, b"\0conversation")
    }

    /// Text that is stored once, outside any conversation.
    pub fn alone(&self, bytes: Bytes) -> Text {
        Text { ends: vec![(bytes.len(), after(&after(&self.0, b"\0alone"), &bytes))], items: bytes }
    }
}

pub(super) fn after(before: &Digest, items: &[u8]) -> Digest {
    blake3::keyed_hash(before, items).into()
}

/// Items with commas between them.
#[derive(Default)]
pub(super) struct Text {
    pub items: Bytes,
    /// The offsets at which a stored passage may end, with the digest up to each. The last is the end.
    pub ends: Vec<(usize, Digest)>,
}

pub(super) struct New {
    pub name: Name,
    pub lifetime: i64,
    pub input: Text,
    pub given: usize,
    pub settings: Text,
    pub upstream: Option<Json>,
    pub body: Bytes,
    pub items: Vec<Name>,
}

pub(super) struct Stored {
    pub body: Bytes,
    settings: Option<Vec<u8>>,
    pub given: usize,
    pub upstream: Option<Vec<u8>>,
    pub input_digest: Option<Digest>,
    /// The whole input, with commas between its items, if it was asked for.
    pub input: Vec<u8>,
}

impl Stored {
    /// The reply with its settings back in place.
    pub fn reply(&self) -> Result<Document, Invalid> {
        let body = Document::parse(self.body.clone())?;
        let Some(settings) = self.settings.clone() else { return Ok(body) };
        let settings = Document::parse(settings.into())?;
        let members: Vec<_> =
            settings.root().children().map(|one| (one.key().to_string(), one.json())).collect();
        let members: Vec<_> = members.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        body.root().with_members(&members).document()
    }

    pub fn input(&self) -> Result<Document, Invalid> {
        Document::parse([b"[", &self.input[..], b"]"].concat().into())
    }
}

pub(super) fn insert(connection: &Connection, new: &New) -> rusqlite::Result<()> {
    let (input, input_size) = insert_text(connection, &new.input)?;
    let (settings, settings_size) = insert_text(connection, &new.settings)?;
    let sql = "INSERT INTO replies (name, expires_at, input, given, settings, size, upstream, body)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let number = connection.prepare_cached(sql)?.insert(params![
        new.name,
        now() + new.lifetime,
        input,
        new.given as i64,
        settings,
        (input_size + settings_size + new.body.len()) as i64,
        new.upstream.as_ref().map(|upstream| &upstream.bytes()[..]),
        &new.body[..],
    ])?;
    new.items.iter().try_for_each(|name| {
        let sql = "INSERT INTO reply_items (reply, name) VALUES (?, ?) ON CONFLICT DO NOTHING";
        connection.prepare_cached(sql)?.execute(params![number, name]).map(drop)
    })
}

/// Stores what follows the longest start that is stored already. Gives the last passage and the bytes written.
fn insert_text(connection: &Connection, text: &Text) -> rusqlite::Result<(Option<i64>, usize)> {
    let Some((_, digest)) = text.ends.last() else { return Ok((None, 0)) };
    let mut known = connection.prepare_cached("SELECT number FROM passages WHERE digest = ?")?;
    let (mut parent, mut start) = (None, 0);
    for (end, digest) in text.ends.iter().rev() {
        parent = known.query_row([digest], |row| row.get(0)).optional()?;
        if parent.is_some() {
            start = end + 1;
            break;
        }
    }
    let Some(items) = text.items.get(start..) else { return Ok((parent, 0)) };
    let sql = "INSERT INTO passages (digest, parent, items) VALUES (?, ?, ?)";
    Ok((Some(connection.prepare_cached(sql)?.insert(params![digest, parent, items])?), items.len()))
}

pub(super) fn find(
    connection: &Connection,
    name: Name,
    with_input: bool,
) -> rusqlite::Result<Option<Stored>> {
    let sql = "SELECT body, (SELECT items FROM passages WHERE number = settings), given, upstream,
                      (SELECT digest FROM passages WHERE number = input), input
               FROM replies WHERE name = ? AND expires_at > ? ORDER BY number DESC LIMIT 1";
    let read = |row: &rusqlite::Row<'_>| {
        let (body, settings, given, upstream, input_digest, last): (Vec<u8>, _, u32, _, _, Option<i64>) =
            row.try_into()?;
        let input = last.filter(|_| with_input).map(|last| chain(connection, last)).transpose()?;
        let (body, given, input) = (body.into(), given as usize, input.unwrap_or_default());
        Ok(Stored { body, settings, given, upstream, input_digest, input })
    };
    connection.prepare_cached(sql)?.query_row(params![name, now()], read).optional()
}

/// The items of a passage and of all before it. A parent is older than its child, and so has a lower number.
fn chain(connection: &Connection, last: i64) -> rusqlite::Result<Vec<u8>> {
    let mut statement = connection.prepare_cached(
        "WITH RECURSIVE chain (number) AS (
             SELECT ? UNION ALL SELECT parent FROM passages JOIN chain USING (number) WHERE parent IS NOT NULL
         )
         SELECT items FROM passages WHERE number IN chain ORDER BY number",
    )?;
    let (mut rows, mut items) = (statement.query([last])?, Vec::new());
    while let Some(row) = rows.next()? {
        append(&mut items, row.get_ref(0)?.as_blob()?);
    }
    Ok(items)
}

pub(super) fn append(items: &mut Vec<u8>, more: &[u8]) {
    if !items.is_empty() {
        items.push(b',');
    }
    items.extend_from_slice(more);
}

/// The body of the reply that holds an item.
pub(super) fn find_holder(connection: &Connection, item: Name) -> rusqlite::Result<Option<Vec<u8>>> {
    let sql = "SELECT body FROM reply_items JOIN replies ON number = reply
               WHERE reply_items.name = ? AND expires_at > ? ORDER BY reply DESC LIMIT 1";
    connection.prepare_cached(sql)?.query_row(params![item, now()], |row| row.get(0)).optional()
}

pub(super) fn delete(connection: &Connection, name: Name) -> rusqlite::Result<bool> {
    let sql = "DELETE FROM replies WHERE name = ? AND expires_at > ?";
    Ok(connection.prepare_cached(sql)?.execute(params![name, now()])? > 0)
}

fn now() -> i64 {
    Timestamp::now().as_second()
}
