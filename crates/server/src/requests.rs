//! `GET /interlingua/requests/{id}`.

use http::Response;
use http::request::Parts;
use interlingua::{Client, ErrorClass, Failure};

use crate::guard;
use crate::reply::{self, Payload};

/// Another key's request is answered like one that was never made, unless an admin asks.
pub(crate) async fn respond(client: &Client, id: &str, head: &Parts) -> Result<Response<Payload>, Failure> {
    let is_admin = guard::key(head).is_some_and(|key| key.is_admin());
    let Some(record) = client.ledger().request(id, (!is_admin).then(|| guard::scope(head))).await? else {
        let message =
            "no ended request has this id; give the x-interlingua-request-id of a reply to this key";
        return Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(404));
    };
    let body = serde_json::to_vec(&record);
    let body = body.map_err(|error| Failure::new(ErrorClass::ServerError, error.to_string()))?;
    Ok(reply::json(200, body.into()))
}
