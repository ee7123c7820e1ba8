//! Fallback, retries, errors and the `route` command.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::failure::ErrorClass as Class;
use interlingua_sim::{After, ErrorClass, Fault, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, account, model, pairs, prompt};

/// Pauses and cooldowns too short to carry over from one case to the next.
const HASTY: &str = "retries = { backoff = 0.001, cooldown = 0.001 }";

fn other_vendor(upstream: Protocol) -> Protocol {
    if upstream == Messages { Responses } else { Messages }
}

/// A route named after each protocol, which falls back to another vendor.
fn fallbacks() -> Gateway {
    let route =
        |first| format!("routes.{first}.targets = ['{}', '{}']\n", model(first), model(other_vendor(first)));
    Gateway::start(&format!("{HASTY}\n{}", Protocol::ALL.map(route).concat()))
}

fn outlast_cooldowns() {
    std::thread::sleep(std::time::Duration::from_millis(17));
}

#[test]
fn p30_a_failure_before_content_falls_back_unseen() {
    let gateway = fallbacks();
    let faults = [
        (false, Fault::Error { class: ErrorClass::Overloaded, retry_after_ms: None }),
        (true, Fault::ErrorEvent { class: ErrorClass::Overloaded, after: After::Opening }),
        (true, Fault::Cut { after: After::Opening }),
    ];
    for ((client, first), (stream, fault)) in pairs().flat_map(|pair| faults.clone().map(|one| (pair, one))) {
        let second = other_vendor(first);
        gateway.sim.reset(None);
        gateway.sim.push(Script::fault(fault.clone()).account(account(first)));
        gateway.sim.push(Script::text("From the second").account(account(second)).times(2));
        outlast_cooldowns();
        let response = gateway.ask(client, first.name(), stream, prompt(client, "Hello"));
        let case = format!("{client} to {first}, {fault:?}");
        assert_eq!(response.answer(client), "From the second", "{case}");
        assert_eq!(response.header("x-interlingua-target"), model(second), "{case}");
        assert_eq!(gateway.sim.totals(None).attempts, 2, "{case}");
        for opening in ["event: message_start", "event: response.created", "event: interaction.created"] {
            assert!(response.text.matches(opening).count() <= 1, "{case}");
        }
        let as_fallback = gateway.sent().body;
        gateway.ask(client, &model(second), stream, prompt(client, "Hello"));
        assert_eq!(as_fallback, gateway.sent().body, "{case}: the first attempt spoiled the second");
    }
}

#[test]
fn p27_p30_after_content_nothing_is_repeated() {
    let gateway = fallbacks();
    for (client, first) in pairs() {
        gateway.sim.reset(None);
        gateway
            .sim
            .push(Script { fault: Some(Fault::Cut { after: After::AllContent }), ..Script::text("Once") });
        outlast_cooldowns();
        let response = gateway.ask(client, first.name(), true, prompt(client, "Hello"));
        assert!(response.outcome(client).is_err(), "{client} to {first}");
        assert_eq!((response.status, gateway.sim.totals(None).attempts), (200, 1), "{client} to {first}");
    }
}

#[test]
fn p27_a_cut_reply_that_the_client_has_not_seen_is_retried() {
    let gateway = Gateway::start(HASTY);
    for (client, upstream) in pairs() {
        gateway.sim.push(Script::fault(Fault::Cut { after: After::FirstContent }));
        gateway.sim.push(Script::text("Whole"));
        let response = gateway.ask(client, &model(upstream), false, prompt(client, "Hello"));
        assert_eq!(response.answer(client), "Whole", "{client} to {upstream}");
    }
}

