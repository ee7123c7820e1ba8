//! The library, through the interfaces that applications call.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a failed step of a test should panic")]

mod conversation;
mod ledger;
mod outside;
mod reasoning;
mod routing;
mod runs;
mod store;
mod transport;
