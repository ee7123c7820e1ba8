//! The ways in which a server that imitates a vendor is wrong, while every reply looks like a success.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::json::among;

/// A flaw in an otherwise normal reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Defect {
    /// Reasoning comes without its signature.
    DroppedSignature,
    /// Arguments and JSON answers do not fit their schemas.
    IgnoredSchema,
    /// In a stream, fragments of the first two calls are filed under each other.
    MixedFragments,
    /// A stream lacks its last event.
    MissingEnd,
}

impl Defect {
    pub(crate) fn spoil_answer(self, answer: &mut Answer, streams: bool) {
        let misfit = || json!({"unlisted": "simulated"}).to_string();
        match (self, answer.calls.as_mut_slice()) {
            (Self::IgnoredSchema, []) if answer.text.starts_with('{') => answer.text = misfit(),
            (Self::IgnoredSchema, calls) => calls.iter_mut().for_each(|call| call.arguments = misfit()),
            (Self::MixedFragments, [first, second, ..]) if streams => {
                let [a, b] = [&first.arguments, &second.arguments]
                    .map(|text| text.split_at(text.ceil_char_boundary(text.len() / 2)));
                (first.arguments, second.arguments) = ([a.0, b.0].concat(), [a.1, b.1].concat());
            }
            _ => {}
        }
    }

    pub(crate) fn spoil_reply(self, value: &mut Value) {
        match value {
            _ if self != Self::DroppedSignature => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.spoil_reply(item)),
            Value::Object(members) => {
                members.retain(|key, _| !among(key, "thoughtSignature extra_content encrypted_content"));
                // Where the field is required it stays, with nothing in it.
                members.get_mut("signature").into_iter().for_each(|signature| *signature = json!(""));
                members.values_mut().for_each(|member| self.spoil_reply(member));
            }
            _ => {}
        }
    }
}
