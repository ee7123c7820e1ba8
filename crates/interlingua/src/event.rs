//! The one event stream that a front end has to read.

use std::borrow::BorrowMut;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use interlingua_core::codec::StreamEncoder;
use interlingua_core::failure::Failure;
use interlingua_core::model::{self, Content, Usage};
use interlingua_core::notes::Notes;
use interlingua_core::pricing::Decimal;
use interlingua_core::stream::{self, Frames};
use serde::{Deserialize, Serialize};

use crate::{Client, Conversation, Error, Reply, Summary, ToolCall, exchange};

/// One step of a streamed reply. Exactly one of `Completed` and `Error` ends a stream.
///
/// As JSON it is an object whose `type` is its [`name`](Self::name).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// More of the answer.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More of the reasoning that the vendor shows.
    ReasoningSummary {
        /// The new text.
        text: String,
    },
    /// The model begins a call. Calls never overlap.
    ToolCallStart {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
    },
    /// More of a call's arguments. The pieces join up to [`ToolCall::arguments`].
    ToolCallArgs {
        /// The call's id.
        id: String,
        /// The next piece.
        delta: String,
    },
    /// A tool that was run for the caller has finished.
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
        /// What the model is told.
        output: String,
        /// Whether the tool failed.
        is_error: bool,
    },
    /// What one reply of the model used.
    Usage {
        /// Its tokens. `None` if the vendor reported none.
        usage: Option<Usage>,
        /// US dollars. `None` if a price is unknown.
        cost: Option<Decimal>,
        /// `provider/model` that answered.
        target: String,
        /// The reply's request in the ledger.
        request_id: String,
    },
    /// The whole reply, which the conversation now holds.
    Completed(Box<Reply>),
    /// There is no reply. What came before is not added to the conversation.
    Error(Error),
}

impl Event {
    /// The event's `type` in JSON, such as `text_delta`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::TextDelta { .. } => "text_delta",
            Self::ReasoningSummary { .. } => "reasoning_summary",
            Self::ToolCallStart { .. } => "tool_call_start",
            Self::ToolCallArgs { .. } => "tool_call_args",
            Self::ToolResult { .. } => "tool_result",
            Self::Usage { .. } => "usage",
            Self::Completed(_) => "completed",
            Self::Error(_) => "error",
        }
    }

    /// Whether this event ends its stream.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Completed(_) | Self::Error(_))
    }
}

/// The events of one reply to a conversation, which is borrowed or owned.
///
/// Reading it drives the request, and dropping it cancels the request.
#[must_use = "nothing is sent until the events are read"]
pub struct Events<C> {
    conversation: C,
    run: Option<BoxFuture<'static, (Summary, Result<model::Reply, Failure>)>>,
    ready: Receiver<Event>,
    sender: Sender<Event>,
}

impl<C: BorrowMut<Conversation>> Events<C> {
    pub(crate) fn new(client: &Client, conversation: C) -> Self {
        let (sender, ready) = channel();
        let listener = Listener { sender: sender.clone(), open: Open::Text };
        let call = conversation.borrow().call(client);
        let run = exchange::answer(client.clone(), call, Some(Box::new(listener)));
        Self { conversation, run: Some(Box::pin(run)), ready, sender }
    }

    /// The next event, or `None` after the last.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| self.poll_event(cx)).await
    }

    /// Gives the conversation back. It holds the reply if the request has completed.
    pub fn into_conversation(self) -> C {
        self.conversation
    }

    /// The exchange is polled only when nothing is waiting, so a slow reader slows the upstream.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if let Ok(event) = self.ready.try_recv() {
            return Poll::Ready(Some(event));
        }
        let Some(run) = &mut self.run else { return Poll::Ready(None) };
        if let Poll::Ready((summary, outcome)) = run.as_mut().poll(cx) {
            self.run = None;
            let last = match self.conversation.borrow_mut().conclude(summary, outcome) {
                Ok(reply) => {
                    let (usage, cost, target) = (reply.usage, reply.cost, reply.target.clone());
                    let request_id = reply.request_id.clone();
                    let _ = self.sender.send(Event::Usage { usage, cost, target, request_id });
                    Event::Completed(Box::new(reply))
                }
                Err(error) => Event::Error(error),
            };
            let _ = self.sender.send(last);
        }
        self.ready.try_recv().map_or(Poll::Pending, |event| Poll::Ready(Some(event)))
    }
}

impl<C: BorrowMut<Conversation> + Unpin> Stream for Events<C> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll_event(cx)
    }
}

/// Stands where a codec's encoder would, and makes events in place of frames.
struct Listener {
    sender: Sender<Event>,
    open: Open,
}

enum Open {
    Text,
    Reasoning,
    Call { id: String, has_arguments: bool },
}

impl Listener {
    fn hear(&mut self, event: &stream::Event) -> Option<Event> {
        match (event, &mut self.open) {
            (stream::Event::Open(Content::Call(call)), open) => {
                *open = Open::Call { id: call.id.to_string(), has_arguments: false };
                Some(Event::ToolCallStart { id: call.id.to_string(), name: call.name.to_string() })
            }
            (stream::Event::Open(content), open) => {
                *open = if matches!(content, Content::Reasoning(_)) { Open::Reasoning } else { Open::Text };
                None
            }
            (stream::Event::Delta(text), Open::Text) => Some(Event::TextDelta { text: text.to_string() }),
            (stream::Event::Delta(text), Open::Reasoning) => {
                Some(Event::ReasoningSummary { text: text.to_string() })
            }
            (stream::Event::Delta(text), Open::Call { id, has_arguments }) => {
                *has_arguments = true;
                Some(Event::ToolCallArgs { id: id.clone(), delta: text.to_string() })
            }
            (stream::Event::Close(Content::Call(call)), Open::Call { has_arguments: false, .. }) => {
                let ToolCall { id, arguments, .. } = ToolCall::of(call);
                Some(Event::ToolCallArgs { id, delta: arguments })
            }
            (stream::Event::Start(..) | stream::Event::Close(_) | stream::Event::End(..), _) => None,
        }
    }
}

impl StreamEncoder for Listener {
    fn event(&mut self, event: &stream::Event, _: &mut Frames, _: &mut Notes) {
        if let Some(event) = self.hear(event) {
            let _ = self.sender.send(event);
        }
    }

    fn keep_alive(&mut self, _: &mut Frames) {}

    /// [`Events`] makes the last event itself, from the exchange's outcome.
    fn fail(&mut self, _: &Failure, _: &mut Frames) {}
}
