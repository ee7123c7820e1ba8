//! JSON Schemas: checking values against them.

mod validate;

pub(crate) use validate::{Misfit, validate};
