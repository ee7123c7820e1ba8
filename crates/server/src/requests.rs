//! `GET /interlingua/requests/{id}`.

use http::Response;
use interlingua::{Client, ErrorClass, Failure};

use crate::reply::{self, Payload};

/// A request of another `scope` is answered like one that was never made.
pub(crate) async fn respond(client: &Client, id: &str, scope: &str) -> Result<Response<Payload>, Failure> {
    let Some(record) = client.ledger().request(id, Some(scope)).await? else {
        let message =
            "no ended request has this id; give the x-interlingua-request-id of a reply to this key";
        return Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(404));
    };
    let body = serde_json::to_vec(&record);
    let body = body.map_err(|error| Failure::new(ErrorClass::ServerError, error.to_string()))?;
    Ok(reply::json(200, body.into()))
}
