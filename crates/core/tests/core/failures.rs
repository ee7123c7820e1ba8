//! Errors get the class that their meaning calls for, and reach every client in a form that it acts on.

use std::time::{Duration, SystemTime};

use interlingua_core::Protocol::{self, *};
use interlingua_core::failure::ErrorClass::{self, *};
use interlingua_core::failure::Failure;
use interlingua_core::json::{Document, Writer};
use interlingua_core::model::Reply;
use interlingua_core::stream::Inlet;
use serde_json::{Value, json};

use crate::recordings::{self, Recording};

/// What each recorded error means, by its vendor and some words of its body. All others are faults of the request.
const MEANINGS: &[(&str, &str, ErrorClass)] = &[
    ("anthropic", "invalid x-api-key", Authentication),
    ("anthropic", "API key is invalid", Authentication),
    ("anthropic", "\"model: ", UnknownModel),
    ("anthropic", "tokens > 200000", ContextOverflow),
    ("anthropic", "> 9000000", TooLarge),
    ("anthropic", "input tokens per minute", RateLimit),
    ("cerebras", "Wrong API Key", Authentication),
    ("cerebras", "not enabled for your organization", Authentication),
    ("cerebras", "does not exist", UnknownModel),
    ("deepseek", "Authentication Fails", Authentication),
    ("deepseek", "Not Exist", UnknownModel),
    ("deepseek", "but you passed", UnknownModel),
    ("google", "pass a valid API key", Authentication),
    ("google", "is not found for API version", UnknownModel),
    ("google", "GenerateContentRequest.model", UnknownModel),
    ("google", "input token count", ContextOverflow),
    ("google", "high demand", ServerError),
    // The daily allowance is among those that it lists.
    ("google", "exceeded your current quota", QuotaExhausted),
    // Google's words for any 429. A used-up allowance has the code `quota_exceeded` instead.
    ("google", "Resource has been exhausted", RateLimit),
    ("groq", "Invalid API Key", Authentication),
    ("groq", "does not exist", UnknownModel),
    ("groq", "failed_generation", ToolFailure),
    ("llamacpp", "Invalid API Key", Authentication),
    ("llamacpp", "Context size", ContextOverflow),
    ("llamacpp", "n_ctx", ContextOverflow),
    ("mistral", "Unauthorized", Authentication),
    ("mistral", "Invalid model", UnknownModel),
    ("mistral", "Service unavailable", ServerError),
    ("openai", "Incorrect API key", Authentication),
    ("openai", "insufficient permissions", Authentication),
    ("openai", "You are not allowed", Authentication),
    ("openai", "invalid model ID", UnknownModel),
    ("openai", "The requested model", UnknownModel),
    ("openai", "Please adjust your input", ContextOverflow),
    ("openai", "tokens must be reduced", TooLarge),
    ("openai", "You can retry your request", ServerError),
    ("openrouter", "valid model ID", UnknownModel),
    ("openrouter", "temporarily rate-limited", RateLimit),
    ("openrouter", "provider_unavailable", ServerError),
    ("perplexity", "Invalid API key", Authentication),
    ("perplexity", "total length of all messages", ContextOverflow),
    ("xai", "Incorrect API key", Authentication),
];

fn body_of(recording: &Recording) -> &str {
    recording.stream.as_deref().or(recording.response.as_deref().map(|body| body.get())).unwrap()
}

/// The failure as the exchange would come by it.
fn read(protocol: Protocol, recording: &Recording) -> Failure {
    let body = bytes::Bytes::from(body_of(recording).to_owned());
    if recording.status != 200 {
        return Failure::from_upstream(protocol, recording.status, body);
    } else if recording.stream.is_none() {
        return Reply::decode(protocol, Document::parse(body).unwrap().root()).unwrap_err();
    }
    let mut inlet = Inlet::new(protocol);
    inlet.feed(body);
    let error = std::iter::from_fn(|| inlet.next_frame().transpose()).find_map(Result::err);
    error.or_else(|| inlet.finish().err()).unwrap()
}

fn recorded() -> Vec<(Protocol, Failure, Recording)> {
    let of = |protocol| {
        let errors = recordings::load(protocol).into_iter().filter(|one| !one.succeeded());
        errors.map(move |one| (protocol, read(protocol, &one), one))
    };
    Protocol::ALL.into_iter().flat_map(of).collect()
}

