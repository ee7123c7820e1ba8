//! generateContent's responses, whole and in chunks.

use serde_json::{Value, json};

use crate::answer::Answer;
use crate::context::{ALPHANUMERIC, Context, DIGITS, Writer};
use crate::events::{Events, Stage, pieces};
use crate::json::{Json, sparse, with};
use crate::models::{NO_CALL_IDS, Vendor};
use crate::record::Usage;
use crate::script::Ending;

pub(super) struct Candidates {
    pub count: u64,
    pub sse: bool,
}

fn parts(cx: &Context, answer: &Answer) -> Vec<Value> {
    // The signature goes on the first call, or else on the last part.
    let mut signature = answer.reasoning.as_ref().map(|_| cx.sign(Vendor::Google, ""));
    let thought = answer.reasoning.iter().filter(|text| !text.is_empty());
    let mut parts: Vec<Value> = thought.map(|text| json!({"text": text, "thought": true})).collect();
    if answer.calls.is_empty() {
        parts.push(sparse(json!({"text": answer.text, "thoughtSignature": signature})));
    } else if !answer.text.is_empty() {
        parts.push(json!({"text": answer.text}));
    }
    for (index, call) in answer.calls.iter().enumerate() {
        let minted = (!cx.model.has(NO_CALL_IDS)).then(|| cx.call_id("call_", index, DIGITS, 12));
        let id = call.id.clone().or(minted).filter(|id| !id.is_empty());
        let call = sparse(json!({"name": call.tool.name, "args": call.object(), "id": id}));
        parts.push(sparse(json!({"functionCall": call, "thoughtSignature": signature.take()})));
    }
    parts
}

fn grounding(answer: &Answer) -> Option<Value> {
    let pages: Vec<_> =
        answer.citations.iter().map(|page| json!({"web": {"uri": page.url, "title": page.title}})).collect();
    let segment = json!({"endIndex": answer.text.len(), "text": answer.text});
    let support = json!({"segment": segment, "groundingChunkIndices": (0..pages.len()).collect::<Vec<_>>()});
    let cited = !pages.is_empty();
    (cited || answer.search.is_some()).then(|| {
        sparse(json!({
            "groundingChunks": cited.then_some(pages),
            "groundingSupports": cited.then_some([support]),
            "webSearchQueries": answer.search.as_ref().map(|query| [query]),
        }))
    })
}

fn usage(usage: &Usage) -> Value {
    let some = |tokens: u64| (tokens > 0).then_some(tokens);
    sparse(json!({
        "promptTokenCount": usage.total_input(),
        "candidatesTokenCount": some(usage.output),
        "totalTokenCount": usage.total(),
        "cachedContentTokenCount": some(usage.cache_read),
        "thoughtsTokenCount": some(usage.reasoning),
    }))
}

impl Writer for Candidates {
    fn reply(&self, cx: &Context, answer: &Answer) -> Value {
        let reason = match answer.ending {
            Ending::Stop if !answer.refused => "STOP",
            Ending::Stop | Ending::Filtered => "SAFETY",
            Ending::Length => "MAX_TOKENS",
            Ending::Unfinished => "CONTINUATION",
            Ending::Failed => "MALFORMED_FUNCTION_CALL",
        };
        let candidate = sparse(json!({
            "content": {"parts": parts(cx, answer), "role": "model"},
            "finishReason": reason,
            "groundingMetadata": grounding(answer),
            "continuationToken": (reason == "CONTINUATION").then(|| cx.sign(Vendor::Google, "continuation")),
        }));
        json!({
            "candidates": (0..self.count).map(|index| with(&candidate, json!({"index": index}))).collect::<Value>(),
            "usageMetadata": usage(&answer.usage),
            "modelVersion": cx.name,
            "responseId": cx.reply_id("", ALPHANUMERIC, 22),
        })
    }

    fn events(&self, _: &Context, reply: &Value) -> Events {
        let mut events = Events::default();
        let input = &reply["usageMetadata"]["promptTokenCount"];
        let so_far = json!({"promptTokenCount": input, "totalTokenCount": input});
        let mut send = |stage: Stage, part: Value| {
            let ending = stage == Stage::Ending;
            let candidates = reply["candidates"].items().iter().map(|candidate| {
                let piece =
                    json!({"content": {"parts": [part], "role": "model"}, "index": candidate["index"]});
                if ending { with(candidate, piece) } else { piece }
            });
            let usage = if ending { &reply["usageMetadata"] } else { &so_far };
            let chunk =
                with(reply, json!({"candidates": candidates.collect::<Value>(), "usageMetadata": usage}));
            events.push(stage, self.frame(&chunk, events.0.is_empty(), ending));
        };
        let mut last = json!({"text": ""});
        for part in reply["candidates"][0]["content"]["parts"].items() {
            let Some(text) = part["text"].as_str() else {
                send(Stage::Content, part.clone());
                continue;
            };
            pieces(text).for_each(|piece| {
                send(Stage::Content, sparse(json!({"text": piece, "thought": part["thought"]})))
            });
            last = sparse(json!({"text": "", "thoughtSignature": part["thoughtSignature"]}));
        }
        send(Stage::Ending, last);
        events
    }

    fn failure(&self, _: &Value, error: &Value, sent: usize) -> String {
        self.frame(error, sent == 0, true)
    }
}

impl Candidates {
    fn frame(&self, chunk: &Value, first: bool, last: bool) -> String {
        if self.sse {
            return format!("data: {chunk}\r\n\r\n");
        }
        format!("{}{chunk}{}", if first { "[" } else { ",\r\n" }, if last { "]" } else { "" })
    }
}
