//! Starting up, the configuration, and `translate`.

use std::io::Write;
use std::process::{Output, Stdio};

use interlingua_core::Protocol::{self, Chat, Messages};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Gateway, Response, addressed, agent, command, launch, prompt};

fn run(arguments: &str, config: Option<&str>, input: &str) -> (bool, String, String) {
    let home = TempDir::new().unwrap();
    config
        .into_iter()
        .for_each(|config| std::fs::write(home.path().join("interlingua.toml"), config).unwrap());
    let mut command = command(home.path());
    command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let Output { status, stdout, stderr } = process.wait_with_output().unwrap();
    (status.success(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn the_demo_needs_no_keys_and_says_that_it_is_simulated() {
    let (home, log) = (TempDir::new().unwrap(), Default::default());
    let (mut process, url) =
        launch(command(home.path()).args(["serve", "--demo", "--listen", "127.0.0.1:0"]), &log);
    let models = ["gpt-6.1-sol", "claude-sonnet-5-5", "gemini-3.8-flash"];
    let answers = Protocol::ALL.map(|client| {
        models.map(|model| {
            let (path, body) = addressed(client, model, false, prompt(client, "Hello"));
            (client, agent().post(format!("{url}{path}")).send(body).map(Response::read))
        })
    });
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0, "the demo left a file");
    for (client, response) in answers.into_iter().flatten() {
        assert!(response.unwrap().answer(client).contains("simulated"));
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 0, "the demo keeps nothing");
}

#[test]
fn models_are_routes_wildcards_provider_paths_or_registry_ids() {
    let gateway = Gateway::start_with_env(
        "[providers.anthropic]\nbase_url = '$SIM/v1/'\n\
         [models.sage-2]\nlike = 'claude-sonnet-5-5'\n\
         [routes.smart]\ntargets = ['chat/gpt-4.1']\n\
         [routes.'gemini-*']\ntargets = ['messages/claude-haiku-5-5']",
        &[("ANTHROPIC_API_KEY", "usual-variable\n")],
    );
    let cases = [
        ("smart", "chat/gpt-4.1"),
        ("gemini-3.8-flash", "messages/claude-haiku-5-5"),
        ("chat/org/newer-than-this-release", "chat/org/newer-than-this-release"),
        ("sage-2", "anthropic/sage-2"),
        ("claude-opus-5-6", "anthropic/claude-opus-5-6"),
    ];
    for (name, target) in cases {
        let response = gateway.ask(Chat, name, false, prompt(Chat, "Hello"));
        assert_eq!(
            (response.status, response.header("x-interlingua-target")),
            (200, target),
            "{}",
            response.text
        );
    }
    assert_eq!((&*gateway.sent().path, &*gateway.sent().account), ("/v1/messages", "usual-variable"));
}

#[test]
fn configuration_errors_show_the_line_and_the_cure() {
    let cases = [
        ("lisen = 'x'", "line 2", "listen"),
        ("listen = '4545'", "line 2", "127.0.0.1:4545"),
        ("[providers.a]\nprotocol = 'openai'\nbase_url = 'http://localhost'", "line 3", "generate-content"),
        ("[providers.a]\nprotocol = 'chat'", "line 2", "base_url"),
        ("[providers.a]\nprotocol = 'chat'\nbase_url = 'localhost:1'", "line 4", "http://"),
        ("[providers.openai]\napi_key_env = 'sk-pasted-secret'", "line 3", "environment variable"),
        ("[providers.openai]\napi_key = 'sk-pasted-secret'", "line 3", "api_key_env"),
        ("[routes.a]\ntargets = [\n'nobody/x']", "line 4", "provider/model"),
        ("[models.a]\nlike = 'nothing'", "line 3", "interlingua models"),
        ("[timeouts]\nidle = '5m'", "line 3", "seconds"),
    ];
    for (config, line, cure) in cases {
        let (started, _, message) = run("serve", Some(&format!("# A comment\n{config}")), "");
        assert!(!started && message.contains(line) && message.contains(cure), "{config}: {message}");
        assert!(!message.contains("pasted-secret"));
    }
}

#[test]
fn translate_writes_the_result_and_its_notes_apart() {
    let request = json!({"model": "gpt-4.1", "seed": 7, "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]});
    let arguments = "translate --from chat --to messages --model claude-sonnet-5-5";
    let (succeeded, body, notes) = run(arguments, None, &request.to_string());
    let body: Value = serde_json::from_str(&body).unwrap();
    assert!(succeeded && notes.contains("dropped sampling_dropped at seed"), "{notes}");
    assert_eq!(
        (&body["model"], &body["system"][0]["text"]),
        (&json!("claude-sonnet-5-5"), &json!("Be brief."))
    );

    let (succeeded, body, notes) = run(&format!("{arguments} --strict"), None, &request.to_string());
    assert!(!succeeded && body.is_empty() && notes.contains("because of seed"), "{notes}");
}

#[test]
fn translate_takes_replies_and_streams_and_fails_on_a_cut_one() {
    let reply = json!({"id": "1", "choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "length"}]});
    let (succeeded, body, _) =
        run("translate --from chat --to messages --kind reply", None, &reply.to_string());
    let body: Value = serde_json::from_str(&body).unwrap();
    assert!(succeeded && body["content"][0]["text"] == "Hi" && body["stop_reason"] == "max_tokens");

    let start = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\r\n\r\n";
    let whole = format!("{start}data: {}", json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}));
    let (succeeded, body, _) = run("translate --from chat --to messages --kind stream", None, &whole);
    assert!(succeeded && body.ends_with(Messages.codec().wire().sentinel));
    let (succeeded, body, message) = run("translate --from chat --to messages --kind stream", None, start);
    assert!(!succeeded && body.contains("event: error") && message.contains("ended before"));
}

#[test]
fn a_pasted_space_or_quote_in_the_configuration_is_named() {
    for (config, named) in [("loss =\u{a0}'strict'", "U+00A0"), ("loss = “strict”", "U+201C")] {
        let (succeeded, _, error) = run("models", Some(config), "");
        assert!(!succeeded && error.contains("line 1") && error.contains(named), "{error}");
    }
}
