//! Model lists, and reads and deletes of stored replies.

use serde_json::{Value, json};

use crate::context::Context;
use crate::json::{Json, with};
use crate::models::{MODELS, Vendor};
use crate::rejection::{Rejection, invalid};
use crate::route::{Action, Protocol, Route};

pub(crate) fn serve(cx: &Context, route: &Route) -> Result<Value, Rejection> {
    if route.action == Action::ListModels {
        return Ok(models(route.protocol));
    }
    let id = route.subject;
    let (kind, missing) = match route.protocol {
        Protocol::Interactions => ("interaction", "Requested entity was not found.".into()),
        _ => ("response", format!("Response with id '{id}' not found.")),
    };
    let stored = cx.state.load(cx.account, id).filter(|stored| stored.object["object"] == kind);
    let stored = stored.ok_or_else(|| invalid(missing).status(404))?;
    Ok(match (route.action, route.protocol) {
        (Action::Delete, protocol) => {
            cx.state.delete(cx.account, id);
            let deleted = json!({"id": id, "object": "response.deleted", "deleted": true});
            if protocol == Protocol::Interactions { json!({}) } else { deleted }
        }
        (Action::ListInput, _) => {
            json!({"object": "list", "data": stored.input.iter().rev().collect::<Vec<_>>(), "has_more": false})
        }
        (_, Protocol::Interactions) => {
            let steps = [&stored.input, stored.object["steps"].items()].concat();
            with(&stored.object, json!({"steps": steps}))
        }
        _ => stored.object.clone(),
    })
}

fn models(protocol: Protocol) -> Value {
    let of = |vendor: Vendor| {
        let models = MODELS.iter().filter(move |model| model.vendor == vendor);
        models.flat_map(|model| model.names.split(' ').map(move |name| (name, model)))
    };
    match protocol {
        Protocol::Chat | Protocol::Responses => {
            let models = of(Vendor::OpenAi)
                .map(|(name, _)| json!({"id": name, "object": "model", "created": 0, "owned_by": "system"}));
            json!({"object": "list", "data": models.collect::<Value>()})
        }
        Protocol::Messages => {
            let models = of(Vendor::Anthropic).map(|(name, model)| {
                json!({
                    "type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z",
                    "max_input_tokens": model.input_tokens, "max_tokens": model.output_tokens,
                })
            });
            json!({"data": models.collect::<Value>(), "has_more": false, "first_id": null, "last_id": null})
        }
        Protocol::GenerateContent | Protocol::Interactions => {
            let models = of(Vendor::Google).map(|(name, model)| {
                json!({
                    "name": format!("models/{name}"), "displayName": name,
                    "inputTokenLimit": model.input_tokens, "outputTokenLimit": model.output_tokens,
                    "supportedGenerationMethods": ["generateContent", "countTokens"],
                })
            });
            json!({"models": models.collect::<Value>()})
        }
    }
}
