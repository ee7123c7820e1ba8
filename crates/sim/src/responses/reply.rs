//! Response objects and their events.

use serde_json::{Value, json};

use super::items;
use crate::answer::Answer;
use crate::context::{ALPHANUMERIC, Context, HEX, Writer, unix_time};
use crate::events::{Events, Stage, pieces, sse};
use crate::json::{Json, sparse, with};
use crate::models::Vendor;
use crate::record::Usage;
use crate::route::Action;
use crate::script::Ending;

pub(super) struct Response {
    /// The input, with what it inherited and referred to.
    pub history: Vec<Value>,
}

/// Each item without its id, and that id's prefix.
fn output(cx: &Context, answer: &Answer) -> Vec<(&'static str, Value)> {
    let mut output = Vec::new();
    if let Some(text) = &answer.reasoning {
        let summary: Value =
            (!text.is_empty()).then(|| json!({"type": "summary_text", "text": text})).into_iter().collect();
        output.push(("rs", json!({"type": "reasoning", "encrypted_content": cx.sign(Vendor::OpenAi, ""), "summary": summary})));
    }
    if let Some(query) = &answer.search {
        let action = json!({"type": "search", "query": query, "queries": [query]});
        output.push(("ws", json!({"type": "web_search_call", "status": "completed", "action": action})));
    }
    if !answer.text.is_empty() || answer.calls.is_empty() {
        let citations = answer.citations.iter().map(|citation| {
            let (url, title, end) = (&citation.url, &citation.title, answer.text.chars().count());
            json!({"type": "url_citation", "url": url, "title": title, "start_index": 0, "end_index": end})
        });
        let part = if answer.refused {
            json!({"type": "refusal", "refusal": answer.text})
        } else {
            json!({"type": "output_text", "annotations": citations.collect::<Value>(), "logprobs": [], "text": answer.text})
        };
        let status = if answer.ending == Ending::Stop { "completed" } else { "incomplete" };
        let phase = if answer.calls.is_empty() { "final_answer" } else { "commentary" };
        let message = json!({"type": "message", "status": status, "content": [part], "phase": phase, "role": "assistant"});
        output.push(("msg", message));
    }
    for (index, call) in answer.calls.iter().enumerate() {
        let (prefix, kind, field) = if call.tool.freeform {
            ("ctc", "custom_tool_call", "input")
        } else {
            ("fc", "function_call", "arguments")
        };
        let id = call.id.clone().unwrap_or_else(|| cx.call_id("call_", index, ALPHANUMERIC, 24));
        let item = json!({
            "type": kind, "status": "completed", field: call.arguments, "call_id": id, "name": call.tool.name,
            "namespace": call.tool.namespace,
        });
        output.push((prefix, sparse(item)));
    }
    output
}

fn usage(usage: &Usage) -> Value {
    json!({
        "input_tokens": usage.total_input(),
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write + usage.cache_write_long,
            "cache_write_tokens_details": {"ttl_30m_tokens": usage.cache_write, "ttl_12h_tokens": usage.cache_write_long},
        },
        "output_tokens": usage.total_output(),
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total(),
    })
}

impl Writer for Response {
    fn reply(&self, cx: &Context, answer: &Answer) -> Value {
        let compacts = cx.action == Action::Compact
            || self.history.last().is_some_and(|item| item["type"] == "compaction_trigger");
        let output = match compacts {
            true => {
                vec![("cmp", json!({"type": "compaction", "encrypted_content": cx.sign(Vendor::OpenAi, "")}))]
            }
            false => output(cx, answer),
        };
        let (stem, reasoned) = (items::stem(cx), !compacts && answer.reasoning.is_some());
        let output = output.into_iter().enumerate();
        let output = output.map(|(index, (prefix, item))| {
            with(&json!({"id": items::mint(prefix, &stem, index, reasoned)}), item)
        });
        let (status, reason) = match answer.ending {
            Ending::Stop => ("completed", None),
            Ending::Length => ("incomplete", Some("max_output_tokens")),
            Ending::Unfinished => ("incomplete", Some("steered")),
            Ending::Filtered => ("incomplete", Some("content_filter")),
            Ending::Failed => ("failed", None),
        };
        let error = json!({"code": "server_error", "message": "The model failed to generate a response."});
        let echo = |field: &str, default: Value| {
            Some(&cx.body[field]).filter(|sent| sent.given()).cloned().unwrap_or(default)
        };
        let id = cx.reply_id("resp_", HEX, 50);
        let response = json!({
            "id": id,
            "object": if cx.action == Action::Compact { "response.compaction" } else { "response" },
            "created_at": unix_time(),
            "status": status,
            "error": (status == "failed").then_some(error),
            "incomplete_details": reason.map(|reason| json!({"reason": reason})),
            "instructions": cx.body["instructions"],
            "max_output_tokens": cx.body["max_output_tokens"],
            "model": cx.name,
            "output": output.collect::<Value>(),
            "parallel_tool_calls": echo("parallel_tool_calls", json!(true)),
            "previous_response_id": cx.body["previous_response_id"],
            "reasoning": cx.body["reasoning"],
            "service_tier": cx.body["service_tier"].as_str().filter(|tier| *tier != "auto").unwrap_or("default"),
            "store": echo("store", json!(true)),
            "text": echo("text", json!({"format": {"type": "text"}})),
            "tool_choice": echo("tool_choice", json!("auto")),
            "tools": echo("tools", json!([])),
            "usage": usage(&answer.usage),
            "metadata": echo("metadata", json!({})),
        });
        if response["store"] == true {
            for item in response["output"].items() {
                cx.state.save(cx.account, item["id"].text(), item.clone(), Vec::new());
            }
            cx.state.save(cx.account, &id, response.clone(), self.history.clone());
        }
        response
    }

