//! Hard budgets.

use interlingua_core::Protocol::{self, Chat, Messages};
use interlingua_core::pricing::Decimal;
use interlingua_sim::{ErrorClass, Script};
use serde_json::{Value, json};

use crate::harness::{Gateway, Response, addressed, eventually, launch, model, prompt};
use crate::keys::{self, A};

/// A thousand tokens of `chat/flat` cost ten cents, and its input nothing.
fn start(usd: &str, more: &str) -> Gateway {
    keys::start(&format!(
        "store = 'sqlite:store.db'\n{more}
         models.flat.price = {{ input = 0, output = 100 }}
         keys.a = {{ key_env = 'A', budget = {{ usd = {usd}, per = 'total' }} }}"
    ))
}

fn usd(text: &str) -> Decimal {
    text.parse().unwrap()
}

fn limited(tokens: u64) -> Value {
    json!({"max_completion_tokens": tokens, "messages": [{"role": "user", "content": "Hi"}]})
}

fn script(script: Value) -> Script {
    Script::from_json(script).unwrap()
}

impl Gateway {
    fn spend(&self, body: Value) -> Response {
        self.ask_as(A, Chat, "chat/flat", false, body)
    }

    /// Opens a stream that stalls after its first words.
    fn stall(&self, body: Value) -> ureq::http::Response<ureq::Body> {
        self.sim.push(script(json!({"fault": {"kind": "stall"}})));
        let (path, body) = addressed(Chat, "chat/flat", true, body);
        self.open("POST", &path, &[("x-api-key", A)], body.as_bytes())
    }

    fn standing(&self, column: &str) -> Decimal {
        usd(self.run("keys list").unwrap()[0][column].as_str().unwrap())
    }

    /// What the key has spent once nothing is held, which must be what the ledger says.
    fn settled(&self) -> Decimal {
        eventually("no hold is left", || self.standing("held").is_zero().then_some(()));
        let spent = self.standing("spent");
        assert_eq!(spent, usd(self.run("usage --by key").unwrap()[0]["cost"].as_str().unwrap()));
        spent
    }
}

#[test]
fn p45_a_hundred_concurrent_requests_cannot_overspend() {
    let gateway = start("0.25", "");
    gateway.sim.push(script(json!({"times": 0, "delay_ms": 200, "reply": {"usage": {"output": 1000}}})));
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..100).map(|_| scope.spawn(|| gateway.spend(limited(1000)).status)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let count = |status| statuses.iter().filter(|one| **one == status).count();
    assert_eq!((count(200), count(429), gateway.sim.totals(None).attempts), (2, 98, 2));
    assert_eq!(gateway.settled(), usd("0.2"));
}

#[test]
fn p45_gateways_on_one_store_share_a_budget_and_leave_each_others_holds() {
    let gateway = start("0.15", "");
    let _open = gateway.stall(limited(1000));
    let (mut second, url) = launch(gateway.command().arg("serve"), &Default::default());
    let (path, body) = addressed(Chat, "chat/flat", false, limited(1000));
    let refused = crate::harness::agent().post(url + &path).header("x-api-key", A).send(body);
    let refused = refused.map(Response::read);
    second.kill().unwrap();
    second.wait().unwrap();
    let refused = refused.unwrap();
    assert_eq!((refused.status, refused.header("x-should-retry")), (429, "true"));
    assert_eq!((gateway.standing("held"), gateway.standing("spent")), (usd("0.1"), usd("0")));
}

#[test]
fn an_exhausted_budget_is_a_quota_error_that_is_not_retried() {
    let gateway = start("0", "");
    for client in Protocol::ALL {
        let refused = gateway.ask_as(A, client, "chat/flat", true, prompt(client, "Hi"));
        assert_eq!((refused.header("x-should-retry"), refused.header("retry-after")), ("false", ""));
        assert_eq!(refused.status, if client.vendor() == "openai" { 429 } else { 402 });
        assert!(refused.outcome(client).unwrap_err().message.contains("$0 left"), "{refused:?}");
    }
    assert_eq!(gateway.spend(limited(1)).json()["error"]["code"], "insufficient_quota");
    assert_eq!(gateway.sim.totals(None).attempts, 0);
}

#[test]
fn p45_holds_are_settled_after_errors_cuts_and_cancellation() {
    let gateway = start("0.15", "");
    gateway.sim.push(Script::error(ErrorClass::InvalidRequest));
    assert_eq!(gateway.spend(limited(1000)).status, 400);
    assert_eq!(gateway.settled(), usd("0"));
    // The budget covers one hold, so the retry needs the first to be free.
    gateway.sim.push(Script::error(ErrorClass::Server));
    assert_eq!(gateway.spend(limited(1000)).status, 200);
    gateway.sim.push(script(json!({"fault": {"kind": "cut"}})));
    assert!(gateway.ask_as(A, Chat, "chat/flat", true, limited(1000)).outcome(Chat).is_err());
    let before = gateway.settled();
    let open = gateway.stall(limited(1000));
    assert_eq!(gateway.standing("held"), usd("0.1"));
    drop(open);
    assert!((before + usd("0.0001")..usd("0.05")).contains(&gateway.settled()));
}

