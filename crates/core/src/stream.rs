//! Streams as blocks with a start, deltas and an end, and exactly one terminal event.

mod assembler;
mod event;
mod inlet;
mod outlet;
mod sse;

pub use assembler::Assembler;
pub use event::Event;
pub use inlet::Inlet;
pub use outlet::Outlet;
pub use sse::{Frame, Frames, MAX_EVENT_SIZE};
