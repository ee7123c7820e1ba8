//! Finding, creating and opening the store's file.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use etcetera::BaseStrategy;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{StoreError, migrations};

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(10);

/// Where Interlingua keeps this user's files.
pub(crate) fn data_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.data_dir().join("interlingua"))
}

pub(super) fn locate(location: Option<&str>) -> Result<PathBuf, StoreError> {
    let Some(location) = location else {
        return Ok(data_folder().ok_or(StoreError::NoDataFolder)?.join("store.db"));
    };
    let path = location.strip_prefix("sqlite:").filter(|path| !path.is_empty());
    Ok(std::path::absolute(path.ok_or(StoreError::Location)?)?)
}

/// The connection that writes, on a database that is up to date.
pub(super) fn open(path: &Path) -> Result<Connection, StoreError> {
    path.parent().map_or(Ok(()), create_private_folder)?;
    // SQLite gives its side files the permissions of this one. An existing file is not opened here,
    // because closing it would release the locks of this process's other connections.
    match private_file().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    migrations::apply(&mut connection)?;
    use_write_ahead_log(&connection)?;
    Ok(connection)
}

pub(super) fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    configure(&connection)?;
    Ok(connection)
}

pub(super) fn configure(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL;
         PRAGMA foreign_keys = ON;
         PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 67108864;",
    )
}

/// SQLite does not wait for other processes when it changes the journal mode.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

/// Creates the missing folders of `path`, for their owner alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options for writing a file that, if it is created, only its owner can read.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}