fn told(client: Protocol, failure: &Failure) -> (u16, Value) {
    let mut out = Writer::default();
    let status = client.codec().encode_failure(failure, &mut out);
    (status, serde_json::from_slice::<Value>(&out.into_bytes()).unwrap()["error"].take())
}

fn upstream(status: u16, body: &Value) -> Failure {
    Failure::from_upstream(Chat, status, body.to_string().into())
}

#[test]
fn every_recorded_error_gets_the_class_of_its_meaning_and_a_readable_message() {
    let (errors, mut unused) = (recorded(), MEANINGS.to_vec());
    for (_, failure, recording) in &errors {
        let is_it = |(vendor, words, _): &(&str, &str, _)| {
            *vendor == recording.vendor && body_of(recording).contains(words)
        };
        let meaning = MEANINGS.iter().find(|meaning| is_it(meaning)).map_or(InvalidRequest, |one| one.2);
        unused.retain(|meaning| !is_it(meaning));
        assert_eq!(failure.class, meaning, "{}: {failure}", recording.id);
        let is_raw = failure.message.contains("\"message\"") || failure.message.starts_with("the upstream");
        assert!(!is_raw && failure.message.len() > 8, "{}: {failure}", recording.id);
    }
    assert!(errors.is_empty() || errors.len() > 180 && unused.is_empty(), "{unused:?}");
}

#[test]
fn p33_every_recorded_error_reaches_every_client_in_its_own_terms() {
    for (protocol, failure, recording) in recorded() {
        for client in Protocol::ALL {
            let (status, error) = told(client, &failure);
            let case = format!("{} to {client}: {status} {error}", recording.id);
            let message = error["message"].as_str().expect(&case);
            assert!(message.contains(&failure.message), "{case}");
            let is_vendors = status == recording.status || error["status_code"] == status;
            let is_passed_on = client == protocol && is_vendors && status < 500;
            let fits = match failure.class {
                ContextOverflow => status == 400,
                _ if is_passed_on => true,
                Authentication => status == recording.status.max(401),
                UnknownModel => status == 404,
                InvalidRequest => status == 400,
                TooLarge => status == 413,
                RateLimit => status == 429,
                QuotaExhausted => status == if client == Messages { 402 } else { 429 },
                _ => status >= 500,
            };
            assert!(fits, "{case}");
            let is_known = match (failure.class, client) {
                (ContextOverflow, Chat | Responses) => error["code"] == "context_length_exceeded",
                (ContextOverflow, Messages) => message.starts_with("prompt is too long"),
                (ContextOverflow, _) => message.contains("exceeds the maximum number of tokens allowed"),
                (QuotaExhausted, Chat | Responses) => error["code"] == "insufficient_quota",
                (_, Chat | Responses) => true,
                (_, Messages) => error["type"].is_string(),
                (_, GenerateContent) => error["code"] == status && error["status"].is_string(),
                (_, Interactions) => error["code"].is_string(),
            };
            assert!(is_known, "{case}");
        }
    }
}

#[test]
fn documented_errors_get_their_class_and_status() {
    let typed = |kind: &str, message: &str| json!({"error": {"type": kind, "message": message}});
    let coded = |code: &str, message: &str| json!({"error": {"code": code, "message": message}});
    let quota = |id: &str| {
        json!([{"error": {"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota",
            "details": [{"violations": [{"quotaId": id}]}]}}])
    };
    let capped = json!({"error": {"type": "rate_limit_error", "message": "No more",
        "details": {"error_code": "enforced_spend_limit_reached"}}});
    let bad = "invalid_request_error";
    for (status, body, expected) in [
        (429, typed("insufficient_quota", "Check your plan"), (QuotaExhausted, 429)),
        (429, coded("project_spend_limit_exceeded", "No more"), (QuotaExhausted, 429)),
        (429, capped, (QuotaExhausted, 429)),
        (400, typed(bad, "You have reached your specified API usage limits."), (QuotaExhausted, 429)),
        (429, quota("RequestsPerDayPerProject"), (QuotaExhausted, 429)),
        (429, quota("RequestsPerMinutePerProject"), (RateLimit, 429)),
        (403, typed("permission_error", "Not for this key"), (Authentication, 403)),
        (404, typed("not_found_error", "File not found: file_1"), (InvalidRequest, 404)),
        (404, json!({"detail": "Not Found"}), (UnknownModel, 404)),
        (529, typed("overloaded_error", "Overloaded"), (ServerError, 503)),
        (503, coded("server_is_overloaded", "Busy"), (ServerError, 503)),
        (504, typed("timeout_error", "Too slow"), (Network, 504)),
        (
            400,
            coded("string_above_max_length", "Invalid 'tools[0].name': string too long"),
            (InvalidRequest, 400),
        ),
        (400, coded("unknown_parameter", "Unknown parameter: 'prompt is too long'"), (InvalidRequest, 400)),
        (400, typed(bad, "insufficient balance: Extra inputs are not permitted"), (InvalidRequest, 400)),
    ] {
        let failure = upstream(status, &body);
        assert_eq!((failure.class, failure.status), expected, "{body}");
    }
}

