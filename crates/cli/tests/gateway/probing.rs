//! `probe`, against the simulator as it is and with planted defects.

use std::process::Output;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::pricing::Decimal;
use interlingua_sim::{Defect, ErrorClass, Raw, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, model, prompt};

struct Run {
    code: i32,
    report: Value,
}

fn output(gateway: &Gateway, arguments: &str) -> Output {
    gateway.command().args(arguments.split(' ')).output().unwrap()
}

fn probe(gateway: &Gateway, arguments: &str) -> Run {
    let Output { status, stdout, stderr } = output(gateway, &format!("probe --json {arguments}"));
    let report =
        serde_json::from_slice(&stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&stderr)));
    Run { code: status.code().unwrap(), report }
}

impl Run {
    fn results(&self, target: usize) -> &[Value] {
        self.report["targets"][target]["results"].as_array().unwrap()
    }

    fn result(&self, test: &str) -> &Value {
        self.results(0).iter().find(|result| result["test"] == test).unwrap()
    }

    fn verdicts(&self, target: usize) -> String {
        self.results(target)
            .iter()
            .map(|result| result["verdict"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    fn expect(&self, code: i32, test: &str, verdict: &str, words: &str) {
        let result = self.result(test);
        let is_said = result["detail"].as_str().unwrap().contains(words);
        assert!(
            self.code == code && result["verdict"] == verdict && is_said,
            "exit {}: {:#}",
            self.code,
            self.report
        );
    }
}

fn with_script(script: Script, upstream: Protocol, arguments: &str) -> Run {
    let gateway = Gateway::start("");
    gateway.sim.push(script.times(0));
    probe(&gateway, &format!("{} {arguments}", model(upstream)))
}

#[test]
fn the_strict_simulator_passes_on_every_protocol_and_the_ledger_has_the_cost() {
    let gateway = Gateway::start("");
    let run = probe(&gateway, &format!("{} --junit report.xml", Protocol::ALL.map(model).join(" ")));
    for (index, upstream) in Protocol::ALL.into_iter().enumerate() {
        // The model on Chat Completions does not reason.
        let effort = if upstream == Chat { "rejected" } else { "works" };
        let expected = format!("{}{}{effort}", "pass ".repeat(6), "works ".repeat(5));
        assert_eq!(run.verdicts(index), expected, "{:#}", run.report["targets"][index]);
    }
    assert_eq!(run.code, 0);
    assert_eq!(run.results(1)[11]["efforts"], json!(["low", "medium", "high", "xhigh", "max"]));
    let usage: Vec<Value> = serde_json::from_slice(&output(&gateway, "usage --json").stdout).unwrap();
    let usd = |amount: &Value| amount.as_str().unwrap().parse::<Decimal>().unwrap();
    assert_eq!(
        usage.iter().map(|group| usd(&group["known_cost"])).sum::<Decimal>(),
        usd(&run.report["cost"])
    );
    let junit = std::fs::read_to_string(gateway.home.path().join("report.xml")).unwrap();
    assert_eq!(["<testcase ", "<failure ", "<skipped "].map(|tag| junit.matches(tag).count()), [60, 0, 1]);
}

#[test]
fn a_dropped_signature_is_a_fault() {
    for upstream in [Responses, Messages, GenerateContent, Interactions] {
        let run = with_script(Script::defect(Defect::DroppedSignature), upstream, "--only tool-loop");
        run.expect(1, "tool-loop", "fault", "signature");
    }
}

#[test]
fn an_ignored_schema_fails_where_it_is_counted_on() {
    for upstream in Protocol::ALL {
        let run = with_script(
            Script::defect(Defect::IgnoredSchema),
            upstream,
            "--only json,strict-tools,output-schema",
        );
        run.expect(1, "json", "fault", "does not fit");
        run.expect(1, "output-schema", "ignored", "unlisted");
        run.expect(1, "strict-tools", "ignored", "unlisted");
        assert_eq!(run.result("strict-tools")["fails"], true);
    }
}

#[test]
fn mixed_fragments_are_a_fault_and_a_models_broken_arguments_are_not() {
    for upstream in [Chat, Responses] {
        let run = with_script(Script::defect(Defect::MixedFragments), upstream, "--only tool-call,tool-loop");
        run.expect(1, "tool-call", "pass", "");
        run.expect(1, "tool-loop", "fault", "fragments are mixed");
    }
    let broken = Script::calls([interlingua_sim::Call::new("temperature", json!("{\"city\": Lisbon}"))]);
    with_script(broken, Chat, "--only tool-loop").expect(3, "tool-loop", "wrong", "arguments");
}

#[test]
fn a_missing_end_event_is_a_fault() {
    for upstream in Protocol::ALL {
        let run = with_script(Script::defect(Defect::MissingEnd), upstream, "--only plain,stream");
        run.expect(1, "plain", "pass", "");
        run.expect(1, "stream", "fault", "end");
    }
}

#[test]
fn a_wrong_answer_has_its_own_exit_code_and_stays_text() {
    let gateway = Gateway::start("");
    gateway.sim.push(Script::text("<b>\"No\"\u{1b}[2J & no</b>").times(0));
    let run = probe(&gateway, "chat/gpt-4.1 --only plain,tool-call --junit report.xml");
    run.expect(3, "plain", "wrong", "lacks `juniper`");
    run.expect(3, "tool-call", "wrong", "called no tool");
    let junit = std::fs::read_to_string(gateway.home.path().join("report.xml")).unwrap();
    assert!(junit.contains("&lt;b&gt;&quot;No&quot; [2J &amp; no&lt;/b&gt;"), "{junit}");
}

#[test]
fn an_image_is_ignored_rejected_or_works() {
    let images = |script: Script, more: &str| with_script(script, Chat, &format!("--only images{more}"));
    let reply = |reply: Value| Script::from_json(json!({"reply": reply})).unwrap();
    images(Script::text("Orange."), "").expect(0, "images", "works", "read it");
    images(reply(json!({"text": "Blue.", "usage": {"input": 20, "output": 2}})), "")
        .expect(1, "images", "ignored", "");
    let refusal = |class| Script::error(class).contains("image_url");
    images(refusal(ErrorClass::InvalidRequest), "").expect(0, "images", "rejected", "");
    images(refusal(ErrorClass::Server), "").expect(0, "images", "rejected", "");
    images(refusal(ErrorClass::InvalidRequest), " --require images").expect(1, "images", "rejected", "");
    images(Script::error(ErrorClass::Server), "").expect(1, "images", "error", "");
}

#[test]
fn the_cap_is_never_passed() {
    let gateway = Gateway::start("");
    probe(&gateway, "messages/claude-opus-5-6 --max-usd 0.01").expect(1, "plain", "capped", "--max-usd");
    assert!(gateway.sim.records(None).is_empty());
    let run = probe(&gateway, "messages/claude-opus-5-6 --max-usd 0.2");
    run.expect(1, "plain", "pass", "");
    run.expect(1, "caching", "capped", "");
    assert!(run.report["cost"].as_str().unwrap().parse::<Decimal>().unwrap() < Decimal::new(2, 1));
}

#[test]
fn a_base_url_needs_no_configuration_and_gets_only_the_key_that_is_named() {
    let gateway = Gateway::start_with_env("", &[("OPENAI_API_KEY", "not-for-this-server")]);
    let target = format!("{}/v1 --model home-made", gateway.sim.url());
    let run = probe(&gateway, &format!("{target} --preset openai"));
    run.expect(1, "plain", "error", "");
    assert_eq!((gateway.sim.records(None).len(), &*gateway.sent().account), (1, ""));
    let run = probe(&gateway, &format!("{target} --key-env CHAT_KEY"));
    assert!(run.verdicts(0).starts_with("pass pass pass pass pass skipped"), "{:#}", run.report);
    assert_eq!((run.code, &run.report["cost"]), (0, &Value::Null));
}

#[test]
fn saved_findings_steer_routing_for_that_server_alone() {
    let routes = "[providers.other]\nprotocol = 'chat'\nbase_url = '$SIM/v1'\napi_key_env = 'RESPONSES_KEY'\n\
                  [routes.both]\ntargets = ['chat/gpt-4.1', 'other/gpt-4.1']";
    let mut gateway = Gateway::start(routes);
    gateway.sim.push(Script::error(ErrorClass::InvalidRequest).contains("image_url"));
    gateway.sim.push(Script::defect(Defect::IgnoredSchema).contains("purple"));
    probe(&gateway, "chat/gpt-4.1 --save").expect(1, "strict-tools", "ignored", "");
    gateway.restart();
    let image = json!([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]);
    let target = |gateway: &Gateway, body: Value| {
        gateway.ask(Chat, "both", false, body).header("x-interlingua-target").to_owned()
    };
    let with_image = json!({"messages": [{"role": "user", "content": image}]});
    assert_eq!(target(&gateway, with_image.clone()), "other/gpt-4.1");
    assert_eq!(target(&gateway, prompt(Chat, "Hello")), "chat/gpt-4.1");
    let mut strict = prompt(Chat, "Hello");
    let schema = json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    strict["tools"] =
        json!([{"type": "function", "function": {"name": "f", "strict": true, "parameters": schema}}]);
    assert!(gateway.ask(Chat, "chat/gpt-4.1", false, strict).notes("strict_emulated"));

    // A run that reaches nothing keeps what is known, and a whole one replaces it.
    gateway.sim.push(Script::raw(Raw::new(503, "")));
    assert_eq!(probe(&gateway, "chat/gpt-4.1 --save").code, 1);
    let facts = String::from_utf8(output(&gateway, "models chat/gpt-4.1 --json").stdout).unwrap();
    let finding = &serde_json::from_str::<Value>(&facts).unwrap()["targets"][0]["finding"];
    assert!(finding["images"] == "rejected" && finding["date"].is_string(), "{finding}");
    probe(&gateway, "chat/gpt-4.1 --save").expect(0, "images", "works", "");
    gateway.restart();
    assert_eq!(target(&gateway, with_image), "chat/gpt-4.1");
}
