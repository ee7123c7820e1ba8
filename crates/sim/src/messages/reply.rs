//! Claude's messages and their events.

use serde_json::{Value, json};

use super::thinking::Chain;
use crate::answer::Answer;
use crate::cache::truncate;
use crate::context::{ALPHANUMERIC, Context, Writer};
use crate::events::{Events, Stage, pieces, sse};
use crate::json::{Json, sparse, with};
use crate::models::Vendor;
use crate::record::Usage;
use crate::script::Ending;

pub(super) struct Message {
    pub chain: Chain,
    /// The id of a search at which the previous reply paused; this one opens with its result.
    pub resumed_search: Option<Value>,
}

impl Message {
    fn content(&self, cx: &Context, answer: &Answer) -> Vec<Value> {
        let encrypted = || cx.sign(Vendor::Anthropic, "page");
        let search = |index: usize, query: &str| {
            let id = cx.call_id("srvtoolu_01", index, ALPHANUMERIC, 22);
            json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": query}})
        };
        let found = |id: &Value| {
            let pages = answer.citations.iter().map(|page| {
                json!({"type": "web_search_result", "title": page.title, "url": page.url, "encrypted_content": encrypted()})
            });
            json!({"type": "web_search_tool_result", "tool_use_id": id, "content": pages.collect::<Value>()})
        };
        let mut content: Vec<Value> = self.resumed_search.iter().map(found).collect();
        content.extend(answer.reasoning.iter().map(|text| match answer.redacted {
            true => json!({"type": "redacted_thinking", "data": self.chain.sign(cx, "")}),
            false => json!({"type": "thinking", "thinking": text, "signature": self.chain.sign(cx, text)}),
        }));
        if let Some(query) = &answer.search {
            let call = search(0, query);
            let result = found(&call["id"]);
            content.extend([call, result]);
        }
        if !answer.text.is_empty() {
            let citations = answer.citations.iter().map(|page| {
                json!({
                    "type": "web_search_result_location", "cited_text": truncate(&answer.text, 30),
                    "url": page.url, "title": page.title, "encrypted_index": encrypted(),
                })
            });
            let citations = (!answer.citations.is_empty()).then(|| citations.collect::<Value>());
            content.push(sparse(json!({"type": "text", "text": answer.text, "citations": citations})));
        }
        content.extend(answer.calls.iter().enumerate().map(|(index, call)| {
            let id = call.id.clone().unwrap_or_else(|| cx.call_id("toolu_01", index, ALPHANUMERIC, 22));
            json!({"type": "tool_use", "id": id, "name": call.tool.name, "input": call.object()})
        }));
        if answer.ending == Ending::Unfinished {
            content.push(search(1, "more"));
        }
        content
    }
}

fn usage(usage: &Usage) -> Value {
    let searches = json!({"web_search_requests": usage.web_searches, "web_fetch_requests": 0});
    sparse(json!({
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write + usage.cache_write_long,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": usage.cache_write_long,
        },
        "output_tokens": usage.total_output(),
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
        "server_tool_use": (usage.web_searches > 0).then_some(searches),
        "service_tier": "standard",
    }))
}

impl Writer for Message {
    fn reply(&self, cx: &Context, answer: &Answer) -> Value {
        let reason = match answer.ending {
            Ending::Filtered => "refusal",
            _ if answer.refused => "refusal",
            Ending::Stop if answer.stopped_by.is_some() => "stop_sequence",
            Ending::Stop if answer.calls.is_empty() => "end_turn",
            Ending::Stop => "tool_use",
            Ending::Length => "max_tokens",
            Ending::Unfinished => "pause_turn",
            Ending::Failed => "schema_enforcement_failed",
        };
        let details = json!({"type": "refusal", "category": null, "explanation": null});
        let message = json!({
            "id": cx.reply_id("msg_01", ALPHANUMERIC, 22), "type": "message", "role": "assistant", "model": cx.name,
            "content": self.content(cx, answer), "stop_reason": reason, "stop_sequence": answer.stopped_by,
            "stop_details": (reason == "refusal").then_some(details), "usage": usage(&answer.usage),
        });
        let dropped = cx.body["thinking"]["block_binding"].given().then_some(&self.chain.dropped);
        with(&message, sparse(json!({"input_transformations": dropped})))
    }

    fn events(&self, _: &Context, reply: &Value) -> Events {
        let mut events = Events::default();
        let usage = |changes: Value| sparse(with(&reply["usage"], changes));
        let begun = json!({
            "content": [], "stop_reason": null, "stop_sequence": null, "stop_details": null,
            "usage": usage(json!({"output_tokens": 1, "output_tokens_details": null, "server_tool_use": null})),
        });
        events.add(Stage::Opening, json!({"type": "message_start", "message": with(reply, begun)}));
        events.add(Stage::Opening, json!({"type": "ping"}));
        for (index, block) in reply["content"].items().iter().enumerate() {
            let (emptied, deltas) = split(block);
            let start =
                json!({"type": "content_block_start", "index": index, "content_block": with(block, emptied)});
            events.add(if deltas.is_empty() { Stage::Content } else { Stage::Frame }, start);
            for delta in deltas {
                events.add(
                    Stage::Content,
                    json!({"type": "content_block_delta", "index": index, "delta": delta}),
                );
            }
            events.add(Stage::Frame, json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({
            "stop_reason": reply["stop_reason"], "stop_sequence": reply["stop_sequence"],
            "stop_details": reply["stop_details"],
        });
        let usage = usage(json!({"cache_creation": null, "service_tier": null}));
        events.add(Stage::Ending, json!({"type": "message_delta", "delta": delta, "usage": usage}));
        events.add(Stage::Ending, json!({"type": "message_stop"}));
        events
    }

    fn failure(&self, _: &Value, error: &Value, _: usize) -> String {
        sse("error", error)
    }
}

/// The fields of a block that start empty, and the deltas that fill them.
fn split(block: &Value) -> (Value, Vec<Value>) {
    match block["type"].text() {
        "text" => {
            let citations = block["citations"]
                .items()
                .iter()
                .map(|cited| json!({"type": "citations_delta", "citation": cited}));
            let text = pieces(block["text"].text()).map(|piece| json!({"type": "text_delta", "text": piece}));
            let emptied = json!({"text": "", "citations": block["citations"].given().then(|| json!([]))});
            (sparse(emptied), citations.chain(text).collect())
        }
        "thinking" => {
            let text = pieces(block["thinking"].text())
                .map(|piece| json!({"type": "thinking_delta", "thinking": piece}));
            let signature = json!({"type": "signature_delta", "signature": block["signature"]});
            (json!({"thinking": "", "signature": ""}), text.chain([signature]).collect())
        }
        "tool_use" | "server_tool_use" => {
            // Claude opens with an empty fragment, and sends no other for a call without arguments.
            let input = Some(block["input"].to_string()).filter(|input| input != "{}").unwrap_or_default();
            let fragments = [""].into_iter().chain(pieces(&input));
            (
                json!({"input": {}}),
                fragments.map(|piece| json!({"type": "input_json_delta", "partial_json": piece})).collect(),
            )
        }
        _ => (json!({}), Vec::new()),
    }
}
