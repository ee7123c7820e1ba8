//! Checks values against a client's schema.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::json::Json;

/// Patterns run in linear time. Those with lookaround, which that engine lacks, get this many steps back.
const MOST_BACKTRACKS: usize = 100_000;
/// The most characters of a place or a reason, either of which can repeat a name that the model made up.
const MOST_QUOTED: usize = 160;

/// Why a value cannot be said to fit a schema.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Misfit {
    #[error("is not JSON ({0})")]
    Syntax(serde_json::Error),
    #[error("does not fit its schema at {place}: {reason}")]
    Constraint { place: String, reason: String },
    #[error("cannot be checked, since its schema is not usable ({0}); correct the schema")]
    Uncheckable(String),
}

/// Checks each of `texts`. With none, the schema is not even compiled.
pub(crate) fn validate(schema: &Json, texts: impl IntoIterator<Item = String>) -> Result<(), Misfit> {
    let mut texts = texts.into_iter().peekable();
    if texts.peek().is_none() {
        return Ok(());
    }
    let validator = compile(schema).map_err(|reason| Misfit::Uncheckable(shortened(reason)))?;
    texts.try_for_each(|text| {
        let value: Value = serde_json::from_str(&text).map_err(Misfit::Syntax)?;
        validator.validate(&value).map_err(|error| {
            let place = error.instance_path().as_str();
            Misfit::Constraint {
                place: shortened(if place.is_empty() { "the top" } else { place }.to_owned()),
                reason: shortened(error.masked_with("the value").to_string()),
            }
        })
    })
}

fn compile(schema: &Json) -> Result<Validator, String> {
    let schema: Value = serde_json::from_slice(schema.bytes()).map_err(|error| error.to_string())?;
    jsonschema::options()
        .offline()
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MOST_BACKTRACKS))
        .build(&schema)
        .map_err(|error| format!("at #{}: {error}", error.instance_path()))
}

fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MOST_QUOTED) {
        text.replace_range(end.., "…");
    }
    text
}
