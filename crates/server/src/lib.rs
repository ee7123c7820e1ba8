//! The HTTP gateway of Interlingua: the vendors' own paths in front of an [`interlingua::Client`].

mod body;
mod endpoint;
mod generate;
mod guard;
mod models;
mod reply;
mod requests;
mod serve;
mod service;
mod stored;

pub use serve::Gateway;
