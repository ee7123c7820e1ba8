//! The thread that does a store's periodic work.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Store, StoreError};

/// A command that only looks something up has ended by then.
const FIRST_DELAY: Duration = Duration::from_secs(1);

type Work = Box<dyn FnMut(&Store) -> Result<(), StoreError> + Send>;

struct Chore {
    interval: Duration,
    due: Instant,
    work: Work,
}

/// Dropping it ends the thread.
pub(super) struct Chores(mpsc::Sender<(&'static str, Chore)>);

impl Chores {
    pub fn start(store: Store) -> std::io::Result<Self> {
        let (sender, added) = mpsc::channel();
        std::thread::Builder::new().name("store-chores".into()).spawn(move || serve(&store, &added))?;
        Ok(Self(sender))
    }

    pub fn add(&self, name: &'static str, interval: Duration, work: Work) {
        let due = Instant::now() + FIRST_DELAY.min(interval);
        let _ = self.0.send((name, Chore { interval, due, work }));
    }
}

fn serve(store: &Store, added: &mpsc::Receiver<(&'static str, Chore)>) {
    let mut chores: HashMap<&str, Chore> = HashMap::new();
    loop {
        let next = chores.values().map(|chore| chore.due.saturating_duration_since(Instant::now())).min();
        match added.recv_timeout(next.unwrap_or(Duration::MAX)) {
            Ok((name, chore)) => drop(chores.insert(name, chore)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        for (name, chore) in chores.iter_mut().filter(|(_, chore)| chore.due <= Instant::now()) {
            match (chore.work)(store) {
                Ok(()) | Err(StoreError::Abandoned) => {}
                Err(error) => tracing::warn!(chore = name, %error, "the store's upkeep failed"),
            }
            chore.due = Instant::now() + chore.interval;
        }
    }
}
