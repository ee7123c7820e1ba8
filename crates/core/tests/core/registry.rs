//! The registry's data, its layers and the configuration's overrides.

use std::collections::HashSet;
use std::sync::Arc;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::model::Effort;
use interlingua_core::registry::{InvalidEntry, Registry, SystemPlace, When};

fn overridden(tables: &str) -> Result<Registry, InvalidEntry> {
    Registry::builtin().with_overrides(toml::from_str(tables).unwrap())
}

#[test]
fn every_model_has_a_vendor_a_source_and_limits_on_each_endpoint() {
    let registry = Registry::builtin();
    let mut names = HashSet::new();
    for model in registry.models() {
        assert!(registry.preset(&model.vendor).is_some(), "{model:?}");
        assert!(model.source.starts_with("https://") && !model.endpoints.is_empty(), "{model:?}");
        model.date.parse::<jiff::civil::Date>().unwrap();
        assert!(model.aliases.iter().chain([&model.id]).all(|name| names.insert(name)), "{model:?}");
        for protocol in Protocol::ALL {
            let facts = registry.capabilities(&model.id, protocol, None);
            assert!(facts.max_output_tokens.unwrap() <= facts.context_window.unwrap(), "{model:?}");
            assert!(facts.max_input_tokens.is_some() && facts.assumed.is_none(), "{model:?}");
        }
    }
    assert!(names.len() > 100);
}

#[test]
fn every_preset_resolves_on_every_protocol() {
    let registry = Registry::builtin();
    let names: Vec<_> = registry.presets().map(|preset| preset.name.as_str()).collect();
    let all = "anthropic deepseek google groq llamacpp mistral ollama openai openrouter vllm xai";
    assert_eq!(names.join(" "), all);
    for preset in registry.presets() {
        preset.date.parse::<jiff::civil::Date>().unwrap();
        for protocol in Protocol::ALL {
            assert!(
                registry.capabilities("new", protocol, Some(&preset.name)).tool_name.max_length.is_some()
            );
        }
    }
    assert_eq!(registry.preset("google").unwrap().key_env, ["GEMINI_API_KEY", "GOOGLE_API_KEY"]);
}

#[test]
fn later_layers_win() {
    let registry = Registry::builtin();
    assert_eq!(registry.capabilities("new", Chat, None).call_id.max_length, Some(40));
    assert_eq!(registry.capabilities("new", Chat, Some("mistral")).call_id.max_length, Some(9));
    assert_eq!(registry.capabilities("claude-opus-5-6", Messages, None).system, SystemPlace::AfterUser);
    assert_eq!(registry.capabilities("claude-opus-5-6", Chat, None).system, SystemPlace::First);
    assert_eq!(registry.capabilities("gpt-6.1-sol", Responses, None).tools.functions, When::Always);
    assert_eq!(registry.capabilities("gpt-6.1-sol", Chat, None).tools.functions, When::WithoutThinking);
    assert!(registry.capabilities("gemini-3.8-flash", Interactions, None).state.signed_calls);
    assert!(!registry.capabilities("gemini-2.5-pro", GenerateContent, None).state.signed_calls);
}

#[test]
fn aliases_and_unknown_models_share_what_was_resolved() {
    let registry = Registry::builtin();
    assert_eq!(registry.model("claude-haiku-4-5-20251001").unwrap().id, "claude-haiku-4-5");
    for (one, other) in [("gpt-4o", "gpt-4o-2024-08-06"), ("new-1", "new-2")] {
        let [one, other] = [one, other].map(|model| registry.capabilities(model, Chat, None));
        assert!(Arc::ptr_eq(&one, &other));
    }
}

#[test]
fn an_unknown_model_is_trusted_on_its_own_protocol_and_assumed_current_otherwise() {
    let facts = Registry::builtin().capabilities("claude-next", Messages, None);
    assert_eq!([facts.when(false).prefill, facts.when(true).prefill], [When::Always, When::Never]);
    assert_eq!(facts.when(true).context_window, None);
}

#[test]
fn overrides_add_inherit_and_replace() {
    let registry = overridden(
        r#"
        "sage-2" = { like = "claude-sonnet-5-5", max_output_tokens = 9, aliases = ["sage"] }
        "sage-2@chat" = { max_output_tokens = 7 }
        "gpt-4o-2024-08-06" = { context_window = 5 }
        "gpt-6-sol" = { reasoning.efforts = ["low"] }
        "claude@20270101" = { like = "claude-haiku-4-5-20251001" }
        "plain@chat" = { legacy_limit_field = true }
        "#,
    )
    .unwrap();
    let sage = registry.model("sage").unwrap();
    assert_eq!((sage.vendor.as_str(), sage.source.as_str()), ("anthropic", "configuration"));
    let limit = |model, protocol| registry.capabilities(model, protocol, None).max_output_tokens.unwrap();
    assert_eq!([limit("sage-2", Messages), limit("sage-2", Chat)], [9, 7]);
    assert_eq!([limit("claude-sonnet-5-5", Chat), limit("claude@20270101", Messages)], [128_000, 64_000]);
    assert_eq!(registry.capabilities("sage-2", Chat, None).system, SystemPlace::First);
    let input = |model| registry.capabilities(model, Chat, None).max_input_tokens.unwrap();
    assert_eq!([input("gpt-4o-2024-08-06"), input("gpt-4o")], [5, 128_000]);
    let reasoning = &registry.capabilities("gpt-6-sol", Responses, None).reasoning;
    assert!(reasoning.on_by_default && reasoning.efforts == Some(vec![Effort::Low]));
    let plain = registry.capabilities("plain", Chat, None);
    assert!(plain.when(true).legacy_limit_field && !plain.when(true).developer_role);
}

#[test]
fn a_bad_override_names_the_model_the_key_and_the_cure() {
    for (tables, model, key, cure) in [
        ("x.like = 'nobody'", "x", "like", "interlingua models"),
        ("x.like = 'y'\ny.like = 'x'", "x", "like", "leads back"),
        ("x.like = 3", "x", "like", "a string"),
        ("x.window = 3", "x", "window", "context_window"),
        ("x.max_output_tokens = 'many'", "x", "max_output_tokens", "expected u64"),
        ("x.reasoning.efforts = ['huge']", "x", "reasoning", "`xhigh`"),
        ("x.vendor = 'acme'", "x", "vendor", "openrouter"),
        ("'x@chta' = {}", "x@chta", "", "generate-content"),
        ("'x@chat'.like = 'gpt-4o'", "x@chat", "like", "move it"),
    ] {
        let error = overridden(tables).unwrap_err();
        assert_eq!((error.model.as_str(), error.key.as_str()), (model, key));
        assert!(error.to_string().contains(cure), "{error}");
    }
}
