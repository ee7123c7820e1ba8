//! Connections for reading.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, OpenFlags};

use super::{StoreError, file, lock, run};

const MAX_IDLE: usize = 16;

pub(super) enum Readers {
    /// With a write-ahead log, readers wait neither for the writer nor for each other.
    Pool { path: PathBuf, idle: Mutex<Vec<Connection>> },
    /// A database in memory has only the writer's connection.
    Shared(Arc<Mutex<Connection>>),
}

impl Readers {
    pub fn of_file(path: PathBuf) -> Self {
        Self::Pool { path, idle: Mutex::default() }
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        let (path, idle) = match self {
            Self::Shared(connection) => return Ok(query(&lock(connection))?),
            Self::Pool { path, idle } => (path, idle),
        };
        let reused = lock(idle).pop();
        let connection = reused.map_or_else(|| file::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        // One transaction also means one file lock, however many look-ups there are.
        run(&connection, "BEGIN")?;
        let found = query(&connection)?;
        run(&connection, "COMMIT")?;
        let mut idle = lock(idle);
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
        Ok(found)
    }
}
