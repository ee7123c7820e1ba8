//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::{DONE, Reading, Reply, Wire, elements, event};
use crate::payload::{Conversation, TOOL};

pub struct Chat;

impl Chat {
    fn completion(&self, reply: &Reply, object: &str, choices: Value, usage: Value) -> Value {
        json!({
            "id": reply.id("chatcmpl-"), "object": object, "created": 1_798_000_000, "model": self.model(),
            "service_tier": "default", "system_fingerprint": null, "choices": choices, "usage": usage,
        })
    }

    fn chunk(&self, reply: &Reply, delta: Value, finish_reason: Option<&str>) -> String {
        let choices = json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}]);
        event(&self.completion(reply, "chat.completion.chunk", choices, Value::Null))
    }
}

fn usage(reply: &Reply) -> Value {
    json!({
        "prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens(),
        "total_tokens": reply.total_tokens(), "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    })
}

impl Wire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    /// Later models take no tools on this endpoint while they reason.
    fn model(&self) -> &'static str {
        "gpt-5.2"
    }

    fn path(&self, _: &str, _: bool) -> String {
        "/v1/chat/completions".into()
    }

    fn request(&self, conversation: &Conversation, model: &str, stream: bool) -> Value {
        let Conversation { system, tools, question, image, rounds } = conversation;
        let question = image.as_ref().map_or(json!(question), |image| {
            let url = format!("data:image/png;base64,{image}");
            json!([{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": url}}])
        });
        let mut messages =
            vec![json!({"role": "system", "content": system}), json!({"role": "user", "content": question})];
        for round in rounds {
            let function = json!({"name": round.tool, "arguments": round.arguments.to_string()});
            let call = json!({"id": round.id, "type": "function", "function": function});
            messages.push(json!({"role": "assistant", "content": round.remark, "tool_calls": [call]}));
            messages.push(json!({"role": "tool", "tool_call_id": round.id, "content": round.result}));
        }
        let mut request =
            json!({"model": model, "messages": messages, "max_completion_tokens": 8192, "stream": stream});
        if stream {
            request["stream_options"] = json!({"include_usage": true});
        }
        if !tools.is_empty() {
            let functions = tools.iter().map(
                |tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema}),
            );
            request["tools"] =
                functions.map(|function| json!({"type": "function", "function": function})).collect();
        }
        request
    }

    fn reply(&self, reply: &Reply) -> Value {
        let message =
            json!({"role": "assistant", "content": reply.text(), "refusal": null, "annotations": []});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        self.completion(reply, "chat.completion", choices, usage(reply))
    }

    fn opening(&self, reply: &Reply) -> Vec<String> {
        vec![self.chunk(reply, json!({"role": "assistant", "content": "", "refusal": null}), None)]
    }

    fn delta(&self, reply: &Reply, index: usize) -> String {
        self.chunk(reply, json!({"content": reply.deltas[index]}), None)
    }

    fn closing(&self, reply: &Reply) -> Vec<String> {
        let usage = self.completion(reply, "chat.completion.chunk", json!([]), usage(reply));
        vec![self.chunk(reply, json!({}), Some("stop")), event(&usage), DONE.into()]
    }

    fn call(&self, reply: &Reply) -> Value {
        let call = call(reply, &reply.arguments());
        let message = json!({"role": "assistant", "content": null, "tool_calls": [call]});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "tool_calls"}]);
        self.completion(reply, "chat.completion", choices, usage(reply))
    }

    fn call_events(&self, reply: &Reply) -> Vec<String> {
        let mut first = call(reply, "");
        first["index"] = 0.into();
        let pieces = reply.fragments().map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
        let calls = [first].into_iter().chain(pieces);
        let mut events = self.opening(reply);
        events.extend(calls.map(|call| self.chunk(reply, json!({"tool_calls": [call]}), None)));
        events.push(self.chunk(reply, json!({}), Some("tool_calls")));
        events.extend(self.closing(reply).into_iter().skip(1));
        events
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        read_choice(&reply["choices"][0], "message", reading);
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        read_choice(&event["choices"][0], "delta", reading);
    }
}

fn call(reply: &Reply, arguments: &str) -> Value {
    json!({"id": reply.id("call_"), "type": "function", "function": {"name": TOOL, "arguments": arguments}})
}

fn read_choice(choice: &Value, field: &str, reading: &mut Reading) {
    reading.add(&choice[field]["content"]);
    for call in elements(&choice[field]["tool_calls"]) {
        reading.begin_call(&call["id"]);
        reading.add_arguments(&call["function"]["arguments"]);
    }
    reading.ended |= choice["finish_reason"] == reading.ending("stop", "tool_calls");
}
