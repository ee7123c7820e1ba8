//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Reading, Reply, Wire, elements, named_event};
use crate::payload::{Conversation, TOOL};

pub struct Messages;

impl Messages {
    fn message(
        &self,
        reply: &Reply,
        content: Value,
        stop_reason: Option<&str>,
        output_tokens: usize,
    ) -> Value {
        json!({
            "model": self.model(), "id": reply.id("msg_"), "type": "message", "role": "assistant",
            "content": content, "stop_reason": stop_reason, "stop_sequence": null,
            "usage": {
                "input_tokens": reply.input_tokens, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0,
                "output_tokens": output_tokens, "service_tier": "standard",
            },
        })
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn event(data: Value) -> String {
    named_event("type", &data)
}

impl Wire for Messages {
    fn name(&self) -> &'static str {
        "messages"
    }

    fn model(&self) -> &'static str {
        "claude-sonnet-5-5"
    }

    fn path(&self, _: &str, _: bool) -> String {
        "/v1/messages".into()
    }

    fn request(&self, conversation: &Conversation, model: &str, stream: bool) -> Value {
        let Conversation { system, tools, question, image, rounds } = conversation;
        let mut content = vec![text(question)];
        let source =
            image.as_ref().map(|data| json!({"type": "base64", "media_type": "image/png", "data": data}));
        content.extend(source.map(|source| json!({"type": "image", "source": source})));
        let mut messages = vec![json!({"role": "user", "content": content})];
        for round in rounds {
            let call =
                json!({"type": "tool_use", "id": round.id, "name": round.tool, "input": round.arguments});
            let result = json!({"type": "tool_result", "tool_use_id": round.id, "content": round.result});
            messages.push(json!({"role": "assistant", "content": [text(&round.remark), call]}));
            messages.push(json!({"role": "user", "content": [result]}));
        }
        let mut request = json!({"model": model, "max_tokens": 8192, "system": system, "messages": messages, "stream": stream});
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}));
            request["tools"] = tools.collect();
        }
        request
    }

    fn reply(&self, reply: &Reply) -> Value {
        self.message(reply, json!([text(&reply.text())]), Some("end_turn"), reply.output_tokens())
    }

    fn opening(&self, reply: &Reply) -> Vec<String> {
        vec![
            event(json!({"type": "message_start", "message": self.message(reply, json!([]), None, 1)})),
            event(json!({"type": "content_block_start", "index": 0, "content_block": text("")})),
            event(json!({"type": "ping"})),
        ]
    }

    fn delta(&self, reply: &Reply, index: usize) -> String {
        let delta = json!({"type": "text_delta", "text": reply.deltas[index]});
        event(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
    }

    fn closing(&self, reply: &Reply) -> Vec<String> {
        closing(reply, "end_turn")
    }

    fn call(&self, reply: &Reply) -> Value {
        let thinking = json!({"type": "thinking", "thinking": reply.text(), "signature": reply.signature()});
        let content = json!([thinking, call(reply, reply.input())]);
        self.message(reply, content, Some("tool_use"), reply.output_tokens())
    }

    fn call_events(&self, reply: &Reply) -> Vec<String> {
        let start =
            json!({"type": "content_block_start", "index": 0, "content_block": call(reply, json!({}))});
        let mut events = self.opening(reply);
        events[1] = event(start);
        events.extend(reply.fragments().map(|piece| {
            let delta = json!({"type": "input_json_delta", "partial_json": piece});
            event(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
        }));
        events.extend(closing(reply, "tool_use"));
        events
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        reading.add_parts(&reply["content"]);
        for call in elements(&reply["content"]).filter(|block| block["type"] == "tool_use") {
            reading.begin_call(&call["id"]);
            reading.add_arguments(&call["input"]);
        }
        reading.ended = reply["stop_reason"] == reading.ending("end_turn", "tool_use");
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        reading.add(&event["content_block"]["text"]);
        reading.add(&event["delta"]["text"]);
        reading.begin_call(&event["content_block"]["id"]);
        reading.add_arguments(&event["delta"]["partial_json"]);
        reading.ended = event["type"] == "message_stop";
    }
}

fn call(reply: &Reply, input: Value) -> Value {
    json!({"type": "tool_use", "id": reply.id("toolu_"), "name": TOOL, "input": input})
}

fn closing(reply: &Reply, stop_reason: &str) -> Vec<String> {
    let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
    let usage = json!({"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens()});
    vec![
        event(json!({"type": "content_block_stop", "index": 0})),
        event(json!({"type": "message_delta", "delta": delta, "usage": usage})),
        event(json!({"type": "message_stop"})),
    ]
}
