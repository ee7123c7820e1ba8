//! The Responses codec.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::codec::ReplyContext;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Document, Writer};
use interlingua_core::model::{Block, CallKind, Content, Lifetime, Reason, Reply, Request, Weight};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Capabilities;
use interlingua_core::stream::{Event, Frames, Inlet};
use serde_json::{Value, json};

use crate::codecs::{self, context, fold, gist};

const RESPONSES: Protocol = Protocol::Responses;

fn request(protocol: Protocol, body: &Value) -> Request {
    Request::decode(protocol, body.to_string().into()).unwrap()
}

/// The body that a request becomes, and the codes of its notes.
fn send(request: &Request) -> (Value, Vec<String>) {
    let (mut out, mut notes) = (Writer::default(), Notes::default());
    RESPONSES.codec().encode_request(request, &Capabilities::default(), &mut out, &mut notes);
    let codes = notes.list().iter().map(|note| note.code.to_string()).collect();
    (serde_json::from_slice(&out.into_bytes()).unwrap(), codes)
}

fn edited(mut request: Request) -> Request {
    request.all_turns_mut().for_each(|turn| _ = turn.edit());
    request.tools.iter_mut().for_each(|tools| _ = tools.edit());
    request.settings.edit();
    request
}

fn reply(body: &Value) -> Reply {
    codecs::decode_reply(RESPONSES, body.to_string().into()).unwrap()
}

fn written(reply: &Reply) -> Value {
    serde_json::from_slice(&codecs::encode_reply(RESPONSES, reply)).unwrap()
}

fn sse(events: &[Value]) -> Bytes {
    events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>().into()
}

fn streamed(events: &[Value]) -> Result<Reply, Failure> {
    codecs::decode_stream(RESPONSES, [sse(events)]).map(|events| fold(&events))
}

/// The events of a client's stream, whose numbers must rise.
fn parsed(stream: &[u8]) -> Vec<Value> {
    let data = str::from_utf8(stream).unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<Value> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
    let numbers = events.iter().map(|event| event["sequence_number"].as_u64().unwrap());
    assert!(numbers.is_sorted_by(|a, b| a < b), "{events:?}");
    events
}

fn types(values: &[Value]) -> Vec<&str> {
    values.iter().map(|value| value["type"].as_str().unwrap().trim_start_matches("response.")).collect()
}

fn message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn call(id: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "call_id": id, "name": "f", "arguments": arguments})
}

fn completed(output: &[Value]) -> Value {
    json!({"type": "response.completed", "response": {"status": "completed", "output": output}})
}

fn item_event(stage: &str, index: usize, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item})
}

fn every_kind_of_item() -> Vec<Value> {
    let citation = json!({"type": "url_citation", "url": "https://a.example", "title": "A", "start_index": 0, "end_index": 2});
    let summary = ["one", "two"].map(|text| json!({"type": "summary_text", "text": text}));
    vec![
        json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "E"}),
        json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}),
        json!({"type": "message", "role": "assistant", "content": [
            {"type": "output_text", "text": "Hi", "annotations": [citation]},
            {"type": "output_text", "text": " there"},
        ]}),
        call("c1", "{\"a\":1}"),
        json!({"type": "custom_tool_call", "call_id": "c2", "name": "patch", "namespace": "fs", "input": "*** x"}),
        json!({"type": "tool_search_call", "call_id": "c3", "execution": "client", "arguments": {"q": "x"}}),
        json!({"type": "image_generation_call", "id": "ig_1", "output_format": "webp", "result": "AAAA"}),
    ]
}

