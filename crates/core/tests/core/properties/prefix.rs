//! Adaptation is append-only: a longer conversation starts with the same bytes, cache markers aside.

use fastrand::Rng;
use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::model::Request;
use serde_json::{Value, json};

use super::any;
use crate::matrix::{Tally, equal, exchanges, is_blocked, json, list, send, usual_model, word};

fn turns_member(protocol: Protocol) -> &'static str {
    match protocol {
        Chat | Messages => "messages",
        Responses | Interactions => "input",
        GenerateContent => "contents",
    }
}

fn is_the_models(turn: &Value) -> bool {
    let tag = word(&turn["type"]);
    matches!(word(&turn["role"]), "assistant" | "model")
        || matches!(tag, "reasoning" | "thought" | "model_output")
        || tag.ends_with("_call")
        || turn["execution"] == "server"
}

fn without_markers(value: &mut Value) {
    if let Some(members) = value.as_object_mut() {
        members.retain(|name, _| name != "cache_control" && name != "prompt_cache_breakpoint");
        members.values_mut().for_each(without_markers);
    }
    value.as_array_mut().into_iter().flatten().for_each(without_markers);
}

/// The tools, the instructions and the turns that a target is sent, unless the request is blocked.
fn prompt(from: Protocol, body: &Value, to: Protocol) -> Option<Vec<Value>> {
    let sent = send(&Request::decode(from, body.to_string().into()).ok()?, to, usual_model(to));
    let mut body = json(&sent.body);
    without_markers(&mut body);
    let lead = ["tools", "system", "instructions", "systemInstruction", "system_instruction"]
        .map(|name| body[name].take());
    // A tool that the conversation adds is another tool list.
    let is_comparable =
        !is_blocked(&sent.notes) && sent.notes.iter().all(|note| note.code != "tools_offered_up_front");
    is_comparable.then(|| lead.into_iter().chain(list(&body[turns_member(to)]).iter().cloned()).collect())
}

/// Compares the request with each earlier one of its conversation, which ended where the model took its turn.
fn check(id: &str, from: Protocol, body: &Value, tally: &mut Tally) {
    let turns = list(&body[turns_member(from)]);
    let has_user =
        |end: usize| turns[..end].iter().any(|turn| turn["role"] == "user" || turn["type"] == "user_input");
    let ends = (1..turns.len())
        .filter(|end| is_the_models(&turns[*end]) && !is_the_models(&turns[end - 1]) && has_user(*end));
    let earlier = ends.take(4).map(|end| {
        let mut earlier = body.clone();
        earlier[turns_member(from)] = turns[..end].into();
        earlier
    });
    let earlier: Vec<_> = earlier.collect();
    for to in Protocol::ALL.into_iter().filter(|_| !earlier.is_empty()) {
        let Some(whole) = prompt(from, body, to) else { continue };
        for short in earlier.iter().filter_map(|earlier| prompt(from, earlier, to)) {
            let [start, short] = [&whole[..short.len().min(whole.len())], &short].map(Value::from);
            let same_bytes = start.to_string().into_bytes() == short.to_string().into_bytes();
            tally.trip(
                id,
                to,
                if same_bytes { Ok(()) } else { equal(&short, &start).and(Err("the order of keys".into())) },
            );
        }
    }
}

#[test]
fn p38_recorded_conversations_are_append_only_on_all_pairs() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for recording in exchanges(from).iter().filter(|one| one.succeeded()) {
            let bodies = recording.request.iter().filter(|body| body.get().len() < 40_000);
            bodies.for_each(|body| check(&recording.id, from, &json(body.get()), &mut tally));
        }
    }
    let why = "instructions alone are sent as the user's turn, until the conversation has a turn of its own";
    let ids = [2, 3, 4, 5]
        .map(|turn| format!("pydantic-ai/google-google-instructions-only-with-tool-calls/{turn}"));
    tally.finish("recorded prefixes", &ids.each_ref().map(|id| (&**id, why)));
}

#[test]
fn p38_conversations_that_need_repair_are_append_only_on_all_pairs() {
    let mut tally = Tally::default();
    for (seed, from) in (0..60).flat_map(|seed| Protocol::ALL.map(|from| (seed, from))) {
        let (mut rng, mut turns) = (Rng::with_seed(seed), vec![said(from, "user", "Hi")]);
        for _ in 0..4 {
            let ids: Vec<_> = (0..rng.usize(..3))
                .map(|_| any(&["call_0", "a.b", "a:b", &"x".repeat(70)], &mut rng).to_owned())
                .collect();
            let name = any(&["read", "repo/list", "9lives"], &mut rng);
            turns.push(said(
                from,
                "assistant",
                if ids.is_empty() { "Well." } else { any(&["", " ", "Looking."], &mut rng) },
            ));
            turns.extend(ids.iter().map(|id| call(from, id, name)));
            let answered: Vec<_> =
                ids.iter().rev().map(|id| &**id).chain(["stray"]).filter(|_| rng.u8(..4) > 0).collect();
            turns.extend(answered.into_iter().map(|id| result(from, id, name)));
            turns.push(said(from, "user", "Go on."));
            turns.extend(rng.bool().then(|| said(from, "system", "Be brief.")));
        }
        let mut body = json!({"model": "m", turns_member(from): turns});
        body.as_object_mut().unwrap().extend((from == Messages).then(|| ("max_tokens".into(), 99.into())));
        check(&format!("seed/{seed}-{from}"), from, &body, &mut tally);
    }
    tally.finish("made-up prefixes", &[]);
}

fn said(protocol: Protocol, role: &str, text: &str) -> Value {
    let step = match role {
        "assistant" => "model_output".into(),
        role => format!("{role}_input"),
    };
    match protocol {
        Chat | Responses | Messages => json!({"role": role, "content": text}),
        GenerateContent => json!({"role": role.replace("assistant", "model"), "parts": [{"text": text}]}),
        Interactions => json!({"type": step, "content": [{"type": "text", "text": text}]}),
    }
}

fn call(protocol: Protocol, id: &str, name: &str) -> Value {
    match protocol {
        Chat => {
            json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name, "arguments": "{"}}]})
        }
        Responses => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": "{\"b\":1,\"a\":2}"})
        }
        Messages => {
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": {}}]})
        }
        GenerateContent => json!({"role": "model", "parts": [{"functionCall": {"name": name, "args": {}}}]}),
        Interactions => json!({"type": "function_call", "id": id, "name": name, "arguments": {}}),
    }
}

fn result(protocol: Protocol, id: &str, name: &str) -> Value {
    match protocol {
        Chat => json!({"role": "tool", "tool_call_id": id, "content": "done"}),
        Responses => json!({"type": "function_call_output", "call_id": id, "output": "done"}),
        Messages => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "is_error": true}]})
        }
        GenerateContent => {
            json!({"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"a": 1}}}]})
        }
        Interactions => json!({"type": "function_result", "call_id": id, "name": name, "result": "done"}),
    }
}
