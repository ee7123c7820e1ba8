//! The way back: an upstream's reply becomes the client's.

use super::Stage;
use crate::Protocol;
use crate::failure::{ErrorClass, Failure};
use crate::model::{Block, CallKind, Candidate, Reason, Reply, Unread};
use crate::notes::{NoteKind, Notes};
use crate::state::{Seal, Stamp};
use crate::stream::Event;

/// Takes one upstream reply, whole or event by event, through the stages that undo adaptation.
pub struct Undo {
    /// `None` for a client that takes the model's own types.
    client: Option<Protocol>,
    verbatim: bool,
    stages: Vec<Box<dyn Stage>>,
    /// The last stage, with the blocks that it has been given.
    seal: Option<(Seal, Reply)>,
    /// The reply so far as the upstream gave it.
    pub raw: Reply,
    /// The bytes of text, reasoning and arguments that the upstream gave, in unfinished blocks too.
    pub raw_bytes: u64,
    /// The reply so far as the client gets it.
    pub shown: Reply,
    spare: Vec<Event>,
}

impl Undo {
    pub fn new(upstream: Protocol, client: impl Into<Option<Protocol>>, stages: Vec<Box<dyn Stage>>) -> Self {
        let client = client.into();
        let verbatim = client == Some(upstream) && stages.is_empty();
        Self {
            client,
            verbatim,
            stages,
            seal: None,
            raw: Reply::default(),
            raw_bytes: 0,
            shown: Reply::default(),
            spare: Vec::new(),
        }
    }

    /// Whether the client can have the upstream's own bytes.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim
    }

    /// Has the reply written anew even if no stage changes it.
    pub fn rewrite(&mut self) {
        self.verbatim = false;
    }

    /// Ends the stages with `stamp`.
    pub fn stamp(&mut self, stamp: Stamp) {
        self.stages.push(Box::new(stamp));
    }

    /// Ends the stages with `seal`.
    pub fn seal(&mut self, seal: Seal) {
        (self.seal, self.verbatim) = (Some((seal, Reply::default())), false);
    }

    /// The blocks of [`Self::shown`] with their state and the vendor's records as they were issued.
    pub fn unsealed(&self) -> &[Block] {
        self.seal.as_ref().map_or(&self.shown.blocks, |(_, given)| &given.blocks)
    }

    /// Replaces the upstream's `events` by the client's.
    pub fn events(&mut self, events: &mut Vec<Event>, notes: &mut Notes) {
        for event in events.iter() {
            self.raw.fold(event);
            if let Event::Delta(text) = event {
                self.raw_bytes += text.escaped().len() as u64;
            }
        }
        for stage in &mut self.stages {
            events.drain(..).for_each(|event| stage.event(event, &mut self.spare, notes));
            std::mem::swap(events, &mut self.spare);
        }
        if let Some((seal, given)) = &mut self.seal {
            for event in events.drain(..) {
                given.fold(&event);
                seal.event(event, &mut self.spare, notes);
            }
            std::mem::swap(events, &mut self.spare);
        }
        events.iter().for_each(|event| self.shown.fold(event));
    }

    /// Takes an unstreamed reply, or the next hop of one.
    pub fn reply(&mut self, reply: &Reply, notes: &mut Notes) {
        let mut others = Vec::new();
        for Candidate { blocks, ending } in reply.others.iter().cloned() {
            self.events(&mut Reply { blocks, ending, ..Reply::default() }.events().collect(), notes);
            let Reply { blocks, ending, .. } = std::mem::take(&mut self.shown);
            self.raw.blocks.clear();
            self.seal.iter_mut().for_each(|(_, given)| given.blocks.clear());
            others.push(Candidate { blocks, ending });
        }
        self.events(&mut reply.events().collect(), notes);
        self.shown.others = others;
        self.note_unread(&reply.unread, notes);
    }

    pub(crate) fn note_unread(&self, unread: &Unread, notes: &mut Notes) {
        for path in unread.0.iter().filter(|_| !self.verbatim) {
            notes.on_reply(
                NoteKind::Dropped,
                "reply_field_dropped",
                path,
                "the client's protocol has no place for it",
            );
        }
    }

    /// Whether the finished reply can be told to the client as a success.
    pub fn verdict(&self, notes: &mut Notes) -> Result<(), Failure> {
        if self.verbatim {
            return Ok(());
        }
        let ending = &self.shown.ending;
        let word = || ending.native.as_ref().map(|word| format!(" ({word})")).unwrap_or_default();
        let failed =
            |message| Err(Failure::new(ErrorClass::ServerError, message).with_code("generation_failed"));
        match &ending.reason {
            Reason::Failed(message) => return failed(format!("{message}{}", word())),
            Reason::Length | Reason::ContextFull => return Ok(()),
            Reason::Unknown | Reason::Paused | Reason::Continuation(_) => {
                let message = format!("the answer may be unfinished{}, and is reported as such", word());
                notes.on_reply(NoteKind::Changed, "ending_changed", "", message);
            }
            _ => {}
        }
        let mut calls = self.shown.blocks.iter().filter_map(|block| block.as_call());
        let needs_objects = self.client.is_some_and(|client| client.codec().wire().object_arguments);
        match calls.find(|call| {
            needs_objects && call.kind != CallKind::Freeform && call.arguments.to_object().is_none()
        }) {
            Some(call) => {
                failed(format!("the model called `{}` with arguments that are no JSON object", call.name))
            }
            None => Ok(()),
        }
    }
}
