//! Real exchanges with the three vendors: the simulator must reach the same verdicts.

use std::collections::BTreeMap;
use std::path::Path;

use interlingua_sim::{Options, Simulator};
use serde_json::Value;

use crate::client::send;

/// Why verdicts may differ, and the words that pick out such a case: in its id, its model or the one error.
const EXCEPTIONS: &[(&str, &[&str])] = &[
    (
        "it refers to state that the real vendor stored",
        &["Item with id", "Previous response with id", "Requested entity was not found"],
    ),
    (
        "the simulator serves every model name but `missing-*`",
        &["invalid model ID", "model_not_found", "not_found_error", "is not found for API version"],
    ),
    ("the key was bad, and recordings keep no keys", &["API key not valid"]),
    (
        "the table has no audio, image, speech or search models, nor o1-mini",
        &["gpt-audio", "search-preview", "image-generation", "tts-preview", "o1-mini"],
    ),
    (
        "the vendor fetched a URL",
        &[
            "Error while downloading",
            "Cannot fetch",
            "unsupported file uri",
            "direct-url-audio",
            "no-force-download",
        ],
    ),
    (
        "other recordings show the vendor accepting the same",
        &["Input tag 'file'", "MIME type: image/gif", "tool_choice forces tool use"],
    ),
    (
        "the simulator has no such rule",
        &[
            "reasoning.mode",
            "'all_turns'",
            "container: Input",
            "too complex for compilation",
            "Logprobs is not enabled",
        ],
    ),
    (
        "accepted here, but widely reported as rejected: the simulator takes the stricter side",
        &[
            "llm-anthropic/tools/2",
            "capabil-h-preview-anthropic-claude-sonnet-4-5",
            "simplerequesttruncated-generate-content/2",
        ],
    ),
];

#[tokio::test]
async fn it_accepts_and_rejects_what_the_vendors_did() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/recordings");
    if !folder.exists() {
        assert!(std::env::var_os("INTERLINGUA_NO_SKIP").is_none(), "{} is missing", folder.display());
        return println!("skipped: {} is missing", folder.display());
    }
    let options = Options { check_signatures: false, record: false, ..Options::default() };
    let sim = Simulator::start_with(options).await.unwrap();
    let mut tally = BTreeMap::<_, usize>::new();
    let mut wrong = Vec::new();
    let filler = "a".repeat(1 << 20);
    for protocol in ["chat", "responses", "messages", "generate-content", "interactions"] {
        for line in std::fs::read_to_string(folder.join(format!("{protocol}.jsonl"))).unwrap().lines() {
            // Overflowing prompts were shortened to this marker.
            let recording: Value = serde_json::from_str(&line.replace("<MASSIVE_TEXT>", &filler)).unwrap();
            let (id, status) = (recording["id"].as_str().unwrap(), recording["status"].as_u64().unwrap());
            let first_party =
                ["openai", "anthropic", "google"].contains(&recording["vendor"].as_str().unwrap());
            // Other statuses depend on the account or the moment, not on the request.
            if !first_party || recording["request"].is_null() || ![200, 400, 404].contains(&status) {
                continue;
            }
            let answer =
                send(&sim, "key", "POST", recording["path"].as_str().unwrap(), &recording["request"]).await;
            let error = match (status == 200, answer.status == 200) {
                (true, false) => answer.text,
                (false, true) => format!("{}{}", recording["response"], recording["stream"]),
                (accepted, _) => {
                    *tally
                        .entry(if accepted { "accepted by both" } else { "rejected by both" })
                        .or_default() += 1;
                    continue;
                }
            };
            let case = format!("{id} {} {error}", recording["request"]["model"]);
            match EXCEPTIONS.iter().find(|(_, marks)| marks.iter().any(|words| case.contains(words))) {
                Some((reason, _)) => *tally.entry(reason).or_default() += 1,
                None => wrong.push(format!("{status} {case:.400}")),
            }
        }
    }
    println!("{tally:#?}");
    assert!(wrong.is_empty(), "{} verdicts differ:\n{}", wrong.len(), wrong.join("\n"));
    assert!(
        EXCEPTIONS.iter().all(|(reason, _)| tally.contains_key(reason)),
        "an exception is no longer needed"
    );
}
