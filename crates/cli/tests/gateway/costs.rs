//! The ledger as the gateway writes it, and the commands that read it and its prices.

use std::io::Read;
use std::process::Output;

use interlingua::pricing::Decimal;
use interlingua_core::Protocol::{self, Chat, Messages};
use interlingua_sim::{After, Call, Ending, ErrorClass, Fault, Raw, Reply, Script, Usage};
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, addressed, eventually, model, pairs, prompt};

const QUICK_RETRIES: &str = "retries = { attempts = 3, backoff = 0.001 }";

fn using(input: u64, output: u64) -> Script {
    Script::reply(Reply { usage: Some(Usage { input, output, ..Usage::default() }), ..Reply::default() })
}

fn hello(gateway: &Gateway, model: &str, stream: bool) -> Response {
    gateway.ask(Chat, model, stream, prompt(Chat, "Hello"))
}

fn record(gateway: &Gateway, response: &Response) -> Value {
    gateway.get(&format!("/interlingua/requests/{}", response.header("x-interlingua-request-id"))).json()
}

fn of_attempts(record: &Value, name: &str) -> Value {
    record["attempts"].as_array().unwrap().iter().map(|attempt| attempt[name].clone()).collect()
}

fn run(gateway: &Gateway, arguments: &[&str]) -> Output {
    gateway.command().args(arguments).output().unwrap()
}

