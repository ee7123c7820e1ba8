//! The Interactions codec on what the recordings do not show.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Writer;
use interlingua_core::model::{
    Arguments, Block, CallKind, Citation, Content, Located, OutputFormat, Reason, Reply, Request, Role,
    ToolCall, ToolChoice, Weight,
};
use interlingua_core::notes::{NoteKind, Notes};
use interlingua_core::registry::Capabilities;
use interlingua_core::stream::Frames;
use serde_json::{Value, json};

use crate::codecs::{
    context, decode_reply, decode_stream, encode_reply, encode_request, encode_stream, fold, gist,
};

const PROTOCOL: Protocol = Protocol::Interactions;

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn request(body: &Value) -> Request {
    Request::decode(PROTOCOL, body.to_string().into()).unwrap()
}

/// The request as it is written from the model alone.
fn rewritten(mut request: Request) -> Value {
    request.all_turns_mut().for_each(|turn| _ = turn.edit());
    request.tools.iter_mut().for_each(|tools| _ = tools.edit());
    request.settings.edit();
    parse(&encode_request(PROTOCOL, &request))
}

fn reply(body: Value) -> Reply {
    decode_reply(PROTOCOL, body.to_string().into()).unwrap()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn start(index: u64, step: Value) -> Value {
    json!({"event_type": "step.start", "index": index, "step": step})
}

fn call(index: u64, name: &str) -> Value {
    start(index, json!({"type": "function_call", "id": name, "name": name, "arguments": {}}))
}

fn delta(index: u64, delta: Value) -> Value {
    json!({"event_type": "step.delta", "index": index, "delta": delta})
}

fn arguments(index: u64, fragment: &str) -> Value {
    delta(index, json!({"type": "arguments_delta", "arguments": fragment}))
}

fn completed() -> Value {
    json!({"event_type": "interaction.completed", "interaction": {"status": "completed"}})
}

fn stream(events: &[Value]) -> Result<Reply, Failure> {
    let frames = events.iter().map(|event| Bytes::from(format!("data: {event}\n\n")));
    decode_stream(PROTOCOL, frames).map(|events| fold(&events))
}

fn streamed(reply: &Reply) -> Bytes {
    encode_stream(PROTOCOL, &reply.events().collect::<Vec<_>>())
}

fn events(stream: &[u8]) -> Vec<Value> {
    let data = str::from_utf8(stream).unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]").map(|data| parse(data.as_bytes())).collect()
}

fn all_arguments(reply: &Reply) -> Vec<String> {
    reply.blocks.iter().filter_map(Block::as_call).map(|call| call.arguments.to_text().to_string()).collect()
}

#[test]
fn every_form_of_input_leaves_as_it_came_and_becomes_a_step_in_a_longer_history() {
    let step = json!({"type": "user_input", "content": [text("hi")]});
    for input in [json!("hi"), text("hi"), json!([text("hi")]), step.clone(), json!([step])] {
        let body = json!({"model": "m", "input": input});
        let mut request = request(&body);
        assert_eq!(parse(&encode_request(PROTOCOL, &request)), body);
        request.turns.push(request.turns[0].clone());
        assert_eq!(parse(&encode_request(PROTOCOL, &request))["input"], json!([step, step]));
    }
}

#[test]
fn a_stored_interaction_continues_without_input() {
    let body = json!({"model": "m", "previous_interaction_id": "v1_a", "continuation_token": "T"});
    let request = request(&body);
    assert_eq!(request.settings.previous.as_ref().unwrap().value, "v1_a");
    assert_eq!(request.settings.continuation.as_ref().unwrap().value, "T");
    assert_eq!(parse(&encode_request(PROTOCOL, &request)), body);
}

