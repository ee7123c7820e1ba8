//! Scripted failures.

use interlingua_sim::Protocol::*;
use interlingua_sim::{After, ErrorClass, Fault, Outcome, Script, Simulator};
use serde_json::json;

use crate::client::{PROTOCOLS, Talk, open};

#[tokio::test]
async fn each_class_has_the_vendors_status_and_hint() {
    let sim = Simulator::start().await.unwrap();
    let classes =
        [ErrorClass::Authentication, ErrorClass::RateLimit, ErrorClass::Quota, ErrorClass::Overloaded];
    for (protocol, statuses, quota) in [
        (Responses, [401, 429, 429, 503], "insufficient_quota"),
        (Messages, [401, 429, 402, 529], "billing_error"),
        (GenerateContent, [400, 429, 429, 503], "PerDay"),
        (Interactions, [401, 429, 429, 503], "quota_exceeded"),
    ] {
        for (class, status) in classes.into_iter().zip(statuses) {
            sim.push(Script::error(class));
            let answer = Talk::new(protocol, "Hi").send(&sim).await;
            let hinted =
                answer.headers.contains_key("retry-after") || answer.text.contains(r#""retryDelay":"1s""#);
            assert_eq!(
                (answer.status, hinted, answer.text.contains(quota)),
                (status, class == ErrorClass::RateLimit, class == ErrorClass::Quota)
            );
        }
        assert_eq!(Talk { key: "bad-key", ..Talk::new(protocol, "Hi") }.send(&sim).await.status, statuses[0]);
    }
    assert_eq!(sim.totals(None).usage.total(), 0);
}

#[tokio::test]
async fn streams_fail_at_the_scripted_point() {
    let sim = Simulator::start().await.unwrap();
    let endings =
        ["\"stop\"", "response.completed", "message_delta", "finishReason", "interaction.completed"];
    for (protocol, ending) in PROTOCOLS.into_iter().zip(endings) {
        let talk = Talk { stream: true, model: "plain", ..Talk::new(protocol, "Hi") };
        for (after, pieces) in [(json!("opening"), 0), (json!("first_content"), 1), (json!(0), 0)] {
            for kind in ["cut", "reset", "error_event"] {
                let mut fault = json!({"kind": kind, "after": after});
                if kind == "error_event" {
                    fault["class"] = json!("overloaded");
                }
                sim.push(
                    Script::from_json(json!({"reply": {"text": "twelve bytes".repeat(3)}, "fault": fault}))
                        .unwrap(),
                );
                let answer = talk.send(&sim).await;
                let text = &answer.text;
                let erred = text.contains("overloaded") || text.contains("high demand");
                assert_eq!(
                    (
                        answer.status,
                        text.matches("twelve bytes").count(),
                        text.contains(ending),
                        answer.broken,
                        erred
                    ),
                    (200, pieces, false, kind == "reset", kind == "error_event"),
                    "{protocol:?} {fault}"
                );
                assert_eq!(sim.records(None).pop().unwrap().outcome, Outcome::Faulted);
            }
        }
        sim.push(Script {
            fault: Some(Fault::Stall { after: After::FirstContent, ms: Some(1) }),
            ..Script::text("Hi")
        });
        assert!(talk.send(&sim).await.text.contains(ending), "{protocol:?}");
    }
}

#[tokio::test]
async fn a_client_that_leaves_a_stalled_stream_is_noticed() {
    let sim = Simulator::start().await.unwrap();
    sim.push(Script::fault(Fault::Stall { after: After::FirstContent, ms: None }));
    let (path, body) = Talk { stream: true, ..Talk::new(Messages, "Hi") }.request();
    let response = open(&sim, "key", "POST", &path, body.to_string()).await;
    assert_eq!(sim.records("key")[0].outcome, Outcome::Pending);
    drop(response);
    while sim.records("key")[0].outcome == Outcome::Pending {
        tokio::task::yield_now().await;
    }
    let totals = sim.totals("key");
    assert_eq!((totals.hung_up, totals.completed_usage.total(), totals.usage.total() > 0), (1, 0, true));
}

#[tokio::test]
async fn a_random_mix_repeats_with_its_seed() {
    let sim = Simulator::start().await.unwrap();
    let mut runs = Vec::new();
    for seed in [1, 1, 2] {
        sim.reset(None);
        sim.push(Script::fault(Fault::Random { seed, rate: 0.3, faults: Vec::new() }).times(0));
        for _ in 0..40 {
            Talk { stream: true, ..Talk::new(Chat, "Hi") }.send(&sim).await;
        }
        let totals = sim.totals(None);
        assert!((4..20).contains(&totals.faulted) && totals.faulted + totals.completed == 40, "{totals:?}");
        runs.push(sim.records(None).iter().map(|record| (record.status, record.outcome)).collect::<Vec<_>>());
    }
    assert!(runs[0] == runs[1] && runs[0] != runs[2]);
}
