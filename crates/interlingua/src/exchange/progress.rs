//! What an exchange shares with whoever waits on it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use interlingua_core::failure::Failure;
use interlingua_core::notes::{Note, Notes};
use interlingua_core::stream::Outlet;

use crate::Summary;
use crate::routing::{PassedOver, Target};

/// The exchange and its stream are polled by one task, so the lock is never contended.
#[derive(Clone)]
pub(super) struct Progress(Arc<Mutex<State>>);

pub(super) struct State {
    pub summary: Summary,
    /// The client's stream, if it asked for one.
    pub outlet: Option<Outlet>,
    notes_without_outlet: Notes,
}

impl State {
    pub fn reply_notes(&mut self) -> &mut Notes {
        self.outlet.as_mut().map_or(&mut self.notes_without_outlet, |outlet| &mut outlet.notes)
    }

    /// Ends the client's stream with a failure, and gives its last bytes. A second call gives none.
    pub fn fail(&mut self, failure: &Failure) -> Option<Bytes> {
        let mut outlet = self.outlet.take()?;
        outlet.fail(failure);
        self.notes_without_outlet = std::mem::take(&mut outlet.notes);
        outlet.take()
    }
}

impl Progress {
    pub fn new(request_id: String, outlet: Option<Outlet>) -> Self {
        let summary = Summary { request_id, ..Summary::default() };
        Self(Arc::new(Mutex::new(State { summary, outlet, notes_without_outlet: Notes::default() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts on a target, whose notes replace those of the one before.
    pub fn begin(&self, target: Option<&Target>, notes: Vec<Note>) {
        let mut state = self.lock();
        state.summary.target = target.map(Target::to_string);
        state.summary.notes = notes;
        *state.reply_notes() = Notes::default();
    }

    /// Records why targets were passed over. A target's first reason stands.
    pub fn pass_over(&self, targets: Vec<PassedOver>) {
        for new in targets {
            let known = &mut self.lock().summary.passed_over;
            if !known.iter().any(|one| one.target == new.target && one.protocol == new.protocol) {
                known.push(new);
            }
        }
    }

    pub fn has_content(&self) -> bool {
        self.lock().outlet.as_ref().is_some_and(Outlet::has_content)
    }

    /// The summary so far, with the notes on the reply.
    pub fn summary(&self) -> Summary {
        let mut state = self.lock();
        let mut summary = state.summary.clone();
        summary.notes.extend_from_slice(state.reply_notes().list());
        summary
    }
}
