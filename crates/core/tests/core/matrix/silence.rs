//! No member is ignored in silence: without it the translation differs, or else a note names it.

use std::collections::HashSet;

use interlingua_core::Protocol;
use interlingua_core::model::Request;
use interlingua_core::translate::Translated;
use serde_json::Value;

use super::{Tally, exchanges, is_blocked, is_vacant, is_within, json, reply, send, usual_model, word};

/// Members of a request that can be left out to no effect.
#[rustfmt::skip]
const IDLE_IN_REQUESTS: &[&str] = &[
    // The gateway acts on these itself.
    "model", "stream", "stream_options", "include_usage", "store", "include",
    // Books that a vendor keeps of its own items and tools.
    "id", "call_id", "status", "phase", "caller", "allowed_callers", "execution", "container", "eager_input_streaming",
    "includeServerSideToolInvocations",
    // These have the value that is assumed, or that a member beside them implies.
    "type", "role", "name", "mode", "n", "candidateCount", "detail", "strict", "parallel_tool_calls", "filename", "format",
    "media_type", "mimeType", "mime_type", "responseMimeType", "response_mime_type", "service_tier",
    "cache_control", "prompt_cache_breakpoint",
];

/// Members of a reply's answer that can be left out to no effect.
#[rustfmt::skip]
const IDLE_IN_REPLIES: &[&str] = &[
    // The vendor's books, and its own words for the ending.
    "id", "status", "phase", "caller", "index", "seed", "expires_at", "avgLogprobs", "native_finish_reason", "finishMessage",
    // These repeat a member beside them, or the request.
    "type", "role", "delta", "thought", "thought_signature", "background", "quality", "size",
    // How a source was found, and where in it the words stand.
    "webSearchQueries", "fileSearchStore", "segment", "startIndex", "endIndex", "end_char_index", "start_page_number",
    "end_page_number", "end_block_index", "start_index", "end_index", "file_id", "container_id",
];

/// The members of a reply that hold its answer. The rest is usage, or repeats the request.
const ANSWERS: [&str; 5] = ["choices", "output", "content", "candidates", "steps"];

/// What the client wrote in a form of its own, which is carried whole.
const OPAQUE: &[&str] = &[
    "parameters",
    "parametersJsonSchema",
    "parameters_json_schema",
    "input_schema",
    "schema",
    "responseSchema",
    "responseJsonSchema",
    "response_json_schema",
    "args",
    "arguments",
    "response",
];

struct Member {
    path: String,
    /// The JSON pointer of its object.
    parent: String,
    name: String,
}

/// Finds the members of a sort that has not been `seen`: by place, by the types around them and by a flag's value.
fn members(
    value: &Value,
    (path, pointer, sort): (&str, &str, &str),
    seen: &mut HashSet<String>,
    found: &mut Vec<Member>,
) {
    for (index, item) in super::list(value).iter().enumerate() {
        members(item, (&format!("{path}[{index}]"), &format!("{pointer}/{index}"), sort), seen, found);
    }
    for (name, member) in
        value.as_object().into_iter().flatten().filter(|(_, member)| {
            !is_vacant(member) && **member != "{}" && **member != 0 && **member != false
        })
    {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let sort = format!("{sort} {}{} {name}", word(&value["type"]), word(&value["role"]));
        if seen.insert(sort.clone()) {
            found.push(Member { path: path.clone(), parent: pointer.into(), name: name.clone() });
        }
        if !OPAQUE.contains(&name.as_str()) && value["type"] != "tool_use" {
            members(member, (&path, &format!("{pointer}/{name}"), &sort), seen, found);
        }
    }
}

fn check(
    what: &str,
    is_idle: fn(&Member) -> bool,
    body_of: fn(&crate::recordings::Recording) -> Option<&str>,
    translate: fn(Protocol, Protocol, &str) -> Option<Translated>,
) {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        let mut seen = HashSet::new();
        for recording in exchanges(from).iter().filter(|one| one.succeeded()) {
            let Some(text) = body_of(recording).filter(|text| text.len() < 30_000) else { continue };
            let (body, mut found) = (json(text), Vec::new());
            members(&body, ("", "", ""), &mut seen, &mut found);
            found.retain(|member| !is_idle(member));
            for to in Protocol::ALL.into_iter().filter(|to| *to != from && !found.is_empty()) {
                let whole = translate(from, to, &body.to_string()).unwrap();
                for Member { path, parent, name } in found.iter().filter(|_| !is_blocked(&whole.notes)) {
                    let mut less = body.clone();
                    less.pointer_mut(parent).unwrap().as_object_mut().unwrap().shift_remove(name);
                    let is_noted = whole.notes.iter().any(|note| {
                        let place = note.path.trim_start_matches("reply.");
                        is_within(path, place) || note.path == "reply" && path.contains('[')
                    });
                    let counts = is_noted
                        || translate(from, to, &less.to_string())
                            .is_none_or(|less| less.body != whole.body || less.notes != whole.notes);
                    tally.trip(
                        &recording.id,
                        to,
                        if counts { Ok(()) } else { Err(format!("{from} {path} is ignored")) },
                    );
                }
            }
        }
    }
    tally.finish(what, &[]);
}

#[test]
fn p23_no_member_of_a_request_is_ignored_in_silence() {
    check(
        "members of requests",
        |member| IDLE_IN_REQUESTS.contains(&&*member.name),
        |one| Some(one.request.as_ref()?.get()),
        |from, to, body| {
            Some(send(&Request::decode(from, body.to_owned().into()).ok()?, to, usual_model(to)))
        },
    );
}

#[test]
fn p23_no_member_of_a_reply_is_ignored_in_silence() {
    let is_idle = |member: &Member| {
        IDLE_IN_REPLIES.contains(&&*member.name)
            || [".segment.", ".customMetadata"].iter().any(|name| member.path.contains(name))
            || !ANSWERS.iter().any(|name| is_within(&member.path, name))
    };
    check(
        "members of replies",
        is_idle,
        |one| Some(one.response.as_ref()?.get()),
        |from, to, body| Some(reply(from, to, body)),
    );
}
