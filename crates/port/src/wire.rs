//! Runs the codecs: on a whole request, or on a piece of one inside a request that carries it.

use interlingua_core::Protocol;
use interlingua_core::adapt::Target;
use interlingua_core::explain::{self, Endpoint, Trap};
use interlingua_core::model::Request;
use interlingua_core::notes::{Note, NoteKind};
use interlingua_core::translate;
use serde_json::{Value, json};

use crate::{Advice, Options};

/// The text of whatever was added only to make a request whole.
pub(crate) const CARRIER: &str = "Zq9carrier";

/// Differences that the gateway makes up for on the reply, and that a ported program has to see to itself.
const NEEDS_WORK: &[&str] = &[
    "schema_padded",
    "schema_wrapped",
    "schema_weakened",
    "tool_lowered",
    "tool_name_aliased",
    "tools_narrowed",
    "hosted_tool_dropped",
    "content_dropped",
    "reasoning_dropped",
];

pub(crate) struct Translation {
    pub value: Value,
    pub notes: Vec<Note>,
}

impl Translation {
    /// What the program must now do for itself.
    pub fn work(&self) -> impl Iterator<Item = String> {
        let needs_work = |note: &&Note| note.code.ends_with("_emulated") || NEEDS_WORK.contains(&&*note.code);
        self.notes.iter().filter(needs_work).map(|note| {
            format!(
                "`{}` needs code of your own (`{}`); the gateway does this: {}",
                note.path, note.code, note.message
            )
        })
    }

    pub fn advice(&self) -> Vec<Advice> {
        let advice = |note: &Note| Advice {
            code: note.code.to_string(),
            path: note.path.clone(),
            message: note.message.clone(),
            advice: None,
        };
        self.notes.iter().map(advice).collect()
    }
}

pub(crate) fn is_carrier(value: &Value) -> bool {
    value.to_string().contains(CARRIER)
}

impl Options<'_> {
    /// The request's member that holds the conversation.
    pub(crate) fn history(&self) -> &'static str {
        self.pick("input", "messages")
    }

    pub(crate) fn pick<T>(&self, responses: T, chat: T) -> T {
        if self.to == Protocol::Chat { chat } else { responses }
    }

    fn run(&self, body: &Value) -> Result<Translation, String> {
        let request = Request::decode(Protocol::Messages, body.to_string().into())
            .map_err(|error| format!("this is not what Messages takes: {error}"))?;
        let capabilities = self.registry.capabilities(self.model, self.to, None);
        let target =
            Target { protocol: self.to, model: self.model, capabilities: &capabilities, issuer: None };
        let translated = translate::request(&request, target);
        let value = serde_json::from_slice(&translated.body).map_err(|error| error.to_string())?;
        Ok(Translation { value, notes: translated.notes })
    }

    pub(crate) fn request(&self, body: &Value) -> Result<Translation, String> {
        self.refuse(self.run(body)?)
    }

    /// The traps of moving a call. Those about its form are left out, since the rewrite sees to that.
    pub(crate) fn traps(&self, body: &Value) -> Vec<Advice> {
        let Ok(request) = Request::decode(Protocol::Messages, body.to_string().into()) else {
            return Vec::new();
        };
        let from = Endpoint { protocol: Protocol::Messages, model: &request.model, preset: None };
        let to = Endpoint { protocol: self.to, model: self.model, preset: None };
        let traps = explain::traps(&request, from, to, self.registry, self.time).into_iter();
        let advice = |Trap { code, path, message, advice }| Advice {
            code: code.into(),
            path,
            message,
            advice: Some(advice),
        };
        traps.filter(|trap| !trap.code.ends_with("_moved")).map(advice).collect()
    }

    fn refuse(&self, translation: Translation) -> Result<Translation, String> {
        match translation.notes.iter().find(|note| note.kind == NoteKind::Blocked) {
            Some(note) => {
                Err(format!("{} on {} cannot take `{}`: {}", self.model, self.to, note.path, note.message))
            }
            None => Ok(translation),
        }
    }

    /// The items that `member` of the translation has, other than the carrier's.
    fn piece(&self, body: &Value, member: &str, path: &str) -> Result<Translation, String> {
        let Translation { mut value, mut notes } = self.run(body)?;
        // Whether the model takes tools at all is a matter for the call.
        notes.retain(|note| note.path.starts_with(path) && note.code != "tools_unsupported");
        for note in &mut notes {
            let rest = note.path[path.len()..].trim_start_matches('.');
            note.path = if rest.is_empty() { "this" } else { rest }.to_owned();
        }
        let items =
            value.get_mut(member).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        self.refuse(Translation { value: items.into(), notes })
    }

    /// What a tool becomes, as a list.
    pub(crate) fn tool(&self, tool: &Value) -> Result<Translation, String> {
        let body = json!({"tools": [tool], "messages": [{"role": "user", "content": CARRIER}]});
        self.piece(&body, "tools", "tools[0]")
    }

    /// The items that a message becomes. Its calls get results and its results get calls, so that nothing is repaired.
    pub(crate) fn message(&self, message: &Value) -> Result<Translation, String> {
        let blocks = || message["content"].as_array().into_iter().flatten();
        let counterpart = |block: &Value| match block["type"].as_str()? {
            "tool_result" => {
                Some(json!({"type": "tool_use", "id": block["tool_use_id"], "name": CARRIER, "input": {}}))
            }
            "tool_use" => {
                Some(json!({"type": "tool_result", "tool_use_id": block["id"], "content": CARRIER}))
            }
            _ => None,
        };
        let counterparts: Vec<_> = blocks().filter_map(counterpart).collect();
        let other = if counterparts.is_empty() { json!(CARRIER) } else { counterparts.into() };
        let turn = |role: &str, content: &Value| json!({"role": role, "content": content});
        let user = turn("user", &CARRIER.into());
        let (turns, path) = match message["role"].as_str() {
            Some("assistant") => (json!([user, message, turn("user", &other)]), "messages[1]"),
            _ => (json!([user, turn("assistant", &other), message]), "messages[2]"),
        };
        let mut translation = self.piece(&json!({"messages": turns}), self.history(), path)?;
        translation.value.as_array_mut().into_iter().for_each(|items| items.retain(|item| !is_carrier(item)));
        Ok(translation)
    }

    /// What a block of a user's message becomes, as a list of parts.
    pub(crate) fn part(&self, block: &Value) -> Result<Translation, String> {
        let content = json!([{"type": "text", "text": CARRIER}, block]);
        let body = json!({"messages": [{"role": "user", "content": content}]});
        let mut translation = self.piece(&body, self.history(), "messages[0].content[1]")?;
        let parts = translation.value[0]["content"].as_array().into_iter().flatten();
        translation.value = parts.filter(|part| !is_carrier(part)).cloned().collect();
        Ok(translation)
    }
}
