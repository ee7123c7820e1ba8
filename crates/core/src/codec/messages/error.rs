//! Errors.

use super::PROTOCOL;
use crate::failure::{ErrorClass, Failure};
use crate::json::Writer;

/// Clients compact their history when they read these words.
const OVERFLOW: &str = "prompt is too long";
/// On this code the SDK's tool runner, which asks for a thread by default, sends its whole history instead.
const NO_THREADS: &str = "thread_unsupported_request";

pub(super) fn encode(failure: &Failure, out: &mut Writer) -> u16 {
    let needs_wording = failure.class == ErrorClass::ContextOverflow && !failure.message.contains(OVERFLOW);
    if let Some(original) = failure.original(PROTOCOL).filter(|_| !needs_wording) {
        out.value(&original.body);
        return original.status;
    }
    let (status, kind) = match (failure.class, failure.status) {
        (ErrorClass::QuotaExhausted, _) => (402, "billing_error"),
        (_, 401) => (401, "authentication_error"),
        (_, 403) => (403, "permission_error"),
        (_, 404) => (404, "not_found_error"),
        (_, 413) => (413, "request_too_large"),
        (_, 429) => (429, "rate_limit_error"),
        (_, 503 | 529) => (529, "overloaded_error"),
        (_, 504) => (504, "timeout_error"),
        (_, status @ ..500) => (status, "invalid_request_error"),
        (_, status) => (status, "api_error"),
    };
    let lead = match failure.overflow() {
        _ if !needs_wording => String::new(),
        // From this form clients learn how much to cut.
        Some((needed, limit)) => format!("{OVERFLOW}: {needed} tokens > {limit} maximum. "),
        None => format!("{OVERFLOW}: "),
    };
    out.object(|out| {
        out.tag("type", "error");
        out.member("error").object(|out| {
            out.tag("type", kind);
            out.field("message", lead + &failure.message);
            if failure.path.as_deref().is_some_and(|path| path.split('.').next() == Some("thread")) {
                out.member("details").object(|out| out.tag("error_code", NO_THREADS));
            }
        });
    });
    status
}
