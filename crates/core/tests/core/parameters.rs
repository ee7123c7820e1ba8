//! Settings, tool choice, caching, media and headers, fitted to the registry's models.

use std::sync::LazyLock;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::adapt::{self, Adapted, Target, Undo};
use interlingua_core::model::{Arguments, Content, Reason, Reply, Request, ToolCall, Usage};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Registry;
use interlingua_core::stream::Event;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::recordings;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::builtin);

struct Sent {
    body: Value,
    headers: Vec<(&'static str, String)>,
    adapted: Adapted,
}

impl Sent {
    /// Each note as `kind code at path`.
    fn notes(&self) -> Vec<String> {
        let notes = self.adapted.notes.list().iter();
        notes.map(|note| note.to_string().split(':').next().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn noted(self, wanted: &str) -> Self {
        assert!(self.notes().iter().any(|note| note == wanted), "no `{wanted}` in {:?}", self.notes());
        self
    }

    /// The events that a client gets for the upstream's.
    fn undo(self, mut events: Vec<Event>) -> Vec<Event> {
        Undo::new(Chat, Messages, self.adapted.undo).events(&mut events, &mut Notes::default());
        events
    }
}

/// `model` may be `preset/model`.
fn exchange(request: &Request, to: Protocol, model: &str, client: &[(&str, &str)], denied: &[&str]) -> Sent {
    let (preset, model) = model.split_once('/').map_or((None, model), |(preset, id)| (Some(preset), id));
    let capabilities = REGISTRY.capabilities(model, to, preset);
    let target = Target { protocol: to, model, capabilities: &capabilities, issuer: None };
    let mut adapted = adapt::adapt(request, target);
    let denied: Vec<_> = denied.iter().map(|flag| flag.to_string()).collect();
    let headers = adapt::headers(&mut adapted, target, client.iter().copied(), &denied);
    let body = serde_json::from_slice(&adapted.encode(target).into_bytes()).unwrap();
    Sent { body, headers, adapted }
}

/// A one-line conversation with these `members`.
fn ask(from: Protocol, members: Value) -> Request {
    let mut body = match from {
        Chat => json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}),
        Messages => {
            json!({"model": "m", "max_tokens": 4000, "messages": [{"role": "user", "content": "Hi"}]})
        }
        Responses | Interactions => json!({"model": "m", "input": "Hi"}),
        GenerateContent => json!({"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}),
    };
    body.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    Request::decode(from, body.to_string().into()).unwrap()
}

fn send(from: Protocol, members: Value, to: Protocol, model: &str) -> Sent {
    exchange(&ask(from, members), to, model, &[], &[])
}

fn chat_tools() -> Value {
    let tool =
        |name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
    json!([tool("a"), tool("b")])
}

fn user(content: Value) -> Value {
    json!({"messages": [{"role": "user", "content": content}]})
}

#[test]
fn p32_output_limits_stay_within_the_models_range() {
    let probe = send(Messages, json!({"max_tokens": 1}), Responses, "gpt-6-sol");
    assert_eq!(probe.noted("changed limit_changed at max_tokens").body["max_output_tokens"], 16);
    assert_eq!(
        send(Messages, json!({"max_tokens": 99_000}), Chat, "gpt-4o").body["max_completion_tokens"],
        16_384
    );
    assert_eq!(send(Chat, json!({}), Messages, "claude-haiku-4-5").body["max_tokens"], 64_000);
    assert_eq!(send(Chat, json!({}), Messages, "new").body["max_tokens"], 32_000);
    let old =
        send(Chat, json!({"max_tokens": 50}), Chat, "gpt-5.5").noted("changed limit_renamed at max_tokens");
    assert_eq!((&old.body["max_completion_tokens"], &old.body["max_tokens"]), (&json!(50), &Value::Null));
    assert_eq!(send(Chat, json!({"max_tokens": 50}), Chat, "gpt-4o").body["max_tokens"], 50);
}

#[test]
fn p32_effort_becomes_what_each_claude_takes() {
    let (adaptive, off) = (json!({"type": "adaptive"}), json!({"type": "disabled"}));
    let budget = |tokens| json!({"type": "enabled", "budget_tokens": tokens});
    for (effort, model, thinking, level) in [
        ("high", "claude-opus-5-6", &adaptive, json!("high")),
        ("minimal", "claude-opus-5-6", &adaptive, json!("low")),
        ("deep", "claude-opus-4-8", &adaptive, json!("high")),
        ("xhigh", "claude-opus-4-6", &adaptive, json!("high")),
        ("medium", "claude-haiku-4-5", &budget(8192), Value::Null),
        ("max", "claude-haiku-4-5", &budget(48_000), Value::Null),
        ("fast", "claude-opus-4-5", &budget(2048), json!("low")),
        ("none", "claude-haiku-5-5", &off, Value::Null),
        ("none", "claude-sonnet-5-5", &json!({"type": "between_tools"}), Value::Null),
        ("none", "claude-fable-5-2", &Value::Null, json!("low")),
    ] {
        let body = send(Chat, json!({"reasoning_effort": effort}), Messages, model).body;
        assert_eq!(
            (&body["thinking"], &body["output_config"]["effort"]),
            (thinking, &level),
            "{effort} {model}"
        );
    }
    send(Chat, json!({"reasoning_effort": "none"}), Messages, "claude-fable-5-2")
        .noted("dropped effort_dropped at reasoning_effort");
    let tight = json!({"reasoning_effort": "high", "max_completion_tokens": 500});
    let tight =
        send(Chat, tight, Messages, "claude-haiku-4-5").noted("dropped effort_dropped at reasoning_effort");
    assert_eq!(tight.body["thinking"], Value::Null);
    let too_high = json!({"thinking": off, "output_config": {"effort": "max"}});
    assert_eq!(send(Messages, too_high, Messages, "claude-opus-5").body["output_config"]["effort"], "high");
}

#[test]
fn p32_thinking_becomes_a_level_or_a_budget_elsewhere() {
    let budget = json!({"thinking": {"type": "enabled", "budget_tokens": 31_999}, "max_tokens": 32_000});
    let (off, adaptive) =
        (json!({"thinking": {"type": "disabled"}}), json!({"thinking": {"type": "adaptive"}}));
    for (members, model, level) in [
        (&budget, "gpt-6-sol", json!("high")),
        (&budget, "gpt-4o", Value::Null),
        (&off, "gpt-6-sol", json!("none")),
        (&off, "gpt-5", json!("minimal")),
        (&off, "gpt-4o", Value::Null),
        (&adaptive, "gpt-5.4", json!("medium")),
        (&adaptive, "gpt-6-sol", Value::Null),
    ] {
        assert_eq!(
            send(Messages, members.clone(), Chat, model).body["reasoning_effort"],
            level,
            "{members} {model}"
        );
    }
    let config = |members: &Value, model| {
        send(Messages, members.clone(), GenerateContent, model).body["generationConfig"]["thinkingConfig"]
            .clone()
    };
    assert_eq!(config(&budget, "gemini-2.5-flash")["thinkingBudget"], 24_576);
    assert_eq!(config(&off, "gemini-2.5-flash")["thinkingBudget"], 0);
    assert_eq!(config(&off, "gemini-2.5-pro")["thinkingBudget"], 128);
    assert_eq!(config(&budget, "gemini-helium"), json!({"thinkingLevel": "HIGH"}));
    let own =
        send(Messages, budget, Messages, "claude-opus-5-6").noted("changed effort_changed at thinking").body;
    assert_eq!((&own["thinking"], &own["output_config"]["effort"]), (&adaptive["thinking"], &json!("high")));
}

#[test]
fn a_portable_tier_is_taken_in_every_protocol_and_never_sent() {
    for (tier, level) in [("fast", "low"), ("standard", "medium"), ("deep", "high")] {
        for (from, members) in [
            (Chat, json!({"reasoning_effort": tier})),
            (Responses, json!({"reasoning": {"effort": tier}})),
            (Messages, json!({"output_config": {"effort": tier}})),
            (GenerateContent, json!({"generationConfig": {"thinkingConfig": {"thinkingLevel": tier}}})),
            (Interactions, json!({"generation_config": {"thinking_level": tier}})),
        ] {
            for to in Protocol::ALL {
                let body = send(from, members.clone(), to, "new").body.to_string().to_lowercase();
                assert!(body.contains(level) && !body.contains(tier), "{from} to {to}: {body}");
            }
        }
    }
}

#[test]
fn summaries_are_asked_for_only_where_the_model_thinks() {
    let wanted = json!({"reasoning": {"summary": "auto"}});
    let claude = send(Responses, wanted.clone(), Messages, "claude-opus-5-6").body;
    assert_eq!(claude["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    let old =
        send(Responses, wanted, Responses, "gpt-4.1").noted("dropped summaries_dropped at reasoning.summary");
    assert_eq!(old.body["reasoning"], Value::Null);
}

#[test]
fn p32_sampling_is_sent_only_where_it_is_taken() {
    let both = json!({"temperature": 1.5, "top_p": 0.9});
    let sent = |members: &Value, to, model| {
        let body = send(Chat, members.clone(), to, model).body;
        json!([body["temperature"], body["top_p"]])
    };
    assert_eq!(sent(&both, Messages, "claude-opus-5-6"), json!([null, null]));
    assert_eq!(sent(&both, Messages, "claude-haiku-4-5"), json!([1, null]));
    assert_eq!(sent(&both, Chat, "gpt-6-sol"), json!([null, null]));
    assert_eq!(sent(&both, Chat, "gpt-5.4"), json!([1.5, 0.9]));
    assert_eq!(sent(&both, Chat, "openai/new"), json!([1.5, 0.9]));
    assert_eq!(sent(&json!({"temperature": 0.2, "reasoning_effort": "none"}), Chat, "gpt-6-sol")[0], 0.2);
    let thinking = json!({"temperature": 0.2, "reasoning_effort": "low"});
    send(Chat, thinking, Messages, "claude-haiku-4-5").noted("dropped sampling_dropped at temperature");
}

fn call(name: &str) -> Content {
    Content::Call(ToolCall::function(name.into(), name.into(), Arguments::Text("{}".into())))
}

/// A text in these `pieces`, and then a call.
fn stream(pieces: &[&str]) -> Vec<Event> {
    let mut events = vec![Event::Start(Default::default(), Usage::default()), Event::Open(Content::text(""))];
    events.extend(pieces.iter().filter(|piece| !piece.is_empty()).map(|piece| Event::Delta((*piece).into())));
    events.push(Event::Close(Content::text(pieces.concat())));
    events.extend(Event::of_block(call("a")));
    events.push(Event::End(Reason::ToolUse.into(), Some(Usage { output: 7, ..Usage::default() })));
    events
}

fn fold(events: &[Event]) -> Reply {
    let mut reply = Reply::default();
    events.iter().for_each(|event| reply.fold(event));
    reply
}

#[test]
fn p31_stop_sequences_that_cannot_be_sent_are_kept_here() {
    let sent =
        send(Chat, json!({"stop": ["END"]}), Responses, "gpt-6-sol").noted("changed stop_emulated at stop");
    assert!(!sent.body.to_string().contains("END"));
    let reply = fold(&sent.undo(stream(&["one E", "N", "D two"])));
    assert_eq!(reply.blocks, [Content::text("one ").into()]);
    assert_eq!(
        (reply.ending.reason, reply.usage.unwrap().output),
        (Reason::StopSequence(Some("END".into())), 7)
    );
    let five = send(Messages, json!({"stop_sequences": ["1", "2", "3", "4", "5"]}), Chat, "gpt-4o");
    assert_eq!(five.body["stop"], json!(["1", "2", "3", "4"]));
    assert_eq!(fold(&five.undo(stream(&["a5b"]))).blocks, [Content::text("a").into()]);
    let blank = send(Chat, json!({"stop": ["\n", "x"]}), Messages, "claude-opus-5-6");
    assert_eq!(blank.noted("changed stop_emulated at stop").body["stop_sequences"], json!(["x"]));
    assert!(send(Chat, json!({"stop": ["x"]}), Messages, "claude-opus-5-6").adapted.undo.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(31),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn p31_a_stop_is_found_wherever_the_deltas_break(
        pieces in prop::collection::vec(letters(0..4), 0..8),
        stops in prop::collection::vec(letters(1..5), 1..4),
    ) {
        let whole = pieces.concat();
        // What a model that wrote letter by letter would have given.
        let cut = (0..=whole.len()).filter_map(|end| whole.get(..end)).find_map(|so_far| {
            stops.iter().filter_map(|stop| so_far.strip_suffix(stop.as_str())).min_by_key(|rest| rest.len())
        });
        let pieces: Vec<_> = pieces.iter().map(String::as_str).collect();
        let events = send(Messages, json!({"stop_sequences": stops}), Chat, "gpt-6-sol").undo(stream(&pieces));
        let text = events.iter().take_while(|event| !matches!(event, Event::Close(_)));
        let streamed: String =
            text.filter_map(|event| if let Event::Delta(text) = event { Some(text.to_string()) } else { None }).collect();
        prop_assert_eq!(&streamed, cut.unwrap_or(&whole));
        let blocks = fold(&events).blocks;
        prop_assert_eq!(blocks[0].as_text().unwrap().to_string(), streamed);
        prop_assert_eq!(blocks.len(), if cut.is_some() { 1 } else { 2 });

        // The same pieces, as a block each.
        let blocks = pieces.iter().map(|piece| Content::text(*piece).into()).collect();
        let apart = Reply { blocks, ..Reply::default() }.events().collect();
        let events = send(Messages, json!({"stop_sequences": stops}), Chat, "gpt-6-sol").undo(apart);
        let (mut texts, mut open) = (String::new(), None);
        for event in events {
            match event {
                Event::Open(_) => prop_assert!(open.replace(String::new()).is_none()),
                Event::Delta(text) => open.as_mut().unwrap().push_str(&text.to_str()),
                Event::Close(Content::Text { text, .. }) => {
                    prop_assert_eq!(open.take(), Some(text.to_string()));
                    texts += &text.to_str();
                }
                _ => prop_assert!(open.is_none()),
            }
        }
        prop_assert_eq!(texts, cut.unwrap_or(&whole));
    }
}

fn letters(count: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(&['a', '\n', '語'][..]), count).prop_map(String::from_iter)
}

#[test]
fn p31_several_answers_are_blocked_where_they_cannot_arrive() {
    let blocked = "blocked candidates_unsupported at n";
    send(Chat, json!({"n": 2}), Chat, "claude-opus-5-6").noted(blocked);
    send(Chat, json!({"n": 2}), Interactions, "gemini-2.5-flash").noted(blocked);
    send(Chat, json!({"n": 2, "stream": true}), GenerateContent, "gemini-2.5-flash").noted(blocked);
    send(Chat, json!({"n": 2, "stream": true, "stop": "x"}), Chat, "gpt-6-sol").noted(blocked);
    assert_eq!(send(Chat, json!({"n": 2, "stream": true}), Chat, "gpt-6-sol").notes(), [""; 0]);
    let gemini = send(Chat, json!({"n": 2}), GenerateContent, "gemini-2.5-flash");
    assert_eq!(gemini.body["generationConfig"]["candidateCount"], 2);
}

#[test]
fn p31_a_ban_on_parallel_calls_passes_only_the_first() {
    let ban = json!({"tools": chat_tools(), "parallel_tool_calls": false});
    let sent = send(Chat, ban, Interactions, "gemini-3.8-flash");
    assert_eq!(sent.notes(), ["changed parallel_ban_emulated at parallel_tool_calls"]);
    let reply = Reply {
        blocks: vec![call("a").into(), call("b").into(), Content::text("x").into()],
        ..Reply::default()
    };
    assert_eq!(
        fold(&sent.undo(reply.events().collect())).blocks,
        [call("a").into(), Content::text("x").into()]
    );
}

#[test]
fn p31_tools_are_blocked_on_an_endpoint_that_refuses_them() {
    let tools = json!({"tools": chat_tools()});
    send(Chat, tools.clone(), Chat, "gpt-6.1-sol").noted("blocked tools_unsupported at tools[0]");
    send(Chat, tools.clone(), Chat, "gpt-6-sol").noted("dropped reasoning_off_for_tools at tools[0]");
    send(Chat, tools.clone(), Chat, "gpt-4o-search-preview").noted("blocked tools_unsupported at tools[0]");
    assert!(
        !send(Chat, tools, Responses, "gpt-6.1-sol").notes().iter().any(|note| note.starts_with("blocked"))
    );
    let unreasoned = json!({"tools": chat_tools(), "reasoning_effort": "none"});
    assert_eq!(send(Chat, unreasoned, Chat, "gpt-6-sol").notes(), [""; 0]);
}

#[test]
fn an_allowed_list_narrows_the_tools() {
    let choosing = |name| {
        let allowed =
            json!({"mode": "required", "tools": [{"type": "function", "function": {"name": name}}]});
        json!({"tools": chat_tools(), "tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}})
    };
    let body = send(Chat, choosing("b"), Messages, "claude-opus-5")
        .noted("changed tools_narrowed at tool_choice")
        .body;
    assert_eq!((body["tools"].as_array().unwrap().len(), &body["tools"][0]["name"]), (1, &json!("b")));
    assert_eq!(body["tool_choice"], json!({"type": "any"}));
    send(Chat, choosing("c"), Messages, "claude-opus-5")
        .noted("blocked tool_choice_unsupported at tool_choice");
}

#[test]
fn p32_a_call_that_cannot_be_forced_is_asked_for_and_checked() {
    let named = json!({"type": "function", "function": {"name": "b"}});
    for (model, effort) in [("claude-opus-5-6", Value::Null), ("claude-haiku-4-5", json!("low"))] {
        let members = json!({"tools": chat_tools(), "tool_choice": named, "reasoning_effort": effort});
        let sent = send(Chat, members, Messages, model).noted("changed tool_choice_emulated at tool_choice");
        assert_eq!(sent.body["tool_choice"], json!({"type": "auto"}));
        assert!(sent.body["system"].to_string().contains("`b`"));
        let reply = |name| Reply { blocks: vec![call(name).into()], ..Reply::default() };
        assert!(sent.adapted.guarantees.check(&reply("b")).is_ok());
        assert!(sent.adapted.guarantees.check(&reply("a")).is_err());
    }
    let forced =
        send(Chat, json!({"tools": chat_tools(), "tool_choice": named}), Messages, "claude-haiku-4-5");
    assert!(forced.adapted.guarantees.is_empty() && forced.body["tool_choice"]["name"] == "b");
    send(Chat, json!({"tool_choice": "required"}), Messages, "claude-opus-5-6")
        .noted("blocked tool_choice_unsupported at tool_choice");
}

#[test]
fn a_prefill_is_followed_by_a_request_to_carry_on_where_it_is_refused() {
    let prefill =
        json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "{"}]});
    for (to, model) in [(Messages, "claude-opus-5-6"), (Chat, "gpt-4o")] {
        let sent =
            send(Messages, prefill.clone(), to, model).noted("changed prefill_emulated at messages[1]");
        assert_eq!(sent.body["messages"][2]["role"], "user");
    }
    assert_eq!(send(Messages, prefill, Messages, "claude-haiku-4-5").notes(), [""; 0]);
}

fn marked(lifetimes: &[&str]) -> Value {
    let part = |ttl| json!({"type": "text", "text": "x", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": ttl}});
    let mut members = user(lifetimes.iter().map(part).collect());
    members["tools"] = chat_tools();
    members
}

#[test]
fn p39_markers_keep_within_the_limit_and_the_order() {
    let lifetimes = |sent: &Sent| {
        let parts = sent.body["messages"][0]["content"].as_array().unwrap().iter();
        parts.map(|part| part["cache_control"]["ttl"].clone()).collect::<Value>()
    };
    let five = send(Chat, marked(&["30m"; 5]), Messages, "claude-opus-5-6")
        .noted("dropped cache_mark_dropped at messages[0].content[0].prompt_cache_breakpoint");
    assert_eq!(
        (lifetimes(&five), &five.body["cache_control"]),
        (json!([null, "1h", "1h", "1h", "1h"]), &Value::Null)
    );
    let rising = send(Chat, marked(&["5m", "12h", "5m"]), Messages, "claude-opus-5-6");
    assert_eq!(lifetimes(&rising), json!(["1h", "1h", "5m"]));
    assert_eq!(rising.body["cache_control"], json!({"type": "ephemeral"}));
    let claude = user(json!([{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}]));
    let body = |model| send(Messages, claude.clone(), Chat, model).body.to_string();
    assert!(
        body("gpt-6-sol").contains("prompt_cache_breakpoint")
            && body("openrouter/m").contains("cache_control")
    );
    assert!(!body("gpt-5.5").contains("cache") && !body("new").contains("cache"));
}

#[test]
fn p39_a_conversation_that_recurs_is_cached_on_claude_unasked() {
    let turns = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "x"}));
    let cached =
        |from, members| send(from, members, Messages, "claude-opus-5-6").body["cache_control"].is_object();
    assert!(cached(Chat, json!({"messages": turns})) && cached(Chat, json!({"tools": chat_tools()})));
    assert!(!cached(Chat, json!({})) && !cached(Messages, json!({"messages": turns})));
}

#[test]
fn p39_a_long_cache_key_becomes_a_stable_short_one() {
    let key = |end: &str| {
        let sent = send(Chat, json!({"prompt_cache_key": "k".repeat(64) + end}), Chat, "gpt-6-sol");
        sent.body["prompt_cache_key"].as_str().unwrap().to_owned()
    };
    assert!(key("a").len() <= 64 && key("a") == key("a") && key("a") != key("b"));
    assert_eq!(key(""), "k".repeat(64));
}

#[test]
fn hosted_tools_are_mapped_dropped_or_blocked() {
    let fetch = json!({"type": "web_fetch_20260318", "name": "web_fetch"});
    let search = json!({"type": "web_search_20260318", "name": "web_search"});
    for tools in [json!([fetch]), json!([fetch, search])] {
        let sent = send(Messages, json!({"tools": tools}), Responses, "gpt-6-sol");
        assert_eq!(
            sent.noted("changed hosted_tool_changed at tools[0]").body["tools"],
            json!([{"type": "web_search"}])
        );
    }
    let unforced =
        send(Messages, json!({"tools": [search], "tool_choice": {"type": "auto"}}), Chat, "gpt-4o");
    assert_eq!(unforced.notes(), ["dropped hosted_tool_dropped at tools[0]"]);
    assert!(!unforced.body.to_string().contains("tool"));
    for choice in [json!({"type": "any"}), json!({"type": "tool", "name": "web_search"})] {
        let members = json!({"tools": [search], "tool_choice": choice});
        send(Messages, members.clone(), Chat, "gpt-4o")
            .noted("blocked hosted_tool_unsupported at tool_choice");
        send(Messages, members, Interactions, "gemini-3.8-flash")
            .noted("changed tool_choice_emulated at tool_choice");
    }
}

#[test]
fn p31_media_that_the_model_cannot_see_blocks_the_request() {
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    let audio = json!({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}});
    for (part, to, model, code) in [
        (image("data:image/heic;base64,AAAA"), Messages, "claude-opus-5-6", "media_unsupported"),
        (image("https://example.com/a.png"), Chat, "ollama/m", "media_unsupported"),
        (image("gs://bucket/a.png"), Messages, "claude-opus-5-6", "media_unsupported"),
        (audio, Chat, "gpt-6-sol", "media_unsupported"),
        (
            json!({"type": "file", "file": {"file_id": "file-1"}}),
            Messages,
            "claude-opus-5-6",
            "held_elsewhere",
        ),
        (json!({"type": "file", "file": {"file_id": "file-1"}}), Chat, "openrouter/m", "held_elsewhere"),
    ] {
        send(Chat, user(json!([part])), to, model)
            .noted(&format!("blocked {code} at messages[0].content[0]"));
    }
    let six = user(vec![image("https://example.com/a.png"); 6].into());
    send(Chat, six, Chat, "groq/m").noted("blocked media_too_many at messages[0].content[5]");
    let large = user(json!([image(&format!("data:image/png;base64,{}", "A".repeat(21 << 20)))]));
    send(Chat, large, Chat, "gpt-4o").noted("blocked media_too_large at messages[0].content[0]");
    let shot =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let nested = json!({"messages": [
        {"role": "user", "content": "Look"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "a", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [shot]}]},
    ]});
    send(Messages, nested, Chat, "o3-mini")
        .noted("blocked media_unsupported at messages[2].content[0].content[0]");
}

