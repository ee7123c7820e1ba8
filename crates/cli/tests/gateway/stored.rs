//! Conversations that are continued by id.

use interlingua_core::Protocol::{self, Interactions, Messages, Responses};
use interlingua_core::model::Reply;
use interlingua_sim::Script;
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, model};
use crate::keys::{self, A, B};

const STORING: [Protocol; 2] = [Responses, Interactions];

fn previous(client: Protocol) -> &'static str {
    if client == Responses { "previous_response_id" } else { "previous_interaction_id" }
}

fn path(client: Protocol, id: &str) -> String {
    format!("/v1/{client}/{id}")
}

fn id(reply: &Reply) -> String {
    reply.head.id.as_ref().unwrap().to_string()
}

fn say(gateway: &Gateway, client: Protocol, model: &str, after: Option<&str>, text: &str) -> Response {
    gateway.ask(client, model, false, json!({"input": text, previous(client): after}))
}

fn tools() -> Value {
    let tool =
        |name| json!({"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}});
    json!([tool("first"), tool("second")])
}

fn results(client: Protocol, reply: &Reply, text: &str) -> Value {
    let result = |call: &interlingua_core::model::ToolCall| match client {
        Responses => json!({"type": "function_call_output", "call_id": call.id.to_string(), "output": text}),
        _ => {
            json!({"type": "function_result", "call_id": call.id.to_string(), "name": call.name.to_string(), "result": text})
        }
    };
    let results: Vec<_> = reply.blocks.iter().filter_map(|block| block.as_call()).map(result).collect();
    assert_eq!(results.len(), 2, "{reply:?}");
    results.into()
}

fn events(response: &Response) -> impl Iterator<Item = Value> {
    response.text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

/// A gateway whose store is in its folder, and a way to sum an expression over one of its tables.
fn measured() -> (Gateway, impl Fn(&str) -> i64) {
    let folder = tempfile::tempdir().unwrap();
    let gateway = Gateway::start(&format!("store = 'sqlite:{}/store.db'", folder.path().display()));
    let query = move |sql: &str| {
        let store =
            interlingua::store::Store::open(Some(&format!("sqlite:{}/store.db", folder.path().display())));
        let sql = sql.to_owned();
        // There may be no rows: the gateway sweeps expired ones when it likes.
        let sum = store
            .unwrap()
            .write(move |store| store.prepare(&sql)?.query_map([], |row| row.get::<_, i64>(0))?.sum());
        sum.wait().unwrap()
    };
    (gateway, query)
}

const BYTES: &str = "SELECT (SELECT coalesce(sum(length(items)), 0) FROM passages) + coalesce(sum(length(body)), 0) FROM replies";

#[test]
fn p40_a_tool_loop_changes_vendor_at_any_link_and_each_gets_its_own_state_back() {
    let gateway = Gateway::start("");
    for (client, stream) in STORING.into_iter().flat_map(|client| [(client, false), (client, true)]) {
        for (first, second) in crate::harness::pairs() {
            let ask = |upstream, after: Option<&Reply>, input: Value| {
                let body = json!({"input": input, "tools": tools(), previous(client): after.map(id)});
                (gateway.ask(client, &model(upstream), stream, body).reply(client), gateway.sent())
            };
            let (one, opening) = ask(first, None, "Go, rounds=2".into());
            let (two, middle) = ask(second, Some(&one), results(client, &one, "early"));
            let (three, last) = ask(first, Some(&two), results(client, &two, "late"));
            let case = format!("{client} to {first} and {second}, stream {stream}");
            let answer: String =
                three.blocks.iter().filter_map(|one| Some(one.as_text()?.to_string())).collect();
            assert!(
                answer.split_once("tools returned").unwrap_or_default().1.matches("late").count() == 2,
                "{case}: {answer}"
            );
            assert!(last.body.contains("early") && !last.body.contains("previous_"), "{case}: {}", last.body);
            assert!(
                opening.issued.iter().all(|state| last.received.contains(state)),
                "{case}: {}",
                last.body
            );
            assert!(
                first == second || opening.issued.iter().all(|state| !middle.received.contains(state)),
                "{case}"
            );
        }
    }
}

#[test]
fn p40_only_history_is_inherited_and_it_survives_a_restart() {
    let mut gateway = Gateway::start("");
    for (client, system) in [(Responses, "instructions"), (Interactions, "system_instruction")] {
        let body = json!({"input": "one", system: "old rules", "tools": tools()});
        gateway.sim.push(Script::text("noted"));
        let first = id(&gateway.ask(client, &model(Messages), true, body).reply(client));
        gateway.restart();
        let body = json!({"input": "two", system: "new rules", previous(client): first});
        gateway.ask(client, &model(Protocol::Chat), false, body).reply(client);
        let sent = gateway.sent().json();
        let texts: Vec<_> =
            sent["messages"].as_array().unwrap().iter().map(|one| one["content"].clone()).collect();
        assert_eq!(texts, ["new rules", "one", "noted", "two"]);
        assert_eq!(sent["tools"], Value::Null);
    }
}

#[test]
fn p40_unknown_unstored_deleted_and_expired_ids_are_not_found() {
    let (gateway, query) = measured();
    for (client, status) in [(Responses, 400), (Interactions, 404)] {
        let target = model(Messages);
        let unstored = gateway.ask(client, &target, false, json!({"input": "secret", "store": false}));
        assert_eq!(query(BYTES), 0);
        let [deleted, expired] =
            ["a", "b"].map(|text| id(&say(&gateway, client, &target, None, text).reply(client)));
        assert_eq!(gateway.send("DELETE", &path(client, &deleted), &[], b"").status, 200);
        query("UPDATE replies SET expires_at = 1 RETURNING 1");
        let attempts = gateway.sim.records(None).len();
        for gone in ["never", &id(&unstored.reply(client)), &deleted, &expired] {
            for stream in [false, true] {
                let refused =
                    gateway.ask(client, &target, stream, json!({"input": "x", previous(client): gone}));
                let code = if client == Responses { "previous_response_not_found" } else { "not_found" };
                assert_eq!((refused.status, &refused.json()["error"]["code"]), (status, &json!(code)));
            }
            assert_eq!(gateway.get(&path(client, gone)).status, 404);
            assert_eq!(gateway.send("DELETE", &path(client, gone), &[], b"").status, 404);
        }
        assert_eq!(gateway.sim.records(None).len(), attempts);
        query("DELETE FROM replies RETURNING 1");
    }
}

#[test]
fn a_relayed_reply_keeps_its_id_and_names_the_one_before() {
    let gateway = Gateway::start("");
    let target = model(Responses);
    let first = id(&say(&gateway, Responses, &target, None, "one").reply(Responses));
    let body = json!({"input": "two", "previous_response_id": first, "instructions": "rules ".repeat(200)});
    let whole = gateway.ask(Responses, &target, false, body.clone()).json();
    let streamed = gateway.ask(Responses, &target, true, body);
    let streamed: Vec<_> = events(&streamed).filter_map(|event| event.get("response").cloned()).collect();
    assert!(streamed.iter().chain([&whole]).all(|response| response["previous_response_id"] == first));
    for seen in [&whole, streamed.last().unwrap()] {
        let path = path(Responses, seen["id"].as_str().unwrap());
        assert_eq!(gateway.get(&path).json(), *seen);
        let key = format!("Bearer {}", crate::harness::account(Responses));
        let at_vendor =
            crate::harness::agent().get(gateway.sim.url() + &path).header("authorization", key).call();
        assert_eq!(at_vendor.unwrap().status(), 200);
    }
    let unstored = json!({"input": "three", "previous_response_id": first, "store": false});
    assert_eq!(gateway.ask(Responses, &target, false, unstored).json()["previous_response_id"], first);
    assert_eq!(gateway.sent().json()["store"], false);
    say(&gateway, Responses, &model(Interactions), Some(&first), "four").reply(Responses);
    assert_eq!(gateway.sent().json()["store"], false);
}

#[test]
fn our_id_resolves_when_a_keep_alive_came_first_or_the_upstream_gave_none() {
    let gateway = Gateway::start("[timeouts]\nkeep_alive = 0.02");
    let script = |script: Value| gateway.sim.push(Script::from_json(script).unwrap());
    for client in STORING {
        script(json!({"delay_ms": 200}));
        let slow = gateway.ask(client, &model(client), true, json!({"input": "slow"})).reply(client);
        say(&gateway, client, &model(Messages), Some(&id(&slow)), "on").reply(client);
        assert!(gateway.sent().body.contains("You said: slow"));
    }
    let step = json!({"type": "model_output", "content": [{"type": "text", "text": "nameless"}]});
    let whole = json!({"id": "", "status": "completed", "steps": [step]}).to_string();
    let stream = [
        json!({"event_type": "interaction.created", "interaction": {"id": "", "status": "in_progress"}}),
        json!({"event_type": "step.start", "index": 0, "step": step}),
        json!({"event_type": "step.stop", "index": 0}),
        json!({"event_type": "interaction.completed", "interaction": {"id": "", "status": "completed"}}),
    ];
    for (streams, body) in [(false, whole), (true, stream.map(|event| format!("data: {event}\n\n")).concat())]
    {
        script(json!({"raw": {"status": 200, "chunks": [body]}}));
        let reply = gateway.ask(Interactions, &model(Interactions), streams, json!({"input": "x"}));
        let stored = gateway.get(&path(Interactions, &id(&reply.reply(Interactions)))).json();
        let asked = json!({"type": "user_input", "content": [{"type": "text", "text": "x"}]});
        assert_eq!(stored["steps"], json!([asked, step]));
    }
}

#[test]
fn input_items_are_paged_and_any_listed_or_output_item_can_be_referred_to() {
    let gateway = Gateway::start("");
    let first = say(&gateway, Responses, &model(Responses), None, "one").json();
    let second = say(&gateway, Responses, &model(Protocol::Chat), first["id"].as_str(), "two").json();
    let list = |query: &str| {
        gateway.get(&format!("{}/input_items?{query}", path(Responses, second["id"].as_str().unwrap())))
    };
    let (mut items, mut page) = (Vec::new(), list("limit=1&order=asc").json());
    while page["has_more"] == true {
        items.push(page["data"][0].clone());
        page = list(&format!("limit=1&order=asc&after={}", page["last_id"].as_str().unwrap())).json();
    }
    items.push(page["data"][0].clone());
    assert_eq!(items.len(), first["output"].as_array().unwrap().len() + 2);
    assert_eq!(items[0]["content"], json!([{"type": "input_text", "text": "one"}]));
    assert_eq!(list("").json()["data"], json!(items.iter().rev().collect::<Vec<_>>()));
    assert_eq!([list("after=x").status, list("order=up").status, list("limit=x").status], [400; 3]);

    let references = items.iter().chain(second["output"].as_array().unwrap());
    let mut input: Vec<_> =
        references.map(|item| json!({"type": "item_reference", "id": item["id"]})).collect();
    input.push(json!({"role": "user", "content": "three"}));
    gateway.ask(Responses, &model(Messages), false, json!({"input": input, "store": false})).reply(Responses);
    let sent = gateway.sent();
    assert_eq!(sent.json()["messages"].as_array().unwrap().len(), 5);
    assert!(sent.body.contains("You said: one") && sent.body.contains("You said: two"));
    let unknown =
        gateway.ask(Responses, &model(Responses), false, json!({"input": [input[0], {"id": "msg_x"}]}));
    assert_eq!((unknown.status, &unknown.json()["error"]["param"]), (404, &json!("input[1]")));
}

#[test]
fn notes_point_at_the_previous_field_or_at_the_clients_own_item() {
    let gateway = Gateway::start("");
    let stray = |id| json!({"type": "function_call_output", "call_id": id, "output": "x"});
    let first = gateway.ask(Responses, &model(Messages), false, json!({"input": [stray("a")]})).json();
    let input = json!([{"role": "user", "content": "and"}, stray("b")]);
    let second = json!({"input": input, "previous_response_id": first["id"]});
    let second = gateway.ask(Responses, &model(Messages), false, second);
    let record =
        gateway.get(&format!("/interlingua/requests/{}", second.header("x-interlingua-request-id"))).json();
    let notes = record["notes"].as_array().unwrap().iter().filter(|note| note["code"] == "result_as_text");
    assert_eq!(
        notes.map(|note| note["path"].clone()).collect::<Vec<_>>(),
        ["previous_response_id", "input[1]"]
    );
}

#[test]
fn two_hundred_turns_take_space_in_proportion_to_their_length() {
    for sends_history in [false, true] {
        let (gateway, query) = measured();
        let (mut history, mut last) = (Vec::new(), Value::Null);
        for turn in 0..200 {
            let message = json!({"role": "user", "content": format!("{turn} {}", "words ".repeat(100))});
            history.push(message.clone());
            let mut body = match sends_history {
                true => json!({"input": history}),
                false => json!({"input": [message], "previous_response_id": last["id"]}),
            };
            body["instructions"] = "rules ".repeat(1000).into();
            last = gateway.ask(Responses, "responses/gpt-4.1", false, body).json();
            history.extend(last["output"].as_array().unwrap().iter().cloned());
        }
        assert_eq!(gateway.sent().json()["input"].as_array().unwrap().len(), 399);
        let (stored, length) = (query(BYTES), json!(history).to_string().len() as i64);
        assert!(stored < 3 * length, "{stored} bytes for a conversation of {length}");
    }
}

#[test]
fn a_child_outlives_its_parent_and_the_last_reply_takes_the_text_along() {
    let (gateway, query) = measured();
    let next = |after: Option<&str>, text| {
        id(&say(&gateway, Responses, &model(Messages), after, text).reply(Responses))
    };
    let delete =
        |id: &str| assert_eq!(gateway.send("DELETE", &path(Responses, id), &[], b"").json()["deleted"], true);
    let root = next(None, "root");
    let (left, right) = (next(Some(&root), "left"), next(Some(&root), "right"));
    delete(&root);
    delete(&left);
    assert_eq!(query("SELECT count(*) FROM passages WHERE instr(items, 'left')"), 0);
    // This parent goes while its child is being written.
    let slow = json!({"reply": {"text": "late"}, "event_delay_ms": 40});
    gateway.sim.push(Script::from_json(slow).unwrap());
    let body =
        json!({"model": model(Messages), "input": "leaf", "previous_response_id": right, "stream": true});
    let open = gateway.open("POST", "/v1/responses", &[], body.to_string().as_bytes());
    delete(&right);
    let leaf = id(&Response::read(open).reply(Responses));
    let last = next(Some(&leaf), "last");
    let sent = gateway.sent().body;
    assert!(["You said: root", "You said: right", "late"].iter().all(|text| sent.contains(text)), "{sent}");
    delete(&leaf);
    delete(&last);
    assert_eq!(query(BYTES), 0);
}

#[test]
fn server_state_sends_only_new_turns_until_the_vendor_forgets() {
    for (client, upstream) in
        STORING.into_iter().flat_map(|client| STORING.map(|upstream| (client, upstream)))
    {
        let gateway = Gateway::start(&format!(
            "[providers.keeps]\nprotocol = '{upstream}'\nbase_url = '$SIM'\napi_key_env = 'CHAT_KEY'\nserver_state = true"
        ));
        let target = model(upstream).replace(upstream.name(), "keeps");
        let ask = |after: Option<&Reply>, input: Value| {
            let body = json!({"input": input, "tools": tools(), previous(client): after.map(id)});
            let response = gateway.ask(client, &target, false, body);
            (response.reply(client), response.notes("history_resent"), gateway.sent())
        };
        let (one, ..) = ask(None, "Go, rounds=3".into());
        let (two, resent, sent) = ask(Some(&one), results(client, &one, "a"));
        assert!(
            !resent && sent.json()[previous(upstream)].is_string(),
            "{client} to {upstream}: {}",
            sent.body
        );
        assert_eq!(sent.json()["input"].as_array().unwrap().len(), 2);
        gateway.sim.forget(None);
        let (three, resent, sent) = ask(Some(&two), results(client, &two, "b"));
        assert!(resent && sent.body.contains("rounds=3"), "{client} to {upstream}: {}", sent.body);
        let (_, resent, sent) = ask(Some(&three), results(client, &three, "c"));
        assert!(!resent && !sent.body.contains("rounds=3"));
        gateway.ask(client, &target, false, json!({"input": "private", "store": false})).reply(client);
        assert_eq!(gateway.sent().json()["store"], false);
    }
}

#[test]
fn a_compaction_is_one_item_that_any_vendor_can_read() {
    let gateway = Gateway::start("");
    let history = json!([{"role": "user", "content": "task"}, {"role": "assistant", "content": "long work"}]);
    let mut triggered = history.clone();
    triggered.as_array_mut().unwrap().push(json!({"type": "compaction_trigger"}));
    let targets = Protocol::ALL.map(model).map(|name| name.replace("gpt-6.1-sol", "local-model"));
    for (target, stream) in targets.iter().flat_map(|target| [(target, false), (target, true)]) {
        gateway.sim.push(Script::text("the \"gist\" é"));
        let response = gateway.ask(Responses, target, stream, json!({"input": triggered, "tools": tools()}));
        assert!(response.notes("compaction_emulated"), "{target}: {response:?}");
        let items: Vec<_> = match stream {
            true => events(&response)
                .filter(|one| one["type"] == "response.output_item.done")
                .map(|one| one["item"].clone())
                .collect(),
            false => response.json()["output"].as_array().unwrap().clone(),
        };
        assert_eq!(items.iter().map(|item| &item["type"]).collect::<Vec<_>>(), ["compaction"]);
        let input = json!([items[0], {"role": "user", "content": "go on"}]);
        let by_id = json!({"input": "go on", "previous_response_id": id(&response.reply(Responses))});
        for (upstream, body) in
            Protocol::ALL.into_iter().flat_map(|one| [(one, json!({"input": input})), (one, by_id.clone())])
        {
            gateway.ask(Responses, &model(upstream), false, body).reply(Responses);
            let sent = gateway.sent().body;
            assert!(sent.contains(r#"the \"gist\" é"#) && !sent.contains("long work"), "{upstream}: {sent}");
        }
    }
    for target in Protocol::ALL.map(model) {
        let body = json!({"model": target, "input": history}).to_string();
        let compacted = gateway.send("POST", "/v1/responses/compact", &[], body.as_bytes()).json();
        assert_eq!(compacted["object"], "response.compaction", "{compacted}");
        let types: Vec<_> =
            compacted["output"].as_array().unwrap().iter().map(|item| &item["type"]).collect();
        assert_eq!(types, ["message", "compaction"]);
        gateway.ask(Responses, &target, false, json!({"input": compacted["output"]})).reply(Responses);
    }
    let cut = json!({"reply": {"text": "half", "ending": "length"}, "times": 0});
    gateway.sim.push(Script::from_json(cut).unwrap());
    assert_eq!(gateway.ask(Responses, &model(Messages), false, json!({"input": triggered})).status, 502);
}

#[test]
fn an_answer_that_the_vendor_cut_into_hops_is_carried_on_there_and_stored_whole() {
    let gateway = keys::start("keys.a.key_env = 'A'");
    let ask = |target: &str, body| gateway.ask_as(A, Interactions, target, false, body);
    let hop = json!({"reply": {"text": "first hop", "ending": "continuation"}});
    gateway.sim.push(Script::from_json(hop).unwrap());
    let cut = ask("interactions/gemini-4-neon", json!({"input": "long"})).json();
    assert_eq!(cut["status"], "requires_continuation");
    gateway.sim.push(Script::text("second hop"));
    let rest = ask(
        "interactions/gemini-4-neon",
        json!({"previous_interaction_id": cut["id"], "continuation_token": cut["continuation_token"]}),
    )
    .reply(Interactions);
    assert_eq!(gateway.sent().json()["previous_interaction_id"], cut["id"]);
    ask(&model(Messages), json!({"input": "on", "previous_interaction_id": id(&rest)})).reply(Interactions);
    let sent = gateway.sent().body;
    assert!(["long", "first hop", "second hop"].iter().all(|text| sent.contains(text)), "{sent}");
}

#[test]
fn p40_another_keys_ids_are_as_unknown_as_deleted_ones() {
    let gateway = keys::start("keys.a.key_env = 'A'\nkeys.b.key_env = 'B'");
    for (client, upstream) in [(Responses, Responses), (Responses, Messages), (Interactions, Messages)] {
        let target = model(upstream);
        let first = gateway.ask_as(A, client, &target, false, json!({"input": "mine"})).json();
        let path = path(client, first["id"].as_str().unwrap());
        let tries = |key| {
            let ask = |stream, body| gateway.ask_as(key, client, &target, stream, body);
            let send = |method, path: &str| gateway.send(method, path, &[("x-api-key", key)], b"");
            let next = json!({"input": "x", previous(client): first["id"]});
            let mut tries = vec![ask(false, next.clone()), ask(true, next), send("GET", &path)];
            if client == Responses {
                tries.push(ask(false, json!({"input": [{"id": first["output"][0]["id"]}]})));
                tries.push(send("GET", &format!("{path}/input_items")));
            }
            tries.push(send("DELETE", &path));
            tries.into_iter().map(|response| (response.status, response.text)).collect::<Vec<_>>()
        };
        let foreign = tries(B);
        assert_eq!(gateway.send("DELETE", &path, &[("x-api-key", A)], b"").status, 200);
        assert_eq!(foreign, tries(A));
        assert!(foreign.iter().all(|(_, text)| text.contains("not found")), "{foreign:?}");
    }
}

#[test]
fn a_key_with_a_budget_sends_the_history_that_it_reserves_for() {
    let gateway = keys::start(
        "keys.a = { key_env = 'A', budget = { usd = 50, per = 'month' } }\n\
         [providers.keeps]\nprotocol = 'responses'\nbase_url = '$SIM'\napi_key_env = 'CHAT_KEY'\nserver_state = true",
    );
    let ask = |body| gateway.ask_as(A, Responses, "keeps/gpt-6.1-sol", false, body).reply(Responses);
    let first = ask(json!({"input": "earlier"}));
    ask(json!({"input": "later", "previous_response_id": id(&first)}));
    assert!(gateway.sent().body.contains("earlier"));
}
