//! Conversations, replies and events, against the strict simulator.

use std::borrow::BorrowMut;

use interlingua::ledger::{GroupBy, Query};
use interlingua::{
    Attachment, Client, Config, Conversation, Decimal, Ending, ErrorClass, Event, Events, LossPolicy, Note,
    Protocol, Reply, Tier, Tool, ToolChoice,
};
use interlingua_sim::{Outcome, Record, Script, Simulator};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const CLAUDE: &str = "messages/claude-sonnet-5-5";
const GPT: &str = "responses/gpt-6.1-sol";
const GEMINI: &str = "generate-content/gemini-3.8-flash";
const INTERACTIONS: &str = "interactions/gemini-3.8-flash";
const CHAT: &str = "chat/gpt-4.1";
const MODELS: [&str; 5] = [CLAUDE, GPT, GEMINI, INTERACTIONS, CHAT];

struct World {
    sim: Simulator,
    client: Client,
}

impl World {
    async fn start() -> Self {
        let sim = Simulator::start().await.unwrap();
        Self { client: client(&sim), sim }
    }

    fn script(&self, script: Value) {
        self.sim.push(Script::from_json(script).unwrap());
    }

    fn last(&self) -> Record {
        self.sim.records(None).pop().unwrap()
    }

    async fn answer(&self, chat: &mut Conversation, streams: bool) -> Reply {
        if !streams {
            return self.client.reply(chat).await.unwrap();
        }
        match collect(self.client.stream(chat)).await.pop() {
            Some(Event::Completed(reply)) => *reply,
            other => panic!("{other:?}"),
        }
    }
}

fn client(sim: &Simulator) -> Client {
    let mut text = format!("routes.smart.targets = ['{CLAUDE}', '{GPT}']\n");
    let providers = Protocol::ALL.map(|protocol| (protocol.name(), protocol));
    for (name, protocol) in providers.into_iter().chain([("other", Protocol::Messages)]) {
        let url = sim.url();
        text += &format!(
            "[providers.{name}]\nprotocol = '{protocol}'\nbase_url = '{url}'\napi_key_env = '{name}'\n"
        );
    }
    Client::from_config(Config::parse(&text, &|name| Some(format!("key-of-{name}"))).unwrap()).unwrap()
}

/// Also checks what holds for every stream.
async fn collect(mut stream: Events<impl BorrowMut<Conversation>>) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(event) = stream.next().await {
        let json = serde_json::to_value(&event).unwrap();
        assert_eq!(json["type"], event.name());
        assert_eq!(serde_json::from_value::<Event>(json).unwrap(), event);
        events.push(event);
    }
    assert_eq!(events.iter().position(Event::is_last), Some(events.len() - 1), "{events:?}");
    assert_eq!(stream.next().await, None);
    events
}

fn names(events: &[Event]) -> Vec<&'static str> {
    let mut names: Vec<_> = events.iter().map(Event::name).collect();
    names.dedup();
    names
}

fn paths<'a>(notes: &'a [Note], code: &str) -> Vec<&'a str> {
    notes.iter().filter(|note| note.code == code).map(|note| &*note.path).collect()
}

