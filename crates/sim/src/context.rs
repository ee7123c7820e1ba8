//! One request, as each protocol's code sees it.

use std::time::{SystemTime, UNIX_EPOCH};

use http::request::Parts;
use serde_json::Value;

use crate::answer::Answer;
use crate::events::Events;
use crate::models::{Model, Vendor};
use crate::prompt::Prompt;
use crate::rejection::Rejection;
use crate::route::Action;
use crate::signature::{self, Binding, Flaw};
use crate::state::State;

pub(crate) struct Context<'a> {
    pub state: &'a State,
    pub head: &'a Parts,
    pub action: Action,
    pub account: &'a str,
    pub body: &'a Value,
    pub stream: bool,
    /// The model's name as requested.
    pub name: &'a str,
    pub model: &'static Model,
    /// A digest of the request, so that the same request gets the same call ids and signatures.
    pub seed: blake3::Hash,
    /// Different for each request, so that stored ids never repeat.
    pub serial: u64,
}

/// A protocol's way of answering a request that it has accepted.
pub(crate) trait Writer {
    /// The unstreamed reply.
    fn reply(&self, cx: &Context, answer: &Answer) -> Value;
    /// The stream that folds into `reply`.
    fn events(&self, cx: &Context, reply: &Value) -> Events;
    /// What reports the HTTP error body `error` after `sent` events of that stream.
    fn failure(&self, reply: &Value, error: &Value, sent: usize) -> String;
}

pub(crate) type Accepted = Result<(Prompt, Box<dyn Writer>), Rejection>;

pub(crate) const HEX: &[u8] = b"0123456789abcdef";
pub(crate) const DIGITS: &[u8] = b"0123456789";
pub(crate) const ALPHANUMERIC: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Random-looking characters that depend only on `source`.
pub(crate) fn scramble(source: &str, alphabet: &[u8], length: usize) -> String {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(source.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes.into_iter().map(|byte| char::from(alphabet[usize::from(byte) % alphabet.len()])).collect()
}

pub(crate) fn unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs())
}

impl Context<'_> {
    /// The id of the reply's `index`th call.
    pub fn call_id(&self, prefix: &str, index: usize, alphabet: &[u8], length: usize) -> String {
        prefix.to_owned() + &scramble(&format!("{} {prefix} {index}", self.seed), alphabet, length)
    }

    pub fn reply_id(&self, prefix: &str, alphabet: &[u8], length: usize) -> String {
        prefix.to_owned() + &scramble(&format!("{} {}", self.seed, self.serial), alphabet, length)
    }

    /// A signature that covers nothing but this account. Each `purpose` gives another.
    pub fn sign(&self, vendor: Vendor, purpose: &str) -> String {
        signature::issue(vendor, self.account, &format!("{} {purpose}", self.seed), "", Binding::default())
    }

    /// What a signature is bound to, if it is genuine. With checks off, any is genuine and unbound.
    pub fn verify(&self, vendor: Vendor, signature: &str, text: &str) -> Result<Binding, Flaw> {
        if !self.state.options.check_signatures {
            return Ok(Binding::default());
        }
        signature::verify(vendor, self.account, signature, text)
    }
}