#[test]
fn a_coding_agents_request_is_rewritten_from_the_model_unchanged() {
    let function = |name| json!({"type": "function", "name": name, "parameters": {"type": "object"}, "defer_loading": true});
    let patch = json!({"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "x"}});
    let group = json!({"type": "namespace", "name": "fs", "description": "Files", "tools": [function("read"), patch]});
    let text = |text| json!([{"type": "input_text", "text": text}]);
    let body = json!({
        "model": "m", "store": false, "include": ["reasoning.encrypted_content"], "client_metadata": {"a": "b"},
        "reasoning": {"effort": "high", "summary": "detailed", "context": "all_turns"}, "text": {"verbosity": "low"},
        "tools": [group, {"type": "tool_search", "execution": "client", "parameters": {}}, {"type": "web_search"}],
        "tool_choice": {"type": "custom", "name": "patch"},
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [group]},
            {"type": "message", "role": "developer", "content": text("Be brief.")},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E"},
            {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary",
             "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]},
            {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "patch", "namespace": "fs", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "done"},
            {"type": "tool_search_call", "call_id": "c2", "execution": "client", "arguments": {"query": "x"}},
            {"type": "tool_search_output", "call_id": "c2", "execution": "client", "tools": [function("write")]},
        ],
    });
    let request = request(RESPONSES, &body);
    assert_eq!(request.tools()[1].as_function().unwrap().namespace.as_ref().unwrap().name, "fs");
    assert_eq!(request.turns[7].blocks[0].as_result().unwrap().kind, CallKind::ToolSearch);
    assert_eq!(send(&edited(request)), (body, vec![]));
}

#[test]
fn ids_of_what_the_vendor_holds_weigh_as_held() {
    let tools = json!([{"type": "file_search", "vector_store_ids": ["vs_1"]}, {"type": "code_interpreter", "container": "c"}]);
    let body = json!({"conversation": "conv_1", "input": [{"id": "msg_1"}], "tools": tools});
    let request = request(RESPONSES, &body);
    let Content::Native(reference) = &request.turns[0].blocks[0].content else { panic!("not native") };
    assert_eq!((reference.tag.to_string().as_str(), reference.weight), ("item_reference", Weight::Held));
    assert_eq!(request.settings.extras.get("", "conversation").unwrap().weight, Weight::Held);
    assert!(request.tools().iter().all(|tool| format!("{tool:?}").contains("weight: Held")));
}

#[test]
fn p06_items_that_the_vendor_would_refuse_are_not_replayed() {
    let with_id = |mut item: Value, id: &str| {
        item["id"] = id.into();
        item
    };
    let custom = json!({"type": "custom_tool_call", "call_id": "c2", "name": "f", "input": "x"});
    let user = json!({"role": "user", "content": "Go on."});
    let hollow = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let input = [
        hollow,
        with_id(call("c1", "{}"), "fc_1"),
        user.clone(),
        with_id(custom.clone(), "fc_2"),
        with_id(call("c3", "{}"), ""),
        with_id(call("c4", "{}"), "fc_4"),
    ];
    let (body, notes) = send(&request(RESPONSES, &json!({"store": false, "input": input})));
    assert_eq!(body["input"], json!([call("c1", "{}"), user, custom, call("c3", "{}"), input[5]]));
    assert_eq!(notes, ["reasoning_dropped"]);
}

#[test]
fn p06_echoed_items_mean_the_same_and_go_upstream_without_minted_ids() {
    let mut first = reply(&json!({"output": every_kind_of_item()}));
    let output = written(&first)["output"].take();
    // The vendor's id travels with the state alone, and an echoed item has a minted one.
    let Content::Reasoning(reasoning) = &mut first.blocks[0].content else { panic!("{first:?}") };
    assert_eq!(reasoning.state.as_mut().unwrap().id.take(), Some("rs_1".into()));
    let ids =
        output.as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().split('_').next().unwrap());
    assert_eq!(ids.collect::<Vec<_>>(), ["rs", "ws", "msg", "fc", "ctc", "tsc", "ig"]);

    let next = request(RESPONSES, &json!({"input": output.as_array().unwrap()[..6]}));
    let contents = |blocks: Vec<&Block>| blocks.iter().map(|block| block.content.clone()).collect::<Vec<_>>();
    assert_eq!(contents(next.blocks().collect()), contents(first.blocks[..7].iter().collect()));
    assert!(!send(&next).0.to_string().contains(&context().id));
}

#[test]
fn p06_p19_a_translated_request_is_stateless_and_not_strict() {
    let thinking = |signature| json!({"type": "thinking", "thinking": "", "signature": signature});
    let said = json!([thinking("E"), {"type": "text", "text": "Looking."}, {"type": "tool_use", "id": "c", "name": "f"}, thinking("F")]);
    let body = json!({"tools": [{"name": "f"}], "messages": [{"role": "assistant", "content": said}]});
    let (body, notes) = send(&request(Protocol::Messages, &body));
    assert_eq!((&body["store"], &body["tools"][0]["strict"]), (&json!(false), &json!(false)));
    assert_eq!(body["include"], json!(["reasoning.encrypted_content"]));
    let reasoning = json!({"type": "reasoning", "summary": [], "encrypted_content": "E"});
    let remark =
        json!({"type": "message", "role": "assistant", "phase": "commentary", "content": "Looking."});
    assert_eq!(body["input"], json!([reasoning, remark, call("c", "{}")]));
    assert_eq!(notes, ["reasoning_dropped"]);
}

#[test]
fn p10_no_arguments_are_an_empty_object_and_broken_ones_are_incomplete() {
    let output =
        written(&reply(&json!({"output": [call("c1", ""), call("c2", "{\"a\":")]})))["output"].take();
    assert_eq!((&output[0]["arguments"], &output[0]["status"]), (&json!("{}"), &json!("completed")));
    assert_eq!((&output[1]["arguments"], &output[1]["status"]), (&json!("{\"a\":"), &json!("incomplete")));
}

