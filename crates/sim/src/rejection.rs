//! Errors in each vendor's status, shape and wording.

use serde_json::{Value, json};

use crate::delivery::Delivery;
use crate::fault::ErrorClass;
use crate::json::{sparse, with};
use crate::models::{Model, Vendor};
use crate::route::Protocol;

/// Whose style an error is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Voice {
    OpenAi,
    Anthropic,
    Google,
    /// Gemini's Chat endpoint, which wraps Google's error in an array.
    GoogleChat,
    Interactions,
}

impl Voice {
    pub fn of(protocol: Protocol, host: Vendor) -> Self {
        match protocol {
            Protocol::Chat if host == Vendor::Google => Self::GoogleChat,
            Protocol::Chat | Protocol::Responses => Self::OpenAi,
            Protocol::Messages => Self::Anthropic,
            Protocol::GenerateContent => Self::Google,
            Protocol::Interactions => Self::Interactions,
        }
    }
}

pub(crate) struct Rejection {
    pub status: u16,
    pub message: String,
    /// OpenAI's and Interactions' `code`.
    code: Option<&'static str>,
    param: Option<String>,
    /// An entry of Google's `details`, or Anthropic's `details`.
    detail: Option<Box<Value>>,
    retry_after_ms: Option<u64>,
}

/// A 400.
pub(crate) fn invalid(message: impl Into<String>) -> Rejection {
    Rejection {
        status: 400,
        message: message.into(),
        code: None,
        param: None,
        detail: None,
        retry_after_ms: None,
    }
}

/// Returns a 400 with this formatted message if the condition holds. Methods to call on it follow a `;`.
macro_rules! reject_if {
    ($condition:expr, $($message:expr),+ $(; $($method:ident($($argument:expr),*)).+)?) => {
        if $condition {
            return Err($crate::rejection::invalid(format!($($message),+))$($(.$method($($argument),*))+)?);
        }
    };
}
pub(crate) use reject_if;

impl Rejection {
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn param(self, param: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..self }
    }

    pub fn detail(self, kind: &str, fields: Value) -> Self {
        let detail = with(&json!({"@type": format!("type.googleapis.com/google.rpc.{kind}")}), fields);
        Self { detail: Some(Box::new(detail)), ..self }
    }

    pub fn error_code(self, code: &str) -> Self {
        Self { detail: Some(Box::new(json!({"error_code": code}))), ..self }
    }

    pub fn retry_after(self, ms: Option<u64>) -> Self {
        Self { retry_after_ms: ms.or(self.retry_after_ms), ..self }
    }

    pub fn overflow(protocol: Protocol, host: Vendor, limit: u64, tokens: u64) -> Self {
        match host {
            Vendor::Anthropic => invalid(format!("prompt is too long: {tokens} tokens > {limit} maximum")),
            Vendor::Google => invalid(format!(
                "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
            )),
            _ if protocol == Protocol::Chat => invalid(format!(
                "This model's maximum context length is {limit} tokens. However, your messages resulted in \
                 {tokens} tokens. Please reduce the length of the messages."
            ))
            .param("messages")
            .code("context_length_exceeded"),
            _ => invalid("Your input exceeds the context window of this model. Please adjust your input and try again.")
                .param("input")
                .code("context_length_exceeded"),
        }
    }

    /// The host's usual error of this class, for the model `name`.
    pub fn of(class: ErrorClass, protocol: Protocol, host: Vendor, name: &str) -> Self {
        let limit = Model::find(name).input_tokens;
        let rejection = match (host, class) {
            (_, ErrorClass::ContextOverflow) => Self::overflow(protocol, host, limit, limit + 1000),
            (_, ErrorClass::Authentication) if protocol == Protocol::Interactions => {
                google(class, name).status(401)
            }
            (Vendor::OpenAi | Vendor::Other, _) => openai(class, protocol, name),
            (Vendor::Anthropic, _) => anthropic(class, name),
            (Vendor::Google, _) => google(class, name),
        };
        rejection.retry_after((class == ErrorClass::RateLimit).then_some(1000))
    }

    pub fn body(&self, voice: Voice, request_id: &str) -> Value {
        let Self { status, message, code, param, .. } = self;
        match voice {
            Voice::OpenAi => {
                let kind = match (status, code) {
                    (429, Some("insufficient_quota")) => "insufficient_quota",
                    (429, _) => "requests",
                    (500.., _) => "server_error",
                    _ => "invalid_request_error",
                };
                json!({"error": {"message": message, "type": kind, "param": param, "code": code}})
            }
            Voice::Anthropic => {
                let kind = match status {
                    401 => "authentication_error",
                    402 => "billing_error",
                    403 => "permission_error",
                    404 => "not_found_error",
                    413 => "request_too_large",
                    429 => "rate_limit_error",
                    529 => "overloaded_error",
                    500.. => "api_error",
                    _ => "invalid_request_error",
                };
                let error = sparse(json!({"type": kind, "message": message, "details": self.detail}));
                json!({"type": "error", "error": error, "request_id": request_id})
            }
            Voice::Google => {
                let kind = match status {
                    403 => "PERMISSION_DENIED",
                    404 => "NOT_FOUND",
                    429 => "RESOURCE_EXHAUSTED",
                    503 => "UNAVAILABLE",
                    500.. => "INTERNAL",
                    _ => "INVALID_ARGUMENT",
                };
                let retry = self.retry_after_ms.map(|ms| {
                    let delay = format!("{}s", ms as f64 / 1000.0);
                    json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay})
                });
                let details: Vec<&Value> = self.detail.as_deref().into_iter().chain(&retry).collect();
                let details = (!details.is_empty()).then_some(details);
                json!({"error": sparse(json!({"code": status, "message": message, "status": kind, "details": details}))})
            }
            Voice::GoogleChat => json!([self.body(Voice::Google, request_id)]),
            Voice::Interactions => {
                let code = code.unwrap_or(match status {
                    401 => "authentication",
                    403 => "permission_denied",
                    404 => "not_found",
                    503 => "service_unavailable",
                    500.. => "api_error",
                    _ => "invalid_request",
                });
                json!({"error": {"code": code, "message": message}})
            }
        }
    }

    pub fn delivery(&self, voice: Voice, request_id: &str) -> Delivery {
        let mut delivery = Delivery::json(self.status, &self.body(voice, request_id));
        if let Some(ms) = self.retry_after_ms.filter(|_| !matches!(voice, Voice::Google | Voice::GoogleChat))
        {
            delivery.header("retry-after", &ms.div_ceil(1000).to_string());
            if voice == Voice::OpenAi {
                delivery.header("retry-after-ms", &ms.to_string());
            }
        }
        if voice == Voice::Anthropic {
            delivery
                .header("x-should-retry", if matches!(self.status, 429 | 500..) { "true" } else { "false" });
        }
        delivery
    }
}

