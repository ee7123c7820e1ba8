//! The keys in the store. These functions block the thread.

use interlingua_core::pricing::Decimal;
use jiff::Timestamp;
use rand::RngExt;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ring::FRESH_FOR;
use super::{Declared, Digest, KeyError, Limits, budget, check_name, digest};
use crate::Config;
use crate::store::{Store, StoreError};

/// Where a key comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A `[keys.NAME]` table.
    Configuration,
    /// It was created in the store.
    Store,
}

/// A key without its secret.
#[derive(Debug, Serialize)]
pub struct Listed {
    /// The name that the ledger shows.
    pub name: String,
    /// Where it is defined.
    pub source: Source,
    /// What it may do.
    #[serde(flatten)]
    pub limits: Limits,
    /// `None` for a key in the configuration that no gateway has read yet.
    pub created: Option<Timestamp>,
    /// When it was revoked, if it was.
    pub revoked: Option<Timestamp>,
    /// US dollars in the budget's present period. `None` without a budget.
    pub spent: Option<Decimal>,
    /// US dollars reserved for attempts in flight.
    pub held: Decimal,
}

/// Adds a key and gives its secret, which is kept nowhere. On return every running gateway knows it.
pub fn create(store: &Store, config: &Config, name: &str, limits: Limits) -> Result<String, KeyError> {
    check_name(name)?;
    let secret = format!("ilk-{}", random(40));
    let key = Declared { name: name.into(), limits, digest: digest(secret.as_bytes()) };
    let add = move |connection: &Connection| match in_use(connection, &key.name)? {
        Some(_) => Ok(false),
        None => save(connection, &new_scope(&key.name), &key, Source::Store).map(|()| true),
    };
    if is_declared(config, name) || !store.write_synced(add).wait()? {
        return Err(KeyError::Taken(name.into()));
    }
    std::thread::sleep(FRESH_FOR);
    Ok(secret)
}

/// Revokes a key that [`create`] made. On return every running gateway refuses it.
pub fn revoke(store: &Store, config: &Config, name: &str) -> Result<(), KeyError> {
    let sql =
        "UPDATE keys SET revoked_at = unixepoch() WHERE name = ?1 AND revoked_at IS NULL AND NOT declared";
    let named = name.to_owned();
    if store.write_synced(move |connection| connection.execute(sql, [named])).wait()? == 0 {
        let error = if is_declared(config, name) { KeyError::Declared } else { KeyError::Unknown };
        return Err(error(name.into()));
    }
    std::thread::sleep(FRESH_FOR);
    Ok(())
}

/// Every key by name, the revoked ones too.
pub fn list(store: &Store, config: &Config) -> Result<Vec<Listed>, StoreError> {
    let sql = "SELECT scope, name, declared, limits, created_at, revoked_at FROM keys ORDER BY rowid";
    let mut keys: Vec<_> = store.read(|connection| {
        connection.prepare(sql)?.query_map([], |row| listed(connection, row))?.collect()
    })?;
    for Declared { name, limits, .. } in config.keys.iter().cloned() {
        if !keys.iter().any(|key: &Listed| key.name == name && key.revoked.is_none()) {
            let (source, spent, held) =
                (Source::Configuration, limits.budget.map(|_| Decimal::ZERO), Decimal::ZERO);
            keys.push(Listed { name, source, limits, created: None, revoked: None, spent, held });
        }
    }
    keys.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(keys)
}

fn listed(connection: &Connection, row: &Row<'_>) -> rusqlite::Result<Listed> {
    let (scope, name, declared, AsJson(limits), created, revoked): (String, _, bool, AsJson<Limits>, _, _) =
        row.try_into()?;
    let time = |second: Option<i64>| Timestamp::from_second(second?).ok();
    let period = limits.budget.map(|budget| budget.per.at(Timestamp::now()));
    Ok(Listed {
        name,
        source: if declared { Source::Configuration } else { Source::Store },
        limits,
        created: time(created),
        revoked: time(revoked),
        spent: period.map(|period| budget::spent(connection, &scope, &period)).transpose()?,
        held: budget::held(connection, &scope)?.0,
    })
}

/// Makes `keys` the configuration's keys in use, and gives their scopes.
///
/// A key keeps its scope when only its secret changes, and when it comes back with the same name and secret.
pub(super) fn declare(store: &Store, keys: &[Declared]) -> Result<Vec<String>, KeyError> {
    let keys = keys.to_vec();
    let change = move |connection: &Connection| {
        let mut scopes = Vec::new();
        for key in &keys {
            let sql =
                "SELECT scope FROM keys WHERE declared AND name = ?1 AND digest = ?2 ORDER BY rowid DESC";
            scopes.push(match in_use(connection, &key.name)? {
                Some((_, false)) => return Ok(Err(KeyError::Taken(key.name.clone()))),
                Some((scope, true)) => scope,
                None => connection
                    .query_row(sql, params![key.name, key.digest], |row| row.get(0))
                    .optional()?
                    .unwrap_or_else(|| new_scope(&key.name)),
            });
        }
        connection
            .execute("UPDATE keys SET revoked_at = unixepoch() WHERE declared AND revoked_at IS NULL", [])?;
        for (scope, key) in scopes.iter().zip(&keys) {
            save(connection, scope, key, Source::Configuration)?;
        }
        Ok(Ok(scopes))
    };
    store.write(change).wait()?
}

/// The scope, name and limits of the key in use that [`create`] made with this secret.
pub(super) fn find(
    store: &Store,
    digest: &Digest,
) -> Result<Option<(String, String, AsJson<Limits>)>, StoreError> {
    let sql =
        "SELECT scope, name, limits FROM keys WHERE digest = ?1 AND revoked_at IS NULL AND NOT declared";
    store.read(|connection| {
        connection.prepare_cached(sql)?.query_row([digest], |row| row.try_into()).optional()
    })
}

pub(super) fn ever_had_one(store: &Store) -> Result<bool, StoreError> {
    store.read(|connection| connection.prepare_cached("SELECT 1 FROM keys")?.exists([]))
}

fn is_declared(config: &Config, name: &str) -> bool {
    config.keys.iter().any(|key| key.name == name)
}

/// The scope of the key of this name, and whether it comes from the configuration.
fn in_use(connection: &Connection, name: &str) -> rusqlite::Result<Option<(String, bool)>> {
    let sql = "SELECT scope, declared FROM keys WHERE name = ?1 AND revoked_at IS NULL";
    connection.query_row(sql, [name], |row| row.try_into()).optional()
}

fn save(connection: &Connection, scope: &str, key: &Declared, source: Source) -> rusqlite::Result<()> {
    let sql = "INSERT INTO keys VALUES (?1, ?2, ?3, ?4, ?5, unixepoch(), NULL)
               ON CONFLICT (scope) DO UPDATE SET digest = ?3, limits = ?5, revoked_at = NULL";
    let declared = source == Source::Configuration;
    connection.execute(sql, params![scope, key.name, key.digest, declared, AsJson(&key.limits)]).map(drop)
}

fn new_scope(name: &str) -> String {
    format!("{name}:{}", random(10))
}

fn random(length: usize) -> String {
    rand::rng().sample_iter(rand::distr::Alphanumeric).take(length).map(char::from).collect()
}

/// A value that is stored as JSON.
pub(crate) struct AsJson<T>(pub T);

impl<T: Serialize> ToSql for AsJson<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(&self.0);
        json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for AsJson<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
