//! Claude's thinking: its settings, and the checks on blocks that come back.

use serde_json::{Value, json};

use crate::context::Context;
use crate::json::{Json, among};
use crate::models::{
    ALWAYS_THINKS, BETWEEN_TOOLS, BINDS_PREFIX, HIDES_THINKING, NEVER_THINKS, NO_ADAPTIVE, NO_BUDGET, THINKS,
    THINKS_ABOVE_HIGH, Vendor,
};
use crate::prompt::{Choice, Prompt};
use crate::rejection::{Rejection, invalid, reject_if};
use crate::signature::{self, Binding, Digest, Flaw};

pub(super) fn read_settings(cx: &Context, prompt: &mut Prompt) -> Result<(), Rejection> {
    let Context { body, model, .. } = cx;
    let (thinking, effort) = (&body["thinking"], body["output_config"]["effort"].text());
    let kind = thinking["type"].text();
    reject_if!(
        !effort.is_empty() && model.efforts.is_empty(),
        "This model does not support the effort parameter."
    );
    reject_if!(
        !effort.is_empty() && !model.takes_effort(effort),
        "This model does not support effort level '{effort}'. Supported levels: {}.",
        model.efforts.replace(' ', ", ")
    );
    let refused = match kind {
        "enabled" => model.has(NO_BUDGET | NEVER_THINKS),
        "adaptive" => model.has(NO_ADAPTIVE | NEVER_THINKS),
        "between_tools" => model.vendor == Vendor::Anthropic && !model.has(BETWEEN_TOOLS),
        "disabled" => {
            model.has(ALWAYS_THINKS) || (model.has(THINKS_ABOVE_HIGH) && among(effort, "xhigh max"))
        }
        _ => false,
    };
    reject_if!(refused, "\"thinking.type.{kind}\" is not supported for this model.");
    let (asked, forced) = (among(kind, "enabled adaptive"), prompt.choice == Choice::Forced);
    reject_if!(forced && kind == "enabled", "Thinking may not be enabled when tool_choice forces tool use.");
    reject_if!(
        prompt.limit.is_some() && thinking["budget_tokens"].as_u64() >= prompt.limit,
        "`max_tokens` must be greater than `thinking.budget_tokens`."
    );
    if asked {
        let warm = body["temperature"].as_f64().is_some_and(|temperature| temperature != 1.0);
        reject_if!(warm, "`temperature` may only be set to 1 when thinking is enabled.");
        reject_if!(body["top_k"].given(), "`top_k` must be unset when thinking is enabled.");
        let narrow = body["top_p"].as_f64().is_some_and(|top_p| top_p < 0.95);
        reject_if!(
            narrow,
            "`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled."
        );
    }
    prompt.thinks = !forced && (asked || (kind.is_empty() && model.has(THINKS)));
    prompt.shows_thinking =
        thinking["display"].as_str().map_or(!model.has(HIDES_THINKING), |shown| shown != "omitted");
    Ok(())
}

pub(super) fn is_thinking(block: &Value) -> bool {
    among(block["type"].text(), "thinking redacted_thinking")
}

/// Follows the thinking blocks of a conversation, to check each and to sign the next.
#[derive(Default)]
pub(super) struct Chain {
    /// The prompt up to the start of the current assistant turn.
    pub prefix: Digest,
    /// The last block that was kept.
    previous: Digest,
    /// The entries of `input_transformations`.
    pub dropped: Vec<Value>,
}

impl Chain {
    pub fn check(&mut self, cx: &Context, block: &Value, path: &str) -> Result<(), Rejection> {
        let kind = block["type"].text();
        let field = if kind == "thinking" { "signature" } else { "data" };
        let signature = block[field].text();
        let bad = format!("{path}: Invalid `{field}` in `{kind}` block");
        let (reason, whose) = match cx.verify(Vendor::Anthropic, signature, block["thinking"].text()) {
            Err(Flaw::Corrupt) => return Err(invalid(bad)),
            Err(Flaw::OtherAccount) => ("organization_binding_mismatch", "organization"),
            Ok(binding) if cx.model.has(BINDS_PREFIX) && !self.admits(binding) => {
                ("prefix_binding_mismatch", "conversation")
            }
            Ok(_) => {
                self.previous = signature::digest(signature);
                return Ok(());
            }
        };
        reject_if!(
            cx.body["thinking"]["block_binding"]["prefix_mismatch_behavior"] != "drop_block",
            "{bad}. The block is bound to a different {whose}. Remove the block, or set \
             `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
        );
        self.dropped.push(json!({"type": "thinking_dropped", "path": path, "reason": reason}));
        Ok(())
    }

    /// The oldest blocks may be left out, so the first one present may have had any predecessor.
    fn admits(&self, binding: Binding) -> bool {
        let follows = self.previous == Digest::default() || binding.previous == self.previous;
        binding == Binding::default() || (binding.prefix == self.prefix && follows)
    }

    pub fn sign(&self, cx: &Context, text: &str) -> String {
        let binding = Binding { prefix: self.prefix, previous: self.previous };
        let binding = if cx.model.has(BINDS_PREFIX) { binding } else { Binding::default() };
        signature::issue(Vendor::Anthropic, cx.account, &cx.seed.to_hex(), text, binding)
    }
}
