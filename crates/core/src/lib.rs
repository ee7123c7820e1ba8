//! The neutral model, codecs, adaptation, registry and pricing of Interlingua.
//!
//! Nothing here does I/O or is async: bytes, the time and ids are inputs.

pub mod adapt;
pub mod codec;
pub mod estimate;
pub mod explain;
pub mod failure;
pub mod held;
pub mod json;
pub mod model;
pub mod notes;
pub mod parity;
pub mod pricing;
mod protocol;
pub mod registry;
pub mod schema;
pub mod state;
pub mod stream;
pub mod translate;

pub use protocol::Protocol;
