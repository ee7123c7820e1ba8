//! Errors.

use super::PROTOCOL;
use crate::failure::{ErrorClass, Failure};
use crate::json::Writer;

/// Clients compact their history when they read these words.
const OVERFLOW: &str = "exceeds the maximum number of tokens allowed";

fn needs_wording(failure: &Failure) -> bool {
    failure.class == ErrorClass::ContextOverflow && !failure.message.contains(OVERFLOW)
}

pub(super) fn encode(failure: &Failure, out: &mut Writer) -> u16 {
    if let Some(original) = failure.original(PROTOCOL).filter(|_| !needs_wording(failure)) {
        out.value(&original.body);
        return original.status;
    }
    out.object(|out| encode_member(failure, out));
    status_and_code(failure).0
}

/// Writes the member `error`, which an error body and an error event share.
pub(super) fn encode_member(failure: &Failure, out: &mut Writer) {
    let vendors_code = failure.original(PROTOCOL).and(failure.code.as_deref());
    let lead = if needs_wording(failure) { format!("The input {OVERFLOW}: ") } else { String::new() };
    out.member("error").object(|out| {
        out.field("code", vendors_code.unwrap_or(status_and_code(failure).1));
        out.field("message", lead + &failure.message);
    });
}

fn status_and_code(failure: &Failure) -> (u16, &'static str) {
    match (failure.class, failure.status) {
        (ErrorClass::ContextOverflow, _) => (400, "invalid_request"),
        (_, 402) => (402, "payment_required"),
        (ErrorClass::QuotaExhausted, _) => (429, "quota_exceeded"),
        (_, 401) => (401, "authentication"),
        (_, 403) => (403, "permission_denied"),
        (_, 404) => (404, "not_found"),
        (_, 429) => (429, "rate_limit_exceeded"),
        (_, 503 | 529) => (503, "service_unavailable"),
        (_, 504) => (504, "deadline_exceeded"),
        (_, status @ ..500) => (status, "invalid_request"),
        (_, status) => (status, "api_error"),
    }
}
