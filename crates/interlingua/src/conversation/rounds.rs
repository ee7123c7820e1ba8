//! What the tool loop needs of a conversation.

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::{self, ToolKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Block, Conversation, Role};
use crate::ToolChoice;

/// What one reply added to a conversation.
#[derive(Serialize, Deserialize)]
pub(crate) struct Said(Vec<Block>);

impl Conversation {
    fn last_answer(&self) -> &[Block] {
        self.turns.last().filter(|turn| turn.role == Role::Assistant).map_or(&[], |turn| &turn.blocks)
    }

    /// Where the next reply will begin, for [`Self::said_since`].
    pub(crate) fn mark(&self) -> usize {
        self.last_answer().len()
    }

    pub(crate) fn said_since(&self, mark: usize) -> Said {
        Said(self.last_answer().iter().skip(mark).cloned().collect())
    }

    pub(crate) fn add_said(&mut self, Said(blocks): &Said) {
        blocks.iter().for_each(|block| _ = self.add(Role::Assistant, block.clone()));
    }

    /// The tools that are offered and that the vendor does not run itself.
    pub(crate) fn function_names(&self) -> Vec<String> {
        let opening =
            self.opening.iter().flat_map(|opening| &opening.request.tools).flat_map(|all| all.iter());
        let opening = opening.filter_map(|tool| match &tool.kind {
            ToolKind::Function(function) => Some(function.name.to_string()),
            _ => None,
        });
        opening.chain(self.tools.iter().map(|tool| tool.name().into())).collect()
    }

    /// A choice that forces a call in every turn would never let the model answer.
    pub(crate) fn stop_forcing_calls(&mut self) {
        let opening = || Some(self.opening.as_ref()?.request.settings.tool_choice.as_ref()?.value.clone());
        let choice = self.tool_choice.as_ref().map(ToolChoice::to_model).or_else(opening);
        if matches!(choice, Some(model::ToolChoice::Required | model::ToolChoice::Named { .. })) {
            self.tool_choice = Some(ToolChoice::Auto);
        }
    }

    /// A digest of `also` and of what is asked, whoever is asked and however the JSON is laid out.
    pub(crate) fn fingerprint(&self, also: &[String]) -> Result<[u8; 32], Failure> {
        let unfit =
            |error| Failure::new(ErrorClass::InvalidRequest, format!("the request cannot be kept: {error}"));
        let mut asked = serde_json::to_value(self).map_err(unfit)?;
        if let Some(body) = asked.pointer_mut("/opening/body") {
            *body = serde_json::from_str(body.as_str().unwrap_or_default()).map_err(unfit)?;
        }
        for place in ["", "/opening/body"] {
            if let Some(Value::Object(fields)) = asked.pointer_mut(place) {
                fields.retain(|name, _| {
                    !["model", "task", "loss", "stream", "stream_options"].contains(&&**name)
                });
            }
        }
        asked.sort_all_objects();
        let mut hasher = blake3::Hasher::new();
        serde_json::to_writer(&mut hasher, &(also, asked)).map_err(unfit)?;
        Ok(hasher.finalize().into())
    }
}