const OUT_OF_QUOTA: &str = "You exceeded your current quota, please check your plan and billing details.";

fn openai(class: ErrorClass, protocol: Protocol, name: &str) -> Rejection {
    match class {
        ErrorClass::Authentication => invalid(
            "Incorrect API key provided: ***. You can find your API key at \
             https://platform.openai.com/account/api-keys.",
        )
        .status(401)
        .code("invalid_api_key"),
        ErrorClass::Permission => {
            invalid("You have insufficient permissions for this operation.").status(403)
        }
        ErrorClass::UnknownModel if protocol == Protocol::Responses => {
            invalid(format!("The requested model '{name}' does not exist."))
                .param("model")
                .code("model_not_found")
        }
        ErrorClass::UnknownModel => {
            invalid(format!("The model `{name}` does not exist or you do not have access to it."))
                .status(404)
                .code("model_not_found")
        }
        ErrorClass::InvalidRequest | ErrorClass::ContextOverflow => {
            invalid("Invalid value in the request.").code("invalid_value")
        }
        ErrorClass::TooLarge => invalid("Request entity too large.").status(413),
        ErrorClass::RateLimit => invalid(format!("Rate limit reached for {name} on requests per min (RPM)."))
            .status(429)
            .code("rate_limit_exceeded"),
        ErrorClass::Quota => invalid(OUT_OF_QUOTA).status(429).code("insufficient_quota"),
        ErrorClass::Server => {
            invalid("An error occurred while processing your request. You can retry your request.")
                .status(500)
                .code("server_error")
        }
        ErrorClass::Overloaded => invalid("Our servers are currently overloaded. Please try again later.")
            .status(503)
            .code("server_is_overloaded"),
    }
}

fn anthropic(class: ErrorClass, name: &str) -> Rejection {
    let (status, message) = match class {
        ErrorClass::Authentication => (401, "invalid x-api-key"),
        ErrorClass::Permission => {
            (403, "Your API key does not have permission to use the specified resource.")
        }
        ErrorClass::UnknownModel => return invalid(format!("model: {name}")).status(404),
        ErrorClass::InvalidRequest | ErrorClass::ContextOverflow => (400, "Invalid request data"),
        ErrorClass::TooLarge => (413, "Request exceeds the maximum size"),
        ErrorClass::RateLimit => (429, "This request would exceed your organization's rate limit."),
        ErrorClass::Quota => (402, "Your credit balance is too low to access the Anthropic API."),
        ErrorClass::Server => (500, "Internal server error"),
        ErrorClass::Overloaded => (529, "Overloaded"),
    };
    invalid(message).status(status)
}

fn google(class: ErrorClass, name: &str) -> Rejection {
    let exhausted = |period: &str| {
        let quota = format!("GenerateRequests{period}PerProjectPerModel");
        let violations = json!({"violations": [{"quotaId": quota, "quotaDimensions": {"model": name}}]});
        invalid(OUT_OF_QUOTA).status(429).detail("QuotaFailure", violations)
    };
    match class {
        ErrorClass::Authentication => invalid("API key not valid. Please pass a valid API key.")
            .detail("ErrorInfo", json!({"reason": "API_KEY_INVALID", "domain": "googleapis.com"})),
        ErrorClass::Permission => invalid("The caller does not have permission").status(403),
        ErrorClass::UnknownModel => invalid(format!(
            "models/{name} is not found for API version v1beta, or is not supported for generateContent. Call \
             ModelService.ListModels to see the list of available models and their supported methods."
        ))
        .status(404),
        ErrorClass::InvalidRequest | ErrorClass::ContextOverflow => invalid("Request contains an invalid argument."),
        ErrorClass::TooLarge => invalid("Request payload size exceeds the limit: 104857600 bytes."),
        ErrorClass::RateLimit => exhausted("PerMinute").code("rate_limit_exceeded"),
        ErrorClass::Quota => exhausted("PerDay").code("quota_exceeded"),
        ErrorClass::Server => invalid("An internal error has occurred. Please retry.").status(500),
        ErrorClass::Overloaded => {
            invalid("This model is currently experiencing high demand. Please try again later.").status(503)
        }
    }
}
