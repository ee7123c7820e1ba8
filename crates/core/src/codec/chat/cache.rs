//! Cache marks: OpenAI's `prompt_cache_breakpoint`, and the `cache_control` of servers in front of Claude.

use super::SPELLING;
use crate::json::{Fields, Invalid, Writer};
use crate::model::{CacheMark, Extras, Lifetime, Weight};
use crate::notes::Notes;

const CONTROL: &str = "cache_control";
const BREAKPOINT: &str = "prompt_cache_breakpoint";

pub(super) fn decode(fields: &mut Fields<'_>, extras: &mut Extras) -> Result<Option<CacheMark>, Invalid> {
    let control = fields.take(CONTROL).inspect(|node| extras.add(SPELLING, *node, Weight::Bookkeeping));
    fields.take(BREAKPOINT).or(control).map(CacheMark::decode).transpose()
}

fn is_control(mark: &CacheMark, extras: &Extras) -> bool {
    match mark.lifetime {
        Some(lifetime) => matches!(lifetime, Lifetime::FiveMinutes | Lifetime::Hour),
        None => was_control(extras),
    }
}

/// Writes the mark of a content part.
pub(super) fn encode(mark: &CacheMark, extras: &Extras, out: &mut Writer) {
    let (name, key, value) = if is_control(mark, extras) {
        (CONTROL, "type", "ephemeral")
    } else {
        (BREAKPOINT, "mode", "explicit")
    };
    out.member(name).object(|out| {
        out.tag(key, value);
        out.optional("ttl", mark.lifetime.map(Lifetime::name));
    });
}

/// Writes the mark of a tool or a call, where no breakpoint can stand.
pub(super) fn encode_outside_content(
    mark: Option<&CacheMark>,
    extras: &Extras,
    out: &mut Writer,
    notes: &mut Notes,
) {
    match mark {
        Some(mark) if was_control(extras) && is_control(mark, extras) => encode(mark, extras, out),
        mark => note_dropped(mark, notes),
    }
}

pub(super) fn was_control(extras: &Extras) -> bool {
    extras.get(SPELLING, CONTROL).is_some()
}

pub(super) fn note_dropped(mark: Option<&CacheMark>, notes: &mut Notes) {
    if let Some(mark) = mark {
        notes.dropped("cache_mark_dropped", mark.at, "the target takes cache marks only on content parts");
    }
}