fn printed(gateway: &Gateway, arguments: &[&str]) -> String {
    let output = run(gateway, arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The report's one line, for all requests.
fn totals(gateway: &Gateway) -> Value {
    serde_json::from_str::<Value>(&printed(gateway, &["usage", "--json", "--by", "key"])).unwrap()[0].take()
}

#[test]
fn p41_every_pair_bills_each_token_once_streamed_or_not() {
    let gateway = Gateway::start("");
    let usage = Usage { input: 200, cache_read: 800, output: 20, reasoning: 300, ..Usage::default() };
    gateway.sim.push(Script::reply(Reply { usage: Some(usage), ..Reply::default() }).times(0));
    for ((client, upstream), stream) in pairs().flat_map(|pair| [(pair, false), (pair, true)]) {
        let cost = match upstream {
            Chat => "0.00336",
            Protocol::Responses | Messages => "0.00368",
            Protocol::GenerateContent | Protocol::Interactions => "0.00282",
        };
        let response = gateway.ask(client, &model(upstream), stream, prompt(client, "Hello"));
        assert_eq!(response.header("x-interlingua-cost"), if stream { "" } else { cost });
        let record = record(&gateway, &response);
        assert_eq!((&record["cost"], &record["estimated"]), (&json!(cost), &json!(false)), "{record}");
        assert_eq!(record["attempts"][0]["first_token_us"].is_u64(), stream);
    }
}

#[test]
fn p43_a_fallback_is_billed_by_the_model_that_served_and_no_price_is_no_cost() {
    let route = "routes.smart.targets = ['chat/gpt-4.1', 'messages/claude-sonnet-5-5']";
    let gateway = Gateway::start(&format!("{QUICK_RETRIES}\n{route}"));
    gateway.sim.push(Script::error(ErrorClass::Quota));
    gateway.sim.push(using(1000, 100));
    let fallback = record(&gateway, &hello(&gateway, "smart", false));
    assert_eq!(of_attempts(&fallback, "cost"), json!(["0", "0.003"]));
    assert_eq!(of_attempts(&fallback, "cause"), json!(["first", "fallback"]));
    assert_eq!(of_attempts(&fallback, "error"), json!(["quota_exhausted", null]));
    assert_eq!(fallback["attempts"][1]["bill"]["version"], "2027-01-02");

    let answer_as = |model: &str| {
        let choice = json!({"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 0});
        let body = json!({"model": model, "choices": [choice], "usage": usage});
        gateway.sim.push(Script::raw(Raw::new(200, body.to_string())));
    };
    answer_as("gpt-4.1-nano-2025-04-14");
    assert_eq!(hello(&gateway, "chat/gpt-4.1", false).header("x-interlingua-cost"), "0.0001");
    answer_as("brand-new");
    let unpriced = hello(&gateway, "chat/brand-new", false);
    assert!(unpriced.status == 200 && !unpriced.headers.contains_key("x-interlingua-cost"));
    assert_eq!(record(&gateway, &unpriced)["cost"], Value::Null);
    assert!(printed(&gateway, &["usage"]).contains("Total in USD: 0.0031 + unknown"));
}

#[test]
fn p44_a_client_that_hangs_up_leaves_one_marked_estimate() {
    let gateway = Gateway::start("");
    for upstream in Protocol::ALL {
        gateway.sim.push(Script::fault(Fault::Stall { after: After::AllContent, ms: None }));
        let (path, body) = addressed(Chat, &model(upstream), true, prompt(Chat, &"word ".repeat(1000)));
        let (head, body) = gateway.open("POST", &path, &[], body.as_bytes()).into_parts();
        body.into_reader().read_exact(&mut [0; 8]).unwrap();
        let id = head.headers["x-interlingua-request-id"].to_str().unwrap();
        let look = || Some(gateway.get(&format!("/interlingua/requests/{id}"))).filter(|it| it.status == 200);
        let record = eventually("the attempt is recorded", look).json();
        assert_eq!(
            (of_attempts(&record, "outcome"), &record["estimated"]),
            (json!(["abandoned"]), &json!(true))
        );
        let usage: interlingua::model::Usage =
            serde_json::from_value(record["attempts"][0]["usage"].clone()).unwrap();
        assert!((700..2500).contains(&usage.total_input()) && usage.total_output() > 0, "{record}");
        assert!(record["cost"].as_str().unwrap().parse::<Decimal>().unwrap() > Decimal::ZERO);
    }
    assert_eq!(totals(&gateway)["estimated_attempts"], 5);
}

#[test]
fn p44_an_attempt_that_fails_after_using_tokens_is_billed_with_its_retry() {
    let gateway = Gateway::start(QUICK_RETRIES);
    let fault = Fault::ErrorEvent { class: ErrorClass::Overloaded, after: After::Opening };
    gateway.sim.push(Script { fault: Some(fault), ..using(1000, 0) });
    gateway.sim.push(using(1000, 100));
    let record = record(&gateway, &hello(&gateway, &model(Messages), true));
    assert_eq!(of_attempts(&record, "outcome"), json!(["failed", "answered"]));
    assert_eq!(of_attempts(&record, "cause"), json!(["first", "retry"]));
    assert_eq!(of_attempts(&record, "estimated"), json!([true, false]));
    assert_eq!(record["attempts"][0]["usage"]["input"], 1000);
    assert!(record["cost"].as_str().unwrap().starts_with("0.005"), "{record}");
}

#[test]
fn p44_a_reported_zero_stays_and_missing_usage_is_estimated() {
    let gateway = Gateway::start("");
    gateway.sim.push(using(0, 0));
    let zero = record(&gateway, &hello(&gateway, &model(Chat), true));
    assert_eq!((&zero["cost"], &zero["estimated"]), (&json!("0"), &json!(false)));
    let body =
        json!({"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]});
    gateway.sim.push(Script::raw(Raw::new(200, body.to_string())));
    let missing = record(&gateway, &hello(&gateway, &model(Chat), false));
    assert!(missing["estimated"] == true && missing["cost"] != "0", "{missing}");
}

#[test]
fn p44_each_hop_of_an_answer_has_its_own_row() {
    let gateway = Gateway::start("");
    let usage = Some(Usage { input: 1000, ..Usage::default() });
    let text = Some("Let me see.".into());
    gateway.sim.push(Script::reply(Reply { text, ending: Ending::Unfinished, usage, ..Reply::default() }));
    gateway.sim.push(Script::reply(Reply {
        calls: vec![Call::new("f", json!({}))],
        usage,
        ..Reply::default()
    }));
    let mut body = prompt(Chat, "Hello");
    body["tools"] = json!([{"type": "function", "function": {"name": "f"}}]);
    let response = gateway.ask(Chat, "generate-content/gemini-4-neon", false, body);
    assert_eq!(response.header("x-interlingua-cost"), "0.006", "{}", response.text);
    let record = record(&gateway, &response);
    assert_eq!(of_attempts(&record, "outcome"), json!(["followed_up", "answered"]));
    assert_eq!(of_attempts(&record, "tool_calls"), json!([0, 1]));
}

#[test]
fn p44_every_reply_that_a_client_saw_end_survives_kill_9() {
    let mut gateway = Gateway::start("");
    gateway.sim.push(using(1000, 100).times(0));
    let mut replies = Vec::new();
    for stream in [false, true, false, true] {
        let ask = || (0..10).map(|_| hello(&gateway, &model(Messages), stream)).collect::<Vec<_>>();
        std::thread::scope(|scope| {
            let clients = [(); 4].map(|()| scope.spawn(ask));
            replies.extend(clients.into_iter().flat_map(|client| client.join().unwrap()));
        });
        gateway.restart();
    }
    let totals = totals(&gateway);
    assert_eq!((&totals["attempts"], &totals["cost"]), (&json!(160), &json!("0.48")));
    assert!(replies.iter().all(|reply| record(&gateway, reply)["cost"] == "0.003"));
}

#[test]
fn p44_nothing_more_is_spent_while_the_ledger_cannot_be_written() {
    let gateway = Gateway::start("store = 'sqlite:store.db'");
    let obstacle = gateway.home.path().join("store.db-ledger");
    std::fs::write(&obstacle, "").unwrap();
    assert!(hello(&gateway, &model(Chat), true).outcome(Chat).is_err());
    assert_eq!((hello(&gateway, &model(Chat), false).status, gateway.sim.totals(None).attempts), (503, 1));
    std::fs::remove_file(obstacle).unwrap();
    assert_eq!(hello(&gateway, &model(Chat), false).status, 200);
    assert_eq!(totals(&gateway)["attempts"], 2);
}

#[test]
fn a_refused_request_has_its_notes_and_no_attempts() {
    let gateway = Gateway::start("");
    let mut body = prompt(Chat, "Hello");
    body["logit_bias"] = json!({"1": 1});
    let refused = gateway.ask_with(Chat, &model(Messages), false, body, &[("x-interlingua-loss", "strict")]);
    let record = record(&gateway, &refused);
    assert_eq!(
        (&record["outcome"], &record["attempts"], &record["cost"]),
        (&json!("refused"), &json!([]), &json!("0"))
    );
    assert!(record["notes"].as_array().unwrap().iter().any(|note| note["path"] == "logit_bias"), "{record}");
    assert_eq!(gateway.get("/interlingua/requests/req_never").status, 404);
}

#[test]
fn the_ledger_holds_no_text_of_the_conversation_even_from_an_error() {
    let gateway = Gateway::start("store = 'sqlite:data/store.db'");
    let error = json!({"error": {"message": "cannot parse `Confidential`", "type": "invalid_request_error"}});
    gateway.sim.push(Script::text("Confidential"));
    gateway.sim.push(Script::raw(Raw::new(400, error.to_string())));
    for _ in 0..2 {
        let response = gateway.ask(Chat, &model(Chat), false, prompt(Chat, "Confidential"));
        assert!(response.text.contains("Confidential"));
        assert_eq!(of_attempts(&record(&gateway, &response), "number"), json!([1]));
    }
    for name in ["store.db", "store.db-wal"] {
        let bytes = std::fs::read(gateway.home.path().join("data").join(name)).unwrap();
        assert!(!bytes.windows(12).any(|text| text == b"Confidential"));
    }
}

#[test]
fn usage_prints_tasks_as_a_table_and_as_csv_that_no_spreadsheet_runs() {
    let gateway = Gateway::start("");
    assert!(printed(&gateway, &["usage"]).starts_with("No requests"));
    gateway.sim.push(using(1000, 100).times(0));
    for task in ["=1+1", "=1+1", "@SUM(A1)", "a,\"b\"\tc"] {
        gateway.ask_with(Chat, &model(Messages), false, prompt(Chat, "Hi"), &[("x-interlingua-task", task)]);
    }
    let table = printed(&gateway, &["usage", "--by", "task", "--since", "1h"]);
    assert!(table.contains("a,\"b\"\\tc") && table.ends_with("Total in USD: 0.012\n"), "{table}");
    let csv = printed(&gateway, &["usage", "--by", "task", "--csv"]);
    let mut csv = csv::Reader::from_reader(csv.as_bytes());
    let cost = csv.headers().unwrap().iter().position(|name| name == "cost").unwrap();
    let lines = csv.records().map(Result::unwrap).map(|line| format!("{} {}", &line[0], &line[cost]));
    assert_eq!(lines.collect::<Vec<_>>(), ["'=1+1 0.006", "'@SUM(A1) 0.003", "a,\"b\"\tc 0.003"]);
    assert_eq!(printed(&gateway, &["usage", "--json", "--until", "2020-01-01"]), "[]\n");
    let refusal = run(&gateway, &["usage", "--since", "yesterday"]);
    assert!(String::from_utf8(refusal.stderr).unwrap().contains("like 2027-01-31"));
}

#[test]
fn imported_prices_bill_later_requests_and_a_bad_file_changes_nothing() {
    let mut gateway = Gateway::start("models.'gpt-5'.price = { input = 7, output = 7 }");
    let price =
        |id| json!({"id": id, "match": {"equals": id}, "prices": {"input_mtok": 0.3, "output_mtok": 1}});
    let good = json!([{"id": "openai", "models": [price("gpt-4.1"), price("gpt-5")]}]).to_string();
    for (file, works) in [(good.as_str(), true), ("[]", false), ("{\"gpt-4.1\": 1}", false), ("", false)] {
        std::fs::write(gateway.home.path().join("data.json"), file).unwrap();
        assert_eq!(run(&gateway, &["models", "import", "data.json"]).status.success(), works, "{file}");
    }
    gateway.restart();
    gateway.sim.push(using(1000, 0).times(0));
    let cost = |model| hello(&gateway, model, false).header("x-interlingua-cost").to_owned();
    assert_eq!(["chat/gpt-4.1", "chat/gpt-5", "chat/gpt-4o"].map(cost), ["0.0003", "0.007", "0.0025"]);
}

#[test]
fn a_request_that_cannot_be_read_has_an_id_and_a_row() {
    let gateway = Gateway::start("");
    let record = record(&gateway, &gateway.send("POST", "/v1/messages", &[], b"{"));
    assert_eq!((&record["outcome"], &record["error"]), (&json!("refused"), &json!("invalid_request")));
}

#[test]
fn p44_a_cost_header_says_when_it_is_an_estimate() {
    let gateway = Gateway::start("");
    assert_eq!(hello(&gateway, &model(Chat), false).header("x-interlingua-usage"), "");
    let body =
        json!({"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]});
    gateway.sim.push(Script::from_json(json!({"raw": {"chunks": [body.to_string()]}})).unwrap());
    let response = hello(&gateway, &model(Chat), false);
    assert_ne!(response.header("x-interlingua-cost"), "");
    assert_eq!(response.header("x-interlingua-usage"), "estimate");
}
