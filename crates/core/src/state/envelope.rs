//! The envelope: `Interlingua`, a version digit, and the base64 of a checksum and a JSON payload.
//!
//! The twelve leading characters are base64 themselves, so the whole survives a client that decodes it and
//! encodes it again, in either alphabet. The checksum finds damage; it proves nothing about the sender.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use crate::json::Text;

const MARK: &str = "Interlingua";
const HEAD: &str = "Interlingua1";
/// The most characters in an envelope.
const MAX_LENGTH: usize = 16 << 20;

/// Whether `value` claims to be an envelope, of any version, whole or damaged.
pub fn is_envelope(value: &Text) -> bool {
    value.escaped().starts_with(MARK.as_bytes())
}

/// `None` for a payload that is too large.
pub(super) fn wrap(payload: &[u8]) -> Option<Text> {
    let mut text = HEAD.to_owned();
    STANDARD.encode_string([&xxh3_64(payload).to_le_bytes(), payload].concat(), &mut text);
    (text.len() <= MAX_LENGTH).then(|| Text::from_escaped(text))
}

/// `None` for anything but a whole envelope of this version.
pub(super) fn unwrap(value: &Text) -> Option<Bytes> {
    let text = value.to_str();
    let mut payload = Bytes::from(decode(text.strip_prefix(HEAD).filter(|_| text.len() <= MAX_LENGTH)?)?);
    let checksum = u64::from_le_bytes(*payload.first_chunk()?);
    payload = payload.slice(size_of::<u64>()..);
    (checksum == xxh3_64(&payload)).then_some(payload)
}

/// Reads base64 in either alphabet, padded or not.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    let is_url_safe = memchr::memchr2(b'-', b'_', text.as_bytes()).is_some();
    if is_url_safe { &URL_SAFE_NO_PAD } else { &STANDARD_NO_PAD }.decode(text.trim_end_matches('=')).ok()
}
