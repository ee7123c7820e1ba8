//! A strict simulator of the OpenAI, Anthropic and Google APIs, for tests, benchmarks and demos.
//!
//! One listener serves Chat Completions, Responses, Messages, generateContent and Interactions. It
//! rejects what the vendors reject, signs its reasoning as they do, and can be scripted to reply or fail.
//! It shares no code with the gateway, so it cannot share a codec's mistake.
//!
//! ```
//! use interlingua_sim::{ErrorClass, Script, Simulator};
//!
//! let simulator = Simulator::start_blocking()?;
//! simulator.push(Script::error(ErrorClass::RateLimit).account("key-1"));
//! simulator.push(Script::text("Hello").account("key-1"));
//! // Point a client at `simulator.url()` with the API key "key-1".
//! assert_eq!(simulator.pending("key-1"), 2);
//! # Ok::<(), std::io::Error>(())
//! ```

mod answer;
mod bounded;
mod cache;
mod chat;
mod context;
mod control;
mod defect;
mod delivery;
mod events;
mod exchange;
mod fault;
mod generate;
mod google;
mod interactions;
mod json;
mod media;
mod messages;
mod models;
mod openai;
mod prompt;
mod record;
mod rejection;
mod resources;
mod responses;
mod route;
mod schema;
mod script;
mod server;
mod shape;
mod signature;
mod simulator;
mod state;

pub use defect::Defect;
pub use fault::{After, ErrorClass, Fault};
pub use record::{Outcome, Record, Totals, Usage};
pub use route::Protocol;
pub use script::{Call, Chunk, Citation, Ending, Raw, Reply, Script};
pub use simulator::{Options, Simulator};
