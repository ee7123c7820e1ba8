//! Gemini generateContent.

use serde_json::{Value, json};

use super::{Reading, Reply, Wire, elements};
use crate::payload::{Conversation, TOOL};

pub struct GenerateContent;

impl GenerateContent {
    fn response(&self, reply: &Reply, text: &str, output_tokens: usize) -> Value {
        json!({
            "candidates": [{"content": {"parts": [{"text": text}], "role": "model"}, "index": 0}],
            "usageMetadata": {
                "promptTokenCount": reply.input_tokens, "candidatesTokenCount": output_tokens,
                "totalTokenCount": reply.input_tokens + output_tokens,
                "promptTokensDetails": [{"modality": "TEXT", "tokenCount": reply.input_tokens}],
            },
            "modelVersion": self.model(), "responseId": reply.id(""),
        })
    }

    fn last_response(&self, reply: &Reply, text: &str) -> Value {
        let mut response = self.response(reply, text, reply.output_tokens());
        response["candidates"][0]["finishReason"] = "STOP".into();
        response
    }
}

fn event(data: &Value) -> String {
    format!("data: {data}\r\n\r\n")
}

impl Wire for GenerateContent {
    fn name(&self) -> &'static str {
        "generate-content"
    }

    fn model(&self) -> &'static str {
        "gemini-3.8-flash"
    }

    fn path(&self, model: &str, stream: bool) -> String {
        format!(
            "/v1beta/models/{model}:{}",
            if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }
        )
    }

    fn request(&self, conversation: &Conversation, _: &str, _: bool) -> Value {
        let Conversation { system, tools, question, image, rounds } = conversation;
        let mut parts = vec![json!({"text": question})];
        parts.extend(
            image.as_ref().map(|data| json!({"inlineData": {"mimeType": "image/png", "data": data}})),
        );
        let mut contents = vec![json!({"role": "user", "parts": parts})];
        for round in rounds {
            let call = json!({"id": round.id, "name": round.tool, "args": round.arguments});
            let result = json!({"id": round.id, "name": round.tool, "response": {"output": round.result}});
            contents
                .push(json!({"role": "model", "parts": [{"text": round.remark}, {"functionCall": call}]}));
            contents.push(json!({"role": "user", "parts": [{"functionResponse": result}]}));
        }
        let mut request = json!({
            "contents": contents, "systemInstruction": {"parts": [{"text": system}]},
            "generationConfig": {"maxOutputTokens": 8192},
        });
        if !tools.is_empty() {
            let declarations = tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}));
            request["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        }
        request
    }

    fn reply(&self, reply: &Reply) -> Value {
        self.last_response(reply, &reply.text())
    }

    fn opening(&self, _: &Reply) -> Vec<String> {
        Vec::new()
    }

    fn delta(&self, reply: &Reply, index: usize) -> String {
        event(&self.response(reply, &reply.deltas[index], index + 1))
    }

    fn closing(&self, reply: &Reply) -> Vec<String> {
        vec![event(&self.last_response(reply, ""))]
    }

    fn call(&self, reply: &Reply) -> Value {
        let call = json!({"id": reply.id("call_"), "name": TOOL, "args": reply.input()});
        let mut response = self.last_response(reply, "");
        response["candidates"][0]["content"]["parts"] =
            json!([{"functionCall": call, "thoughtSignature": reply.signature()}]);
        response
    }

    /// This protocol sends a call whole.
    fn call_events(&self, reply: &Reply) -> Vec<String> {
        vec![event(&self.call(reply))]
    }

    fn read_reply(&self, reply: &Value, reading: &mut Reading) {
        for part in
            elements(&reply["candidates"][0]["content"]["parts"]).filter(|part| part["thought"] != true)
        {
            reading.add(&part["text"]);
            reading.begin_call(&part["functionCall"]["id"]);
            reading.add_arguments(&part["functionCall"]["args"]);
        }
        reading.ended |= reply["candidates"][0]["finishReason"] == "STOP";
    }

    fn read_event(&self, event: &Value, reading: &mut Reading) {
        self.read_reply(event, reading);
    }
}
