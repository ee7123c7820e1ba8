//! The error body that OpenAI's protocols share.

use crate::Protocol;
use crate::failure::{ErrorClass, Failure};
use crate::json::Writer;

/// Clients compact their history when they read this code.
const OVERFLOW: &str = "context_length_exceeded";

/// Writes an error body and returns its HTTP status.
pub(super) fn encode(protocol: Protocol, failure: &Failure, out: &mut Writer) -> u16 {
    if let Some(original) = failure.original(protocol).filter(|_| serves(failure)) {
        out.value(&original.body);
        return original.status;
    }
    let (status, kind) = match (failure.class, failure.status) {
        (ErrorClass::ContextOverflow, _) => (400, "invalid_request_error"),
        (ErrorClass::QuotaExhausted, _) => (429, "insufficient_quota"),
        (_, 429) => (429, "rate_limit_error"),
        (_, 529) => (503, "server_error"),
        (_, status @ ..500) => (status, "invalid_request_error"),
        (_, status) => (status, "server_error"),
    };
    out.object(|out| {
        out.member("error").object(|out| {
            out.field("message", &failure.message);
            out.tag("type", kind);
            out.field("param", &failure.path);
            out.field("code", code(failure));
        });
    });
    status
}

/// The code of a failure. Clients act on some of OpenAI's, so those come before any other vendor's.
pub(super) fn code(failure: &Failure) -> &str {
    let own = failure.code.as_deref().filter(|_| failure.is_own());
    match (failure.class, failure.status) {
        (ErrorClass::ContextOverflow, _) => OVERFLOW,
        (ErrorClass::QuotaExhausted, _) => own.unwrap_or("insufficient_quota"),
        (ErrorClass::RateLimit, _) => own.unwrap_or("rate_limit_exceeded"),
        (ErrorClass::UnknownModel, _) => own.unwrap_or("model_not_found"),
        (ErrorClass::Authentication, 401) => own.unwrap_or("invalid_api_key"),
        (_, 503 | 529) => own.unwrap_or("server_is_overloaded"),
        (class, _) => failure.code.as_deref().unwrap_or(class.name()),
    }
}

/// Whether the upstream's own body has the code that clients act on. Lookalike servers have others.
fn serves(failure: &Failure) -> bool {
    failure.class != ErrorClass::ContextOverflow || failure.code.as_deref() == Some(OVERFLOW)
}
