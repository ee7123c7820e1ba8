//! The task that carries a run on. It outlives its followers by one step, so that nothing is cut off half done.

use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::feed::Feed;
use super::lease::Lease;
use super::progress::{Progress, Step, Turn};
use super::{POLL_INTERVAL, Run, table};
use crate::exchange::new_id;
use crate::tools::{Caller, Order};
use crate::{Client, Conversation, Error, Event, Reply};

struct Driver {
    client: Client,
    run: Run,
    key: String,
    feed: Arc<Feed>,
    progress: Progress,
    began: Instant,
    end: Option<Result<Reply, Error>>,
    _counted: watch::Receiver<()>,
}

/// Followers get their last event also if the future is dropped, or never polled.
pub(super) fn drive(client: Client, run: Run, key: String, feed: Arc<Feed>) -> impl Future<Output = ()> {
    let progress = Progress::new(run.conversation.clone());
    let _counted = client.feeds.drivers.subscribe();
    let driver = Driver { client, run, key, feed, progress, began: Instant::now(), end: None, _counted };
    driver.finish()
}

impl Drop for Driver {
    fn drop(&mut self) {
        let cut =
            || Err(failure(ErrorClass::ServerError, "run_interrupted", "the run was cut off; resume it"));
        let mut end = self.end.take().unwrap_or_else(cut);
        // The same request again would be a new run, which knows nothing of this one's calls.
        if let Err(error) = &mut end
            && error.retryable
            && self.run.key.is_none()
            && self.progress.rounds > 0
        {
            let cure = "tools may have run, so send this request again only with the idempotency key";
            error.message = format!("{}; {cure} {}", error.message, self.key).into();
            error.retryable = false;
        }
        self.client.feeds.remove(&self.feed);
        self.feed.state.send_modify(|state| state.end = Some(end));
    }
}

fn failure(class: ErrorClass, code: &str, message: impl Into<String>) -> Error {
    Failure::new(class, message).with_code(code).into()
}

fn stopped(code: &str, message: impl Into<String>) -> Error {
    failure(ErrorClass::InvalidRequest, code, message)
}

impl Driver {
    async fn finish(mut self) {
        self.end = Some(self.carry_on().await);
    }

    async fn carry_on(&mut self) -> Result<Reply, Error> {
        let lease = Lease::new(self.client.store(), &self.feed.id).map_err(Failure::from)?;
        loop {
            let is_ours = lease.take().await.map_err(Failure::from)?;
            self.catch_up()?;
            if let Some(answer) = self.progress.answer() {
                return Ok(answer);
            } else if is_ours {
                break;
            }
            self.may_go_on()?;
            sleep(POLL_INTERVAL).await;
        }
        let caller = Arc::new(self.caller(&lease).await?);
        let mut is_inherited = true;
        loop {
            self.call_tools(&caller, is_inherited).await?;
            is_inherited = false;
            self.ask(&caller).await?;
            if let Some(answer) = self.progress.answer() {
                return Ok(answer);
            }
        }
    }

    /// Takes in the steps that others have stored.
    fn catch_up(&mut self) -> Result<(), Failure> {
        let new = |connection: &_| table::steps_from(connection, &self.feed.id, self.progress.steps);
        self.client.store().read(new)?.into_iter().for_each(|step| self.publish(Arc::new(step)));
        Ok(())
    }

    async fn append(&mut self, step: Step) -> Result<(), Failure> {
        let step = Arc::new(step);
        let (id, number, stored) = (self.feed.id.clone(), self.progress.steps, step.clone());
        self.client.store().write(move |connection| table::append(connection, &id, number, &stored)).await?;
        self.publish(step);
        Ok(())
    }

    fn publish(&mut self, step: Arc<Step>) {
        self.progress.apply(&step);
        self.feed.state.send_modify(|state| {
            state.steps.push(step);
            state.open = None;
        });
    }

    async fn caller(&self, lease: &Lease) -> Result<Caller, Error> {
        let functions = self.run.functions.clone();
        #[cfg(feature = "mcp")]
        let functions = tokio::select! {
            functions = self.client.with_mcp_tools(functions, &self.run.servers) => functions?,
            stop = self.interruption() => return Err(stop),
        };
        Ok(Caller {
            client: self.client.clone(),
            functions,
            run: self.feed.id.clone(),
            run_key: self.key.clone(),
            lease: lease.name.clone(),
            task: self.run.conversation.current_task().unwrap_or(&self.key).into(),
        })
    }

    /// Fails if no new step may begin.
    fn may_go_on(&self) -> Result<(), Error> {
        self.client.feeds.cancel_if_deserted(&self.feed);
        if self.feed.is_cancelled() || self.began.elapsed() >= self.run.max_time {
            return Err(self.why_stopped());
        }
        Ok(())
    }

    fn why_stopped(&self) -> Error {
        if self.feed.is_cancelled() {
            return stopped("cancelled", "the run was cancelled");
        }
        stopped("time_limit", format!("the run reached its limit of {:?}; resume it", self.run.max_time))
    }

    /// Resolves when even a step that has begun is to be given up, if it has no side effects.
    async fn interruption(&self) -> Error {
        tokio::select! {
            () = self.feed.cancelled() => {}
            () = sleep(self.run.max_time.saturating_sub(self.began.elapsed())) => {}
            // Nobody is likely to come back for a run that was given no key.
            () = self.feed.state.closed(), if self.run.key.is_none() => self.feed.cancel(),
        }
        self.why_stopped()
    }

