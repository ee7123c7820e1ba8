//! Streams as blocks with a start, deltas and an end, and exactly one terminal event.

mod assembler;
mod event;
mod inlet;
mod sse;

pub use assembler::Assembler;
pub use event::Event;
pub use inlet::Inlet;
pub use sse::{Frame, Frames, MAX_EVENT_SIZE};
