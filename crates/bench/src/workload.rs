//! The workloads and their targets.

use std::time::Duration;

use crate::payload::{Conversation, Writer};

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
    CpuPerLedgerRow,
    /// The time of `interlingua usage` on a million rows.
    ReportTime,
}

impl Metric {
    pub fn is_cpu(self) -> bool {
        matches!(self, Self::CpuPerReply | Self::CpuPerDelta)
    }

    pub fn has_pair(self) -> bool {
        !matches!(self, Self::CpuPerLedgerRow | Self::ReportTime)
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::CpuPerReply => "ms/reply",
            Self::CpuPerDelta => "µs/delta",
            Self::MemoryPerStream => "KiB/stream",
            Self::PeakPerBody => "× body",
            Self::IdleMemory => "MiB",
            Self::CpuPerLedgerRow => "µs/row",
            Self::ReportTime => "ms",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    TimesNginx(f64),
    /// In the metric's own unit.
    AtMost(f64),
}

const PACE: Duration = Duration::from_millis(20);

const SMALL: Load = Load {
    connections: 8,
    conversation: Writer::question,
    deltas: 40,
    words_per_delta: 1,
    delivery: Delivery::Whole,
};
const IMAGE: Load = Load { connections: 1, conversation: Writer::picture, ..SMALL };

pub static ALL: &[Workload] = &[
    Workload { name: "small", metric: Metric::CpuPerReply, target: Target::TimesNginx(2.8), load: |_| SMALL },
    Workload {
        name: "agent",
        metric: Metric::CpuPerReply,
        target: Target::TimesNginx(3.0),
        load: |_| Load { connections: 4, conversation: Writer::agent, ..SMALL },
    },
    Workload {
        name: "burst",
        metric: Metric::CpuPerReply,
        target: Target::TimesNginx(2.5),
        load: |size| Load { connections: 1, deltas: 500 * size.scale, delivery: Delivery::Burst, ..SMALL },
    },
    Workload {
        name: "paced",
        metric: Metric::CpuPerDelta,
        target: Target::TimesNginx(1.15),
        load: |size| Load {
            connections: 200,
            deltas: size.duration.div_duration_f64(PACE).ceil() as usize,
            words_per_delta: size.scale,
            delivery: Delivery::Paced(PACE),
            ..SMALL
        },
    },
    Workload { name: "image", metric: Metric::CpuPerReply, target: Target::TimesNginx(1.4), load: |_| IMAGE },
    Workload {
        name: "held",
        metric: Metric::MemoryPerStream,
        target: Target::TimesNginx(2.0),
        load: |size| Load { connections: size.streams, delivery: Delivery::Held, ..SMALL },
    },
    Workload { name: "peak", metric: Metric::PeakPerBody, target: Target::AtMost(3.0), load: |_| IMAGE },
    Workload { name: "idle", metric: Metric::IdleMemory, target: Target::AtMost(25.0), load: |_| SMALL },
    Workload {
        name: "record",
        metric: Metric::CpuPerLedgerRow,
        target: Target::AtMost(12.0),
        load: |_| SMALL,
    },
    Workload { name: "ledger", metric: Metric::ReportTime, target: Target::AtMost(1000.0), load: |_| SMALL },
];

impl Load {
    /// A load that makes a proxy set up whatever it sets up on first use, and little more.
    pub fn primer(self) -> Self {
        let delivery = if self.delivery == Delivery::Whole { Delivery::Whole } else { Delivery::Burst };
        Self { delivery, ..SMALL }
    }
}
