//! Tests of the real binary, against the simulator.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod harness;
mod pairs;
