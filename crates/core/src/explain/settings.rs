//! Traps in what a request sets or leaves to the default.

use super::{Endpoint, Move, Side, Trap};
use crate::Protocol;
use crate::json::At;
use crate::model::{Effort, Request, Sampling, Thinking};
use crate::notes::{Note, NoteKind};
use crate::registry::Controls;

/// The effort of a request that names none. `None` where that is unknown.
fn default_effort(request: &Request, side: &Side<'_>) -> Option<Effort> {
    let rules = &side.facts().reasoning;
    if request.settings.thinking.is_some() { rules.default_effort } else { rules.unasked() }
}

fn leaves_effort_open(request: &Request) -> bool {
    let mode = request.settings.thinking.as_ref().map(|mode| mode.value);
    request.settings.effort.is_none() && matches!(mode, None | Some(Thinking::Adaptive))
}

/// The source's default, where it is known and the destination's is not known to be the same.
fn pin(request: &Request, from: &Side<'_>, to: &Side<'_>) -> Option<Effort> {
    let before = default_effort(request, from).filter(|_| leaves_effort_open(request))?;
    (Some(before) != default_effort(request, to)).then_some(before)
}

pub(super) fn pinned(request: &Request, from: &Side<'_>, to: &Side<'_>) -> Request {
    let mut pinned = request.clone();
    if let Some(effort) = pin(request, from, to) {
        let (settings, rules) = (pinned.settings.edit(), &to.facts().reasoning);
        settings.effort = Some(effort.into());
        if effort != Effort::None && rules.controls == Controls::ModeAndLevel && !rules.on_by_default {
            settings.thinking.get_or_insert(Thinking::Adaptive.into());
        }
    }
    pinned
}

pub(super) fn effort(moving: &Move<'_>) -> Option<Trap> {
    let Move { request, from, to, .. } = moving;
    let (before, after) = (default_effort(request, from), default_effort(request, to));
    let is_same = if before.is_some() { before == after } else { from.endpoint.model == to.endpoint.model };
    if is_same || !leaves_effort_open(request) {
        return None;
    }
    let say = |effort| match effort {
        None => "reasons at an effort that the registry does not know".into(),
        Some(Effort::None) => "does not reason".into(),
        Some(effort) => format!("reasons at `{}`", Effort::name(effort)),
    };
    let message = format!("the request names no effort, so {from} {}, and {to} {}", say(before), say(after));
    let sent = &moving.sent.request.settings;
    let advice = match (before, &sent.effort, &sent.thinking) {
        (None, ..) => "set an effort, so that cost and latency do not rest on a default".into(),
        (_, Some(effort), _) => {
            format!(
                "keep the effort `{}` that the output pins, then tune it on your own tasks",
                effort.value.name()
            )
        }
        (_, _, Some(_)) => {
            "keep the thinking setting that the output pins, then tune it on your own tasks".into()
        }
        _ => format!("compare answers on your own tasks, since {to} takes no effort here"),
    };
    moving.trap("default_effort", At::default(), message, advice)
}

pub(super) fn sampling(moving: &Move<'_>) -> Option<Trap> {
    let Move { request, from, to, sent, .. } = moving;
    let list = |settings: &[Sampling]| {
        settings.iter().map(|setting| format!("`{}`", setting.name())).collect::<Vec<_>>().join(", ")
    };
    let asked = &request.settings.sampling;
    let lost: Vec<_> = asked
        .iter()
        .filter(|(_, value)| {
            let path = sent.notes.path(value.at);
            sent.notes.list().iter().any(|note| note.code.starts_with("sampling_") && note.path == path)
        })
        .collect();
    if let Some((_, first)) = lost.first() {
        let settings: Vec<_> = lost.iter().map(|(setting, _)| *setting).collect();
        let rules = &to.facts().sampling;
        let advice = if settings
            .iter()
            .all(|it| rules.refused_while_thinking.contains(it) && !rules.refused.contains(it))
            && can_stop_reasoning(to)
        {
            "remove it and steer with the prompt, or switch reasoning off to keep it"
        } else {
            "remove it, and steer with the prompt and the effort"
        };
        let message = format!("{to} does not take {} as this request sets it", list(&settings));
        return moving.trap("sampling_invalid", first.at, message, advice);
    }
    let takes = |side: &Side<'_>, setting: Sampling| {
        let mut trial = pinned(request, from, side);
        trial.settings.edit().sampling = vec![(setting, crate::json::Json::parse("0.5").ok()?.into())];
        Some(side.adapt(&trial).request.settings.sampling(setting).is_some())
    };
    let gained =
        |setting: &Sampling| takes(from, *setting) == Some(false) && takes(to, *setting) == Some(true);
    let gained: Vec<_> = [Sampling::Temperature, Sampling::TopP].into_iter().filter(gained).collect();
    if gained.is_empty() {
        return None;
    }
    let at = asked.iter().find(|(setting, _)| gained.contains(setting)).map(|(_, value)| value.at);
    let message = format!("{from} refuses or ignores {}, and {to} obeys", list(&gained));
    moving.trap(
        "sampling_valid",
        at.unwrap_or_default(),
        message,
        "set it only if you mean it: it now changes answers",
    )
}

