//! `parity` and `translate --explain`.

use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::command;

/// Standard output and standard error.
fn run(arguments: &str, request: &Value) -> (String, String) {
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join("request.json"), request.to_string()).unwrap();
    let Output { stdout, stderr, .. } = command(home.path()).args(arguments.split(' ')).output().unwrap();
    (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn explain(from: &str, to: &str, model: &str, request: &Value) -> (Value, String) {
    let (body, told) =
        run(&format!("translate --explain --from {from} --to {to} --model {model} request.json"), request);
    (serde_json::from_str(&body).unwrap_or_default(), told)
}

fn codes(told: &str) -> Vec<&str> {
    told.lines().filter_map(|line| line.strip_prefix("trap ")?.split([' ', ':']).next()).collect()
}

fn claude(model: &str, text: &str, more: Value) -> Value {
    let mut request =
        json!({"model": model, "max_tokens": 4096, "messages": [{"role": "user", "content": text}]});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

#[test]
fn the_parity_page_is_what_the_codecs_write() {
    let page = include_str!("../../../../docs/parity.md");
    let (written, _) = run("parity --markdown", &Value::Null);
    assert!(page.lines().eq(written.lines()), "run `interlingua parity --markdown > docs/parity.md`");
}

#[test]
fn parity_shows_two_protocols_side_by_side() {
    let table: Value =
        serde_json::from_str(&run("parity --from messages --to responses --json", &Value::Null).0).unwrap();
    let parts = |feature: &str, protocol: &str| {
        let row = table["fields"].as_array().unwrap().iter().find(|row| row["feature"] == feature).unwrap();
        assert_eq!(row["forms"].as_object().unwrap().len(), 2);
        row["forms"][protocol]["parts"].to_string()
    };
    assert_eq!(parts("Output limit", "messages"), r#"["max_tokens: 4096"]"#);
    assert_eq!(parts("Output limit", "responses"), r#"["max_output_tokens: 4096"]"#);
    assert_eq!(parts("Stop sequences", "responses"), "[]");
    assert!(parts("Reasoning state", "responses").contains("encrypted_content"));
    assert!(parts("Streamed text", "messages").contains("content_block_delta (text_delta)"));
    // Only one of the two counts cached tokens as input.
    assert!(parts("100 read from the cache", "responses").contains("usage.input_tokens: 100"));
    assert!(!parts("100 read from the cache", "messages").contains("usage.input_tokens"));
}

#[test]
fn parity_names_the_nearest_models() {
    let table: Value =
        serde_json::from_str(&run("parity --model claude-haiku-5-5 --json", &Value::Null).0).unwrap();
    let models: Vec<_> =
        table["models"].as_array().unwrap().iter().map(|peer| peer["model"].as_str().unwrap()).collect();
    assert_eq!(
        [models[0], models[1], models[3]],
        ["claude-haiku-5-5", "gemini-3.5-flash-lite", "gpt-6-luna"]
    );
    assert_eq!(table["models"][0]["long_context_above"], 100_000);
    assert!(run("parity --model nothing", &Value::Null).1.contains("no model `nothing`"));
}

#[test]
fn explain_finds_the_traps_of_a_move_from_claude_to_gpt() {
    let schema =
        json!({"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": false});
    let more = json!({
        "stream": true,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        "tools": [{"name": "find", "input_schema": schema, "strict": true}],
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    });
    let (body, told) =
        explain("messages", "responses", "gpt-6.1-sol", &claude("claude-sonnet-5-5", "Hi", more));
    let expected = "default_effort storage_begins output_moved tool_results_moved strict_rules caching refusal_signal \
                    stream_events api_choice";
    assert_eq!(codes(&told).join(" "), expected, "{told}");
    assert_eq!(body["reasoning"]["effort"], "high");
    for words in
        ["at system[0].cache_control", "1h at $4", "every property must be required", "stay with responses"]
    {
        assert!(told.contains(words), "{words} in {told}");
    }
    assert_eq!(told.matches("\n  to do: ").count(), 9);
}

#[test]
fn explain_is_silent_where_nothing_differs() {
    let request = claude("claude-opus-5-5", "Hi", json!({}));
    let (mut body, told) = explain("messages", "messages", "claude-opus-5-6", &request);
    body["model"] = request["model"].clone();
    assert_eq!((codes(&told), body), (vec![], request));
    // Nine tokens in at $4, and 500 out at $20.
    assert!(told.contains("after (claude-opus-5-6): $0.010036"), "{told}");
}

#[test]
fn explain_pins_no_reasoning_and_leaves_a_stated_effort() {
    let (body, _) =
        explain("messages", "responses", "gpt-6-luna", &claude("claude-haiku-4-5", "Hi", json!({})));
    assert_eq!(body["reasoning"]["effort"], "none");
    let stated = claude("claude-sonnet-5-5", "Hi", json!({"output_config": {"effort": "low"}}));
    let (body, told) = explain("messages", "responses", "gpt-6.1-sol", &stated);
    assert!(body["reasoning"]["effort"] == "low" && !codes(&told).contains(&"default_effort"));
}

#[test]
fn explain_sees_sampling_become_valid_or_invalid() {
    let warm = claude("claude-haiku-4-5", "Hi", json!({"temperature": 0.2}));
    assert!(
        explain("messages", "responses", "gpt-6.1-sol", &warm).1.contains("sampling_invalid at temperature")
    );
    let (_, told) = explain("messages", "chat", "gpt-4.1", &claude("claude-opus-5-6", "Hi", json!({})));
    assert!(codes(&told).contains(&"sampling_valid"), "{told}");
}

#[test]
fn explain_sees_storage_end_and_a_price_boundary() {
    let request = json!({"model": "gpt-6-luna", "input": "word ".repeat(80_000)});
    let (_, told) = explain("responses", "messages", "claude-haiku-5-5", &request);
    assert!(codes(&told).contains(&"storage_ends") && told.contains("is past 100000"), "{told}");
    let (_, told) =
        explain("responses", "chat", "gpt-6-luna", &json!({"input": "Hi", "previous_response_id": "resp_1"}));
    assert!(told.contains("history_stored at previous_response_id"), "{told}");
}

#[test]
fn explain_says_which_api_fits_also_for_a_blocked_request() {
    let tools = json!({"tools": [{"name": "find", "input_schema": {"type": "object"}}]});
    let (body, told) = explain("messages", "chat", "gpt-6.1-sol", &claude("claude-sonnet-5-5", "Hi", tools));
    assert!(body.is_null() && told.contains("to do: move to responses"), "{told}");
    let stop = claude("claude-haiku-4-5", "Hi", json!({"stop_sequences": ["END"]}));
    assert!(explain("messages", "responses", "gpt-4.1", &stop).1.contains("to do: move to chat"));
}
