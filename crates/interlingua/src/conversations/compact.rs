//! `POST /v1/responses/compact`, which is a response to a compaction trigger in another shape.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{At, Document, Json};
use interlingua_core::model::Request;

use super::form::{message, says};
use super::{items, restore};
use crate::{Answer, Body, Call, Client};

const TRIGGER: &[u8] = br#"{"input":[{"type":"compaction_trigger"}]}"#;

impl Client {
    /// Answers a Responses request with its user messages and one `compaction` item that stands for the rest.
    pub async fn compact(&self, mut call: Call) -> Answer {
        let kept = match self.add_trigger(&mut call) {
            Ok(kept) => kept,
            Err(failure) => return self.refuse(call.key, failure),
        };
        let mut answer = self.send(call).await;
        if let Ok(Body::Whole(response)) = &answer.body {
            answer.body = compacted(response.clone(), &kept).map(Body::Whole);
        }
        answer
    }

    /// Gives the messages that the compacted conversation keeps.
    fn add_trigger(&self, call: &mut Call) -> Result<Vec<Json>, Failure> {
        restore(self, call)?;
        let request = &mut call.request;
        let input = request.document.as_ref().and_then(|document| document.root().get("input"));
        let given = input.map(|input| match input.is_array() {
            true => input.json(),
            false => Json::build(|out| out.array(|out| out.value(message(input).unwrap_or(input.json())))),
        });
        let given = given.unwrap_or(Json::EMPTY_OBJECT).document()?;
        let listed = items::listed(&crate::exchange::new_id(), given.root());
        let is_users = given.root().children().map(|item| says(item, "role", "user"));
        let kept =
            listed.into_iter().zip(is_users).filter_map(|((_, item), keep)| keep.then_some(item)).collect();
        let mut trigger = Request::decode(Protocol::Responses, TRIGGER.into())?.turns;
        // It has no place in the client's request.
        for turn in &mut trigger {
            let turn = turn.edit();
            turn.at = At::default();
            turn.blocks.iter_mut().for_each(|block| block.at = turn.at);
        }
        request.turns.append(&mut trigger);
        request.stream = None;
        request.settings.edit().store = Some(false.into());
        Ok(kept)
    }
}

fn compacted(response: Bytes, kept: &[Json]) -> Result<Bytes, Failure> {
    let response = Document::parse(response)?;
    let response = response.root();
    let mut output = response.get("output").into_iter().flat_map(|output| output.children());
    let item = output.find(|item| says(*item, "type", "compaction"));
    let item =
        item.ok_or_else(|| Failure::new(ErrorClass::ServerError, "the upstream gave no compaction item"))?;
    let body = Json::build(|out| {
        out.object(|out| {
            for name in ["id", "created_at", "usage"] {
                out.field(name, response.get(name).map(|value| value.json()));
            }
            out.tag("object", "response.compaction");
            out.member("output")
                .array(|out| kept.iter().chain([&item.json()]).for_each(|item| out.value(item)));
        });
    });
    Ok(body.bytes().clone())
}
