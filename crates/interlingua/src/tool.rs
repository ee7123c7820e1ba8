//! Tools as the model is told of them.

use interlingua_core::json::{At, Json, Text};
use interlingua_core::model::{self, Function, Input, Located, ToolKind};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

/// A function that the model may ask to have run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    name: String,
    description: Text,
    schema: Json,
    #[serde(default)]
    strict: bool,
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It calls none.
    None,
    /// It calls at least one.
    Required,
    /// It calls the one of this name.
    Named(String),
}

impl Tool {
    /// A tool whose arguments are the struct `A`. The model reads the doc comments on its fields.
    pub fn new<A: JsonSchema>(name: &str, description: &str) -> Self {
        Self::with_schema(name, description, &schema_of::<A>())
    }

    /// A tool whose arguments have a JSON Schema.
    pub fn with_schema(name: &str, description: &str, schema: &serde_json::Value) -> Self {
        Self { name: name.into(), description: description.into(), schema: schema.into(), strict: false }
    }

    /// Guarantees that arguments fit the schema. For a vendor that cannot, each reply is held back and checked.
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// The name that calls have.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The JSON Schema of the arguments.
    pub fn schema(&self) -> &Json {
        &self.schema
    }

    pub(crate) fn to_model(&self, at: At) -> model::Tool {
        let function = Function {
            name: self.name.as_str().into(),
            description: Some(self.description.clone()).filter(|text| !text.is_empty()),
            input: Input::Json(Some(Located::new(self.schema.clone(), at))),
            strict: Some(self.strict),
            ..Function::default()
        };
        model::Tool::new(ToolKind::Function(function), at)
    }
}

impl ToolChoice {
    pub(crate) fn to_model(&self) -> model::ToolChoice {
        match self {
            Self::Auto => model::ToolChoice::Auto,
            Self::None => model::ToolChoice::None,
            Self::Required => model::ToolChoice::Required,
            Self::Named(name) => model::ToolChoice::Named { name: name.as_str().into(), namespace: None },
        }
    }
}

pub(crate) fn schema_of<T: JsonSchema>() -> serde_json::Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().into()
}
