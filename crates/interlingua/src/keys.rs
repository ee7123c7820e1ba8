//! The gateway's own keys, and what each may do.
//!
//! A key comes from `[keys.NAME]` or from [`create`]. The store has a row for every key that ever existed,
//! with a digest in place of the secret.

mod access;
mod bound;
mod budget;
mod limits;
mod pass;
mod quote;
mod rate;
mod ring;
mod table;

use std::sync::Arc;

pub(crate) use self::limits::Entry;
pub use self::limits::{Budget, Declared, Limits, Period};
pub(crate) use self::pass::Pass;
use self::rate::Meter;
pub(crate) use self::ring::Ring;
pub(crate) use self::table::AsJson;
pub use self::table::{Listed, Source, create, list, revoke};
use crate::store::StoreError;

/// A key that was accepted.
#[derive(Debug)]
pub struct Key {
    name: String,
    scope: String,
    limits: Limits,
    meter: Arc<Meter>,
}

impl Key {
    /// The name in the configuration and in the ledger.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What this key's stored things are kept under. A later key of the same name has another.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// What the key may do.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Whether it may see what other keys did.
    pub fn is_admin(&self) -> bool {
        self.limits.admin
    }
}

/// Why a key cannot be added or revoked.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The name is not a legal one.
    #[error("a key's name is 1 to 64 letters, digits and `-_.@`, and starts with a letter or a digit")]
    Name,
    /// A key has this name already.
    #[error("there is already a key named `{0}`; choose another name, or revoke that key")]
    Taken(String),
    /// No key in use has this name.
    #[error("no key in use is named `{0}`; see `interlingua keys list`")]
    Unknown(String),
    /// The key of this name comes from the configuration.
    #[error("`{0}` comes from the configuration; remove [keys.{0}] there, and a running gateway follows")]
    Declared(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn check_name(name: &str) -> Result<(), KeyError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if is_plain && starts_well && name.len() <= 64 { Ok(()) } else { Err(KeyError::Name) }
}

/// What stands for a secret. Looking one up takes a time that says nothing about the secret.
type Digest = [u8; 32];

fn digest(secret: &[u8]) -> Digest {
    *blake3::Hasher::new().update(b"interlingua key ").update(secret).finalize().as_bytes()
}
