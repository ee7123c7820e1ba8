//! Which class an upstream's error belongs to. Vendors' statuses mislead, so codes and wording come first.

use std::ops::Range;

use super::ErrorClass::{self, *};

/// What an error says about itself, in lower case.
pub(super) struct Signs {
    /// `None` for an error inside a stream that names no status.
    pub status: Option<u16>,
    /// Its codes, types and reasons.
    pub tags: Vec<String>,
    pub message: String,
}

enum Sign {
    Tag(&'static [&'static str]),
    TagPart(&'static str),
    Says(&'static [&'static str]),
    /// For faults of the account, since the rest of a message may repeat what a caller wrote.
    Opens(&'static [&'static str]),
}

struct Rule {
    /// The statuses that the rule is for. An error without a status meets every rule.
    within: Range<u16>,
    sign: Sign,
    class: ErrorClass,
    status: u16,
}

const fn rule(within: Range<u16>, class: ErrorClass, status: u16, sign: Sign) -> Rule {
    Rule { within, sign, class, status }
}

use Sign::{Opens, Says, Tag, TagPart};

const ANY: Range<u16> = 400..600;
const CLIENT: Range<u16> = 400..500;
/// Only errors without a status.
const UNSTATED: Range<u16> = 0..0;

/// The first rule that fits decides.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    // These repeat a name or value of the caller's, which may read like anything below.
    rule(CLIENT, InvalidRequest, 400, Tag(&["unknown_parameter", "invalid_value", "string_above_max_length"])),
    rule(CLIENT, InvalidRequest, 400, Says(&["extra inputs are not permitted", "invalid json payload"])),

    rule(ANY, QuotaExhausted, 429, Tag(&[
        "insufficient_quota", "credit_balance_exhausted", "organization_usage_limit_exceeded", "quota_exceeded",
        "billing_error", "billing_hard_limit_reached", "billing_not_active", "payment_required",
        "usage_limit_reached", "quota_exhausted", "exceeded_current_quota_error",
    ])),
    rule(ANY, QuotaExhausted, 429, TagPart("spend_limit")),
    rule(ANY, QuotaExhausted, 429, TagPart("perday")),
    rule(CLIENT, QuotaExhausted, 429, Opens(&[
        "your credit balance is too low", "you have reached your specified", "insufficient balance",
        "insufficient credits", "your prepayment credits are depleted", "your project has exceeded its",
    ])),

    // One request is larger than the account's whole allowance for a minute, so waiting cannot help.
    rule(CLIENT, TooLarge, 413, Opens(&["request too large for"])),
    rule(400..401, TooLarge, 413, Says(&["too many total text bytes", "request payload size exceeds"])),
    rule(ANY, TooLarge, 413, Tag(&["request_too_large"])),

    rule(ANY, ContextOverflow, 400, Tag(&[
        "context_length_exceeded", "exceed_context_size_error", "too_many_prompt_tokens",
        "model_context_window_exceeded",
    ])),
    rule(400..429, ContextOverflow, 400, Says(OVERFLOW)),
    rule(500..501, ContextOverflow, 400, Says(OVERFLOW)),

    rule(CLIENT, Authentication, 401, Tag(&[
        "invalid_api_key", "wrong_api_key", "api_key_invalid", "api_key_expired", "authentication_error",
        "authentication", "unauthenticated",
    ])),
    rule(400..401, Authentication, 401, Opens(&["incorrect api key", "api key not valid", "api key expired"])),

    rule(CLIENT, UnknownModel, 404, Tag(&[
        "model_not_found", "invalid_model", "model_decommissioned", "deploymentnotfound", "unknown_model",
    ])),
    rule(400..401, UnknownModel, 404, Says(&[
        "invalid model id", "model not exist", "supported api model names", "is not a valid model id",
        "unexpected model name format", "model not found", "invalid model name",
    ])),
    rule(404..405, InvalidRequest, 400, Says(&["is not supported in this model"])),
    rule(404..405, UnknownModel, 404, Opens(&["model", "the model"])),
    // What is missing is something that the request names, which no other target has either.
    rule(404..405, InvalidRequest, 404, Says(&[
        "previous response", "with id", "file not found", "no such file", "container", "cachedcontent",
        "requested entity was not found",
    ])),

    // The model wrote a call that its vendor could not accept.
    rule(ANY, ToolFailure, 502, Tag(&["tool_use_failed"])),

    // llama.cpp answers 500 to some faults of the request.
    rule(500..501, InvalidRequest, 400, Says(&[
        "input is not supported", "requires --jinja", "cannot use both", "cannot make get request",
    ])),
    rule(500..600, ServerError, 503, Opens(&["service unavailable", "overloaded"])),

    rule(UNSTATED, RateLimit, 429, Tag(&[
        "rate_limit_error", "rate_limit_exceeded", "ratelimitreached", "too_many_requests", "slow_down",
        "resource_exhausted",
    ])),
    rule(UNSTATED, ServerError, 529, Tag(&["overloaded_error"])),
    rule(UNSTATED, ServerError, 503, Tag(&["server_is_overloaded", "unavailable", "service_unavailable"])),
    rule(UNSTATED, Network, 504, Tag(&["timeout_error", "deadline_exceeded", "timeout"])),
    rule(UNSTATED, Authentication, 403, Tag(&["permission_error", "permission_denied"])),
    rule(UNSTATED, UnknownModel, 404, Tag(&["not_found_error", "not_found"])),
    rule(UNSTATED, InvalidRequest, 400, TagPart("invalid")),
    rule(UNSTATED, InvalidRequest, 400, TagPart("policy")),
    rule(UNSTATED, InvalidRequest, 400, Tag(&["content_filter", "failed_precondition", "out_of_range"])),
    rule(UNSTATED, ServerError, 500, Tag(&["server_error", "api_error", "internal"])),
];

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "maximum prompt length",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the context length",
    "context length exceeded",
    "available context size",
    "context size has been exceeded",
    "greater than the context length",
    "reduce the length of the messages",
    "exceeded model token limit",
];

impl Signs {
    /// The class, and the status that says it truly.
    pub fn classify(&self) -> (ErrorClass, u16) {
        let applies = |rule: &&Rule| self.status.is_none_or(|status| rule.within.contains(&status));
        let by_rule = RULES.iter().filter(applies).find(|rule| self.shows(&rule.sign));
        by_rule.map_or_else(|| by_status(self.status), |rule| (rule.class, rule.status))
    }

    fn shows(&self, sign: &Sign) -> bool {
        match sign {
            Tag(tags) => self.tags.iter().any(|tag| tags.contains(&tag.as_str())),
            TagPart(part) => self.tags.iter().any(|tag| tag.contains(part)),
            Says(phrases) => phrases.iter().any(|phrase| self.message.contains(phrase)),
            Opens(phrases) => phrases.iter().any(|phrase| self.message.starts_with(phrase)),
        }
    }
}

fn by_status(status: Option<u16>) -> (ErrorClass, u16) {
    match status {
        Some(status @ (401 | 403)) => (Authentication, status),
        Some(402) => (QuotaExhausted, 402),
        Some(404) => (UnknownModel, 404),
        Some(408 | 504 | 524) => (Network, 504),
        Some(413) => (TooLarge, 413),
        Some(429) => (RateLimit, 429),
        // A lock that timed out, a lack of spare capacity, and a call that the vendor cancelled.
        Some(409 | 498 | 499) => (ServerError, 503),
        Some(400..500) => (InvalidRequest, 400),
        Some(status @ (500 | 503 | 529)) => (ServerError, status),
        _ => (ServerError, 502),
    }
}
