//! Carries cache markers, their lifetimes and the cache key over to the target.

use super::{Fit, alias, edit};
use crate::json::{At, Text};
use crate::model::{Block, CacheMark, Lifetime, Located, Request, Role, Settings};
use crate::notes::Notes;
use crate::registry::CacheRules;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    let rules = &capabilities.cache;
    let asked: Vec<_> = marks(request).collect();
    let sent = fitted(&asked, rules, fit);
    if !asked
        .iter()
        .map(|mark| Some(mark.lifetime))
        .eq(sent.iter().map(|mark| mark.map(|mark| mark.lifetime)))
    {
        replace(request, sent.iter().copied());
    }
    let has_room = rules.max_markers.is_none_or(|most| asked.len() < most);
    let recurs =
        || !request.tools().is_empty() || request.turns.iter().any(|turn| turn.role == Role::Assistant);
    if fit.translates && rules.needs_markers && request.settings.cache.is_none() && has_room && recurs() {
        // It comes last and has the shortest life, so it cannot upset the order of the client's markers.
        request.settings.edit().cache = Some(CacheMark::default());
        let message = "the target caches only when asked, so it was asked to cache the whole prompt";
        fit.notes.changed("cache_mark_added", At::default(), message);
    }
    if let Some(key) = request.settings.cache_key.as_ref().filter(|_| rules.max_key_length == Some(0)) {
        fit.notes.dropped("cache_key_dropped", key.at, "the target finds its cache by the prompt alone");
        request.settings.edit().cache_key = None;
    }
    let is_long = |id: &Option<Located<Text>>, most: Option<usize>| {
        id.as_ref()
            .zip(most)
            .filter(|(id, most)| id.value.to_str().chars().count() > *most)
            .map(|(_, most)| most)
    };
    let Settings { cache_key, user, .. } = &*request.settings;
    let (key, user) = (is_long(cache_key, rules.max_key_length), is_long(user, capabilities.max_user_length));
    if let Some(most) = key {
        shorten(&mut request.settings.edit().cache_key, most, &mut fit.notes);
    }
    if let Some(most) = user.filter(|_| fit.translates) {
        shorten(&mut request.settings.edit().user, most, &mut fit.notes);
    }
}

fn shorten(id: &mut Option<Located<Text>>, most: usize, notes: &mut Notes) {
    if let Some(id) = id {
        id.value = alias::digest(id.value.to_str().as_bytes(), 0, most.min(32)).into();
        notes.changed(
            "identifier_shortened",
            id.at,
            format!("the target takes {most} characters; sent a digest"),
        );
    }
}

/// The markers in the order of the prefixes that they end.
fn marks(request: &Request) -> impl Iterator<Item = CacheMark> {
    let inner_first = |block| Block::with_nested(block).skip(1).chain([block]);
    let blocks = request.all_turns().flat_map(|turn| &turn.blocks).flat_map(inner_first);
    let tools = request.tools().iter().filter_map(|tool| tool.cache);
    tools.chain(blocks.filter_map(|block| block.cache)).chain(request.settings.cache)
}

/// Replaces each of [`marks`] in turn.
fn replace(request: &mut Request, mut sent: impl Iterator<Item = Option<CacheMark>>) {
    if let Some(tools) = request.tools.as_mut().filter(|tools| tools.iter().any(|tool| tool.cache.is_some()))
    {
        for tool in tools.edit().iter_mut().filter(|tool| tool.cache.is_some()) {
            tool.cache = sent.next().flatten();
        }
    }
    edit::blocks(
        request,
        |block| block.cache.is_some(),
        |block| {
            block.cache = sent.next().flatten();
            true
        },
    );
    if let Some(mark) = sent.next() {
        request.settings.edit().cache = mark;
    }
}

/// What each marker becomes. The latest are kept, since they cover the most.
fn fitted(asked: &[CacheMark], rules: &CacheRules, fit: &mut Fit<'_>) -> Vec<Option<CacheMark>> {
    let most = rules.max_markers.unwrap_or(usize::MAX);
    let offered = rules.lifetimes.as_deref().unwrap_or(&Lifetime::ALL);
    let usual = rules.lifetimes.as_ref().and_then(|all| all.first().copied());
    let mut longest = None;
    let mut sent = vec![None; asked.len()];
    for (later, (mark, sent)) in asked.iter().zip(&mut sent).rev().enumerate() {
        if later >= most {
            let message = match most {
                0 => "the target chooses by itself what to cache".into(),
                _ => format!("the target takes {most} markers, and the later ones were kept"),
            };
            fit.notes.dropped("cache_mark_dropped", mark.at, message);
            continue;
        }
        let mut lifetime = mark.lifetime.map_or(usual, |wanted| nearest(wanted, offered));
        if rules.longest_first {
            // A prefix of what is kept for longer is kept as long at no further cost.
            lifetime = lifetime.max(longest);
            longest = lifetime;
        }
        let is_same = lifetime == mark.lifetime.or(usual);
        if let Some(lifetime) = lifetime.filter(|_| !is_same) {
            fit.notes.changed(
                "cache_lifetime_changed",
                mark.at,
                format!("sent a lifetime of {}", lifetime.name()),
            );
        }
        let is_spelled_out = rules.needs_lifetime && fit.translates;
        *sent = Some(if is_same && !is_spelled_out { *mark } else { CacheMark { lifetime, at: mark.at } });
    }
    sent
}

/// The lifetime that differs from the wanted one by the smallest factor.
fn nearest(wanted: Lifetime, offered: &[Lifetime]) -> Option<Lifetime> {
    offered.iter().copied().min_by_key(|one| wanted.max(*one).minutes() / wanted.min(*one).minutes())
}
