//! Streams that go wrong, fall silent or lose their reader.

use std::io::Read;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_sim::{After, ErrorClass, Fault, Outcome, Raw, Script};

use crate::harness::{Gateway, addressed, eventually, model, pairs, prompt};

const NO_RETRIES: &str = "retries.attempts = 1";

#[test]
fn p27_a_stream_that_breaks_off_ends_in_the_clients_own_error() {
    let gateway = Gateway::start(NO_RETRIES);
    let faults = [
        Fault::Cut { after: After::FirstContent },
        Fault::Cut { after: After::AllContent },
        Fault::Reset { after: After::FirstContent },
        Fault::ErrorEvent { class: ErrorClass::Overloaded, after: After::FirstContent },
    ];
    for ((client, upstream), fault) in pairs().flat_map(|pair| faults.clone().map(|fault| (pair, fault))) {
        gateway.sim.reset(None);
        gateway.sim.push(Script::fault(fault.clone()).times(0));
        let response = gateway.ask(client, &model(upstream), true, prompt(client, "Hello"));
        let failure = response.outcome(client).expect_err(&format!("{client} to {upstream}, {fault:?}"));
        assert!(
            failure.original.is_some(),
            "{client} to {upstream}, {fault:?}: no error event in {}",
            response.text
        );
        assert_eq!(response.aborted, client == Interactions && response.status == 200);
    }
}

#[test]
fn p27_nothing_at_all_or_half_a_body_is_a_bad_gateway() {
    let gateway = Gateway::start(NO_RETRIES);
    let scripts = [Script::raw(Raw::new(200, "")), Script::fault(Fault::Cut { after: After::Opening })];
    for ((client, upstream), script) in pairs().flat_map(|pair| scripts.clone().map(|script| (pair, script)))
    {
        gateway.sim.reset(None);
        gateway.sim.push(script.times(0));
        for stream in [false, true] {
            let response = gateway.ask(client, &model(upstream), stream, prompt(client, "Hello"));
            assert_eq!(response.status, 502, "{client} to {upstream}: {}", response.text);
        }
    }
}

#[test]
fn p27_a_finish_reason_without_done_is_a_success() {
    let gateway = Gateway::start("");
    let chunk = r#"data: {"id":"1","choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":"stop"}]}"#;
    for client in Protocol::ALL {
        gateway.sim.push(Script::raw(Raw::new(200, chunk)));
        let response = gateway.ask(client, &model(Chat), true, prompt(client, "Hello"));
        assert_eq!(response.answer(client), "Hi");
        assert!(response.text.ends_with(client.codec().wire().sentinel));
    }
}

#[test]
fn p28_keep_alives_suit_each_protocol_and_change_nothing() {
    let gateway = Gateway::start("timeouts.keep_alive = 0.02");
    let silences = [
        Script { delay_ms: 150, ..Script::text("One two three") },
        Script {
            fault: Some(Fault::Stall { after: After::Opening, ms: Some(150) }),
            ..Script::text("One two three")
        },
        Script {
            fault: Some(Fault::Stall { after: After::FirstContent, ms: Some(150) }),
            ..Script::text("One two three")
        },
    ];
    for (client, silence) in
        Protocol::ALL.into_iter().flat_map(|client| silences.clone().map(|one| (client, one)))
    {
        for upstream in [client, if client == Chat { Messages } else { Chat }] {
            gateway.sim.push(silence.clone());
            let response = gateway.ask(client, &model(upstream), true, prompt(client, "Hello"));
            assert_eq!(response.answer(client), "One two three", "{client} to {upstream}");
            let (text, has_comment) =
                (&response.text, response.text.lines().any(|line| line.starts_with(':')));
            let suits = match client {
                Chat => has_comment,
                Messages => text.contains("event: ping") && text.matches("event: message_start").count() == 1,
                Responses => {
                    !has_comment
                        && text.contains("keepalive")
                        && text.matches("event: response.created").count() == 1
                }
                GenerateContent => {
                    !has_comment
                        && !text.contains("[DONE]")
                        && (text.contains("\n\n\n") || text.starts_with('\n'))
                }
                Interactions => text.matches("event: interaction.created").count() == 1,
            };
            assert!(suits, "{client} to {upstream}: {text}");
        }
    }
}

#[test]
fn p28_first_byte_idle_and_total_timeouts_are_apart() {
    let stall = |after| Script::fault(Fault::Stall { after, ms: None });
    let dribble = Script { event_delay_ms: 50, ..Script::text("word ".repeat(2000)) };
    let cases = [
        ("first_byte", Script { delay_ms: 60_000, ..Script::default() }, "no reply for"),
        ("idle", stall(After::FirstContent), "nothing for"),
        ("total", dribble, "its total of"),
    ];
    for (limit, script, words) in cases {
        let gateway = Gateway::start(&format!("timeouts.{limit} = 0.3\n{NO_RETRIES}"));
        gateway.sim.push(script.times(0));
        let failure = gateway
            .ask(Messages, &model(Chat), true, prompt(Messages, "Hello"))
            .outcome(Messages)
            .unwrap_err();
        assert!(failure.message.contains(words), "{limit}: {failure}");
    }
}

#[test]
fn p46_a_client_that_leaves_cancels_the_upstream_call() {
    // Some first content is state that the client is not shown, and a keep-alive then starts its stream.
    let gateway = Gateway::start("timeouts.keep_alive = 0.05");
    for (client, upstream) in pairs() {
        gateway.sim.push(Script::fault(Fault::Stall { after: After::FirstContent, ms: None }));
        let (path, body) = addressed(client, &model(upstream), true, prompt(client, "Hello"));
        gateway
            .open("POST", &path, &[], body.as_bytes())
            .into_body()
            .into_reader()
            .read_exact(&mut [0])
            .unwrap();
        eventually("the upstream is hung up on", || {
            (gateway.sent().outcome == Outcome::HungUp).then_some(())
        });
    }
}

#[test]
fn google_streams_a_json_array_without_alt_sse() {
    let gateway = Gateway::start("");
    for upstream in [GenerateContent, Messages] {
        gateway.sim.push(Script::text("One two three"));
        let path = format!("/v1/models/{}:streamGenerateContent", model(upstream));
        let chunks =
            gateway.send("POST", &path, &[], prompt(GenerateContent, "Hello").to_string().as_bytes()).json();
        let parts = chunks
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|chunk| chunk["candidates"][0]["content"]["parts"].as_array());
        let shown = parts.flatten().filter(|part| part["thought"] != true);
        assert_eq!(shown.filter_map(|part| part["text"].as_str()).collect::<String>(), "One two three");
    }
}
