//! The estimate of input tokens, against what vendors counted.

use interlingua_core::Protocol;
use interlingua_core::estimate::Estimate;
use interlingua_core::json::Document;
use interlingua_core::model::{Reply, Request};
use serde_json::{Value, json};

use crate::recordings;

#[test]
fn estimates_are_near_the_recorded_counts_and_floors_are_below_them() {
    let (mut all, mut near) = (0, 0);
    for protocol in Protocol::ALL {
        for one in recordings::load(protocol).iter().filter(|one| one.generates() && one.succeeded()) {
            let Some((request, reply)) = one.request.as_deref().zip(one.response.as_deref()) else {
                continue;
            };
            let reply = Document::parse(recordings::bytes(reply)).unwrap();
            let usage = Reply::decode(protocol, reply.root()).ok().and_then(|reply| reply.usage);
            let request = Request::decode(protocol, recordings::bytes(request));
            let Some((usage, request)) = usage.zip(request.ok()) else { continue };
            // These have input that is not in the request, and short ones are mostly the vendor's own wrapping.
            let has_more =
                ["builtin-tools", "stateful"].iter().any(|tag| one.tags.iter().any(|own| own == tag));
            let (estimate, counted) = (Estimate::of(&request), usage.total_input());
            let names_more = ["cachedContent", "file_id", "fileUri", "\"url\"", "\"pro\""]
                .iter()
                .any(|word| one.request.as_ref().is_some_and(|body| body.get().contains(word)));
            if has_more || names_more || counted < 1000 {
                continue;
            }
            assert!(estimate.at_least() <= counted, "{}: {estimate:?} for {counted}", one.id);
            all += 1;
            near += u32::from((counted / 2..=counted * 2).contains(&estimate.tokens()));
        }
    }
    assert!(near * 10 >= all * 7, "{near} of {all} are within a factor of two");
}

#[test]
fn p35_every_part_of_a_prompt_counts() {
    let long = "word ".repeat(700);
    let tokens = |extra: Value| {
        let mut body =
            json!({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]});
        body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Estimate::of(&Request::decode(Protocol::Messages, body.to_string().into()).unwrap()).tokens()
    };
    let turn = |block: Value| json!({"messages": [{"role": "user", "content": [block]}]});
    let inline = |mime: &str, data: String| json!({"type": "base64", "media_type": mime, "data": data});
    let image = json!({"type": "image", "source": inline("image/png", "A".repeat(400_000))});
    assert!((1..20).contains(&tokens(json!({}))));
    for extra in [
        json!({"system": long}),
        json!({"tools": [{"name": "t", "input_schema": {"type": "object", "description": long}}]}),
        turn(json!({"type": "tool_result", "tool_use_id": "c", "content": [image]})),
        turn(json!({"type": "document", "source": inline("application/pdf", "JVBERi0x".into())})),
    ] {
        assert!((700..2000).contains(&tokens(extra)));
    }
}

#[test]
fn escaping_a_text_does_not_change_its_estimate() {
    let estimate = |text: &str| {
        let body = format!(r#"{{"input": "{}"}}"#, text.repeat(100));
        Estimate::of(&Request::decode(Protocol::Responses, body.into()).unwrap())
    };
    assert_eq!(estimate(r"a\u0416\u4e2d\ud83d\ude00"), estimate("aЖ中😀"));
}
