//! One request from its first attempt to its commit.
//!
//! ```text
//! call   -> restore state -> plan targets -> adapt -> encode -> upstream
//! answer <- encode <- commit <- undo adaptation <- decode <- upstream
//! ```

mod attempt;
mod hops;
mod meter;
mod neutral;
mod progress;
mod reasoning;
mod storing;
mod streaming;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryFutureExt;
use interlingua_core::Protocol;
use interlingua_core::adapt::Undo;
use interlingua_core::codec::ReplyContext;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Writer;
use interlingua_core::model::{Extra, Reply, Request};
use interlingua_core::stream::{Frames, Outlet};
use jiff::Timestamp;
use tokio::time::Instant;

pub(crate) use self::attempt::http_request;
use self::meter::Meter;
pub(crate) use self::neutral::answer;
use self::progress::Progress;
pub use self::streaming::AnswerStream;
use crate::conversations::Link;
use crate::keys::Pass;
use crate::routing::{Next, Plan, Start};
use crate::{Answer, Body, Call, Client, Config};

struct Exchange {
    client: Client,
    config: Arc<Config>,
    /// Its request is emptied once no further attempt can need it.
    call: Call,
    /// The client's protocol. A library call has none.
    speaks: Option<Protocol>,
    context: ReplyContext,
    progress: Progress,
    meter: Meter,
    deadline: Instant,
    /// When a stream's first content came.
    first_content: Option<Instant>,
    /// A digest of the conversation, under which the reply's reasoning state is kept.
    history: u64,
    /// The stored conversation that the request continues or adds to.
    link: Option<Box<Link>>,
}

/// An upstream's finished answer.
struct Finished {
    undo: Undo,
    /// The last hop's body, if it was not streamed.
    body: Bytes,
    issued: Option<reasoning::Issued>,
}

/// The answer as the client gets it.
struct Delivered {
    /// Empty for a stream, and for a client that has no protocol.
    body: Bytes,
    reply: Reply,
}

pub(crate) async fn start(client: Client, call: Call) -> Answer {
    let (protocol, streams, json_array) = (call.protocol, call.request.streams(), call.json_array);
    let exchange = Exchange::new(client, call, |context| {
        let frames = || if json_array { Frames::json_array() } else { Frames::default() };
        streams.then(|| Outlet::new(protocol, context.clone(), frames()))
    });
    let (progress, keep_alive) = (exchange.progress.clone(), exchange.config.timeouts.keep_alive);
    let run = exchange.run().map_ok(|delivered| delivered.body);
    let body = if streams {
        AnswerStream::open(run, progress.clone(), json_array, keep_alive).await.map(Body::Stream)
    } else {
        run.await.map(Body::Whole)
    };
    Answer { summary: progress.summary(), body }
}

pub(crate) fn refuse(client: Client, call: Call, failure: Failure) -> Answer {
    let mut exchange = Exchange::new(client, call, |_| None);
    exchange.meter.failed(&failure);
    Answer { summary: exchange.progress.summary(), body: Err(failure) }
}

/// Refuses what no target may be asked.
fn check(request: &Request) -> Result<(), Failure> {
    // The vendor would go on working, and billing, where no one meters it. Servers read `1` or `"yes"` as true,
    // and differ on which of two equal members counts.
    let is_background = |extra: &Extra| {
        extra.scope.is_empty()
            && extra.key == "background"
            && !matches!(extra.value.as_str(), "false" | "null")
    };
    let (path, cure) = if request.model.is_empty() {
        ("model", "this field is required; add it")
    } else if request.settings.extras.0.iter().any(is_background) {
        ("background", "work in the background is not served; stream the reply instead")
    } else {
        return Ok(());
    };
    Err(Failure {
        path: Some(path.into()),
        ..Failure::new(ErrorClass::InvalidRequest, format!("{path}: {cure}"))
    })
}

/// Letters and digits that cannot be guessed, since an id may open a stored conversation.
pub(crate) fn new_id() -> String {
    use rand::RngExt;
    rand::rng().sample_iter(rand::distr::Alphanumeric).take(24).map(char::from).collect()
}

