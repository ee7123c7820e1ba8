//! Reasoning goes back to its issuer and nowhere else.

use super::{Fit, edit};
use crate::model::{Block, Request};

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let (target, translates) = (fit.target, fit.translates);
    let is_foreign = |block: &Block| {
        block.as_reasoning().is_some_and(|reasoning| match &reasoning.state {
            Some(state) => state.protocol != target.protocol || !target.is_issuer(state.issuer.as_ref()),
            None => translates && target.capabilities.reasoning_field.is_none(),
        })
    };
    edit::blocks(request, is_foreign, |block| {
        fit.notes.dropped(
            "reasoning_dropped",
            block.at,
            "reasoning goes back only to the account that issued it",
        );
        false
    });
}