#[test]
fn p33_each_vendors_errors_reach_each_client_with_their_class_and_retry_hint() {
    let gateway = Gateway::start("retries.attempts = 1");
    let errors = [
        (ErrorClass::Authentication, Class::Authentication),
        (ErrorClass::Permission, Class::Authentication),
        (ErrorClass::UnknownModel, Class::UnknownModel),
        (ErrorClass::InvalidRequest, Class::InvalidRequest),
        (ErrorClass::TooLarge, Class::TooLarge),
        (ErrorClass::ContextOverflow, Class::ContextOverflow),
        (ErrorClass::Quota, Class::QuotaExhausted),
        (ErrorClass::Server, Class::ServerError),
        (ErrorClass::Overloaded, Class::ServerError),
        (ErrorClass::RateLimit, Class::RateLimit),
    ];
    for ((client, upstream), (error, class)) in pairs().flat_map(|pair| errors.map(|one| (pair, one))) {
        let retry_after_ms = (class == Class::RateLimit).then_some(1);
        gateway.sim.push(Script::fault(Fault::Error { class: error, retry_after_ms }));
        // A model of its own, since a rate limit holds the next request back.
        let target = format!("{upstream}/for-{client}");
        let response = gateway.ask(client, &target, client == Messages, prompt(client, "Hello"));
        let case = format!("{client} to {upstream}, {error:?}: {}", response.text);
        assert_eq!(response.outcome(client).unwrap_err().class, class, "{case}");
        assert_eq!(response.header("x-should-retry"), class.is_retryable().to_string(), "{case}");
        assert!(class != Class::RateLimit || response.header("retry-after") == "1", "{case}");
    }
}

#[test]
fn p33_an_overflow_goes_to_a_larger_window() {
    let gateway = Gateway::start(
        "routes.r.targets = ['messages/claude-haiku-4-5', 'chat/gpt-4o', 'interactions/gemini-3.8-flash']",
    );
    gateway.sim.push(Script::error(ErrorClass::ContextOverflow).account(account(Messages)));
    let response = gateway.ask(Messages, "r", true, prompt(Messages, "Hello"));
    assert_eq!(response.header("x-interlingua-target"), model(Interactions), "{}", response.text);
    let record =
        gateway.get(&format!("/interlingua/requests/{}", response.header("x-interlingua-request-id")));
    let passed = &record.json()["passed_over"][0];
    assert_eq!([&passed["target"], &passed["reason"]], ["chat/gpt-4o", "too_small"]);
}

#[test]
fn p34_a_vendors_wait_is_kept_for_all_callers_and_passed_on() {
    for upstream in [Chat, Responses, Messages, GenerateContent, Interactions] {
        let gateway = Gateway::start("");
        gateway.sim.push(Script::fault(Fault::Error {
            class: ErrorClass::RateLimit,
            retry_after_ms: Some(120_000),
        }));
        for client in Protocol::ALL {
            let response = gateway.ask(client, &model(upstream), false, prompt(client, "Hello"));
            assert_eq!(response.status, 429, "{client} to {upstream}");
            assert!((60..=120).contains(&response.header("retry-after").parse::<u32>().unwrap()));
        }
        assert_eq!(gateway.sim.totals(None).attempts, 1);
    }
}

#[test]
fn p34_a_callers_400_is_sent_once_and_takes_nothing_out_of_service() {
    let gateway = fallbacks();
    gateway.sim.push(Script::error(ErrorClass::InvalidRequest));
    assert_eq!(gateway.ask(Chat, "chat", false, prompt(Chat, "Hello")).status, 400);
    assert_eq!(
        gateway.ask(Chat, "chat", false, prompt(Chat, "Hello")).header("x-interlingua-target"),
        model(Chat)
    );
    assert_eq!(gateway.sim.totals(None).attempts, 2);
}

