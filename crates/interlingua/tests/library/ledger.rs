//! The ledger: exactly once, across handles and crashes, and its sums.

use std::path::{Path, PathBuf};

use interlingua::ledger::{Cause, Group, GroupBy, Ledger, Outcome, Query, Row};
use interlingua::model::{Compaction, Tier, Usage};
use interlingua::pricing::{Cost, Decimal, PriceList, Unknown};
use interlingua::routing::{PassedOver, Reason};
use interlingua::store::Store;
use interlingua::{ErrorClass, Note, NoteKind, Protocol};
use jiff::{SignedDuration, Timestamp};

fn open(folder: &Path) -> Ledger {
    Ledger::new(crate::store::open(&folder.join("store.db")).unwrap())
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder.join("store.db-ledger")).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

/// An answer that cost 0.003.
fn row(id: impl ToString) -> Row {
    let (usage, started) = (Usage { input: 1000, output: 100, ..Usage::default() }, Timestamp::now());
    let bill = PriceList::builtin().get("claude-sonnet-5-5").unwrap().cost(&usage, started);
    let target = Some("a/sonnet".into());
    Row { request_id: id.to_string(), number: 1, started, target, usage, bill, ..Row::default() }
}

fn usd(text: &str) -> Option<Decimal> {
    text.parse().ok()
}

async fn report(ledger: &Ledger, by: GroupBy) -> Vec<Group> {
    ledger.report(Query { by, ..Query::default() }).await.unwrap()
}

async fn attempts(ledger: &Ledger) -> u64 {
    report(ledger, GroupBy::Model).await.iter().map(|group| group.attempts).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn p44_each_row_counts_once_while_several_handles_write_and_fold() {
    let (folder, sample) = (tempfile::tempdir().unwrap(), row(""));
    let handles = [0, 1, 2].map(|handle| {
        let (ledger, sample) = (open(folder.path()), sample.clone());
        tokio::spawn(async move {
            for n in 1..=2000 {
                ledger.record(&Row { request_id: format!("{handle}-{n}"), ..sample.clone() }).unwrap();
                if n % 100 == 0 {
                    assert!(ledger.request(&format!("{handle}-{n}"), None).await.unwrap().is_some());
                }
            }
        })
    });
    futures_util::future::try_join_all(handles).await.unwrap();
    let groups = report(&open(folder.path()), GroupBy::Model).await;
    assert_eq!((groups[0].attempts, groups[0].cost), (6000, usd("18")));
}

#[tokio::test]
async fn p44_a_reader_sees_a_live_journal_and_leaves_it_to_its_writer() {
    let folder = tempfile::tempdir().unwrap();
    let (writer, reader) = (open(folder.path()), open(folder.path()));
    for n in 1..=3 {
        writer.record(&row(n)).unwrap();
        assert_eq!(attempts(&reader).await, n);
    }
    writer.flush().await.unwrap();
    assert_eq!(attempts(&reader).await, 3);
}

#[tokio::test]
async fn p44_a_journal_that_was_cut_anywhere_or_folded_before_gives_its_whole_rows_once() {
    let source = tempfile::tempdir().unwrap();
    let (writer, sample) = (open(source.path()), row("a"));
    let journal = loop {
        writer.record(&sample).unwrap();
        writer.record(&Row { request_id: "b".into(), ..sample.clone() }).unwrap();
        // The background may have folded in between.
        let bytes = segments(source.path()).first().and_then(|path| std::fs::read(path).ok());
        if let Some(bytes) =
            bytes.filter(|bytes| bytes.windows(8).filter(|it| it == b"a/sonnet").count() == 4)
        {
            break bytes;
        }
        writer.flush().await.unwrap();
    };
    let folder = tempfile::tempdir().unwrap();
    let ledger = open(folder.path());
    std::fs::create_dir(folder.path().join("store.db-ledger")).unwrap();
    let leave = |bytes: &[u8]| {
        std::fs::write(folder.path().join("left"), bytes).unwrap();
        std::fs::rename(folder.path().join("left"), folder.path().join("store.db-ledger/x.journal")).unwrap();
    };
    for length in 0..=journal.len() {
        leave(&journal[..length]);
        assert_eq!(attempts(&ledger).await, (2 * length / journal.len()) as u64, "cut at {length}");
    }
    for tail in [&[0; 64][..], &[0xff; 64], b"\x03\0\0\0abc"] {
        leave(&[&journal, tail].concat());
        assert_eq!(attempts(&ledger).await, 2);
    }
    assert_eq!(segments(folder.path()), [] as [PathBuf; 0]);
}

#[tokio::test]
async fn p44_a_row_that_cannot_be_written_stops_spending_and_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (ledger, obstacle) = (open(folder.path()), folder.path().join("store.db-ledger"));
    std::fs::write(&obstacle, "").unwrap();
    assert!(ledger.record(&row(1)).is_err() && ledger.ready().is_err());
    std::fs::remove_file(obstacle).unwrap();
    ledger.ready().unwrap();
    assert_eq!(attempts(&open(folder.path())).await, 1);
}

