//! Reasoning state through tool loops, switches of model and restarts, against the strict simulator.

mod talk;

use interlingua::{LossPolicy, Protocol};
use serde_json::json;

use self::talk::{CLAUDE, DEEPSEEK, GEMINI, GEMINI_CHAT, GPT, INTERACTIONS, Talk, World};

const PLACEHOLDER: &str = "skip_thought_signature_validator";
const SIGNERS: [&str; 5] = [CLAUDE, GPT, GEMINI, INTERACTIONS, GEMINI_CHAT];
const NONE: [&str; 0] = [];

/// Every request was accepted, with all the state of its own account in order and none of another's.
fn assert_state_went_home(world: &World, case: &str) {
    assert_eq!(world.rejections(), NONE, "{case}");
    let records = world.records();
    for (index, record) in records.iter().enumerate() {
        let own = records[..index].iter().filter(|earlier| earlier.account == record.account);
        let mut expected: Vec<_> = own.flat_map(|earlier| &earlier.issued).collect();
        expected.dedup();
        let received: Vec<_> = record.received.iter().filter(|state| *state != PLACEHOLDER).collect();
        assert_eq!(received, expected, "{case}, request {index}: {}", record.body);
        assert!(!record.body.contains("Interlingua"), "{case}: {}", record.body);
        let foreign = records[..index].iter().filter(|earlier| earlier.account != record.account).count();
        assert!(record.received.len() - received.len() <= foreign, "{case}: {}", record.body);
        assert!(record.body.matches("Two cities.").count() <= index - foreign, "{case}: {}", record.body);
    }
}

async fn switches_after_each_round(client: Protocol) {
    let world = World::start().await;
    let upstreams = [&SIGNERS[..], &[DEEPSEEK]].concat();
    for (first, second) in
        upstreams.iter().flat_map(|first| upstreams.iter().map(move |second| (first, second)))
    {
        for streams in [false, true] {
            world.sim.reset(None);
            let case = format!("{client}, {first} and {second}, streamed: {streams}");
            let mut talk = Talk::new(client, streams);
            talk.say(&case);
            for model in [first, second, first] {
                let issued = talk.round(&world, model).await;
                assert_eq!(issued.is_empty(), *model == DEEPSEEK, "{case}");
                assert!(!talk.noted("reply_content_dropped"), "{case}: {:?}", talk.notes);
            }
            world.script(json!({"reasoning": "Enough.", "text": "Mild in both."}));
            talk.ask(&world, second).await;
            talk.say("Thanks.");
            talk.ask(&world, second).await;
            assert_state_went_home(&world, &case);
        }
    }
}

#[tokio::test]
async fn p03_a_chat_client_switches_after_each_round() {
    switches_after_each_round(Protocol::Chat).await;
}

#[tokio::test]
async fn p03_a_responses_client_switches_after_each_round() {
    switches_after_each_round(Protocol::Responses).await;
}

#[tokio::test]
async fn p03_a_messages_client_switches_after_each_round() {
    switches_after_each_round(Protocol::Messages).await;
}

#[tokio::test]
async fn p03_a_generate_content_client_switches_after_each_round() {
    switches_after_each_round(Protocol::GenerateContent).await;
}

#[tokio::test]
async fn p03_an_interactions_client_switches_after_each_round() {
    switches_after_each_round(Protocol::Interactions).await;
}

#[tokio::test]
async fn p01_state_survives_a_restart_and_ids_cut_to_nine_characters() {
    for model in [CLAUDE, GPT, GEMINI, INTERACTIONS] {
        let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, true));
        talk.round(&world, model).await;
        world.restart();
        for name in ["id", "tool_call_id"] {
            talk.tamper(name, |id| Some(id[..9].into()));
        }
        talk.round(&world, model).await;
        assert_state_went_home(&world, model);
    }
}

#[tokio::test]
async fn p01_reasoning_text_returns_to_a_server_that_wants_it() {
    for client in Protocol::ALL {
        let (world, mut talk) = (World::start().await, Talk::new(client, true));
        talk.round(&world, DEEPSEEK).await;
        talk.round(&world, DEEPSEEK).await;
        assert_eq!(world.last().json()["messages"][1]["reasoning_content"], "Two cities.", "{client}");
    }
}

#[tokio::test]
async fn p01_calls_of_a_model_that_does_not_reason_get_an_empty_field() {
    for client in Protocol::ALL {
        let (world, mut talk) = (World::start().await, Talk::new(client, true));
        talk.round(&world, "chat/gpt-4.1").await;
        talk.round(&world, DEEPSEEK).await;
        talk.round(&world, DEEPSEEK).await;
        let messages = &world.last().json()["messages"];
        assert_eq!(
            [&messages[1]["reasoning_content"], &messages[4]["reasoning_content"]],
            ["", "Two cities."]
        );
        assert!(talk.noted("signature_placeholder"), "{client}");
    }
}

