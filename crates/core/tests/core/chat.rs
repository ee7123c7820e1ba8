//! Chat Completions, as OpenAI and its imitators speak it.

use bytes::Bytes;
use interlingua_core::Protocol::{Chat, Messages};
use interlingua_core::codec::ReplyContext;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Document, Writer};
use interlingua_core::model::{Citation, Content, Ending, Reason, Reasoning, Reply, Request, State};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Capabilities;
use interlingua_core::stream::{Event, Frames, Inlet};
use serde_json::{Value, json};

use crate::codecs::{context, decode_reply, decode_stream, encode_reply, encode_stream, fold, gist};

fn body(value: &Value) -> Bytes {
    value.to_string().into()
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn sse(chunks: &[Value]) -> Bytes {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>().into()
}

fn chunks(stream: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(stream).unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    lines.filter_map(|data| serde_json::from_str(data).ok()).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn opening(index: Option<u32>, id: &str, name: &str, arguments: &str) -> Value {
    delta(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

fn more(index: Option<u32>, arguments: &str) -> Value {
    delta(json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}))
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

fn streamed(chunks: &[Value]) -> Reply {
    fold(&decode_stream(Chat, [sse(chunks)]).unwrap())
}

fn answer(message: Value, reason: &str) -> Reply {
    decode_reply(Chat, body(&json!({"choices": [{"message": message, "finish_reason": reason}]}))).unwrap()
}

fn calls(reply: &Reply) -> Vec<String> {
    let calls = reply.blocks.iter().filter_map(|block| block.as_call());
    calls.map(|call| format!("{} {}", call.name, call.arguments.to_text())).collect()
}

/// What `request` becomes when it is written from the model alone, with the codes of its notes.
fn rewritten(mut request: Request, target: &Capabilities) -> (Value, Vec<String>) {
    request.all_turns_mut().for_each(|turn| _ = turn.edit());
    request.tools.iter_mut().for_each(|tools| _ = tools.edit());
    request.settings.edit();
    let (mut out, mut notes) = (Writer::default(), Notes::default());
    Chat.codec().encode_request(&request, target, &mut out, &mut notes);
    (parse(&out.into_bytes()), notes.list().iter().map(|note| note.code.to_string()).collect())
}

fn relayed(stream: Bytes, context: ReplyContext) -> Vec<Value> {
    let (mut inlet, mut out) = (Inlet::new(Chat), Frames::default());
    let mut encoder = Chat.codec().stream_encoder(context);
    inlet.feed(stream);
    while let Some(frame) = inlet.next_frame().unwrap() {
        encoder.relay(&frame, &mut out);
    }
    chunks(&out.take())
}

#[test]
fn p10_empty_arguments_end_as_an_object_and_a_placeholder_is_not_glued_on() {
    let reply = streamed(&[
        opening(Some(0), "a", "none", ""),
        more(Some(0), ""),
        opening(Some(1), "b", "glued", "{}"),
        more(Some(1), r#"{"x":1}"#),
        finish("tool_calls"),
    ]);
    assert_eq!(calls(&reply), ["none {}", r#"glued {"x":1}"#]);
    let whole = answer(json!({"tool_calls": [{"function": {"name": "none", "arguments": ""}}]}), "stop");
    let call = &parse(&encode_reply(Chat, &whole))["choices"][0]["message"]["tool_calls"][0];
    assert_eq!((&call["id"], &call["function"]["arguments"]), (&json!("call_0a1b2c3"), &json!("{}")));
}

#[test]
fn p23_unknown_fields_are_reported_and_faults_name_their_path() {
    let reply = answer(json!({"content": "hi", "mood": "calm"}), "stop");
    assert_eq!(reply.unread.0, ["choices[0].message.mood"]);
    let request =
        json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]});
    let invalid = Request::decode(Chat, body(&request)).unwrap_err();
    assert_eq!(invalid.path, "messages[0].content[0].image_url.url");
}

#[test]
fn p24_interleaved_fragments_stay_with_their_calls() {
    let reply = streamed(&[
        opening(Some(0), "a", "f", r#"{"s":"}\""#),
        opening(Some(1), "b", "g", r#"{"n":"#),
        more(Some(0), r#"}"}"#),
        more(Some(1), "2}"),
        finish("tool_calls"),
    ]);
    assert_eq!(calls(&reply), [r#"f {"s":"}\"}"}"#, r#"g {"n":2}"#]);
}

#[test]
fn p24_calls_are_told_apart_without_an_index_or_an_id() {
    for (index, ids) in [(None, ["a", "b"]), (Some(0), ["a", "b"]), (None, ["", ""])] {
        let stream = [
            opening(index, ids[0], "f", r#"{"n":"#),
            more(index, "1}"),
            opening(index, ids[1], "f", r#"{"n":2}"#),
            finish("stop"),
        ];
        let reply = streamed(&stream);
        assert_eq!(calls(&reply), [r#"f {"n":1}"#, r#"f {"n":2}"#]);
        assert_eq!(reply.ending.reason, Reason::ToolUse);
        let passed = relayed(sse(&stream), context());
        let entry = |at: usize| &passed[at]["choices"][0]["delta"]["tool_calls"][0];
        assert_eq!([0, 1, 2].map(|at| entry(at)["index"].as_u64()), [Some(0), Some(0), Some(1)]);
        assert_ne!(entry(0)["id"], entry(2)["id"]);
    }
}

#[test]
fn p24_a_later_call_streams_before_the_reply_ends() {
    let mut inlet = Inlet::new(Chat);
    inlet.feed(sse(&[opening(Some(0), "a", "f", r#"{"n":1}"#), opening(Some(1), "b", "g", r#"{"live"#)]));
    while inlet.next_frame().unwrap().is_some() {}
    assert_eq!(inlet.events().next_back(), Some(Event::Delta(r#"{"live"#.into())));
}

#[test]
fn p25_a_chunk_that_switches_kind_loses_nothing() {
    let call = json!([{"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}]);
    let thinking = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "So"}]}]);
    let reply = streamed(&[
        delta(json!({"content": thinking})),
        delta(json!({"reasoning": " then", "content": "One"})),
        delta(json!({"content": " two", "tool_calls": call})),
        finish("tool_calls"),
    ]);
    let whole =
        answer(json!({"reasoning_content": "So then", "content": "One two", "tool_calls": call}), "stop");
    assert_eq!(reply.blocks, whole.blocks);
}

#[test]
fn p27_only_an_ending_or_the_sentinel_finishes_a_stream() {
    let done = || Bytes::from("data: [DONE]\n\n");
    let text = || sse(&[delta(json!({"content": "Half"}))]);
    let cut_call = sse(&[opening(Some(0), "a", "f", r#"{"n":"#)]);
    for reads in [vec![text()], vec![], vec![done()], vec![cut_call, done()]] {
        assert_eq!(decode_stream(Chat, reads).unwrap_err().class, ErrorClass::InterruptedStream);
    }
    for last in [done(), sse(&[finish("stop")])] {
        assert_eq!(fold(&decode_stream(Chat, [text(), last]).unwrap()).ending.reason, Reason::Stop);
    }
    let error = sse(&[json!({"error": {"message": "gone"}})]);
    assert_eq!(decode_stream(Chat, [text(), error]).unwrap_err().message, "gone");
}

#[test]
fn p29_an_unfinished_answer_is_no_normal_stop() {
    let mut reply = answer(json!({"content": "hi"}), "tired");
    assert_eq!(reply.ending.reason, Reason::Unknown);
    for reason in
        [Reason::Unknown, Reason::Paused, Reason::Continuation("t".into()), Reason::Failed("x".into())]
    {
        reply.ending = Ending::new(reason, Some("tired".into()));
        let choice = &parse(&encode_reply(Chat, &reply))["choices"][0];
        assert_eq!([&choice["finish_reason"], &choice["native_finish_reason"]], ["length", "tired"]);
    }
}

#[test]
fn p33_an_overflow_has_the_code_that_clients_compact_on() {
    let original = body(&json!({"error": {"message": "9 > 8 tokens", "code": 400}}));
    let failure =
        Failure { class: ErrorClass::ContextOverflow, ..Failure::from_upstream(Chat, 400, original) };
    let mut out = Writer::default();
    assert_eq!(Chat.codec().encode_failure(&failure, &mut out), 400);
    let error = &parse(&out.into_bytes())["error"];
    assert_eq!([&error["code"], &error["message"]], ["context_length_exceeded", "9 > 8 tokens"]);
}

#[test]
fn p41_buckets_do_not_overlap_wherever_reasoning_is_counted() {
    for completion in [320, 20] {
        let usage = json!({
            "prompt_tokens": 1000, "completion_tokens": completion, "total_tokens": 1320,
            "prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 50},
            "completion_tokens_details": {"reasoning_tokens": 300},
        });
        let read =
            streamed(&[finish("stop"), json!({"choices": [], "x_groq": {"usage": usage}})]).usage.unwrap();
        let buckets = [read.input, read.cache_read, read.total_cache_writes(), read.output, read.reasoning];
        assert_eq!(buckets, [150, 800, 50, 20, 300]);
    }
}

#[test]
fn p42_the_latest_usage_wins_and_reaches_only_a_client_that_asked() {
    let stream = [
        json!({"choices": [{"delta": {"content": "hi"}}], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}),
        finish("stop"),
        json!({"choices": [], "usage": {"completion_tokens": 2}}),
    ];
    let reply = streamed(&stream);
    assert_eq!(reply.usage.map(|usage| (usage.input, usage.output)), Some((7, 2)));
    for stream_usage in [true, false] {
        let context = ReplyContext { stream_usage, ..context() };
        let (mut encoder, mut out) = (Chat.codec().stream_encoder(context.clone()), Frames::default());
        reply.events().for_each(|event| encoder.event(&event, &mut out, &mut Notes::default()));
        for sent in [chunks(&out.take()), relayed(sse(&stream), context)] {
            assert_eq!(sent.last().unwrap()["choices"] == json!([]), stream_usage);
        }
    }
}

#[test]
fn state_returns_to_the_field_that_it_came_from() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let record = json!({"index": 0, "signature": "S", "text": "ab", "type": "reasoning.text"});
    let piece = |text: &str| {
        delta(
            json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]}),
        )
    };
    let mut request = Request::decode(Chat, body(&json!({"messages": [{"role": "assistant"}]}))).unwrap();
    let function = json!({"name": "f", "arguments": "{}"});
    request.turns[0].edit().blocks = streamed(&[
        piece("a"),
        piece("b"),
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "S"}]})),
        delta(json!({"tool_calls": [{"id": "a", "function": function, "extra_content": signature}]})),
        delta(json!({"tool_calls": [{"id": "b", "function": function}]})),
        finish("stop"),
    ])
    .blocks;
    let expected = json!({"role": "assistant", "content": null, "reasoning_details": [record], "tool_calls": [
        {"id": "a", "type": "function", "function": function, "extra_content": signature},
        {"id": "b", "type": "function", "function": function},
    ]});
    assert_eq!(rewritten(request, &Capabilities::default()).0["messages"][0], expected);
}

#[test]
fn reasoning_text_goes_upstream_only_in_the_targets_field() {
    let request = json!({"messages": [{"role": "assistant", "content": "hi", "reasoning_content": "hm"}]});
    let request = || Request::decode(Chat, body(&request)).unwrap();
    let (sent, notes) = rewritten(request(), &Capabilities::default());
    assert_eq!(sent["messages"][0], json!({"role": "assistant", "content": "hi"}));
    assert_eq!(notes, ["reasoning_dropped"]);
    let target = Capabilities { reasoning_field: Some("reasoning".into()), ..Capabilities::default() };
    assert_eq!(rewritten(request(), &target).0["messages"][0]["reasoning"], "hm");
}

#[test]
fn a_client_sees_reasoning_and_citations_but_no_foreign_state() {
    let thought = |text: &str| {
        Content::Reasoning(Reasoning {
            text: text.into(),
            state: Some(State::new(Messages, "SECRET".into())),
        })
    };
    let citation = Citation { url: Some("https://a.example".into()), ..Citation::default() };
    let cited = Content::Text { text: "deux".into(), citations: vec![citation] };
    let blocks = [thought("a"), Content::text("é "), thought("b"), cited].map(Into::into).into();
    let reply = Reply { blocks, ..Reply::default() };
    let (whole, stream) =
        (encode_reply(Chat, &reply), encode_stream(Chat, &reply.events().collect::<Vec<_>>()));
    assert!([&whole, &stream].iter().all(|sent| !str::from_utf8(sent).unwrap().contains("SECRET")));
    let message = &parse(&whole)["choices"][0]["message"];
    let span = &message["annotations"][0]["url_citation"];
    assert_eq!([&span["start_index"], &span["end_index"]], [2, 6]);
    assert_eq!(message["reasoning_content"], "a\n\nb");
    assert_eq!(
        gist(&fold(&decode_stream(Chat, [stream]).unwrap())),
        gist(&decode_reply(Chat, whole).unwrap())
    );
}

#[test]
fn rarer_forms_are_written_as_the_client_wrote_them() {
    let grammar = json!({"type": "grammar", "grammar": {"syntax": "regex", "definition": "a+"}});
    let modern = json!({
        "model": "m", "safety_identifier": "u", "top_k": 4,
        "tools": [{"type": "custom", "custom": {"name": "c", "format": grammar}}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {
            "mode": "required", "tools": [{"type": "custom", "custom": {"name": "c"}}],
        }},
        "web_search_options": {"search_context_size": "low"},
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "a", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}},
                {"type": "document_url", "document_url": "https://a.example/b.pdf"},
                {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            ]},
            {"role": "assistant", "content": null, "audio": {"id": "audio_1"},
             "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "c", "input": "aa"}}]},
            {"role": "tool", "tool_call_id": "a",
             "content": [{"type": "text", "text": "ok", "cache_control": {"type": "ephemeral"}}]},
        ],
    });
    let legacy = json!({
        "model": "m", "functions": [{"name": "f"}], "function_call": {"name": "f"},
        "messages": [
            {"role": "assistant", "content": null, "function_call": {"name": "f", "arguments": "{}"}},
            {"role": "function", "name": "f", "content": "ok"},
        ],
    });
    for request in [modern, legacy] {
        let decoded = Request::decode(Chat, body(&request)).unwrap();
        assert_eq!(rewritten(decoded, &Capabilities::default()), (request, Vec::new()));
    }
}

#[test]
fn a_client_that_declared_functions_gets_a_function_call() {
    let request = Document::parse(body(&json!({"functions": [{"name": "f"}]}))).unwrap();
    let context = ReplyContext { echo: Chat.codec().echo(request.root()), ..context() };
    let function = json!({"name": "f", "arguments": "{}"});
    let reply = answer(json!({"tool_calls": [{"function": function}, {"function": function}]}), "tool_calls");
    let (mut out, mut notes) = (Writer::default(), Notes::default());
    Chat.codec().encode_reply(&reply, &context, &mut out, &mut notes);
    let choice = &parse(&out.into_bytes())["choices"][0];
    assert_eq!(
        (&choice["message"]["function_call"], &choice["finish_reason"]),
        (&function, &json!("function_call"))
    );
    assert_eq!(notes.list()[0].code, "reply_content_dropped");
}

#[test]
fn several_choices_arrive_whole_and_a_stream_follows_the_first() {
    let choice = |index: u32, key: &str| json!({"index": index, key: {"content": index.to_string()}, "finish_reason": "stop"});
    let reply =
        decode_reply(Chat, body(&json!({"choices": [choice(0, "message"), choice(1, "message")]}))).unwrap();
    assert_eq!(parse(&encode_reply(Chat, &reply))["choices"][1]["message"]["content"], "1");
    assert_eq!(
        streamed(&[json!({"choices": [choice(1, "delta"), choice(0, "delta")]})]).blocks,
        reply.blocks
    );
}
