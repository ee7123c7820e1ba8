//! The fields and types that a request may have, and each vendor's words for a mismatch.

use serde_json::{Value, json};

use crate::json::among;
use crate::rejection::{Rejection, Voice, invalid};

/// Names written with spaces, and the shape that they share. A field's name ends in `!` if it is required.
pub(crate) type Named = &'static [(&'static str, Shape)];

pub(crate) enum Shape {
    Any,
    Text,
    /// A string with this least and greatest number of characters.
    Length(usize, usize),
    Flag,
    Integer(i64, i64),
    Number(f64, f64),
    /// One of these words.
    Word(&'static str),
    /// One of these lower-case words, in either case.
    AnyCase(&'static str),
    List(&'static Shape),
    /// An object with no other fields.
    Closed(Named),
    /// An object whose other fields are ignored.
    Open(Named),
    /// An object whose shape depends on this field. The variant `_` is for objects without it.
    Tagged(&'static str, Named),
    /// A string, or this.
    TextOr(&'static Shape),
    /// One of these words, or this.
    WordOr(&'static str, &'static Shape),
}

pub(crate) const OBJECT: Shape = Shape::Open(&[]);
pub(crate) const STRINGS: Shape = Shape::List(&Shape::Text);
pub(crate) const INTEGER: Shape = Shape::Integer(i64::MIN, i64::MAX);

enum Segment {
    Key(String),
    Index(usize),
    /// The variant of a tagged object, which only Anthropic names.
    Tag(String),
}

enum Problem {
    Unknown,
    Missing,
    Type { expected: &'static str, found: &'static str },
    Word { found: String, allowed: Vec<&'static str> },
    Range { kind: &'static str, above: bool, bound: String, found: String },
}

struct Mismatch {
    /// Innermost first.
    path: Vec<Segment>,
    problem: Problem,
}

type Checked = Result<(), Mismatch>;

fn mismatch(problem: Problem) -> Checked {
    Err(Mismatch { path: Vec::new(), problem })
}

fn inside(segment: impl FnOnce() -> Segment, checked: Checked) -> Checked {
    checked.map_err(|mut mismatch| {
        mismatch.path.push(segment());
        mismatch
    })
}

fn within<T: PartialOrd + ToString>(kind: &'static str, found: T, least: T, most: T) -> Checked {
    let above = found > most;
    if !above && found >= least {
        return Ok(());
    }
    let bound = if above { most } else { least }.to_string();
    mismatch(Problem::Range { kind, above, bound, found: found.to_string() })
}

fn names(named: Named) -> impl Iterator<Item = (&'static str, &'static Shape)> {
    named.iter().flat_map(|(names, shape)| names.split_ascii_whitespace().map(move |name| (name, shape)))
}

impl Shape {
    pub fn check(&self, value: &Value, voice: Voice) -> Result<(), Rejection> {
        self.compare(value, "").map_err(|mismatch| mismatch.words(voice))
    }

    /// `tag` is a field that an enclosing `Tagged` has already read.
    fn compare(&self, value: &Value, tag: &str) -> Checked {
        match (self, value) {
            (Self::Any, _)
            | (Self::Text | Self::TextOr(_), Value::String(_))
            | (Self::Flag, Value::Bool(_)) => Ok(()),
            (Self::WordOr(words, _), Value::String(_)) => Self::Word(words).compare(value, tag),
            (Self::TextOr(other) | Self::WordOr(_, other), _) => other.compare(value, tag),
            (Self::Length(least, most), Value::String(text)) => {
                within("string", text.chars().count(), *least, *most)
            }
            (Self::Integer(least, most), Value::Number(number))
                if number.as_f64().is_some_and(|n| n.fract() == 0.0) =>
            {
                within("integer", number.as_f64().unwrap_or_default() as i64, *least, *most)
            }
            (Self::Number(least, most), Value::Number(number)) => {
                within("decimal", number.as_f64().unwrap_or_default(), *least, *most)
            }
            (Self::Word(words), Value::String(word)) if among(word, words) => Ok(()),
            (Self::AnyCase(words), Value::String(word)) if among(&word.to_ascii_lowercase(), words) => Ok(()),
            (Self::Word(words) | Self::AnyCase(words), Value::String(word)) => mismatch(Problem::Word {
                found: word.clone(),
                allowed: words.split_ascii_whitespace().collect(),
            }),
            (Self::List(shape), Value::Array(items)) => items
                .iter()
                .enumerate()
                .try_for_each(|(index, item)| inside(|| Segment::Index(index), shape.compare(item, ""))),
            (Self::Closed(fields) | Self::Open(fields), Value::Object(members)) => {
                for (key, member) in members {
                    let checked = match names(fields).find(|(name, _)| name.trim_end_matches('!') == key) {
                        Some((_, shape)) if !member.is_null() => shape.compare(member, ""),
                        None if key != tag && matches!(self, Self::Closed(_)) => mismatch(Problem::Unknown),
                        _ => Ok(()),
                    };
                    inside(|| Segment::Key(key.clone()), checked)?;
                }
                match names(fields)
                    .filter_map(|(name, _)| name.strip_suffix('!'))
                    .find(|name| value[name].is_null())
                {
                    Some(name) => inside(|| Segment::Key(name.into()), mismatch(Problem::Missing)),
                    None => Ok(()),
                }
            }
            (Self::Tagged(field, variants), Value::Object(_)) => {
                let found = value[field].as_str().unwrap_or("_");
                if let Some((_, shape)) = names(variants).find(|(name, _)| *name == found) {
                    let shown = if found == "_" || *field == "role" { "" } else { found };
                    return inside(|| Segment::Tag(shown.into()), shape.compare(value, field));
                }
                let allowed = names(variants).map(|(name, _)| name).filter(|name| *name != "_").collect();
                let problem = if found == "_" {
                    Problem::Missing
                } else {
                    Problem::Word { found: found.into(), allowed }
                };
                inside(|| Segment::Key((*field).into()), mismatch(problem))
            }
            _ => mismatch(Problem::Type { expected: self.kind(), found: kind_of(value) }),
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Any | Self::Text | Self::Length(..) | Self::Word(_) | Self::AnyCase(_) => "string",
            Self::TextOr(other) | Self::WordOr(_, other) => other.kind(),
            Self::Flag => "boolean",
            Self::Integer(..) => "integer",
            Self::Number(..) => "number",
            Self::List(_) => "array",
            Self::Closed(_) | Self::Open(_) | Self::Tagged(..) => "object",
        }
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

pub(crate) fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("'{word}'")).collect::<Vec<_>>().join(", ")
}

fn snake_case(name: &str) -> String {
    name.chars()
        .flat_map(|c| [c.is_ascii_uppercase().then_some('_'), Some(c.to_ascii_lowercase())])
        .flatten()
        .collect()
}

/// Google's words for a field that its protocol buffer lacks.
pub(crate) fn unknown_name(name: &str, parent: &str) -> Rejection {
    let place = if parent.is_empty() { String::new() } else { format!(" at '{parent}'") };
    let message =
        format!("Invalid JSON payload received. Unknown name \"{name}\"{place}: Cannot find field.");
    invalid(&message)
        .detail("BadRequest", json!({"fieldViolations": [{"field": parent, "description": message}]}))
}

impl Mismatch {
    fn words(self, voice: Voice) -> Rejection {
        let segments = self.path.iter().rev().map(|segment| match (segment, voice) {
            (Segment::Key(key), Voice::Google) => format!(".{}", snake_case(key)),
            (Segment::Key(key), _) => format!(".{key}"),
            (Segment::Index(index), Voice::Anthropic) => format!(".{index}"),
            (Segment::Index(index), _) => format!("[{index}]"),
            (Segment::Tag(tag), Voice::Anthropic) if !tag.is_empty() => format!(".{tag}"),
            (Segment::Tag(_), _) => String::new(),
        });
        let path = segments.collect::<String>();
        let path = path.trim_start_matches('.');
        match (voice, &self.problem, self.path.first()) {
            (Voice::OpenAi, problem, _) => problem.openai(path),
            (Voice::Anthropic, problem, _) => invalid(format!("{path}: {}", problem.anthropic())),
            (Voice::Interactions, Problem::Unknown, _) => self.problem.openai(path).code("parameter_unknown"),
            (Voice::Interactions, problem, _) => problem.openai(path).code("invalid_request"),
            (_, Problem::Unknown, Some(Segment::Key(name))) => {
                unknown_name(name, path.rsplit_once('.').map_or("", |(parent, _)| parent))
            }
            (_, Problem::Missing, _) => {
                invalid(format!("* GenerateContentRequest.{path}: must be specified\n"))
            }
            (_, problem, _) => invalid(format!("Invalid value at '{path}': {}", problem.anthropic())),
        }
    }
}

impl Problem {
    fn openai(&self, path: &str) -> Rejection {
        let (code, message) = match self {
            Self::Unknown => ("unknown_parameter", format!("Unknown parameter: '{path}'.")),
            Self::Missing => ("missing_required_parameter", format!("Missing required parameter: '{path}'.")),
            Self::Type { expected, found } => (
                "invalid_type",
                format!("Invalid type for '{path}': expected {expected}, but got {found} instead."),
            ),
            Self::Word { found, allowed } => (
                "invalid_value",
                format!(
                    "Invalid value: '{found}'. Supported values are: {}.",
                    quoted(allowed.iter().copied())
                ),
            ),
            Self::Range { kind, above, bound, found } => {
                let (code, fault, expected) = match (*kind, above) {
                    ("string", true) => {
                        ("string_above_max_length", "too long", "a string with maximum length")
                    }
                    ("string", false) => ("empty_string", "too short", "a string with minimum length"),
                    ("integer", true) => ("integer_above_max_value", "above maximum value", "a value <="),
                    ("integer", false) => ("integer_below_min_value", "below minimum value", "a value >="),
                    (_, true) => ("decimal_above_max_value", "above maximum value", "a value <="),
                    (_, false) => ("decimal_below_min_value", "below minimum value", "a value >="),
                };
                (
                    code,
                    format!(
                        "Invalid '{path}': {kind} {fault}. Expected {expected} {bound}, but got {found} instead."
                    ),
                )
            }
        };
        invalid(message).param(path).code(code)
    }

    fn anthropic(&self) -> String {
        match self {
            Self::Unknown => "Extra inputs are not permitted".into(),
            Self::Missing => "Field required".into(),
            Self::Type { expected: "array", .. } => "Input should be a valid list".into(),
            Self::Type { expected: "object", .. } => "Input should be a valid dictionary".into(),
            Self::Type { expected, .. } => format!("Input should be a valid {expected}"),
            Self::Word { allowed, .. } => format!("Input should be {}", quoted(allowed.iter().copied())),
            Self::Range { kind: "string", above, bound, .. } => {
                format!("String should have at {} {bound} characters", if *above { "most" } else { "least" })
            }
            Self::Range { above, bound, .. } => {
                format!(
                    "Input should be {} than or equal to {bound}",
                    if *above { "less" } else { "greater" }
                )
            }
        }
    }
}
