//! Folds a stream into the reply that it stands for, as a client's SDK does, and checks its grammar.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use serde_json::{Value, json};

use super::{is_vacant, list, word};

/// Each event's name and data. `[DONE]` is that string.
pub fn frames(stream: impl AsRef<[u8]>) -> Vec<(String, Value)> {
    let (mut frames, mut name) = (Vec::new(), "");
    for line in str::from_utf8(stream.as_ref()).unwrap().lines() {
        if let Some(event) = line.strip_prefix("event:") {
            name = event.trim();
        } else if let Some(data) = line.strip_prefix("data:").map(str::trim) {
            let data = serde_json::from_str(data).unwrap_or_else(|_| data.into());
            frames.push((std::mem::take(&mut name).to_owned(), data));
        }
    }
    frames
}

/// The reply that a stream adds up to, which is an error body if the stream failed.
pub fn fold(protocol: Protocol, frames: &[(String, Value)]) -> Value {
    let mut reply = json!({});
    for (_, event) in frames.iter().filter(|(_, event)| event.is_object()) {
        if !is_vacant(&event["error"]) {
            return json!({"error": event["error"]});
        } else if event["type"] == "error" {
            return json!({"error": event});
        }
        match protocol {
            Chat => chat(&mut reply, event),
            Responses => responses(&mut reply, event),
            Messages => messages(&mut reply, event),
            GenerateContent => generate_content(&mut reply, event),
            Interactions => interactions(&mut reply, event),
        }
    }
    // Audio models end with the sentinel alone.
    if protocol == Chat && frames.last().is_some_and(|(_, last)| last == "[DONE]") {
        let choice = element(&mut reply["choices"], 0);
        choice["finish_reason"] = choice["finish_reason"].as_str().unwrap_or("stop").into();
    }
    reply
}

fn append(to: &mut Value, more: &Value) {
    match (to, more) {
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (Value::Array(items), Value::Array(more)) => items.extend(more.iter().cloned()),
        (to, more) if !is_vacant(more) => *to = more.clone(),
        _ => {}
    }
}

/// Sets the members that `newer` has.
fn update(to: &mut Value, newer: &Value) {
    let members = newer.as_object().into_iter().flatten().filter(|(_, value)| !is_vacant(value));
    members.for_each(|(name, value)| to[name] = value.clone());
}

fn element(items: &mut Value, index: usize) -> &mut Value {
    while list(items).len() <= index {
        append(items, &json!([null]));
    }
    &mut items[index]
}

fn index(value: &Value) -> usize {
    value.as_u64().unwrap_or(0) as usize
}

fn chat(reply: &mut Value, chunk: &Value) {
    update(
        reply,
        &json!({"usage": chunk["usage"], "x_groq": chunk["x_groq"], "citations": chunk["citations"]}),
    );
    for choice in list(&chunk["choices"]).iter().filter(|choice| index(&choice["index"]) == 0) {
        let (own, delta) = (element(&mut reply["choices"], 0), &choice["delta"]);
        update(own, &json!({"finish_reason": choice["finish_reason"], "error": choice["error"]}));
        let message = &mut own["message"];
        let parts =
            if delta["content"].is_string() { json!([delta["content"]]) } else { delta["content"].clone() };
        append(&mut message["content"], &parts);
        for name in ["reasoning_content", "reasoning", "refusal", "annotations", "images"] {
            append(&mut message[name], &delta[name]);
        }
        ["transcript", "data"]
            .iter()
            .for_each(|name| append(&mut message["audio"][name], &delta["audio"][name]));
        for fragment in list(&delta["tool_calls"]) {
            let known = list(&message["tool_calls"]).len();
            let is_new = !is_vacant(&fragment["function"]["name"]);
            let position = fragment["index"]
                .as_u64()
                .map_or(known - usize::from(!is_new && known > 0), |at| at as usize);
            let call = element(&mut message["tool_calls"], position);
            for (body, input) in [("function", "arguments"), ("custom", "input")] {
                if fragment[body].is_object() {
                    update(&mut call[body], &json!({"name": fragment[body]["name"]}));
                    append(&mut call[body][input], &fragment[body][input]);
                }
            }
        }
    }
}

fn responses(reply: &mut Value, event: &Value) {
    if event["type"] == "response.output_item.done" {
        append(&mut reply["output"], &json!([event["item"]]));
    }
    let items = reply["output"].take();
    update(reply, &event["response"]);
    update(reply, &json!({"output": items}));
}

fn messages(reply: &mut Value, event: &Value) {
    let delta = &event["delta"];
    match word(&event["type"]) {
        "message_start" => *reply = event["message"].clone(),
        "message_delta" => {
            update(reply, delta);
            update(&mut reply["usage"], &event["usage"]);
        }
        "content_block_start" => {
            *element(&mut reply["content"], index(&event["index"])) = event["content_block"].clone()
        }
        "content_block_delta" => {
            let block = element(&mut reply["content"], index(&event["index"]));
            match word(&delta["type"]) {
                "input_json_delta" => append(&mut block["input"], &delta["partial_json"]),
                "citations_delta" => append(&mut block["citations"], &json!([delta["citation"]])),
                _ => ["text", "thinking"].iter().for_each(|name| append(&mut block[name], &delta[name])),
            }
        }
        _ => {}
    }
}

