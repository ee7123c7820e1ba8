//! Who gets in, and what a key may name.

use std::io::{Read, Write};
use std::net::TcpStream;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Messages, Responses};
use interlingua_sim::{Raw, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, addressed, eventually, launch, model, prompt};

pub const A: &str = "secret-of-team-a";
pub const B: &str = "secret-of-team-b";

/// A gateway in whose environment `A` and `B` hold the two secrets.
pub fn start(config: &str) -> Gateway {
    Gateway::start_with_env(config, &[("A", A), ("B", B)])
}

impl Gateway {
    pub fn ask_as(&self, key: &str, client: Protocol, model: &str, stream: bool, body: Value) -> Response {
        self.ask_with(client, model, stream, body, &[("x-api-key", key)])
    }

    pub fn greet(&self, key: &str) -> Response {
        self.ask_as(key, Chat, &model(Chat), false, prompt(Chat, "Hello"))
    }

    /// Runs a command with `--json`, and gives its output or its error.
    pub fn run(&self, words: &str) -> Result<Value, String> {
        let output = self.command().args(words.split(' ')).arg("--json").output().unwrap();
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    fn create(&self, words: &str) -> String {
        self.run(&format!("keys create {words}")).unwrap()["key"].as_str().unwrap().into()
    }

    /// Changes the file, and waits until the gateway has taken it.
    pub fn reconfigure(&self, config: &str) {
        let reloads = || self.log().matches("reloaded interlingua.toml").count();
        let before = reloads();
        self.configure(config);
        eventually("the file is reloaded", || (reloads() > before).then_some(()));
    }

    fn shows(&self, key: &str, reply: &Response) -> bool {
        let path = format!("/interlingua/requests/{}", reply.header("x-interlingua-request-id"));
        self.send("GET", &path, &[("x-api-key", key)], b"").status == 200
    }
}

#[test]
fn a_key_is_taken_in_any_vendors_place_and_never_sent_on() {
    let gateway = start("keys.a.key_env = 'A'");
    let bearer = format!("Bearer {A}");
    for client in Protocol::ALL {
        let ask =
            |headers: &[_]| gateway.ask_with(client, &model(client), false, prompt(client, "Hi"), headers);
        for header in [("authorization", &*bearer), ("x-api-key", A), ("x-goog-api-key", A)] {
            assert!(ask(&[header]).answer(client).contains("Hi"));
        }
        assert_eq!(ask(&[("authorization", "Bearer other"), ("x-api-key", A)]).status, 200);
        for refused in [ask(&[]), ask(&[("x-api-key", B)])] {
            assert_eq!(refused.status, 401);
            assert!(refused.outcome(client).unwrap_err().message.contains("gateway"));
        }
    }
    let (path, body) = addressed(GenerateContent, &model(Chat), false, prompt(GenerateContent, "Hi"));
    assert_eq!(gateway.send("POST", &format!("{path}?key={A}"), &[], body.as_bytes()).status, 200);
    assert_eq!(gateway.sim.totals(None).attempts, 21);
    assert!(!format!("{:?}{}", gateway.sim.records(None), gateway.log()).contains(A));
}

#[test]
fn p48_only_the_probes_answer_without_a_key_and_no_body_is_waited_for() {
    let gateway = start("keys.a.key_env = 'A'");
    for path in
        ["/v1/models", "/v1beta/models/gpt-4.1", "/interlingua/requests/req_1", "/v1/responses/r", "/x"]
    {
        assert_eq!(gateway.get(path).status, 401, "{path}");
    }
    assert_eq!([gateway.get("/health").status, gateway.get("/ready").status], [200, 200]);
    let mut socket = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    socket.write_all(b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: 1000000\r\n\r\n").unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 401");
}

#[test]
fn with_a_key_any_address_and_forwarded_requests_are_served() {
    let gateway = start("keys.a.key_env = 'A'");
    let (mut public, url) =
        launch(gateway.command().args(["serve", "--listen", "0.0.0.0:0"]), &Default::default());
    public.kill().unwrap();
    public.wait().unwrap();
    assert!(url.starts_with("http://0.0.0.0:"));
    let headers = [("x-api-key", A), ("x-forwarded-for", "192.0.2.1"), ("host", "llm.example")];
    assert_eq!(gateway.ask_with(Chat, &model(Chat), false, prompt(Chat, "Hi"), &headers).status, 200);
}

#[test]
fn p48_a_created_key_is_hashed_and_revoked_at_once_and_the_gateway_stays_closed() {
    let mut gateway = Gateway::start("store = 'sqlite:store.db'");
    assert_eq!(gateway.greet("anything").status, 200);
    let secret = gateway.create("ci --models chat/* --budget 2.50 --per day");
    assert_eq!(gateway.greet("anything").status, 401);
    let first = gateway.greet(&secret);
    assert!(first.status == 200 && gateway.shows(&secret, &first), "{first:?}");
    assert!(gateway.run("keys create ci").unwrap_err().contains("already"));
    let listed = gateway.run("keys list").unwrap();
    assert_eq!(listed[0]["budget"], json!({"usd": "2.50", "per": "day"}));
    let files =
        ["store.db", "store.db-wal"].map(|name| std::fs::read(gateway.home.path().join(name)).unwrap());
    assert!(!format!("{listed}{}", String::from_utf8_lossy(&files.concat())).contains(&secret[4..]));

    assert_eq!(gateway.greet(&secret).status, 200);
    gateway.run("keys revoke ci").unwrap();
    assert_eq!(gateway.greet(&secret).status, 401);
    gateway.restart();
    assert_eq!([gateway.greet(&secret).status, gateway.greet("anything").status], [401, 401]);

    assert!(!gateway.shows(&gateway.create("ci"), &first));
    assert!(gateway.shows(&gateway.create("boss --admin"), &first));
}

#[test]
fn p48_a_rotated_key_stops_at_reload_and_a_removed_one_leaves_nothing_to_inherit() {
    let mut gateway = start("keys.a.key_env = 'A'");
    let first = gateway.greet(A);
    gateway.reconfigure("keys.a.key_env = 'B'");
    assert_eq!([gateway.greet(A).status, gateway.greet(B).status], [401, 200]);
    assert!(gateway.shows(B, &first));
    assert!(gateway.run("keys revoke a").unwrap_err().contains("[keys.a]"));

    gateway.reconfigure("");
    assert_eq!(gateway.greet(B).status, 401);
    gateway.restart();
    assert_eq!(gateway.greet(B).status, 401);
    gateway.reconfigure("keys.a.key_env = 'A'");
    assert!(gateway.greet(A).status == 200 && !gateway.shows(A, &first));
}

#[test]
fn a_bad_key_table_names_its_line_and_no_secret() {
    let gateway = start("");
    for (table, words) in [
        ("key_env = 'sk-pasted-secret'", "environment variable that is set"),
        ("key_env = 'A'\nbudget = { usd = -1, per = 'day' }", "US dollars"),
        ("key_env = 'A'\nbudget = { usd = 1, per = 'week' }", "`month`"),
        ("key_env = 'A'\nrequests_per_minute = 0", "nonzero"),
        ("key_env = 'A'\n[keys.b]\nkey_env = 'A'", "same secret"),
    ] {
        gateway.configure(&format!("[keys.a]\n{table}"));
        let error = String::from_utf8(gateway.command().arg("serve").output().unwrap().stderr).unwrap();
        assert!(error.contains(words) && error.contains("line") && !error.contains("pasted"), "{error}");
    }
}

#[test]
fn allowed_models_hold_under_any_spelling() {
    let gateway = start(
        "routes.smart.targets = ['chat/gpt-4.1']\nkeys.a = { key_env = 'A', models = ['smart', '*-mini'] }",
    );
    assert_eq!(gateway.ask_as(A, Chat, "smart", false, prompt(Chat, "Hi")).status, 200);
    for name in ["gpt-4.1", "chat/gpt-4.1", "Smart", "chat/smart", "models/smart", "chat/dear-mini"] {
        for client in [Chat, GenerateContent] {
            assert_eq!(gateway.ask_as(A, client, name, false, prompt(client, "Hi")).status, 403, "{name}");
        }
    }
    let mut body = prompt(Chat, "Hi");
    body["models"] = json!(["gpt-6.1-sol"]);
    assert_eq!(gateway.ask_as(A, Chat, "smart", false, body).status, 403);
    assert_eq!(gateway.sim.totals(None).attempts, 1);

    let listed = gateway.send("GET", "/v1/models", &[("x-api-key", A)], b"").json();
    let names: Vec<_> =
        listed["data"].as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect();
    assert!(names.contains(&"smart") && names.iter().all(|name| *name == "smart" || name.ends_with("-mini")));
}

#[test]
fn rates_answer_429_with_the_wait_and_outlast_a_reload() {
    let config = "keys.a = { key_env = 'A', requests_per_minute = 1 }\nkeys.b = { key_env = 'B', tokens_per_minute = 1000 }";
    let gateway = start(config);
    assert_eq!(gateway.greet(A).status, 200);
    gateway.reconfigure(&format!("{config}\n# changed"));
    for client in Protocol::ALL {
        let refused = gateway.ask_as(A, client, &model(Chat), true, prompt(client, "Hi"));
        assert_eq!((refused.status, refused.header("x-should-retry")), (429, "true"));
        assert!((1..=60).contains(&refused.header("retry-after").parse::<u64>().unwrap()));
        assert!(refused.outcome(client).unwrap_err().message.contains("1 requests a minute"));
    }
    gateway.sim.push(Script::from_json(json!({"reply": {"usage": {"input": 10, "output": 5000}}})).unwrap());
    assert_eq!(gateway.greet(B).status, 200);
    assert!(gateway.greet(B).header("retry-after").parse::<u64>().unwrap() > 180);
}

#[test]
fn counts_and_stored_conversations_keep_to_the_key() {
    let gateway = start("keys.a.key_env = 'A'\nkeys.b = { key_env = 'B', models = ['responses/*'] }");
    let first = gateway.ask_as(A, Responses, &model(Responses), false, prompt(Responses, "Hi")).json();
    let (id, path) = (&first["id"], format!("/v1/responses/{}", first["id"].as_str().unwrap()));
    let statuses = |key| {
        let next = json!({"input": "More", "previous_response_id": id});
        let read = gateway.send("GET", &path, &[("x-api-key", key)], b"");
        [read.status, gateway.ask_as(key, Responses, &model(Responses), false, next).status]
    };
    assert_eq!([statuses(A), statuses(B)], [[200, 200], [404, 400]]);
    let post =
        |path, body: Value| gateway.send("POST", path, &[("x-api-key", B)], body.to_string().as_bytes());
    for path in ["/v1/responses/input_tokens", "/v1/responses/compact"] {
        assert_eq!(post(path, json!({"model": model(Chat), "input": "Hi"})).status, 403);
        let file = json!([{"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]}]);
        assert!(post(path, json!({"model": model(Responses), "input": file})).notes("held_id_not_allowed"));
    }
}

#[test]
fn a_vendors_ids_are_blocked_unless_allowed() {
    let gateway = start("keys.a.key_env = 'A'\nkeys.b = { key_env = 'B', held_ids = ['*ours*'] }");
    let file = json!({"type": "document", "source": {"type": "file", "file_id": "ID"}});
    let upload = json!({"type": "container_upload", "file_id": "ID"});
    let in_turn = |part| json!({"messages": [{"role": "user", "content": [part]}]});
    for (client, members) in [
        (Chat, in_turn(json!({"type": "file", "file": {"file_id": "ID"}}))),
        (Messages, in_turn(file)),
        (Messages, in_turn(upload)),
        (Messages, json!({"container": {"id": "ID"}})),
        (Responses, json!({"conversation": "ID"})),
        (Responses, json!({"tools": [{"type": "file_search", "vector_store_ids": ["vs_ours", "ID"]}]})),
        (Responses, json!({"tools": [{"type": "code_interpreter", "container": "ID"}]})),
        (
            Responses,
            json!({"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["ID"]}}]}),
        ),
        (GenerateContent, json!({"cached_content": "cachedContents/ID"})),
        (GenerateContent, json!({"tools": [{"file_search": {"file_search_store_names": ["ID"]}}]})),
        (
            GenerateContent,
            json!({"contents": [{"parts": [{"fileData": {"fileUri": "files/ID", "mimeType": "image/png"}}]}]}),
        ),
    ] {
        let is_blocked = |key, id| {
            let mut body = prompt(client, "Hi");
            let members: Value = members.to_string().replace("ID", id).parse().unwrap();
            body.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
            let before = gateway.sim.records(None).len();
            let reply = gateway.ask_as(key, client, &model(client), false, body);
            assert_eq!(
                gateway.sim.records(None).len() == before,
                reply.notes("held_id_not_allowed"),
                "{reply:?}"
            );
            reply.notes("held_id_not_allowed")
        };
        let found = [is_blocked(A, "ours"), is_blocked(B, "theirs"), is_blocked(B, "ours")];
        assert_eq!(found, [true, true, false], "{members}");
    }
}

#[test]
fn an_id_in_a_reply_is_issued_to_that_key_but_not_one_that_the_model_wrote() {
    let gateway = start("keys.a.key_env = 'A'\nkeys.b.key_env = 'B'");
    let message = |id, content| {
        json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": content,
               "container": {"id": id}, "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}})
    };
    let call =
        json!([{"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"container_id": "written"}}]);
    let events = [
        json!({"type": "message_start", "message": message(Value::Null, json!([]))}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn", "container": {"id": "streamed"}}}),
        json!({"type": "message_stop"}),
    ];
    let events = events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    for (stream, body) in [(false, message(json!("whole"), call).to_string()), (true, events.concat())] {
        gateway.sim.push(Script::raw(Raw::new(200, body)));
        gateway.ask_as(A, Messages, &model(Messages), stream, prompt(Messages, "Hi")).reply(Messages);
    }
    for (key, id, is_blocked) in
        [(A, "whole", false), (A, "streamed", false), (A, "written", true), (B, "whole", true)]
    {
        let mut body = prompt(Messages, "Hi");
        body["container"] = id.into();
        let reply = gateway.ask_as(key, Messages, &model(Messages), false, body);
        assert_eq!(reply.notes("held_id_not_allowed"), is_blocked, "{id}");
    }
}

#[test]
fn the_records_of_a_vendors_tools_can_be_sent_back() {
    let gateway = start("keys.a.key_env = 'A'\nkeys.b.key_env = 'B'");
    let output = json!([
        {"type": "file_search_call", "id": "fs_1", "status": "completed", "queries": ["q"], "results": [{"file_id": "file-1"}]},
        {"type": "code_interpreter_call", "id": "ci_1", "status": "completed", "code": "1", "container_id": "cntr_1"},
    ]);
    let reply = json!({"id": "resp_1", "object": "response", "status": "completed", "output": output});
    gateway.sim.push(Script::raw(Raw::new(200, reply.to_string())));
    let ask = |key, body| gateway.ask_as(key, Responses, &model(Responses), false, body);
    ask(A, prompt(Responses, "Hi")).reply(Responses);
    for item in output.as_array().unwrap() {
        let is_blocked = |key| {
            ask(key, json!({"input": [item, {"role": "user", "content": "More"}]}))
                .notes("held_id_not_allowed")
        };
        assert_eq!([is_blocked(A), is_blocked(B)], [false, true], "{item}");
    }
}

#[test]
fn a_model_that_the_key_may_not_use_is_found_in_a_repeated_member() {
    let gateway = start("keys.a = { key_env = 'A', models = ['chat/*'] }");
    let body = r#"{"model":"chat/gpt-4.1","messages":[],"models":[],"models":["other"]}"#;
    assert_eq!(
        gateway.send("POST", "/v1/chat/completions", &[("x-api-key", A)], body.as_bytes()).status,
        403
    );
}
