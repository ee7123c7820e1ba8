//! Judges the figures against the targets.

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::measure::Figures;
use crate::protocol::Pair;
use crate::workload::{Target, Workload};

/// The targets are stated for Chat Completions to Messages. Other pairs may cost this much more.
const OTHER_PAIRS: f64 = 1.5;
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
    target: f64,
    target_unit: &'static str,
    met: Option<bool>,
    error: Option<String>,
}

impl Row {
    pub fn new(pair: Pair, workload: &Workload, figures: Result<Figures>) -> Self {
        let unit = workload.metric.unit();
        let (target, target_unit, yardstick) = match workload.target {
            Target::TimesNginx(ratio) => {
                let allowance = if pair.is_reference() { 1.0 } else { OTHER_PAIRS };
                (ratio * allowance, "× nginx", figures.as_ref().ok().and_then(|figures| figures.nginx))
            }
            Target::AtMost(limit) => (limit, unit, Some(1.0)),
        };
        let (nginx, gateway, score, met, error) = Default::default();
        let pair = if workload.metric.has_pair() { pair.to_string() } else { "any".into() };
        let workload = workload.name;
        Self { pair, workload, scale: 1, unit, nginx, gateway, score, target, target_unit, met, error }
            .judged(figures, yardstick)
    }

    /// The same workload with more input, judged by its growth over this row.
    pub fn scaled(&self, scale: usize, figures: Result<Figures>) -> Self {
        Self { scale, target: GROWTH * scale as f64, target_unit: "× unscaled", ..self.clone() }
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
        Self { nginx, gateway, score, met: score.map(|score| score <= self.target), error, ..self }
    }

    fn name(&self) -> String {
        if self.scale == 1 { self.workload.to_owned() } else { format!("{} ×{}", self.workload, self.scale) }
    }
}

pub fn table(rows: &[Row]) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Pair", "Workload", "Unit", "nginx", "Gateway", "Score", "Target", "Verdict"]);
    for row in rows {
        let verdict = match row.met {
            _ if row.failed() => "FAILED",
            Some(true) => "met",
            Some(false) => "missed",
            None => "",
        };
        let [nginx, gateway, score] =
            [row.nginx, row.gateway, row.score].map(|figure| figure.map(rounded).unwrap_or_default());
        let target = format!("{} {}", rounded(row.target), row.target_unit);
        table.add_row([&row.pair, &row.name(), row.unit, &nginx, &gateway, &score, &target, verdict]);
    }
    for column in table.column_iter_mut().skip(3).take(3) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let errors = rows
        .iter()
        .filter_map(|row| Some(format!("\n\n{} {}: {}", row.pair, row.name(), row.error.as_ref()?)));
    table.to_string() + &errors.collect::<String>()
}

/// To three significant digits.
fn rounded(figure: f64) -> String {
    let decimals = (2.0 - figure.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{figure:.decimals$}")
}
