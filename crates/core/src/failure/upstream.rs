//! Reads an upstream's error. Vendors' shapes differ too little to need a reader each.

use bytes::Bytes;

use super::rules::Signs;
use super::{Failure, Original, hints};
use crate::Protocol;
use crate::json::{Document, Node};

/// How much is shown of a body that has no message.
const EXCERPT: usize = 300;

impl Failure {
    /// An upstream's reply with an error status.
    pub fn from_upstream(protocol: Protocol, status: u16, body: Bytes) -> Self {
        let framed = body.strip_prefix(b"data:").map_or(body.clone(), |event| body.slice_ref(event));
        match Document::parse(framed) {
            Ok(document) => Self::read(protocol, Some(status), document.root()),
            Err(_) => Self::classified(Some(status), Vec::new(), excerpt(Some(status), &body)),
        }
    }

    /// An error inside a successful reply or a stream. `node` is the error object or holds it as `error`.
    pub fn in_reply(protocol: Protocol, node: Node<'_>) -> Self {
        Self::read(protocol, None, node)
    }

    fn read(protocol: Protocol, status: Option<u16>, body: Node<'_>) -> Self {
        let body = if body.is_array() { body.children().next().unwrap_or(body) } else { body };
        let holder = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let stated = |name| u16::try_from(holder.count(&[name]).or(body.count(&[name]))?).ok();
        let stated = ["code", "status", "status_code"].into_iter().filter_map(stated);
        let status = status.or(stated.into_iter().find(|status| (400..600).contains(status)));
        let message = message(body).unwrap_or_else(|| excerpt(status, holder.bytes()));
        let tags = tags(holder);
        let code = tags.first().cloned();
        let failure = Self::classified(status, tags, message);
        let delay = details(holder).find_map(|detail| hints::duration(&word(detail, "retryDelay")?));
        // SDKs retry a 5xx, so one that is the request's fault must not reach them.
        let status = status.filter(|status| *status < 500 || failure.class.is_retryable());
        let original = Original { protocol, status: status.unwrap_or(failure.status), body: body.json() };
        Self { code, retry_after: delay.or(failure.retry_after), original: Some(original.into()), ..failure }
    }

    fn classified(status: Option<u16>, mut tags: Vec<String>, message: String) -> Self {
        tags.iter_mut().for_each(|tag| tag.make_ascii_lowercase());
        let signs = Signs { status, tags, message: message.to_ascii_lowercase() };
        let (class, status) = signs.classify();
        let retry_after = hints::wait_in(&signs.message).filter(|_| status == 429 || status >= 500);
        Self { status, retry_after, ..Self::new(class, message) }
    }
}

fn word(node: Node<'_>, name: &str) -> Option<String> {
    Some(node.get(name)?.str().ok()?.into_owned())
}

/// Google's list of details, or Anthropic's single one.
fn details(error: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    error.get("details").into_iter().flat_map(|details| details.children().chain([details]))
}

/// Every machine-readable word of an error, its main code first.
fn tags(error: Node<'_>) -> Vec<String> {
    let own = ["code", "status", "type"].map(|name| word(error, name));
    let details = details(error).flat_map(|detail| {
        let quotas = detail.get("violations").into_iter().flat_map(Node::children);
        [word(detail, "reason"), word(detail, "error_code")]
            .into_iter()
            .chain(quotas.map(|one| word(one, "quotaId")))
    });
    let routed = error.get("metadata").map(|metadata| word(metadata, "error_type"));
    own.into_iter().chain(details).chain(routed).flatten().filter(|tag| tag != "error").collect()
}

/// The words meant for people, however deep a server or a proxy has wrapped them.
fn message(node: Node<'_>) -> Option<String> {
    if let Ok(text) = node.str() {
        let wrapped = text.starts_with(['{', '[']).then(|| Document::parse(text.to_string().into()).ok());
        let inner = wrapped.flatten().and_then(|document| message(document.root()));
        return inner.or_else(|| Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
    }
    if node.is_array() {
        let faults: Vec<_> = node.children().filter_map(message).take(3).collect();
        return Some(faults.join("; ")).filter(|faults| !faults.is_empty());
    }
    let own = ["error", "message", "detail", "msg"].into_iter().filter_map(|name| message(node.get(name)?));
    // Some servers put a status line in `error` and the explanation in `message`.
    let own = own.max_by_key(String::len)?;
    let step = |step: Node<'_>| String::from_utf8_lossy(step.escaped().unwrap_or(step.bytes())).into_owned();
    let place = node.get("loc").map(|place| place.children().map(step).collect::<Vec<_>>().join("."));
    let routed = node.find(&["metadata", "raw"]).and_then(message);
    Some([place, Some(own), routed].into_iter().flatten().collect::<Vec<_>>().join(": "))
}

fn excerpt(status: Option<u16>, body: &[u8]) -> String {
    let text = String::from_utf8_lossy(&body[..body.len().min(16 * EXCERPT)]);
    let title = text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    let words: Vec<_> = title.map_or(&*text, |(title, _)| title).split_whitespace().collect();
    let shown: String = words.join(" ").chars().take(EXCERPT).collect();
    let lead =
        status.map_or("the upstream failed".into(), |status| format!("the upstream answered {status}"));
    if shown.is_empty() { lead } else { format!("{lead}: {shown}") }
}
