//! Bad input, large input, and the safe defaults.

use std::io::Write;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_sim::{Raw, Script, Simulator};
use serde_json::json;

use crate::harness::{Gateway, account, addressed, model, pairs, prompt};

#[test]
fn bad_input_is_refused_in_the_callers_protocol_with_its_path() {
    let gateway = Gateway::start("");
    let cases = [
        (Chat, json!({"messages": [{"role": "user", "content": 5}]}), "messages[0].content"),
        (
            Responses,
            json!({"input": [{"type": "function_call", "call_id": "c", "name": []}]}),
            "input[0].name",
        ),
        (
            Messages,
            json!({"messages": [{"role": "user", "content": [{"type": "text"}]}]}),
            "messages[0].content[0].text",
        ),
        (GenerateContent, json!({"contents": [{"parts": [{"text": {}}]}]}), "contents[0].parts[0].text"),
        (
            Interactions,
            json!({"input": "Hi", "generation_config": {"max_output_tokens": "9"}}),
            "generation_config.max_output_tokens",
        ),
    ];
    for (client, body, path) in cases {
        let (url, _) = addressed(client, &model(Chat), false, json!({}));
        let deep = format!(r#"{{"x":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let refusals = [
            (gateway.ask(client, &model(Chat), false, body), path),
            (gateway.send("POST", &url, &[], b"{\"a\":\n1,}"), "line 2"),
            (gateway.send("POST", &url, &[], b"\xff"), "UTF-8"),
            (gateway.send("POST", &url, &[], b"[]"), "an object"),
            (gateway.send("POST", &url, &[], deep.as_bytes()), "256 levels"),
        ];
        for (response, words) in refusals {
            assert_eq!(response.status, 400);
            let message = response.json()["error"]["message"].to_string();
            assert!(message.contains(words), "{client}: {message}");
        }
    }
    assert!(gateway.sim.records(None).is_empty());
}

#[test]
fn an_unknown_model_or_a_missing_key_says_what_to_do() {
    let gateway = Gateway::start("");
    for client in Protocol::ALL {
        let unknown = gateway.ask(client, "gpt-nonesuch", false, prompt(client, "Hello"));
        assert!(unknown.status == 404 && unknown.text.contains("provider/model"), "{unknown:?}");
        let keyless = gateway.ask(client, "anthropic/claude-sonnet-5-5", false, prompt(client, "Hello"));
        assert!(keyless.text.contains("ANTHROPIC_API_KEY"), "{keyless:?}");
    }
}

#[test]
fn the_strict_policy_refuses_what_would_be_dropped() {
    let gateway = Gateway::start("");
    let mut body = prompt(Chat, "Hello");
    body["frequency_penalty"] = json!(0.5);
    assert!(gateway.ask(Chat, &model(Messages), false, body.clone()).notes("sampling_dropped"));
    let refused = gateway.ask_with(Chat, &model(Messages), false, body, &[("x-interlingua-loss", "strict")]);
    assert_eq!((refused.status, &refused.json()["error"]["param"]), (400, &json!("frequency_penalty")));
    assert_eq!(gateway.sim.records(None).len(), 1);
}

#[test]
fn p37_large_and_compressed_bodies_work_up_to_the_limit() {
    let gateway = Gateway::start("max_body_mb = 6");
    let body_of = |client, megabytes: usize| {
        let mut body = prompt(client, "Hello");
        body["padding"] = "a".repeat(megabytes << 20).into();
        addressed(client, &model(if client == Chat { Messages } else { Chat }), false, body)
    };
    let gzip = |plain: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    for (client, megabytes, status) in
        [(Chat, 5, 200), (Messages, 5, 200), (Chat, 7, 413), (Messages, 7, 413)]
    {
        let (path, body) = body_of(client, megabytes);
        let zstd = zstd::encode_all(body.as_bytes(), 1).unwrap();
        for (encoding, bytes) in [("gzip", gzip(&body)), ("zstd", zstd), ("identity", body.into_bytes())] {
            let response = gateway.send("POST", &path, &[("content-encoding", encoding)], &bytes);
            assert_eq!(response.status, status, "{encoding}: {}", response.text);
            assert!(status == 200 || response.json()["error"]["message"].to_string().contains("max_body_mb"));
        }
    }
    assert!(gateway.sim.records(None).iter().all(|sent| !sent.headers.contains_key("content-encoding")));
}

