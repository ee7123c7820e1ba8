//! Known faults of gateways, across protocols and judged on the wire.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::adapt::{self, Target};
use interlingua_core::model::{Issuer, Request};
use interlingua_core::notes::Note;
use serde_json::{Value, json};

use crate::matrix::answer::{self, Answer, End, Tokens};
use crate::matrix::conversation::{self, Said};
use crate::matrix::fold::{fold, frames, grammar};
use crate::matrix::{REGISTRY, is_blocked, json, list, reply, send, stream, usual_model};

/// What a client of each other protocol reads from a stream of these events.
fn heard(from: Protocol, events: Value) -> Vec<(Result<Answer, String>, Vec<Note>)> {
    let body: String = list(&events).iter().map(|event| format!("data: {event}\n\n")).collect();
    let hear = |to| {
        let translated = stream(from, to, &body);
        let frames = frames(&translated.body);
        assert!(translated.failure.is_some() || grammar(to, &frames).is_ok(), "{to}: {frames:?}");
        (answer::read(to, &fold(to, &frames)), translated.notes)
    };
    others(from).map(hear).collect()
}

fn others(from: Protocol) -> impl Iterator<Item = Protocol> {
    Protocol::ALL.into_iter().filter(move |to| *to != from)
}

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

fn request(from: Protocol, body: Value) -> Request {
    Request::decode(from, body.to_string().into()).unwrap()
}

#[test]
fn p23_unknown_data_passes_on_its_own_protocol_and_is_reported_on_the_others() {
    let events = json!([
        {"type": "message_start", "message": {"usage": {"input_tokens": 3}}},
        {"type": "novelty"},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "hologram"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    ]);
    for (answer, notes) in heard(Messages, events) {
        let (answer, notes) = (answer.unwrap(), format!("{notes:?}"));
        assert_eq!((&*answer.text, answer.tokens.input), ("Hi", 3));
        assert!(notes.contains("reply.novelty") && notes.contains("hologram"), "{notes}");
    }
    let body =
        json!({"system_instruction": {"parts": [{"text": "Be brief."}]}, "contents": "Hi", "novelty": 1});
    let asked = request(GenerateContent, body.clone());
    assert_eq!(json(send(&asked, GenerateContent, "m").body), body);
    for to in others(GenerateContent) {
        let sent = send(&asked, to, usual_model(to));
        assert_eq!(conversation::request(to, &json(&sent.body))[0].said, Said::Text("Be brief.".into()));
        assert!(sent.notes.iter().any(|note| note.path == "novelty"));
    }
}

#[test]
fn p24_p25_interleaved_calls_and_a_chunk_that_switches_kind_reach_every_client() {
    let call = |index, name: Option<&str>, more| json!({"index": index, "id": name, "function": {"name": name, "arguments": more}});
    let events = json!([
        chunk(json!({"reasoning_content": "Hm"})),
        chunk(json!({"reasoning_content": ".", "content": "First"})),
        chunk(
            json!({"content": " word", "tool_calls": [call(0, Some("a"), "{\"x\":"), call(1, Some("b"), "{\"y\":")]})
        ),
        chunk(json!({"tool_calls": [call(1, None, "2")]})),
        chunk(json!({"tool_calls": [call(0, None, "1}"), call(1, None, "}")]})),
        finish("tool_calls"),
    ]);
    for (answer, notes) in heard(Chat, events) {
        let calls = vec![("a".into(), json!({"x": 1})), ("b".into(), json!({"y": 2}))];
        let wanted = Answer {
            text: "First word".into(),
            thoughts: "Hm.".into(),
            calls,
            end: End::Tools,
            ..Answer::default()
        };
        assert_eq!((answer, notes), (Ok(wanted), vec![]));
    }
}

#[test]
fn p29_the_ending_follows_from_the_whole_turn_for_every_client() {
    let called =
        json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "f", "args": {}}}]}}]});
    let ended = |reason| json!([called, {"candidates": [{"finishReason": reason}]}]);
    for (events, wanted) in [
        (ended("STOP"), Some(End::Tools)),
        (ended("MAX_TOKENS"), Some(End::Length)),
        (ended("NOVELTY"), Some(End::Length)),
        (ended("MALFORMED_FUNCTION_CALL"), None),
        (json!([{"promptFeedback": {"blockReason": "SAFETY"}}]), Some(End::Declined)),
    ] {
        for to in others(GenerateContent) {
            let whole = reply(GenerateContent, to, &events.to_string());
            assert_eq!(answer::read(to, &json(whole.body)).ok().map(|answer| answer.end), wanted, "{to}");
        }
        for (answer, _) in heard(GenerateContent, events) {
            assert_eq!(answer.ok().map(|answer| answer.end), wanted);
        }
    }
}

