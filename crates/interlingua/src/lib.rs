//! Use any vendor's model from any LLM API, and switch in mid-conversation.
//!
//! A [`Client`] takes a [`Call`] in any of the five protocols, sends it to a configured upstream in any of the
//! five, and answers in the caller's.

mod asking;
mod attachment;
mod catalog;
mod client;
pub mod config;
mod conversation;
pub mod conversations;
mod counting;
mod error;
mod event;
mod exchange;
pub mod keys;
pub mod ledger;
mod reply;
pub mod routing;
mod state;
pub mod store;
mod tool;
pub mod transport;

pub use attachment::Attachment;
pub use catalog::Offer;
pub use client::{Answer, Body, Call, Client, Summary};
pub use config::Config;
pub use conversation::{Conversation, Tier};
pub use counting::Count;
pub use error::{Error, Receipt, SetupError};
pub use event::{Event, Events};
pub use exchange::AnswerStream;
pub use interlingua_core::failure::{ErrorClass, Failure};
pub use interlingua_core::model::Usage;
pub use interlingua_core::notes::{LossPolicy, Note, NoteKind};
pub use interlingua_core::pricing::Decimal;
pub use interlingua_core::{Protocol, json, model, pricing, registry};
pub use reply::{Citation, Ending, Reply, ToolCall};
pub use schemars;
pub use tool::{Tool, ToolChoice};
