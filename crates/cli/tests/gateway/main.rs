//! Tests of the real binary, against the simulator.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod budgets;
mod chat;
mod commands;
mod costs;
mod counting;
mod faults;
mod harness;
mod history;
mod keys;
mod operating;
mod pairs;
mod porting;
mod probing;
mod routing;
mod safety;
mod stored;
mod streams;
