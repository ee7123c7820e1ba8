//! Signatures that look like the vendors' and can be checked with no stored state.
//!
//! The bytes are: the vendor's usual opening, filler, a digest of the account, the binding, and a
//! digest of all those and the signed text. They catch mistakes; they are no secret.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::json::among;
use crate::models::Vendor;

pub(crate) type Digest = [u8; 8];

/// The total length leaves base64 padding, which careless code strips.
const FILLER_BYTES: usize = 191;

/// Where in a conversation Claude's thinking was written. All zeros means nowhere in particular.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Binding {
    /// The system text, tools and earlier messages.
    pub prefix: Digest,
    /// The thinking block before this one.
    pub previous: Digest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// Altered, invented or another vendor's.
    Corrupt,
    OtherAccount,
}

pub(crate) fn shorten(hash: blake3::Hash) -> Digest {
    std::array::from_fn(|index| hash.as_bytes()[index])
}

pub(crate) fn digest(text: &str) -> Digest {
    shorten(blake3::hash(text.as_bytes()))
}

fn opening(vendor: Vendor) -> &'static [u8; 6] {
    match vendor {
        Vendor::Anthropic => b"\x12\xf4\x03\x0a\x6d\x08",
        Vendor::Google => b"\x12\xf1\x01\x0a\xee\x01",
        Vendor::OpenAi | Vendor::Other => b"\x80\x00\x00\x00\x00\x6a",
    }
}

fn seal(bytes: &[u8], text: &str) -> Digest {
    shorten(blake3::Hasher::new().update(bytes).update(text.as_bytes()).finalize())
}

pub(crate) fn issue(vendor: Vendor, account: &str, nonce: &str, text: &str, binding: Binding) -> String {
    let mut filler = [0; FILLER_BYTES];
    blake3::Hasher::new().update(nonce.as_bytes()).finalize_xof().fill(&mut filler);
    let mut bytes =
        [&opening(vendor)[..], &filler, &digest(account), &binding.prefix, &binding.previous].concat();
    bytes.extend(seal(&bytes, text));
    if vendor == Vendor::OpenAi { URL_SAFE.encode(bytes) } else { STANDARD.encode(bytes) }
}

pub(crate) fn verify(vendor: Vendor, account: &str, signature: &str, text: &str) -> Result<Binding, Flaw> {
    let bytes = match vendor {
        Vendor::Anthropic => STANDARD.decode(signature).ok(),
        Vendor::Google => protobuf_bytes(signature),
        Vendor::OpenAi | Vendor::Other => URL_SAFE.decode(signature).ok(),
    };
    let bytes = bytes.filter(|bytes| bytes.starts_with(opening(vendor))).ok_or(Flaw::Corrupt)?;
    let (sealed, claimed) = bytes.split_last_chunk::<8>().ok_or(Flaw::Corrupt)?;
    let fields = sealed.get(opening(vendor).len() + FILLER_BYTES..).unwrap_or_default();
    match fields.as_chunks::<8>().0 {
        _ if *claimed != seal(sealed, text) => Err(Flaw::Corrupt),
        [owner, prefix, previous] if *owner == digest(account) => {
            Ok(Binding { prefix: *prefix, previous: *previous })
        }
        _ => Err(Flaw::OtherAccount),
    }
}

/// A `bytes` field of Google's JSON, which takes either base64 alphabet, padded or not.
pub(crate) fn protobuf_bytes(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=').replace('+', "-").replace('/', "_")).ok()
}

/// Whether this is one of Google's stand-ins for a lost signature, plain or base64-encoded.
pub(crate) fn is_placeholder(signature: &str) -> bool {
    let decoded = protobuf_bytes(signature);
    ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"]
        .iter()
        .any(|plain| decoded.as_deref() == Some(plain.as_bytes()) || decoded == protobuf_bytes(plain))
}

/// Appends every signature in a request or reply, whichever vendor's field holds it.
pub(crate) fn collect(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        // A search result's encrypted page is no reasoning state.
        Value::Object(_) if value["type"] == "web_search_result" => {}
        Value::Object(members) => {
            for (key, member) in members {
                let signed = among(key, "signature thoughtSignature thought_signature encrypted_content")
                    || (key == "data" && value["type"] == "redacted_thinking");
                match member {
                    Value::String(text) if signed => found.push(text.clone()),
                    // These hold the user's own JSON.
                    Value::Object(_) if among(key, "input args arguments response result metadata") => {}
                    _ => collect(member, found),
                }
            }
        }
        _ => {}
    }
}
