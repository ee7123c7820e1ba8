//! Recorded requests of the client's protocol, each answered with a recorded reply of the upstream's.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;

use crate::client::{Client, excerpt, succeeded};
use crate::mock::{Mock, Recorded};
use crate::protocol::{Pair, Protocol, Reading};
use crate::proxy::{Proxy, ROUTE};
use crate::workload::Load;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/recordings");

/// Exchanges that are not a plain generation, or whose reply makes sense only after its own request.
const UNFIT_TAGS: [&str; 9] = [
    "error",
    "error-in-200",
    "count-tokens",
    "stateful",
    "structured",
    "builtin-tools",
    "refusal",
    "audio",
    "video",
];
/// Fields that bind the reply, which an unrelated one would break.
const BINDING_FIELDS: [&str; 6] =
    ["tool_choice", "toolConfig", "stop", "stop_sequences", "response_format", "n"];

pub struct Exchange {
    name: String,
    request: Bytes,
    reply: Recorded,
    text: String,
}

/// The exchanges to measure, which are those that the gateway does not refuse to translate.
pub async fn load(mock: &Mock, pair: Pair, gateway: Option<&Proxy>, load: Load) -> Result<Vec<Exchange>> {
    let mut replies = [Vec::new(), Vec::new()];
    for line in lines(pair.upstream)? {
        let stream = line["stream"].as_str();
        let body = stream.map_or_else(|| line["response"].to_string(), |events| events.to_owned());
        let is_vendor = ["openai", "anthropic", "google"].iter().any(|&vendor| line["vendor"] == vendor);
        let reading = Reading::of(pair.upstream, body.as_bytes(), stream.is_some()).unwrap_or_default();
        if is_vendor && reading.ended && !has_tag(&line, &["max-tokens"]) {
            let recorded = Recorded { body: body.into(), stream: stream.is_some() };
            replies[usize::from(recorded.stream)].push((line["id"].to_string(), recorded, reading.text));
        }
    }
    let mut replies = replies.map(|replies| replies.into_iter().cycle());
    let mut client = match gateway {
        Some(gateway) => Some(Client::connect(gateway.endpoint, load).await?),
        None => None,
    };
    let mut exchanges = Vec::new();
    for mut line in lines(pair.client)? {
        let mut request = line["request"].take();
        let binds = |field: &&str| !request[*field].is_null() && request[*field] != "auto";
        if !request.is_object() || BINDING_FIELDS.iter().any(binds) {
            continue;
        }
        if let Some(model) = request.get_mut("model") {
            *model = ROUTE.into();
        }
        let path = line["path"].as_str().unwrap_or_default();
        let stream = request["stream"] == true || path.contains(":streamGenerateContent");
        let (id, reply, text) = replies[usize::from(stream)].next().context("no reply is recorded")?;
        let name = format!("{} answered by {id}", line["id"]);
        let exchange = Exchange { name, request: request.to_string().into(), reply, text };
        if let Some(client) = &mut client {
            mock.replay(exchange.reply.clone());
            let response = client.post(exchange.request.clone(), stream).await?;
            let refused = response.status() == 400;
            response.collect().await?;
            if refused {
                continue;
            }
        }
        exchanges.push(exchange);
    }
    ensure!(!exchanges.is_empty(), "the gateway refused every request");
    Ok(exchanges)
}

/// Goes through all the exchanges, at least once and until the time is up, and counts the checked replies.
pub async fn repeat(
    exchanges: &[Exchange],
    mock: &Mock,
    proxy: &Proxy,
    load: Load,
    duration: Duration,
) -> Result<usize> {
    let (mut client, start, mut replies) = (Client::connect(proxy.endpoint, load).await?, Instant::now(), 0);
    while replies == 0 || start.elapsed() < duration {
        for Exchange { name, request, reply, text } in exchanges {
            mock.replay(reply.clone());
            let response = succeeded(client.post(request.clone(), reply.stream).await?).await;
            let body = response.with_context(|| name.clone())?.collect().await?.to_bytes();
            let reading =
                Reading::of(proxy.endpoint.protocol, &body, reply.stream).with_context(|| name.clone())?;
            ensure!(reading.text == *text && reading.ended, "{name} went wrong: {}", excerpt(&body));
        }
        replies += exchanges.len();
    }
    Ok(replies)
}

fn lines(protocol: Protocol) -> Result<Vec<Value>> {
    let path = Path::new(FOLDER).join(protocol.name()).with_extension("jsonl");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut lines = text.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    lines.retain(|line| line["status"] == 200 && line["method"].is_null() && !has_tag(line, &UNFIT_TAGS));
    Ok(lines)
}

fn has_tag(line: &Value, tags: &[&str]) -> bool {
    line["tags"].as_array().is_some_and(|own| tags.iter().any(|&tag| own.iter().any(|own| own == tag)))
}