#[test]
fn errors_without_a_status_are_known_by_their_codes() {
    for (error, expected) in [
        (json!({"type": "overloaded_error"}), (ServerError, 529)),
        (json!({"type": "rate_limit_error"}), (RateLimit, 429)),
        (json!({"type": "invalid_request_error", "code": "context_length_exceeded"}), (ContextOverflow, 400)),
        (json!({"type": "invalid_request_error", "code": "insufficient_quota"}), (QuotaExhausted, 429)),
        (json!({"code": "invalid_prompt"}), (InvalidRequest, 400)),
        (json!({"code": "deadline_exceeded"}), (Network, 504)),
        (json!({"code": 503, "status": "UNAVAILABLE"}), (ServerError, 503)),
        (json!({"code": 1500}), (ServerError, 502)),
    ] {
        let event = Document::parse(json!({"type": "error", "error": error}).to_string().into()).unwrap();
        let failure = Failure::in_reply(Messages, event.root());
        assert_eq!((failure.class, failure.status), expected, "{error}");
    }
}

#[test]
fn a_body_that_is_not_json_is_told_in_short() {
    let page = "<html><head><title>502 Bad\n Gateway</title></head><body>…</body></html>";
    assert_eq!(
        Failure::from_upstream(Chat, 502, page.into()).message,
        "the upstream answered 502: 502 Bad Gateway"
    );
    assert_eq!(Failure::from_upstream(Chat, 503, "".into()).message, "the upstream answered 503");
}

#[test]
fn p33_an_overflow_keeps_its_numbers() {
    for message in [
        "The input token count (130500) exceeds the maximum number of tokens allowed (128000).",
        "This model's maximum context length is 128,000 tokens. However, you requested 130,500 tokens.",
    ] {
        let (_, error) = told(Messages, &upstream(400, &json!({"error": {"message": message}})));
        assert_eq!(
            error["message"],
            format!("prompt is too long: 130500 tokens > 128000 maximum. {message}")
        );
    }
}

#[test]
fn p34_waits_are_read_from_headers_details_and_wording() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_445_412_450);
    let plain = json!({"error": {"message": "Slow down"}});
    let detailed = json!({"error": {"message": "Slow down", "details": [{"retryDelay": "3.5s"}]}});
    let worded = |message: &str| json!({"error": {"message": message}});
    for (body, header, millis) in [
        (&plain, ("retry-after", "20"), Some(20_000)),
        (&plain, ("retry-after-ms", "250"), Some(250)),
        (&plain, ("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(30_000)),
        (&plain, ("retry-after", "Wed, 21 Oct 2015 07:00:00 GMT"), Some(0)),
        (&plain, ("retry-after", "-1"), None),
        (&plain, ("retry-after", "1e18"), Some(86_400_000)),
        (&detailed, ("retry-after", "soon"), Some(3500)),
        (&detailed, ("retry-after", "9"), Some(9000)),
        (&worded("Please try again in 1m2.5s. Visit us."), ("", ""), Some(62_500)),
        (&worded("Please retry after 6 seconds."), ("", ""), Some(6000)),
        (&worded("Please try again in a while."), ("", ""), None),
    ] {
        let failure = upstream(429, body).with_headers(|name| (name == header.0).then_some(header.1), now);
        assert_eq!(failure.retry_after.map(|wait| wait.as_millis()), millis, "{body} {header:?}");
        assert!(failure.is_retryable());
    }
    let refused =
        upstream(429, &plain).with_headers(|name| (name == "x-should-retry").then_some("false"), now);
    assert!(!refused.is_retryable());
}
