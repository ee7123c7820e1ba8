//! A plain HTTP client, and the same small conversation in each protocol.

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use interlingua_sim::Protocol::{self, *};
use interlingua_sim::Simulator;
use serde_json::{Value, json};

pub const PROTOCOLS: [Protocol; 5] = [Chat, Responses, Messages, GenerateContent, Interactions];
const BETAS: &str =
    "context-management-2025-06-27,mcp-client-2025-04-04,thinking-binding-controls-2026-08-01";

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// The connection broke before the body ended.
    pub broken: bool,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn accepted(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }

    #[track_caller]
    pub fn rejected(&self, words: &str) {
        assert!(self.status >= 400 && self.text.contains(words), "wanted {words:?} in {}", self.text);
    }
}

pub async fn open(sim: &Simulator, key: &str, method: &str, path: &str, body: String) -> Response<Incoming> {
    let request = Request::builder()
        .method(method)
        .uri(sim.url() + path)
        .header("authorization", format!("Bearer {key}"))
        .header("x-goog-api-key", key)
        .header("anthropic-version", "2023-06-01")
        .header("anthropic-beta", BETAS);
    let client = Client::builder(TokioExecutor::new()).build_http();
    client.request(request.body(Full::new(Bytes::from(body))).unwrap()).await.unwrap()
}

pub async fn send(sim: &Simulator, key: &str, method: &str, path: &str, body: &Value) -> Answer {
    let (head, mut body) = open(sim, key, method, path, body.to_string()).await.into_parts();
    let (mut bytes, mut broken) = (Vec::new(), false);
    while !broken && let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend(frame.into_data().unwrap()),
            Err(_) => broken = true,
        }
    }
    Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        text: String::from_utf8(bytes).unwrap(),
        broken,
    }
}

/// A request to a model that reasons, with two tools on offer.
#[derive(Clone)]
pub struct Talk {
    pub protocol: Protocol,
    pub key: &'static str,
    pub model: &'static str,
    pub stream: bool,
    pub body: Value,
}

impl Talk {
    pub fn new(protocol: Protocol, text: &str) -> Self {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 7}}, "required": ["n"]});
        let tools = |tool: &dyn Fn(&str) -> Value| json!([tool("first"), tool("second")]);
        let flat = tools(&|name| json!({"type": "function", "name": name, "parameters": schema}));
        let messages = json!([{"role": "user", "content": text}]);
        let (model, body) = match protocol {
            Chat => {
                let tools = tools(
                    &|name| json!({"type": "function", "function": {"name": name, "parameters": schema}}),
                );
                ("gemini-3.8-flash", json!({"messages": messages, "tools": tools}))
            }
            Responses => ("gpt-6.1-sol", json!({"input": messages, "tools": flat})),
            Messages => {
                let tools = tools(&|name| json!({"name": name, "input_schema": schema}));
                ("claude-sonnet-5-6", json!({"max_tokens": 4000, "messages": messages, "tools": tools}))
            }
            GenerateContent => {
                let tools = json!([{"functionDeclarations": tools(&|name| json!({"name": name, "parameters": schema}))}]);
                (
                    "gemini-3.8-flash",
                    json!({"contents": [{"role": "user", "parts": [{"text": text}]}], "tools": tools}),
                )
            }
            Interactions => {
                let input = json!([{"type": "user_input", "content": [{"type": "text", "text": text}]}]);
                ("gemini-3.8-flash", json!({"input": input, "tools": flat}))
            }
        };
        Self { protocol, key: "key", model, stream: false, body }
    }

    pub fn request(&self) -> (String, Value) {
        let path = match self.protocol {
            Chat => "/v1/chat/completions",
            Responses => "/v1/responses",
            Messages => "/v1/messages",
            Interactions => "/v1/interactions",
            GenerateContent => {
                let method = if self.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
                return (format!("/v1/models/{}:{method}", self.model), self.body.clone());
            }
        };
        (path.into(), self.with(json!({"model": self.model, "stream": self.stream})).body)
    }

    pub async fn send(&self, sim: &Simulator) -> Answer {
        let (path, body) = self.request();
        send(sim, self.key, "POST", &path, &body).await
    }

    /// A copy with these top-level fields set.
    pub fn with(&self, fields: Value) -> Self {
        let mut copy = self.clone();
        copy.body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        copy
    }

    /// A copy with this text replaced throughout its body.
    pub fn replace(&self, from: &str, to: &str) -> Self {
        let text = self.body.to_string();
        assert!(text.contains(from), "no {from} in {text}");
        Self { body: serde_json::from_str(&text.replace(from, to)).unwrap(), ..self.clone() }
    }

    pub fn history(&mut self) -> &mut Vec<Value> {
        let field =
            ["messages", "input", "contents"].into_iter().find(|field| self.body.get(field).is_some());
        self.body[field.unwrap()].as_array_mut().unwrap()
    }

    /// Sends the request, then appends the reply and a result for each call. Returns the number of calls.
    pub async fn round(&mut self, sim: &Simulator) -> usize {
        let reply = self.send(sim).await.accepted();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let content = &reply["candidates"][0]["content"];
        let (turns, blocks) = match self.protocol {
            Chat => (
                vec![reply["choices"][0]["message"].clone()],
                list(&reply["choices"][0]["message"]["tool_calls"]),
            ),
            Responses => (list(&reply["output"]), list(&reply["output"])),
            Messages => {
                (vec![json!({"role": "assistant", "content": reply["content"]})], list(&reply["content"]))
            }
            GenerateContent => (vec![content.clone()], list(&content["parts"])),
            Interactions => (list(&reply["steps"]), list(&reply["steps"])),
        };
        let calls = blocks.iter().filter(|block| block.to_string().contains("\"name\""));
        let results = calls.map(|call| match self.protocol {
            Chat => json!({"role": "tool", "tool_call_id": call["id"], "content": "sunny"}),
            Responses => json!({"type": "function_call_output", "call_id": call["call_id"], "output": "sunny"}),
            Messages => json!({"type": "tool_result", "tool_use_id": call["id"], "content": "sunny"}),
            GenerateContent => json!({"functionResponse": {"name": call["functionCall"]["name"], "response": {"a": "sunny"}}}),
            Interactions => json!({"type": "function_result", "call_id": call["id"], "result": "sunny"}),
        });
        let results: Vec<Value> = results.collect();
        let count = results.len();
        let results = match self.protocol {
            Messages if count > 0 => vec![json!({"role": "user", "content": results})],
            GenerateContent if count > 0 => vec![json!({"role": "user", "parts": results})],
            _ => results,
        };
        self.history().extend(turns.into_iter().chain(results));
        count
    }
}
