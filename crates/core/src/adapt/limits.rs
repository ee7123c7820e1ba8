//! Keeps the output limit and the number of answers within what the target takes.

use super::Fit;
use crate::json::At;
use crate::model::Request;

pub(super) fn output(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    let Some(limit) = request.settings.max_output_tokens.clone() else {
        if let Some(fallback) = capabilities.required_output_tokens {
            let tokens = capabilities.max_output_tokens.unwrap_or(fallback);
            request.settings.edit().max_output_tokens = Some(tokens.into());
            fit.notes.changed(
                "limit_added",
                At::default(),
                format!("the target needs a limit; sent {tokens}"),
            );
        }
        return;
    };
    let tokens = limit
        .value
        .max(capabilities.min_output_tokens)
        .min(capabilities.max_output_tokens.unwrap_or(u64::MAX));
    if tokens != limit.value {
        request.settings.edit().max_output_tokens.iter_mut().for_each(|limit| limit.value = tokens);
        fit.notes.changed(
            "limit_changed",
            limit.at,
            format!("the nearest limit that the model takes is {tokens}"),
        );
    } else if let Some(members) = request.settings.source(fit.target.protocol)
        && let Some(refused) = capabilities
            .refused_limit_fields
            .iter()
            .find(|name| members.iter().any(|(key, _)| key == name.as_str()))
    {
        // Settings that are written anew get the field's current name.
        request.settings.edit();
        fit.notes.changed(
            "limit_renamed",
            limit.at,
            format!("the model refuses `{refused}`; sent its successor"),
        );
    }
}

/// Runs once every stage is known, since a stream that is written anew carries one answer.
pub(super) fn candidates(request: &mut Request, fit: &mut Fit<'_>) {
    let Some(count) = request.settings.candidates.clone() else { return };
    let is_rewritten = fit.translates || !fit.undo.is_empty() || !fit.guarantees.is_empty();
    if count.value <= 1 {
        if !fit.translates {
            return;
        }
    } else if fit.target.capabilities.refuses_candidates {
        fit.notes.blocked("candidates_unsupported", count.at, "the target gives one answer; ask for one");
    } else if request.streams() && is_rewritten {
        let message = "a translated stream carries one answer; ask for one, or do not stream";
        fit.notes.blocked("candidates_unsupported", count.at, message);
    } else {
        return;
    }
    request.settings.edit().candidates = None;
}
