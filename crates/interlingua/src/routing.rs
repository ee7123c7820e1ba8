//! From the model that a request names to the targets that may serve it.

mod plan;
mod routes;
mod target;

pub(crate) use plan::{Plan, Prepared};
pub(crate) use routes::RouteEntry;
pub use routes::Routes;
pub use target::Target;
