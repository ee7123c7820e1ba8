//! The HTTP gateway of Interlingua: the vendors' own paths in front of an [`interlingua::Client`].

mod body;
mod endpoint;
mod generate;
mod guard;
mod health;
mod models;
mod reply;
mod requests;
mod runs;
mod serve;
mod service;
mod socket;
mod stored;

pub use serve::Gateway;
