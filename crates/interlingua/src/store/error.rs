//! Why the store could not do something.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};

/// Why the store could not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The location is not quoted, since a database's address may hold a password.
    #[error("the store's location must look like `sqlite:/some/folder/store.db`")]
    Location,
    /// There is no default place for the file.
    #[error("this user has no data folder; set `store = \"sqlite:/some/folder/store.db\"`")]
    NoDataFolder,
    /// The file cannot be opened.
    #[error("cannot open the store {}: {reason}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// Why not.
        reason: Box<Self>,
    },
    /// A later release has written the store.
    #[error("it has version {found} and this Interlingua reads up to {known}; upgrade Interlingua")]
    Newer {
        /// The version of the store.
        found: u32,
        /// The newest that this release reads.
        known: u32,
    },
    /// The file is not a store.
    #[error("it is another program's database; choose another path")]
    Foreign,
    /// The queue of writes is full.
    #[error("the store has too many writes waiting; try again")]
    Overloaded,
    /// The work was dropped before it was done.
    #[error("the store did not finish the work, because the store was closed or the work panicked")]
    Abandoned,
    /// SQLite failed.
    #[error("{0}")]
    Sql(Arc<rusqlite::Error>),
    /// The file system failed.
    #[error("{0}")]
    Io(Arc<std::io::Error>),
}

impl StoreError {
    pub(crate) fn opening(self, path: &Path) -> Self {
        Self::Open { path: path.to_owned(), reason: Box::new(self) }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(Arc::new(error))
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(ErrorClass::ServerError, format!("Interlingua cannot use its store: {error}"))
            .with_status(503)
            .with_code("store_unavailable")
    }
}
