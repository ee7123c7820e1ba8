//! Reading and deleting stored responses and interactions.

use http::{Response, Uri};
use interlingua::json::{Json, Writer};
use interlingua::keys::Key;
use interlingua::{Client, ErrorClass, Failure, Protocol};

use crate::endpoint::{Stored, decoded_query, page_size, query};
use crate::reply::{self, Payload};

const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 100;

pub(crate) async fn respond(
    client: &Client,
    key: Option<&Key>,
    protocol: Protocol,
    action: Stored,
    id: &str,
    uri: &Uri,
) -> Result<Response<Payload>, Failure> {
    let conversations = client.conversations(protocol, key)?;
    let is_set = |name, value: &str| query(uri, name).is_some_and(|given| given.eq_ignore_ascii_case(value));
    let mut out = Writer::default();
    match action {
        Stored::Get if is_set("stream", "true") => {
            return Err(invalid("stream", "a stored reply cannot be streamed again; ask without it"));
        }
        Stored::Get => {
            let with_input = protocol == Protocol::Interactions && !is_set("include_input", "false");
            return Ok(reply::json(200, conversations.reply(id, with_input)?));
        }
        Stored::Delete => {
            conversations.delete(id).await?;
            out.object(|out| {
                if protocol == Protocol::Responses {
                    out.field("id", id);
                    out.tag("object", "response");
                    out.field("deleted", true);
                }
            });
        }
        Stored::InputItems => write_page(conversations.input_items(id)?, uri, &mut out)?,
    }
    Ok(reply::json(200, out.into_bytes()))
}

fn write_page(mut items: Vec<(String, Json)>, uri: &Uri, out: &mut Writer) -> Result<(), Failure> {
    match query(uri, "order") {
        Some("asc") => {}
        Some("desc") | None => items.reverse(),
        Some(_) => return Err(invalid("order", "write `asc` or `desc`")),
    }
    let size = page_size(uri, "limit")?.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    // From the last of two equal ids, or a client would page in circles.
    let after = decoded_query(uri, "after").map(|after| {
        let place = items.iter().rposition(|(id, _)| *id == after);
        place.ok_or_else(|| invalid("after", "no item of this response has that id; start without it"))
    });
    let rest = &items[after.transpose()?.map_or(0, |place| place + 1)..];
    let page = &rest[..size.min(rest.len())];
    out.object(|out| {
        out.tag("object", "list");
        out.member("data").array(|out| page.iter().for_each(|(_, item)| out.value(item)));
        out.field("first_id", page.first().map(|(id, _)| id));
        out.field("last_id", page.last().map(|(id, _)| id));
        out.field("has_more", page.len() < rest.len());
    });
    Ok(())
}

fn invalid(name: &str, cure: &str) -> Failure {
    Failure { path: Some(name.into()), ..Failure::new(ErrorClass::InvalidRequest, format!("{name}: {cure}")) }
}
