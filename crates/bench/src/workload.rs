//! The workloads and their targets.

use std::time::Duration;

use crate::payload::{Conversation, Writer};
use crate::protocol::{self, Pair};

pub struct Workload {
    pub name: &'static str,
    pub metric: Metric,
    pub target: Target,
    pub load: fn(Size) -> Load,
}

/// What the command line says about the amount of load.
#[derive(Clone, Copy)]
pub struct Size {
    pub scale: usize,
    pub duration: Duration,
    pub streams: usize,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub connections: usize,
    /// Writes the request at a scale.
    pub conversation: fn(&mut Writer, usize) -> Conversation,
    /// How many deltas the reply's text is made of.
    pub deltas: usize,
    pub words_per_delta: usize,
    pub delivery: Delivery,
    /// Whether the reply is a tool call, with the text as its argument.
    pub calls: bool,
    pub history: History,
    pub setup: Setup,
}

/// What a request has in common with the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// No string.
    Fresh,
    /// All but its newest string, and it asks to be stored.
    Stored,
    /// Earlier turns that went through the gateway, sent again without their reasoning state.
    Restored,
    /// Earlier turns that went through the gateway, named by `previous_response_id`.
    Chained,
}

/// What differs from the plain gateway.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Plain,
    /// Nothing, but the gateway must say that it rewrote a schema.
    Rewriting,
    Budget,
    Tls,
    Recordings,
    Library,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Whole,
    /// Each event in its own write, without a pause.
    Burst,
    /// A pause before each delta.
    Paced(Duration),
    /// Silent after the first delta, until released.
    Held,
}

#[derive(Clone, Copy)]
pub enum Metric {
    CpuPerReply,
    CpuPerDelta,
    MemoryPerStream,
    /// The growth of peak memory over the length of the request.
    PeakPerBody,
    IdleMemory,
    /// Memory per stream, with more streams than nginx may have descriptors for.
    MemoryInCrowd,
    /// The longest silence in a paced stream, while a huge request passes.
    LongestGap,
    /// Replies per second on all cores, over those on one.
    CoreGain,
    /// Of one run of `interlingua translate`.
    CpuPerCommand,
    CpuPerLedgerRow,
    /// The time of `interlingua usage` on a million rows.
    ReportTime,
    /// Of the tool loop, which makes its own load.
    CpuPerRound,
    TimePerRound,
}

impl Metric {
    pub fn is_cpu(self) -> bool {
        matches!(self, Self::CpuPerReply | Self::CpuPerDelta | Self::CpuPerRound)
    }

    pub fn has_nginx(self) -> bool {
        use Metric::*;
        matches!(self, CpuPerReply | CpuPerDelta | MemoryPerStream | PeakPerBody | IdleMemory | LongestGap)
    }

