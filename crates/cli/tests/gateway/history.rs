//! Histories that a target would refuse as they are. The simulator is as strict as the vendors, so an answer
//! also means that the repair was accepted.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::model::{Block, Content, Request, Role};
use interlingua_sim::{Call, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, addressed, model};

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn calls(calls: &[(&str, &str, &str)]) -> Value {
    let call = |(id, name, arguments): &(&str, &str, &str)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    json!({"role": "assistant", "content": "", "tool_calls": calls.iter().map(call).collect::<Vec<_>>()})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

fn chat(names: &[&str], messages: Value) -> Value {
    let tool = |name: &&str| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
    json!({"tools": names.iter().map(tool).collect::<Vec<_>>(), "messages": messages})
}

/// Sends `body` to a model on `upstream`, and reads back what that was sent.
#[track_caller]
fn send(gateway: &Gateway, client: Protocol, upstream: Protocol, body: &Value) -> (Response, Request) {
    let response = gateway.ask(client, &model(upstream), false, body.clone());
    assert_eq!(response.status, 200, "{client} to {upstream}: {}", response.text);
    (response, Request::decode(upstream, gateway.sent().body.into()).unwrap())
}

fn call_ids(request: &Request) -> Vec<String> {
    request.blocks().filter_map(Block::as_call).map(|call| call.id.to_string()).collect()
}

/// Each result's call id and text.
fn results(request: &Request) -> Vec<(String, String)> {
    let text =
        |blocks: &[Block]| blocks.iter().filter_map(|block| Some(block.as_text()?.to_string())).collect();
    request
        .blocks()
        .filter_map(Block::as_result)
        .map(|one| (one.call_id.to_string(), text(&one.content)))
        .collect()
}

#[test]
fn p07_ids_become_legal_and_distinct_and_stay_paired() {
    let gateway = Gateway::start("[providers.mistral]\nbase_url = '$SIM'\napi_key_env = 'CHAT_KEY'");
    let long = format!("call_1__sig__{}", "A".repeat(900));
    let ids = ["a.b", "a:b", "call_0", "call_0", &long, "toolu_legal"];
    let mut messages = vec![user("Go.")];
    for (round, id) in ids.iter().enumerate() {
        messages.extend([calls(&[(id, "read", "{}")]), result(id, &format!("r{round}"))]);
    }
    let body = chat(&["read"], messages.into());
    for upstream in Protocol::ALL {
        let (response, sent) = send(&gateway, Chat, upstream, &body);
        let sent_ids = call_ids(&sent);
        assert_eq!(sent_ids.iter().collect::<std::collections::HashSet<_>>().len(), ids.len(), "{upstream}");
        let paired: Vec<_> =
            sent_ids.iter().enumerate().map(|(round, id)| (id.clone(), format!("r{round}"))).collect();
        assert_eq!(results(&sent), paired, "{upstream}");
        assert_eq!((&*sent_ids[2], &*sent_ids[5]), ("call_0", "toolu_legal"));
        assert!(response.notes("call_id_aliased"));
        assert_eq!(call_ids(&send(&gateway, Chat, upstream, &body).1), sent_ids, "the mapping is stable");
    }
    gateway.ask(Chat, "mistral/mistral-large-latest", false, body);
    let sent = Request::decode(Chat, gateway.sent().body.into()).unwrap();
    assert!(
        call_ids(&sent).iter().all(|id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    );
}

#[test]
fn p02_p07_a_client_gets_short_new_ids_whatever_the_upstream_calls_them() {
    let gateway = Gateway::start("");
    let mut seen = std::collections::HashSet::new();
    for (upstream, id, stream) in
        [(Responses, "call_0", false), (Responses, "call_0", true), (GenerateContent, "", true)]
    {
        let call = Call { id: Some(id.into()), ..Call::new("read", json!({})) };
        gateway.sim.push(Script::calls([call.clone(), call]));
        let reply =
            gateway.ask(Chat, &model(upstream), stream, chat(&["read"], json!([user("Go.")]))).reply(Chat);
        for call in reply.blocks.iter().filter_map(Block::as_call) {
            let id = call.id.to_string();
            assert!(id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()), "{id}");
            assert!(seen.insert(id[..9].to_owned()));
        }
    }
    assert_eq!(seen.len(), 6);
}

#[test]
fn p08_orphans_are_repaired_and_reported_without_inventing_a_success() {
    let gateway = Gateway::start("");
    let body = chat(
        &["pay"],
        json!([
            user("Pay."),
            calls(&[("c1", "pay", "{}")]),
            user("Stop!"),
            calls(&[("c2", "pay", "{}")]),
            result("c9", "stray"),
            result("c2", "first"),
            result("c2", "second"),
        ]),
    );
    for upstream in Protocol::ALL {
        let (response, sent) = send(&gateway, Chat, upstream, &body);
        let results = results(&sent);
        assert!(
            results[0].0 == "c1" && results[0].1.contains("No result was recorded"),
            "{upstream}: {results:?}"
        );
        assert_eq!(results[1..], [("c2".to_owned(), "first".to_owned())], "{upstream}");
        let texts: String = sent.blocks().filter_map(|block| Some(block.as_text()?.to_string())).collect();
        assert!(
            ["Stop!", "c9", "stray", "second"].iter().all(|word| texts.contains(word)),
            "{upstream}: {texts}"
        );
        assert!(response.notes("result_added") && response.notes("result_as_text"));
    }
}

#[test]
fn p09_parallel_results_share_one_turn_in_call_order() {
    let gateway = Gateway::start("");
    let body = chat(
        &["a", "b"],
        json!([
            user("Go."),
            calls(&[("c1", "a", "{}")]),
            calls(&[("c2", "b", "{}")]),
            result("c2", "two"),
            user("Hurry."),
            result("c1", "one"),
        ]),
    );
    for upstream in [Messages, GenerateContent] {
        let (_, sent) = send(&gateway, Chat, upstream, &body);
        let count = |turn: usize, is: fn(&Block) -> bool| {
            sent.turns[turn].blocks.iter().filter(|block| is(block)).count()
        };
        assert_eq!(count(1, |block| block.as_call().is_some()), 2);
        assert_eq!(count(2, |block| block.as_result().is_some()), 2);
        assert_eq!(results(&sent), [("c1".into(), "one".into()), ("c2".into(), "two".into())]);
    }
    let parts = &gateway.sent().json()["contents"][2]["parts"];
    assert_eq!([&parts[0]["functionResponse"]["name"], &parts[1]["functionResponse"]["name"]], ["a", "b"]);
}

#[test]
fn p10_empty_arguments_are_an_empty_object_and_broken_ones_keep_their_text() {
    let gateway = Gateway::start("");
    let made = calls(&[("c1", "a", ""), ("c2", "a", "{\"a\":")]);
    let body = chat(&["a"], json!([user("Go."), made, result("c1", "1"), result("c2", "2")]));
    for upstream in Protocol::ALL {
        let (response, sent) = send(&gateway, Chat, upstream, &body);
        let arguments: Vec<_> =
            sent.blocks().filter_map(Block::as_call).map(|call| call.arguments.to_text()).collect();
        assert_eq!(arguments, ["{}", r#"{"raw_arguments":"{\"a\":"}"#], "{upstream}");
        assert!(response.notes("arguments_wrapped"));
    }
}

#[test]
fn p10_broken_arguments_never_reach_a_client_as_a_call_to_run() {
    let gateway = Gateway::start("");
    for (client, stream) in
        [Messages, GenerateContent, Interactions].into_iter().flat_map(|one| [(one, false), (one, true)])
    {
        gateway.sim.reset(None);
        gateway.sim.push(Script::calls([Call::new("pay", "{\"amount\":".into())]).times(0));
        let response = gateway.ask(client, &model(Chat), stream, crate::harness::prompt(client, "Pay."));
        assert!(response.outcome(client).is_err(), "{client}: {}", response.text);
    }
}

#[test]
fn p11_refused_names_get_stable_aliases_and_come_back() {
    let gateway = Gateway::start("");
    let long = "x".repeat(140);
    let names = ["repo/list", "repo_list", &long, "9lives"];
    for (upstream, stream) in Protocol::ALL.into_iter().flat_map(|one| [(one, false), (one, true)]) {
        let mut body = chat(
            &names,
            json!([user("Go."), calls(&[("c1", "repo/list", "{}")]), result("c1", "ok"), user("More.")]),
        );
        let (_, sent) = send(&gateway, Chat, upstream, &body);
        let aliases: Vec<_> =
            sent.tools().iter().map(|tool| tool.as_function().unwrap().name.to_string()).collect();
        assert_eq!(aliases.iter().collect::<std::collections::HashSet<_>>().len(), 4);
        assert_eq!(sent.blocks().find_map(Block::as_call).unwrap().name, &*aliases[0]);

        body["tools"].as_array_mut().unwrap().remove(1);
        gateway.sim.push(Script::calls([0, 2, 3].map(|tool| Call::new(&aliases[tool], json!({})))));
        let reply = gateway.ask(Chat, &model(upstream), stream, body).reply(Chat);
        let called: Vec<_> =
            reply.blocks.iter().filter_map(Block::as_call).map(|call| call.name.to_string()).collect();
        assert_eq!(called, ["repo/list", &long, "9lives"], "{upstream}");
    }
}

#[test]
fn p12_freeform_namespaced_and_deferred_tools_are_lowered_and_raised() {
    let gateway = Gateway::start("");
    let patch = "*** Begin Patch\n+ \"é\"\n*** End Patch";
    let function = |name: &str| json!({"type": "function", "name": name, "parameters": {"type": "object"}});
    let mut later = function("later");
    later["defer_loading"] = true.into();
    let body = json!({
        "store": false,
        "tools": [
            {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}},
            {"type": "namespace", "name": "docs", "description": "Manuals.", "tools": [function("search")]},
            later,
            {"type": "tool_search"},
        ],
        "input": [
            user("Go."),
            {"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": patch},
            {"type": "function_call", "call_id": "c2", "namespace": "docs", "name": "search", "arguments": "{}"},
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "done"},
            {"type": "function_call_output", "call_id": "c2", "output": "found"},
        ],
    });
    for (upstream, stream) in
        [Messages, GenerateContent, Interactions].into_iter().flat_map(|one| [(one, false), (one, true)])
    {
        gateway.sim.push(Script::calls([
            Call::new("apply_patch", json!({"input": patch})),
            Call::new("docs__search", json!({"q": 1})),
        ]));
        let reply = gateway.ask(Responses, &model(upstream), stream, body.clone()).reply(Responses);
        let raised: Vec<_> = reply.blocks.iter().filter_map(Block::as_call).collect();
        assert_eq!(
            (raised[0].kind, raised[0].arguments.to_text()),
            (interlingua_core::model::CallKind::Freeform, patch.into())
        );
        assert_eq!((raised[1].namespace.clone(), &raised[1].name), (Some("docs".into()), &"search".into()));

        let sent = Request::decode(upstream, gateway.sent().body.into()).unwrap();
        let offered: Vec<_> =
            sent.tools().iter().map(|tool| tool.as_function().unwrap().name.clone()).collect();
        assert_eq!(offered, ["apply_patch", "docs__search", "later"]);
        let history = sent.blocks().find_map(Block::as_call).unwrap().arguments.to_text().to_string();
        assert_eq!(serde_json::from_str::<Value>(&history).unwrap(), json!({"input": patch}));
    }
}

#[test]
fn p14_a_results_image_and_error_flag_reach_every_target() {
    let gateway = Gateway::start("");
    let image =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "shoot", "input": {}});
    let body = json!({"max_tokens": 4096, "tools": [{"name": "shoot", "input_schema": {"type": "object"}}], "messages": [
        user("Go."),
        {"role": "assistant", "content": [call("c1"), call("c2")]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "is_error": true, "content": [image]},
            {"type": "tool_result", "tool_use_id": "c2", "content": "fine"},
        ]},
    ]});
    for upstream in Protocol::ALL {
        let (_, sent) = send(&gateway, Messages, upstream, &body);
        assert_eq!(
            sent.blocks().filter(|block| matches!(block.content, Content::Media(_))).count(),
            1,
            "{upstream}"
        );
        assert!(!sent.blocks().filter_map(Block::as_text).any(|text| text.to_str().contains(PIXEL)));
        let failed = sent.blocks().find_map(Block::as_result).unwrap().is_error;
        assert!(failed || results(&sent)[0].1.starts_with("Error"), "{upstream}");
    }
}

