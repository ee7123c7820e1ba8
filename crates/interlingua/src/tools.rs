//! Tools that a [run](crate::Run) executes, and the record that keeps their side effects from happening twice.

mod call;
mod claims;
mod output;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::call::{Caller, Order};
pub(crate) use self::claims::RETENTION;
pub use self::output::{Output, ToolError};
pub use self::settle::{Settlement, UnknownCall};
use crate::Tool;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

type Handler = dyn Fn(Value, Context) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;

/// A tool with the code that runs it. It has side effects unless it is declared [read-only](Self::read_only).
#[derive(Clone)]
pub struct Function {
    pub(crate) tool: Tool,
    /// What its derived keys are kept under, whatever the model is told its name is.
    pub(crate) identity: String,
    is_read_only: bool,
    key_arguments: Vec<String>,
    timeout: Duration,
    handler: Arc<Handler>,
}

/// What a tool is told of its call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The same for every repeat of this call. Hand it on to a service that takes such a key.
    pub idempotency_key: String,
}

impl Function {
    /// A tool whose arguments are the struct `A`. The model reads the doc comments on its fields.
    pub fn new<A, O, F>(
        name: &str,
        description: &str,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: JsonSchema + DeserializeOwned,
        O: Into<Output>,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        Self::with_tool(Tool::new::<A>(name, description), move |arguments, context| {
            let wrong = |error| ToolError::NotRun(format!("the arguments are wrong: {error}"));
            let running = A::deserialize(arguments).map(|typed| handler(typed, context)).map_err(wrong);
            async move { running?.await }
        })
    }

    /// A tool with a schema of its own. The handler gets only objects that fit it.
    pub fn with_tool<O, F>(tool: Tool, handler: impl Fn(Value, Context) -> F + Send + Sync + 'static) -> Self
    where
        O: Into<Output>,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        Self {
            identity: tool.name().into(),
            tool,
            is_read_only: false,
            key_arguments: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            handler: Arc::new(move |arguments, context| {
                handler(arguments, context).map(|ended| ended.map(Into::into)).boxed()
            }),
        }
    }

    /// Declares that running it twice does no harm. Its calls are then not claimed, and run again after a crash.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Derives the idempotency key from these arguments, such as an order's number. A second call with the same
    /// values gets the first one's result, from any model and in any run.
    pub fn keyed_by(self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key_arguments: arguments.into_iter().map(Into::into).collect(), ..self }
    }

    /// How long a call may take, in place of five minutes. After that its outcome is unknown.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The name that calls have.
    pub fn name(&self) -> &str {
        self.tool.name()
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Function").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// 32 hexadecimal digits that stand for a list of texts.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].into()
}
