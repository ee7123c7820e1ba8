//! Tests of the core through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stderr)]

mod chat;
mod codecs;
mod estimate;
mod failures;
mod generate_content;
mod interactions;
mod matrix;
mod parameters;
mod pricing;
mod properties;
mod recordings;
mod registry;
mod responses;
mod schemas;
mod state;