fn generate_content(reply: &mut Value, chunk: &Value) {
    update(&mut reply["usageMetadata"], &chunk["usageMetadata"]);
    update(&mut reply["promptFeedback"], &chunk["promptFeedback"]);
    let (own, candidate) = (element(&mut reply["candidates"], 0), &chunk["candidates"][0]);
    update(own, &json!({"finishReason": candidate["finishReason"]}));
    for (metadata, sources) in [
        ("groundingMetadata", "groundingChunks"),
        ("citationMetadata", "citationSources"),
        ("citationMetadata", "citations"),
    ] {
        append(&mut own[metadata][sources], &candidate[metadata][sources]);
    }
    let parts = &mut own["content"]["parts"];
    for part in list(&candidate["content"]["parts"]) {
        let call = &part["functionCall"];
        if call.is_null() || call["name"].is_string() {
            append(parts, &json!([part]));
        }
        for piece in list(&call["partialArgs"]) {
            let arguments = &mut element(parts, list(parts).len() - 1)["functionCall"]["args"];
            let steps = word(&piece["jsonPath"]).split(['$', '.', '[', ']']).filter(|step| !step.is_empty());
            let slot = steps.fold(arguments, |slot, step| match step.parse() {
                Ok(position) => element(slot, position),
                Err(_) => &mut slot[step],
            });
            ["stringValue", "numberValue", "boolValue"].iter().for_each(|name| append(slot, &piece[name]));
        }
    }
}

fn interactions(reply: &mut Value, event: &Value) {
    update(reply, &event["interaction"]);
    let delta = &event["delta"];
    if !event["index"].is_u64() {
        return;
    }
    let step = element(&mut reply["steps"], index(&event["index"]));
    update(step, &event["step"]);
    match word(&delta["type"]) {
        "text" | "image" | "audio" | "video" | "document" => append(&mut step["content"], &json!([delta])),
        "text_annotation_delta" => append(&mut step["annotations"], &delta["annotations"]),
        "thought_summary" => append(&mut step["summary"], &json!([delta["content"]])),
        "arguments_delta" => append(&mut step["arguments"], &delta["arguments"]),
        _ => {}
    }
}

/// Checks that a finished stream opens, fills and closes each block once and in order, and then ends.
pub fn grammar(protocol: Protocol, frames: &[(String, Value)]) -> Result<(), String> {
    let rule = |holds: bool, what: &str| if holds { Ok(()) } else { Err(format!("grammar: {what}")) };
    let (first, open, close, key, last) = match protocol {
        Chat => {
            let endings = frames.iter().filter(|(_, chunk)| chunk["choices"][0]["finish_reason"].is_string());
            let fragments =
                frames.iter().flat_map(|(_, chunk)| list(&chunk["choices"][0]["delta"]["tool_calls"]));
            let mut opened = fragments.filter(|fragment| !is_vacant(&fragment["id"])).enumerate();
            rule(opened.all(|(position, fragment)| fragment["index"] == position), "calls count from 0")?;
            return rule(
                endings.count() == 1 && frames.last().unwrap().1 == "[DONE]",
                "one ending, then [DONE]",
            );
        }
        GenerateContent => {
            let ending =
                frames.iter().position(|(_, chunk)| chunk["candidates"][0]["finishReason"].is_string());
            return rule(ending == Some(frames.len() - 1), "the last chunk alone has the ending");
        }
        Responses => {
            let mut numbers = frames.iter().enumerate();
            rule(numbers.all(|(number, (_, event))| event["sequence_number"] == number), "numbers rise")?;
            deltas_add_up(frames)?;
            let last = &["response.completed", "response.incomplete"][..];
            (
                "response.created",
                "response.output_item.added",
                "response.output_item.done",
                "output_index",
                last,
            )
        }
        Messages => {
            ("message_start", "content_block_start", "content_block_stop", "index", &["message_stop"][..])
        }
        Interactions => ("interaction.created", "step.start", "step.stop", "index", &["done"][..]),
    };
    let (mut closed, mut is_open) = (0, false);
    for (name, event) in frames.iter().filter(|(_, event)| event[key].is_u64()) {
        rule(event[key] == closed && is_open != (name == open), &format!("{name} is out of place"))?;
        is_open = name != close;
        closed += usize::from(!is_open);
    }
    rule(frames[0].0 == first && !is_open && last.contains(&&*frames.last().unwrap().0), "it opens and ends")
}

/// A Responses stream says each text in deltas, then whole, then with its item and in the final response.
fn deltas_add_up(frames: &[(String, Value)]) -> Result<(), String> {
    let (mut said, mut items) = (String::new(), Vec::new());
    for (name, event) in frames {
        said += word(&event["delta"]);
        let whole =
            ["text", "arguments", "input", "refusal"].into_iter().find_map(|name| event[name].as_str());
        if whole.is_some_and(|whole| whole != std::mem::take(&mut said)) {
            return Err(format!("grammar: {name} differs from its deltas"));
        }
        items.extend((name == "response.output_item.done").then(|| event["item"].clone()));
    }
    super::equal(&items.into(), &frames.last().unwrap().1["response"]["output"])
}
