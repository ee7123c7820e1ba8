//! A run's events, from any point on.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};
use tokio::sync::watch;

use super::Run;
use super::feed::{Feed, State};
use super::progress::{Progress, Step};
use crate::{Conversation, Error, Event, Reply};

/// A place in a run's events, for [`Run::after`]. As text, it is the gateway's `Last-Event-ID`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventId {
    steps: usize,
    /// The tag of the turn that comes next, and how many of its events have been given.
    within: Option<(String, usize)>,
}

impl EventId {
    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    /// Moves on by one event, if that is there yet.
    fn advance(&mut self, state: &State) -> Option<Event> {
        let step = state.steps.get(self.steps).map(AsRef::as_ref);
        let (tag, events) = match (step, &state.open) {
            (Some(Step::Turn(turn)), _) => (&turn.tag, &turn.events),
            (Some(Step::Result { id, name, output, .. }), _) => {
                *self = Self { steps: self.steps + 1, within: None };
                let (id, name, is_error) = (id.clone(), name.clone(), output.is_error);
                return Some(Event::ToolResult { id, name, output: output.text.clone(), is_error });
            }
            (None, Some((tag, events))) if self.steps == state.steps.len() => (tag, events),
            (None, _) => return self.end(state),
        };
        let (known, given) = self.within.as_ref().map_or((tag, 0), |(tag, given)| (tag, *given));
        match events.get(given) {
            Some(event) if known == tag => {
                if step.is_some() && given + 1 == events.len() {
                    *self = Self { steps: self.steps + 1, within: None };
                } else {
                    self.within.get_or_insert_with(|| (tag.clone(), 0)).1 += 1;
                }
                Some(event.clone())
            }
            None if known == tag && step.is_none() => self.end(state),
            _ => {
                self.within = None;
                let message = "the model's turn was lost; discard its events, and resume from this one";
                Some(Event::Error(
                    Failure::new(ErrorClass::InterruptedStream, message).with_code("turn_lost").into(),
                ))
            }
        }
    }

    fn end(&mut self, state: &State) -> Option<Event> {
        let end = state.end.clone()?;
        self.within = None;
        Some(end.map_or_else(Event::Error, |reply| Event::Completed(Box::new(reply))))
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.within {
            Some((tag, given)) => write!(f, "{}.{given}.{tag}", self.steps),
            None => self.steps.fmt(f),
        }
    }
}

impl FromStr for EventId {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let read = || match text.split('.').collect::<Vec<_>>()[..] {
            [steps] => Some(Self { steps: steps.parse().ok()?, within: None }),
            [steps, given, tag] => {
                Some(Self { steps: steps.parse().ok()?, within: Some((tag.into(), given.parse().ok()?)) })
            }
            _ => None,
        };
        let message = "this is not the id of a run's event; send one back as it came";
        read().ok_or_else(|| Failure::new(ErrorClass::InvalidRequest, message))
    }
}

/// The events of a run. Each turn of the model ends with `Usage`, and its calls' results follow.
///
/// Once every reader is dropped, the run finishes the step that it is in and stops until it is asked for again.
#[must_use = "a run stops when nobody reads its events"]
pub struct RunEvents {
    key: String,
    opening: Conversation,
    feed: Arc<Feed>,
    state: watch::Receiver<State>,
    id: EventId,
    /// Held until no more events will be given.
    reading: Option<watch::Receiver<()>>,
}

impl RunEvents {
    pub(super) fn new(run: &Run, key: String, feed: Arc<Feed>, state: watch::Receiver<State>) -> Self {
        let (opening, id) = (run.conversation.clone(), run.after.clone().unwrap_or_default());
        Self { key, opening, reading: Some(feed.readers.subscribe()), feed, state, id }
    }

    /// The next event, or `None` after the last. Dropping this future loses none.
    pub async fn next(&mut self) -> Option<Event> {
        while self.reading.is_some() {
            if let Some(event) = self.ready() {
                return Some(event);
            }
            self.state.changed().await.ok()?;
        }
        None
    }

    /// The next event, if it needs no waiting.
    pub fn ready(&mut self) -> Option<Event> {
        self.reading.as_ref()?;
        let event = self.id.advance(&self.state.borrow_and_update())?;
        self.reading.take_if(|_| event.is_last());
        Some(event)
    }

    /// Skips to the end: the last reply, with the usage, the cost and the notes of all turns.
    ///
    /// While nobody reads events, even a turn that fails halfway is retried, and falls back.
    pub async fn finish(&mut self) -> Result<Reply, Error> {
        self.reading = None;
        let end = self.state.wait_for(|state| state.end.is_some()).await.ok();
        let cut = || Err(Failure::new(ErrorClass::ServerError, "the run was cut off; resume it").into());
        end.and_then(|state| state.end.clone()).unwrap_or_else(cut)
    }

    /// The id of the event that was given last.
    pub fn id(&self) -> &EventId {
        &self.id
    }

    /// The run's key. One is made up for a run that was given none.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Stops the model at once, lets running tools finish, and ends the run with an error. It can be resumed.
    pub fn cancel(&self) {
        self.feed.cancel();
    }

    /// The conversation with the turns and the results so far.
    pub fn conversation(&self) -> Conversation {
        let mut progress = Progress::new(self.opening.clone());
        self.state.borrow().steps.iter().for_each(|step| progress.apply(step));
        progress.into_conversation()
    }
}

impl fmt::Debug for RunEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunEvents").field("key", &self.key).field("id", &self.id).finish_non_exhaustive()
    }
}