#[test]
fn p15_empty_content_is_left_out_with_no_filler() {
    let gateway = Gateway::start("");
    let body = chat(
        &["a"],
        json!([
            {"role": "system", "content": ""}, user("One."), {"role": "assistant", "content": " \n"}, user("Two."),
            calls(&[("c1", "a", "{}")]), result("c1", ""),
        ]),
    );
    for upstream in Protocol::ALL {
        let (_, sent) = send(&gateway, Chat, upstream, &body);
        let said =
            sent.turns.iter().filter(|turn| turn.role == Role::Assistant).flat_map(|turn| &turn.blocks);
        assert!(said.filter_map(Block::as_text).all(|text| text.is_blank()), "{upstream}");
    }
}

#[test]
fn p20_p21_key_order_and_digits_cross_between_strings_and_objects() {
    let gateway = Gateway::start("");
    let arguments = r#"{"z":9007199254740993,"big":123456789012345678901234567890,"p":0.10,"n":5}"#;
    let schema = r#"{"type":"object","properties":{"why":{"type":"string"},"answer":{"type":"number"}}}"#;
    let body = chat(&["a"], json!([user("Go."), calls(&[("c1", "a", arguments)]), result("c1", "ok")]));
    for upstream in Protocol::ALL {
        let (path, body) = addressed(Chat, &model(upstream), false, body.clone());
        let body = body.replace(r#"{"type":"object"}"#, schema);
        assert_eq!(gateway.send("POST", &path, &[], body.as_bytes()).status, 200);
        let first = gateway.sent().body;
        assert!(first.replace("\\\"", "\"").contains(arguments) && first.contains(schema), "{first}");
        gateway.send("POST", &path, &[], body.as_bytes());
        assert_eq!(gateway.sent().body, first);
    }
    for (client, stream) in Protocol::ALL.into_iter().flat_map(|one| [(one, false), (one, true)]) {
        gateway.sim.push(Script::calls([Call::new("a", arguments.into())]));
        let reply =
            gateway.ask(client, &model(Chat), stream, crate::harness::prompt(client, "Go.")).reply(client);
        assert_eq!(reply.blocks.iter().find_map(Block::as_call).unwrap().arguments.to_text(), arguments);
    }
}

#[test]
fn p22_half_a_surrogate_pair_is_replaced_and_reported() {
    let gateway = Gateway::start("");
    let body = chat(
        &["a"],
        json!([user("WHOLE"), calls(&[("c1", "a", r#"{"s":"cut \ud83d"}"#)]), result("c1", "done HALF")]),
    );
    for upstream in Protocol::ALL {
        let (path, body) = addressed(Chat, &model(upstream), false, body.clone());
        let body = body.replace("HALF", r"\ud83d").replace("WHOLE", r"\ud83d\ude00 \\ud83d");
        let response = gateway.send("POST", &path, &[], body.as_bytes());
        assert!(response.status == 200 && response.notes("surrogate_replaced"), "{response:?}");
        let sent = Request::decode(upstream, gateway.sent().body.into()).unwrap();
        assert!(sent.document.as_ref().unwrap().repaired().is_empty());
        assert_eq!(sent.blocks().find_map(Block::as_text).unwrap(), r"😀 \ud83d");
        assert_eq!(results(&sent)[0].1, "done \u{fffd}");
        let arguments = sent.blocks().find_map(Block::as_call).unwrap().arguments.to_text().to_string();
        assert_eq!(serde_json::from_str::<Value>(&arguments).unwrap(), json!({"s": "cut \u{fffd}"}));
    }
}

#[test]
fn p38_late_system_text_stays_in_place_and_changing_metadata_stays_home() {
    let gateway = Gateway::start("");
    let body = json!({"max_tokens": 4096,
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1f"}, {"type": "text", "text": "EARLY"}],
        "messages": [user("ONE"), {"role": "assistant", "content": "TWO"}, user("THREE"), {"role": "system", "content": "LATE"}],
    });
    for upstream in [Chat, Responses, GenerateContent, Interactions] {
        let (_, sent) = send(&gateway, Messages, upstream, &body);
        let texts: Vec<_> = sent.blocks().filter_map(|block| Some(block.as_text()?.to_string())).collect();
        assert_eq!(texts[..4], ["EARLY", "ONE", "TWO", "THREE"], "{upstream}");
        assert!(texts[4].contains("LATE"));
    }
}
