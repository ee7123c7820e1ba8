//! Files of records on their way into the database.
//!
//! Appending takes one system call on the caller's thread, where a commit takes a dozen and two wake-ups.
//! Each process appends to a segment of its own and holds a lock on it. Any process may read any segment,
//! and one that gets the lock deletes the segment once its records are stored. So a record can be stored
//! twice, and must be one for which that does no harm.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::file::{create_private_folder, private_file};
use super::{StoreError, lock};

/// How many bytes wait in memory while the disk takes none.
const MAX_UNWRITTEN: usize = 16 << 20;
/// About a millisecond of the writer's time, so that other writes do not wait long.
const BATCH_BYTES: usize = 256 << 10;
const SPARE_BYTES: usize = 64 << 10;

/// Records, each after its length.
#[derive(Default)]
pub(crate) struct Batch(Vec<u8>);

impl Batch {
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let (record, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = after;
            Some(record)
        })
    }

    /// Adds the next record of a segment. At its end, or at a record that was cut short, it gives `false`.
    fn read(&mut self, segment: &mut impl Read) -> io::Result<bool> {
        let start = self.0.len();
        segment.take(4).read_to_end(&mut self.0)?;
        let length = self.0[start..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        let whole = length > 0 && segment.take(length.into()).read_to_end(&mut self.0)? == length as usize;
        if !whole {
            self.0.truncate(start);
        }
        Ok(whole)
    }
}

pub(crate) struct Journal {
    folder: PathBuf,
    tail: Mutex<Tail>,
    draining: Mutex<()>,
}

#[derive(Default)]
struct Tail {
    segment: Option<File>,
    unwritten: Vec<u8>,
}

impl Journal {
    pub(super) fn beside(database: &Path) -> Self {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-ledger");
        Self { folder: folder.into(), tail: Mutex::default(), draining: Mutex::default() }
    }

    /// Appends a record, which then survives the death of the process. After an error it waits in memory.
    pub fn append(&self, record: &[u8]) -> io::Result<()> {
        let length = u32::try_from(record.len()).map_err(io::Error::other)?;
        let mut tail = lock(&self.tail);
        if tail.unwritten.len() >= MAX_UNWRITTEN {
            self.write(&mut tail)?;
        }
        tail.unwritten.extend_from_slice(&length.to_le_bytes());
        tail.unwritten.extend_from_slice(record);
        self.write(&mut tail)
    }

    /// Writes what an earlier error left in memory.
    pub fn catch_up(&self) -> io::Result<()> {
        self.write(&mut lock(&self.tail))
    }

    fn write(&self, tail: &mut Tail) -> io::Result<()> {
        if tail.unwritten.is_empty() {
            return Ok(());
        }
        // A segment is given up after an error, so that a torn record is always its last.
        let mut segment = tail.segment.take().map_or_else(|| self.new_segment(), Ok)?;
        segment.write_all(&tail.unwritten)?;
        tail.segment = Some(segment);
        tail.unwritten.clear();
        tail.unwritten.shrink_to(SPARE_BYTES);
        Ok(())
    }

    fn new_segment(&self) -> io::Result<File> {
        create_private_folder(&self.folder)?;
        loop {
            let path = self.folder.join(format!("{:016x}.journal", rand::random::<u64>()));
            let segment = private_file().create_new(true).open(&path)?;
            // Until it is locked, another process can take it for abandoned.
            if try_lock(&segment)? && path.try_exists()? {
                return Ok(segment);
            }
        }
    }

    /// Hands `store` every record that any process appended before the call. It blocks the thread.
    pub fn drain(&self, mut store: impl FnMut(Batch) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let _alone = lock(&self.draining);
        let behind = self.catch_up();
        let closed = lock(&self.tail).segment.take();
        drop(closed);
        let entries = if_found(fs::read_dir(&self.folder))?.into_iter().flatten();
        let paths: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        for path in paths.iter().filter(|path| path.extension().is_some_and(|kind| kind == "journal")) {
            let Some(segment) = if_found(File::open(path))? else { continue };
            let finished = try_lock(&segment)?;
            // A busy segment is read only as far as it went, or this would never end.
            let mut rest = BufReader::with_capacity(SPARE_BYTES, (&segment).take(segment.metadata()?.len()));
            let mut more = true;
            while more {
                let mut batch = Batch::default();
                while more && batch.0.len() < BATCH_BYTES {
                    more = batch.read(&mut rest)?;
                }
                store(batch)?;
            }
            if finished {
                if_found(fs::remove_file(path))?;
            }
        }
        Ok(behind?)
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// What is gone was stored by another process.
fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