#[test]
fn p36_a_flag_and_its_fields_go_together_or_stay_behind_together() {
    let managed = json!({"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "context_management": {"edits": [1]}});
    let fetching = json!({"input": "Hi", "tools": [{"type": "url_context"}]});
    for to in Protocol::ALL {
        let capabilities = REGISTRY.capabilities(usual_model(to), to, None);
        let target = Target { protocol: to, model: "m", capabilities: &capabilities, issuer: None };
        let mut adapted = adapt::adapt(&request(Messages, managed.clone()), target);
        let headers =
            adapt::headers(&mut adapted, target, [("anthropic-beta", "context-management-2025-06-27")], &[]);
        let has_field = json(adapted.encode(target).into_bytes())["context_management"].is_object();
        let is_noted = adapted.notes.list().iter().any(|note| note.path == "context_management");
        let has_flag = headers.iter().any(|(name, _)| *name == "anthropic-beta");
        assert_eq!([has_flag, has_field, !is_noted], [to == Messages; 3], "{to}");
        let headers = adapt::headers(
            &mut adapt::adapt(&request(Interactions, fetching.clone()), target),
            target,
            [],
            &[],
        );
        assert_eq!(headers.iter().any(|(_, flags)| flags.contains("web-fetch")), to == Messages);
    }
}

#[test]
fn p41_p42_tokens_mean_the_same_to_every_client_and_are_counted_once() {
    let gemini = |tokens| json!({"promptTokenCount": 1000, "cachedContentTokenCount": 800, "candidatesTokenCount": tokens, "thoughtsTokenCount": 300});
    let chat = json!({"prompt_tokens": 1000, "completion_tokens": 320, "prompt_tokens_details": {"cached_tokens": 800},
        "completion_tokens_details": {"reasoning_tokens": 300}});
    let claude = json!({"cache_read_input_tokens": 800, "output_tokens": 320, "output_tokens_details": {"thinking_tokens": 300}});
    for (from, events) in [
        (Chat, json!([chunk(json!({"content": "Hi"})), finish("stop"), {"choices": [], "usage": chat}])),
        (
            GenerateContent,
            json!([{"usageMetadata": gemini(5)}, {"candidates": [{"finishReason": "STOP"}], "usageMetadata": gemini(20)}]),
        ),
        (
            Messages,
            json!([
                {"type": "message_start", "message": {"usage": {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 1}}},
                {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": claude},
            ]),
        ),
    ] {
        for (answer, _) in heard(from, events) {
            assert_eq!(
                answer.unwrap().tokens,
                Tokens { input: 1000, cached: 800, output: 320, reasoning: 300 },
                "{from}"
            );
        }
    }
}

#[test]
fn p27_sources_after_the_ending_arrive_without_a_sentinel() {
    let events =
        json!([chunk(json!({"content": "Hi"})), finish("stop"), {"citations": ["https://example.com"]}]);
    for (answer, notes) in heard(Chat, events) {
        let is_noted = notes.iter().any(|note| note.code == "citation_dropped");
        assert!(answer.unwrap().citations.contains("https://example.com") || is_noted);
    }
}

#[test]
fn p32_asking_for_usage_keeps_the_clients_name_for_the_limit_unless_the_model_refuses_it() {
    let asked = request(
        Chat,
        json!({"stream": true, "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}),
    );
    for (model, name) in
        [("undescribed", "max_tokens"), ("gpt-4o", "max_tokens"), ("gpt-6-sol", "max_completion_tokens")]
    {
        let (capabilities, issuer) = (REGISTRY.capabilities(model, Chat, None), Issuer("account".into()));
        let target = Target { protocol: Chat, model, capabilities: &capabilities, issuer: Some(&issuer) };
        let body = json(adapt::adapt(&asked, target).encode(target).into_bytes());
        assert_eq!(
            (&body[name], &body["stream_options"]["include_usage"]),
            (&json!(50), &json!(true)),
            "{model}"
        );
    }
}

#[test]
fn p12_a_choice_names_a_tool_of_a_namespace_as_the_target_knows_it() {
    let find = json!({"type": "function", "name": "find"});
    let tools = json!([{"type": "namespace", "name": "docs", "tools": [find]}, {"type": "function", "name": "other"}]);
    for choice in [json!({"type": "allowed_tools", "mode": "required", "tools": [find]}), find.clone()] {
        for to in others(Responses) {
            let sent = send(
                &request(Responses, json!({"input": "Hi", "tools": tools, "tool_choice": choice})),
                to,
                usual_model(to),
            );
            let body = json(sent.body).to_string();
            assert!(
                !is_blocked(&sent.notes) && body.contains("docs__find") && !body.contains("\"find\""),
                "{body}"
            );
        }
    }
}

#[test]
fn a_tool_that_claude_knows_by_its_type_is_spelled_out_for_other_models() {
    let tools = json!([{"type": "bash_20250124", "name": "bash"}]);
    let mut asked = request(
        Messages,
        json!({"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "tools": tools}),
    );
    asked.tools.iter_mut().for_each(|tools| _ = tools.edit());
    assert_eq!(json(send(&asked, Messages, usual_model(Messages)).body)["tools"], tools);
    for to in others(Messages) {
        let sent = send(&asked, to, usual_model(to));
        assert!(sent.notes.iter().any(|note| note.code == "tool_lowered") && !is_blocked(&sent.notes));
        assert!(json(sent.body)["tools"].to_string().contains("\"restart\""));
    }
}
