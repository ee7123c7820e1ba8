//! The wire request that a conversation began as. It is saved as it came, so nothing in it is lost, and notes
//! on it keep their paths in the client's own body.

use std::sync::Arc;

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::json::{Invalid, Json};
use interlingua_core::model::Request;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub(super) struct Opening {
    saved: Saved,
    pub request: Arc<Request>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    protocol: Protocol,
    body: Json,
}

impl Opening {
    pub fn decode(protocol: Protocol, body: Bytes) -> Result<Self, Failure> {
        let request = Request::decode(protocol, body).map_err(Failure::invalid_request)?;
        let (body, several) = (request.document.as_ref(), request.settings.candidates.as_ref());
        if let Some((body, several)) = body.zip(several.filter(|count| count.value > 1)) {
            let message = "a conversation takes one answer at a time; remove this".into();
            return Err(Failure::invalid_request(Invalid { path: body.path(several.at), message }));
        }
        let saved = Saved { protocol, body: body.map_or(Json::EMPTY_OBJECT, |body| body.root().json()) };
        Ok(Self { saved, request: Arc::new(Request { protocol: None, ..request }) })
    }
}

impl PartialEq for Opening {
    fn eq(&self, other: &Self) -> bool {
        self.saved == other.saved
    }
}

impl TryFrom<Saved> for Opening {
    type Error = Failure;

    fn try_from(Saved { protocol, body }: Saved) -> Result<Self, Failure> {
        Self::decode(protocol, body.bytes().clone())
    }
}

impl From<Opening> for Saved {
    fn from(opening: Opening) -> Self {
        opening.saved
    }
}