#[test]
fn p23_unknown_items_and_events_are_kept_or_reported() {
    let hologram = json!({"type": "hologram", "id": "h_1"});
    let mut inlet = Inlet::new(RESPONSES);
    inlet.feed(sse(&[
        json!({"type": "response.hologram.delta"}),
        completed(&[hologram.clone(), message("Hi")]),
    ]));
    while inlet.next_frame().unwrap().is_some() {}
    inlet.finish().unwrap();
    assert_eq!(inlet.unread().0, ["response.hologram.delta"]);
    let output = written(&fold(&inlet.events().collect::<Vec<_>>()))["output"].take();
    assert_eq!((&output[0], &output[1]["content"][0]["text"]), (&hologram, &json!("Hi")));

    let broken = json!({"input": [{"type": "function_call", "call_id": "c"}]}).to_string();
    assert_eq!(Request::decode(RESPONSES, broken.into()).unwrap_err().path, "input[0].name");
}

#[test]
fn p24_interleaved_calls_stay_apart_by_index_or_by_id() {
    for naming in ["output_index", "item_id"] {
        let delta = |index: usize, text| {
            let name = if naming == "item_id" { json!(format!("c{index}")) } else { json!(index) };
            json!({"type": "response.function_call_arguments.delta", naming: name, "delta": text})
        };
        let added = |index| item_event("added", index, &call(&format!("c{index}"), "{}"));
        let events = [
            added(0),
            added(1),
            delta(0, "{\"a\""),
            delta(1, "{\"b\""),
            delta(0, ":1}"),
            delta(1, ":2}"),
            completed(&[]),
        ];
        let whole = reply(&json!({"output": [call("c0", "{\"a\":1}"), call("c1", "{\"b\":2}")]}));
        assert_eq!(streamed(&events).unwrap().blocks, whole.blocks);
    }
}

#[test]
fn a_server_may_send_only_finished_items_or_only_the_final_response() {
    let items = every_kind_of_item();
    let whole = gist(&reply(&json!({"output": items})));
    let done: Vec<_> =
        items.iter().enumerate().map(|(index, item)| item_event("done", index, item)).collect();
    for (sent, listed) in [(7, 0), (0, 7), (7, 7), (3, 7)] {
        let events = [&done[..sent], &[completed(&items[..listed])]].concat();
        assert_eq!(gist(&streamed(&events).unwrap()), whole);
    }
    let start = json!({"type": "response.output_text.delta", "delta": "He"});
    assert_eq!(
        streamed(&[start, completed(&[message("Hello")])]).unwrap().blocks,
        [Content::text("Hello").into()]
    );
}

#[test]
fn p25_each_item_is_opened_filled_and_closed_once() {
    let reply = reply(&json!({"output": every_kind_of_item()}));
    let events = parsed(&codecs::encode_stream(RESPONSES, &reply.events().collect::<Vec<_>>()));
    let (mut open, mut done) = (None, Vec::new());
    for event in &events[2..events.len() - 1] {
        assert_eq!(event["output_index"], done.len());
        match event["type"].as_str().unwrap() {
            "response.output_item.added" => assert_eq!(open.replace(&event["item"]["id"]), None),
            "response.output_item.done" => {
                assert_eq!(open.take(), Some(&event["item"]["id"]));
                done.push(event["item"].clone());
            }
            _ => assert_eq!(open, Some(&event["item_id"])),
        }
    }
    assert_eq!(events.last().unwrap()["response"], written(&reply));
    assert_eq!(written(&reply)["output"], json!(done));
    assert_eq!(gist(&streamed(&events[..]).unwrap()), gist(&reply));
}

#[test]
fn p27_a_stream_without_its_final_response_has_failed() {
    let cut = streamed(&[item_event("done", 0, &message("Hi"))]);
    assert_eq!(cut.unwrap_err().class, ErrorClass::InterruptedStream);
    let failed =
        json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oh"}}});
    assert_eq!(streamed(&[failed]).unwrap_err().message, "Oh");
}

