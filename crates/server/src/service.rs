//! Hands each request to its endpoint.

use http::{Request, Response};
use hyper::body::Incoming;
use interlingua::{Client, ErrorClass, Failure};

use crate::endpoint::Endpoint;
use crate::reply::{self, Payload};
use crate::{body, generate, guard, health, models, requests, runs, stored};

pub(crate) async fn respond(client: &Client, request: Request<Incoming>) -> Response<Payload> {
    let (mut head, body) = request.into_parts();
    let (protocol, endpoint) = Endpoint::of(&head);
    if let Some(probe) = health::respond(client, &head).await {
        return probe;
    } else if let Err(failure) = guard::admit(client, &mut head) {
        body::discard(body);
        return reply::failure(protocol, &failure);
    }
    let refuse =
        |status, message: String| Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(status));
    let outcome = match endpoint {
        Endpoint::Generate(how) => generate::respond(client, protocol, how, head, body).await,
        Endpoint::Stored(action, id) => {
            stored::respond(client, guard::key(&head).map(AsRef::as_ref), protocol, action, &id, &head.uri)
                .await
        }
        Endpoint::Models => models::list(&client.config(), protocol, &head),
        Endpoint::Model(id) => models::one(&client.config(), protocol, &id, &head),
        Endpoint::Request(id) => requests::respond(client, &id, &head).await,
        Endpoint::Runs(action) => Box::pin(runs::respond(client, action, head, body)).await,
        Endpoint::WebSocket => refuse(426, "WebSockets are not served; send a POST".into()),
        Endpoint::WrongMethod => refuse(405, format!("{} is not served on this path", head.method)),
        Endpoint::Unknown => {
            let paths = "/v1/chat/completions, /v1/responses, /v1/messages, /v1beta/interactions and \
                         /v1beta/models/MODEL:generateContent";
            refuse(404, format!("{} is not served; check the base URL against {paths}", head.uri.path()))
        }
    };
    outcome.unwrap_or_else(|failure| reply::failure(protocol, &failure))
}
