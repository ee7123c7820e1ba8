//! Chat completions and their chunks.

use serde_json::{Value, json};

use crate::answer::Answer;
use crate::context::{ALPHANUMERIC, Context, Writer, unix_time};
use crate::events::{Events, Stage, pieces, sse};
use crate::json::{Json, sparse, with};
use crate::models::{SHORT_IDS, Vendor};
use crate::record::Usage;
use crate::script::Ending;

pub(super) struct Completion {
    pub host: Vendor,
}

impl Completion {
    fn message(&self, cx: &Context, answer: &Answer) -> Value {
        let signs = self.host == Vendor::Google && answer.reasoning.is_some();
        let signature = signs.then(|| json!({"google": {"thought_signature": cx.sign(Vendor::Google, "")}}));
        let calls = answer.calls.iter().enumerate().map(|(index, call)| {
            let id = call.id.clone().unwrap_or_else(|| match self.host {
                _ if cx.model.has(SHORT_IDS) => cx.call_id("", index, ALPHANUMERIC, 9),
                Vendor::Anthropic => cx.call_id("toolu_01", index, ALPHANUMERIC, 22),
                _ => cx.call_id("call_", index, ALPHANUMERIC, 24),
            });
            let (kind, field) =
                if call.tool.freeform { ("custom", "input") } else { ("function", "arguments") };
            sparse(json!({
                "id": id, "type": kind, kind: {"name": call.tool.name, field: call.arguments},
                "extra_content": signature.as_ref().filter(|_| index == 0),
            }))
        });
        let citations = answer.citations.iter().map(|citation| {
            let (url, title, end) = (&citation.url, &citation.title, answer.text.chars().count());
            json!({"type": "url_citation", "url_citation": {"url": url, "title": title, "start_index": 0, "end_index": end}})
        });
        let silent = answer.refused || (answer.text.is_empty() && !answer.calls.is_empty());
        let reasoning =
            answer.reasoning.as_ref().filter(|text| self.host == Vendor::Other && !text.is_empty());
        let always = json!({
            "role": "assistant",
            "content": (!silent).then_some(&answer.text),
            "refusal": answer.refused.then_some(&answer.text),
            "annotations": citations.collect::<Value>(),
        });
        let sometimes = json!({
            "reasoning_content": reasoning,
            "tool_calls": (!answer.calls.is_empty()).then(|| calls.collect::<Value>()),
            "extra_content": signature.as_ref().filter(|_| answer.calls.is_empty()),
        });
        with(&always, sparse(sometimes))
    }

    fn usage(&self, usage: &Usage) -> Value {
        let totals = json!({
            "prompt_tokens": usage.total_input(),
            "completion_tokens": usage.total_output(),
            "total_tokens": usage.total(),
        });
        let details = match self.host {
            Vendor::Anthropic => json!({}),
            // Gemini's thoughts show only in the total.
            Vendor::Google => {
                json!({"completion_tokens": usage.output, "prompt_tokens_details": {"cached_tokens": usage.cache_read}})
            }
            Vendor::OpenAi | Vendor::Other => json!({
                "prompt_tokens_details": {
                    "cached_tokens": usage.cache_read,
                    "cache_write_tokens": usage.cache_write + usage.cache_write_long,
                },
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            }),
        };
        with(&totals, details)
    }
}

impl Writer for Completion {
    fn reply(&self, cx: &Context, answer: &Answer) -> Value {
        let finish = match answer.ending {
            Ending::Stop if answer.calls.is_empty() => "stop",
            Ending::Stop => "tool_calls",
            Ending::Length | Ending::Unfinished => "length",
            Ending::Filtered => "content_filter",
            Ending::Failed => "error",
        };
        let message = self.message(cx, answer);
        let choices = (0..cx.body["n"].as_u64().unwrap_or(1)).map(
            |index| json!({"index": index, "message": message, "logprobs": null, "finish_reason": finish}),
        );
        json!({
            "id": cx.reply_id("chatcmpl-", ALPHANUMERIC, 29), "object": "chat.completion", "created": unix_time(),
            "model": cx.name, "choices": choices.collect::<Value>(), "usage": self.usage(&answer.usage),
        })
    }

    fn events(&self, cx: &Context, reply: &Value) -> Events {
        let mut events = Events::default();
        let base = json!({
            "id": reply["id"], "object": "chat.completion.chunk", "created": reply["created"], "model": cx.name,
        });
        let mut send = |stage, delta: Value, finish: &Value| {
            for choice in reply["choices"].items() {
                let choices = json!([{"index": choice["index"], "delta": delta, "finish_reason": finish}]);
                events.add(stage, with(&base, json!({"choices": choices})));
            }
        };
        let (choice, open) = (&reply["choices"][0], &Value::Null);
        let message = &choice["message"];
        let content = message["content"].given().then_some("");
        send(Stage::Opening, json!({"role": "assistant", "content": content, "refusal": null}), open);
        for field in ["reasoning_content", "content", "refusal"] {
            pieces(message[field].text()).for_each(|piece| send(Stage::Content, json!({field: piece}), open));
        }
        if !message["annotations"].items().is_empty() {
            send(Stage::Content, json!({"annotations": message["annotations"]}), open);
        }
        for (index, call) in message["tool_calls"].items().iter().enumerate() {
            let whole = with(call, json!({"index": index}));
            if self.host == Vendor::Google {
                send(Stage::Content, json!({"tool_calls": [whole]}), open);
                continue;
            }
            let kind = call["type"].text();
            let field = if kind == "custom" { "input" } else { "arguments" };
            let start = with(&whole, json!({kind: {"name": call[kind]["name"], field: ""}}));
            send(Stage::Frame, json!({"tool_calls": [start]}), open);
            for piece in pieces(call[kind][field].text()) {
                send(Stage::Content, json!({"tool_calls": [{"index": index, kind: {field: piece}}]}), open);
            }
        }
        send(
            Stage::Ending,
            sparse(json!({"extra_content": message["extra_content"]})),
            &choice["finish_reason"],
        );
        if cx.body["stream_options"]["include_usage"] == true {
            events.add(Stage::Ending, with(&base, json!({"choices": [], "usage": reply["usage"]})));
        }
        events.push(Stage::Ending, sse("", &"[DONE]"));
        events
    }

    fn failure(&self, _: &Value, error: &Value, _: usize) -> String {
        sse("", error)
    }
}
