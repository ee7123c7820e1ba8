//! Errors.

use super::{PROTOCOL, repeated};
use crate::failure::{ErrorClass, Failure};
use crate::json::{Json, Writer};

/// Clients know an overflow by these words.
const OVERFLOW: &str = "exceeds the maximum number of tokens allowed";

pub(super) fn encode(failure: &Failure, out: &mut Writer) -> u16 {
    let needs_wording = failure.class == ErrorClass::ContextOverflow && !failure.message.contains(OVERFLOW);
    if let Some((status, error)) = original(failure).filter(|_| !needs_wording) {
        out.object(|out| out.field("error", error));
        return status;
    }
    let (status, name) = match (failure.class, failure.status) {
        (_, 402) if failure.is_own() => (402, "RESOURCE_EXHAUSTED"),
        (ErrorClass::QuotaExhausted, _) | (_, 429) => (429, "RESOURCE_EXHAUSTED"),
        (ErrorClass::ContextOverflow, _) => (400, "INVALID_ARGUMENT"),
        (_, 401) => (401, "UNAUTHENTICATED"),
        (_, 403) => (403, "PERMISSION_DENIED"),
        (_, 404) => (404, "NOT_FOUND"),
        (_, 409) => (409, "ABORTED"),
        (_, 501) => (501, "UNIMPLEMENTED"),
        (_, 502) => (502, "UNAVAILABLE"),
        (_, 503 | 529) => (503, "UNAVAILABLE"),
        (_, status @ (408 | 504)) => (status, "DEADLINE_EXCEEDED"),
        (_, status @ ..=499) => (status, "INVALID_ARGUMENT"),
        (_, status) => (status, "INTERNAL"),
    };
    let lead = if needs_wording { format!("The input token count {OVERFLOW}: ") } else { String::new() };
    out.object(|out| {
        out.member("error").object(|out| {
            out.field("code", status);
            out.field("message", lead + &failure.message);
            out.tag("status", name);
            let is_spent = failure.class == ErrorClass::QuotaExhausted;
            if failure.path.is_some() || failure.retry_after.is_some() || is_spent {
                out.member("details").array(|out| details(failure, out));
            }
        });
    });
    status
}

/// The upstream's error object, if it has the numeric code by which the SDKs notice one in a stream.
fn original(failure: &Failure) -> Option<(u16, Json)> {
    let original = failure.original(PROTOCOL)?;
    let document = original.body.document().ok()?;
    let error = repeated(document.root()).next()?.get("error")?;
    error.count(&["code"]).filter(|code| (400..600).contains(code)).map(|_| (original.status, error.json()))
}

fn details(failure: &Failure, out: &mut Writer) {
    if let Some(path) = &failure.path {
        out.object(|out| {
            out.tag("@type", "type.googleapis.com/google.rpc.BadRequest");
            out.member("fieldViolations").array(|out| {
                out.object(|out| {
                    out.field("field", path);
                    out.field("description", &failure.message);
                });
            });
        });
    }
    // Its status is that of a rate limit, so only this tells a client that waiting will not help.
    if failure.class == ErrorClass::QuotaExhausted {
        out.object(|out| {
            out.tag("@type", "type.googleapis.com/google.rpc.ErrorInfo");
            out.tag("reason", "QUOTA_EXHAUSTED");
        });
    }
    if let Some(wait) = failure.retry_after {
        out.object(|out| {
            out.tag("@type", "type.googleapis.com/google.rpc.RetryInfo");
            out.field("retryDelay", format!("{}s", wait.as_millis().div_ceil(1000)));
        });
    }
}
