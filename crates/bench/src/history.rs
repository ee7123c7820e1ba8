//! Histories that only the gateway's store can complete, made by holding the conversation turn by turn.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::client::{Client, Endpoint, Template};
use crate::mock::{Mock, Script};
use crate::payload::{Content, Conversation, Round, Writer};
use crate::protocol::Pair;
use crate::workload::{History, Load};

/// The request for the turn after the last. The mock will want the whole history with it, and every signature.
pub async fn play(
    mock: &Mock,
    gateway: Endpoint,
    pair: Pair,
    load: Load,
    scale: usize,
    seed: u64,
) -> Result<Template> {
    let mut writer = Writer::new(seed);
    let mut conversation = (load.conversation)(&mut writer, scale);
    let rounds = std::mem::take(&mut conversation.rounds);
    let signatures = if pair.upstream.name() == "chat" { 0 } else { rounds.len() };
    let request = |conversation: &Conversation, previous: Option<&str>| {
        let mut request = pair.client.request(conversation, gateway.model, false);
        if load.history == History::Chained {
            chain(&mut request, previous);
        }
        request
    };
    mock.play(Script { load, content: Content::default() });
    let (mut client, mut previous) = (Client::connect(gateway, load).await?, None);
    for round in rounds {
        let turn = Template::of(&mut conversation, load, Content::default(), |now| {
            request(now, previous.as_deref())
        })?;
        let (serial, body) = turn.fill();
        let reply = client.ask((serial, body)).await?.check().await?;
        conversation.stamp(serial);
        let (id, arguments) =
            (reply.call.context("the call has no id")?, serde_json::from_str(&reply.arguments)?);
        conversation.rounds.push(Round { id, arguments, ..round });
        previous = Some(reply.id);
    }
    let content = Content { signatures, ..writer.content };
    Template::of(&mut conversation, load, content, |now| request(now, previous.as_deref()))
}

/// Leaves a Responses request only its newest item.
fn chain(request: &mut Value, previous: Option<&str>) {
    request["input"] = json!([request["input"].as_array_mut().and_then(Vec::pop)]);
    request["store"] = true.into();
    request["previous_response_id"] = previous.into();
}
