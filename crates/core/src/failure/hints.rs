//! What an error says about trying again.

use std::time::{Duration, SystemTime};

use jiff::fmt::rfc2822::DateTimeParser;

use super::{ErrorClass, Failure};

/// No hint is believed beyond this.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

impl Failure {
    /// Takes in the retry hints among the reply's headers, which `header` looks up by lower-case name.
    pub fn with_headers<'a>(self, header: impl Fn(&str) -> Option<&'a str>, now: SystemTime) -> Self {
        let header = |name| header(name).map(str::trim);
        let millis =
            header("retry-after-ms").and_then(|millis| seconds(millis.parse::<f64>().ok()? / 1000.0));
        let after = || {
            let value = header("retry-after")?;
            let Ok(date) = DateTimeParser::new().parse_timestamp(value) else {
                return seconds(value.parse().ok()?);
            };
            let now = now.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64();
            seconds((date.as_second() as f64 - now).max(0.0))
        };
        Self {
            retry_after: millis.or_else(after).or(self.retry_after),
            is_final: self.is_final || header("x-should-retry") == Some("false"),
            ..self
        }
    }

    /// Whether the same request to the same target may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.class.is_retryable() && !self.is_final
    }

    /// For an overflow whose message gives both: the tokens that the request needs, and the model's limit.
    pub fn overflow(&self) -> Option<(u64, u64)> {
        let words = self.message.split([' ', '(', ')']).map(|word| word.trim_end_matches(['.', ',']));
        // Smaller numbers are indexes and versions.
        let mut numbers = words.filter_map(|word| word.replace(',', "").parse().ok()).filter(|n| *n >= 100);
        let (first, second): (u64, u64) = (numbers.next()?, numbers.next()?);
        // A sum, as in `input + limit > window`, has no one number for the request.
        (self.class == ErrorClass::ContextOverflow && !self.message.contains(" + "))
            .then(|| (first.max(second), first.min(second)))
    }
}

/// The wait that a message in lower case asks for, as in "try again in 1m2.5s" or "retry after 20 seconds".
pub(super) fn wait_in(message: &str) -> Option<Duration> {
    let (_, rest) =
        ["try again in ", "retry in ", "retry after "].iter().find_map(|lead| message.split_once(lead))?;
    duration(rest)
}

/// Reads the amounts with units that `text` starts with.
pub(super) fn duration(mut text: &str) -> Option<Duration> {
    let mut total = None;
    while text.starts_with(|letter: char| letter.is_ascii_digit()) {
        let (amount, rest) =
            text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.')?);
        let rest = rest.trim_start();
        let (unit, rest) =
            rest.split_at(rest.find(|letter: char| !letter.is_alphabetic()).unwrap_or(rest.len()));
        let scale = match unit {
            "ms" | "milliseconds" => 0.001,
            "s" | "second" | "seconds" => 1.0,
            "m" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => return None,
        };
        total = Some(total.unwrap_or(0.0) + amount.parse::<f64>().ok()? * scale);
        text = rest;
    }
    seconds(total?)
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().map(|wait| wait.min(LONGEST_WAIT))
}
