//! Default and scripted replies, stored state, caching and the control API.

use interlingua_sim::Protocol::*;
use interlingua_sim::{Options, Outcome, Script, Simulator};
use serde_json::{Value, json};

use crate::client::{PROTOCOLS, Talk, send};

#[tokio::test]
async fn it_calls_tools_for_the_rounds_asked_then_quotes_the_results() {
    for protocol in PROTOCOLS {
        let sim = Simulator::start().await.unwrap();
        let mut talk = Talk::new(protocol, "Weather? rounds=3");
        for calls in [2, 2, 2, 0] {
            assert_eq!(talk.round(&sim).await, calls, "{protocol:?}");
        }
        let answer = talk.history().last().unwrap().to_string();
        assert!(answer.contains("simulated answer") && answer.matches("sunny").count() == 6, "{answer}");
        let records = sim.records("key");
        let issued: Vec<_> = records[..3].iter().flat_map(|record| record.issued.clone()).collect();
        assert_eq!((issued.len(), &issued), (3, &records[3].received), "{protocol:?}");
        assert_eq!((sim.totals("key").completed, sim.totals("other").attempts), (4, 0));
    }
}

#[tokio::test]
async fn a_stream_carries_the_signature_that_the_record_lists() {
    let sim = Simulator::start().await.unwrap();
    for protocol in PROTOCOLS {
        let answer = Talk { stream: true, ..Talk::new(protocol, "Weather?") }.send(&sim).await;
        let record = sim.records(None).pop().unwrap();
        assert_eq!(answer.headers["content-type"], "text/event-stream");
        assert!(
            answer.text.contains(&record.issued[0]) && record.outcome == Outcome::Completed,
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn it_honours_choice_schema_stops_and_limits() {
    let sim = Simulator::start().await.unwrap();
    let talk = Talk { model: "claude-haiku-4-5", ..Talk::new(Messages, "Hi") };
    let forced =
        talk.with(json!({"tool_choice": {"type": "tool", "name": "second"}})).send(&sim).await.accepted();
    assert_eq!(
        (&forced["content"][0]["name"], &forced["content"][0]["input"]),
        (&json!("second"), &json!({"n": 7}))
    );
    let talk = talk.with(json!({"tool_choice": {"type": "none"}}));
    let stopped = talk.with(json!({"stop_sequences": [" simulated"]})).send(&sim).await.accepted();
    assert_eq!([&stopped["content"][0]["text"], &stopped["stop_reason"]], ["This is a", "stop_sequence"]);
    let short = talk.with(json!({"max_tokens": 1})).send(&sim).await.accepted();
    assert_eq!([&short["content"][0]["text"], &short["stop_reason"]], ["This", "max_tokens"]);

    let schema = json!({"type": "object", "required": ["a", "b", "c"], "properties": {
        "a": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/word"}]},
        "b": {"type": "array", "minItems": 2, "items": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}},
        "c": {"enum": ["x", "y"]},
    }, "$defs": {"word": {"type": "string", "maxLength": 3}}});
    let format = json!({"format": {"type": "json_schema", "name": "out", "schema": schema}});
    let reply =
        Talk::new(Responses, "Hi").with(json!({"tools": [], "text": format})).send(&sim).await.accepted();
    assert_eq!(reply["output"][1]["content"][0]["text"], r#"{"a":"sim","b":[0.5,0.5],"c":"x"}"#);
}

#[tokio::test]
async fn stored_state_belongs_to_its_account_until_forgotten() {
    let sim = Simulator::start().await.unwrap();
    for (protocol, field) in [(Responses, "previous_response_id"), (Interactions, "previous_interaction_id")]
    {
        let first = Talk::new(protocol, "Hi").with(json!({"tools": []}));
        let id = first.send(&sim).await.accepted()["id"].clone();
        let inherited = sim.records(None).pop().unwrap().usage.input;
        let next = first.with(json!({field: id}));
        next.send(&sim).await.accepted();
        assert!(sim.records(None).pop().unwrap().usage.input > 2 * inherited);
        let path = format!("{}/{}", first.request().0, id.as_str().unwrap());
        assert_eq!(send(&sim, "key", "GET", &path, &Value::Null).await.accepted()["id"], id);
        Talk { key: "other", ..next.clone() }.send(&sim).await.rejected("not found");
        sim.forget("key");
        next.send(&sim).await.rejected("not found");
    }
}

#[tokio::test]
async fn claude_caches_at_markers_and_the_others_unasked() {
    let long = "word ".repeat(5000);
    for protocol in PROTOCOLS {
        let sim = Simulator::start().await.unwrap();
        let mut talk = Talk::new(protocol, &long);
        if protocol == Messages {
            for _ in 0..2 {
                assert_eq!(talk.send(&sim).await.accepted()["usage"]["cache_read_input_tokens"], 0);
            }
            sim.reset(None);
            talk = talk.with(json!({"cache_control": {"type": "ephemeral", "ttl": "1h"}}));
        }
        talk.round(&sim).await;
        talk.send(&sim).await.accepted();
        Talk { key: "other", ..Talk::new(protocol, &long) }.send(&sim).await.accepted();
        let usage: Vec<_> = sim.records(None).iter().map(|record| record.usage).collect();
        let first = usage[0].total_input();
        assert_eq!(
            [usage[0].cache_read, usage[1].cache_read, usage[2].cache_read],
            [0, first, 0],
            "{protocol:?}"
        );
        let written = [Responses, Messages].map(|writer| if writer == protocol { first } else { 0 });
        assert_eq!([usage[0].cache_write, usage[0].cache_write_long], written, "{protocol:?}");
    }
}

#[tokio::test]
async fn scripts_over_http_match_in_order_and_run_out() {
    let sim = Simulator::start().await.unwrap();
    let scripts = json!([
        {"account": "other", "reply": {"text": "for another"}},
        {"protocol": "chat", "contains": "pear", "times": 2, "reply": {"text": "scripted", "usage": {"input": 9}}},
        {"raw": {"status": 418, "headers": {"x-a": "b"}, "chunks": ["a", {"delay_ms": 1}, [98]]}},
    ]);
    send(&sim, "", "POST", "/sim/scripts", &scripts).await.accepted();
    let talk = Talk::new(Chat, "pear");
    for _ in 0..2 {
        assert_eq!(talk.send(&sim).await.accepted()["choices"][0]["message"]["content"], "scripted");
    }
    let raw = talk.with(json!({"unheard_of": 1})).send(&sim).await;
    assert_eq!((raw.status, raw.text.as_str(), raw.headers["x-a"].as_bytes()), (418, "ab", &b"b"[..]));
    let totals = send(&sim, "", "GET", "/sim/totals?account=key", &Value::Null).await.accepted();
    assert_eq!([&totals["attempts"], &totals["faulted"], &totals["usage"]["input"]], [3, 1, 18]);
    let records = send(&sim, "", "GET", "/sim/records", &Value::Null).await.accepted();
    assert_eq!(records[0]["body"], talk.request().1.to_string());
    assert_eq!((sim.pending("key"), sim.pending(None)), (0, 1));
    send(&sim, "", "POST", "/sim/scripts", &json!({"replay": {}})).await.rejected("unknown field `replay`");
}

#[tokio::test]
async fn a_demo_keeps_no_requests_and_takes_no_scripts() {
    let sim = Simulator::start_blocking_with(Options { record: false, control: false, ..Options::default() })
        .unwrap();
    Talk::new(Chat, "Hi").send(&sim).await.accepted();
    assert_eq!((sim.records(None).len(), sim.totals(None).completed), (0, 1));
    assert_eq!(send(&sim, "", "POST", "/sim/scripts", &json!({})).await.status, 404);
}

#[tokio::test]
async fn an_unfinished_reply_can_be_carried_on() {
    let sim = Simulator::start().await.unwrap();
    let unfinished = Script::from_json(json!({"reply": {"text": "So far", "ending": "pause_turn"}})).unwrap();
    let mut talk = Talk::new(Messages, "Hi");
    sim.push(unfinished.clone());
    let paused = talk.send(&sim).await.accepted();
    assert_eq!(paused["stop_reason"], "pause_turn");
    talk.history().push(json!({"role": "assistant", "content": paused["content"]}));
    assert_eq!(talk.send(&sim).await.accepted()["content"][0]["tool_use_id"], paused["content"][2]["id"]);

    let talk = Talk { model: "gemini-4-neon", ..Talk::new(GenerateContent, "Hi") };
    sim.push(unfinished);
    let token = &talk.send(&sim).await.accepted()["candidates"][0]["continuationToken"];
    assert!(token.is_string());
    talk.with(json!({"continuationToken": token})).send(&sim).await.accepted();
    talk.with(json!({"continuationToken": "AAAA"})).send(&sim).await.rejected("continuation token");
}