#[test]
fn p47_only_configured_upstreams_are_called() {
    let (gateway, other) = (Gateway::start(""), Simulator::start_blocking().unwrap());
    let elsewhere = other.url();
    for upstream in Protocol::ALL {
        let image = json!({"type": "image_url", "image_url": {"url": format!("{elsewhere}/a.png")}});
        let schema = json!({"type": "object", "properties": {"a": {"$ref": format!("{elsewhere}/schema")}}});
        let body = json!({
            "base_url": elsewhere, "api_base": elsewhere, "messages": [{"role": "user", "content": [image]}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "a", "strict": true, "schema": schema}},
        });
        gateway.ask_with(Chat, &model(upstream), false, body, &[("x-base-url", &elsewhere)]);

        let location = [("location".to_owned(), format!("{elsewhere}/v1/messages"))];
        gateway.sim.push(Script::raw(Raw { headers: location.into(), ..Raw::new(307, "") }).times(0));
        assert_eq!(gateway.ask(Chat, &model(upstream), false, prompt(Chat, "Hello")).status, 502);
        gateway.sim.reset(None);
    }
    gateway.ask(Chat, "generate-content/../../sim/records?x=#", false, prompt(Chat, "Hello"));
    assert!(
        gateway.sent().path.starts_with("/v1beta/models/")
            && gateway.sent().path.ends_with(":generateContent")
    );
    assert!(other.records(None).is_empty());
}

#[test]
fn p48_keys_travel_in_headers_and_appear_in_no_reply_or_log() {
    let gateway = Gateway::start("");
    for (client, upstream) in pairs() {
        let error = json!({"error": {"message": format!("bad request to /x?key={}", account(upstream))}});
        for (stream, raw) in
            [(false, Raw::new(400, error.to_string())), (true, Raw::new(200, format!("data: {error}\n\n")))]
        {
            gateway.sim.reset(None);
            gateway.sim.push(Script::raw(raw).times(0));
            let own = [
                ("authorization", "Bearer clients-own"),
                ("x-api-key", "clients-own"),
                ("cookie", "clients-own"),
            ];
            let response =
                gateway.ask_with(client, &model(upstream), stream, prompt(client, "Private words"), &own);
            assert!(response.status >= 400 && !format!("{response:?}").contains("secret-of"), "{response:?}");
            let sent = gateway.sent();
            assert!(!sent.path.contains("secret-of") && !format!("{sent:?}").contains("clients-own"));
        }
    }
    assert!(!gateway.log().contains("secret-of") && !gateway.log().contains("Private words"));
}

#[test]
fn p48_without_keys_only_this_machines_programs_are_served() {
    let gateway = Gateway::start("");
    let foreign = [
        ("host", "evil.example"),
        ("origin", "https://evil.example"),
        ("origin", "null"),
        ("x-forwarded-for", "192.0.2.1"),
    ];
    for header in foreign {
        assert_eq!(gateway.ask_with(Chat, &model(Chat), false, prompt(Chat, "Hello"), &[header]).status, 403);
    }
    assert!(gateway.sim.records(None).is_empty());
    let open = gateway.command().args(["serve", "--listen", "0.0.0.0:0"]).output().unwrap();
    assert!(!open.status.success() && String::from_utf8_lossy(&open.stderr).contains("without keys"));
}

#[test]
fn nothing_unmetered_is_served_and_translation_turns_retention_off() {
    let gateway = Gateway::start("");
    for path in ["/v1/files", "/v1/batches", "/v1/messages/batches", "/v1beta/cachedContents", "/config"] {
        assert_eq!(gateway.send("POST", path, &[], b"{}").status, 404);
    }
    assert_eq!(gateway.send("GET", "/v1/responses", &[("upgrade", "websocket")], b"").status, 426);
    for client in [Responses, Interactions] {
        let response =
            gateway.ask(client, &model(client), false, json!({"input": "Hello", "background": true}));
        assert!(response.status == 400 && response.text.contains("background"), "{response:?}");
        for value in ["1", r#""true""#, r#"false,"background":true"#, r#"true,"background":null"#] {
            let body = format!(r#"{{"model":"{}","input":"Hello","background":{value}}}"#, model(client));
            let response = gateway.send("POST", &format!("/v1/{client}"), &[], body.as_bytes());
            assert!(response.status == 400 && response.text.contains("background"), "{response:?}");
        }
    }
    assert!(gateway.sim.records(None).is_empty());
    for (client, upstream) in
        pairs().filter(|(client, upstream)| client != upstream && upstream.stores_by_default())
    {
        gateway.ask(client, &model(upstream), false, prompt(client, "Hello")).reply(client);
        assert_eq!(gateway.sent().json()["store"], false);
    }
}