fn reloaded(chat: &Conversation) -> Conversation {
    let loaded = serde_json::from_value(serde_json::to_value(chat).unwrap()).unwrap();
    assert_eq!(*chat, loaded);
    loaded
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Place {
    /// In English.
    city: String,
    floor: Option<u8>,
}

fn asking_weather(model: &str) -> Conversation {
    let mut chat = Conversation::new(model);
    chat.instructions("Be brief. rounds=3").tier(Tier::Standard).summaries(true);
    chat.tool(Tool::new::<Place>("weather", "The weather")).user("Is it cold?");
    chat
}

#[tokio::test]
async fn a_saved_tool_loop_changes_vendor_and_comes_back_with_its_state() {
    let mut world = World::start().await;
    for (first, second) in MODELS.into_iter().flat_map(|first| MODELS.map(|second| (first, second))) {
        for streams in [false, true] {
            let (mut chat, mut sent) = (asking_weather(first), Vec::new());
            for model in [first, second, first] {
                let reply = world.answer(chat.model(model), streams).await;
                assert_eq!((reply.ending, &*reply.target), (Ending::ToolCalls, model));
                reply.calls[0].parse::<Place>().unwrap();
                chat = reloaded(chat.tool_result(&reply.calls[0].id, "sleet"));
                sent.push(world.last());
            }
            assert_eq!(sent[0].issued.is_empty(), first == CHAT);
            let has = |record: &Record| sent[0].issued.iter().all(|one| record.received.contains(one));
            assert!(has(&sent[2]), "{first} did not get its state back after {second}");
            assert!(first == CHAT || has(&sent[1]) == (first == second), "{first} then {second}");
            assert!(world.answer(&mut chat, streams).await.text.contains("sleet"));
        }
        world.client = client(&world.sim);
    }
    assert_eq!(world.sim.totals(None).rejected, 0);
}

#[tokio::test]
async fn state_goes_to_no_other_account_and_the_note_names_its_place() {
    let world = World::start().await;
    let mut chat = Conversation::new(CLAUDE);
    world.script(json!({"reply": {"reasoning": "Hm.", "text": "Hello."}}));
    world.answer(chat.user("Hi"), false).await;
    let mut chat = reloaded(chat.model("other/claude-sonnet-5-5").user("And?"));

    let error = world.client.reply(chat.clone().loss(LossPolicy::Strict)).await.unwrap_err();
    assert_eq!((error.class, error.retryable), (ErrorClass::InvalidRequest, false));
    assert_eq!(paths(&error.receipt.notes, "reasoning_dropped"), ["turns[1].blocks[0]"]);

    let reply = world.answer(chat.temperature(0.5), false).await;
    assert_eq!(paths(&reply.notes, "reasoning_dropped"), ["turns[1].blocks[0]"]);
    assert_eq!(paths(&reply.notes, "sampling_dropped"), ["temperature"]);
    assert!(world.last().received.is_empty());
}

#[tokio::test]
async fn the_events_add_up_to_the_reply() {
    let world = World::start().await;
    for model in MODELS {
        let calls = json!([{"name": "weather", "arguments": {"city": "Zürich"}}, {"name": "weather", "arguments": {}}]);
        world.script(
            json!({"reply": {"reasoning": "Look it up.", "text": "One \"moment\"\n", "calls": calls}}),
        );
        let events = collect(world.client.stream(asking_weather(model))).await;
        let (start, args) = ("tool_call_start", "tool_call_args");
        let all = ["reasoning_summary", "text_delta", start, args, start, args, "usage", "completed"];
        assert_eq!(names(&events), all[usize::from(model == CHAT)..], "{model}");
        let Some(Event::Completed(reply)) = events.last() else { panic!() };
        let (mut said, mut thought, mut called) = (String::new(), String::new(), Vec::new());
        for event in events.clone() {
            match event {
                Event::TextDelta { text } => said += &text,
                Event::ReasoningSummary { text } => thought += &text,
                Event::ToolCallStart { id, name } => called.push([id, name, String::new()]),
                Event::ToolCallArgs { id, delta } => {
                    called.iter_mut().find(|call| call[0] == id).unwrap()[2] += &delta;
                }
                Event::Usage { usage, cost, .. } => assert_eq!((usage, cost), (reply.usage, reply.cost)),
                _ => {}
            }
        }
        assert_eq!((&*said, &said, &thought), ("One \"moment\"\n", &reply.text, &reply.reasoning));
        let calls = reply.calls.iter().map(|call| [&call.id, &call.name, &call.arguments].map(String::clone));
        assert_eq!(called, calls.collect::<Vec<_>>());
        assert_eq!(reply.calls[0].parse(), Ok(Place { city: "Zürich".into(), floor: None }));
        assert_eq!(reply.calls[1].parse::<Place>().unwrap_err().class, ErrorClass::ToolFailure);
        assert_eq!(reply.usage.unwrap().total(), world.last().usage.total());
    }
}

#[tokio::test]
async fn a_broken_stream_ends_in_one_error_and_leaves_the_conversation_as_it_was() {
    let world = World::start().await;
    for model in MODELS {
        let mut chat = Conversation::new(model);
        let before = chat.user("Hi").clone();
        let reply = json!({"reasoning": "Let me think.", "text": "The first of many words."});
        world.script(json!({"reply": reply, "fault": {"kind": "cut", "after": "first_content"}}));
        let events = collect(world.client.stream(&mut chat)).await;
        let last = serde_json::to_value(events.last()).unwrap();
        assert_eq!(
            [&last["class"], &last["retryable"]],
            [&json!("interrupted_stream"), &json!(true)],
            "{last}"
        );
        assert_eq!(last["target"], model);
        assert!(last["cost"].as_str().unwrap().parse::<Decimal>().unwrap() > Decimal::ZERO);
        assert_eq!(chat, before);
    }
    let events = collect(world.client.stream(Conversation::new("no-such-model").user("Hi"))).await;
    assert!(matches!(&events[..], [Event::Error(error)] if error.class == ErrorClass::UnknownModel));
}

#[tokio::test]
async fn a_fallback_is_unseen_in_the_events_and_counted_in_the_task() {
    let world = World::start().await;
    world.script(json!({"protocol": "messages", "times": 0, "fault": {"kind": "cut", "after": "opening"}}));
    world.script(json!({"reply": {"text": "Here."}}));
    let mut chat = Conversation::new("smart");
    chat.task("job-1").user("Hi");
    // An owned conversation makes a stream that can move to another task.
    let events = tokio::spawn(collect(world.client.stream(chat))).await.unwrap();
    assert_eq!(names(&events), ["text_delta", "usage", "completed"]);
    let Some(Event::Completed(reply)) = events.last() else { panic!() };
    assert_eq!((&*reply.text, &*reply.target), ("Here.", GPT));
    let tasks = world.client.ledger().report(Query { by: GroupBy::Task, ..Query::default() }).await.unwrap();
    assert_eq!((tasks[0].name.as_deref(), tasks[0].fallbacks), (Some("job-1"), 1));
    assert_eq!(tasks[0].cost, Some(reply.cost.unwrap()));
}

#[tokio::test]
async fn dropping_the_events_hangs_up() {
    let world = World::start().await;
    world.script(json!({"fault": {"kind": "stall", "after": "first_content"}}));
    let mut chat = Conversation::new(CHAT);
    let before = chat.user("Hi").clone();
    assert_eq!(world.client.stream(&mut chat).next().await.unwrap().name(), "text_delta");
    while world.last().outcome == Outcome::Pending {
        tokio::task::yield_now().await;
    }
    assert_eq!((world.last().outcome, chat), (Outcome::HungUp, before));
}

#[tokio::test]
async fn typed_output_works_on_every_protocol_and_holds_for_one_turn() {
    #[derive(Deserialize, JsonSchema)]
    enum Mood {
        Calm,
        Loud(#[allow(dead_code)] u8),
    }
    let world = World::start().await;
    for model in MODELS {
        let mut chat = Conversation::new(model);
        world.client.reply_as::<Place>(chat.user("Where?")).await.unwrap();
        assert!(world.last().body.contains("In English."), "{model}");
        world.client.reply_as::<Vec<Place>>(chat.user("More?")).await.unwrap();
        world.client.reply_as::<Mood>(chat.user("How?")).await.unwrap();
        assert!(world.answer(chat.user("Thanks"), false).await.text.contains("You said: Thanks"));
    }
    assert_eq!(world.sim.totals(None).rejected, 0);
}

#[tokio::test]
async fn a_misfit_is_asked_again_unseen_and_a_cut_answer_says_why() {
    let world = World::start().await;
    let mut chat = Conversation::new(CLAUDE);
    for floor in [300, 3] {
        let text = json!({"city": "Oslo", "floor": floor}).to_string();
        world.script(json!({"reply": {"reasoning": "Hm.", "text": text}}));
    }
    let reply = world.answer(chat.output::<Place>().user("Where?"), true).await;
    assert_eq!(reply.parse(), Ok(Place { city: "Oslo".into(), floor: Some(3) }));
    assert_eq!(paths(&reply.notes, "asked_again"), ["reply"]);

    let before = chat.user("Again").clone();
    world.script(json!({"reply": {"text": "{\"city\":", "ending": "length"}}));
    let error = world.client.reply_as::<Place>(&mut chat).await.unwrap_err();
    assert!(error.message.contains("output limit") && error.receipt.cost.is_some(), "{error:?}");
    assert_eq!((chat, world.sim.totals(None).rejected), (before, 0));
}

#[tokio::test]
async fn attachments_reach_every_protocol_or_are_refused_by_place() {
    let (world, folder) = (World::start().await, tempfile::tempdir().unwrap());
    let (pdf, odd) = (folder.path().join("bill.PDF"), folder.path().join("bill.xyz"));
    [&pdf, &odd].into_iter().for_each(|file| std::fs::write(file, "%PDF-1.7").unwrap());
    for model in MODELS {
        let mut chat = Conversation::new(model);
        chat.user("Look").attach(Attachment::file(&pdf).unwrap());
        chat.attach(Attachment::bytes("image/png", b"\x89PNG\r\n\x1a\n"));
        chat.attach(Attachment::bytes("text/plain", "plain words"));
        chat.attach(Attachment::url("image/png", "https://example.com/cat"));
        world.answer(&mut reloaded(&chat), false).await;
        for piece in ["JVBERi0xLjc=", "iVBORw0KGgo=", "https://example.com/cat"] {
            assert!(world.last().body.contains(piece), "{model} lacks {piece}");
        }
    }
    let mut chat = Conversation::new(CLAUDE);
    let error = world.client.reply(chat.user("Hear").attach(Attachment::bytes("audio/wav", "RIFF"))).await;
    assert!(error.unwrap_err().message.contains("turns[0].blocks[1]"));
    assert!(Attachment::file(&odd).unwrap_err().to_string().contains("bill.xyz: its extension"));
    assert!(Attachment::file("absent.png").unwrap_err().to_string().contains("absent.png"));
}

#[tokio::test]
async fn settings_reach_the_vendor() {
    let world = World::start().await;
    let mut chat = asking_weather(CHAT);
    chat.tool_choice(ToolChoice::Named("weather".into())).max_output_tokens(99).temperature(0.7).stop("END");
    let reply = world.answer(&mut chat, false).await;
    let body = world.last().json();
    assert_eq!(body["tool_choice"]["function"]["name"], "weather");
    assert_eq!([&body["max_completion_tokens"], &body["temperature"]], [&json!(99), &json!(0.7)]);
    assert_eq!(body["stop"], json!(["END"]));
    assert!(reply.notes.iter().all(|note| !note.path.is_empty()), "{:?}", reply.notes);
}

#[tokio::test]
async fn a_search_gives_citations_and_its_record_goes_back() {
    let world = World::start().await;
    let mut chat = Conversation::new(CLAUDE);
    let reply = world.answer(chat.web_search(true).user("News?"), true).await;
    assert!(reply.citations[0].url.is_some());
    world.answer(reloaded(&chat).user("More"), false).await;
    assert!(world.last().body.contains("web_search_tool_result"));
    world.answer(reloaded(&chat).model(GPT).user("More"), false).await;
    assert_eq!(world.sim.totals(None).rejected, 0);
}

#[tokio::test]
async fn a_wire_request_opens_a_conversation_and_keeps_its_own_paths() {
    let world = World::start().await;
    let mut body = json!({
        "model": CLAUDE, "stream": true, "seed": 7,
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "tools": (["clock", "weather"].map(|name| json!({"type": "function", "function": {"name": name}}))),
    });
    let mut chat = Conversation::decode(Protocol::Chat, body.to_string()).unwrap();
    let reply = world.answer(chat.tool(Tool::new::<Place>("weather", "")), false).await;
    assert_eq!(reply.calls.iter().map(|call| &*call.name).collect::<Vec<_>>(), ["clock", "weather"]);
    assert_eq!(paths(&reply.notes, "sampling_dropped"), ["seed"]);
    reply.calls[1].parse::<Place>().unwrap();
    chat.tool_result(&reply.calls[0].id, "noon").tool_error(&reply.calls[1].id, "no sky");
    for model in MODELS {
        let text = world.answer(reloaded(&chat).model(model), true).await.text;
        assert!(text.contains("noon") && text.contains("no sky"), "{model}: {text}");
        assert!(world.last().body.contains("Be brief."));
    }
    body["n"] = 2.into();
    assert_eq!(Conversation::decode(Protocol::Chat, body.to_string()).unwrap_err().path.unwrap(), "n");
}

#[test]
fn version_1_of_the_saved_form_stays_readable_and_a_later_one_is_refused() {
    let state = json!({
        "protocol": "messages", "issuer": "a", "value": "c2ln", "id": null, "redacted": false,
        "follows": "18446744073709551615",
    });
    let citation = json!({"url": "u", "title": null, "quote": null, "span": {"start": 0, "end": 1}, "native": ["messages", "{}"]});
    let mut saved = json!({
        "version": 1, "model": "m", "task": "t", "loss": "strict", "tier": "deep", "output_schema": "{}",
        "tools": [{"name": "f", "description": "", "schema": "{\"b\":1,\"a\":2}", "strict": false}],
        "tool_choice": {"named": "f"}, "instructions": "Be brief.",
        "opening": {"protocol": "responses", "body": "{\"input\":\"Hi\"}"},
        "turns": [
            {"role": "assistant", "blocks": [
                {"type": "reasoning", "text": "Hm.", "state": state},
                {"type": "native", "protocol": "messages", "tag": "x", "json": "{}", "weight": "hint", "issuer": "a", "as_text": null},
                {"type": "text", "text": "So.", "citations": [citation]},
                {"type": "refusal", "text": "No."},
                {"type": "tool_call", "id": "1", "name": "f", "kind": "function", "arguments": "{}"},
            ]},
            {"role": "user", "blocks": [{"type": "tool_result", "id": "1", "is_error": false, "blocks": [
                {"type": "media", "kind": "image", "source": {"base64": "AA=="}, "mime": "image/png", "name": null, "detail": null},
            ]}]},
        ],
    });
    let chat: Conversation = serde_json::from_value(saved.clone()).unwrap();
    assert_eq!(serde_json::to_value(chat).unwrap(), saved);
    saved["version"] = 2.into();
    assert!(serde_json::from_value::<Conversation>(saved).unwrap_err().to_string().contains("version 2"));
}
