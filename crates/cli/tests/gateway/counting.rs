//! Token counts and model lists, by which clients size their context.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_sim::Script;
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, model, prompt};

const ANTHROPIC: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];
const ROUTES: &str = "[routes.mix]\ntargets = ['messages/claude-sonnet-5-5', 'interactions/gemini-3.8-flash']\n\
                      [routes.'any-*']\ntargets = ['chat/gpt-4.1']";

fn count(gateway: &Gateway, client: Protocol, model: &str, mut body: Value) -> (u64, Response) {
    let (path, total) = match client {
        Responses => ("/v1/responses/input_tokens".into(), "input_tokens"),
        Messages => ("/v1/messages/count_tokens".into(), "input_tokens"),
        _ => (format!("/v1beta/models/{model}:countTokens"), "totalTokens"),
    };
    body.as_object_mut().unwrap().remove("max_tokens");
    if client != GenerateContent {
        body["model"] = model.into();
    }
    let response =
        gateway.send("POST", &path, &[("anthropic-beta", "some-beta")], body.to_string().as_bytes());
    (response.json()[total].as_u64().unwrap_or_else(|| panic!("{response:?}")), response)
}

#[test]
fn p35_every_target_is_counted_for_free_with_its_tools() {
    let gateway = Gateway::start("");
    let (description, schema) = ("words ".repeat(500), json!({"type": "object", "properties": {}}));
    for upstream in Protocol::ALL {
        for client in [Responses, Messages, GenerateContent] {
            let mut body = prompt(client, &"text ".repeat(400));
            let (plain, response) = count(&gateway, client, &model(upstream), body.clone());
            let is_estimate = matches!(upstream, Chat | Interactions);
            let source = if is_estimate { "estimate" } else { "vendor" };
            assert_eq!(
                response.header("x-interlingua-count"),
                source,
                "{client} to {upstream}: {:?}",
                gateway.sent()
            );
            assert_eq!(response.notes("count_estimated"), is_estimate);
            let tool = match client {
                Responses => {
                    json!({"type": "function", "name": "f", "description": description, "parameters": schema})
                }
                Messages => json!({"name": "f", "description": description, "input_schema": schema}),
                _ => json!({"functionDeclarations": [{"name": "f", "description": description}]}),
            };
            body["tools"] = json!([tool]);
            if client == GenerateContent {
                body["model"] = "models/any".into();
                body = json!({"generateContentRequest": body});
            }
            let (with_tool, _) = count(&gateway, client, &model(upstream), body);
            assert!(
                (300..800).contains(&plain) && with_tool > plain + 400,
                "{client} to {upstream}: {plain}, {with_tool}"
            );
        }
    }
    assert!(gateway.sim.records(None).iter().all(|record| !record.attempt));
}

#[test]
fn a_count_has_its_beta_flags_and_its_stored_history() {
    let gateway = Gateway::start("");
    count(&gateway, Messages, &model(Messages), prompt(Messages, "x"));
    assert!(format!("{:?}", gateway.sent().headers).contains("some-beta"));
    let first = gateway.ask(Responses, &model(Chat), false, prompt(Responses, &"text ".repeat(400))).json();
    let body = json!({"input": "x", "previous_response_id": first["id"]});
    assert!(count(&gateway, Responses, &model(Messages), body).0 > 400);
}

#[test]
fn p35_a_failed_count_is_an_estimate_and_leaves_the_target_in_use() {
    let gateway = Gateway::start(ROUTES);
    let fault = json!({"counting": true, "times": 0, "fault": {"kind": "error", "class": "rate_limit"}});
    gateway.sim.push(Script::from_json(fault).unwrap());
    for _ in 0..10 {
        let (tokens, response) = count(&gateway, Messages, "mix", prompt(Messages, "some text"));
        assert!(tokens > 0 && response.notes("count_estimated"));
    }
    let answer = gateway.ask(Messages, "mix", false, prompt(Messages, "x"));
    assert_eq!(answer.header("x-interlingua-target"), model(Messages));
}

#[test]
fn p35_each_vendors_list_has_real_limits_and_only_ids_that_work() {
    let gateway = Gateway::start(ROUTES);
    let openai = gateway.get("/v1/models").json();
    let ids: Vec<_> =
        openai["data"].as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect();
    assert!(ids.contains(&"claude-sonnet-5-5") && ids[0] == "mix" && !ids.contains(&"any-*"));
    for id in &ids {
        let answer = gateway.ask(Chat, id, false, prompt(Chat, "x"));
        assert_ne!(answer.header("x-interlingua-target"), "", "{id}: {answer:?}");
    }
    let mix = gateway.send("GET", "/v1/models/mix", ANTHROPIC, b"").json();
    assert_eq!((&mix["max_input_tokens"], &mix["max_tokens"]), (&json!(1_000_000), &json!(65_536)));
    let named = gateway.get("/v1beta/models/responses/gpt-6.1-sol").json();
    assert_eq!((&named["inputTokenLimit"], &named["outputTokenLimit"]), (&json!(922_000), &json!(128_000)));
    assert_eq!(gateway.get("/v1/models/nothing").json()["error"]["code"], "model_not_found");
    assert_eq!(gateway.get("/v1/models/openai%2Fgpt-4.1").status, 404);

    let (mut paged, mut token) = (Vec::new(), Some(String::new()));
    while let Some(after) = token {
        let page = gateway.get(&format!("/v1beta/models?pageSize=7&pageToken={after}")).json();
        paged.extend(page["models"].as_array().unwrap().iter().map(|one| one["displayName"].clone()));
        token = page["nextPageToken"].as_str().map(String::from);
    }
    assert_eq!(paged, ids);
    for (query, first, has_more) in [("after_id", 3, true), ("before_id", 0, false)] {
        let page =
            gateway.send("GET", &format!("/v1/models?limit=2&{query}={}", ids[2]), ANTHROPIC, b"").json();
        assert_eq!([&page["first_id"], &page["last_id"]], [ids[first], ids[first + 1]]);
        assert_eq!(page["has_more"], has_more);
    }
}

#[test]
fn the_models_command_lists_filters_and_shows_one() {
    let gateway = Gateway::start(ROUTES);
    let run = |args: &[&str]| gateway.command().arg("models").args(args).output().unwrap();
    let text = |args: &[&str]| String::from_utf8(run(args).stdout).unwrap();
    assert!(text(&[]).lines().any(|line| line.contains("gpt-6.1-sol") && line.contains("922000")));
    let rows: Vec<Value> = serde_json::from_str(&text(&["sonnet", "--json"])).unwrap();
    assert!(rows.len() > 1 && rows.iter().all(|row| row["id"].as_str().unwrap().contains("sonnet")));
    let facts = text(&["claude-sonnet-5-5"]);
    for fact in ["source", "date", "price.cards[0].input", "max_output_tokens"] {
        assert!(facts.lines().any(|line| line.starts_with(fact)), "{fact}: {facts}");
    }
    assert!(!run(&["no-such-thing"]).status.success());
}
