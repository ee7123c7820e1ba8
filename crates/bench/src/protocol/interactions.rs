//! Gemini Interactions.

use serde_json::{Value, json};

use super::{DONE, Reading, Reply, Wire, elements, named_event};
use crate::payload::{Conversation, TOOL};

pub struct Interactions;

impl Interactions {
    fn interaction(&self, reply: &Reply, status: &str) -> Value {
        json!({"id": reply.id("v1_"), "status": status, "object": "interaction", "model": self.model()})
    }

    fn finished(&self, reply: &Reply, status: &str) -> Value {
        let mut interaction = self.interaction(reply, status);
        interaction["usage"] = json!({
            "total_tokens": reply.total_tokens(), "total_input_tokens": reply.input_tokens,
            "total_cached_tokens": 0, "total_output_tokens": reply.output_tokens(), "total_thought_tokens": 0,
        });
        for time in ["created", "updated"] {
            interaction[time] = "2027-01-01T12:00:00Z".into();
        }
        interaction
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn event(data: Value) -> String {
    named_event("event_type", &data)
}

impl Wire for Interactions {
    fn name(&self) -> &'static str {
        "interactions"
    }

    fn model(&self) -> &'static str {
        "gemini-3.8-flash"
    }

    fn path(&self, _: &str, _: bool) -> String {
        "/v1beta/interactions".into()
    }

    fn request(&self, conversation: &Conversation, model: &str, stream: bool) -> Value {
        let Conversation { system, tools, question, image, rounds } = conversation;
        let mut content = vec![text(question)];
        content.extend(
            image.as_ref().map(|data| json!({"type": "image", "mime_type": "image/png", "data": data})),
        );
        let mut input = vec![json!({"type": "user_input", "content": content})];
        for round in rounds {
            input.extend([
                json!({"type": "model_output", "content": [text(&round.remark)]}),
                json!({"type": "function_call", "id": round.id, "name": round.tool, "arguments": round.arguments}),
                json!({"type": "function_result", "call_id": round.id, "name": round.tool, "result": round.result}),
            ]);
        }
        let mut request = json!({
            "model": model, "system_instruction": system, "input": input,
            "generation_config": {"max_output_tokens": 8192}, "store": false, "stream": stream,
        });
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| {
                json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema})
            });
            request["tools"] = tools.collect();
        }
        request
    }

    fn reply(&self, reply: &Reply) -> Value {
        let mut interaction = self.finished(reply, "completed");
        interaction["steps"] = json!([{"type": "model_output", "content": [text(&reply.text())]}]);
        interaction
    }

    fn opening(&self, reply: &Reply) -> Vec<String> {
        vec![
            event(
                json!({"interaction": self.interaction(reply, "in_progress"), "event_type": "interaction.created"}),
            ),
            event(json!({"index": 0, "step": {"type": "model_output"}, "event_type": "step.start"})),
        ]
    }

    fn delta(&self, reply: &Reply, index: usize) -> String {
        event(
            json!({"index": 0, "delta": {"text": reply.deltas[index], "type": "text"}, "event_type": "step.delta"}),
        )
    }

    fn closing(&self, reply: &Reply) -> Vec<String> {
        closing(self.finished(reply, "completed"))
    }

    fn call(&self, reply: &Reply) -> Value {
        let mut interaction = self.finished(reply, "requires_action");
        interaction["steps"] =
            json!([{"type": "thought", "signature": reply.signature()}, call(reply, reply.input())]);
        interaction
    }

    fn call_events(&self, reply: &Reply) -> Vec<String> {
        let mut events = self.opening(reply);
        events[1] = event(json!({"index": 0, "step": call(reply, json!({})), "event_type": "step.start"}));
        events.extend(reply.fragments().map(|piece| {
            let delta = json!({"arguments": piece, "type": "arguments_delta"});
            event(json!({"index": 0, "delta": delta, "event_type": "step.delta"}))
        }));
        events.extend(closing(self.finished(reply, "requires_action")));
        events
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        for step in elements(&reply["steps"]) {
            if step["type"] == "model_output" {
                reading.add_parts(&step["content"]);
            } else if step["type"] == "function_call" {
                reading.begin_call(&step["id"]);
                reading.add_arguments(&step["arguments"]);
            }
        }
        reading.ended = reply["status"] == reading.ending("completed", "requires_action");
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        reading.add_parts(&event["step"]["content"]);
        reading.add(&event["delta"]["text"]);
        if event["step"]["type"] == "function_call" {
            reading.begin_call(&event["step"]["id"]);
        }
        reading.add_arguments(&event["delta"]["arguments"]);
        reading.ended = event["interaction"]["status"] == reading.ending("completed", "requires_action");
    }
}

fn call(reply: &Reply, arguments: Value) -> Value {
    json!({"type": "function_call", "id": reply.id("call_"), "name": TOOL, "arguments": arguments})
}

fn closing(interaction: Value) -> Vec<String> {
    vec![
        event(json!({"index": 0, "event_type": "step.stop"})),
        event(json!({"interaction": interaction, "event_type": "interaction.completed"})),
        format!("event: done\n{DONE}"),
    ]
}
