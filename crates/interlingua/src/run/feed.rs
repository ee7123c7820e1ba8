//! What a run's driver shares with those who follow it in this process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::progress::Step;
use crate::store::lock;
use crate::{Error, Event, Reply};

pub(super) struct Feed {
    pub id: String,
    /// Each follower holds a receiver.
    pub state: watch::Sender<State>,
    /// Each follower that still takes events, and not just the end, holds a receiver.
    pub readers: watch::Sender<()>,
    cancelled: watch::Sender<bool>,
    /// The one that the latest follower asked for.
    model: Mutex<String>,
}

#[derive(Default)]
pub(super) struct State {
    /// All of these are in the store.
    pub steps: Vec<Arc<Step>>,
    /// The tag and the events of a turn that is not.
    pub open: Option<(String, Vec<Event>)>,
    pub end: Option<Result<Reply, Error>>,
}

impl Feed {
    pub fn model(&self) -> String {
        lock(&self.model).clone()
    }

    /// Whether someone waits for the end, and nobody for events.
    pub fn is_only_awaited(&self) -> bool {
        self.readers.is_closed() && !self.state.is_closed()
    }

    pub fn cancel(&self) {
        self.cancelled.send_replace(true);
    }

    pub fn is_cancelled(&self) -> bool {
        *self.cancelled.borrow()
    }

    pub async fn cancelled(&self) {
        let _ = self.cancelled.subscribe().wait_for(|cancelled| *cancelled).await;
    }
}

/// The feeds of the runs under way.
#[derive(Clone, Default)]
pub(crate) struct Feeds {
    by_id: Arc<Mutex<HashMap<String, Arc<Feed>>>>,
    /// Each driver holds a receiver.
    pub(super) drivers: watch::Sender<()>,
}

impl Feeds {
    /// Follows a run, and says whether it needs a driver.
    pub(super) fn join(&self, id: &str, model: &str) -> (Arc<Feed>, watch::Receiver<State>, bool) {
        let mut feeds = lock(&self.by_id);
        // The driver of a cancelled one may still wait for its tools. The new one waits for its lease.
        if let Some(known) = feeds.get(id).filter(|known| !known.is_cancelled()) {
            *lock(&known.model) = model.into();
            return (known.clone(), known.state.subscribe(), false);
        }
        let (state, readers, cancelled) = Default::default();
        let feed =
            Arc::new(Feed { id: id.into(), state, readers, cancelled, model: Mutex::new(model.into()) });
        feeds.insert(id.into(), feed.clone());
        (feed.clone(), feed.state.subscribe(), true)
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Feed>> {
        lock(&self.by_id).get(id).cloned()
    }

    /// Cancels a feed that has no followers, in one step, so that nobody joins it in between.
    pub(super) fn cancel_if_deserted(&self, feed: &Feed) {
        let _no_joining = lock(&self.by_id);
        if feed.state.is_closed() {
            feed.cancel();
        }
    }

    pub(super) fn remove(&self, feed: &Arc<Feed>) {
        let mut feeds = lock(&self.by_id);
        if feeds.get(&feed.id).is_some_and(|known| Arc::ptr_eq(known, feed)) {
            feeds.remove(&feed.id);
        }
    }
}
