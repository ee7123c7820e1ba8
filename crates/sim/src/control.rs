//! The control API: [`crate::Simulator`]'s methods as JSON over HTTP.

use http::request::Parts;
use serde_json::{Value, json};

use crate::delivery::Delivery;
use crate::route::query;
use crate::script::Script;
use crate::state::State;

pub(crate) fn handle(state: &State, head: &Parts, body: &[u8]) -> Delivery {
    let account = query(head, "account");
    let account = account.as_deref();
    let reply = match (head.method.as_str(), head.uri.path()) {
        ("POST", "/sim/scripts") => match scripts(body) {
            Ok(scripts) => {
                let reply = json!({"queued": scripts.len()});
                let mut queue = state.scripts();
                scripts.into_iter().for_each(|script| queue.push(script));
                reply
            }
            Err(error) => return Delivery::json(400, &json!({"error": format!("bad script: {error}")})),
        },
        ("GET", "/sim/scripts") => json!({"pending": state.scripts().pending(account)}),
        ("GET", "/sim/records") => json!(state.log().records(account)),
        ("GET", "/sim/totals") => json!(state.log().totals(account)),
        ("POST", "/sim/forget") => {
            state.forget(account);
            json!({})
        }
        ("POST", "/sim/reset") => {
            state.reset(account);
            json!({})
        }
        _ => {
            let error = "use POST /sim/{scripts,forget,reset} or GET /sim/{scripts,records,totals}";
            return Delivery::json(404, &json!({"error": error}));
        }
    };
    Delivery::json(200, &reply)
}

fn scripts(body: &[u8]) -> serde_json::Result<Vec<Script>> {
    match serde_json::from_slice(body)? {
        Value::Array(scripts) => scripts.into_iter().map(Script::from_json).collect(),
        script => Ok(vec![Script::from_json(script)?]),
    }
}
