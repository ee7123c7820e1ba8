//! The results as a matrix, as JSON and as JUnit XML.

use comfy_table::{Table, presets};
use interlingua::{Decimal, Protocol};
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;

use super::outcome::{Outcome, Test, Verdict};
use super::subject::Subject;

#[derive(Serialize)]
pub struct Report {
    pub date: Date,
    pub passed: bool,
    /// US dollars. `None` if any part is unknown.
    pub cost: Option<Decimal>,
    pub targets: Vec<Column>,
}

/// The results of one target, in the order of the tests.
#[derive(Serialize)]
pub struct Column {
    pub target: String,
    pub protocol: Protocol,
    pub results: Vec<Outcome>,
}

impl Column {
    pub fn new(subject: &Subject) -> Self {
        Self { target: subject.to_string(), protocol: subject.target.protocol, results: Vec::new() }
    }

    pub fn result(&self, test: Test) -> Option<&Outcome> {
        self.results.iter().find(|outcome| outcome.test == test)
    }

    /// Whether it is worth asking more. Without a plain answer, every feature would look rejected.
    pub fn answers(&self) -> bool {
        self.result(Test::Plain).is_none_or(|plain| plain.answered)
    }
}

impl Report {
    pub fn new(targets: Vec<Column>) -> Self {
        let outcomes = || targets.iter().flat_map(|column| &column.results);
        let (passed, cost) = (!outcomes().any(|outcome| outcome.fails), total(outcomes()));
        Self { date: Offset::UTC.to_datetime(jiff::Timestamp::now()).date(), passed, cost, targets }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.targets.iter().flat_map(|column| &column.results)
    }

    pub fn matrix(&self) -> String {
        let row = |label: String, cell: &dyn Fn(&Column) -> String| {
            [label].into_iter().chain(self.targets.iter().map(cell)).collect::<Vec<_>>()
        };
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(row("TEST".into(), &|column| format!("{} ({})", column.target, column.protocol)));
        for test in Test::ALL.into_iter().filter(|test| self.outcomes().any(|outcome| outcome.test == *test))
        {
            table.add_row(row(test.name(), &|column| column.result(test).map(cell).unwrap_or_default()));
        }
        table.add_row(row("total".into(), &|column| {
            let latency = column.results.iter().map(|outcome| outcome.latency_ms).sum();
            measures("", latency, total(column.results.iter()))
        }));
        let mut lines = vec![table.trim_fmt()];
        for column in &self.targets {
            lines.push(format!("\n{} ({})", column.target, column.protocol));
            let told = column
                .results
                .iter()
                .filter(|outcome| outcome.verdict != Verdict::Skipped || column.answers());
            lines.extend(told.map(|outcome| format!("  {:<14} {}", outcome.test.name(), outcome.detail)));
        }
        let failures = self.outcomes().filter(|outcome| outcome.fails).count();
        lines.push(if self.passed {
            "\nPassed.".into()
        } else {
            format!("\nFailed: {failures}, shown in capitals.")
        });
        lines.join("\n")
    }

    /// A feature that is missing, and that nothing counts on, is a skipped case.
    pub fn junit(&self) -> String {
        let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"interlingua probe\">\n"
            .to_owned();
        for column in &self.targets {
            let name = escape(&format!("{} ({})", column.target, column.protocol));
            let count = |tag| column.results.iter().filter(|outcome| element(outcome) == Some(tag)).count();
            xml += &format!(
                "  <testsuite name=\"{name}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
                column.results.len(),
                count("failure"),
                count("error"),
                count("skipped"),
            );
            for outcome in &column.results {
                let message = escape(&format!("{}: {}", outcome.verdict.name(), outcome.detail));
                let body = match element(outcome) {
                    Some(tag) => format!("<{tag} message=\"{message}\"/>"),
                    None => format!("<system-out>{message}</system-out>"),
                };
                let (test, seconds) = (outcome.test.name(), outcome.latency_ms as f64 / 1000.0);
                xml += &format!(
                    "    <testcase classname=\"{name}\" name=\"{test}\" time=\"{seconds}\">{body}</testcase>\n"
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

fn total<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<Decimal> {
    outcomes.map(|outcome| outcome.cost).sum::<Option<Decimal>>().map(|usd| usd.normalize())
}

fn cell(outcome: &Outcome) -> String {
    let verdict = if outcome.fails { outcome.verdict.name().to_uppercase() } else { outcome.verdict.name() };
    if outcome.requests == 0 { verdict } else { measures(&verdict, outcome.latency_ms, outcome.cost) }
}

fn measures(verdict: &str, latency_ms: u64, cost: Option<Decimal>) -> String {
    let cost = cost.map_or("?".into(), |cost| format!("{:.6}", cost.round_dp(6)));
    format!("{verdict:<8} {latency_ms:>6} ms  ${cost}")
}

fn element(outcome: &Outcome) -> Option<&'static str> {
    match outcome.fails {
        true if outcome.was_cut() => Some("error"),
        true => Some("failure"),
        false => (!outcome.verdict.is_good()).then_some("skipped"),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
