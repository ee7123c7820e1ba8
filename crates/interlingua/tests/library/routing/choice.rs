//! Which target a request goes to first.

use interlingua::model::{Content, Issuer};
use interlingua::routing::Explanation;
use interlingua::{ErrorClass, LossPolicy};

use super::*;

#[test]
fn p31_an_image_in_a_tool_result_passes_over_a_text_model_also_as_a_fallback() {
    let mut world =
        World::new("targets = ['a/blind', 'b/m', 'c/blind']\n[models.blind]\nmedia.image.types = []");
    let image =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let call = call_in(
        Protocol::Messages,
        json!({"max_tokens": 9, "messages": [
            {"role": "user", "content": "Look"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [image]}]}]}),
    );
    assert_eq!(world.choice(&hello()), "a/blind");
    let run = world.failing(&call, &[("b/m", error(500, "Oops"))]);
    assert_eq!(run.tried, ["b/m"; 3]);
    assert_eq!(run.passed, [("a/blind".into(), Reason::Blocked), ("c/blind".into(), Reason::Blocked)]);
    assert_eq!(run.failure.unwrap().status, 500);
}

#[test]
fn p31_with_no_target_left_the_error_names_the_field() {
    let mut world = World::new("targets = ['anthropic/claude-sonnet-5-5', 'google/gemini-3.8-flash']");
    let call = Call { loss: Some(LossPolicy::Strict), ..chat(&["Hi"], json!({"logit_bias": {"1": 1}})) };
    let failure = world.failing(&call, &[]).failure.unwrap();
    assert_eq!((failure.class, failure.path.as_deref()), (ErrorClass::InvalidRequest, Some("logit_bias")));
}

#[test]
fn a_target_that_enforces_goes_before_one_that_emulates() {
    let mut world = World::new("targets = ['a/lax', 'b/m']\n[models.lax]\ntools.forced = 'never'");
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let forced = chat(&["Hi"], json!({"tools": tools, "tool_choice": "required"}));
    assert_eq!(world.choice(&chat(&["Hi"], json!({"tools": tools}))), "a/lax");
    assert_eq!(world.failing(&forced, &[]).passed, [("a/lax".into(), Reason::Emulates)]);
    assert_eq!(world.failing(&forced, &[("b/m", error(500, "Oops"))]).tried, ["b/m", "a/lax"]);
}

#[test]
fn a_hosted_tool_is_dropped_only_when_no_target_has_it() {
    let call = call_in(Protocol::Responses, json!({"input": "News?", "tools": [{"type": "web_search"}]}));
    let lacking = "[models.plain]\ntools.hosted = []";
    let run = World::new(&format!("targets = ['a/plain', 'anthropic/claude-sonnet-5-5']\n{lacking}"))
        .failing(&call, &[]);
    assert_eq!(run.tried, ["anthropic/claude-sonnet-5-5"]);
    assert_eq!(run.passed, [("a/plain".into(), Reason::DropsTool)]);
    assert_eq!(World::new(&format!("targets = ['a/plain', 'b/plain']\n{lacking}")).choice(&call), "a/plain");
}

#[test]
fn a_window_that_is_clearly_too_small_is_passed_over_unless_it_is_the_largest() {
    let mut world = World::new(
        "targets = ['a/small', 'b/large']\n[models]\nsmall.context_window = 1000\nlarge.context_window = 9000",
    );
    for (words, target) in [(1000, "a/small"), (5000, "b/large"), (90_000, "b/large")] {
        assert_eq!(world.choice(&chat(&[&"word ".repeat(words)], json!({}))), target);
    }
}

const PRICES: &str = "[models]
dear.price = { input = 3, output = 3, cache_read = 0.3 }
wordy.price = { input = 2, output = 50, cache_read = 0.2 }";

#[test]
fn cheapest_goes_by_this_request_and_puts_unknown_prices_last() {
    let mut world =
        World::new(&format!("targets = ['c/m', 'a/dear', 'b/wordy']\nstrategy = 'cheapest'\n{PRICES}"));
    assert_eq!(world.choice(&hello()), "a/dear");
    assert_eq!(world.choice(&chat(&[&"word ".repeat(50_000)], json!({}))), "b/wordy");
}

#[test]
fn p39_cheapest_counts_the_cache_that_a_switch_would_lose() {
    let mut world = World::new(&format!("targets = ['a/dear', 'b/wordy']\nstrategy = 'cheapest'\n{PRICES}"));
    let long = "word ".repeat(50_000);
    let first = world.failing(&chat(&[&long], json!({})), &[("b/wordy", error(500, "Oops"))]);
    assert_eq!(first.tried, ["b/wordy", "a/dear"]);
    let second = chat(&[&long, "Yes", "More"], json!({}));
    world.wait(60);
    assert_eq!(world.choice(&second), "a/dear");
    world.wait(3600);
    assert_eq!(world.choice(&second), "b/wordy");
}

#[test]
fn latency_measures_each_target_and_then_follows_the_fastest() {
    let mut world = World::new("targets = ['a/m', 'b/m']\nstrategy = 'latency'");
    let mut ask =
        |b: u64| world.run(&hello(), |target| Ok(if target == "a/m" { 300 } else { b })).tried.remove(0);
    assert_eq!([100, 100, 100, 5000, 5000].map(&mut ask), ["a/m", "b/m", "b/m", "b/m", "a/m"]);
}