    pub fn has_pair(self) -> bool {
        !matches!(self, Self::CpuPerLedgerRow | Self::ReportTime)
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::CpuPerReply => "ms/reply",
            Self::CpuPerDelta => "µs/delta",
            Self::MemoryPerStream | Self::MemoryInCrowd => "KiB/stream",
            Self::LongestGap => "ms",
            Self::CoreGain => "× one core",
            Self::CpuPerCommand => "ms/run",
            Self::PeakPerBody => "× body",
            Self::IdleMemory => "MiB",
            Self::CpuPerLedgerRow => "µs/row",
            Self::ReportTime => "ms",
            Self::CpuPerRound | Self::TimePerRound => "ms/round",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    TimesNginx(f64),
    /// In the metric's own unit.
    AtMost(f64),
    /// Twice this ratio to nginx on any pair, since the store keeps or restores a part of the conversation.
    Storing(f64),
    Unstated,
}

const PACE: Duration = Duration::from_millis(20);

const SMALL: Load = Load {
    connections: 8,
    conversation: Writer::question,
    deltas: 40,
    words_per_delta: 1,
    delivery: Delivery::Whole,
    calls: false,
    history: History::Fresh,
    setup: Setup::Plain,
};
const AGENT: Load = Load { connections: 4, conversation: Writer::agent, ..SMALL };
const SESSION: Load = Load { connections: 2, conversation: Writer::session, calls: true, ..SMALL };
const SCHEMAS: Load = Load { conversation: Writer::toolbox, setup: Setup::Rewriting, ..AGENT };
/// 50 MB.
pub const HUGE: Load = Load { connections: 1, conversation: |writer, _| writer.agent(137), ..SMALL };
const IMAGE: Load = Load { connections: 1, conversation: Writer::picture, ..SMALL };

const SMALL_RATIO: f64 = 2.8;
const AGENT_RATIO: f64 = 3.0;
const BURST_RATIO: f64 = 2.5;

/// Those that run on the peers.
pub const COMPARED: [&str; 7] = ["small", "agent", "burst", "paced", "image", "held", "idle"];
/// Those that run by default on several pairs.
pub const ON_EVERY_PAIR: [&str; 4] = ["small", "agent", "burst", "image"];
/// Those that by default also run with ten times the input.
pub const SCALED: [&str; 4] = ["agent", "burst", "image", "schemas"];

const fn cpu(name: &'static str, target: Target, load: fn(Size) -> Load) -> Workload {
    Workload { name, metric: Metric::CpuPerReply, target, load }
}

fn burst(size: Size) -> Load {
    Load { connections: 1, deltas: 500 * size.scale, delivery: Delivery::Burst, ..SMALL }
}

fn paced(size: Size) -> Load {
    // With fewer deltas, a stream's opening and closing would weigh too much.
    let deltas = (size.duration.div_duration_f64(PACE).ceil() as usize).max(75);
    Load { connections: 200, deltas, words_per_delta: size.scale, delivery: Delivery::Paced(PACE), ..SMALL }
}

pub static ALL: &[Workload] = &[
    cpu("small", Target::TimesNginx(SMALL_RATIO), |_| SMALL),
    cpu("agent", Target::TimesNginx(AGENT_RATIO), |_| AGENT),
    cpu("burst", Target::TimesNginx(BURST_RATIO), burst),
    Workload { name: "paced", metric: Metric::CpuPerDelta, target: Target::TimesNginx(1.15), load: paced },
    cpu("image", Target::TimesNginx(1.4), |_| IMAGE),
    Workload {
        name: "held",
        metric: Metric::MemoryPerStream,
        target: Target::TimesNginx(2.0),
        load: |size| Load { connections: size.streams, delivery: Delivery::Held, ..SMALL },
    },
    Workload { name: "peak", metric: Metric::PeakPerBody, target: Target::AtMost(3.0), load: |_| IMAGE },
    Workload { name: "idle", metric: Metric::IdleMemory, target: Target::AtMost(25.0), load: |_| SMALL },
    cpu("reasoning", Target::Storing(AGENT_RATIO), |_| Load { history: History::Restored, ..SESSION }),
    cpu("chain", Target::Storing(AGENT_RATIO), |_| Load { history: History::Chained, ..SESSION }),
    cpu("small-stored", Target::Storing(SMALL_RATIO), |_| Load { history: History::Stored, ..SMALL }),
    cpu("agent-stored", Target::Storing(AGENT_RATIO), |_| Load { history: History::Stored, ..AGENT }),
    cpu("schemas", Target::TimesNginx(AGENT_RATIO), |_| SCHEMAS),
    cpu("arguments", Target::TimesNginx(BURST_RATIO), |size| Load {
        conversation: Writer::errand,
        calls: true,
        ..burst(size)
    }),
    cpu("budget", Target::TimesNginx(SMALL_RATIO), |_| Load { setup: Setup::Budget, ..SMALL }),
    cpu("small-tls", Target::TimesNginx(SMALL_RATIO), |_| Load { setup: Setup::Tls, ..SMALL }),
    cpu("agent-tls", Target::TimesNginx(AGENT_RATIO), |_| Load { setup: Setup::Tls, ..AGENT }),
    cpu("burst-tls", Target::TimesNginx(BURST_RATIO), |size| Load { setup: Setup::Tls, ..burst(size) }),
    cpu("recordings", Target::TimesNginx(SMALL_RATIO), |_| Load {
        connections: 1,
        setup: Setup::Recordings,
        ..SMALL
    }),
    cpu("small-library", Target::TimesNginx(SMALL_RATIO), |_| Load { setup: Setup::Library, ..SMALL }),
    cpu("agent-library", Target::TimesNginx(AGENT_RATIO), |_| Load { setup: Setup::Library, ..AGENT }),
    Workload {
        name: "small-translate",
        metric: Metric::CpuPerCommand,
        target: Target::Unstated,
        load: |_| SMALL,
    },
    Workload {
        name: "large-translate",
        metric: Metric::CpuPerCommand,
        target: Target::Unstated,
        load: |_| Load { conversation: |writer, _| writer.agent(14), ..SMALL },
    },
    Workload {
        name: "cores",
        metric: Metric::CoreGain,
        target: Target::Unstated,
        load: |_| Load { connections: 32, ..SCHEMAS },
    },
    Workload {
        name: "gap",
        metric: Metric::LongestGap,
        target: Target::AtMost(100.0),
        load: |size| Load { connections: 32, ..paced(size) },
    },
    Workload {
        name: "crowd",
        metric: Metric::MemoryInCrowd,
        target: Target::AtMost(36.0),
        load: |_| Load {
            connections: 10_000,
            deltas: 4,
            delivery: Delivery::Held,
            setup: Setup::Tls,
            ..SMALL
        },
    },
    Workload {
        name: "record",
        metric: Metric::CpuPerLedgerRow,
        target: Target::AtMost(12.0),
        load: |_| SMALL,
    },
    Workload { name: "ledger", metric: Metric::ReportTime, target: Target::AtMost(1000.0), load: |_| SMALL },
    Workload { name: "round", metric: Metric::CpuPerRound, target: Target::AtMost(2.0), load: |_| SMALL },
    Workload {
        name: "round-time",
        metric: Metric::TimePerRound,
        target: Target::AtMost(10.0),
        load: |_| SMALL,
    },
];

impl Load {
    /// The pair on which this load runs when `pair` is asked for, if there is one.
    pub fn pair(self, pair: Pair) -> Option<Pair> {
        let client = match self.history {
            History::Fresh => pair.client,
            History::Stored | History::Chained => protocol::RESPONSES,
            History::Restored => protocol::CHAT,
        };
        let pointless = match pair.upstream.name() {
            "chat" => self.history == History::Restored,
            "generate-content" => self.calls && self.delivery == Delivery::Burst,
            _ => false,
        };
        (!pointless).then_some(Pair { client, ..pair })
    }

    /// The deltas of the reply to a request.
    pub fn reply(self, serial: u64) -> Vec<String> {
        Writer::new(serial).reply(self.deltas, self.words_per_delta)
    }

    /// A load that makes a proxy set up whatever it sets up on first use, and little more.
    pub fn primer(self) -> Self {
        let delivery = if self.delivery == Delivery::Whole { Delivery::Whole } else { Delivery::Burst };
        Self { delivery, ..SMALL }
    }
}
