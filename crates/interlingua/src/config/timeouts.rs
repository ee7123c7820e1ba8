//! How long the client waits for an upstream.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

/// The `[timeouts]` table, in seconds. The defaults let a model think for minutes.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// Until a connection is made.
    #[serde(deserialize_with = "seconds")]
    pub connect: Duration,
    /// Until the head of the reply, which for an unstreamed reply comes when it is finished.
    #[serde(deserialize_with = "seconds")]
    pub first_byte: Duration,
    /// Between two reads of a reply, the gateway's or its client's.
    #[serde(deserialize_with = "seconds")]
    pub idle: Duration,
    /// For a whole request, with all its attempts.
    #[serde(deserialize_with = "seconds")]
    pub total: Duration,
    /// The silence after which a streaming client is sent a keep-alive.
    #[serde(deserialize_with = "seconds")]
    pub keep_alive: Duration,
    /// For the requests in flight when the gateway is told to stop.
    #[serde(deserialize_with = "seconds")]
    pub drain: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let [connect, first_byte, idle, total, keep_alive, drain] =
            [10, 900, 600, 3600, 10, 30].map(Duration::from_secs);
        Self { connect, first_byte, idle, total, keep_alive, drain }
    }
}

/// Reads a number of seconds, which may have a fraction.
pub(crate) fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let seconds = f64::deserialize(deserializer).ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| de::Error::custom("expected seconds above zero, such as 30 or 0.5"))
}
