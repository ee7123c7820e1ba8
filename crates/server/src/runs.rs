//! `/interlingua/runs`, and the calls of tools whose outcome is unknown.

use std::io::Write;
use std::num::NonZeroU32;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Method, Response};
use hyper::body::Incoming;
use interlingua::json::{Document, Invalid, Node};
use interlingua::keys::Budget;
use interlingua::tools::{Output, Settlement};
use interlingua::{Client, Conversation, ErrorClass, Event, Failure, Protocol, Run, RunEvents};
use serde::Deserialize;
use serde_json::json;

use crate::endpoint::{Endpoint, decoded};
use crate::reply::{self, Payload};
use crate::{body, generate, guard};

const KEY_HEADER: &str = "idempotency-key";
/// The fields of a body that are no part of Chat Completions.
const OWN_FIELDS: [&str; 2] = ["mcp", "limits"];
/// Events that are ready leave together, up to about this many bytes.
const WRITE_BYTES: usize = 64 << 10;

pub(crate) enum Action {
    Start,
    Cancel(String),
    ListUnknown,
    Settle(String),
}

/// The endpoint at `path`, if it is one of these.
pub(crate) fn endpoint(path: &str, method: &Method) -> Option<Endpoint> {
    let (wanted, action) = match path.strip_prefix("/interlingua/")?.split('/').collect::<Vec<_>>()[..] {
        ["runs"] => (Method::POST, Action::Start),
        ["runs", key, "cancel"] => (Method::POST, Action::Cancel(decoded(key))),
        ["unknown-calls"] => (Method::GET, Action::ListUnknown),
        ["unknown-calls", key] => (Method::POST, Action::Settle(decoded(key))),
        _ => return None,
    };
    Some(if method == wanted { Endpoint::Runs(action) } else { Endpoint::WrongMethod })
}

pub(crate) async fn respond(
    client: &Client,
    action: Action,
    head: Parts,
    body: Incoming,
) -> Result<Response<Payload>, Failure> {
    let (client, config) = (client.on_behalf_of(guard::key(&head).cloned()), client.config());
    let body = body::read(&head.headers, body, config.max_body).await?;
    let answer = match action {
        Action::Start => return Ok(sse(client.run(&run(&head, body)?).await?, config.timeouts.keep_alive)),
        Action::Cancel(key) => json!({"cancelled": client.cancel_run(&key)}),
        Action::ListUnknown => json!({"calls": client.unknown_calls()?}),
        Action::Settle(key) => {
            client.settle(&key, settlement(&body)?).await.map(|()| json!({"settled": true}))?
        }
    };
    Ok(reply::json(200, answer.to_string().into()))
}

fn run(head: &Parts, body: Bytes) -> Result<Run, Failure> {
    let body = Document::parse(body).map_err(Failure::invalid_request)?;
    let mut conversation = Conversation::decode(Protocol::Chat, without_own_fields(body.root())?)?;
    generate::task(&head.headers)?.into_iter().for_each(|task| _ = conversation.task(task));
    generate::loss(&head.headers)?.into_iter().for_each(|loss| _ = conversation.loss(loss));
    let mut run = Run::new(conversation);
    read_own_fields(body.root(), &mut run).map_err(Failure::invalid_request)?;
    let header = |name| generate::header(&head.headers, name);
    if let Some(key) = header(KEY_HEADER) {
        run.key(key);
    }
    if let Some(id) = header("last-event-id").filter(|id| !id.is_empty()) {
        run.after(id.parse()?);
    }
    Ok(run)
}

fn without_own_fields(body: Node<'_>) -> Result<Bytes, Failure> {
    if !body.is_object() {
        return Err(Failure::invalid_request(body.expected("an object")));
    }
    let mut rest = vec![b'{'];
    for field in body.children().filter(|field| !OWN_FIELDS.iter().any(|name| field.is_named(name))) {
        let lead: &[u8] = if rest.len() > 1 { b",\"" } else { b"\"" };
        [lead, field.key().escaped(), b"\":", field.bytes()].iter().for_each(|part| rest.extend(*part));
    }
    rest.push(b'}');
    Ok(rest.into())
}

fn read_own_fields(body: Node<'_>, run: &mut Run) -> Result<(), Invalid> {
    if let Some(servers) = body.get("mcp") {
        servers.list(|name| name.str().map(|name| _ = run.mcp(&name)))?;
    }
    let Some(limits) = body.get("limits") else { return Ok(()) };
    if !limits.is_object() {
        return Err(limits.expected("an object"));
    }
    for limit in limits.children() {
        let text = String::from_utf8_lossy(limit.bytes());
        match &*limit.name() {
            "rounds" => {
                let rounds =
                    text.parse::<NonZeroU32>().map_err(|_| limit.expected("a whole number above zero"));
                run.max_rounds(rounds?.get())
            }
            "seconds" => {
                let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                run.max_time(time.ok_or_else(|| limit.expected("a number of seconds"))?)
            }
            "usd" => {
                run.max_cost(Budget::parse_usd(text.trim_matches('"')).map_err(|why| limit.invalid(why))?)
            }
            _ => return Err(limit.invalid("there is no such limit; use `rounds`, `seconds` or `usd`")),
        };
    }
    Ok(())
}

fn settlement(body: &[u8]) -> Result<Settlement, Failure> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        ran: bool,
        output: Option<String>,
        #[serde(default)]
        is_error: bool,
    }
    match serde_json::from_slice(body) {
        Ok(Body { ran: true, output: Some(text), is_error }) => {
            Ok(Settlement::Ran(Output { is_error, ..text.into() }))
        }
        Ok(Body { ran: false, output: None, is_error: false }) => Ok(Settlement::NotRun),
        _ => {
            let message = r#"send {"ran": true, "output": "what the model is told"} or {"ran": false}"#;
            Err(Failure::new(ErrorClass::InvalidRequest, message))
        }
    }
}

fn sse(events: RunEvents, keep_alive: Duration) -> Response<Payload> {
    let key = HeaderValue::try_from(events.key()).ok();
    let writes = stream::unfold(events, move |mut events| async move {
        let Ok(first) = tokio::time::timeout(keep_alive, events.next()).await else {
            return Some((Bytes::from_static(b": keep-alive\n\n"), events));
        };
        let (mut out, mut next) = (Vec::new(), Some(first?));
        while let Some(event) = next {
            frame(&event, &events, &mut out).ok()?;
            next = if out.len() < WRITE_BYTES { events.ready() } else { None };
        }
        Some((out.into(), events))
    });
    let mut response = reply::events(writes.boxed());
    response.headers_mut().extend(key.map(|key| (http::HeaderName::from_static(KEY_HEADER), key)));
    response
}

fn frame(event: &Event, events: &RunEvents, out: &mut Vec<u8>) -> std::io::Result<()> {
    write!(out, "id: {}\nevent: {}\ndata: ", events.id(), event.name())?;
    serde_json::to_writer(&mut *out, event)?;
    out.write_all(b"\n\n")
}
