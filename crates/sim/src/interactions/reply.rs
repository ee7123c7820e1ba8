//! Interactions and their events.

use serde_json::{Value, json};

use crate::answer::Answer;
use crate::context::{ALPHANUMERIC, Context, DIGITS, Writer};
use crate::events::{Events, Stage, pieces, sse};
use crate::json::{Json, sparse, with};
use crate::models::Vendor;
use crate::record::Usage;
use crate::script::Ending;

pub(super) struct Interaction {
    /// The input steps, inherited ones included.
    pub history: Vec<Value>,
}

fn steps(cx: &Context, answer: &Answer) -> Vec<Value> {
    let sign = |purpose| cx.sign(Vendor::Google, purpose);
    let mut steps = Vec::new();
    if let Some(query) = &answer.search {
        let id = cx.call_id("", 0, ALPHANUMERIC, 8);
        steps.push(json!({"type": "google_search_call", "id": id, "arguments": {"queries": [query]}, "signature": sign("call")}));
        let result = json!([{"search_suggestions": "<div>Simulated suggestions</div>"}]);
        steps.push(json!({"type": "google_search_result", "call_id": id, "result": result, "signature": sign("result")}));
    }
    if let Some(text) = &answer.reasoning {
        let summary = (!text.is_empty()).then(|| json!([{"type": "text", "text": text}]));
        steps.push(sparse(json!({"type": "thought", "signature": sign(""), "summary": summary})));
    }
    if !answer.text.is_empty() {
        let citations = answer.citations.iter().map(|page| {
            json!({"type": "url_citation", "url": page.url, "title": page.title, "start_index": 0, "end_index": answer.text.len()})
        });
        let citations = (!answer.citations.is_empty()).then(|| citations.collect::<Value>());
        let text = sparse(json!({"type": "text", "text": answer.text, "annotations": citations}));
        steps.push(json!({"type": "model_output", "content": [text]}));
    }
    steps.extend(answer.calls.iter().enumerate().map(|(index, call)| {
        let id = call.id.clone().unwrap_or_else(|| cx.call_id("call_", index, DIGITS, 12));
        json!({"type": "function_call", "id": id, "name": call.tool.name, "arguments": call.object()})
    }));
    steps
}

fn usage(usage: &Usage) -> Value {
    let searches = json!([{"type": "google_search", "count": usage.web_searches}]);
    sparse(json!({
        "total_tokens": usage.total(),
        "total_input_tokens": usage.total_input(),
        "total_cached_tokens": usage.cache_read,
        "total_output_tokens": usage.output,
        "total_tool_use_tokens": 0,
        "total_thought_tokens": usage.reasoning,
        "grounding_tool_count": (usage.web_searches > 0).then_some(searches),
    }))
}

impl Writer for Interaction {
    fn reply(&self, cx: &Context, answer: &Answer) -> Value {
        let (status, error) = match answer.ending {
            Ending::Stop if !answer.calls.is_empty() => ("requires_action", None),
            Ending::Stop if !answer.refused => ("completed", None),
            Ending::Length => ("incomplete", None),
            Ending::Unfinished => ("requires_continuation", None),
            Ending::Stop | Ending::Filtered => {
                ("failed", Some(("safety", "The response was blocked for safety.")))
            }
            Ending::Failed => {
                ("failed", Some(("malformed_function_call", "The model made a malformed function call.")))
            }
        };
        let id = (cx.body["store"] != false).then(|| cx.reply_id("v1_", ALPHANUMERIC, 60));
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let interaction = sparse(json!({
            "id": id,
            "object": "interaction",
            "model": cx.name,
            "status": status,
            "steps": steps(cx, answer),
            "errors": error.map(|(code, message)| json!([{"code": code, "message": message}])),
            "continuation_token": (answer.ending == Ending::Unfinished).then(|| cx.sign(Vendor::Google, "continuation")),
            "usage": usage(&answer.usage),
            "created": now,
            "updated": now,
            "service_tier": cx.body["service_tier"].as_str().unwrap_or("standard"),
        }));
        if let Some(id) = id {
            cx.state.save(cx.account, &id, interaction.clone(), self.history.clone());
        }
        interaction
    }

    fn events(&self, cx: &Context, reply: &Value) -> Events {
        let mut events = Events::default();
        let id = &reply["id"];
        let begun =
            sparse(json!({"id": id, "status": "in_progress", "object": "interaction", "model": cx.name}));
        events.add(Stage::Opening, json!({"interaction": begun, "event_type": "interaction.created"}));
        let update =
            json!({"interaction_id": id, "status": "in_progress", "event_type": "interaction.status_update"});
        events.add(Stage::Opening, sparse(update));
        for (index, step) in reply["steps"].items().iter().enumerate() {
            let (start, deltas) = split(step);
            events.add(Stage::Frame, json!({"index": index, "step": start, "event_type": "step.start"}));
            for delta in deltas {
                events
                    .add(Stage::Content, json!({"index": index, "delta": delta, "event_type": "step.delta"}));
            }
            events.add(Stage::Frame, json!({"index": index, "event_type": "step.stop"}));
        }
        let ended = sparse(with(reply, json!({"steps": null})));
        events.add(Stage::Ending, json!({"interaction": ended, "event_type": "interaction.completed"}));
        events.push(Stage::Ending, sse("done", &"[DONE]"));
        events
    }

    fn failure(&self, _: &Value, error: &Value, _: usize) -> String {
        sse("error", &with(error, json!({"event_type": "error"})))
    }
}

/// A step as it starts, and the deltas that fill it.
fn split(step: &Value) -> (Value, Vec<Value>) {
    let bare = sparse(json!({"type": step["type"], "id": step["id"], "call_id": step["call_id"]}));
    match step["type"].text() {
        "thought" => {
            let summary = pieces(step["summary"][0]["text"].text());
            let summary = summary
                .map(|piece| json!({"type": "thought_summary", "content": {"type": "text", "text": piece}}));
            (
                bare,
                summary
                    .chain([json!({"type": "thought_signature", "signature": step["signature"]})])
                    .collect(),
            )
        }
        "model_output" => {
            let content = &step["content"][0];
            let text = pieces(content["text"].text()).map(|piece| json!({"type": "text", "text": piece}));
            let cited = content
                .get("annotations")
                .map(|all| json!({"type": "text_annotation_delta", "annotations": all}));
            (bare, text.chain(cited).collect())
        }
        "function_call" => {
            let arguments = step["arguments"].to_string();
            let deltas =
                pieces(&arguments).map(|piece| json!({"type": "arguments_delta", "arguments": piece}));
            (with(step, json!({"arguments": {}})), deltas.collect())
        }
        _ => (bare, vec![sparse(with(step, json!({"id": null, "call_id": null})))]),
    }
}
