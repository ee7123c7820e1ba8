//! Bills, ceilings and the import of prices.

use interlingua_core::Protocol;
use interlingua_core::json::Document;
use interlingua_core::model::{Lifetime, Reply, Tier, Usage};
use interlingua_core::pricing::{Bound, Cost, Decimal, Item, Price, PriceList, Unknown, import};
use interlingua_core::registry::Registry;
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn now() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

fn usd(text: &str) -> Option<Decimal> {
    Some(text.parse().unwrap())
}

fn price(model: &str) -> Price {
    Price::clone(PriceList::builtin().get(model).unwrap())
}

fn configured(models: &str) -> Result<Registry, String> {
    Registry::builtin().with_overrides(toml::from_str(models).unwrap()).map_err(|error| error.to_string())
}

fn tokens(input: u64, output: u64) -> Usage {
    Usage { input, output, ..Usage::default() }
}

fn lines(cost: &Cost) -> Vec<(Item, Option<Decimal>)> {
    cost.lines.iter().map(|line| (line.item, line.usd)).collect()
}

fn messages_usage(usage: &Value) -> Usage {
    let reply = json!({"type": "message", "content": [], "stop_reason": "end_turn", "usage": usage});
    let document = Document::parse(reply.to_string().into()).unwrap();
    Reply::decode(Protocol::Messages, document.root()).unwrap().usage.unwrap()
}

#[test]
fn p43_each_bucket_has_a_line_at_its_own_rate() {
    let usage = messages_usage(&json!({
        "input_tokens": 200, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 1500,
        "cache_creation": {"ephemeral_5m_input_tokens": 500, "ephemeral_1h_input_tokens": 1000},
        "output_tokens": 320, "output_tokens_details": {"thinking_tokens": 300},
        "server_tool_use": {"web_search_requests": 2},
    }));
    let cost = price("claude-sonnet-5-5").cost(&usage, now());
    let expected = [
        (Item::Input, usd("0.0004")),
        (Item::CacheRead, usd("0.00008")),
        (Item::CacheWrite5m, usd("0.00125")),
        (Item::CacheWrite1h, usd("0.004")),
        (Item::Reasoning, usd("0.003")),
        (Item::Output, usd("0.0002")),
        (Item::WebSearch, usd("0.02")),
    ];
    assert_eq!(lines(&cost), expected);
    assert_eq!(
        (cost.total().unwrap().to_string().as_str(), cost.version.as_str()),
        ("0.02893", "2027-01-02")
    );
}

#[test]
fn p43_cached_tokens_count_towards_the_threshold_and_are_repriced() {
    let cost = |cache_read| price("gpt-6.1-sol").cost(&Usage { cache_read, ..tokens(2000, 1000) }, now());
    assert_eq!(cost(270_000).total(), usd("0.041"));
    assert_eq!(cost(270_001).total(), usd("0.0770002"));
    assert_eq!(lines(&cost(270_001)).pop(), Some((Item::LongContext, usd("0.0360001"))));
}

#[test]
fn p43_the_tier_and_the_day_choose_the_rates() {
    let cost = |model, tier, time: &str| {
        price(model).cost(&Usage { tier, ..tokens(100_000, 100_000) }, time.parse().unwrap())
    };
    assert_eq!(cost("gemini-3.8-flash", None, "2026-12-31T23:59:59Z").total(), usd("0.45"));
    assert_eq!(cost("gemini-3.8-flash", None, "2027-01-01T00:00:00Z").total(), usd("0.9"));
    let today = "2027-01-02T00:00:00Z";
    assert_eq!(cost("gpt-6.1-sol", Some(Tier::Flex), today).total(), usd("0.6"));
    assert_eq!(cost("gpt-6.1-sol", Some(Tier::Priority), today).total(), usd("2.4"));
    assert_eq!(cost("gpt-6.1-sol", Some(Tier::Other), today).unknown, Some(Unknown::Tier));
    assert_eq!(cost("claude-haiku-4-5", Some(Tier::Flex), today).total(), None);
}

#[test]
fn p43_fast_mode_has_a_list_price_and_contracted_capacity_has_none() {
    let cost = |usage| price("claude-opus-5-5").cost(&messages_usage(&usage), now()).total();
    assert_eq!(
        cost(json!({"input_tokens": 1000, "speed": "fast", "service_tier": "standard"})),
        usd("0.008")
    );
    assert_eq!(cost(json!({"input_tokens": 1000, "speed": "standard", "service_tier": "priority"})), None);
}

