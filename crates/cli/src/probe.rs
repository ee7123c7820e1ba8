//! `interlingua probe`.

mod checks;
mod features;
mod outcome;
mod report;
mod samples;
mod subject;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use interlingua::Decimal;
use interlingua::config::Overlay;
use interlingua::registry::Finding;
use interlingua::store::Store;

use self::outcome::{Outcome, Step, Test, Verdict};
use self::report::{Column, Report};
use self::subject::Subject;
use self::trial::{Purse, Trial};
use crate::setup::ConfigArg;

/// The exit code where the endpoints kept to their protocols, and a model answered wrongly.
const WRONG_ANSWER: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: subject::Args,
    /// Send no request that could take the total cost past this many US dollars
    #[arg(long, value_name = "USD", default_value = "1")]
    max_usd: Decimal,
    /// Run only these tests
    #[arg(long, value_name = "TESTS", value_delimiter = ',', conflicts_with = "save")]
    only: Vec<Test>,
    /// Fail unless these tests pass, such as images,caching
    #[arg(long, value_name = "TESTS", value_delimiter = ',')]
    require: Vec<Test>,
    /// Keep the findings in the user's data folder, where routing reads them
    #[arg(long)]
    save: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    ensure!(!args.max_usd.is_sign_negative(), "--max-usd cannot be negative");
    let config = args.config.load()?;
    let store = Store::open(config.store.as_deref())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let subjects = Subject::all(&args.targets, &config, &store)?;
    for subject in subjects.iter().filter(|subject| subject.price.is_none()) {
        writeln!(io::stderr(), "{subject} has no price, so --max-usd cannot limit it; set one in [models]")?;
    }
    let report = runtime.block_on(probe(args, &subjects));
    runtime.block_on(subjects[0].aided.ledger().flush())?;
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.matrix() };
    // A reader that leaves early must not turn a failure into a success.
    let _ = writeln!(io::stdout(), "{text}");
    if let Some(path) = &args.junit {
        std::fs::write(path, report.junit()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.save {
        save(&subjects, &report)?;
    }
    let failures = || report.outcomes().filter(|outcome| outcome.fails);
    Ok(if failures().any(|outcome| outcome.verdict != Verdict::Wrong) {
        ExitCode::FAILURE
    } else if failures().next().is_some() {
        WRONG_ANSWER.into()
    } else {
        ExitCode::SUCCESS
    })
}

async fn probe(args: &Args, subjects: &[Subject]) -> Report {
    let purse = Purse::new(args.max_usd);
    let mut columns: Vec<_> = subjects.iter().map(Column::new).collect();
    let is_wanted =
        |test: &Test| args.only.is_empty() || args.only.contains(test) || args.require.contains(test);
    let tests: Vec<_> = Test::ALL.into_iter().filter(is_wanted).collect();
    for (number, test) in (1..).zip(&tests) {
        let live: Vec<_> = subjects.iter().zip(&columns).filter(|(_, column)| column.answers()).collect();
        let mut trials: Vec<_> = live.iter().map(|(subject, _)| Trial::new(subject, &purse)).collect();
        let _ = write!(io::stderr(), "[{number}/{}] {} ... ", tests.len(), test.name());
        let steps = attempt(*test, &mut trials).await;
        let mut outcomes = trials.into_iter().zip(steps).map(|(trial, step)| trial.conclude(*test, step));
        let mut verdicts = Vec::new();
        for column in &mut columns {
            let outcome = if column.answers() { outcomes.next() } else { None };
            let mut outcome = outcome.unwrap_or_else(|| Outcome::skipped(*test, "it gave no plain answer"));
            outcome.fails |= args.require.contains(test) && !outcome.verdict.is_good();
            verdicts.push(outcome.verdict.name());
            column.results.push(outcome);
        }
        let _ = writeln!(io::stderr(), "{}", verdicts.join(", "));
    }
    Report::new(columns)
}

/// One step for each trial.
async fn attempt(test: Test, trials: &mut [Trial<'_>]) -> Vec<Step> {
    let mut steps = Vec::new();
    for trial in trials.iter_mut() {
        steps.push(match test {
            Test::Plain => checks::plain(trial, false).await,
            Test::Stream => checks::plain(trial, true).await,
            Test::ToolCall => checks::tool_call(trial).await,
            Test::ToolLoop => checks::tool_loop(trial).await,
            Test::Json => checks::json(trial).await,
            Test::Switch => return checks::switch(trials).await,
            Test::StrictTools => features::strict_tools(trial).await,
            Test::OutputSchema => features::output_schema(trial).await,
            Test::Images => features::images(trial).await,
            Test::Files => features::files(trial).await,
            Test::Caching => features::caching(trial).await,
            Test::Effort => features::effort(trial).await,
        });
    }
    steps
}

fn save(subjects: &[Subject], report: &Report) -> anyhow::Result<()> {
    let finding = |(subject, column): (&Subject, &Column)| {
        let target = &subject.target;
        let support = |test| column.result(test)?.verdict.support();
        let mut finding =
            Finding::new(target.provider.base_url(), &target.model, target.protocol, report.date);
        finding.strict_tools = support(Test::StrictTools);
        finding.output_schema = support(Test::OutputSchema);
        finding.images = support(Test::Images);
        finding.files = support(Test::Files);
        finding.caching = support(Test::Caching);
        finding.efforts = column.result(Test::Effort).and_then(|outcome| outcome.efforts.clone());
        finding
    };
    // An interrupted run would replace good findings with none.
    let is_whole =
        |(_, column): &(_, &Column)| column.answers() && !column.results.iter().any(Outcome::was_cut);
    let findings: Vec<_> = subjects.iter().zip(&report.targets).filter(is_whole).map(finding).collect();
    ensure!(!findings.is_empty(), "no target finished its tests, so nothing was saved");
    let (count, overlay) =
        (findings.len(), Overlay::of_user().context("this user has no data folder; set HOME")?);
    let path = overlay.findings_path();
    overlay.add_findings(findings).with_context(|| format!("cannot write {}", path.display()))?;
    let (all, path) = (subjects.len(), path.display());
    let _ = writeln!(
        io::stderr(),
        "Saved {count} of {all} targets in {path}. Restart a running gateway to use it."
    );
    Ok(())
}