fn full_row() -> Row {
    let started = "2027-01-02T03:04:05.000006Z".parse().unwrap();
    let usage = Usage {
        input: 1,
        cache_read: 2,
        cache_writes: [3, 4, 5, 6],
        output: 70,
        reasoning: 8,
        web_searches: 9,
        input_audio: 10,
        cache_read_audio: 11,
        output_audio: 12,
        output_image: 13,
        tier: Some(Tier::Flex),
        compaction: Compaction { input: 14, cache_read: 15, cache_writes: [16, 17, 18, 19], output: 20 },
        other_model: 21,
    };
    let price: interlingua::pricing::Price = toml::from_str("input = 2\noutput = 10").unwrap();
    Row {
        request_id: "req".into(),
        scope: "scope".into(),
        number: 22,
        started,
        key: Some("key".into()),
        task: Some("task".into()),
        model: "route".into(),
        target: Some("a/b".into()),
        endpoint: Some(Protocol::Messages),
        served_by: Some("c".into()),
        cause: Cause::Fallback,
        outcome: Outcome::Failed,
        error: Some(ErrorClass::Network),
        status: Some(504),
        waited_us: 23,
        first_token_us: Some(24),
        total_us: 25,
        usage,
        estimated: true,
        bill: price.cost(&Usage { input: 26, cache_read: 27, ..Usage::default() }, started),
        tool_calls: 28,
        tool: None,
        notes: vec![Note {
            code: "code".into(),
            kind: NoteKind::Dropped,
            path: "p".into(),
            message: "m".into(),
        }],
        passed_over: vec![PassedOver {
            target: "d/e".into(),
            protocol: Protocol::Chat,
            reason: Reason::Blocked,
            message: "why".into(),
        }],
    }
}

/// Fields are stored by position, so one that is added anywhere but last would garble existing ledgers.
#[tokio::test]
async fn a_row_stored_by_the_first_version_is_still_read() {
    const RECORD: &str = concat!(
        "DC0011A372657116A573636F7065CF0006640D8260D346A36B6579A47461736BA3612F62A866616C6C6261636BA66661",
        "696C65641718199578115862081CA8302E303030303532C3C3DC001516BB323032372D30312D30325430333A30343A30",
        "352E3030303030365AA36B6579A47461736BA5726F757465A3612F62A86D65737361676573A163A866616C6C6261636B",
        "A66661696C6564A76E6574776F726BCD01F81718199D010294030405064608090A0B0C0DA4666C6578940E0F94101112",
        "131415C3939294A5696E7075741AA132A8302E30303030353294AA63616368655F726561641BC0C0A472617465AD636F",
        "6E66696775726174696F6E1C9194A4636F6465A764726F70706564A170A16D9194A3642F65A463686174A7626C6F636B",
        "6564A3776879",
    );
    let store = Store::in_memory().unwrap();
    let sql = "INSERT INTO ledger VALUES ('req', 22, 9999999999, unhex(?))";
    store.write(|connection| connection.execute(sql, [RECORD])).await.unwrap();
    let ledger = Ledger::new(store.clone());
    ledger.record(&Row { number: 23, ..full_row() }).unwrap();
    let rows = ledger.request("req", Some("scope")).await.unwrap().unwrap().attempts;
    assert_eq!(rows, [full_row(), Row { number: 23, ..full_row() }]);
}