#[tokio::test]
async fn p01_a_resumed_client_gets_its_signatures_back() {
    for model in [GEMINI, CLAUDE] {
        for left in [None, Some(PLACEHOLDER)] {
            let (world, mut talk) = (World::start().await, Talk::new(Protocol::GenerateContent, true));
            talk.round(&world, model).await;
            talk.tamper("thoughtSignature", |_| left.map(String::from));
            talk.round(&world, model).await;
            assert_state_went_home(&world, model);
        }
    }
}

#[tokio::test]
async fn p01_expired_state_takes_the_placeholder() {
    for model in [GEMINI, INTERACTIONS, GEMINI_CHAT] {
        let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
        talk.round(&world, model).await;
        world.restart_after("UPDATE reasoning SET expires_at = unixepoch() - 1").await;
        talk.round(&world, model).await;
        assert_eq!(world.last().received, [PLACEHOLDER]);
        assert!(talk.noted("signature_placeholder") && world.rejections().is_empty());
    }
}

#[tokio::test]
async fn p01_a_tool_turn_without_its_thinking_goes_on_without_thinking() {
    let (world, mut talk) = (World::start().await, Talk::new(Protocol::Messages, false));
    talk.settings["thinking"] = json!({"type": "enabled", "budget_tokens": 2048});
    talk.round(&world, GEMINI).await;
    talk.ask(&world, "messages/claude-haiku-4-5").await;
    assert!(talk.noted("thinking_off") && world.last().json()["thinking"].is_null());
    talk.say("And tomorrow?");
    talk.ask(&world, "messages/claude-haiku-4-5").await;
    assert_eq!(world.last().json()["thinking"]["budget_tokens"], 2048);
    assert_eq!(world.rejections(), NONE);
}

#[tokio::test]
async fn state_belongs_to_its_key_and_its_arguments() {
    let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
    talk.round(&world, GEMINI).await;
    let mut edited = talk.clone();
    edited.tamper("arguments", |arguments| Some(arguments.replace("Oslo", "Rome")));
    edited.ask(&world, GEMINI).await;
    assert_eq!(world.last().received, [PLACEHOLDER]);
    world.restart_after("UPDATE reasoning SET owner = 'another key'").await;
    talk.ask(&world, GEMINI).await;
    assert_eq!(world.last().received, [PLACEHOLDER]);
}

#[tokio::test]
async fn a_repeated_id_is_told_apart_by_its_history_and_is_otherwise_gone() {
    let world = World::start().await;
    let call = async |question: &str, reasoning: &str| {
        let mut talk = Talk::new(Protocol::Chat, false);
        talk.say(question);
        world.script(
            json!({"reasoning": reasoning, "calls": [{"id": "call_0", "name": "weather", "arguments": {}}]}),
        );
        talk.ask(&world, DEEPSEEK).await;
        talk
    };
    let replayed = async |talk: &Talk| {
        talk.clone().ask(&world, DEEPSEEK).await;
        world.last().json()["messages"][2]["reasoning_content"].clone()
    };
    let here = call("Here?", "About here.").await;
    assert_eq!(replayed(&here).await, "About here.");
    let there = call("There?", "About there.").await;
    assert_eq!([replayed(&here).await, replayed(&there).await], ["About here.", "About there."]);
    call("Here?", "About something else.").await;
    assert_eq!(replayed(&here).await, "");
}

