//! From the model that a request names to the targets that may serve it.
//!
//! Nothing here waits or does I/O: the time and the randomness are inputs.

mod candidate;
mod conversation;
mod cost;
mod explain;
mod health;
mod plan;
mod prepared;
mod retries;
mod routes;
mod rule;
mod strategy;
mod target;

pub use explain::{Considered, Explanation, PassedOver, Reason};
pub use health::Health;
pub use plan::{Next, Plan, Refused, Start};
pub use prepared::Prepared;
pub use retries::Retries;
pub use routes::Routes;
pub(crate) use routes::{RouteEntry, matches};
pub use strategy::Strategy;
pub use target::Target;
