//! Envelopes, and where reasoning may go.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use interlingua_core::Protocol;
use interlingua_core::adapt::{Target, Undo};
use interlingua_core::codec::ReplyContext;
use interlingua_core::json::{At, Document, Json, Text};
use interlingua_core::model::{
    Arguments, Block, Content, Issuer, Native, Reasoning, Reply, Request, Role, State, ToolCall, Turn, Weight,
};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Registry;
use interlingua_core::state::{self, Gap, Hidden, Origin, Seal, Trail};
use interlingua_core::translate::{self, Translated};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::recordings;

const UPSTREAM: Protocol = Protocol::Messages;
const CARRIERS: [Protocol; 3] = [Protocol::Responses, Protocol::GenerateContent, Protocol::Interactions];

fn origin() -> Origin {
    Origin { protocol: UPSTREAM, issuer: Some(Issuer("account".into())), follows: None, order: None }
}

fn thought(text: &str, signature: &str, redacted: bool) -> Content {
    let state = State { issuer: origin().issuer, redacted, ..State::new(UPSTREAM, signature.into()) };
    Content::Reasoning(Reasoning { text: text.into(), state: Some(state) })
}

fn record(protocol: Protocol, block: Value) -> Content {
    Content::Native(Native {
        protocol,
        tag: block["type"].as_str().unwrap().into(),
        json: Json::parse(block.to_string()).unwrap(),
        weight: Weight::Hint,
        issuer: origin().issuer,
        as_text: None,
    })
}

fn answers() -> impl Strategy<Value = Vec<Content>> {
    let signature = "[A-Za-z0-9+/]{8,80}";
    let block = prop_oneof![
        (".{0,20}", signature).prop_map(|(text, signature)| thought(&text, &signature, false)),
        signature.prop_map(|signature| thought("", &signature, true)),
        ".{1,20}".prop_map(Content::text),
        ".{0,9}".prop_map(|query| {
            record(UPSTREAM, json!({"type": "server_tool_use", "id": "s", "input": {"query": query}}))
        }),
        "[a-z]{12}".prop_map(|id| {
            Content::Call(ToolCall::function(id.into(), "look".into(), Arguments::Text("{}".into())))
        }),
    ];
    prop::collection::vec(block, 1..8)
}

fn sealed(client: Protocol, origin: Origin, answer: &[Content]) -> Undo {
    let mut undo = Undo::new(origin.protocol, client, Vec::new());
    undo.seal(Seal::new(client, origin));
    let reply = Reply { blocks: answer.iter().cloned().map(Block::from).collect(), ..Reply::default() };
    undo.reply(&reply, &mut Notes::default());
    undo
}

/// A request of `client` that sends `blocks` back.
fn replay(client: Protocol, blocks: Vec<Block>) -> Request {
    let user = || Turn::new(Role::User, vec![Block::text("Go on.", At::default())], At::default()).into();
    let turns = vec![user(), Turn::new(Role::Assistant, blocks, At::default()).into(), user()];
    Request { protocol: Some(client), turns, ..Request::default() }
}

fn rewrite(blocks: &mut [Block], mut change: impl FnMut(&mut Text, &mut Text)) {
    for block in blocks {
        if let Content::Reasoning(Reasoning { text, state: Some(state) }) = &mut block.content {
            change(text, &mut state.value);
        }
    }
}

fn contents(request: &Request) -> Vec<Content> {
    request.turns[1].blocks.iter().map(|block| block.content.clone()).collect()
}

fn send(request: &Request, protocol: Protocol, model: &str) -> Translated {
    static REGISTRY: std::sync::LazyLock<Registry> = std::sync::LazyLock::new(Registry::builtin);
    let capabilities = REGISTRY.capabilities(model, protocol, None);
    translate::request(request, Target { protocol, model, capabilities: &capabilities, issuer: None })
}

fn text(sent: &Translated) -> &str {
    str::from_utf8(&sent.body).unwrap()
}

fn has(sent: &Translated, code: &str) -> bool {
    sent.notes.iter().any(|note| note.code == code)
}

