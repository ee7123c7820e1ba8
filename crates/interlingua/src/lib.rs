//! Use any vendor's model through one interface, and switch in mid-conversation.
//!
//! ```no_run
//! use interlingua::{Client, Conversation};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::from_env()?;
//! let mut chat = Conversation::new("claude-sonnet-5-5");
//! client.reply(chat.user("Name a prime.")).await?;
//! let reply = client.reply(chat.model("gemini-3.8-flash").user("And the next?")).await?;
//! println!("{}", reply.text);
//! # Ok(())
//! # }
//! ```
//!
//! # In an application
//!
//! | To | Use |
//! |---|---|
//! | Connect | [`Client::from_env`], or [`Client::from_config`] with a [`Config`] |
//! | Build a request, and keep its history | [`Conversation`], with [`Attachment`], [`Tool`] and [`Tier`] |
//! | Get a [`Reply`] or an [`Error`] | [`Client::reply`] |
//! | Get a value of your own type | [`Client::reply_as`] |
//! | Show an answer as it comes | [`Client::stream`], which gives each [`Event`] |
//! | Have tools run, with no side effect twice | [`Client::run`], with a [`Run`] and [`tools::Function`] |
//! | See what was spent | [`Reply::cost`] and [`Client::ledger`] |
//!
//! # In a gateway
//!
//! [`Client::send`] takes a [`Call`] in any of the five [protocols](Protocol), and gives an [`Answer`] in the
//! same one, whichever the upstream speaks. The modules hold what a gateway needs around that.
#![warn(missing_docs)]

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
#[cfg(feature = "mcp")]
mod mcp;
mod reply;
pub mod routing;
mod run;
mod state;
pub mod store;
mod tool;
pub mod tools;
pub mod transport;

// For applications.
pub use attachment::Attachment;
pub use client::Client;
pub use config::Config;
pub use conversation::{Conversation, Tier};
pub use error::{Error, Receipt, SetupError};
pub use event::{Event, Events};
pub use interlingua_core::failure::ErrorClass;
pub use interlingua_core::model::Usage;
pub use interlingua_core::notes::{LossPolicy, Note, NoteKind};
pub use interlingua_core::pricing::Decimal;
pub use reply::{Citation, Ending, Reply, ToolCall};
pub use run::{EventId, Run, RunEvents};
pub use tool::{Tool, ToolChoice};

// For gateways.
#[rustfmt::skip]
pub use {
    catalog::Offer,
    client::{Answer, Body, Call, Summary},
    counting::Count,
    exchange::AnswerStream,
    interlingua_core::{Protocol, failure::Failure, json, model, pricing, registry},
};
