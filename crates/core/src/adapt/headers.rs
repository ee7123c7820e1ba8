//! The protocol's headers for an upstream, with beta flags that match the body.

use std::collections::HashSet;

use super::{Adapted, Target};
use crate::json::At;
use crate::model::{Content, Extra, Media, MediaSource, Request, ToolKind, Weight};
use crate::notes::{NoteKind, Notes};
use crate::registry::Beta;

/// The protocol's own headers for `target`: its defaults, those of a `client` of the same protocol, and the
/// beta flags that adaptation needs, less the `denied` flags.
///
/// A flag that is taken out takes its fields out of the request, so call this before encoding.
pub fn headers<'a>(
    adapted: &mut Adapted,
    target: Target<'_>,
    client: impl IntoIterator<Item = (&'a str, &'a str)>,
    denied: &[String],
) -> Vec<(&'static str, String)> {
    let wire = target.protocol.codec().wire();
    let (betas, beta_header) = (&target.capabilities.betas, target.capabilities.beta_header.as_deref());
    let Adapted { request, notes, .. } = adapted;
    let translates = request.protocol != Some(target.protocol);
    let (mut headers, mut flags) = (Vec::new(), Vec::new());
    for (name, value) in client.into_iter().filter(|_| !translates) {
        match wire.passed_headers.iter().copied().find(|passed| passed.eq_ignore_ascii_case(name)) {
            name @ Some(_) if name == beta_header => flags.extend(value.split(',').map(str::trim)),
            Some(name) => headers.push((name, value.to_owned())),
            None => {}
        }
    }
    for (name, value) in wire.default_headers {
        if headers.iter().all(|(given, _)| given != name) {
            headers.push((name, (*value).to_owned()));
        }
    }
    let Some(beta_header) = wire.passed_headers.iter().find(|name| Some(**name) == beta_header) else {
        return headers;
    };
    // A setting that adaptation added has no place in the client's request.
    let extras = request.settings.extras.0.iter();
    let added: Vec<_> = extras.filter(|extra| notes.path(extra.at).is_empty()).collect();
    for (flag, beta) in betas {
        if added.iter().any(|extra| lists(&beta.fields, extra))
            || first_use(beta, request, translates).is_some()
        {
            flags.push(flag);
        }
    }
    let mut seen = HashSet::new();
    flags.retain(|flag| !flag.is_empty() && seen.insert(*flag));
    let removed: Vec<_> = flags.extract_if(.., |flag| denied.iter().any(|one| one == flag)).collect();
    for flag in removed {
        let message = format!("the provider refuses the beta flag `{flag}`");
        notes.add(NoteKind::Dropped, "beta_dropped", (*beta_header).into(), message);
        if let Some(beta) = betas.get(flag) {
            if let Some(at) = first_use(beta, request, translates) {
                notes.blocked("beta_refused", at, needs(flag));
            }
            let kept: Vec<_> = flags.iter().filter_map(|flag| betas.get(*flag)).collect();
            withdraw(flag, beta, &kept, request, notes);
        }
    }
    if !flags.is_empty() {
        headers.push((beta_header, flags.join(",")));
    }
    headers
}

/// The first tool or file that needs a flag.
fn first_use(beta: &Beta, request: &Request, translates: bool) -> Option<At> {
    // A client of the target's protocol chose its own version of a hosted tool.
    let tool = beta.hosted.filter(|_| translates).and_then(|kind| {
        request
            .tools()
            .iter()
            .find(|tool| matches!(&tool.kind, ToolKind::Hosted(hosted) if hosted.kind == kind))
    });
    let is_file =
        |content: &Content| matches!(content, Content::Media(Media { source: MediaSource::File { .. }, .. }));
    let file = || request.blocks().find(|block| is_file(&block.content)).map(|block| block.at);
    tool.map(|tool| tool.at).or_else(|| beta.files.then(file)?)
}

/// Takes out the fields that `beta` allows and none of the `kept` flags does.
fn withdraw(flag: &str, beta: &Beta, kept: &[&Beta], request: &mut Request, notes: &mut Notes) {
    let mut note = |extra: Extra| match extra.weight {
        Weight::Bookkeeping | Weight::Hint => notes.dropped("beta_field_dropped", extra.at, needs(flag)),
        Weight::Contract | Weight::Held => notes.blocked("beta_refused", extra.at, needs(flag)),
    };
    let goes = |fields: fn(&Beta) -> &[String], extra: &Extra| {
        lists(fields(beta), extra) && !kept.iter().any(|beta| lists(fields(beta), extra))
    };
    let in_settings = |extra: &Extra| goes(|beta| &beta.fields, extra);
    if request.settings.extras.0.iter().any(in_settings) {
        request.settings.edit().extras.0.extract_if(.., |extra| in_settings(extra)).for_each(&mut note);
    }
    let in_tool = |extra: &Extra| goes(|beta| &beta.tool_fields, extra);
    if request.tools().iter().flat_map(|tool| &tool.extras.0).any(in_tool) {
        for tool in request.tools.iter_mut().flat_map(|tools| tools.edit()) {
            tool.extras.0.extract_if(.., |extra| in_tool(extra)).for_each(&mut note);
        }
    }
}

fn needs(flag: &str) -> String {
    format!("this needs the beta flag `{flag}`, which the provider refuses")
}

fn lists(fields: &[String], extra: &Extra) -> bool {
    fields.iter().any(|field| {
        let (scope, key) = field.split_once('.').unwrap_or(("", field));
        extra.scope == scope && extra.key == key
    })
}
