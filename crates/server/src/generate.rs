//! The endpoints that take a request for a reply: to create it, count it or compact it.

use std::borrow::Cow;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use hyper::body::Incoming;
use interlingua::{Answer, Body, Call, Client, ErrorClass, Failure, LossPolicy, Protocol, Summary};

use crate::endpoint::{Action, Generate};
use crate::reply::{self, Payload};
use crate::{body, guard};

/// The header lists this many different codes. The rest are under `/interlingua/requests/{id}`.
const MAX_NOTE_CODES: usize = 24;
const MAX_TASK_LENGTH: usize = 256;
/// Reading a body of this size can take milliseconds, which the streams on its thread would have to wait.
const DECODE_APART_FROM: usize = 8 << 20;

pub(crate) async fn respond(
    client: &Client,
    protocol: Protocol,
    how: Generate,
    head: Parts,
    body: Incoming,
) -> Result<Response<Payload>, Failure> {
    let action = how.action;
    let key = guard::key(&head).cloned();
    let Answer { summary, body } = match (call(client, protocol, how, head, body).await, action) {
        (Err(failure), _) => client.refuse(key, failure),
        (Ok(call), Action::Create) => client.send(call).await,
        (Ok(call), Action::Compact) => Box::pin(client.compact(call)).await,
        (Ok(call), Action::Count) => return Ok(Box::pin(count(client, call)).await),
    };
    // A stream's headers leave before its cost is known.
    let cost = summary.cost.filter(|_| !matches!(body, Ok(Body::Stream(_))));
    let mut response = match body {
        Ok(Body::Whole(bytes)) => reply::json(200, bytes),
        Ok(Body::Stream(stream)) => reply::stream(protocol, stream),
        Err(failure) => reply::failure(protocol, &failure),
    };
    describe(&Summary { cost, ..summary }, response.headers_mut());
    Ok(response)
}

async fn count(client: &Client, call: Call) -> Response<Payload> {
    let protocol = call.protocol;
    let (summary, count) = client.count(call).await;
    let mut response = count.map_or_else(
        |failure| reply::failure(protocol, &failure),
        |count| {
            let source = HeaderValue::from_static(if count.is_estimate { "estimate" } else { "vendor" });
            let mut response = reply::json(200, count.body);
            response.headers_mut().insert("x-interlingua-count", source);
            response
        },
    );
    describe(&summary, response.headers_mut());
    response
}

pub(crate) async fn call(
    client: &Client,
    protocol: Protocol,
    how: Generate,
    head: Parts,
    body: Incoming,
) -> Result<Call, Failure> {
    let decode = if let Action::Count = how.action { Call::decode_count } else { Call::decode };
    let body = body::read(&head.headers, body, client.config().max_body).await?;
    let mut call = if body.len() < DECODE_APART_FROM {
        decode(protocol, body)?
    } else {
        body::apart(move || decode(protocol, body)).await?
    };
    if let Some((model, streams)) = how.in_path {
        (call.request.model, call.request.stream) = (model, Some(streams));
    }
    (call.task, call.loss) = (task(&head.headers)?, loss(&head.headers)?);
    call.key = guard::key(&head).cloned();
    Ok(Call { headers: head.headers, json_array: how.json_array, ..call })
}

fn invalid(message: &str) -> Failure {
    Failure::new(ErrorClass::InvalidRequest, message)
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

pub(crate) fn task(headers: &HeaderMap) -> Result<Option<String>, Failure> {
    match header(headers, "x-interlingua-task") {
        Some(task) if task.len() > MAX_TASK_LENGTH => {
            Err(invalid("x-interlingua-task is longer than 256 bytes; use a short id"))
        }
        task => Ok(task.map(String::from)),
    }
}

pub(crate) fn loss(headers: &HeaderMap) -> Result<Option<LossPolicy>, Failure> {
    match header(headers, "x-interlingua-loss").map(|policy| policy.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("strict") => Ok(Some(LossPolicy::Strict)),
        Some("report") => Ok(Some(LossPolicy::Report)),
        Some(_) => Err(invalid("x-interlingua-loss must be `strict` or `report`")),
    }
}

fn describe(summary: &Summary, headers: &mut HeaderMap) {
    let mut codes: Vec<&str> = Vec::new();
    for note in &summary.notes {
        if codes.len() < MAX_NOTE_CODES && !codes.contains(&&*note.code) {
            codes.push(&note.code);
        }
    }
    let mut set = |name: &'static str, value: &str| {
        // A model's name is the client's text, and may be unfit for a header.
        if let Some(value) = HeaderValue::try_from(value).ok().filter(|value| !value.is_empty()) {
            headers.insert(name, value);
        }
    };
    // The SDKs show the second and third in their errors.
    for name in ["x-interlingua-request-id", "x-request-id", "request-id"] {
        set(name, &summary.request_id);
    }
    set("x-interlingua-target", summary.target.as_deref().unwrap_or_default());
    set("x-interlingua-notes", &codes.join(","));
    set("x-interlingua-cost", &summary.cost.map(|usd| usd.to_string()).unwrap_or_default());
    if summary.cost.is_some() && summary.is_estimate {
        set("x-interlingua-usage", "estimate");
    }
}
