//! Reasoning state that comes back missing, altered or to the wrong place.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use interlingua_sim::Protocol::{self, *};
use interlingua_sim::Simulator;
use serde_json::json;

use crate::client::{PROTOCOLS, Talk};

/// A conversation after one round of calls, and the signature in it.
async fn signed(sim: &Simulator, protocol: Protocol) -> (Talk, String) {
    let mut talk = Talk::new(protocol, "Weather? rounds=9");
    talk.round(sim).await;
    (talk, sim.records(None).pop().unwrap().issued.remove(0))
}

#[tokio::test]
async fn p03_altered_and_foreign_signatures_are_rejected() {
    let sim = Simulator::start().await.unwrap();
    for protocol in PROTOCOLS {
        let (words, stranger) = match protocol {
            Responses => ("invalid_encrypted_content", Messages),
            Messages => ("Invalid `signature` in `thinking` block", GenerateContent),
            _ => ("Corrupted thought signature", Responses),
        };
        let (talk, signature) = signed(&sim, protocol).await;
        talk.send(&sim).await.accepted();
        let altered = format!("{}AAAA{}", &signature[..40], &signature[44..]);
        for wrong in [altered, signature[..100].into(), signed(&sim, stranger).await.1] {
            talk.replace(&signature, &wrong).send(&sim).await.rejected(words);
        }
        Talk { key: "other", ..talk }.send(&sim).await.rejected(words);
    }
}

#[tokio::test]
async fn p01_gemini_wants_a_signature_or_its_placeholder() {
    let sim = Simulator::start().await.unwrap();
    for protocol in [Chat, GenerateContent, Interactions] {
        let (talk, signature) = signed(&sim, protocol).await;
        let mut bare = talk.replace(&signature, "");
        bare.send(&sim).await.rejected("missing a thought_signature");
        let placeholder = "skip_thought_signature_validator";
        for fine in
            [placeholder.into(), STANDARD.encode(placeholder), signature.replace('+', "-").replace('/', "_")]
        {
            talk.replace(&signature, &fine).send(&sim).await.accepted();
        }
        let question = bare.history()[0].clone();
        bare.history().push(question);
        bare.send(&sim).await.accepted();
    }
}

#[tokio::test]
async fn claude_binds_thinking_to_its_prefix_and_text() {
    let sim = Simulator::start().await.unwrap();
    let (talk, _) = signed(&sim, Messages).await;
    let marked = r#"[{"text":"Weather? rounds=9","cache_control":{"type":"ephemeral"},"type":"text"}]"#;
    let reordered = talk.replace(r#""type":"integer","minimum":7"#, r#""minimum":7,"type":"integer""#);
    reordered.replace(r#""Weather? rounds=9""#, marked).send(&sim).await.accepted();
    talk.replace(r#""thinking":"""#, r#""thinking":"x""#).send(&sim).await.rejected("Invalid `signature`");
    let recovery = json!({"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}});
    for changed in
        [talk.with(json!({"system": "New"})), talk.replace("Weather", "Time"), talk.replace(":7}}", ":8}}")]
    {
        changed.send(&sim).await.rejected("bound to a different conversation");
        let recovered = changed.with(recovery.clone()).send(&sim).await.accepted();
        assert_eq!(recovered["input_transformations"][0]["path"], "messages.1.content.0");
    }
}

#[tokio::test]
async fn claude_allows_no_gap_among_thinking_blocks() {
    let sim = Simulator::start().await.unwrap();
    let (mut talk, _) = signed(&sim, Messages).await;
    talk.round(&sim).await;
    talk.round(&sim).await;
    for (left_out, status) in [(&[1][..], 200), (&[5], 200), (&[1, 3, 5], 200), (&[3], 400)] {
        let mut talk = talk.clone();
        for message in left_out {
            talk.history()[*message]["content"].as_array_mut().unwrap().remove(0);
        }
        assert_eq!(talk.send(&sim).await.status, status, "{left_out:?}");
    }
}

#[tokio::test]
async fn p01_a_thinking_budget_needs_the_leading_block() {
    let sim = Simulator::start().await.unwrap();
    let talk = Talk { model: "claude-sonnet-4-5", ..Talk::new(Messages, "Hi") };
    let mut talk = talk.with(json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}));
    talk.round(&sim).await;
    talk.send(&sim).await.accepted();
    talk.history()[1]["content"].as_array_mut().unwrap().remove(0);
    talk.send(&sim).await.rejected("Expected `thinking` or `redacted_thinking`");
}

#[tokio::test]
async fn p06_responses_items_keep_their_partners() {
    let sim = Simulator::start().await.unwrap();
    let talk = signed(&sim, Responses).await.0.with(json!({"store": false}));
    let mut alone = talk.clone();
    alone.history().truncate(2);
    alone.send(&sim).await.rejected("required following item");
    let mut bare = talk.clone();
    bare.history()[1]["encrypted_content"].take();
    bare.send(&sim).await.rejected("Items are not persisted");
    bare.history().remove(1);
    bare.send(&sim).await.rejected("required 'reasoning' item");
    bare.history()[1..3].iter_mut().for_each(|call| drop(call["id"].take()));
    bare.send(&sim).await.accepted();
    talk.replace("\"fc_", "\"ctc_").send(&sim).await.rejected("begins with 'fc'");
}