#[test]
fn p43_audio_and_images_are_priced_once() {
    let usage = Usage { input_audio: 400, output_audio: 50, ..tokens(1000, 100) };
    assert_eq!(price("gpt-audio").cost(&usage, now()).total(), usd("0.018"));
    let usage = Usage { output_image: 50, ..tokens(1000, 100) };
    assert_eq!(price("gemini-3.8-flash").cost(&usage, now()).unknown, Some(Unknown::Rate));
}

#[test]
fn p43_compaction_is_billed_and_another_models_work_is_unknown() {
    let turn = json!({"type": "message", "model": "claude-opus-5", "input_tokens": 100, "output_tokens": 10});
    let cost = |other: Value| {
        let usage = json!({"input_tokens": 100, "output_tokens": 10, "iterations": [turn, other]});
        price("claude-sonnet-5-5").cost(&messages_usage(&usage), now())
    };
    let compacted = cost(json!({"type": "compaction", "input_tokens": 60_000, "output_tokens": 500}));
    assert_eq!(lines(&compacted).pop(), Some((Item::Compaction, usd("0.125"))));
    assert_eq!(compacted.total(), usd("0.1253"));
    for kind in ["advisor_message", "fallback_message", "a_new_kind"] {
        let cost = cost(json!({"type": kind, "model": "claude-fable-5", "input_tokens": 9}));
        assert_eq!((cost.total(), cost.unknown), (None, Some(Unknown::OtherModel)), "{kind}");
        assert_eq!(Some(cost.at_least()), usd("0.0003"));
    }
}

#[test]
fn p43_a_configured_price_is_exact_inherited_and_never_filled_in() {
    let registry = configured(
        r#"
        sage = { like = "claude-sonnet-5-5", price = { input = 0.1, output = "0.200000000001" } }
        "sage@chat" = { price = [{ input = 1, output = 1 }, { from = 2027-01-02, input = 3, output = 3 }] }
        heir = { like = "sage" }
        twin = { like = "claude-sonnet-5-5" }
        local = { price = { input = 0, output = 0 } }
        "#,
    )
    .unwrap();
    let total = |model, protocol, usage| registry.price(model, protocol, None)?.cost(&usage, now()).total();
    assert_eq!(total("sage", Protocol::Messages, tokens(3, 1)), usd("0.000000500000000001"));
    assert_eq!(total("heir", Protocol::Messages, tokens(3, 0)), usd("0.0000003"));
    assert_eq!(total("heir", Protocol::Chat, tokens(3, 0)), usd("0.000009"));
    assert_eq!(total("twin", Protocol::Messages, tokens(3, 0)), usd("0.000006"));
    assert_eq!(total("gpt-5-2025-08-07", Protocol::Chat, tokens(4, 0)), usd("0.000005"));
    let cached = Usage { cache_read: 1, ..tokens(3, 1) };
    assert_eq!(total("sage", Protocol::Messages, cached), None);
    assert_eq!(total("local", Protocol::Chat, cached), usd("0"));
    assert_eq!(total("never-heard-of", Protocol::Chat, tokens(1, 1)), None);
}

#[test]
fn a_built_in_model_never_takes_another_models_price() {
    let (registry, list) = (Registry::builtin(), PriceList::builtin());
    for model in registry.models() {
        assert_eq!(registry.price(&model.id, Protocol::Chat, None), list.get(&model.id), "{}", model.id);
    }
    assert!(list.names().all(|name| registry.model(name).is_some()));
    assert_eq!(list.to_string().parse::<PriceList>().unwrap(), list);
}

#[test]
fn a_bad_price_is_refused_with_its_place() {
    for (price, complaint) in [
        ("2", "a table such as"),
        ("{ input = 2 }", "output"),
        ("{ input = -1, output = 1 }", "is no rate"),
        ("{ input = nan, output = 1 }", "is no rate"),
        ("{ input = 1e-13, output = 1 }", "is no rate"),
        ("{ input = 1234.123456789012, output = 1 }", "in quotes"),
        ("{ input = 1, output = 1, cached = 1 }", "cache_read"),
        ("{ input = 1, output = 1, from = 'soon' }", "is no day"),
        ("{ input = 1, output = 1, above = 9 }", "needs one without it"),
        ("[{ input = 1, output = 1 }, { input = 2, output = 2 }]", "keep one"),
        ("[]", "at least one"),
    ] {
        let error = configured(&format!("sage = {{ price = {price} }}")).unwrap_err();
        assert!(error.contains("models.\"sage\".price") && error.contains(complaint), "{price}: {error}");
    }
}

