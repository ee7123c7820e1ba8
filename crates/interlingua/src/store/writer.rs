//! The thread that commits a process's writes, in groups.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{StoreError, lock, run};

const MAX_QUEUED: usize = 32_768;
const MAX_GROUP: usize = 512;

/// What a commit must survive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    Process,
    Power,
}

/// The result of a queued write. The write goes ahead whether or not this is awaited.
#[derive(Debug)]
pub struct Commit<T>(oneshot::Receiver<Result<T, StoreError>>);

impl<T> Commit<T> {
    /// Leaves the write to itself, unless it has failed already, as it does on a full queue.
    pub fn queued(mut self) -> Result<(), StoreError> {
        self.0.try_recv().map_or(Ok(()), |result| result.map(drop))
    }

    /// Blocks the thread until the write has ended. Async code awaits instead.
    pub fn wait(self) -> Result<T, StoreError> {
        futures_executor::block_on(tokio::task::unconstrained(self))
    }
}

impl<T> Future for Commit<T> {
    type Output = Result<T, StoreError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|sent| sent.unwrap_or(Err(StoreError::Abandoned)))
    }
}

trait Job: Send {
    /// Makes the change, and says whether to keep it.
    fn apply(&mut self, connection: &Connection) -> bool;
    /// Tells the caller, once the fate of the whole group is known.
    fn finish(self: Box<Self>, group: Result<(), StoreError>);
}

struct Write<F, T> {
    change: Option<F>,
    result: Result<T, StoreError>,
    caller: oneshot::Sender<Result<T, StoreError>>,
}

impl<F: FnOnce(&Connection) -> rusqlite::Result<T> + Send, T: Send> Job for Write<F, T> {
    fn apply(&mut self, connection: &Connection) -> bool {
        if let Some(change) = self.change.take()
            && let Ok(result) = catch_unwind(AssertUnwindSafe(|| change(connection)))
        {
            self.result = result.map_err(StoreError::from);
        }
        self.result.is_ok()
    }

    fn finish(self: Box<Self>, group: Result<(), StoreError>) {
        // A change's own error, such as a full disk, says more than what it did to the group.
        let result = match self.result {
            Err(StoreError::Sql(own)) => Err(StoreError::Sql(own)),
            result => group.and(result),
        };
        if let Err(Err(error)) = self.caller.send(result) {
            tracing::error!(%error, "a write to the store failed");
        }
    }
}

enum Message {
    Write(Durability, Box<dyn Job>),
    Stop,
}

pub(super) struct Queue {
    sender: mpsc::Sender<Message>,
    length: Arc<AtomicUsize>,
}

impl Queue {
    pub fn push<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Commit<T> {
        self.push_within(MAX_QUEUED, durability, change)
    }

    /// An empty write that even a full queue takes.
    pub fn barrier(&self) -> Commit<()> {
        self.push_within(usize::MAX, Durability::Process, |_| Ok(()))
    }

    fn push_within<T: Send + 'static>(
        &self,
        limit: usize,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Commit<T> {
        let (caller, result) = oneshot::channel();
        let job = Box::new(Write { change: Some(change), result: Err(StoreError::Abandoned), caller });
        if self.length.fetch_add(1, Ordering::Relaxed) < limit {
            // A closed store drops the job, which the caller sees.
            let _ = self.sender.send(Message::Write(durability, job));
        } else {
            self.length.fetch_sub(1, Ordering::Relaxed);
            tracing::error!("a write was refused, because the store's queue is full");
            job.finish(Err(StoreError::Overloaded));
        }
        Commit(result)
    }
}

/// Dropping it commits what is queued and ends the thread.
pub(super) struct Writer {
    sender: mpsc::Sender<Message>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(connection: Arc<Mutex<Connection>>) -> std::io::Result<(Self, Queue)> {
        let (sender, messages) = mpsc::channel();
        let queue = Queue { sender: sender.clone(), length: Arc::default() };
        let length = queue.length.clone();
        let thread = thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || serve(&connection, &messages, &length))?;
        Ok((Self { sender, thread: Some(thread) }, queue))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.sender.send(Message::Stop);
        // A queued write may have held the last handle.
        if let Some(writer) = self.thread.take().filter(|it| it.thread().id() != thread::current().id()) {
            let _ = writer.join();
        }
    }
}

fn serve(connection: &Mutex<Connection>, messages: &mpsc::Receiver<Message>, length: &AtomicUsize) {
    let mut group = Vec::new();
    let mut open = true;
    while open && let Ok(first) = messages.recv() {
        let mut synced = false;
        for message in std::iter::once(first).chain(messages.try_iter()).take(MAX_GROUP) {
            match message {
                Message::Write(durability, job) => {
                    synced |= durability == Durability::Power;
                    group.push(job);
                }
                Message::Stop => open = false,
            }
        }
        if group.is_empty() {
            continue;
        }
        let result = if synced { commit_synced } else { commit }(&lock(connection), &mut group);
        let result = result.map_err(StoreError::from);
        length.fetch_sub(group.len(), Ordering::Relaxed);
        group.drain(..).for_each(|job| job.finish(result.clone()));
    }
}

fn commit_synced(connection: &Connection, group: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
    connection.pragma_update(None, "synchronous", "FULL")?;
    let result = commit(connection, group);
    if let Err(error) = connection.pragma_update(None, "synchronous", "NORMAL") {
        tracing::warn!(%error, "the store keeps waiting for the disk on every commit");
    }
    result
}

fn commit(connection: &Connection, group: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
    run(connection, "BEGIN IMMEDIATE")?;
    let result = group.iter_mut().try_for_each(|job| apply(connection, job.as_mut()));
    result.and_then(|()| run(connection, "COMMIT")).inspect_err(|_| {
        // After some errors, such as a full disk, SQLite has already rolled back.
        let _ = run(connection, "ROLLBACK");
    })
}

fn apply(connection: &Connection, job: &mut dyn Job) -> rusqlite::Result<()> {
    run(connection, "SAVEPOINT job")?;
    if !job.apply(connection) {
        run(connection, "ROLLBACK TO job")?;
    }
    run(connection, "RELEASE job")
}
