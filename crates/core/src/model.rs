//! The neutral model: what a request and a reply mean, whichever protocol carries them.

mod block;
mod media;
mod origin;
mod reply;
mod request;
mod tool;
mod usage;

pub use block::{
    Arguments, Block, CacheMark, CallKind, Citation, Content, Issuer, Lifetime, Native, Reasoning, State,
    ToolCall, ToolResult,
};
pub use media::{Media, MediaKind, MediaSource};
pub use origin::{Extra, Extras, Kept, Located, Weight};
pub use reply::{Candidate, Ending, Head, Reason, Reply, Unread};
pub use request::{
    Effort, OutputFormat, OutputSchema, Request, Role, Sampling, Settings, Thinking, Tier, ToolChoice, Turn,
};
pub use tool::{Function, Grammar, Hosted, HostedKind, Input, Location, Namespace, Schema, Tool, ToolKind};
pub use usage::{Compaction, Usage};