fn decode(protocol: Protocol, body: Value) -> Request {
    Request::decode(protocol, body.to_string().into()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn p04_envelopes_give_the_answer_back_in_any_alphabet_with_summaries_blanked(answer in answers()) {
        for client in CARRIERS {
            for alphabet in [STANDARD, URL_SAFE, URL_SAFE_NO_PAD] {
                let mut shown = sealed(client, origin(), &answer).shown.blocks;
                rewrite(&mut shown, |text, value| {
                    *text = Text::default();
                    *value = alphabet.encode(STANDARD.decode(value.escaped()).unwrap()).into();
                });
                let mut request = replay(client, shown);
                state::open(&mut request);
                prop_assert_eq!(contents(&request), &answer[..]);
            }
        }
    }

    #[test]
    fn a_kept_record_gives_the_answer_back_from_its_joined_text_and_its_calls(mut answer in answers()) {
        // Such a client cannot say that text followed a call, or where one text ended and the next began.
        let calls = answer.iter().position(|block| matches!(block, Content::Call(_))).unwrap_or(answer.len());
        let after: Vec<_> = answer.drain(calls..).filter(|block| !matches!(block, Content::Text { .. })).collect();
        answer.dedup_by(|one, other| matches!((one, other), (Content::Text { .. }, Content::Text { .. })));
        answer.extend(after);
        let undo = sealed(Protocol::Chat, origin(), &answer);
        let said = Text::join(undo.shown.blocks.iter().filter_map(Block::as_text), "");
        let calls = undo.shown.blocks.iter().filter(|block| block.as_call().is_some()).cloned();
        let mut request = replay(Protocol::Chat, [Block::text(said, At::default())].into_iter().chain(calls).collect());
        let gaps = Trail::of(&request).gaps;
        for (key, _, kept) in state::to_keep(undo.unsealed(), &origin(), Protocol::Chat, gaps[0].history, false) {
            let said = gaps[0].said(&request);
            prop_assert_eq!(key, said.by_id.unwrap_or(said.by_history(gaps[0].history)));
            Gap::fill(&mut request, [(&gaps[0], &Hidden::from_bytes(kept.to_bytes()).unwrap())]);
        }
        let mut restored = contents(&request);
        restored.retain(|block| *block != Content::text(""));
        prop_assert_eq!(restored, answer);
    }

    #[test]
    fn a_damaged_envelope_reaches_no_upstream(place in any::<prop::sample::Index>(), cuts in any::<bool>()) {
        let answer = [thought("Hm.", "U0VDUkVU", false), Content::text("Hi")];
        let mut shown = sealed(Protocol::Responses, origin(), &answer).shown.blocks;
        rewrite(&mut shown, |_, value| {
            let mut letters = value.to_string().trim_end_matches('=').to_owned();
            let place = "Interlingua".len() + place.index(letters.len() - "Interlingua".len());
            let other = if letters[place..].starts_with('A') { "B" } else { "A" };
            if cuts { letters.truncate(place) } else { letters.replace_range(place..=place, other) }
            *value = letters.into();
        });
        for protocol in Protocol::ALL {
            let sent = send(&replay(Protocol::Responses, shown.clone()), protocol, "any");
            prop_assert!(has(&sent, "state_damaged"));
            prop_assert!(!["Interlingua", "U0VDUkVU", "Hm."].iter().any(|part| text(&sent).contains(part)));
        }
    }
}

#[test]
fn a_forged_record_cannot_name_something_that_the_vendor_holds() {
    let forged = record(Protocol::Responses, json!({"type": "item_reference", "id": "msg_of_another_key"}));
    let origin = Origin { protocol: Protocol::Responses, ..origin() };
    let shown = sealed(Protocol::Messages, origin, &[forged, Content::text("Hi")]).shown.blocks;
    let sent = send(&replay(Protocol::Messages, shown), Protocol::Responses, "gpt-6.1-sol");
    assert!(has(&sent, "state_damaged") && !text(&sent).contains("another_key"), "{sent:?}");
}

#[test]
fn p03_unsigned_thinking_is_left_out_and_never_becomes_text() {
    let content =
        json!([{"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "text", "text": "Hi"}]);
    let user = json!({"role": "user", "content": "Go on."});
    let messages = json!([user, {"role": "assistant", "content": content}, user]);
    let request = decode(Protocol::Messages, json!({"model": "m", "max_tokens": 99, "messages": messages}));
    for protocol in Protocol::ALL {
        let sent = send(&request, protocol, if protocol == UPSTREAM { "claude-sonnet-5-5" } else { "any" });
        assert!(!text(&sent).contains("Hm.") && has(&sent, "reasoning_dropped"), "{sent:?}");
    }
}

#[test]
fn p06_reasoning_is_dropped_with_its_siblings_ids_and_when_nothing_follows_it() {
    let user = json!({"role": "user", "content": "Go on."});
    let input = json!([
        user,
        {"type": "reasoning", "id": "rs_hollow", "summary": []},
        {"type": "function_call", "id": "fc_paired", "call_id": "call_1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "call_1", "output": "Seen."},
        {"type": "reasoning", "id": "rs_cut", "summary": [], "encrypted_content": "gAAAA"},
        user,
    ]);
    let request = decode(Protocol::Responses, json!({"model": "m", "store": false, "input": input}));
    let sent = send(&request, Protocol::Responses, "gpt-6.1-sol");
    assert!(!["rs_hollow", "fc_paired", "rs_cut"].iter().any(|id| text(&sent).contains(id)), "{sent:?}");
    assert_eq!(text(&sent).matches("call_1").count(), 2);
    let dropped = sent.notes.iter().filter(|note| note.code == "reasoning_dropped");
    assert_eq!(dropped.map(|note| &note.path).collect::<Vec<_>>(), ["input[4]", "input[1]"]);
}

#[test]
fn an_accepted_request_keeps_its_reasoning_on_its_own_protocol() {
    let codes = ["reasoning_dropped", "signature_placeholder", "thinking_off", "state_damaged"];
    let mut touched = Vec::new();
    for protocol in Protocol::ALL {
        for recording in recordings::load(protocol).iter().filter(|one| one.generates() && one.succeeded()) {
            let Some(body) = recording.request.as_deref().filter(|_| recording.is_first_party()) else {
                continue;
            };
            let request = Request::decode(protocol, recordings::bytes(body)).unwrap();
            let in_path = recording.path.split("models/").nth(1).and_then(|rest| rest.split(':').next());
            let notes = send(&request, protocol, in_path.unwrap_or(&request.model)).notes;
            let notes = notes.iter().filter(|note| codes.contains(&&*note.code));
            touched.extend(notes.map(|note| format!("{}: {note}", recording.id)));
        }
    }
    assert!(touched.is_empty(), "{touched:#?}");
}

#[test]
fn p13_recorded_state_and_records_come_back_through_every_carrier() {
    let hidden = |blocks: &mut dyn Iterator<Item = &Block>| -> Vec<String> {
        let piece = |block: &Block| match &block.content {
            Content::Reasoning(Reasoning { text, state: Some(state) }) if !state.value.is_empty() => {
                Some(format!("{text} {} {}", state.value, state.redacted))
            }
            Content::Native(native) if native.weight == Weight::Hint => Some(native.json.as_str().into()),
            _ => None,
        };
        blocks.filter_map(piece).collect()
    };
    for upstream in Protocol::ALL {
        for recording in recordings::load(upstream).iter().filter(|one| one.generates() && one.succeeded()) {
            let Some(body) = recording.response.as_deref() else { continue };
            let body = Document::parse(recordings::bytes(body)).unwrap();
            let issued = hidden(&mut Reply::decode(upstream, body.root()).unwrap().blocks.iter());
            let clients = [&CARRIERS[..], &[UPSTREAM]].concat();
            for client in clients.into_iter().filter(|client| *client != upstream && !issued.is_empty()) {
                let shown = translate::reply(upstream, client, &body, &ReplyContext::default());
                let Ok(shown) = Reply::decode(client, Document::parse(shown.body).unwrap().root()) else {
                    continue;
                };
                let mut request = replay(client, shown.blocks);
                state::open(&mut request);
                assert!(hidden(&mut request.blocks()) == issued, "{} through {client}", recording.id);
            }
        }
    }
}
