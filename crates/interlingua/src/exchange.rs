//! One request from its first attempt to its commit.
//!
//! ```text
//! call   -> restore state -> plan targets -> adapt -> encode -> upstream
//! answer <- encode <- commit <- undo adaptation <- decode <- upstream
//! ```

mod attempt;
mod hops;
mod progress;
mod reasoning;
mod streaming;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use interlingua_core::adapt::Undo;
use interlingua_core::codec::ReplyContext;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Writer;
use interlingua_core::stream::{Frames, Outlet};
use tokio::time::Instant;

use self::progress::Progress;
pub use self::streaming::AnswerStream;
use crate::routing::{Next, Plan, Start};
use crate::{Answer, Body, Call, Client, Config};

struct Exchange {
    client: Client,
    config: Arc<Config>,
    /// Its request is emptied once no further attempt can need it.
    call: Call,
    context: ReplyContext,
    progress: Progress,
    deadline: Instant,
    /// When a stream's first content came.
    first_content: Option<Instant>,
    /// A digest of the conversation, under which the reply's reasoning state is kept.
    history: u64,
}

/// An upstream's finished answer.
struct Finished {
    undo: Undo,
    /// The last hop's body, if it was not streamed.
    body: Bytes,
    issued: Option<reasoning::Issued>,
}

pub(crate) async fn start(client: Client, call: Call) -> Answer {
    let (config, request) = (client.config(), &call.request);
    let context = ReplyContext {
        id: new_id(),
        created: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()),
        model: request.model.clone(),
        stream_usage: request.settings.stream_usage == Some(true),
        echo: request.document.as_ref().and_then(|body| call.protocol.codec().echo(body.root())),
    };
    let outlet = request.streams().then(|| {
        let frames = if call.json_array { Frames::json_array() } else { Frames::default() };
        Outlet::new(call.protocol, context.clone(), frames)
    });
    let (streams, json_array, timeouts) = (outlet.is_some(), call.json_array, config.timeouts);
    let progress = Progress::new(format!("req_{}", context.id), outlet);
    let deadline = Instant::now() + timeouts.total;
    let exchange = Exchange {
        client,
        config,
        call,
        context,
        progress: progress.clone(),
        deadline,
        first_content: None,
        history: 0,
    };
    let body = if streams {
        AnswerStream::open(exchange.run(), progress.clone(), json_array, timeouts.keep_alive)
            .await
            .map(Body::Stream)
    } else {
        exchange.run().await.map(Body::Whole)
    };
    Answer { summary: progress.summary(), body }
}

/// Letters and digits that cannot be guessed, since an id may open a stored conversation.
fn new_id() -> String {
    use rand::RngExt;
    rand::rng().sample_iter(rand::distr::Alphanumeric).take(24).map(char::from).collect()
}

impl Exchange {
    /// Gives an unstreamed reply's body. A streamed one has gone to the outlet.
    async fn run(mut self) -> Result<Bytes, Failure> {
        if self.call.request.model.is_empty() {
            let failure = Failure::new(ErrorClass::InvalidRequest, "model: this field is required; add it");
            return Err(Failure { path: Some("model".into()), ..failure });
        }
        let scope = self.call.scope().to_owned();
        self.history = self.client.memory.restore(&scope, &mut self.call.request);
        let mut finished = self.try_targets().await?;
        self.keep_state(&mut finished).await;
        Ok(self.deliver(finished))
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
            let outcome = self.converse(prepared).await;
            let now = Instant::now().into_std();
            match outcome {
                Ok(finished) => {
                    plan.succeeded(self.first_content.map_or(now, Instant::into_std), now);
                    return Ok(finished);
                }
                // Content has gone out, so another attempt would repeat it.
                Err(failure) if self.progress.has_content() => {
                    return plan.failed(failure.clone(), now).and(Err(failure));
                }
                Err(failure) => plan.failed(failure, now)?,
            }
        }
    }

    fn deliver(&self, Finished { undo, body, .. }: Finished) -> Bytes {
        let mut state = self.progress.lock();
        if let Some(outlet) = &mut state.outlet {
            outlet.play(&undo.shown);
            outlet.end(undo.shown.ending, undo.shown.usage);
            return Bytes::new();
        }
        if undo.is_verbatim() {
            return body;
        }
        let mut out = Writer::for_size(body.len());
        self.call.protocol.codec().encode_reply(&undo.shown, &self.context, &mut out, state.reply_notes());
        out.into_bytes()
    }
}
