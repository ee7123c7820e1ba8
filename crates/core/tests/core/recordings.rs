//! Real vendor exchanges, read from `../shared/recordings` beside the repository.

use std::path::Path;

use bytes::Bytes;
use interlingua_core::Protocol;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Recording {
    pub id: String,
    pub vendor: String,
    pub path: String,
    pub method: Option<String>,
    pub status: u16,
    pub request: Option<Box<RawValue>>,
    pub response: Option<Box<RawValue>>,
    pub stream: Option<String>,
    pub tags: Vec<String>,
}

impl Recording {
    /// Whether this asks for a reply, rather than a token count or something stored.
    pub fn generates(&self) -> bool {
        let path = self.path.split('?').next().unwrap();
        let endings =
            ["/completions", "/responses", "/messages", "enerateContent", "/interactions", "awPredict"];
        self.method.is_none() && endings.iter().any(|ending| path.ends_with(ending))
    }

    pub fn succeeded(&self) -> bool {
        // The tags miss an error that stands inside a choice.
        let choice_failed = |body: &RawValue| {
            serde_json::from_str::<serde_json::Value>(body.get()).unwrap()["choices"][0]["error"].is_object()
        };
        self.status == 200
            && !self.tags.iter().any(|tag| tag == "error")
            && !self.response.as_deref().is_some_and(choice_failed)
    }

    pub fn is_first_party(&self) -> bool {
        ["openai", "anthropic", "google"].contains(&self.vendor.as_str())
    }
}

pub fn bytes(raw: &RawValue) -> Bytes {
    raw.get().to_owned().into()
}

/// The recordings of one protocol. Without the folder there are none, and the test says so.
pub fn load(protocol: Protocol) -> Vec<Recording> {
    let file =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../../shared/recordings/{protocol}.jsonl"));
    let Ok(lines) = std::fs::read_to_string(&file) else {
        assert!(std::env::var_os("INTERLINGUA_NO_SKIP").is_none(), "{} is missing", file.display());
        // Written past the test harness, which hides what a passing test prints.
        let notice =
            format!("SKIPPED {}: no recordings\n", std::thread::current().name().unwrap_or("a test"));
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        return Vec::new();
    };
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
