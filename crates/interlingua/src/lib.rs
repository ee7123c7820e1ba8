//! Use any vendor's model from any LLM API, and switch in mid-conversation.
//!
//! A [`Client`] takes a [`Call`] in any of the five protocols, sends it to a configured upstream in any of the
//! five, and answers in the caller's.

mod catalog;
mod client;
pub mod config;
pub mod conversations;
mod counting;
mod exchange;
pub mod keys;
pub mod ledger;
pub mod routing;
mod state;
pub mod store;
pub mod transport;

pub use catalog::Offer;
pub use client::{Answer, Body, Call, Client, Summary};
pub use config::Config;
pub use counting::Count;
pub use exchange::AnswerStream;
pub use interlingua_core::failure::{ErrorClass, Failure};
pub use interlingua_core::notes::{LossPolicy, Note, NoteKind};
pub use interlingua_core::{Protocol, json, model, pricing, registry};