#[test]
fn every_kind_of_step_and_tool_is_rebuilt_from_the_model() {
    let function =
        json!({"type": "function", "name": "f", "parameters": {"type": "object"}, "defer_loading": true});
    let image = json!({"type": "image", "data": "AA==", "mime_type": "image/png", "resolution": "low"});
    let samples = json!({"type": "audio", "data": "AA==", "mime_type": "audio/l16", "sample_rate": 16000});
    let body = json!({
        "model": "m",
        "system_instruction": "Be brief.",
        "response_format": {"type": "text", "mime_type": "application/json", "schema": {"type": "object"}},
        "generation_config": {"seed": 1, "tool_choice": {"allowed_tools": {"mode": "validated", "tools": ["f"]}}},
        "tools": [function, {"type": "tool_search", "execution": "client", "name": "find"}, {"type": "google_maps"}],
        "input": [
            {"type": "system_input", "content": [text("New.")], "added_tools": [function], "removed_tools": [function]},
            {"type": "user_input", "content": [text("a"), samples, {"type": "document", "uri": "files/x"}]},
            {"type": "user_input", "content": [{"type": "hologram", "data": "AA=="}]},
            {"type": "thought", "signature": "S", "summary": [text("hm"), image]},
            {"type": "url_context_call", "id": "u", "arguments": {"urls": []}},
            {"type": "function_call", "id": "1", "name": "find", "arguments": {"n": 1}},
            {"type": "function_result", "call_id": "1", "result": [function]},
            {"type": "function_result", "call_id": "2", "result": [text("x"), image], "is_error": true},
        ],
    });
    let request = request(&body);
    assert_eq!(request.turns[0].role, Role::System);
    assert_eq!(request.tools()[0].as_function().unwrap().strict, Some(true));
    assert_eq!(request.turns[5].blocks[0].as_call().unwrap().kind, CallKind::ToolSearch);
    assert_eq!(request.turns[6].blocks[0].as_result().unwrap().kind, CallKind::ToolSearch);
    assert_eq!(rewritten(request), body);
}

