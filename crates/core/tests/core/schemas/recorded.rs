//! Each dialect against the schemas that its vendor really accepted and rejected.

use super::*;
use crate::recordings::{self, Recording, bytes};

/// Each first-party request that holds a schema, adapted to a current model on its own endpoint.
fn exchanges() -> impl Iterator<Item = (Recording, Request, Adapted)> {
    Protocol::ALL.into_iter().flat_map(|protocol| {
        recordings::load(protocol).into_iter().filter_map(move |recording| {
            let model = match &*recording.vendor {
                "openai" => GPT.0,
                "anthropic" => CLAUDE.0,
                "google" => GEMINI.0,
                _ => return None,
            };
            let request = Request::decode(protocol, bytes(recording.request.as_ref()?)).ok()?;
            let adapted = fit(&request, (model, protocol));
            (recording.generates() && !schemas(&request).is_empty()).then_some((recording, request, adapted))
        })
    })
}

#[test]
fn accepted_schemas_are_left_alone() {
    for (recording, request, adapted) in exchanges().filter(|(recording, ..)| recording.succeeded()) {
        assert_eq!(
            schemas(&adapted.request),
            schemas(&request),
            "{}: {:?}",
            recording.id,
            adapted.notes.list()
        );
        let is_about_schemas =
            |code: &str| ["schema_", "strict_", "format_"].iter().any(|start| code.starts_with(start));
        assert!(!adapted.notes.list().iter().any(|note| is_about_schemas(&note.code)), "{}", recording.id);
    }
}

#[test]
fn rejected_schemas_are_changed_or_blocked() {
    let complaints =
        ["Invalid schema", "input_schema", "format.schema", "too complex", "chemas contains", "many strict"];
    for (recording, request, adapted) in exchanges().filter(|(recording, ..)| recording.status == 400) {
        let error = recording.response.as_ref().map_or("", |response| response.get());
        if complaints.iter().any(|complaint| error.contains(complaint)) {
            let is_blocked = !paths(&adapted, "schema_unsupported").is_empty();
            assert!(is_blocked || schemas(&adapted.request) != schemas(&request), "{}", recording.id);
        }
    }
}

#[test]
fn every_accepted_schema_can_be_said_to_every_target() {
    let mut seen = std::collections::HashSet::new();
    for (recording, request, _) in exchanges().filter(|(recording, ..)| recording.succeeded()) {
        for (schema, _) in schemas(&request).into_iter().filter(|(schema, _)| seen.insert((*schema).clone()))
        {
            for model in MODELS {
                let adapted = fit(&with_output(schema.as_str(), true), model);
                assert!(paths(&adapted, "schema_unsupported").is_empty(), "{} to {model:?}", recording.id);
                generated::assert_in_dialect(&adapted, model);
            }
        }
    }
}
