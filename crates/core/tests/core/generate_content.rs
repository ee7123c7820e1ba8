//! The generateContent codec.

use std::time::Duration;

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Writer;
use interlingua_core::model::{
    Arguments, Block, Content, Input, Media, MediaKind, MediaSource, Reason, Reasoning, Reply, Request, Role,
    State, Thinking, ToolCall, ToolResult, Turn, Weight,
};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Capabilities;
use interlingua_core::stream::Frames;
use serde_json::{Value, json};

use crate::codecs::{
    context, decode_reply, decode_stream, encode_reply, encode_request, encode_stream, fold, gist,
};
use crate::recordings;

const GEMINI: Protocol = Protocol::GenerateContent;

fn request(body: impl ToString) -> Request {
    Request::decode(GEMINI, body.to_string().into()).unwrap()
}

fn value(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

/// A request written from the neutral model alone.
fn rewritten(mut request: Request) -> Value {
    request.all_turns_mut().for_each(|turn| _ = turn.edit());
    request.tools.iter_mut().for_each(|tools| _ = tools.edit());
    request.settings.edit();
    value(&encode_request(GEMINI, &request))
}

/// The parts that a turn from another protocol becomes.
fn parts_of(contents: Vec<Content>) -> Value {
    let turn = Turn::new(Role::User, contents.into_iter().map(Block::from).collect(), Default::default());
    rewritten(Request { turns: vec![turn.into()], ..Request::default() })["contents"][0]["parts"].take()
}

fn chunk(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

fn last(parts: Value, reason: &str) -> Value {
    let mut chunk = chunk(parts);
    chunk["candidates"][0]["finishReason"] = reason.into();
    chunk
}

fn streamed(chunks: &[Value]) -> Result<Reply, Failure> {
    let reads = chunks.iter().map(|chunk| Bytes::from(format!("data: {chunk}\r\n\r\n")));
    decode_stream(GEMINI, reads).map(|events| fold(&events))
}

fn stream_of(reply: &Reply) -> Bytes {
    encode_stream(GEMINI, &reply.events().collect::<Vec<_>>())
}

fn thought(text: &str, signature: Option<&str>) -> Content {
    let state = signature.map(|value| State::new(GEMINI, value.into()));
    Content::Reasoning(Reasoning { text: text.into(), state })
}

fn call(name: &str, arguments: &str) -> Content {
    Content::Call(ToolCall::function("".into(), name.into(), Arguments::Text(arguments.into())))
}

fn reply(contents: Vec<Content>, reason: Reason) -> Reply {
    Reply {
        blocks: contents.into_iter().map(Block::from).collect(),
        ending: reason.into(),
        ..Reply::default()
    }
}

fn contents(blocks: &[Block]) -> Vec<Content> {
    blocks.iter().map(|block| block.content.clone()).collect()
}

fn schema_of(field: &str, schema: &str) -> String {
    let body =
        format!(r#"{{"contents":[],"tools":{{"function_declarations":{{"name":"f","{field}":{schema}}}}}}}"#);
    match &request(body).tools()[0].as_function().unwrap().input {
        Input::Json(Some(schema)) => schema.value.as_str().to_owned(),
        other => format!("{other:?}"),
    }
}

#[test]
fn p47_a_model_name_stays_in_its_path_segment() {
    let codec = GEMINI.codec();
    assert_eq!(codec.path("models/gemini-3.8-flash", false), "/models/gemini-3.8-flash:generateContent");
    assert_eq!(
        codec.path("../files?key=#x:y", true),
        "/models/..%2Ffiles%3Fkey%3D%23x%3Ay:streamGenerateContent?alt=sse"
    );
}

#[test]
fn p23_either_spelling_is_read_and_camel_case_is_written() {
    let body = json!({
        "system_instruction": {"parts": {"text": "Be brief."}},
        "contents": {"parts": {"text": "Hi"}},
        "tools": null,
        "generation_config": {"stop_sequences": "END", "thinking_config": {"thinking_level": "low"}, "novel": 1},
    });
    assert_eq!(value(&encode_request(GEMINI, &request(&body))), body);
    let sent = rewritten(request(&body));
    assert_eq!(sent["systemInstruction"], json!({"parts": [{"text": "Be brief."}]}));
    assert_eq!(
        sent["generationConfig"],
        json!({"stopSequences": ["END"], "thinkingConfig": {"thinkingLevel": "LOW"}, "novel": 1})
    );
    let broken = json!({"contents": [{"parts": [{"function_call": {"args": {}}}]}]});
    let invalid = Request::decode(GEMINI, broken.to_string().into()).unwrap_err();
    assert_eq!(invalid.path, "contents[0].parts[0].function_call.name");
}

#[test]
fn p23_unknown_parts_and_fields_of_a_reply_are_kept_or_reported() {
    let mut body = last(json!([{"hologram": {"x": 1}}, {"text": "Hi"}]), "STOP");
    body["novel"] = 1.into();
    let reply = streamed(&[body.clone()]).unwrap();
    assert_eq!(
        value(&encode_reply(GEMINI, &reply))["candidates"][0]["content"],
        body["candidates"][0]["content"]
    );
    assert_eq!(decode_reply(GEMINI, body.to_string().into()).unwrap().unread.0, ["novel"]);
}

#[test]
fn p20_the_openapi_dialect_becomes_json_schema_in_order() {
    let dialect = r##"{"type":"OBJECT","properties":{"type":{"type":"STRING","format":"enum","enum":["a"],"nullable":true},
        "n":{"type":"INTEGER","enum":["1"],"maximum":0.10},"list":{"type":"ARRAY","min_items":"1","items":{"ref":"#/defs/X"}}},
        "property_ordering":["n","list"],"defs":{"X":{"any_of":[{"type":"BOOLEAN"}],"nullable":true}}}"##;
    let standard = concat!(
        r##"{"type":"object","properties":{"n":{"type":"integer","enum":[1],"maximum":0.10},"##,
        r##""list":{"type":"array","minItems":1,"items":{"$ref":"#/$defs/X"}},"##,
        r##""type":{"type":["string","null"],"enum":["a",null]}},"##,
        r##""$defs":{"X":{"anyOf":[{"type":"boolean"},{"type":"null"}]}}}"##
    );
    assert_eq!(schema_of("parameters", dialect), standard);
    assert_eq!(schema_of("parametersJsonSchema", dialect), standard);
    let plain = r#"{ "type": "object", "default": null }"#;
    assert_eq!(schema_of("parametersJsonSchema", plain), plain);
}

#[test]
fn p04_signatures_stay_on_their_parts() {
    let parts = json!([
        {"text": "Hm", "thought": true, "thoughtSignature": "QQ=="},
        {"text": "", "thought": true, "thoughtSignature": "Qg=="},
        {"executableCode": {"code": "1"}, "thoughtSignature": "Qw=="},
        {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "RA=="},
        {"functionCall": {"name": "g", "args": {}}},
        {"text": "", "thoughtSignature": "RQ=="},
    ]);
    let sent = rewritten(request(json!({"contents": [{"role": "model", "parts": parts}]})));
    assert_eq!(sent["contents"][0]["parts"], parts);
}

#[test]
fn p25_a_reply_reads_back_the_same_streamed_or_not() {
    let blocks = vec![
        thought("Signed", Some("QQ==")),
        thought("Summary", None),
        thought("", Some("Qg==")),
        thought("", Some("Qw==")),
        Content::text("Hi"),
        thought("", Some("RA==")),
        call("f", r#"{"n":9007199254740993}"#),
        thought("", Some("RQ==")),
    ];
    let reply = reply(blocks.clone(), Reason::ToolUse);
    let body = encode_reply(GEMINI, &reply);
    assert_eq!(value(&body)["candidates"][0]["content"]["parts"][4]["thoughtSignature"], "RA==");
    assert_eq!(contents(&decode_reply(GEMINI, body).unwrap().blocks), blocks);
    assert_eq!(contents(&fold(&decode_stream(GEMINI, [stream_of(&reply)]).unwrap()).blocks), blocks);
}

#[test]
fn p14_function_responses_are_wrapped_once() {
    for (response, text, is_error) in [
        (json!({"output": "a\n\"b\""}), "a\n\"b\"", false),
        (json!({"result": [1]}), "[1]", false),
        (json!({"error": "no"}), "no", true),
        (json!({"error": null, "output": 1}), r#"{"error":null,"output":1}"#, false),
        (json!({"degrees": 20}), r#"{"degrees":20}"#, false),
    ] {
        let part = json!({"functionResponse": {"name": "f", "response": response}});
        let request = request(json!({"contents": [{"parts": [part]}]}));
        let result = request.turns[0].blocks[0].as_result().unwrap().clone();
        assert_eq!((result.content[0].as_text().unwrap(), result.is_error), (&text.into(), is_error));
        assert_eq!(rewritten(request)["contents"][0]["parts"][0], part);
        let wrapped = json!({if is_error { "error" } else { "output" }: text});
        assert_eq!(parts_of(vec![Content::Result(result)])[0]["functionResponse"]["response"], wrapped);
    }
    let image = Content::Media(Media::from_url(MediaKind::Image, "data:image/png;base64,AAAA".into()));
    let content = vec![Content::text("a").into(), image.into(), Content::text("b").into()];
    let result = ToolResult { name: Some("f".into()), content, ..ToolResult::default() };
    assert_eq!(
        parts_of(vec![Content::Result(result)])[0]["functionResponse"],
        json!({"name": "f", "response": {"output": "a\nb"},
            "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]})
    );
}

#[test]
fn media_is_told_apart_by_where_it_lies() {
    let held = "https://generativelanguage.googleapis.com/v1beta/files/a";
    let request = request(json!({"contents": [{"parts": [
        {"fileData": {"fileUri": held}},
        {"fileData": {"fileUri": "https://youtu.be/a"}},
        {"inlineData": {"mimeType": "image/png", "data": "-_8"}},
    ]}]}));
    let found = request.blocks().filter_map(|block| match &block.content {
        Content::Media(media) => Some((media.kind, media.source.clone())),
        _ => None,
    });
    let expected = [
        (MediaKind::Document, MediaSource::File { id: held.into(), protocol: GEMINI }),
        (MediaKind::Video, MediaSource::Url("https://youtu.be/a".into())),
        (MediaKind::Image, MediaSource::Base64("+/8=".into())),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    let photo = Content::Media(Media::from_url(MediaKind::Image, "https://example.com/photo".into()));
    assert_eq!(parts_of(vec![photo])[0]["fileData"]["mimeType"], "image/jpeg");
}

#[test]
fn settings_that_only_this_protocol_has_are_weighed() {
    let weights = |config: Value| {
        let body =
            json!({"contents": [], "cachedContent": "c", "safetySettings": [{}], "generationConfig": config});
        request(body).settings.extras.0.iter().map(|extra| extra.weight).collect::<Vec<_>>()
    };
    assert_eq!(
        weights(json!({"responseModalities": ["text"]})),
        [Weight::Bookkeeping, Weight::Held, Weight::Hint]
    );
    assert_eq!(weights(json!({"responseModalities": ["TEXT", "IMAGE"]}))[0], Weight::Contract);
    assert_eq!(weights(json!({"responseMimeType": "text/x.enum"}))[0], Weight::Contract);
    for (budget, mode) in [(-1, Thinking::Adaptive), (0, Thinking::Off), (128, Thinking::Budget(128))] {
        let body =
            json!({"contents": [], "generationConfig": {"thinkingConfig": {"thinkingBudget": budget}}});
        assert_eq!(request(&body).settings.thinking.as_ref().unwrap().value, mode);
        assert_eq!(rewritten(request(&body)), body);
    }
}

#[test]
fn p31_a_ban_on_parallel_calls_blocks() {
    let mut request = request(json!({"contents": [], "tools": [{"functionDeclarations": [{"name": "f"}]}]}));
    request.settings.edit().parallel_calls = Some(false.into());
    let mut notes = Notes::default();
    GEMINI.codec().encode_request(&request, &Capabilities::default(), &mut Writer::default(), &mut notes);
    assert!(matches!(notes.list(), [only] if only.refuses(Default::default())));
}

#[test]
fn grounding_counts_bytes_on_the_wire_and_characters_in_a_block() {
    let mut closing = last(json!([{"text": "", "thoughtSignature": "QQ=="}]), "STOP");
    closing["candidates"][0]["groundingMetadata"] = json!({
        "webSearchQueries": ["a", "b", "a", ""],
        "groundingChunks": [{"web": {"uri": "https://example.com", "title": "Example"}}],
        "groundingSupports": [{"segment": {"startIndex": 7, "endIndex": 12, "text": "café"}, "groundingChunkIndices": [0]}],
    });
    let reply =
        streamed(&[chunk(json!([{"text": "日本 ca"}])), chunk(json!([{"text": "fé."}])), closing.clone()])
            .unwrap();
    let Content::Text { text, citations } = &reply.blocks[0].content else { panic!("{reply:?}") };
    assert_eq!((text, &citations[0].span), (&"日本 café.".into(), &Some(3..7)));
    assert_eq!(reply.usage.unwrap().web_searches, 2);
    let supports = |body: &Value| body["candidates"][0]["groundingMetadata"]["groundingSupports"].clone();
    assert_eq!(supports(&value(&encode_reply(GEMINI, &reply))), supports(&closing));
    assert_eq!(fold(&decode_stream(GEMINI, [stream_of(&reply)]).unwrap()).blocks, reply.blocks);
}

#[test]
fn p24_partial_arguments_become_whole_calls() {
    let piece = |call: Value| chunk(json!([{"functionCall": call}]));
    let more = |pieces: Value| piece(json!({"partialArgs": pieces, "willContinue": true}));
    let mut chunks = vec![
        piece(json!({"name": "f", "willContinue": true})),
        more(json!([{"jsonPath": "$.a[0].b", "stringValue": "x", "willContinue": true}])),
        more(
            json!([{"jsonPath": "$.a[0].b", "stringValue": "\"y"}, {"jsonPath": "$['c.d']", "numberValue": 5}]),
        ),
        more(json!([{"jsonPath": "$.a[1]", "nullValue": null}])),
    ];
    let cut = streamed(&[&chunks[..], &[last(json!([]), "MAX_TOKENS")]].concat()).unwrap();
    assert_eq!(cut.blocks[0].as_call().unwrap().arguments.to_object(), None);
    chunks.extend([piece(json!({})), last(json!([{"functionCall": {"name": "g"}}]), "STOP")]);
    let expected = [call("f", r#"{"a":[{"b":"x\"y"},null],"c.d":5}"#), call("g", "{}")];
    assert_eq!(contents(&streamed(&chunks).unwrap().blocks), expected);
}

#[test]
fn p10_a_call_with_broken_arguments_is_not_given_to_a_client() {
    let reply = reply(vec![call("f", r#"{"a":"#)], Reason::ToolUse);
    for body in [encode_reply(GEMINI, &reply), stream_of(&reply)] {
        let body = String::from_utf8_lossy(&body);
        assert!(!body.contains("functionCall") && body.contains("MALFORMED_FUNCTION_CALL"), "{body}");
    }
}

#[test]
fn p29_the_ending_follows_from_the_whole_turn() {
    let after_call = |reason| {
        let chunks = [chunk(json!([{"functionCall": {"name": "f"}}])), last(json!([{"text": ""}]), reason)];
        streamed(&chunks).unwrap().ending.reason
    };
    assert_eq!(after_call("STOP"), Reason::ToolUse);
    assert_eq!(after_call("MAX_TOKENS"), Reason::Length);
    assert_eq!(after_call("NOVEL"), Reason::Unknown);
    assert!(matches!(after_call("MALFORMED_FUNCTION_CALL"), Reason::Failed(_)));
    let blocked = streamed(&[json!({"promptFeedback": {"blockReason": "OTHER"}})]).unwrap();
    assert_eq!(blocked.ending.reason, Reason::Filtered);
    let read_back =
        |reason| decode_reply(GEMINI, encode_reply(GEMINI, &reply(vec![], reason))).unwrap().ending.reason;
    assert_eq!(read_back(Reason::Continuation("QQ==".into())), Reason::Continuation("QQ==".into()));
    for unfinished in [Reason::Paused, Reason::Unknown, Reason::Failed("no".into())] {
        assert_eq!(read_back(unfinished), Reason::Unknown);
    }
}

#[test]
fn several_candidates_survive() {
    let candidate = |index: u8| json!({"content": {"parts": [{"text": index.to_string()}], "role": "model"}, "finishReason": "STOP", "index": index});
    let body = json!({"candidates": [candidate(0), candidate(1)]});
    let reply = decode_reply(GEMINI, body.to_string().into()).unwrap();
    assert_eq!(value(&encode_reply(GEMINI, &reply))["candidates"], body["candidates"]);
}

#[test]
fn p27_a_cut_or_failed_stream_is_a_failure() {
    assert_eq!(streamed(&[chunk(json!([{"text": "Ha"}]))]).unwrap_err().class, ErrorClass::InterruptedStream);
    let failure = Failure::new(ErrorClass::InterruptedStream, "cut");
    let error = json!({"error": {"code": 502, "message": "cut", "status": "UNAVAILABLE"}});
    let failed = |mut out: Frames| {
        let mut encoder = GEMINI.codec().stream_encoder(context());
        encoder.keep_alive(&mut out);
        encoder.fail(&failure, &mut out);
        out.close();
        out.take()
    };
    assert_eq!(value(&failed(Frames::json_array())), json!([error]));
    assert_eq!(decode_stream(GEMINI, [failed(Frames::default())]).unwrap_err().message, "cut");
}

#[test]
fn p33_errors_have_the_words_and_details_that_clients_read() {
    let encode = |failure: Failure| {
        let mut out = Writer::default();
        (GEMINI.codec().encode_failure(&failure, &mut out), value(&out.into_bytes())["error"].take())
    };
    let (status, error) = encode(Failure::new(ErrorClass::ContextOverflow, "300 > 200"));
    assert_eq!(status, 400);
    assert_eq!(
        error["message"],
        "The input token count exceeds the maximum number of tokens allowed: 300 > 200"
    );
    let wait = Some(Duration::from_millis(1500));
    let (status, error) =
        encode(Failure { retry_after: wait, ..Failure::new(ErrorClass::RateLimit, "slow") });
    assert_eq!((status, &error["details"][0]["retryDelay"]), (429, &json!("2s")));
}

#[test]
fn p41_p42_running_totals_become_buckets_that_do_not_overlap() {
    let mut chunks = [chunk(json!([{"text": "a"}])), last(json!([]), "STOP")];
    chunks[0]["usageMetadata"] =
        json!({"promptTokenCount": 1000, "cachedContentTokenCount": 800, "candidatesTokenCount": 5});
    chunks[1]["usageMetadata"] = json!({"promptTokenCount": 1000, "candidatesTokenCount": 20,
        "thoughtsTokenCount": 300, "toolUsePromptTokenCount": 7, "totalTokenCount": 1327});
    let usage = streamed(&chunks).unwrap().usage.unwrap();
    assert_eq!([usage.input, usage.cache_read, usage.output, usage.reasoning], [207, 800, 20, 300]);
}

#[test]
fn recorded_replies_keep_their_totals_and_equal_their_streams() {
    for recording in recordings::load(GEMINI).iter().filter(|one| one.generates() && one.succeeded()) {
        let chunks: Vec<Value> = match (&recording.response, &recording.stream) {
            (_, Some(stream)) => stream
                .lines()
                .filter_map(|line| Some(value(line.strip_prefix("data:")?.as_bytes())))
                .collect(),
            (Some(body), _) => match value(body.get().as_bytes()) {
                Value::Array(chunks) => chunks,
                whole => vec![whole],
            },
            _ => continue,
        };
        let reply = decode_reply(GEMINI, json!(chunks).to_string().into()).unwrap();
        let total = chunks.iter().rev().find_map(|chunk| chunk["usageMetadata"]["totalTokenCount"].as_u64());
        assert_eq!(reply.usage.unwrap_or_default().total(), total.unwrap_or(0), "{}", recording.id);
        assert_eq!(gist(&streamed(&chunks).unwrap()), gist(&reply), "{}", recording.id);
    }
}
