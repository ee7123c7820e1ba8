//! Every difference between what was asked and what was sent.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::json::{At, Document};

/// How much a difference matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    /// Said another way, with the same meaning.
    Changed,
    /// A hint that the target cannot take was left out.
    Dropped,
    /// The model would miss part of the conversation, or the output contract cannot be kept.
    Blocked,
}

/// Which notes keep a request from being sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LossPolicy {
    /// Only `blocked` notes.
    #[default]
    Report,
    /// `dropped` notes too.
    Strict,
}

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// A stable name for this sort of difference.
    pub code: std::borrow::Cow<'static, str>,
    pub kind: NoteKind,
    /// The place in the client's own request. A path that starts with `reply` is in the upstream's reply.
    pub path: String,
    /// What happened. It never quotes the conversation.
    pub message: String,
}

impl Note {
    /// Whether this note keeps the request from being sent.
    pub fn refuses(&self, policy: LossPolicy) -> bool {
        self.kind == NoteKind::Blocked || self.kind == NoteKind::Dropped && policy == LossPolicy::Strict
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            NoteKind::Changed => "changed",
            NoteKind::Dropped => "dropped",
            NoteKind::Blocked => "blocked",
        };
        let place = if self.path.is_empty() { "the request" } else { &self.path };
        write!(f, "{kind} {} at {place}: {}", self.code, self.message)
    }
}

/// Collects notes, and spells out their places in the client's request.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    request: Option<Arc<Document>>,
    list: Vec<Note>,
}

impl Notes {
    /// Notes about `request`. Without one, only the places of a request built in code have paths.
    pub fn about(request: Option<Arc<Document>>) -> Self {
        Self { request, list: Vec::new() }
    }

    pub fn changed(&mut self, code: &'static str, at: At, message: impl Into<String>) {
        self.add(NoteKind::Changed, code, self.path(at), message);
    }

    pub fn dropped(&mut self, code: &'static str, at: At, message: impl Into<String>) {
        self.add(NoteKind::Dropped, code, self.path(at), message);
    }

    pub fn blocked(&mut self, code: &'static str, at: At, message: impl Into<String>) {
        self.add(NoteKind::Blocked, code, self.path(at), message);
    }

    /// A note on the reply. A stream that repeats something is noted once.
    pub fn on_reply(&mut self, kind: NoteKind, code: &'static str, path: &str, message: impl Into<String>) {
        let path = if path.is_empty() { "reply".to_owned() } else { format!("reply.{path}") };
        let note = Note { code: code.into(), kind, path, message: message.into() };
        if !self.list.iter().rev().take(64).any(|earlier| *earlier == note) {
            self.list.push(note);
        }
    }

    pub fn add(&mut self, kind: NoteKind, code: &'static str, path: String, message: impl Into<String>) {
        self.list.push(Note { code: code.into(), kind, path, message: message.into() });
    }

    pub fn path(&self, at: At) -> String {
        at.built_path().or_else(|| Some(self.request.as_ref()?.path(at))).unwrap_or_default()
    }

    pub fn list(&self) -> &[Note] {
        &self.list
    }

    pub fn into_list(self) -> Vec<Note> {
        self.list
    }
}
