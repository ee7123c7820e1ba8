//! Gemini Interactions.

use serde_json::{Value, json};

use super::{DONE, Reading, Reply, Wire, elements, named_event};
use crate::payload::Conversation;

pub struct Interactions;

impl Interactions {
    fn interaction(&self, reply: &Reply, status: &str) -> Value {
        json!({"id": reply.id("v1_"), "status": status, "object": "interaction", "model": self.model()})
    }

    fn completed(&self, reply: &Reply) -> Value {
        let mut interaction = self.interaction(reply, "completed");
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
        let mut interaction = self.completed(reply);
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
        vec![
            event(json!({"index": 0, "event_type": "step.stop"})),
            event(json!({"interaction": self.completed(reply), "event_type": "interaction.completed"})),
            format!("event: done\n{DONE}"),
        ]
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        let outputs = elements(&reply["steps"]).filter(|step| step["type"] == "model_output");
        outputs.for_each(|step| reading.add_parts(&step["content"]));
        reading.ended = reply["status"] == "completed";
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        reading.add_parts(&event["step"]["content"]);
        reading.add(&event["delta"]["text"]);
        reading.ended = event["interaction"]["status"] == "completed";
    }
}