    /// Runs the open calls at once. All of them end, and are recorded, before a failure stops the run.
    async fn call_tools(&mut self, caller: &Arc<Caller>, is_inherited: bool) -> Result<(), Error> {
        self.may_go_on()?;
        let Some(turn) = self.progress.last.clone() else { return Ok(()) };
        let mut running = JoinSet::new();
        for (index, call) in self.progress.unanswered() {
            let (id, name) = (call.id.clone(), call.name.clone());
            let (place, request_id) = (format!("{}.{index}", turn.tag), turn.reply.request_id.clone());
            let output = caller.clone().call(Order { call: call.clone(), place, request_id, is_inherited });
            running.spawn(async move { Ok(Step::Result { index, id, name, output: output.await? }) });
        }
        let mut outcome = Ok(());
        while let Some(ended) = running.join_next().await {
            let lost =
                |error| Err(Failure::new(ErrorClass::ServerError, format!("a call was cut off: {error}")));
            let stored = match ended.unwrap_or_else(lost) {
                Ok(step) => self.append(step).await,
                Err(failure) => Err(failure),
            };
            outcome = outcome.and(stored);
        }
        Ok(outcome?)
    }

    fn check_limits(&self) -> Result<(), Error> {
        let Run { max_rounds, max_cost, .. } = self.run;
        let (code, why) = match (max_cost, self.progress.cost) {
            _ if self.progress.rounds >= max_rounds => ("round_limit", format!("took {max_rounds} rounds")),
            (Some(limit), Some(cost)) if cost >= limit => ("cost_limit", format!("cost ${cost} of ${limit}")),
            (Some(_), None) => ("cost_limit", "has a limit on its cost, which is unknown".into()),
            _ => return Ok(()),
        };
        Err(stopped(code, format!("the run {why}, and has no answer yet; resume it with a wider limit")))
    }

    fn request(&self, caller: &Caller) -> Conversation {
        let mut request = self.progress.conversation().clone();
        request.model(self.feed.model()).task(&caller.task);
        caller.functions.iter().for_each(|function| _ = request.tool(function.tool.clone()));
        if self.progress.rounds > 0 {
            request.stop_forcing_calls();
        }
        request
    }

    /// One turn of the model. Its `usage` event is held back until the turn is stored.
    async fn ask(&mut self, caller: &Caller) -> Result<(), Error> {
        self.may_go_on()?;
        self.check_limits()?;
        let turn = tokio::select! {
            biased;
            turn = self.turn(self.request(caller)) => turn?,
            stop = self.interruption() => return Err(stop),
        };
        Ok(self.append(Step::Turn(Arc::new(turn))).await?)
    }

    /// Begins a turn, in place of one that was lost, and gives its tag.
    fn open_turn(&self) -> String {
        let tag = new_id();
        self.feed.state.send_modify(|state| state.open = Some((tag.clone(), Vec::new())));
        tag
    }

    async fn turn(&self, mut request: Conversation) -> Result<Turn, Error> {
        let (mark, mut tag, mut events) = (request.mark(), self.open_turn(), Vec::new());
        let streamed = self.stream(&mut request, &mut events).await;
        let may_start_over =
            || !events.is_empty() && self.feed.is_only_awaited() && self.client.config().retries.are_on();
        let reply = match streamed {
            // Nobody has events to take back, and an unstreamed request can fall back at any point.
            Err(lost) if lost.retryable && may_start_over() => {
                tag = self.open_turn();
                let mut reply = self.client.reply(&mut request).await?;
                reply.cost = reply.cost.zip(lost.receipt.cost).map(|(a, b)| a.saturating_add(b).normalize());
                events = events_of(&reply);
                reply
            }
            streamed => streamed?,
        };
        Ok(Turn { tag, events, said: request.said_since(mark), reply })
    }

    async fn stream(&self, request: &mut Conversation, events: &mut Vec<Event>) -> Result<Reply, Error> {
        let mut stream = self.client.stream(request);
        while let Some(event) = stream.next().await {
            match event {
                Event::Completed(reply) => return Ok(*reply),
                Event::Error(error) => return Err(error),
                Event::Usage { .. } => {}
                _ => self.feed.state.send_modify(|state| {
                    state.open.iter_mut().for_each(|(_, shown)| shown.push(event.clone()));
                }),
            }
            events.push(event);
        }
        Err(failure(ErrorClass::InterruptedStream, "turn_lost", "the model's turn has no ending"))
    }
}

/// What a stream of this reply would have given, up to its `usage`.
fn events_of(reply: &Reply) -> Vec<Event> {
    let Reply { text, reasoning, calls, usage, cost, target, request_id, .. } = reply.clone();
    let mut events = Vec::new();
    events.extend((!reasoning.is_empty()).then_some(Event::ReasoningSummary { text: reasoning }));
    events.extend((!text.is_empty()).then_some(Event::TextDelta { text }));
    for call in calls {
        events.push(Event::ToolCallStart { id: call.id.clone(), name: call.name });
        events.push(Event::ToolCallArgs { id: call.id, delta: call.arguments });
    }
    events.push(Event::Usage { usage, cost, target, request_id });
    events
}
