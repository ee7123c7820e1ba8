//! Where the parts of a reply go, found by translating replies whose values are all different.

use interlingua_core::codec::ReplyContext;
use interlingua_core::json::Document;
use interlingua_core::{Protocol, translate};
use serde_json::{Value, json};

/// A reply's counts. No sum of some equals another.
const USAGE: [(&str, u64); 4] = [
    ("input_tokens", 1000),
    ("output_tokens", 200),
    ("cache_read_input_tokens", 30),
    ("cache_creation_input_tokens", 4),
];

/// Each kind of block that has a counterpart, with its delta's type and member.
const BLOCKS: [(&str, &str, &str); 3] = [
    ("thinking", "thinking_delta", "thinking"),
    ("text", "text_delta", "text"),
    ("tool_use", "input_json_delta", "partial_json"),
];

pub(crate) struct Counterparts {
    to: Protocol,
    reply: Value,
    events: Vec<Value>,
}

fn context() -> ReplyContext {
    ReplyContext { id: "0".into(), created: 0, model: String::new(), stream_usage: true, echo: None }
}

fn block(kind: &str) -> Value {
    match kind {
        "tool_use" => json!({"type": kind, "id": "toolu_id", "name": "name", "input": {"input": 0}}),
        "thinking" => json!({"type": kind, kind: "=thinking", "signature": "AAAA"}),
        _ => json!({"type": kind, kind: "=text"}),
    }
}

fn message(content: &[Value], stop_reason: Option<&str>) -> Value {
    let usage: Value = USAGE.into_iter().collect();
    json!({"id": "msg_0", "type": "message", "role": "assistant", "model": "model", "content": content,
           "stop_reason": stop_reason, "usage": usage})
}

fn translated(to: Protocol, message: &Value) -> Option<Value> {
    let document = Document::parse(message.to_string().into()).ok()?;
    serde_json::from_slice(&translate::reply(Protocol::Messages, to, &document, &context()).body).ok()
}

/// The accessors that lead from `value` to `wanted`, such as `.choices[0].delta`.
fn path(value: &Value, wanted: &Value) -> Option<String> {
    match value {
        _ if value == wanted => Some(String::new()),
        Value::Object(members) => {
            members.iter().find_map(|(name, it)| Some(format!(".{name}{}", path(it, wanted)?)))
        }
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, it)| Some(format!("[{index}]{}", path(it, wanted)?)))
        }
        _ => None,
    }
}

impl Counterparts {
    pub fn new(to: Protocol) -> Self {
        let reply = translated(to, &message(&BLOCKS.map(|(kind, ..)| block(kind)), Some("tool_use")));
        let mut events = vec![json!({"type": "message_start", "message": message(&[], None)})];
        for (index, (kind, delta, member)) in BLOCKS.into_iter().enumerate() {
            let opening = json!({"type": kind, "text": "", "thinking": "", "id": "toolu_id", "name": "name", "input": {}});
            events.extend([
                json!({"type": "content_block_start", "index": index, "content_block": opening}),
                json!({"type": "content_block_delta", "index": index, "delta": {"type": delta, member: piece(member)}}),
                json!({"type": "content_block_stop", "index": index}),
            ]);
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 1}}));
        events.push(json!({"type": "message_stop"}));
        let frames = events.iter().map(|event| format!("data: {event}\n\n").into());
        let stream = translate::stream(Protocol::Messages, to, frames, &context()).body;
        let stream = String::from_utf8_lossy(&stream);
        let events =
            stream.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        Self { to, reply: reply.unwrap_or_default(), events: events.collect() }
    }

    /// The path from `usage` to the count that Messages calls `name`. Input is the whole input, cached or not.
    pub fn count(&self, name: &str) -> Option<String> {
        let is_counted =
            |part: &str| part == name || name == "input_tokens" && part.ends_with("input_tokens");
        let count: u64 = USAGE.iter().filter(|(part, _)| is_counted(part)).map(|(_, count)| count).sum();
        path(&self.reply["usage"], &count.into()).filter(|_| count > 0)
    }

    /// The item that a block of this kind becomes.
    fn item(&self, kind: &str) -> Option<&Value> {
        let mark = json!(if kind == "tool_use" { "toolu_id".into() } else { format!("={kind}") });
        let items = self.reply.get("output").or(self.reply.pointer("/choices/0/message/tool_calls"));
        items?.as_array()?.iter().find(|item| path(item, &mark).is_some())
    }

    pub fn item_type(&self, kind: &str) -> Option<&str> {
        self.item(kind)?["type"].as_str()
    }

    /// The path from a call to what Messages calls its `id`, `name` or `input`.
    pub fn of_call(&self, member: &str) -> Option<String> {
        let value = block("tool_use").get(member)?.clone();
        path(self.item("tool_use")?, &if value.is_string() { value } else { value.to_string().into() })
    }

    /// The path and value that say that a reply ended for `stop_reason`.
    pub fn ending(&self, stop_reason: &str) -> Option<(String, String)> {
        let reply = translated(self.to, &message(&[block("text")], Some(stop_reason)))?;
        let places = ["/choices/0/finish_reason", "/incomplete_details/reason", "/status"];
        let value = places.iter().find_map(|place| reply.pointer(place))?;
        Some((path(&reply, value)?, value.as_str()?.to_owned()))
    }

    /// For a delta's type or member: the type of the event that carries it, if events have types, and its path there.
    pub fn delta(&self, name: &str) -> Option<(Option<&str>, String)> {
        let (.., member) = BLOCKS.iter().find(|(_, delta, member)| name == *delta || name == *member)?;
        self.events.iter().find_map(|event| Some((event["type"].as_str(), path(event, &piece(member))?)))
    }
}

fn piece(member: &str) -> Value {
    json!({ member: 0 }).to_string().into()
}