fn can_stop_reasoning(side: &Side<'_>) -> bool {
    let mut trial = Request::default();
    trial.settings.edit().effort = Some(Effort::None.into());
    side.adapt(&trial).notes.list().iter().all(|note| note.code != "effort_dropped")
}

pub(super) fn storage(moving: &Move<'_>) -> Option<Trap> {
    let (from, to, settings) = (moving.from.protocol(), moving.to.protocol(), &moving.request.settings);
    let store = settings.store.as_ref();
    if let Some(previous) = settings.previous.as_ref().filter(|_| from != to) {
        let message = format!("the history is held by the {from} API, where the {to} API cannot read it");
        let advice = "keep the history yourself and send it whole, or let the gateway store it";
        return moving.trap("history_stored", previous.at, message, advice);
    }
    let at = store.map(|store| store.at).unwrap_or_default();
    let was_stored = store.map_or(from.stores_by_default(), |store| store.value);
    if was_stored && from.stores_by_default() && !to.stores_by_default() {
        let message =
            format!("the {from} API stores this exchange, and the {to} API cannot continue from an id");
        return moving.trap(
            "storage_ends",
            at,
            message,
            "keep the history yourself, with its reasoning, and send it whole",
        );
    }
    if !from.stores_by_default() && to.stores_by_default() {
        let message =
            format!("the {from} API is stateless, and the {to} API stores every exchange unless told not to");
        let advice =
            "keep `store: false` in every call, and send each reply's output back whole, reasoning included";
        return moving.trap("storage_begins", at, message, advice);
    }
    None
}

/// Which of the vendor's two APIs fits, by translating the request for both.
pub(super) fn api_choice(moving: &Move<'_>) -> Option<Trap> {
    let Move { request, from, to, registry, .. } = moving;
    let chosen = to.protocol();
    let other =
        Protocol::ALL.into_iter().find(|other| *other != chosen && other.vendor() == chosen.vendor())?;
    let model = registry.model(to.endpoint.model);
    let vendor = to.endpoint.preset.or(model.map(|model| model.vendor.as_str()));
    if vendor.is_some_and(|vendor| vendor != chosen.vendor()) {
        return None;
    }
    let loops = !request.tools().is_empty() || request.blocks().any(|block| block.as_reasoning().is_some());
    // The drawbacks of a protocol, each with its weight, the worst first.
    let drawbacks = |protocol: Protocol| {
        let side = Side::new(Endpoint { protocol, ..to.endpoint }, registry);
        let sent = side.adapt(&pinned(request, from, &side));
        let mut found = Vec::new();
        if model.is_some_and(|model| !model.endpoints.is_empty() && !model.endpoints.contains(&protocol)) {
            found.push((4, format!("{to} is not served there")));
        }
        let weight = |note: &Note| match note.kind {
            NoteKind::Blocked => Some(3),
            NoteKind::Dropped => Some(1),
            NoteKind::Changed => note.code.ends_with("_emulated").then_some(1),
        };
        found.extend(sent.notes.list().iter().filter_map(|note| Some((weight(note)?, note.message.clone()))));
        if loops
            && crate::adapt::thinks(&sent.request.settings, &side.facts().reasoning)
            && !protocol.carries_state()
        {
            found.push((2, "the model's reasoning is lost between turns".into()));
        }
        found.sort_by(|a, b| b.cmp(a));
        found.dedup();
        found
    };
    let (here, there) = (drawbacks(chosen), drawbacks(other));
    let worst = |of: &[(u8, String)], but: &[(u8, String)]| of.iter().find(|it| !but.contains(it)).cloned();
    let (here, there) = (worst(&here, &there), worst(&there, &here));
    let weight = |drawback: &Option<(u8, String)>| drawback.as_ref().map(|(weight, _)| *weight);
    let (better, worse, why) =
        if weight(&here) > weight(&there) { (other, chosen, here) } else { (chosen, other, there) };
    let (message, advice) = match why {
        Some((_, why)) => (
            format!("the {better} API fits this request better than {worse}, where {why}"),
            format!("{} {better}", if better == chosen { "stay with" } else { "move to" }),
        ),
        None => {
            let first =
                model.and_then(|model| model.endpoints.iter().find(|it| [chosen, other].contains(it)));
            (
                format!("the {chosen} and {other} APIs carry this request equally well"),
                format!("use either; {} is this model's first choice", first.unwrap_or(&chosen)),
            )
        }
    };
    moving.trap("api_choice", At::default(), message, advice)
}