#[tokio::test]
async fn a_summary_that_a_chat_client_echoes_goes_to_no_other_server() {
    for model in [CLAUDE, GEMINI] {
        let (world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
        talk.round(&world, model).await;
        talk.history[1]["reasoning_content"] =
            talk.reply["choices"][0]["message"]["reasoning_content"].clone();
        assert_eq!(talk.history[1]["reasoning_content"], "Two cities.");
        talk.ask(&world, "other-chat/some-model").await;
        assert!(!world.last().body.contains("Two cities.") && talk.noted("reasoning_dropped"));
    }
}

#[tokio::test]
async fn p02_ids_are_short_and_hold_no_state() {
    let (world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
    talk.round(&world, GEMINI).await;
    let id = talk.history[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()), "{id}");
}

#[tokio::test]
async fn p04_redacted_and_textless_thinking_comes_back() {
    for client in Protocol::ALL {
        let (world, mut talk) = (World::start().await, Talk::new(client, true));
        for redacted in [true, false, false] {
            world.script(json!({"reasoning": "", "redacted": redacted, "calls": [{"name": "weather"}]}));
            talk.ask(&world, CLAUDE).await;
        }
        let messages = &world.last().json()["messages"];
        assert_eq!(messages[1]["content"][0]["type"], "redacted_thinking", "{client}");
        assert_eq!(messages[3]["content"][0]["thinking"], "", "{client}");
        assert_state_went_home(&world, client.name());
    }
}

#[tokio::test]
async fn p05_state_stays_with_its_account_in_any_alphabet_and_after_a_restart() {
    let natives = [CLAUDE, GPT, GEMINI, INTERACTIONS];
    let clients =
        [Protocol::Messages, Protocol::Responses, Protocol::GenerateContent, Protocol::Interactions];
    for (client, model) in
        clients.into_iter().zip(natives).chain(natives.map(|model| (Protocol::Chat, model)))
    {
        let (mut world, mut talk) = (World::start().await, Talk::new(client, true));
        let issued = talk.round(&world, model).await;
        assert_eq!(json!(talk.history).to_string().contains(&issued[0]), client != Protocol::Chat);
        talk.tamper("thoughtSignature", |value| Some(value.replace('+', "-").replace('/', "_")));
        world.restart();
        talk.ask(&world, &format!("other-{model}")).await;
        assert!(world.last().received.iter().all(|state| state == PLACEHOLDER), "{client} to {model}");
        assert!(talk.noted("reasoning_dropped") && world.rejections().is_empty(), "{client} to {model}");
    }
}

#[tokio::test]
async fn rejected_state_is_left_out_once_and_for_the_rest_of_the_conversation() {
    let clients =
        [Protocol::Messages, Protocol::Responses, Protocol::GenerateContent, Protocol::Interactions];
    for (client, model) in clients.into_iter().zip([CLAUDE, GPT, GEMINI, INTERACTIONS]) {
        for streams in [false, true] {
            let (mut world, mut talk) = (World::start().await, Talk::new(client, streams));
            talk.round(&world, &format!("other-{model}")).await;
            world.restart_after("DELETE FROM reasoning").await;
            let mut strict = talk.clone();
            strict.loss = Some(LossPolicy::Strict);
            assert_eq!(strict.try_ask(&world, model).await.unwrap_err().status, 400);
            let issued = talk.round(&world, model).await;
            assert!(talk.noted("state_rejected") && talk.noted("reasoning_dropped"), "{:?}", talk.notes);
            talk.round(&world, model).await;
            assert_eq!(world.last().received.last(), issued.last(), "{client}");
            assert_eq!(world.rejections().len(), 2, "{client}");
        }
    }
}

#[tokio::test]
async fn p04_blanked_text_and_a_changed_prefix_are_recovered_from() {
    let (world, mut talk) = (World::start().await, Talk::new(Protocol::Messages, false));
    talk.round(&world, CLAUDE).await;
    let (mut blanked, mut edited) = (talk.clone(), talk);
    blanked.tamper("thinking", |_| Some(String::new()));
    edited.settings["system"] = "Be brief.".into();
    for mut talk in [blanked, edited] {
        talk.round(&world, CLAUDE).await;
        assert!(talk.noted("state_rejected") && world.last().received.is_empty());
    }
}

#[tokio::test]
async fn no_block_is_left_out_in_the_middle() {
    let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
    talk.round(&world, CLAUDE).await;
    talk.round(&world, CLAUDE).await;
    let third = talk.round(&world, CLAUDE).await;
    world.restart_after("DELETE FROM reasoning WHERE rowid = 2").await;
    let fourth = talk.round(&world, CLAUDE).await;
    assert_eq!(world.last().received, third);
    assert!(talk.noted("reasoning_dropped"));
    talk.round(&world, CLAUDE).await;
    assert_eq!(world.last().received, [third, fourth].concat());
    assert_eq!(world.rejections(), NONE);
}

#[tokio::test]
async fn thinking_signed_under_a_hidden_correction_is_not_replayed() {
    for client in [Protocol::Chat, Protocol::Responses] {
        let (world, mut talk) = (World::start().await, Talk::new(client, true));
        talk.settings["tool_choice"] = "required".into();
        let first = talk.round(&world, CLAUDE).await;
        world.script(json!({"reasoning": "No need.", "text": "Mild."}));
        talk.round(&world, CLAUDE).await;
        assert!(talk.noted("asked_again") && talk.noted("reasoning_dropped"), "{:?}", talk.notes);
        assert!(world.last().received.ends_with(&world.records()[1].issued));
        talk.round(&world, CLAUDE).await;
        assert_eq!(world.last().received, first);
        assert_eq!(world.rejections(), NONE);
    }
}

#[tokio::test]
async fn p13_the_vendors_own_tool_is_no_call_and_is_replayed_with_its_citations() {
    for streams in [false, true] {
        let mut replays = Vec::new();
        for client in Protocol::ALL {
            let (world, mut talk) = (World::start().await, Talk::new(client, streams));
            let (citations, calls) = (json!([{"url": "https://example.com/"}]), json!([{"name": "weather"}]));
            world.script(
                json!({"search": "Oslo", "text": "It rains.", "citations": citations, "calls": calls}),
            );
            talk.ask(&world, CLAUDE).await;
            assert_eq!(json!(talk.history).to_string().matches("Mild.").count(), 1, "{client}");
            assert!(!talk.noted("reply_content_dropped"), "{client}: {:?}", talk.notes);
            assert_eq!(talk.noted("record_sealed"), client != Protocol::Messages, "{client}");
            talk.clone().ask(&world, "other-messages/claude-sonnet-5-5").await;
            assert!(client == Protocol::Messages || !world.last().body.contains("encrypted_"), "{client}");
            talk.ask(&world, CLAUDE).await;
            let content = world.last().json()["messages"][1]["content"].as_array().unwrap().clone();
            assert!(
                content[3]["citations"][0]["encrypted_index"].as_str().is_some_and(|index| !index.is_empty())
            );
            replays.push(content.iter().map(|block| block["type"].clone()).collect::<Vec<_>>());
        }
        let issued = ["thinking", "server_tool_use", "web_search_tool_result", "text", "tool_use"];
        assert!(replays.iter().all(|types| *types == issued), "{replays:?}");
    }
}

#[tokio::test]
async fn the_store_grows_with_new_state_only_and_use_renews_it() {
    let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, false));
    Talk::new(Protocol::Chat, false).ask(&world, "chat/gpt-4.1").await;
    for _ in 0..12 {
        talk.round(&world, CLAUDE).await;
    }
    assert_eq!(world.number("SELECT count(*) FROM reasoning"), 12);
    assert!(world.number("SELECT max(length(record)) - min(length(record)) FROM reasoning") < 64);
    world.restart_after("UPDATE reasoning SET expires_at = unixepoch() + 60").await;
    talk.round(&world, CLAUDE).await;
    assert!(world.number("SELECT min(expires_at) - unixepoch() FROM reasoning") > 13 * 24 * 60 * 60);
}

