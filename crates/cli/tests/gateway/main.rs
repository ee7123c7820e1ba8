//! Tests of the real binary, against the simulator.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod commands;
mod harness;
mod history;
mod pairs;
mod safety;
mod streams;
