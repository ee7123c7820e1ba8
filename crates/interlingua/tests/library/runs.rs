//! The tool loop and its record, against the strict simulator.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use interlingua::ledger::{GroupBy, Outcome, Query};
use interlingua::tools::{Context, Function, Settlement, ToolError};
use interlingua::{
    Client, Config, Conversation, Decimal, Error, Event, EventId, Protocol, Reply, Run, Tool, ToolChoice,
};
use interlingua_sim::{Script, Simulator};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Barrier, Semaphore};

const CLAUDE: &str = "messages/claude-sonnet-5-5";
const GPT: &str = "responses/gpt-6.1-sol";
const MODELS: [&str; 5] =
    [CLAUDE, GPT, "generate-content/gemini-3.8-flash", "interactions/gemini-3.8-flash", "chat/gpt-4.1"];

#[derive(Deserialize, JsonSchema)]
struct Payment {
    order: String,
    #[schemars(range(min = 1))]
    cents: u32,
}

struct World {
    sim: Simulator,
    folder: TempDir,
    client: Client,
    /// The order and the idempotency key of each payment that began.
    paid: Arc<Mutex<Vec<(String, String)>>>,
    /// A payment of the order `slow` ends when this is closed.
    gate: Arc<Semaphore>,
}

fn client(sim: &Simulator, folder: &TempDir) -> Client {
    let (url, store) = (sim.url(), folder.path().join("store.db"));
    let mut text = format!("store = 'sqlite:{}'\n", store.display());
    text += &format!("routes.smart.targets = ['{CLAUDE}', '{GPT}']\n");
    for name in Protocol::ALL {
        text +=
            &format!("[providers.{name}]\nprotocol = '{name}'\nbase_url = '{url}'\napi_key_env = '{name}'\n");
    }
    Client::from_config(Config::parse(&text, &|name| Some(format!("key-of-{name}"))).unwrap()).unwrap()
}

fn chat(model: &str) -> Conversation {
    let mut chat = Conversation::new(model);
    chat.user("Pay.").task("ticket");
    chat
}

fn pay(order: &str, cents: u32) -> Value {
    json!({"name": "pay", "arguments": {"order": order, "cents": cents}})
}

impl World {
    async fn start() -> Self {
        let (sim, folder) = (Simulator::start().await.unwrap(), TempDir::new().unwrap());
        Self {
            client: client(&sim, &folder),
            sim,
            folder,
            paid: Arc::default(),
            gate: Semaphore::new(0).into(),
        }
    }

    fn script(&self, script: Value) {
        self.sim.push(Script::from_json(script).unwrap());
    }

    fn calls(&self, calls: impl IntoIterator<Item = Value>) {
        self.script(json!({"reply": {"calls": Vec::from_iter(calls)}}));
    }

    fn pay(&self) -> Function {
        let (paid, gate) = (self.paid.clone(), self.gate.clone());
        Function::new("pay", "Pays an order", move |Payment { order, cents }, call: Context| {
            paid.lock().unwrap().push((order.clone(), call.idempotency_key));
            let gate = gate.clone();
            async move {
                match &*order {
                    "slow" => _ = gate.acquire().await,
                    "declined" => return Err(ToolError::Failed("declined".into())),
                    "closed" => return Err(ToolError::NotRun("the bank is closed".into())),
                    "lost" => return Err(ToolError::Unknown("the bank hung up".into())),
                    "panic" => panic!("a tool's own fault"),
                    _ => {}
                }
                Ok(format!("paid {cents} for {order}"))
            }
        })
    }

    fn run(&self, model: &str, key: &str) -> Run {
        let mut run = Run::new(chat(model));
        run.tool(self.pay()).key(key);
        run
    }

    fn orders(&self) -> Vec<String> {
        self.paid.lock().unwrap().iter().map(|(order, _)| order.clone()).collect()
    }

