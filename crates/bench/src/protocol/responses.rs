//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Reading, Reply, Wire, elements, named_event};
use crate::payload::{Conversation, TOOL};

const OPENING_EVENTS: usize = 4;

pub struct Responses;

impl Responses {
    fn response(&self, reply: &Reply, status: &str, output: Value, usage: Value) -> Value {
        json!({
            "id": reply.id("resp_"), "object": "response", "created_at": 1_798_000_000, "status": status,
            "background": false, "error": null, "incomplete_details": null, "instructions": null,
            "max_output_tokens": 8192, "model": self.model(), "output": output, "parallel_tool_calls": true,
            "previous_response_id": null, "reasoning": {"effort": "medium", "summary": null},
            "service_tier": "default", "store": false, "text": {"format": {"type": "text"}, "verbosity": "medium"},
            "tool_choice": "auto", "tools": [], "truncation": "disabled", "usage": usage, "metadata": {},
        })
    }
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "annotations": [], "logprobs": [], "text": text})
}

fn message(reply: &Reply, status: &str, content: Value) -> Value {
    json!({"id": reply.id("msg_"), "type": "message", "status": status, "content": content, "role": "assistant"})
}

fn part_event(reply: &Reply, kind: &str, field: &str, value: Value) -> Value {
    json!({"type": kind, "content_index": 0, field: value, "item_id": reply.id("msg_"), "output_index": 0})
}

fn text_event(reply: &Reply, kind: &str, field: &str, text: &str) -> Value {
    let mut event = part_event(reply, kind, field, text.into());
    event["logprobs"] = json!([]);
    event
}

fn numbered((mut event, number): (Value, usize)) -> String {
    event["sequence_number"] = number.into();
    named_event("type", &event)
}

impl Wire for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn model(&self) -> &'static str {
        "gpt-6.1-sol"
    }

    fn path(&self, _: &str, _: bool) -> String {
        "/v1/responses".into()
    }

    fn request(&self, conversation: &Conversation, model: &str, stream: bool) -> Value {
        let Conversation { system, tools, question, image, rounds } = conversation;
        let mut content = vec![json!({"type": "input_text", "text": question})];
        let url = image.as_ref().map(|image| format!("data:image/png;base64,{image}"));
        content.extend(url.map(|url| json!({"type": "input_image", "image_url": url, "detail": "auto"})));
        let mut input = vec![json!({"role": "user", "content": content})];
        for round in rounds {
            let arguments = round.arguments.to_string();
            input.extend([
                json!({"role": "assistant", "content": round.remark}),
                json!({"type": "function_call", "call_id": round.id, "name": round.tool, "arguments": arguments}),
                json!({"type": "function_call_output", "call_id": round.id, "output": round.result}),
            ]);
        }
        let mut request = json!({
            "model": model, "instructions": system, "input": input, "max_output_tokens": 8192,
            "store": false, "stream": stream,
        });
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| {
                json!({
                    "type": "function", "name": tool.name, "description": tool.description,
                    "parameters": tool.schema, "strict": false,
                })
            });
            request["tools"] = tools.collect();
        }
        request
    }

    fn reply(&self, reply: &Reply) -> Value {
        let usage = json!({
            "input_tokens": reply.input_tokens, "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.output_tokens(), "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.total_tokens(),
        });
        self.response(
            reply,
            "completed",
            json!([message(reply, "completed", json!([part(&reply.text())]))]),
            usage,
        )
    }

    fn opening(&self, reply: &Reply) -> Vec<String> {
        let response = self.response(reply, "in_progress", json!([]), Value::Null);
        let item = message(reply, "in_progress", json!([]));
        let events: [Value; OPENING_EVENTS] = [
            json!({"type": "response.created", "response": response}),
            json!({"type": "response.in_progress", "response": response}),
            json!({"type": "response.output_item.added", "item": item, "output_index": 0}),
            part_event(reply, "response.content_part.added", "part", part("")),
        ];
        events.into_iter().zip(0..).map(numbered).collect()
    }

    fn delta(&self, reply: &Reply, index: usize) -> String {
        let event = text_event(reply, "response.output_text.delta", "delta", &reply.deltas[index]);
        numbered((event, OPENING_EVENTS + index))
    }

    fn closing(&self, reply: &Reply) -> Vec<String> {
        let (response, text) = (self.reply(reply), reply.text());
        let events = [
            text_event(reply, "response.output_text.done", "text", &text),
            part_event(reply, "response.content_part.done", "part", part(&text)),
            json!({"type": "response.output_item.done", "item": response["output"][0], "output_index": 0}),
            json!({"type": "response.completed", "response": response}),
        ];
        events.into_iter().zip(OPENING_EVENTS + reply.deltas.len()..).map(numbered).collect()
    }

    fn call(&self, reply: &Reply) -> Value {
        let reasoning = json!({
            "id": reply.id("rs_"), "type": "reasoning", "summary": [], "encrypted_content": reply.signature(),
        });
        let mut response = self.reply(reply);
        response["output"] = json!([reasoning, call(reply, "completed", &reply.arguments())]);
        response
    }

    fn call_events(&self, reply: &Reply) -> Vec<String> {
        let arguments = |kind: &str, field: &str, text: String| {
            let kind = format!("response.function_call_arguments.{kind}");
            json!({"type": kind, field: text, "item_id": reply.id("fc_"), "output_index": 0})
        };
        let (mut response, item) = (self.reply(reply), call(reply, "completed", &reply.arguments()));
        response["output"] = json!([item]);
        let mut events = vec![
            json!({"type": "response.created", "response": self.response(reply, "in_progress", json!([]), Value::Null)}),
            json!({"type": "response.output_item.added", "item": call(reply, "in_progress", ""), "output_index": 0}),
        ];
        events.extend(reply.fragments().map(|piece| arguments("delta", "delta", piece)));
        events.extend([
            arguments("done", "arguments", reply.arguments()),
            json!({"type": "response.output_item.done", "item": item, "output_index": 0}),
            json!({"type": "response.completed", "response": response}),
        ]);
        events.into_iter().zip(0..).map(numbered).collect()
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        for item in elements(&reply["output"]).filter(|item| item["type"] != "reasoning") {
            reading.add_parts(&item["content"]);
            reading.begin_call(&item["call_id"]);
            reading.add_arguments(&item["arguments"]);
        }
        reading.ended = reply["status"] == "completed";
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        match event["type"].as_str() {
            Some("response.output_text.delta") => reading.add(&event["delta"]),
            Some("response.function_call_arguments.delta") => reading.add_arguments(&event["delta"]),
            _ => reading.begin_call(&event["item"]["call_id"]),
        }
        reading.ended = event["type"] == "response.completed";
    }
}

fn call(reply: &Reply, status: &str, arguments: &str) -> Value {
    json!({
        "id": reply.id("fc_"), "type": "function_call", "status": status, "call_id": reply.id("call_"),
        "name": TOOL, "arguments": arguments,
    })
}