#[test]
fn counts_that_cannot_be_true_give_an_unknown_cost() {
    let usage = Usage { cache_writes: [u64::MAX; 4], input_audio: u64::MAX, ..tokens(u64::MAX, u64::MAX) };
    assert_eq!(price("gpt-6.1-sol").cost(&usage, now()).unknown, Some(Unknown::Usage));
}

#[test]
fn no_bill_within_a_bound_is_above_its_ceiling() {
    let prices = ["gpt-6.1-sol", "claude-haiku-5-5", "gemini-3.1-flash-lite", "gpt-audio"].map(price);
    let config = Config { rng_seed: RngSeed::Fixed(43), failure_persistence: None, ..Config::default() };
    proptest!(config, |(model in 0..4_usize, n in prop::array::uniform8(0..90_000_u64), spare in 0..200_000_u64)| {
        let usage = Usage {
            cache_read: n[2],
            cache_writes: [n[3], 0, n[4], 0].map(|count| if model == 1 { count } else { 0 }),
            reasoning: n[5],
            input_audio: n[6],
            ..tokens(n[0] + n[7], n[1])
        };
        let cache = (model == 1).then_some(Lifetime::Hour);
        let (input, output) = (usage.total_input() + spare, usage.total_output());
        let bound = Bound { input, output, cache, audio: true, ..Bound::default() };
        let ceiling = prices[model].ceiling(&bound, now()).unwrap();
        prop_assert!(prices[model].cost(&usage, now()).at_least() <= ceiling);
        prop_assert_eq!(prices[model].affordable_output(&bound, ceiling, now()), Some(output));
    });
    assert_eq!(prices[0].ceiling(&Bound { tier: Some(Tier::Other), ..Bound::default() }, now()), None);
}

#[test]
fn an_import_keeps_what_differs_and_says_what_it_cannot_price() {
    let model = |id: &str, prices: Value| json!({"id": id, "match": {"equals": id}, "prices": prices});
    let plain = json!({"input_mtok": 1, "output_mtok": 2});
    let stepped = json!({"input_mtok": {"base": 1, "tiers": [{"start": 10, "price": 3}]}, "output_mtok": 2});
    let dated = json!([{"prices": plain}, {"constraint": {"start_date": "2027-01-02"}, "prices": stepped}]);
    let mut changed = model("five", dated);
    changed["match"] = json!({"or": [{"regex": "^gpt-5$"}]});
    changed["price_variants"] = json!([{"when": {"service_tier": "flex"}, "prices": {"output_mtok": 0.5}}]);
    let nightly =
        json!([{"constraint": {"start_time": "00:30:00Z", "end_time": "16:30:00Z"}, "prices": plain}]);
    let providers = json!([
        {"id": "openai", "models": [changed, model("whisper", json!({"audio_hours": 1}))]},
        {"id": "anthropic", "models": [model("claude-sonnet-5-5", json!({"input_mtok": 2, "output_mtok": 10}))]},
        {"id": "x-ai", "models": [model("grok \"9\"\n", plain.clone()), model("nightly", nightly)]},
        {"id": "nobody", "models": [model("x", plain)]},
    ]);
    for file in [providers.clone(), json!({"units": {}, "providers": providers})] {
        let import = import(file.to_string().as_bytes(), &Registry::builtin()).unwrap();
        assert_eq!(import.unchanged, 1);
        assert_eq!(import.skipped.keys().collect::<Vec<_>>(), ["whisper", "xai/nightly"]);
        let registry = Registry::builtin().with_prices(import.prices.to_string().parse().unwrap());
        let cost =
            |model, preset, usage| Some(registry.price(model, Protocol::Chat, preset)?.cost(&usage, now()));
        let flex = cost("gpt-5", None, Usage { tier: Some(Tier::Flex), ..tokens(11, 2) }).unwrap();
        assert_eq!(flex.total(), usd("0.000034"));
        assert!(flex.version.starts_with("genai-prices-"));
        assert!(cost("grok \"9\"\n", Some("xai"), tokens(1, 1)).is_some());
        assert!(cost("grok \"9\"\n", Some("ollama"), tokens(1, 1)).is_none());
    }
}