#[test]
fn p36_beta_flags_go_with_every_retry() {
    let gateway = Gateway::start(HASTY);
    gateway.sim.push(Script::error(ErrorClass::Overloaded).times(2));
    let flag = "context-management-2025-06-27";
    let mut body = prompt(Messages, "Hello");
    body["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    gateway.ask_with(Messages, &model(Messages), false, body, &[("anthropic-beta", flag)]).reply(Messages);
    let records = gateway.sim.records(None);
    assert_eq!(records.len(), 3);
    assert!(
        records.iter().all(|one| one.headers["anthropic-beta"].contains(flag) && one.body == records[0].body)
    );
}

#[test]
fn p05_state_returns_to_its_account_after_a_restart_and_is_left_out_when_that_is_down() {
    let mut gateway = Gateway::start_with_env(
        &format!(
            "{HASTY}\nroutes.r = {{ targets = ['responses/gpt-6.1-sol', 'second/gpt-6.1-sol'] }}
            [providers.second]\nprotocol = 'responses'\nbase_url = '$SIM'\napi_key_env = 'SECOND'"
        ),
        &[("SECOND", "second-account")],
    );
    gateway.sim.push(Script::error(ErrorClass::Server));
    gateway.sim.push(Script::from_json(json!({"reply": {"reasoning": "Hm", "text": "Yes"}})).unwrap());
    let ask = |gateway: &Gateway, input: &[Value]| {
        let body = json!({"input": input, "store": false, "include": ["reasoning.encrypted_content"]});
        gateway.ask(Responses, "r", false, body)
    };
    let mut input = vec![json!({"role": "user", "content": "Hello"})];
    input.extend(ask(&gateway, &input).json()["output"].as_array().unwrap().clone());
    input.push(json!({"role": "user", "content": "More"}));
    let issued = gateway.sent().issued;
    assert!(!issued.is_empty());

    gateway.restart();
    ask(&gateway, &input).reply(Responses);
    assert_eq!((gateway.sent().account.as_str(), gateway.sent().received), ("second-account", issued));

    gateway.sim.push(Script::error(ErrorClass::Server).account("second-account").times(0));
    let response = ask(&gateway, &input);
    assert!(response.status == 200 && response.notes("reasoning_dropped"), "{response:?}");
    assert_eq!((gateway.sent().account, gateway.sent().received), (account(Responses), Vec::new()));
}

#[test]
fn route_explains_its_choice_and_sends_nothing() {
    let gateway = Gateway::start(
        "[models]
        dear.price = { input = 0, output = 10 }
        cheap.price = { input = 0, output = 2 }
        blind = { price = { input = 0, output = 1 }, media.image.types = [] }
        [routes.r]
        targets = ['chat/dear', 'chat/blind', 'chat/unpriced', 'chat/cheap']
        strategy = 'cheapest'
        rules = [{ when.key = 'team-*', targets = ['chat/blind'] }]",
    );
    let image = json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}});
    let body = json!({"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": [image]}]});
    std::fs::write(gateway.home.path().join("request.json"), body.to_string()).unwrap();
    let route = |more: &[&str]| {
        let arguments = ["route", "request.json", "--from", "messages", "--model", "r"];
        let output = gateway.command().env_clear().args(arguments).args(more).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };

    let explanation: Value = serde_json::from_str(&route(&["--json"]).1).unwrap();
    let brief = |one: &Value| json!([one["target"], one["reason"], one["expected_cost"]]);
    assert_eq!(brief(&explanation["choice"]), json!(["chat/cheap", null, "0.0002"]));
    assert_eq!(
        explanation["others"].as_array().unwrap().iter().map(brief).collect::<Value>(),
        json!([
            ["chat/blind", "blocked", "0.0001"],
            ["chat/dear", "strategy", "0.001"],
            ["chat/unpriced", "strategy", null]
        ])
    );
    let (code, table) = route(&[]);
    assert!(code == 0 && table.contains("chosen") && table.contains("messages[0].content[0]"), "{table}");
    let (code, table) = route(&["--key", "team-a"]);
    assert!(code == 1 && table.contains("Rule 1") && !table.contains("chosen"), "{table}");
    assert_eq!(gateway.sim.totals(None).attempts, 0);
}

#[test]
fn p16_a_request_with_remote_tools_is_repeated_only_if_they_cannot_have_run() {
    // The port stays ours and refuses connections, since it is bound and never listened on.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let gateway = Gateway::start(&format!(
        "{HASTY}\nproviders.closed = {{ protocol = 'responses', base_url = 'http://{}' }}
         routes.shop.targets = ['closed/gpt-6.1-sol', 'responses/gpt-6.1-sol']",
        closed.local_addr().unwrap()
    ));
    let tool = json!({"type": "mcp", "server_label": "shop", "server_url": "https://example.com/mcp"});
    let ask = |model: &str| gateway.ask(Responses, model, false, json!({"input": "Buy it", "tools": [tool]}));
    assert_eq!(ask("shop").header("x-interlingua-target"), model(Responses));
    for (status, attempts) in [(200, 1), (500, 1), (504, 1), (503, 2), (429, 2)] {
        gateway.sim.reset(None);
        gateway.sim.push(Script::from_json(json!({"raw": {"status": status}})).unwrap());
        let response = ask(&model(Responses));
        assert_eq!(gateway.sim.records(None).len(), attempts, "{status}");
        assert_eq!(response.header("x-should-retry"), if attempts == 1 { "false" } else { "" }, "{status}");
    }
}
