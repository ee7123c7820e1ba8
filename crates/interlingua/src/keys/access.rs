//! The models that a key may name, and the things at a vendor that it may use.

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::held;
use interlingua_core::json::{Node, Text};
use interlingua_core::model::{Located, Request, ToolKind};
use interlingua_core::notes::Notes;

use super::{Key, bound};
use crate::Config;
use crate::routing::matches;
use crate::store::{Commit, Retention, Store, StoreError};

pub(super) const ISSUED: Retention =
    Retention { table: "key_issued", key: "scope, id", size: "1", max_size: 5_000_000 };
const ISSUED_SECONDS: i64 = 90 * 86_400;
const MAX_ID_LENGTH: usize = 1024;

/// Fields in which a request names models for the vendor to use instead.
const MODEL_FIELDS: [&str; 3] = ["fallbacks", "models", "agent"];

impl Key {
    /// Whether a request with this key may give `name` as its model.
    pub fn allows_model(&self, config: &Config, name: &str) -> bool {
        let provider = name.split_once('/').map(|(provider, _)| provider);
        let names_provider = provider.is_some_and(|provider| config.providers.contains_key(provider));
        // Or `*-mini` would open every provider.
        let fits = |pattern: &String| {
            (!names_provider || pattern.contains('/') || pattern == "*") && matches(pattern, name)
        };
        self.limits.models.as_ref().is_none_or(|patterns| patterns.iter().any(fits))
    }

    pub(super) fn check_models(&self, config: &Config, request: &Request) -> Result<(), Failure> {
        let Some(allowed) = &self.limits.models else { return Ok(()) };
        let others = other_models(request);
        let Some(name) =
            [&request.model].into_iter().chain(&others).find(|name| !self.allows_model(config, name))
        else {
            return Ok(());
        };
        let allowed = if allowed.is_empty() { "none".into() } else { allowed.join(", ") };
        let message = format!("the key `{}` may not use the model `{name}`; it may use {allowed}", self.name);
        let failure = Failure::new(ErrorClass::Authentication, message).with_status(403);
        Err(Failure { path: Some("model".into()), ..failure.with_code("model_not_allowed") })
    }

    /// A `blocked` note on the first id that is not this key's, since all keys share the vendor's account.
    pub(super) fn check_held(&self, store: &Store, request: &Request) -> Result<Notes, StoreError> {
        let mut notes = Notes::about(request.document.clone());
        let mut ids = held::named(request);
        ids.retain(|id| !self.limits.held_ids.iter().any(|pattern| matches(pattern, &id.value.to_str())));
        if ids.is_empty() {
            return Ok(notes);
        }
        let sql = "SELECT 1 FROM key_issued WHERE scope = ? AND id = ? AND expires_at > unixepoch()";
        let foreign = store.read(|connection| {
            let mut issued = connection.prepare_cached(sql)?;
            for Located { value, at } in ids {
                if !issued.exists([&*self.scope, &value.to_str()])? {
                    return Ok(Some(at));
                }
            }
            Ok(None)
        })?;
        if let Some(at) = foreign {
            let message = format!(
                "this names something that the vendor holds and did not issue to the key `{}`; send the content \
                 itself, or add the id to the key's `held_ids`",
                self.name
            );
            notes.blocked("held_id_not_allowed", at, message);
        }
        Ok(notes)
    }

    /// Lets this key use ids that a vendor has just issued to it.
    pub(super) fn keep_issued(&self, store: &Store, ids: Vec<Text>) -> Commit<()> {
        let scope = self.scope.clone();
        store.write(move |connection| {
            let mut keep =
                connection.prepare_cached("REPLACE INTO key_issued VALUES (?, ?, unixepoch() + ?)")?;
            let mut ids = ids.iter().map(Text::to_str).filter(|id| (1..=MAX_ID_LENGTH).contains(&id.len()));
            ids.try_for_each(|id| keep.execute((&scope, id, ISSUED_SECONDS)).map(drop))
        })
    }
}

/// The models that a request names apart from its own: fallbacks, and those that the vendor's tools run on.
pub(super) fn other_models(request: &Request) -> Vec<String> {
    fn names(node: Node<'_>, found: &mut Vec<String>) {
        match node.get("model").unwrap_or(node).str() {
            Ok(name) => found.push(name.into()),
            Err(_) if node.is_array() => node.children().for_each(|item| names(item, found)),
            Err(_) => {}
        }
    }
    let fields = MODEL_FIELDS.iter().filter_map(|name| Some(&request.settings.extras.get("", name)?.value));
    let tools = bound::tools(request).filter_map(|tool| match &tool.kind {
        ToolKind::Native(native) => Some(&native.json),
        _ => None,
    });
    let mut found = Vec::new();
    for document in fields.chain(tools).filter_map(|json| json.document().ok()) {
        names(document.root(), &mut found);
    }
    found
}