#[tokio::test]
async fn a_request_is_shown_only_in_its_own_scope() {
    let ledger = Ledger::new(Store::in_memory().unwrap());
    ledger.record(&Row { scope: "ours".into(), ..row("id") }).unwrap();
    for (scope, found) in [(Some("ours"), true), (None, true), (Some("theirs"), false), (Some(""), false)] {
        assert_eq!(ledger.request("id", scope).await.unwrap().is_some(), found, "{scope:?}");
    }
}

#[tokio::test]
async fn a_task_is_charged_its_retries_and_each_model_its_own_attempts() {
    let ledger = Ledger::new(Store::in_memory().unwrap());
    let first = Row { task: Some("t".into()), outcome: Outcome::Failed, total_us: 1000, ..row("one") };
    let later = |number, cause, waited_us| {
        let started = first.started + SignedDuration::from_micros(waited_us as i64);
        Row { number, cause, waited_us, started, ..first.clone() }
    };
    let usage = Usage { input: 500, cache_read: 2500, ..Usage::default() };
    let (target, bill) = (Some("b/new".into()), Cost::unknown(Unknown::Price));
    let last = Row { outcome: Outcome::Answered, target, usage, bill, ..later(3, Cause::Fallback, 9000) };
    let refused = Row { request_id: "two".into(), outcome: Outcome::Refused, ..Row::default() };
    for row in [&first, &later(2, Cause::Retry, 4000), &last, &Row { started: first.started, ..refused }] {
        ledger.record(row).unwrap();
    }

    let task = &report(&ledger, GroupBy::Task).await[0];
    assert_eq!((task.requests, task.attempts, task.retries, task.fallbacks), (1, 3, 1, 1));
    assert_eq!((task.cost, Some(task.known_cost), task.unpriced_attempts), (None, usd("0.006"), 1));
    assert_eq!((task.latency_ms.p50, task.upstream_ms, task.elapsed_ms), (Some(10.0), 3.0, 10.0));
    assert_eq!((task.success_rate, task.cache_hit_rate), (Some(1.0), Some(0.5)));

    let models = report(&ledger, GroupBy::Model).await;
    let models = models.iter().map(|it| (it.name.as_deref(), it.success_rate, it.cost, it.latency_ms.p50));
    let expected = [
        (Some("a/sonnet"), Some(0.0), usd("0.006"), None),
        (None, Some(0.0), usd("0"), None),
        (Some("b/new"), Some(1.0), None, Some(1.0)),
    ];
    assert_eq!(models.collect::<Vec<_>>(), expected);
    assert_eq!(ledger.request("one", None).await.unwrap().unwrap().cost, None);
}

#[tokio::test]
async fn days_are_utc_periods_are_half_open_and_percentiles_exact() {
    let (ledger, sample) = (Ledger::new(Store::in_memory().unwrap()), row(""));
    let today = Timestamp::now().strftime("%F").to_string();
    let midnight: Timestamp = format!("{today}T00:00Z").parse().unwrap();
    for n in (0..=200).rev() {
        let started = midnight + SignedDuration::from_micros(n - 1);
        let (request_id, key) = (n.to_string(), Some(format!("key-{}", n % 2)));
        ledger
            .record(&Row { request_id, started, key, total_us: n as u64 * 1000, ..sample.clone() })
            .unwrap();
    }
    let days = report(&ledger, GroupBy::Day).await;
    assert_eq!((days.len(), days[0].requests, &days[1].name), (2, 1, &Some(today)));
    let latency = days[1].latency_ms;
    assert_eq!([latency.p50, latency.p95, latency.p99], [100.0, 190.0, 198.0].map(Some));
    let count = async |query| ledger.report(query).await.unwrap().iter().map(|it| it.requests).sum::<u64>();
    assert_eq!(count(Query { since: Some(midnight), ..Query::default() }).await, 200);
    assert_eq!(count(Query { until: Some(midnight), ..Query::default() }).await, 1);
    assert_eq!(count(Query { key: Some("key-1".into()), ..Query::default() }).await, 100);
    assert_eq!(count(Query { since: Some(Timestamp::MAX), ..Query::default() }).await, 0);
}