    fn events(&self, _: &Context, reply: &Value) -> Events {
        let mut stream = Stream::default();
        let begun = json!({"response": unfinished(reply, "in_progress", Value::Null)});
        stream.send(Stage::Opening, "created", &begun, json!({}));
        stream.send(Stage::Opening, "in_progress", &begun, json!({}));
        reply["output"].items().iter().enumerate().for_each(|(index, item)| stream.item(index, item));
        stream.send(Stage::Ending, reply["status"].text(), &json!({}), json!({"response": reply}));
        stream.0
    }

    fn failure(&self, reply: &Value, error: &Value, sent: usize) -> String {
        let error = &error["error"];
        let code = error["code"].as_str().unwrap_or(error["type"].text());
        let response = unfinished(reply, "failed", json!({"code": code, "message": error["message"]}));
        let failed = json!({"type": "response.failed", "response": response, "sequence_number": sent + 1});
        sse("error", &json!({"type": "error", "error": error, "sequence_number": sent}))
            + &sse("response.failed", &failed)
    }
}

fn unfinished(reply: &Value, status: &str, error: Value) -> Value {
    with(
        reply,
        json!({"status": status, "error": error, "incomplete_details": null, "output": [], "usage": null}),
    )
}

#[derive(Default)]
struct Stream(Events);

impl Stream {
    fn send(&mut self, stage: Stage, name: &str, place: &Value, fields: Value) {
        let head = json!({"type": format!("response.{name}"), "sequence_number": self.0.0.len()});
        self.0.add(stage, with(&head, with(place, fields)));
    }

    /// The deltas and annotations of `holder`'s `field`, then the event that repeats it whole.
    fn text(&mut self, name: &str, place: &Value, holder: &Value, field: &str) {
        for piece in pieces(holder[field].text()) {
            self.send(Stage::Content, &format!("{name}.delta"), place, json!({"delta": piece}));
        }
        for (index, annotation) in holder["annotations"].items().iter().enumerate() {
            let fields = json!({"annotation_index": index, "annotation": annotation});
            self.send(Stage::Content, &format!("{name}.annotation.added"), place, fields);
        }
        self.send(Stage::Frame, &format!("{name}.done"), place, json!({field: holder[field]}));
    }

    fn item(&mut self, index: usize, item: &Value) {
        let emptied = match item["type"].text() {
            "message" => json!({"status": "in_progress", "content": []}),
            "function_call" => json!({"status": "in_progress", "arguments": ""}),
            "custom_tool_call" => json!({"status": "in_progress", "input": ""}),
            "reasoning" => json!({"summary": [], "encrypted_content": null}),
            _ => json!({}),
        };
        let outer = json!({"output_index": index});
        self.send(Stage::Frame, "output_item.added", &outer, json!({"item": sparse(with(item, emptied))}));
        let place = json!({"item_id": item["id"], "output_index": index});
        match item["type"].text() {
            "function_call" => {
                let place = with(&place, json!({"name": item["name"]}));
                self.text("function_call_arguments", &place, item, "arguments");
            }
            "custom_tool_call" => self.text("custom_tool_call_input", &place, item, "input"),
            "web_search_call" => ["in_progress", "searching", "completed"].iter().for_each(|step| {
                self.send(Stage::Frame, &format!("web_search_call.{step}"), &place, json!({}))
            }),
            _ => {}
        }
        for part in item["summary"].items() {
            let place = with(&place, json!({"summary_index": 0}));
            let empty = with(part, json!({"text": ""}));
            self.send(Stage::Frame, "reasoning_summary_part.added", &place, json!({"part": empty}));
            self.text("reasoning_summary_text", &place, part, "text");
            self.send(Stage::Frame, "reasoning_summary_part.done", &place, json!({"part": part}));
        }
        for part in item["content"].items() {
            self.part(&with(&place, json!({"content_index": 0})), part);
        }
        self.send(Stage::Frame, "output_item.done", &outer, json!({"item": item}));
    }

    fn part(&mut self, place: &Value, part: &Value) {
        let refusal = part["type"] == "refusal";
        let empty = if refusal { json!({"refusal": ""}) } else { json!({"text": "", "annotations": []}) };
        self.send(Stage::Frame, "content_part.added", place, json!({"part": with(part, empty)}));
        if refusal {
            self.text("refusal", place, part, "refusal");
        } else {
            self.text("output_text", &with(place, json!({"logprobs": []})), part, "text");
        }
        self.send(Stage::Frame, "content_part.done", place, json!({"part": part}));
    }
}