#[test]
fn p45_a_restart_charges_the_holds_of_a_killed_gateway() {
    let mut gateway = start("0.15", "");
    let _open = gateway.stall(limited(1000));
    gateway.restart();
    assert_eq!(gateway.standing("held"), usd("0"));
    assert_eq!(gateway.settled(), usd("0.1"));
    assert_eq!([gateway.spend(limited(501)).status, gateway.spend(limited(500)).status], [429, 200]);
}

#[test]
fn p45_each_hop_is_reserved() {
    let gateway = start("0.15", "");
    gateway
        .sim
        .push(script(json!({"times": 0, "reply": {"ending": "unfinished", "usage": {"output": 1000}}})));
    let reply = gateway.ask_as(A, Chat, "messages/flat", false, limited(1000));
    assert_eq!(reply.json()["error"]["code"], "insufficient_quota", "{reply:?}");
    assert_eq!((gateway.sim.totals(None).attempts, gateway.settled()), (1, usd("0.1")));
}

#[test]
fn p45_a_budget_that_cannot_be_checked_refuses() {
    let gateway = start("100", "");
    let store = rusqlite::Connection::open(gateway.home.path().join("store.db")).unwrap();
    store.execute_batch("DROP TABLE key_holds").unwrap();
    assert_eq!((gateway.spend(limited(10)).status, gateway.sim.totals(None).attempts), (503, 0));
}

#[test]
fn targets_without_a_price_or_beyond_the_budget_are_passed_over() {
    let more = "routes.any.targets = ['chat/unpriced', 'chat/flat', 'chat/gpt-4.1']";
    let gateway = start("0.05", more);
    let refused = gateway.ask_as(A, Chat, "chat/unpriced", false, limited(10));
    assert_eq!((refused.status, &refused.json()["error"]["code"]), (403, &json!("model_unpriced")));
    for (tokens, target) in [(100, "chat/flat"), (1000, "chat/gpt-4.1")] {
        assert_eq!(
            gateway.ask_as(A, Chat, "any", false, limited(tokens)).header("x-interlingua-target"),
            target
        );
    }
    assert_eq!(gateway.sim.totals(None).attempts, 2);
    gateway.settled();
}

#[test]
fn requests_without_a_limit_share_what_the_budget_affords() {
    let gateway = start("2", "");
    let mut limits = Vec::new();
    let _open: Vec<_> = (0..8)
        .map(|_| {
            let open = gateway.stall(prompt(Chat, "Hi"));
            assert_eq!(open.headers()["x-interlingua-notes"], "limit_from_budget");
            let sent = gateway.sent().json();
            limits.push(sent["max_completion_tokens"].as_u64().or(sent["max_tokens"].as_u64()).unwrap());
            open
        })
        .collect();
    assert_eq!(limits[..3], [5000, 3000, 2000]);
    assert!(limits.iter().all(|limit| *limit >= 1024) && limits.iter().sum::<u64>() <= 20_000, "{limits:?}");
}

#[test]
fn the_hold_covers_input_several_answers_and_what_cannot_be_seen() {
    let gateway = start("0.15", "");
    let mut twice = limited(1000);
    twice["n"] = 2.into();
    assert_eq!(gateway.spend(twice).status, 429);
    let status = |content: Value| {
        let body = json!({"max_tokens": 16, "messages": [{"role": "user", "content": content}]});
        gateway.ask_as(A, Messages, &model(Messages), false, body).status
    };
    let document =
        json!([{"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}]);
    assert_eq!(
        [status("word ".repeat(50_000).into()), status(document), status("Hi".into())],
        [402, 402, 200]
    );
}

#[test]
fn p45_cached_tokens_without_a_rate_count_as_input_and_not_as_the_whole_hold() {
    let gateway =
        start("50", "models.sage = { like = 'claude-sonnet-5-5', price = { input = 2, output = 10 } }");
    gateway.sim.push(script(json!({"reply": {"usage": {"input": 200, "cache_read": 800, "output": 100}}})));
    let response = gateway.ask_as(A, Chat, "messages/sage", false, prompt(Chat, "Hi"));
    assert_eq!((response.status, response.header("x-interlingua-cost")), (200, ""));
    eventually("no hold is left", || gateway.standing("held").is_zero().then_some(()));
    assert_eq!(gateway.standing("spent"), usd("0.003"));
}
