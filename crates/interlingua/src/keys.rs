//! The gateway's own keys, and what each may do.

/// A key that was accepted.
#[derive(Debug)]
pub struct Key {
    name: String,
    scope: String,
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
}
