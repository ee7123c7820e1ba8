//! Judges the figures against the targets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::measure::Figures;
use crate::protocol::{self, Pair, Wire};
use crate::workload::{Target, Workload};

/// The targets are stated for Chat Completions to Messages. Other pairs may cost this much more.
const OTHER_PAIRS: f64 = 1.5;
/// Where the store keeps or restores a part of the conversation, any pair may cost this much more.
const STORING: f64 = 2.0;
/// Ten times the input may cost twelve times the CPU.
const GROWTH: f64 = 1.2;

#[derive(Clone, Serialize)]
pub struct Row {
    pair: String,
    workload: &'static str,
    scale: usize,
    unit: &'static str,
    nginx: Option<f64>,
    gateway: Option<f64>,
    /// The gateway's figure in the unit of the target.
    score: Option<f64>,
    target: Option<f64>,
    target_unit: &'static str,
    met: Option<bool>,
    error: Option<String>,
    /// Each peer's figure, or why it has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub peers: BTreeMap<&'static str, Result<f64, String>>,
}

impl Row {
    pub fn new(pair: Pair, workload: &Workload, figures: Result<Figures>) -> Self {
        let unit = workload.metric.unit();
        let to_nginx =
            |ratio| (Some(ratio), "× nginx", figures.as_ref().ok().and_then(|figures| figures.nginx));
        let (target, target_unit, yardstick) = match workload.target {
            Target::TimesNginx(ratio) if pair.is_reference() => to_nginx(ratio),
            Target::TimesNginx(ratio) => to_nginx(ratio * OTHER_PAIRS),
            Target::Storing(ratio) => to_nginx(ratio * STORING),
            Target::AtMost(limit) => (Some(limit), unit, Some(1.0)),
            Target::Unstated => (None, unit, None),
        };
        let (nginx, gateway, score, met, error, peers) = Default::default();
        let pair = if workload.metric.has_pair() { pair.to_string() } else { "any".into() };
        let workload = workload.name;
        Self { pair, workload, scale: 1, unit, nginx, gateway, score, target, target_unit, met, error, peers }
            .judged(figures, yardstick)
    }

    /// The same workload with more input, judged by its growth over this row.
    pub fn scaled(&self, scale: usize, figures: Result<Figures>) -> Self {
        Self {
            scale,
            target: Some(GROWTH * scale as f64),
            peers: BTreeMap::new(),
            target_unit: "× unscaled",
            ..self.clone()
        }
        .judged(figures, self.gateway)
    }

    pub fn failed(&self) -> bool {
        self.error.is_some()
    }

    fn judged(self, figures: Result<Figures>, yardstick: Option<f64>) -> Self {
        let (nginx, gateway, error) = match figures {
            Ok(figures) => (figures.nginx, figures.gateway, None),
            Err(error) => (None, None, Some(format!("{error:#}"))),
        };
        let score = gateway.zip(yardstick).map(|(gateway, yardstick)| gateway / yardstick);
        Self {
            nginx,
            gateway,
            score,
            met: score.zip(self.target).map(|(score, target)| score <= target),
            error,
            ..self
        }
    }

    fn name(&self) -> String {
        if self.scale == 1 { self.workload.to_owned() } else { format!("{} ×{}", self.workload, self.scale) }
    }
}

fn table(rows: &[Row]) -> String {
    let mut table = headed(["Pair", "Workload", "Unit", "nginx", "Gateway", "Score", "Target", "Verdict"]);
    for row in rows {
        let verdict = match row.met {
            _ if row.failed() => "FAILED",
            Some(true) => "met",
            Some(false) => "missed",
            None => "",
        };
        let [nginx, gateway, score] =
            [row.nginx, row.gateway, row.score].map(|figure| figure.map(rounded).unwrap_or_default());
        let target =
            row.target.map(|target| format!("{} {}", rounded(target), row.target_unit)).unwrap_or_default();
        table.add_row([&row.pair, &row.name(), row.unit, &nginx, &gateway, &score, &target, verdict]);
    }
    for column in table.column_iter_mut().skip(3).take(3) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.to_string()
}

/// The figures, as one table or as a grid of pairs for each workload, then the peers' and the errors.
pub fn text(rows: &[Row], as_grids: bool) -> String {
    let mut parts = if as_grids { grids(rows) } else { vec![table(rows)] };
    parts.extend(peers(rows));
    for row in rows {
        let peers = row.peers.values().filter_map(|figure| figure.as_ref().err());
        parts.extend(
            row.error.iter().chain(peers).map(|error| format!("{} {}: {error}", row.pair, row.name())),
        );
    }
    parts.join("\n\n")
}

fn grids(rows: &[Row]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let (paired, others): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| row.pair.contains(':'));
    let firsts = paired.iter().filter(|row| seen.insert(row.name()));
    let mut parts: Vec<_> = firsts.map(|first| grid(first, rows)).collect();
    parts.push("Clients are rows, and upstreams are columns. * marks a missed target.".into());
    parts.extend((!others.is_empty()).then(|| table(&others)));
    parts
}

fn grid(first: &Row, rows: &[Row]) -> String {
    let corner = format!("{} ({})", first.name(), first.target_unit);
    let mut grid = headed([corner.as_str()].into_iter().chain(protocol::ALL.map(Wire::name)));
    for client in protocol::ALL {
        let cells = protocol::ALL.map(|upstream| {
            let pair = Pair { client, upstream }.to_string();
            match rows.iter().find(|row| row.pair == pair && row.name() == first.name()) {
                Some(row) if row.failed() => "FAILED".into(),
                Some(row) => {
                    let figure = row.score.or(row.gateway).map(rounded).unwrap_or_default();
                    figure + if row.met == Some(false) { " *" } else { "" }
                }
                None => String::new(),
            }
        });
        grid.add_row([client.name().to_owned()].into_iter().chain(cells));
    }
    grid.to_string()
}

fn peers(rows: &[Row]) -> Option<String> {
    let mut rows = rows.iter().filter(|row| !row.peers.is_empty()).peekable();
    let mut table = headed(["Workload", "Unit", "nginx", "Gateway"].iter().chain(rows.peek()?.peers.keys()));
    for row in rows {
        let peers = row.peers.values().map(|figure| figure.as_ref().ok().copied());
        let figures = [row.nginx, row.gateway].into_iter().chain(peers);
        let cells = figures.map(|figure| figure.map(rounded).unwrap_or_default());
        table.add_row([row.name(), row.unit.into()].into_iter().chain(cells));
    }
    Some(table.to_string())
}

fn headed(header: impl IntoIterator<Item = impl ToString>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(header.into_iter().map(|name| name.to_string()));
    table
}

/// To three significant digits.
fn rounded(figure: f64) -> String {
    let decimals = (2.0 - figure.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{figure:.decimals$}")
}