#[test]
fn a_result_of_any_shape_reaches_the_model() {
    for (result, said) in [
        (json!("sunny"), "sunny"),
        (json!([text("sunny")]), "sunny"),
        (json!({"degrees": 20}), r#"{"degrees":20}"#),
        (json!([{"type": "city"}]), r#"[{"type":"city"}]"#),
    ] {
        let request =
            request(&json!({"input": [{"type": "function_result", "call_id": "1", "result": result}]}));
        assert_eq!(request.turns[0].blocks[0].as_result().unwrap().content[0].as_text().unwrap(), said);
    }
}

#[test]
fn settings_that_change_the_contract_weigh_as_such_and_defaults_do_not() {
    for (name, value, weight) in [
        ("agent", json!("deep-research"), Weight::Contract),
        ("background", json!(true), Weight::Contract),
        ("background", json!(false), Weight::Bookkeeping),
        ("response_format", json!([{"type": "text"}, {"type": "image"}]), Weight::Contract),
        ("response_modalities", json!(["audio"]), Weight::Contract),
        ("response_modalities", json!(["text"]), Weight::Bookkeeping),
        ("cached_content", json!("cachedContents/a"), Weight::Held),
        ("labels", json!({"a": "b"}), Weight::Hint),
    ] {
        let request = request(&json!({"input": "hi", name: value}));
        assert_eq!(request.settings.extras.get("", name).unwrap().weight, weight, "{name}");
    }
    let older = json!({"input": "hi", "response_mime_type": "application/json", "response_format": {"type": "array"}});
    assert!(matches!(request(&older).settings.format.as_ref().unwrap().value, OutputFormat::Schema(_)));
}

#[test]
fn settings_that_cannot_be_said_are_noted() {
    let mut request =
        request(&json!({"model": "m", "input": "hi", "tools": [{"type": "function", "name": "f"}]}));
    let settings = request.settings.edit();
    settings.tool_choice = Some(ToolChoice::Named { name: "f".into(), namespace: None }.into());
    (settings.parallel_calls, settings.candidates) = (Some(false.into()), Some(2.into()));
    settings.user = Some(Located::new("u".into(), Default::default()));
    let (mut out, mut notes) = (Writer::default(), Notes::default());
    PROTOCOL.codec().encode_request(&request, &Capabilities::default(), &mut out, &mut notes);
    let body = parse(&out.into_bytes());
    assert_eq!(
        body["generation_config"],
        json!({"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["f"]}}})
    );
    let kinds: Vec<_> = notes.list().iter().map(|note| note.kind).collect();
    assert_eq!(kinds, [NoteKind::Blocked, NoteKind::Dropped, NoteKind::Blocked]);
}

#[test]
fn citation_offsets_are_bytes_on_the_wire_and_characters_in_the_model() {
    let note = json!({"type": "url_citation", "url": "https://a.example", "start_index": 7, "end_index": 10});
    let cited = delta(0, json!({"type": "text_annotation_delta", "annotations": [note]}));
    let mut reply = stream(&[delta(0, text("日本 ")), cited, delta(0, text("語!")), completed()]).unwrap();
    let Content::Text { citations, .. } = &mut reply.blocks[0].content else { panic!("not text") };
    assert_eq!(citations[0].span, Some(3..4));
    citations[0] = Citation { native: None, ..citations[0].clone() };
    assert_eq!(
        parse(&encode_reply(PROTOCOL, &reply))["steps"][0]["content"][0]["annotations"],
        json!([note])
    );
}

#[test]
fn the_steps_of_a_hosted_tool_are_whole_after_their_deltas() {
    let result =
        |url| delta(0, json!({"type": "url_context_result", "result": [{"url": url}], "signature": "S"}));
    let opening = start(0, json!({"type": "url_context_result", "call_id": "1", "signature": ""}));
    let reply = stream(&[opening, result("a"), result("b"), completed()]).unwrap();
    let whole = json!([{"url": "a"}, {"url": "b"}]);
    let step = json!({"type": "url_context_result", "call_id": "1", "signature": "S", "result": whole});
    assert_eq!(parse(&encode_reply(PROTOCOL, &reply))["steps"], json!([step]));
}

#[test]
fn p10_the_opening_arguments_are_a_placeholder() {
    let reply =
        stream(&[call(0, "a"), arguments(0, ""), call(1, "b"), arguments(1, r#"{"n":1}"#), completed()]);
    assert_eq!(all_arguments(&reply.unwrap()), ["{}", r#"{"n":1}"#]);
}

#[test]
fn p10_a_broken_call_is_never_offered_to_be_run() {
    let call = ToolCall::function("1".into(), "f".into(), Arguments::Text(r#"{"a":"#.into()));
    let reply = Reply {
        blocks: vec![Content::Call(call).into()],
        ending: Reason::ToolUse.into(),
        ..Reply::default()
    };
    let body = parse(&encode_reply(PROTOCOL, &reply));
    assert_eq!((&body["steps"], &body["status"]), (&json!([]), &json!("failed")));
    assert_eq!(events(&streamed(&reply)).last().unwrap()["interaction"]["status"], "failed");
}

#[test]
fn p23_unknown_data_is_reported_and_known_content_arrives() {
    let steps = json!([{"type": "dream"}, {"type": "model_output", "content": [text("hi")]}]);
    let unstreamed = reply(json!({"status": "completed", "steps": steps, "novel": 1}));
    assert_eq!(unstreamed.unread.0, ["novel"]);
    assert_eq!(parse(&encode_reply(PROTOCOL, &unstreamed))["steps"], steps);
    let novel = [json!({"event_type": "novel"}), delta(0, json!({"type": "novel"}))];
    let reply = stream(&[&novel[..], &[delta(0, text("hi")), completed()]].concat()).unwrap();
    assert_eq!(reply.blocks[0].as_text().unwrap(), "hi");
}

#[test]
fn p23_a_parse_error_names_its_path() {
    let body = json!({"input": [{"type": "function_result", "result": "x"}]});
    assert_eq!(Request::decode(PROTOCOL, body.to_string().into()).unwrap_err().path, "input[0].call_id");
}

#[test]
fn p24_fragments_of_parallel_calls_stay_apart() {
    let fragments =
        [arguments(0, r#"{"a""#), arguments(1, r#"{"b""#), arguments(0, ":1}"), arguments(1, ":2}")];
    let reply = stream(&[&[call(0, "a"), call(1, "b")], &fragments[..], &[completed()]].concat()).unwrap();
    assert_eq!(all_arguments(&reply), [r#"{"a":1}"#, r#"{"b":2}"#]);
}

#[test]
fn p25_each_step_opens_and_stops_once_and_the_stream_folds_to_the_reply() {
    let image = json!({"type": "image", "data": "AA==", "mime_type": "image/png"});
    let reply = stream(&[
        start(0, json!({"type": "thought", "summary": [text("hm")]})),
        delta(0, json!({"type": "thought_signature", "signature": "S"})),
        delta(0, json!({"type": "thought_signature", "signature": ""})),
        start(1, json!({"type": "model_output", "content": [text("First")]})),
        delta(1, text(" word")),
        delta(1, image),
        call(2, "f"),
        completed(),
    ])
    .unwrap();
    assert_eq!(reply.blocks[0].as_reasoning().unwrap().state.as_ref().unwrap().value, "S");
    assert_eq!(reply.blocks[1].as_text().unwrap(), "First word");
    let bytes = streamed(&reply);
    let steps =
        events(&bytes).into_iter().filter(|event| event["index"].is_u64() && event["delta"].is_null());
    let order: Vec<_> = steps.map(|event| (event["index"].clone(), event["event_type"].clone())).collect();
    let expected =
        (0..4).flat_map(|index| ["step.start", "step.stop"].map(|name| (json!(index), json!(name))));
    assert_eq!(order, expected.collect::<Vec<_>>());
    let unstreamed = decode_reply(PROTOCOL, encode_reply(PROTOCOL, &reply)).unwrap();
    assert_eq!(gist(&fold(&decode_stream(PROTOCOL, [bytes]).unwrap())), gist(&unstreamed));
    assert_eq!(unstreamed.head.id.unwrap(), "v1_a1b2c3");
}

#[test]
fn p27_a_cut_stream_fails_and_the_client_gets_an_error_with_no_sentinel() {
    let failure = stream(&[delta(0, text("Half a"))]).unwrap_err();
    assert_eq!(failure.class, ErrorClass::InterruptedStream);
    let mut out = Frames::default();
    PROTOCOL.codec().stream_encoder(context()).fail(&failure, &mut out);
    let bytes = out.take();
    assert!(!str::from_utf8(&bytes).unwrap().contains("[DONE]"));
    assert!(PROTOCOL.codec().aborts_on_failure());
    assert_eq!(decode_stream(PROTOCOL, [bytes]).unwrap_err().message, failure.message);
}

#[test]
fn p29_the_ending_comes_from_the_whole_turn_and_never_turns_into_a_stop() {
    let calls = json!([{"type": "function_call", "id": "1", "name": "f", "arguments": {}}]);
    let failed = |code| json!({"status": "failed", "errors": [{"code": code, "message": "no"}]});
    for (body, reason) in [
        (json!({"status": "completed", "steps": calls}), Reason::ToolUse),
        (json!({"status": "incomplete", "steps": calls}), Reason::Length),
        (
            json!({"status": "requires_continuation", "continuation_token": "T"}),
            Reason::Continuation("T".into()),
        ),
        (failed("safety"), Reason::Filtered),
        (failed("malformed_function_call"), Reason::Failed("no".into())),
        (json!({"status": "hibernating"}), Reason::Unknown),
    ] {
        let reply = reply(body.clone());
        assert_eq!(reply.ending.reason, reason);
        assert_eq!(reply.ending.native.as_ref().unwrap(), body["status"].as_str().unwrap());
        assert_ne!(parse(&encode_reply(PROTOCOL, &reply))["status"], "completed");
        let last = json!({"event_type": "interaction.completed", "interaction": body});
        assert_eq!(stream(&[last]).unwrap().ending.reason, reason);
    }
}

#[test]
fn p33_an_overflow_is_said_in_the_vendors_words() {
    let mut out = Writer::default();
    let status =
        PROTOCOL.codec().encode_failure(&Failure::new(ErrorClass::ContextOverflow, "9 > 8"), &mut out);
    let message = "The input exceeds the maximum number of tokens allowed: 9 > 8";
    assert_eq!(parse(&out.into_bytes()), json!({"error": {"code": "invalid_request", "message": message}}));
    assert_eq!(status, 400);
}

#[test]
fn p41_each_token_is_in_one_bucket() {
    // The total shows whether the output already counts the thoughts.
    for output in [20, 320] {
        let usage = json!({
            "total_input_tokens": 1000, "total_cached_tokens": 800, "total_tool_use_tokens": 50,
            "total_output_tokens": output, "total_thought_tokens": 300, "total_tokens": 1370,
            "input_tokens_by_modality": [{"modality": "audio", "tokens": 100}],
            "cached_tokens_by_modality": [{"modality": "audio", "tokens": 60}],
            "grounding_tool_count": [{"type": "google_search", "count": 2}],
        });
        let reply = reply(json!({"status": "completed", "usage": usage, "service_tier": "flex"}));
        let usage = reply.usage.unwrap();
        assert_eq!([usage.input, usage.cache_read, usage.output, usage.reasoning], [250, 800, 20, 300]);
        assert_eq!([usage.input_audio, usage.cache_read_audio, usage.web_searches], [40, 60, 2]);
        assert_eq!(decode_reply(PROTOCOL, encode_reply(PROTOCOL, &reply)).unwrap().usage, Some(usage));
    }
}

#[test]
fn p42_the_latest_count_wins_and_an_absent_one_is_kept() {
    let mut first = delta(0, text("a"));
    first["metadata"] = json!({"total_usage": {"total_input_tokens": 10, "total_output_tokens": 1}});
    let mut last = completed();
    last["interaction"]["usage"] = json!({"total_output_tokens": 5});
    let usage = stream(&[first.clone(), first, last]).unwrap().usage.unwrap();
    assert_eq!((usage.input, usage.output), (10, 5));
}
