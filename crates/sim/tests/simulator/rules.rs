//! Rules of current models, which the recordings predate, and rules that they do not exercise.

use interlingua_sim::Protocol::*;
use interlingua_sim::Simulator;
use serde_json::json;

use crate::client::{PROTOCOLS, Talk, open, send};

#[tokio::test]
async fn settings_are_checked_by_model() {
    let sim = Simulator::start().await.unwrap();
    let marked =
        |ttl| json!({"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": ttl}});
    let prefill = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]);
    let config = |fields| json!({"generationConfig": fields});
    #[rustfmt::skip]
    let cases = [
        (Chat, "gpt-6.1-sol", json!({}), "use /v1/responses"),
        (Chat, "gpt-6-luna", json!({"reasoning_effort": "none", "stop": "x"}), "'stop' is not supported"),
        (Chat, "gpt-6-luna", json!({"reasoning_effort": "none", "max_tokens": 9}), "max_completion_tokens"),
        (Responses, "gpt-6.1-sol", json!({"reasoning": {"effort": "none"}}), "unsupported_value"),
        (Responses, "gpt-6.1-sol", json!({"temperature": 0.5}), "'temperature' is not supported"),
        (Responses, "gpt-5.4", json!({"prompt_cache_options": {"ttl": "30m"}}), "prompt_cache_options"),
        (Messages, "claude-sonnet-5-6", json!({"temperature": 0.5}), "deprecated"),
        (Messages, "claude-sonnet-5-6", json!({"tool_choice": {"type": "any"}}), "not supported"),
        (Messages, "claude-sonnet-5-6", json!({"thinking": {"type": "disabled"}}), "not supported"),
        (Messages, "claude-opus-5-5", json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}), "not supported"),
        (Messages, "claude-sonnet-5-6", json!({"messages": prefill}), "prefill"),
        (Messages, "claude-sonnet-5-6", json!({"max_tokens": 128_001}), "128001 > 128000"),
        (GenerateContent, "gemini-helium", config(json!({"thinking_config": {"thinking_budget": 9}})), "budget"),
        (GenerateContent, "gemini-4-neon", config(json!({"candidateCount": 2})), "Multiple candidates"),
        (Interactions, "gemini-3.8-flash", json!({"generation_config": {"thinking_level": "xhigh"}}), "XHIGH"),
    ];
    for (protocol, model, fields, words) in cases {
        let talk = Talk::new(protocol, "Hi").with(fields);
        Talk { model, ..talk.clone() }.send(&sim).await.rejected(words);
        Talk { model: "a-new-model", ..talk }.send(&sim).await.accepted();
    }
    for (system, words) in
        [(vec![marked("5m"); 5], "maximum of 4"), (vec![marked("5m"), marked("1h")], "must not come after")]
    {
        Talk::new(Messages, "Hi").with(json!({"system": system})).send(&sim).await.rejected(words);
    }
}

#[tokio::test]
async fn every_protocol_refuses_a_broken_request() {
    let sim = Simulator::start().await.unwrap();
    for protocol in PROTOCOLS {
        let mut talk = Talk::new(protocol, "Hi");
        talk.with(json!({"surprise": 1})).send(&sim).await.rejected("surprise");
        talk.replace("first", "repo/list").send(&sim).await.rejected("name");
        Talk { model: "missing-one", ..talk.clone() }.send(&sim).await.rejected("missing-one");
        Talk::new(protocol, &"a".repeat(4_300_000)).send(&sim).await.rejected(match protocol {
            Responses => "context_length_exceeded",
            Messages => "prompt is too long",
            _ => "exceeds the maximum number of tokens",
        });
        for body in ["", "[]", "7", "{\"model\":\"\\ud83d\"}"] {
            assert_eq!(open(&sim, "key", "POST", &talk.request().0, body.into()).await.status(), 400);
        }

        talk.round(&sim).await;
        let mut unanswered = talk.clone();
        *unanswered.history().last_mut().unwrap() = talk.history()[0].clone();
        assert_eq!(unanswered.send(&sim).await.status, 400, "{protocol:?}");
        let mut stray = Talk::new(protocol, "Hi");
        stray.history().push(talk.history().last().unwrap().clone());
        assert_eq!(stray.send(&sim).await.status, 400, "{protocol:?}");
    }
}

#[tokio::test]
async fn p17_each_dialect_refuses_its_own_keywords() {
    let sim = Simulator::start().await.unwrap();
    let strict =
        |protocol| Talk::new(protocol, "Hi").replace(r#""name":"first""#, r#""name":"first","strict":true"#);
    strict(Responses).send(&sim).await.rejected("'additionalProperties' is required");
    let closed = |talk: Talk| talk.replace(r#""required""#, r#""additionalProperties":false,"required""#);
    closed(strict(Responses)).send(&sim).await.accepted();
    closed(strict(Messages)).send(&sim).await.rejected("'minimum' is not supported");
    let openapi = closed(Talk::new(GenerateContent, "Hi"));
    openapi.send(&sim).await.rejected("additionalProperties");
    openapi.replace("parameters", "parameters_json_schema").send(&sim).await.accepted();
}

#[tokio::test]
async fn token_counts_equal_the_bill() {
    let sim = Simulator::start().await.unwrap();
    for protocol in [Responses, Messages, GenerateContent] {
        let talk = Talk::new(protocol, "How many?");
        talk.send(&sim).await.accepted();
        let billed = sim.records(None).pop().unwrap().usage.total_input();
        let (path, mut body) = talk.request();
        body.as_object_mut().unwrap().retain(|field, _| field != "max_tokens" && field != "stream");
        let (path, body, field) = match protocol {
            Responses => (path + "/input_tokens", body, "input_tokens"),
            Messages => (path + "/count_tokens", body, "input_tokens"),
            _ => (
                path.replace("generateContent", "countTokens"),
                json!({"generateContentRequest": body}),
                "totalTokens",
            ),
        };
        assert_eq!(send(&sim, "key", "POST", &path, &body).await.accepted()[field], billed);
    }
    assert_eq!(sim.totals(None).attempts, 3);
}
