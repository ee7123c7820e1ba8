//! What each model can do on each endpoint, as data.

mod capabilities;

pub use capabilities::{Capabilities, NameRule, SystemPlace};
