//! The planner, under a clock and a seed of the test's.

mod choice;
mod recovery;

use std::time::{Duration, Instant};

use interlingua::routing::{Health, Plan, Reason, Start};
use interlingua::{Call, Config, Failure, Protocol};
use serde_json::{Value, json};

/// `a`, `b` and `c` are accounts of their own, and `twin` has the key of `a`.
const PROVIDERS: &str = r#"
[providers]
a = { protocol = "chat", base_url = "http://localhost:1", api_key_env = "A" }
twin = { protocol = "chat", base_url = "http://localhost:1", api_key_env = "A" }
b = { protocol = "chat", base_url = "http://localhost:1", api_key_env = "B" }
c = { protocol = "chat", base_url = "http://localhost:1", api_key_env = "C" }
"#;

struct World {
    config: Config,
    health: Health,
    now: Instant,
    seed: u64,
}

/// What became of a request.
#[derive(Debug)]
struct Run {
    tried: Vec<String>,
    waits: Vec<Duration>,
    passed: Vec<(String, Reason)>,
    failure: Option<Failure>,
}

fn config(text: &str) -> Config {
    let env = |name: &str| Some(name.to_owned());
    Config::parse(&format!("{text}\n{PROVIDERS}"), &env).unwrap_or_else(|error| panic!("{error}"))
}

impl World {
    /// `text` goes on from `[routes.r]`.
    fn new(text: &str) -> Self {
        let config = config(&format!("[routes.r]\n{text}"));
        Self { config, health: Health::default(), now: Instant::now(), seed: 0 }
    }

    fn start(&mut self) -> Start {
        self.seed += 1;
        Start { now: self.now, date: "2027-01-02T00:00:00Z".parse().unwrap(), seed: self.seed }
    }

    /// Plays a request out. `upstream` gives a target's latency in milliseconds, or its failure.
    fn run(&mut self, call: &Call, mut upstream: impl FnMut(&str) -> Result<u64, Failure>) -> Run {
        let start = self.start();
        let mut plan = Plan::new(&self.config, &self.health, call, start).unwrap();
        let mut run = Run { tried: Vec::new(), waits: Vec::new(), passed: Vec::new(), failure: None };
        while run.failure.is_none() {
            let next = plan.next(call, self.now);
            run.passed = plan.passed_over(self.now).into_iter().map(|one| (one.target, one.reason)).collect();
            let next = match next {
                Ok(next) => next,
                Err(refused) => return Run { failure: Some(refused.failure), ..run },
            };
            self.now += next.wait + Duration::from_millis(1);
            let target = next.prepared.target.to_string();
            let outcome = upstream(&target);
            run.tried.push(target);
            run.waits.push(next.wait);
            match outcome {
                Ok(millis) => {
                    self.now += Duration::from_millis(millis);
                    plan.succeeded(self.now, self.now);
                    break;
                }
                Err(failure) => run.failure = plan.failed(failure, false, self.now).err(),
            }
        }
        run
    }

    /// Plays a request out, with each of the named targets always failing in its own way.
    fn failing(&mut self, call: &Call, faults: &[(&str, Failure)]) -> Run {
        self.run(call, |target| match faults.iter().find(|(name, _)| *name == target) {
            Some((_, failure)) => Err(failure.clone()),
            None => Ok(1),
        })
    }

    /// Where a request goes when nothing fails.
    fn choice(&mut self, call: &Call) -> String {
        let run = self.failing(call, &[]);
        run.tried.first().unwrap_or_else(|| panic!("{run:?}")).clone()
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }
}

fn call_in(protocol: Protocol, mut body: Value) -> Call {
    body["model"] = "r".into();
    Call::decode(protocol, body.to_string().into()).unwrap()
}

/// A Chat request of alternating turns, with more members.
fn chat(turns: &[&str], mut more: Value) -> Call {
    let turn =
        |(index, text)| json!({"role": if index % 2 == 0 { "user" } else { "assistant" }, "content": text});
    more["messages"] = turns.iter().enumerate().map(turn).collect();
    call_in(Protocol::Chat, more)
}

fn hello() -> Call {
    chat(&["Hello"], json!({}))
}

fn error(status: u16, message: &str) -> Failure {
    Failure::from_upstream(Protocol::Chat, status, json!({"error": {"message": message}}).to_string().into())
}

fn limited(seconds: u64) -> Failure {
    Failure { retry_after: Some(Duration::from_secs(seconds)), ..error(429, "Slow down") }
}
