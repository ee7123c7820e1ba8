//! The simulator, tested over HTTP as its users reach it.
#![allow(clippy::unwrap_used)]

mod client;
mod faults;
mod recordings;
mod replies;
mod rules;
mod signatures;
