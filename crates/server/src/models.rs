//! Model lists, in the shape of the vendor whose SDK is calling.

use std::ops::Range;

use http::request::Parts;
use http::{Response, Uri};
use interlingua::json::{Json, Writer};
use interlingua::{Config, ErrorClass, Failure, Offer, Protocol};

use crate::endpoint::{decoded_query, page_size};
use crate::guard;
use crate::reply::{self, Payload};

/// Google's lead for a model's name.
const RESOURCE: &str = "models/";

/// Without a page size the whole list is given, since few clients ask for a second page.
pub(crate) fn list(config: &Config, protocol: Protocol, head: &Parts) -> Result<Response<Payload>, Failure> {
    let (mut offers, uri) = (config.offers(), &head.uri);
    offers.retain(|offer| offer.is_usable() && is_allowed(config, head, &offer.id));
    let range = page(&offers, protocol, uri)?;
    let has_more =
        if decoded_query(uri, "before_id").is_some() { range.start > 0 } else { range.end < offers.len() };
    let page = &offers[range];
    let (first, last) = (page.first().map(|offer| &offer.id), page.last().map(|offer| &offer.id));
    let entries = |out: &mut Writer| page.iter().for_each(|offer| describe(offer, protocol, out));
    let mut out = Writer::default();
    out.object(|out| match protocol {
        Protocol::GenerateContent | Protocol::Interactions => {
            out.member("models").array(entries);
            out.optional("nextPageToken", last.filter(|_| has_more));
        }
        Protocol::Messages => {
            out.member("data").array(entries);
            out.field("has_more", has_more);
            out.field("first_id", first);
            out.field("last_id", last);
        }
        Protocol::Chat | Protocol::Responses => {
            out.tag("object", "list");
            out.member("data").array(entries);
        }
    });
    Ok(reply::json(200, out.into_bytes()))
}

pub(crate) fn one(
    config: &Config,
    protocol: Protocol,
    id: &str,
    head: &Parts,
) -> Result<Response<Payload>, Failure> {
    let id = id.strip_prefix(RESOURCE).unwrap_or(id);
    if !is_allowed(config, head, id) {
        return Err(Failure::new(ErrorClass::UnknownModel, format!("this key may not use the model `{id}`")));
    }
    let offer = config.offer(id)?;
    if !offer.is_usable() {
        let message = format!("no provider of the model `{id}` has a key; see `interlingua models`");
        return Err(Failure::new(ErrorClass::UnknownModel, message));
    }
    Ok(reply::json(200, Json::build(|out| describe(&offer, protocol, out)).bytes().clone()))
}

fn is_allowed(config: &Config, head: &Parts, id: &str) -> bool {
    guard::key(head).is_none_or(|key| key.allows_model(config, id))
}

fn page(offers: &[Offer], protocol: Protocol, uri: &Uri) -> Result<Range<usize>, Failure> {
    let place = |name: &str| {
        let Some(id) = decoded_query(uri, name) else { return Ok(None) };
        offers.iter().position(|offer| offer.id == id).map(Some).ok_or_else(|| {
            Failure::new(ErrorClass::InvalidRequest, format!("{name} is not in the list; start without it"))
        })
    };
    let (size, after, before) = match protocol {
        Protocol::Chat | Protocol::Responses => (None, None, None),
        Protocol::Messages => (page_size(uri, "limit")?, place("after_id")?, place("before_id")?),
        Protocol::GenerateContent | Protocol::Interactions => {
            (page_size(uri, "pageSize")?, place("pageToken")?, None)
        }
    };
    let (size, start) = (size.unwrap_or(usize::MAX), after.map_or(0, |after| after + 1));
    Ok(match before {
        Some(end) => end.saturating_sub(size)..end,
        None => start..start.saturating_add(size).min(offers.len()),
    })
}

/// The registry has no release dates, for which the vendors write the epoch.
fn describe(offer: &Offer, protocol: Protocol, out: &mut Writer) {
    out.object(|out| match protocol {
        Protocol::Chat | Protocol::Responses => {
            out.field("id", &offer.id);
            out.tag("object", "model");
            out.field("created", 0);
            let owner = if let [only] = &offer.targets[..] { &only.provider.name } else { "interlingua" };
            out.field("owned_by", owner);
            // OpenAI's list has no limits. These are the names that compatible servers give them.
            out.optional("context_length", offer.context_window());
            out.optional("max_input_tokens", offer.max_input_tokens());
            out.optional("max_output_tokens", offer.max_output_tokens());
        }
        Protocol::Messages => {
            out.tag("type", "model");
            out.field("id", &offer.id);
            out.field("display_name", &offer.id);
            out.tag("created_at", "1970-01-01T00:00:00Z");
            out.tag("lifecycle", "active");
            out.field("max_input_tokens", offer.max_input_tokens());
            out.field("max_tokens", offer.max_output_tokens());
        }
        Protocol::GenerateContent | Protocol::Interactions => {
            out.field("name", [RESOURCE, &offer.id].concat());
            out.field("displayName", &offer.id);
            out.optional("inputTokenLimit", offer.max_input_tokens());
            out.optional("outputTokenLimit", offer.max_output_tokens());
            out.field("supportedGenerationMethods", &["generateContent", "countTokens"][..]);
        }
    });
}
