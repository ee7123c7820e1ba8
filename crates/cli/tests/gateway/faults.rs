//! Ten thousand requests against upstreams that fail at random, with the books checked afterwards.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use interlingua_core::Protocol;
use interlingua_sim::{Outcome, Record, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, addressed, eventually, model, prompt};

const REQUESTS: usize = 10_000;
const CLIENTS: usize = 16;
const KEY: &str = "a-key-for-the-fault-run-0123456789";
const AUTHORIZED: &[(&str, &str)] = &[("x-api-key", KEY)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Answered,
    Failed,
    Left,
}

fn gateway() -> Gateway {
    let targets = Protocol::ALL.map(|upstream| format!("'{}'", model(upstream))).join(", ");
    let config = format!(
        "retries = {{ attempts = 3, backoff = 0.002, cooldown = 0.002 }}
        timeouts.idle = 0.5
        routes.r = {{ targets = [{targets}], strategy = 'weights' }}
        keys.run = {{ key_env = 'RUN_KEY', budget = {{ usd = 100000, per = 'total' }} }}"
    );
    let gateway = Gateway::start_with_env(&config, &[("RUN_KEY", KEY)]);
    let quick = [
        json!({"kind": "error", "class": "rate_limit", "retry_after_ms": 2}),
        json!({"kind": "error", "class": "server"}),
        json!({"kind": "error", "class": "overloaded"}),
        json!({"kind": "error_event", "class": "overloaded", "after": "opening"}),
        json!({"kind": "error_event", "class": "server", "after": "first_content"}),
        json!({"kind": "cut", "after": "opening"}),
        json!({"kind": "cut", "after": "all_content"}),
        json!({"kind": "reset", "after": "first_content"}),
    ];
    // Stalls cost time, so they are rarer.
    let stalls =
        ["opening", "first_content"].map(|after| json!({"kind": "stall", "after": after, "ms": 700}));
    let faults: Vec<_> = quick.iter().cycle().take(8 * quick.len()).chain(&stalls).collect();
    let random = json!({"kind": "random", "seed": 4, "rate": 0.25, "faults": faults});
    gateway.sim.push(Script::from_json(json!({"times": 0, "fault": random})).unwrap());
    gateway
}

/// Sends the request with this number, and gives its id and how it ended.
fn send(gateway: &Gateway, number: usize) -> (String, End) {
    let (client, stream) = (Protocol::ALL[number % 5], number.is_multiple_of(2));
    let (path, body) = addressed(client, "r", stream, prompt(client, &format!("Request <{number}>")));
    let response = gateway.open("POST", &path, AUTHORIZED, body.as_bytes());
    let id = response.headers()["x-interlingua-request-id"].to_str().unwrap().to_owned();
    if stream && number.is_multiple_of(13) {
        return (id, End::Left);
    }
    let response = Response::read(response);
    match response.outcome(client) {
        Ok(_) => {
            let answer = response.answer(client);
            assert_eq!(answer.matches(&format!("<{number}>")).count(), 1, "{answer}");
            (id, End::Answered)
        }
        Err(failure) => {
            assert!(failure.original.is_some() && failure.class.is_retryable(), "{response:?}");
            (id, End::Failed)
        }
    }
}

/// Checks the ledger's record of a request against what the simulator saw of it.
fn audit(gateway: &Gateway, (id, end): &(String, End), seen: &[&Record]) {
    let record = eventually("the request is in the ledger", || {
        let response = gateway.send("GET", &format!("/interlingua/requests/{id}"), AUTHORIZED, b"");
        let record = (response.status == 200).then(|| response.json())?;
        (record["attempts"].as_array().unwrap().len() >= seen.len()).then_some(record)
    });
    let attempts = record["attempts"].as_array().unwrap();
    assert_eq!(attempts.len(), seen.len(), "{record}");
    assert!(
        *end == End::Left || (record["outcome"] == "answered") == (*end == End::Answered),
        "{end:?}: {record}"
    );
    for (attempt, seen) in attempts.iter().zip(seen) {
        let count = |name: &str| attempt["usage"][name].as_u64().unwrap();
        let booked = (count("input"), count("output") + count("reasoning"));
        let billed = (seen.usage.total_input(), seen.usage.output + seen.usage.reasoning);
        // Only a reply that did not arrive whole may differ: as a guess, or as nothing after the vendor's error.
        let is_declined =
            booked == (0, 0) && seen.outcome == Outcome::Faulted && attempt["error"] == "server_error";
        let may_differ = attempt["outcome"] != "answered" && (attempt["estimated"] == true || is_declined);
        assert!(booked == billed || may_differ && seen.status == 200, "{attempt} for {seen:?}");
    }
}

/// Runs `work` for each request's number, on several threads, and gives the results in order.
fn for_each_request<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < REQUESTS);
    let client = || std::iter::from_fn(take).map(|number| (number, work(number))).collect::<Vec<_>>();
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

fn report(gateway: &Gateway, arguments: &[&str]) -> Value {
    let output = gateway.command().args(arguments).arg("--json").output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take()
}

#[test]
fn p44_p45_every_request_of_a_fault_run_ends_clearly_and_the_books_balance() {
    let gateway = gateway();
    let ends = for_each_request(|number| send(&gateway, number));
    let key = eventually("no hold is left", || {
        Some(report(&gateway, &["keys", "list"])).filter(|key| key["held"] == "0")
    });

    let records = gateway.sim.records(None);
    let mut seen: HashMap<usize, Vec<&Record>> = HashMap::new();
    for record in &records {
        let number = record.body.split_once("Request <").unwrap().1.split_once('>').unwrap().0;
        seen.entry(number.parse().unwrap()).or_default().push(record);
    }
    for_each_request(|number| audit(&gateway, &ends[number], seen.get(&number).map_or(&[], Vec::as_slice)));

    let (usage, totals) = (report(&gateway, &["usage", "--by", "key"]), gateway.sim.totals(None));
    let count = |wanted| ends.iter().filter(|(_, end)| *end == wanted).count();
    let (answered, failed) = (count(End::Answered), count(End::Failed));
    println!("{answered} answered, {failed} failed, {} left\n{totals:?}\n{usage}", count(End::Left));
    assert_eq!([&usage["requests"], &usage["attempts"]], [REQUESTS as u64, totals.attempts]);
    assert_eq!(key["spent"], usage["cost"]);
    assert!(totals.rejected == 0 && totals.faulted > 2000 && failed > 100 && answered > 8500);
}