    async fn until_paying(&self) {
        while self.orders().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn finish(&self, run: &Run) -> Result<Reply, Error> {
        self.client.run(run).await.unwrap().finish().await
    }

    async fn code(&self, run: &Run) -> String {
        self.finish(run).await.unwrap_err().code.unwrap().into()
    }
}

/// Also checks that exactly one event ends the stream.
async fn collect(client: &Client, run: &Run) -> Vec<(EventId, Event)> {
    let (mut stream, mut events) = (client.run(run).await.unwrap(), Vec::new());
    while let Some(event) = stream.next().await {
        events.push((stream.id().to_string().parse().unwrap(), event));
    }
    assert_eq!(events.iter().position(|(_, event)| event.is_last()), Some(events.len() - 1), "{events:?}");
    events
}

#[tokio::test]
async fn p16_a_run_resumes_on_any_other_vendor_without_paying_again() {
    for (first, second) in MODELS.into_iter().flat_map(|first| MODELS.map(|second| (first, second))) {
        let world = World::start().await;
        world.calls([pay("a", 5), pay("b", 7)]);
        world.script(json!({"fault": {"kind": "cut", "after": "all_content"}}));
        let mut run = world.run(first, "order");
        let events = collect(&world.client, &run).await;
        assert!(matches!(events.last(), Some((_, Event::Error(error))) if error.retryable));

        let restarted = client(&world.sim, &world.folder);
        let reply = restarted.run(run.model(second)).await.unwrap().finish().await.unwrap();
        assert!(reply.text.contains("paid 5 for a") && reply.text.contains("paid 7 for b"), "{}", reply.text);
        assert_eq!((&*reply.target, world.orders().len()), (second, 2));
        assert_eq!(world.sim.totals(None).rejected, 0, "{first} to {second}");
    }
}

#[tokio::test]
async fn p16_the_fallback_model_carries_on_and_its_repeat_gets_the_stored_result() {
    let world = World::start().await;
    world.calls([pay("a", 5)]);
    world.script(
        json!({"protocol": "messages", "times": 0, "fault": {"kind": "error", "class": "overloaded"}}),
    );
    world.calls([json!({"name": "pay", "arguments": {"cents": 5, "order": "a"}})]);
    let mut run = world.run("smart", "order");
    let events = collect(&world.client, run.tool(world.pay().keyed_by(["order"]))).await;
    let is_paid =
        |event: &Event| matches!(event, Event::ToolResult { output, .. } if output == "paid 5 for a");
    assert_eq!(events.iter().filter(|(_, event)| is_paid(event)).count(), 2, "{events:?}");
    assert!(matches!(&events.last().unwrap().1, Event::Completed(reply) if reply.target == GPT));
    assert_eq!(world.orders(), ["a"]);
}

#[tokio::test]
async fn p16_a_turn_that_fails_halfway_falls_back_when_nobody_reads_its_events() {
    let world = World::start().await;
    world.calls([pay("a", 5)]);
    world.script(json!({"protocol": "messages", "fault": {"kind": "cut"}}));
    world.script(
        json!({"protocol": "messages", "times": 0, "fault": {"kind": "error", "class": "overloaded"}}),
    );
    world.calls([pay("b", 7)]);
    let run = world.run("smart", "order");
    let reply = world.finish(&run).await.unwrap();
    assert_eq!(reply.target, GPT);
    assert_eq!(world.orders(), ["a", "b"]);
    let tasks = world.client.ledger().report(Query { by: GroupBy::Task, ..Query::default() }).await.unwrap();
    assert_eq!(tasks[0].cost, reply.cost);

    let events = collect(&world.client, &run).await;
    let count = |name| events.iter().filter(|(_, event)| event.name() == name).count();
    assert_eq!(["tool_call_start", "tool_result", "usage", "completed"].map(count), [2, 2, 3, 1]);
}

#[tokio::test]
async fn p16_a_run_without_a_key_is_not_to_be_sent_again_once_a_tool_has_run() {
    let world = World::start().await;
    let mut run = Run::new(chat(GPT));
    run.tool(world.pay());
    let failure = async |run: &Run| {
        world.script(json!({"fault": {"kind": "cut", "after": "all_content"}}));
        let Some((_, Event::Error(error))) = collect(&world.client, run).await.pop() else { panic!() };
        error
    };
    assert!(failure(&run).await.retryable);

    world.calls([pay("a", 5)]);
    let error = failure(&run).await;
    assert!(!error.retryable);
    let key = error.message.rsplit(' ').next().unwrap();
    assert!(world.finish(run.key(key).model(CLAUDE)).await.unwrap().text.contains("paid 5 for a"));
    assert_eq!(world.orders(), ["a"]);
}

#[tokio::test]
async fn p16_a_repeat_is_caught_however_its_numbers_are_written() {
    let world = World::start().await;
    let (first, second) = (json!({"id": 7, "line": 1}), json!({"line": 1.0, "id": 7.0}));
    world.calls([json!({"name": "pay", "arguments": {"order": "a", "cents": 5, "item": first}})]);
    world.calls([json!({"name": "pay", "arguments": {"order": "a", "cents": 5.0, "item": second}})]);
    let mut run = world.run(GPT, "order");
    let events = collect(&world.client, run.tool(world.pay().keyed_by(["item"]))).await;
    let is_paid =
        |event: &Event| matches!(event, Event::ToolResult { output, .. } if output == "paid 5 for a");
    assert_eq!(events.iter().filter(|(_, event)| is_paid(event)).count(), 2, "{events:?}");
    assert_eq!(world.orders(), ["a"]);
}

#[tokio::test]
async fn p16_a_derived_key_spans_runs_and_other_arguments_conflict() {
    let world = World::start().await;
    let answer = async |key, calls: Vec<Value>| {
        world.calls(calls);
        world.finish(world.run(GPT, key).tool(world.pay().keyed_by(["order"]))).await.unwrap().text
    };
    assert!(answer("1", vec![pay("a", 5), pay("a", 5)]).await.contains("paid 5 for a | paid 5 for a"));
    assert!(answer("2", vec![pay("a", 5)]).await.contains("paid 5 for a"));
    assert!(answer("3", vec![pay("a", 6)]).await.contains("conflict"));
    for key in ["4", "5"] {
        assert!(answer(key, vec![pay("declined", 5), pay("closed", 5)]).await.contains("declined"));
    }
    let count = |order: &str| world.orders().iter().filter(|one| *one == order).count();
    assert_eq!(["a", "declined", "closed"].map(count), [1, 1, 2]);
}

#[tokio::test]
async fn p16_a_new_call_with_equal_arguments_runs_under_a_key_of_its_own() {
    let world = World::start().await;
    world.calls([pay("a", 5), pay("a", 5)]);
    world.calls([pay("a", 5)]);
    world.finish(&world.run(CLAUDE, "order")).await.unwrap();
    let paid = world.paid.lock().unwrap();
    assert_eq!(paid.iter().map(|(_, key)| key).collect::<std::collections::HashSet<_>>().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn p16_fifty_copies_on_two_clients_run_each_tool_once_and_see_the_same_events() {
    let world = World::start().await;
    world.calls([pay("a", 5), pay("b", 7)]);
    world.calls([pay("c", 9)]);
    let clients = [world.client.clone(), client(&world.sim, &world.folder)];
    let copies = clients.iter().cycle().take(50).map(|client| {
        let (client, run) = (client.clone(), world.run(CLAUDE, "order"));
        tokio::spawn(async move { collect(&client, &run).await })
    });
    let copies: Vec<_> = join_all(copies).await.into_iter().map(Result::unwrap).collect();
    assert!(copies.iter().all(|events| *events == copies[0]));
    assert!(matches!(copies[0].last().unwrap().1, Event::Completed(_)));
    assert_eq!((world.orders().len(), world.sim.totals(None).attempts), (3, 3));
}

#[tokio::test]
async fn p16_a_lost_outcome_stops_the_run_until_it_is_settled() {
    for order in ["lost", "panic", "slow"] {
        let world = World::start().await;
        world.calls([pay(order, 5), pay("b", 7)]);
        let mut run = world.run(CLAUDE, "order");
        run.tool(world.pay().timeout(Duration::from_millis(20)));
        assert_eq!([world.code(&run).await, world.code(&run).await], ["outcome_unknown"; 2]);
        assert_eq!(world.orders().len(), 2);

        let [call] = &world.client.unknown_calls().unwrap()[..] else { panic!("{order}") };
        assert!(world.paid.lock().unwrap().contains(&(order.into(), call.key.clone())));
        assert_eq!((&*call.run, &call.arguments), ("order", &pay(order, 5)["arguments"]));
        world.client.settle(&call.key, Settlement::NotRun).await.unwrap();
        assert_eq!(world.code(&run).await, "outcome_unknown");
        assert_eq!(world.orders().len(), 3);

        world.client.settle(&call.key, Settlement::Ran("it went through".into())).await.unwrap();
        assert_eq!(world.client.settle(&call.key, Settlement::NotRun).await.unwrap_err().status, 409);
        let reply = world.finish(run.model(GPT)).await.unwrap();
        assert!(reply.text.contains("it went through | paid 7 for b"), "{}", reply.text);
        assert_eq!((world.orders().len(), world.client.unknown_calls().unwrap().len()), (3, 0));
    }
}

#[tokio::test]
async fn p16_a_runtime_that_ends_in_mid_call_leaves_it_unknown_unless_it_is_read_only() {
    for is_read_only in [false, true] {
        let world = World::start().await;
        world.calls([pay("slow", 5)]);
        let mut run = world.run(GPT, "order");
        run.tool(if is_read_only { world.pay().read_only() } else { world.pay() });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (doomed, copy) = (client(&world.sim, &world.folder), run.clone());
        runtime.spawn(async move { collect(&doomed, &copy).await });
        world.until_paying().await;
        assert_eq!(world.client.unknown_calls().unwrap(), []);
        tokio::task::spawn_blocking(move || drop(runtime)).await.unwrap();

        world.gate.close();
        let code = world.finish(&run).await.err().and_then(|error| error.code);
        let expected = if is_read_only { (None, 2) } else { (Some("outcome_unknown"), 1) };
        assert_eq!((code.as_deref(), world.orders().len()), expected);
    }
}

#[tokio::test]
async fn leaving_or_cancelling_lets_a_running_tool_finish_and_asks_no_more() {
    for cancels in [false, true] {
        let world = World::start().await;
        world.calls([pay("slow", 5)]);
        let run = world.run(CLAUDE, "order");
        let events = world.client.run(&run).await.unwrap();
        world.until_paying().await;
        let events = cancels.then_some(events).inspect(|_| assert!(world.client.cancel_run("order")));
        world.gate.close();
        world.client.runs_ended().await;
        if let Some(mut events) = events {
            assert_eq!(events.finish().await.unwrap_err().code.as_deref(), Some("cancelled"));
        }
        assert_eq!(world.sim.totals(None).attempts, 1);
        assert!(world.finish(&run).await.unwrap().text.contains("paid 5 for slow"));
        assert_eq!(world.orders(), ["slow"]);
    }
}

#[tokio::test]
async fn a_stream_resumes_after_any_event_and_says_when_a_turn_was_lost() {
    let world = World::start().await;
    world.calls([pay("a", 5), pay("b", 7)]);
    world.script(json!({"fault": {"kind": "cut"}}));
    let run = world.run("chat/gpt-4.1", "order");
    let broken = collect(&world.client, &run).await;
    let whole = collect(&world.client, &run).await;
    for (index, (id, _)) in whole.iter().enumerate().rev().skip(1) {
        assert_eq!(collect(&world.client, run.clone().after(id.clone())).await, whole[index + 1..]);
    }
    let [.., (lost, Event::TextDelta { .. }), (failed, Event::Error(_))] = &broken[..] else {
        panic!("{broken:?}")
    };
    let told = collect(&world.client, run.clone().after(lost.clone())).await;
    assert!(matches!(&told[..], [(id, Event::Error(error))] if id == failed && error.retryable), "{told:?}");
    assert_eq!(world.sim.totals(None).attempts, 3);

    let elsewhere = world.client.run(world.run(GPT, "other").after(failed.clone())).await;
    assert_eq!(elsewhere.unwrap_err().status, 404);
}

#[tokio::test]
async fn the_same_key_with_another_conversation_is_a_conflict() {
    let world = World::start().await;
    world.finish(&world.run(GPT, "order")).await.unwrap();
    let other = world.client.run(Run::new(chat(GPT).user("Twice.").clone()).key("order")).await;
    assert_eq!(other.unwrap_err().status, 409);
}

#[tokio::test]
async fn wrong_calls_go_back_to_the_model_and_into_the_ledger() {
    let world = World::start().await;
    let broken = json!({"name": "pay", "arguments": "{\"order\": "});
    world.calls([pay("a", 0), broken, json!({"name": "refund", "arguments": {}}), pay("declined", 1)]);
    world.calls([pay("a", 5)]);
    let events = collect(&world.client, &world.run(GPT, "order")).await;
    assert_eq!(world.orders(), ["declined", "a"]);
    let sent = &world.sim.records(None)[1].body;
    for told in ["does not fit its schema at /cents", "is not JSON", "no tool named `refund`", "declined"] {
        assert!(sent.contains(told), "{told}: {sent}");
    }

    let Event::Completed(reply) = &events.last().unwrap().1 else { panic!("{events:?}") };
    let ledger = world.client.ledger();
    let [task] = &ledger.report(Query { by: GroupBy::Task, ..Query::default() }).await.unwrap()[..] else {
        panic!()
    };
    assert_eq!((task.name.as_deref(), task.cost), (Some("ticket"), reply.cost));
    assert_eq!([task.requests, task.attempts, task.tool_runs, task.tool_failures], [3, 3, 5, 4]);
    assert_eq!(reply.usage.unwrap().total_output(), task.output_tokens);
    assert_eq!(ledger.report(Query::default()).await.unwrap().len(), 1);
    let last = ledger.request(&reply.request_id, None).await.unwrap().unwrap();
    assert_eq!((last.outcome, last.tools.len()), (Outcome::Answered, 0));
}

#[tokio::test]
async fn parallel_calls_run_at_once_and_are_answered_in_order() {
    let (world, together) = (World::start().await, Arc::new(Barrier::new(3)));
    world.calls(["a", "b", "c"].map(|order| pay(order, 1)));
    let wait = Function::new("pay", "", move |payment: Payment, _| {
        let together = together.clone();
        async move {
            together.wait().await;
            Ok(payment.order)
        }
    });
    let mut events = world.client.run(Run::new(chat(CLAUDE)).tool(wait)).await.unwrap();
    assert!(events.finish().await.unwrap().text.contains("a | b | c"));

    let mut next = events.conversation();
    world.client.reply(next.user("Thanks.")).await.unwrap();
    assert_eq!(world.sim.records(None)[2].json()["messages"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn each_limit_stops_the_run_and_a_wider_one_resumes_it() {
    let world = World::start().await;
    for order in ["a", "b", "c"] {
        world.calls([pay(order, 1)]);
    }
    world.script(json!({"fault": {"kind": "stall"}}));
    let run = world.run(GPT, "order");
    assert_eq!(world.code(run.clone().max_cost(Decimal::new(1, 9))).await, "cost_limit");
    assert_eq!(world.orders(), ["a"]);
    assert_eq!(world.code(run.clone().max_rounds(3)).await, "round_limit");
    assert_eq!(world.code(run.clone().max_time(Duration::from_millis(50))).await, "time_limit");
    world.sim.reset(None);
    world.finish(&run).await.unwrap();
    assert_eq!(world.orders(), ["a", "b", "c"]);

    world.calls([pay("d", 1)]);
    assert_eq!(world.code(world.run("chat/unpriced", "other").max_cost(Decimal::ONE)).await, "cost_limit");
}

#[tokio::test]
async fn a_forced_call_holds_for_one_round_and_a_tool_without_code_is_refused() {
    let world = World::start().await;
    let mut forced = chat(GPT);
    world.calls([pay("a", 1)]);
    let mut run = Run::new(forced.tool_choice(ToolChoice::Required).clone());
    world.finish(run.tool(world.pay())).await.unwrap();
    assert_eq!(world.orders(), ["a"]);

    let bare = Run::new(forced.tool(Tool::new::<Payment>("refund", "")).clone());
    assert!(world.client.run(&bare).await.unwrap_err().message.contains("`refund`"));
}

#[test]
fn a_bad_mcp_table_is_refused_with_its_cure() {
    for (table, cure) in [
        ("", "either `command`"),
        ("command = ['a']\nurl = 'http://127.0.0.1'", "either `command`"),
        ("url = 'shop'", "must look like"),
        ("command = ['a']\npass_env = ['UNSET']", "not set"),
        ("command = ['a']\npass_env = ['OPENAI_API_KEY']", "a provider's key"),
    ] {
        let env = |name: &str| (name != "UNSET").then(|| format!("value-of-{name}"));
        let error = Config::parse(&format!("[mcp.shop]\n{table}"), &env).unwrap_err().to_string();
        assert!(error.contains(cure), "{error}");
    }
}