impl Exchange {
    fn new(client: Client, call: Call, outlet: impl FnOnce(&ReplyContext) -> Option<Outlet>) -> Box<Self> {
        let (config, request, now) = (client.config(), &call.request, Timestamp::now());
        let body = request.protocol.zip(request.document.as_ref());
        let context = ReplyContext {
            id: new_id(),
            created: now.as_second().unsigned_abs(),
            model: request.model.clone(),
            stream_usage: request.settings.stream_usage == Some(true),
            echo: body.and_then(|(_, body)| call.protocol.codec().echo(body.root())),
        };
        // The time comes first, so that the ledger's index grows at its end.
        let progress =
            Progress::new(format!("req_{:011x}{}", now.as_millisecond(), context.id), outlet(&context));
        let meter = Meter::new(client.ledger().clone(), config.clone(), &call, now, progress.clone());
        let deadline = Instant::now() + config.timeouts.total;
        // Boxed here and below: an async function keeps room for each move of a value, for as long as a stream lasts.
        Box::new(Self {
            client,
            config,
            speaks: call.request.protocol.and(Some(call.protocol)),
            call,
            context,
            progress,
            meter,
            deadline,
            first_content: None,
            history: 0,
            link: None,
        })
    }

    async fn run(mut self: Box<Self>) -> Result<Delivered, Failure> {
        self.answer().await.inspect_err(|failure| self.meter.failed(failure))
    }

    async fn answer(&mut self) -> Result<Delivered, Failure> {
        check(&self.call.request)?;
        let admit = |key| Pass::admit(key, &self.config, self.client.store(), &self.call.request);
        self.meter.pass = self.call.key.clone().map(admit).transpose()?;
        self.open_link()?;
        let scope = self.call.scope().to_owned();
        self.history = self.client.memory.restore(&scope, &mut self.call.request);
        if let Some(pass) = &self.meter.pass {
            pass.check_held(&self.call.request, &mut self.progress.lock().summary.notes)?;
        }
        let mut finished = self.try_targets().await?;
        let written = self.keep(&mut finished).await?;
        self.deliver(finished, written)
    }

    async fn try_targets(&mut self) -> Result<Finished, Failure> {
        let mut plan = Plan::new(&self.config, &self.client.health, &self.call, Start::now())?;
        loop {
            let now = Instant::now().into_std();
            let next = plan.next(&self.call, now);
            self.progress.pass_over(plan.passed_over(now));
            let Next { prepared, wait } = next.map_err(|refused| {
                refused.notes.into_iter().for_each(|notes| self.progress.begin(None, notes));
                refused.failure
            })?;
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            let attempts = self.meter.attempts();
            let outcome = match self.converse(prepared.into()).await {
                // Nothing was sent, so a cheaper target may do.
                Err(failure) if self.meter.declined && self.meter.attempts() == attempts => {
                    self.meter.declined = false;
                    plan.declined(failure);
                    continue;
                }
                Err(failure) if self.meter.declined => return Err(failure),
                outcome => outcome.inspect_err(|failure| self.meter.failed(failure)),
            };
            let now = Instant::now().into_std();
            match outcome {
                Ok(finished) => {
                    plan.succeeded(self.first_content.map_or(now, Instant::into_std), now);
                    return Ok(finished);
                }
                // Content has gone out, so another attempt would repeat it.
                Err(failure) if self.progress.has_content() => {
                    return plan.failed(failure.clone(), self.meter.worked, now).and(Err(failure));
                }
                Err(failure) => plan.failed(failure, self.meter.worked, now)?,
            }
        }
    }

    fn deliver(
        &mut self,
        Finished { undo, mut body, .. }: Finished,
        written: Option<Bytes>,
    ) -> Result<Delivered, Failure> {
        let mut state = self.progress.lock();
        if let Some(outlet) = &mut state.outlet {
            outlet.play(&undo.shown);
        } else if let Some(written) = written {
            body = written;
        } else if let Some(protocol) = self.speaks.filter(|_| !undo.is_verbatim()) {
            let mut out = Writer::for_size(body.len());
            protocol.codec().encode_reply(&undo.shown, &self.context, &mut out, state.reply_notes());
            body = out.into_bytes();
        }
        drop(state);
        self.meter.answered()?;
        if let Some(outlet) = &mut self.progress.lock().outlet {
            outlet.end(undo.shown.ending.clone(), undo.shown.usage);
        }
        Ok(Delivered { body, reply: undo.shown })
    }
}