#[test]
fn text_documents_reach_every_target_as_text() {
    let file = |data: &str| {
        let file = json!({"filename": "a.csv", "file_data": format!("data:text/csv;base64,{data}")});
        user(json!([{"type": "file", "file": file}]))
    };
    let claude = send(Chat, file("YSxi"), Messages, "claude-opus-5-6").body;
    assert_eq!(claude["messages"][0]["content"][0]["source"]["data"], "a,b");
    let gpt =
        send(Chat, file("YSxi"), Chat, "gpt-4o").noted("changed document_as_text at messages[0].content[0]");
    assert_eq!(gpt.body["messages"][0]["content"], "[Document: a.csv]\na,b\n[End of document]");
    send(Chat, file("/w=="), Chat, "gpt-4o").noted("blocked media_unreadable at messages[0].content[0]");
    let plain =
        json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "hi"}});
    let sent = send(Messages, user(json!([plain])), Chat, "gpt-4o");
    assert_eq!(sent.body["messages"][0]["content"], "[Document]\nhi\n[End of document]");
}

#[test]
fn p36_flags_are_joined_and_a_denied_one_takes_its_fields_along() {
    let mut members = user(json!([{"type": "document", "source": {"type": "file", "file_id": "file_1"}}]));
    members["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    let request = ask(Messages, members);
    let (managed, files) = ("context-management-2025-06-27", "files-api-2025-04-14");
    let client = [("Anthropic-Beta", "new-flag, new-flag"), ("anthropic-beta", managed), ("cookie", "x")];
    let sent = exchange(&request, Messages, "claude-opus-5-6", &client, &[]);
    let version = ("anthropic-version", "2023-06-01".to_owned());
    assert_eq!(sent.headers, [version.clone(), ("anthropic-beta", format!("new-flag,{managed},{files}"))]);
    assert!(sent.body["context_management"].is_object() && sent.notes().is_empty());

    let sent = exchange(&request, Messages, "claude-opus-5-6", &client, &[managed])
        .noted("dropped beta_dropped at anthropic-beta")
        .noted("dropped beta_field_dropped at context_management");
    assert_eq!(
        (&sent.headers[1].1, &sent.body["context_management"]),
        (&format!("new-flag,{files}"), &Value::Null)
    );
    exchange(&request, Messages, "claude-opus-5-6", &client, &[files])
        .noted("blocked beta_refused at messages[0].content[0]");

    let newer = [("anthropic-version", "2026-10-21")];
    assert_eq!(exchange(&ask(Messages, json!({})), Messages, "m", &newer, &[]).headers[0].1, "2026-10-21");
    let fetch = ask(Interactions, json!({"tools": [{"type": "url_context"}]}));
    let sent = exchange(&fetch, Messages, "claude-opus-5-6", &newer, &[]);
    assert_eq!(sent.headers, [version, ("anthropic-beta", "web-fetch-2025-09-10".into())]);
}

#[test]
fn what_a_vendor_accepted_keeps_its_settings_tools_and_media() {
    // Claude lets a repeated call id and blank text through only now and then.
    let repairs = ["call_id_aliased", "empty_removed"];
    let mut noted = Vec::new();
    for protocol in Protocol::ALL {
        for recording in recordings::load(protocol).iter().filter(|one| one.generates() && one.succeeded()) {
            let Some(body) = &recording.request else { continue };
            let request = Request::decode(protocol, recordings::bytes(body)).unwrap();
            let in_path = recording.path.rsplit_once("models/").and_then(|(_, rest)| rest.split(':').next());
            let own = in_path.unwrap_or(&request.model).replace('/', "-");
            for model in ["new".to_owned(), format!("{}/{own}", recording.vendor)] {
                let mut notes = exchange(&request, protocol, &model, &[], &[]).notes();
                notes.retain(|note| !repairs.iter().any(|code| note.contains(code)));
                noted.extend(notes.iter().map(|note| format!("{} for {model}: {note}", recording.id)));
            }
        }
    }
    assert!(noted.is_empty(), "{}", noted.join("\n"));
}
