//! The model's answer.

use super::{Block, Content, Usage};
use crate::json::{Fields, Node, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub head: Head,
    pub blocks: Vec<Block>,
    pub ending: Ending,
    /// The answers after the first, where several were asked for.
    pub others: Vec<Candidate>,
    /// `None` where the upstream reported none.
    pub usage: Option<Usage>,
    pub unread: Unread,
}

/// What is known of a reply before its content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// The upstream's id of the reply.
    pub id: Option<Text>,
    /// The model that answered.
    pub model: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate {
    pub blocks: Vec<Block>,
    pub ending: Ending,
}

/// Why the model stopped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub reason: Reason,
    /// The vendor's own word for it.
    pub native: Option<Text>,
}

impl Ending {
    pub fn new(reason: Reason, native: Option<Text>) -> Self {
        Self { reason, native }
    }

    /// Decides from the whole turn, since some protocols end calls and refusals like any other answer.
    pub fn settled(mut self, blocks: &[Block]) -> Self {
        if self.reason == Reason::Stop {
            self.reason = blocks.iter().fold(Reason::Stop, |so_far, block| so_far.after(&block.content));
        }
        self
    }
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Self {
        Self::new(reason, None)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reason {
    #[default]
    Stop,
    /// A stop sequence, where the vendor says which.
    StopSequence(Option<Text>),
    ToolUse,
    /// The output limit.
    Length,
    /// The context window filled up.
    ContextFull,
    /// The model declined.
    Refusal,
    /// A filter stopped the prompt or the answer.
    Filtered,
    /// Unfinished: send the turn back to have it carried on.
    Paused,
    /// Unfinished: send the request again with this token.
    Continuation(Text),
    /// The vendor reported a failure inside a successful reply.
    Failed(String),
    /// A reason that is not known yet, which must not pass for a normal stop.
    Unknown,
}

impl Reason {
    /// What a plain stop means once `content` has been seen.
    pub(crate) fn after(self, content: &Content) -> Self {
        match content {
            Content::Call(_) => Self::ToolUse,
            Content::Refusal(_) if self == Self::Stop => Self::Refusal,
            _ => self,
        }
    }
}

/// The paths of a reply's fields and events that the model has no place for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unread(pub Vec<String>);

impl Unread {
    /// Streams repeat themselves, and an upstream could invent names without end.
    const MOST: usize = 32;

    /// Records an object's unread members, but for empty ones and those named in `bookkeeping`.
    pub fn fields(&mut self, fields: Fields<'_>, bookkeeping: &[&str]) {
        for member in fields.unread() {
            if !member.is_vacant() && !bookkeeping.iter().any(|name| member.is_named(name)) {
                self.node(member);
            }
        }
    }

    pub fn node(&mut self, node: Node<'_>) {
        self.add(node.path());
    }

    pub fn add(&mut self, path: String) {
        if self.0.len() < Self::MOST && !self.0.contains(&path) {
            self.0.push(path);
        }
    }
}
