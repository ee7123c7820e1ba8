//! Traps in where things stand in requests and replies, and in what a schema may say.

use super::{Move, Trap};
use crate::json::At;
use crate::model::OutputFormat;
use crate::parity;
use crate::schema::{Dialect, Output, Recursion};

/// Keywords whose loss changes which values fit.
const CONSTRAINTS: [&str; 9] =
    ["minimum", "maximum", "minLength", "maxLength", "maxItems", "pattern", "const", "allOf", "prefixItems"];

/// How the two protocols say a feature of the parity table, if they differ.
fn forms(moving: &Move<'_>, feature: &str) -> Option<String> {
    let say = |protocol| {
        let parts = &parity::form(feature, protocol)?.parts;
        Some(if parts.is_empty() { "nothing".into() } else { format!("`{}`", parts.join("`, `")) })
    };
    let (from, to) = (moving.from.protocol(), moving.to.protocol());
    let (before, after) = (say(from)?, say(to)?);
    (before != after).then(|| format!("{from} has {before}; {to} has {after}"))
}

pub(super) fn output(moving: &Move<'_>) -> Option<Trap> {
    let format = moving.request.settings.format.as_ref()?;
    if moving.sent.notes.list().iter().any(|note| note.code == "format_emulated") {
        let message = format!("{} does not enforce this format, so it is asked for in the prompt", moving.to);
        return moving.trap(
            "output_unenforced",
            format.at,
            message,
            "validate the answer, and ask again if it fails",
        );
    }
    let forms = forms(moving, if format.value == OutputFormat::Json { "Any JSON" } else { "Output schema" })?;
    let advice = "move the format, and check for a refusal or a cut answer before you parse the text";
    moving.trap("output_moved", format.at, format!("the output format sits elsewhere: {forms}"), advice)
}

pub(super) fn tool_results(moving: &Move<'_>) -> Option<Trap> {
    let result = moving.request.blocks().find(|block| block.as_result().is_some()).map(|block| block.at);
    let tool = moving.request.tools().iter().find(|tool| tool.as_function().is_some()).map(|tool| tool.at);
    let at = result.or(tool)?;
    let message = format!("calls and their results sit elsewhere: {}", forms(moving, "Call and result")?);
    let objects = |side: &super::Side<'_>| side.protocol().codec().wire().object_arguments;
    let mut advice = vec!["build results in the new form"];
    match (objects(&moving.from), objects(&moving.to)) {
        (true, false) => advice.push("parse the arguments, which are now a string and may be broken JSON"),
        (false, true) => advice.push("stop parsing the arguments, which are now an object"),
        _ => {}
    }
    if moving.from.facts().result_errors && !moving.to.facts().result_errors {
        advice.push("say in a result's text that the tool failed, since there is no flag for it");
    }
    moving.trap("tool_results_moved", at, message, advice.join("; "))
}

pub(super) fn strict_rules(moving: &Move<'_>) -> Option<Trap> {
    let Move { request, from, to, sent, .. } = moving;
    let output = request.settings.format.as_ref().and_then(|format| match &format.value {
        OutputFormat::Schema(output) if output.strict || to.facts().schemas.output == Output::Strict => {
            Some(format.at)
        }
        _ => None,
    });
    let mut tools = request.tools().iter();
    let tool = tools.find(|tool| tool.as_function().is_some_and(|function| function.strict == Some(true)));
    let at = output.or(tool.map(|tool| tool.at))?;
    let (before, after) = (&from.facts().schemas.strict, &to.facts().schemas.strict);
    let rules = new_rules(before, after);
    if rules.is_empty() {
        return None;
    }
    let has = |code: &str| sent.notes.list().iter().any(|note| note.code == code);
    let mut advice = Vec::new();
    advice.extend(has("schema_padded").then_some("read null as \"left out\" for optional properties"));
    advice.extend(has("schema_weakened").then_some("validate the constraints that the notes call weakened"));
    advice.extend(has("schema_wrapped").then_some("take your value from the member `value`"));
    if advice.is_empty() {
        advice.push("use the schema of the output, and keep to these rules when you change it");
    }
    moving.trap(
        "strict_rules",
        at,
        format!("in a strict schema for {to}, {}", rules.join("; ")),
        advice.join("; "),
    )
}

/// What `after` demands or lacks that `before` did not.
fn new_rules(before: &Dialect, after: &Dialect) -> Vec<String> {
    let mut rules: Vec<String> = [
        (after.all_required && !before.all_required, "every property must be required"),
        (before.all_required && !after.all_required, "properties may be optional"),
        (after.closed && !before.closed, "every object must forbid further properties"),
        (after.recursion == Recursion::Nowhere && before.recursion != after.recursion, "nothing may recur"),
        (after.bare_references && !before.bare_references, "nothing may stand beside `$ref`"),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, rule)| rule.into())
    .collect();
    let lost: Vec<_> = CONSTRAINTS.into_iter().filter(|it| before.takes(it) && !after.takes(it)).collect();
    rules.extend((!lost.is_empty()).then(|| format!("there is no `{}`", lost.join("`, `"))));
    rules
}

pub(super) fn refusals(moving: &Move<'_>) -> Option<Trap> {
    let message = format!("a refusal is signalled differently: {}", forms(moving, "Refusal")?);
    let advice = format!(
        "check for it before you read the text; `interlingua parity --from {} --to {}` has the other stop reasons",
        moving.from.protocol(),
        moving.to.protocol()
    );
    moving.trap("refusal_signal", At::default(), message, advice)
}

pub(super) fn stream_events(moving: &Move<'_>) -> Option<Trap> {
    if !moving.request.streams() {
        return None;
    }
    let (text, ending) = (forms(moving, "Streamed text")?, forms(moving, "Ending")?);
    let message = format!("the stream's events differ. For text, {text}. To end, {ending}");
    let mut advice =
        "handle the new events, and treat a stream that stops before its ending as failed".to_owned();
    if moving.to.protocol().usage_is_optional() {
        advice += "; usage comes only if the request asks for it, as the output does";
    }
    moving.trap("stream_events", At::default(), message, advice)
}