#[test]
fn p27_p28_p33_keep_alives_and_failures_fit_between_relayed_frames() {
    let upstream = [
        json!({"type": "response.created", "sequence_number": 0, "response": {"id": "resp_up"}}),
        json!({"type": "response.in_progress", "sequence_number": 1, "response": {"id": "resp_up"}}),
    ];
    for (silent_before, id) in [(0, "resp_a1b2c3"), (1, "resp_up")] {
        let (mut encoder, mut out) = (RESPONSES.codec().stream_encoder(context()), Frames::default());
        let mut inlet = Inlet::new(RESPONSES);
        inlet.feed(sse(&upstream));
        for position in 0..upstream.len() {
            if position == silent_before {
                encoder.keep_alive(&mut out);
            }
            encoder.relay(&inlet.next_frame().unwrap().unwrap(), &mut out);
        }
        encoder.fail(&Failure::new(ErrorClass::ContextOverflow, "Too long"), &mut out);
        let events = parsed(&out.take());
        assert!(types(&events).ends_with(&["keepalive", "in_progress", "error", "failed"]));
        assert_eq!(types(&events).iter().rposition(|name| *name == "created"), Some(0));
        assert!(events.iter().filter_map(|event| event.get("response")).all(|response| response["id"] == id));
        let [.., error, failed] = &events[..] else { panic!("too few events") };
        assert_eq!(error["error"]["message"], "Too long");
        assert_eq!(failed["response"]["error"]["code"], "context_length_exceeded");
    }
}

#[test]
fn p29_endings_come_from_the_whole_turn_and_only_a_stop_looks_like_one() {
    let ending = |status: &str, reason: Option<&str>| {
        let body =
            json!({"status": status, "incomplete_details": {"reason": reason}, "output": [call("c", "{}")]});
        reply(&body).ending.reason
    };
    assert_eq!(ending("completed", None), Reason::ToolUse);
    assert_eq!(ending("incomplete", Some("max_output_tokens")), Reason::Length);
    assert_eq!(ending("incomplete", Some("content_filter")), Reason::Filtered);
    assert_eq!(ending("incomplete", Some("steered")), Reason::Unknown);
    assert_eq!(ending("queued", None), Reason::Unknown);

    let unfinished = [Reason::Unknown, Reason::Paused, Reason::Refusal, Reason::Continuation("t".into())];
    let cases = unfinished.map(|reason| (reason, "incomplete"));
    for (reason, status) in cases.into_iter().chain([(Reason::Failed("Oh".into()), "failed")]) {
        assert_eq!(written(&Reply { ending: reason.clone().into(), ..Reply::default() })["status"], status);
        let events = parsed(&codecs::encode_stream(RESPONSES, &[Event::End(reason.into(), None)]));
        assert_eq!(types(&events).last(), Some(&status));
    }
}

#[test]
fn p41_p42_usage_is_split_into_buckets_and_counted_once() {
    let details = json!({"cached_tokens": 800, "cache_write_tokens": 150,
        "cache_write_tokens_details": {"ttl_30m_tokens": 100, "ttl_12h_tokens": 50}});
    let counts = json!({"input_tokens": 1000, "input_tokens_details": details, "output_tokens": 320,
        "output_tokens_details": {"reasoning_tokens": 300}, "total_tokens": 1320});
    let search = |action| json!({"type": "web_search_call", "action": {"type": action}});
    let mut body = json!({"output": [search("search"), search("open_page")], "usage": counts});
    let usage = reply(&body).usage.unwrap();
    assert_eq!([usage.input, usage.cache_read, usage.output, usage.reasoning], [50, 800, 20, 300]);
    assert_eq!([usage.cache_write(Lifetime::TwelveHours), usage.web_searches], [50, 1]);
    assert_eq!(written(&reply(&body))["usage"], counts);
    let events =
        [item_event("done", 0, &search("search")), json!({"type": "response.completed", "response": body})];
    assert_eq!(streamed(&events).unwrap().usage, Some(usage));

    body["usage"]["output_tokens"] = 20.into();
    assert_eq!(reply(&body).usage, Some(usage), "reasoning counted beside the output");
}

#[test]
fn a_response_repeats_the_requests_small_settings() {
    let body = json!({"store": true, "previous_response_id": "resp_0", "metadata": {"a": "b"}, "tool_choice": "none",
        "instructions": "Be brief.", "text": {"format": {"schema": "x".repeat(20_000)}}});
    let echo = RESPONSES.codec().echo(Document::parse(body.to_string().into()).unwrap().root());
    assert!(echo.as_ref().unwrap().bytes().len() < 200);
    let mut out = Writer::default();
    let context = ReplyContext { echo, ..context() };
    RESPONSES.codec().encode_reply(&Reply::default(), &context, &mut out, &mut Notes::default());
    let response: Value = serde_json::from_slice(&out.into_bytes()).unwrap();
    for name in ["store", "previous_response_id", "metadata", "tool_choice"] {
        assert_eq!(response[name], body[name]);
    }
    assert_eq!((&response["parallel_tool_calls"], &response["tools"]), (&json!(true), &json!([])));
}
