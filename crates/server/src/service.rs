//! Hands each request to its endpoint.

use http::{Request, Response};
use hyper::body::Incoming;
use interlingua::{Client, ErrorClass, Failure};

use crate::endpoint::Endpoint;
use crate::reply::{self, Payload};
use crate::{generate, guard, models, requests, stored};

pub(crate) async fn respond(client: &Client, request: Request<Incoming>) -> Response<Payload> {
    let (head, body) = request.into_parts();
    let (protocol, endpoint) = Endpoint::of(&head);
    let refuse =
        |status, message: String| Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(status));
    let outcome = match (guard::check_request(&head), endpoint) {
        (Err(failure), _) => Err(failure),
        (_, Endpoint::Generate(how)) => generate::respond(client, protocol, how, head, body).await,
        (_, Endpoint::Stored(action, id)) => {
            stored::respond(client, None, protocol, action, &id, &head.uri).await
        }
        (_, Endpoint::Models) => models::list(&client.config(), protocol, &head.uri),
        (_, Endpoint::Model(id)) => models::one(&client.config(), protocol, &id),
        (_, Endpoint::Request(id)) => requests::respond(client, &id, "").await,
        (_, Endpoint::WebSocket) => refuse(426, "WebSockets are not served; send a POST".into()),
        (_, Endpoint::WrongMethod) => refuse(405, format!("{} is not served on this path", head.method)),
        (_, Endpoint::Unknown) => {
            let paths = "/v1/chat/completions, /v1/responses, /v1/messages, /v1beta/interactions and \
                         /v1beta/models/MODEL:generateContent";
            refuse(404, format!("{} is not served; check the base URL against {paths}", head.uri.path()))
        }
    };
    outcome.unwrap_or_else(|failure| reply::failure(protocol, &failure))
}