#[tokio::test]
async fn a_broken_store_costs_the_state_but_not_the_answer() {
    let (mut world, mut talk) = (World::start().await, Talk::new(Protocol::Chat, true));
    world.restart_after("DROP TABLE reasoning").await;
    talk.round(&world, GEMINI).await;
    talk.round(&world, GEMINI).await;
    assert!(talk.noted("state_not_kept") && talk.noted("signature_placeholder"), "{:?}", talk.notes);
}

#[tokio::test]
async fn p38_a_call_that_is_forced_in_words_can_be_turned_on_and_off_under_signed_thinking() {
    for client in Protocol::ALL {
        let forcing = match client {
            Protocol::Chat | Protocol::Responses => ("tool_choice", json!("required")),
            Protocol::Messages => ("tool_choice", json!({"type": "any"})),
            Protocol::GenerateContent => ("toolConfig", json!({"functionCallingConfig": {"mode": "ANY"}})),
            Protocol::Interactions => ("generation_config", json!({"tool_choice": "any"})),
        };
        for rounds in [[true, true, false, false, true], [false, true, false, true, true]] {
            let (mut world, mut talk) = (World::start().await, Talk::new(client, rounds[0]));
            let free = talk.settings.clone();
            for is_forced in rounds {
                talk.settings = free.clone();
                if is_forced {
                    talk.settings[forcing.0] = forcing.1.clone();
                }
                talk.round(&world, CLAUDE).await;
                let sent = world.last().json();
                let sent = format!("{}{}", sent["system"], sent["messages"]);
                assert_eq!(sent.rfind("you must call") > sent.rfind("you may call"), is_forced, "{sent}");
                world.restart();
            }
            assert_state_went_home(&world, &format!("{client}, {rounds:?}"));
        }
    }
}

#[tokio::test]
async fn a_rejected_signature_is_recovered_from_however_the_server_words_it() {
    for model in [CLAUDE, GEMINI, INTERACTIONS, GEMINI_CHAT] {
        let (world, mut talk) = (World::start().await, Talk::new(Protocol::Responses, false));
        talk.round(&world, model).await;
        let error = json!({"error": {"message": "Invalid signature"}}).to_string();
        let script = json!({"raw": {"status": 400, "chunks": [error]}});
        world.sim.push(interlingua_sim::Script::from_json(script).unwrap());
        talk.round(&world, model).await;
        assert!(talk.noted("state_rejected"), "{model}");
    }
}