#[test]
fn weights_share_out_new_conversations() {
    let mut world = World::new("targets = ['a/m', 'b/m', 'c/m']\nweights = [3, 1, 0]");
    let choices: Vec<_> = (0..2000).map(|_| world.choice(&hello())).collect();
    let share = |target| choices.iter().filter(|choice| *choice == target).count();
    assert!((1430..1570).contains(&share("a/m")) && share("c/m") == 0, "{}", share("a/m"));
}

#[test]
fn p39_a_conversation_stays_where_its_cache_is_and_replicas_agree() {
    let route = "targets = ['a/m', 'b/m', 'c/m']\nstrategy = 'weights'";
    let (mut world, mut replica, mut other) = (World::new(route), World::new(route), World::new(route));
    other.seed = 999;
    for conversation in 0..50 {
        let opening = format!("Task {conversation}");
        let first = world.choice(&chat(&[&opening], json!({})));
        let later = chat(&[&opening, "Yes", "More"], json!({}));
        assert_eq!(world.choice(&later), first);
        assert_eq!(replica.choice(&later), other.choice(&later));
        let keyed = |text| chat(&[text], json!({"prompt_cache_key": opening}));
        assert_eq!(world.choice(&keyed("One")), world.choice(&keyed("Two")));
    }
}

/// A Messages conversation whose thinking the provider `at` issued.
fn thought_at(world: &World, at: &str) -> Call {
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "c2lnbmVk"});
    let mut call = call_in(
        Protocol::Messages,
        json!({"max_tokens": 9, "messages": [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes"}]},
            {"role": "user", "content": "More"}]}),
    );
    let Content::Reasoning(reasoning) = &mut call.request.turns[1].edit().blocks[0].content else { panic!() };
    reasoning.state.as_mut().unwrap().issuer = Some(Issuer(world.config.providers[at].account.clone()));
    call
}

#[test]
fn p05_the_issuer_of_the_state_goes_first_until_it_is_down() {
    let mut world = World::new(
        "targets = ['anthropic/claude-haiku-4-5', 'second/claude-haiku-4-5']
        [providers.second]\npreset = 'anthropic'\napi_key_env = 'SECOND'",
    );
    let (first, second) = ("anthropic/claude-haiku-4-5", "second/claude-haiku-4-5");
    let call = thought_at(&world, "second");
    let run = world.failing(&call, &[]);
    assert_eq!((run.tried, run.passed), (vec![second.into()], vec![(first.into(), Reason::Affinity)]));
    assert_eq!(world.failing(&call, &[(second, error(500, "Oops"))]).tried, [second, second, first]);
    assert_eq!(world.choice(&call), first);
    world.wait(60);
    assert_eq!(world.choice(&call), second);
}

#[test]
fn the_first_rule_that_holds_gives_the_targets() {
    let mut world = World::new(
        "targets = ['a/usual']
        rules = [
            { when = { key = 'team-*', needs = ['tools'] }, targets = ['a/team'] },
            { when = { tier = 'deep' }, targets = ['a/deep'] },
            { when = { service_tier = 'flex' }, targets = ['a/flex'] },
            { when = { min_input_tokens = 1000 }, targets = ['a/long'] },
        ]",
    );
    let tools = json!({"tools": [{"type": "function", "function": {"name": "f"}}]});
    let long = "word ".repeat(1000);
    for (text, more, key, target) in [
        ("Hi", tools.clone(), Some("team-a"), "a/team"),
        ("Hi", tools.clone(), Some("other"), "a/usual"),
        ("Hi", tools, None, "a/usual"),
        ("Hi", json!({}), Some("team-a"), "a/usual"),
        (&long, json!({"reasoning_effort": "high"}), None, "a/deep"),
        ("Hi", json!({"reasoning_effort": "low"}), None, "a/usual"),
        ("Hi", json!({"service_tier": "flex"}), None, "a/flex"),
        (&long, json!({}), None, "a/long"),
    ] {
        let start = world.start();
        let explanation = Explanation::new(&world.config, &chat(&[text], more), key, start).unwrap();
        assert_eq!(explanation.choice.unwrap().target, target);
    }
}

#[test]
fn a_bad_route_or_retry_setting_is_refused_with_the_cure() {
    for (text, words) in [
        ("weights = [1, 2]", "one for each target"),
        ("weights = [1]\nstrategy = 'cheapest'", "needs `strategy"),
        ("strategy = 'fastest'", "latency"),
        ("when.tier = 'deep'", "routes.r.rules"),
        ("rules = [{ targets = ['openai/m'] }]", "needs a `when`"),
        ("rules = [{ when.needs = ['pictures'], targets = ['openai/m'] }]", "image"),
        ("[retries]\nattempts = 0", "nonzero"),
        ("[retries]\nmax_wait = -1", "seconds above zero"),
    ] {
        let error =
            Config::parse(&format!("[routes.r]\ntargets = ['openai/m']\n{text}"), &|_| None).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
