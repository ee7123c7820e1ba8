//! JSON that is read in place and written without re-encoding.
//!
//! A [`Document`] validates a body once and indexes where each value lies. [`Text`] and [`Json`] are
//! reference-counted slices of that body, so strings stay escaped, and key order and number text
//! survive. A [`Writer`] puts them into the outgoing body.

mod document;
mod fields;
mod node;
mod place;
mod saved;
mod slice;
mod writer;

pub use document::{At, Document, MAX_DEPTH, MAX_VALUES, Source};
pub use fields::Fields;
pub use node::{Invalid, Kind, Node};
pub use place::Field;
pub use slice::{Json, Text};
pub use writer::{ToJson, Writer};
