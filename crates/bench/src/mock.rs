//! The upstream. It parses no JSON, and sends each event of a stream in a write of its own.

mod http1;
mod tls;

use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::payload::Content;
use crate::protocol::{Protocol, Reply};
use crate::workload::{Delivery, Load};

/// What the mock expects, and how it answers.
#[derive(Clone, Copy)]
pub struct Script {
    pub load: Load,
    pub content: Content,
}

/// A reply to send as it is, whatever the request.
#[derive(Clone)]
pub struct Recorded {
    pub body: Arc<str>,
    pub stream: bool,
}

pub struct Upstream {
    pub address: SocketAddr,
    /// The certificate to trust, if it speaks TLS.
    pub authority: Option<PathBuf>,
}

impl Upstream {
    pub fn url(&self) -> String {
        format!("{}://{}", if self.authority.is_some() { "https" } else { "http" }, self.address)
    }
}

pub struct Mock {
    pub upstream: Upstream,
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    protocol: Protocol,
    script: watch::Sender<Option<Script>>,
    aside: watch::Sender<Option<Script>>,
    recorded: watch::Sender<Option<Recorded>>,
    holding: watch::Sender<bool>,
}

/// One version of HTTP's way to answer.
trait Sink {
    async fn whole(&mut self, status: u16, body: &str) -> Result<()>;
    async fn begin(&mut self) -> Result<()>;
    /// An event as [`Sink::write`] takes it. An empty one ends the stream.
    fn frame(event: String) -> String;
    async fn write(&mut self, frame: String) -> Result<()>;
}

impl Mock {
    pub fn start(protocol: Protocol, tls: bool) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let tls = tls.then(tls::Server::new).transpose()?.map(Arc::new);
        let upstream =
            Upstream { address: listener.local_addr()?, authority: tls.as_ref().map(|tls| tls.authority()) };
        let (script, aside, recorded, holding) = Default::default();
        let state = Arc::new(State { protocol, script, aside, recorded, holding });
        let (mut server, shared) = (JoinSet::new(), state.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), shared.clone());
                // An error closes the connection, which the client then reports.
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    match tls {
                        Some(tls) => tls.serve(socket, state).await,
                        None => http1::serve(socket, &state).await,
                    }
                });
            }
        });
        Ok(Self { upstream, state, _server: server })
    }

    pub fn play(&self, script: Script) {
        self.state.script.send_replace(Some(script));
        self.state.recorded.send_replace(None);
        self.state.holding.send_replace(true);
    }

    /// Follows this script instead for a request that is large enough for it.
    pub fn play_aside(&self, script: Script) {
        self.state.aside.send_replace(Some(script));
    }

    pub fn replay(&self, recorded: Recorded) {
        self.state.recorded.send_replace(Some(recorded));
    }

    /// Lets the held streams finish.
    pub fn release(&self) {
        self.state.holding.send_replace(false);
    }
}

impl State {
    async fn answer(&self, request: &[u8], sink: &mut impl Sink) -> Result<()> {
        let recorded = self.recorded.borrow().clone();
        if let Some(Recorded { body, stream }) = recorded {
            if !stream {
                return sink.whole(200, &body).await;
            }
            let end = if body.contains("\r\n\r\n") { "\r\n\r\n" } else { "\n\n" };
            let events = body.split_inclusive(end).map(str::to_owned).collect();
            return self.stream(sink, events, 0..0, Delivery::Burst, 0).await;
        }
        let aside = self.aside.borrow().filter(|aside| request.len() >= aside.content.bytes);
        let Script { load, content } = aside.or(*self.script.borrow()).context("no script")?;
        let serial = match content.check(request) {
            Ok(serial) => serial,
            Err(error) => {
                let error = serde_json::json!({"error": {"message": error.to_string()}});
                return sink.whole(400, &error.to_string()).await;
            }
        };
        let (protocol, reply) =
            (self.protocol, Reply { serial, deltas: load.reply(serial), input_tokens: request.len() / 4 });
        if load.delivery == Delivery::Whole {
            let body = if load.calls { protocol.call(&reply) } else { protocol.reply(&reply) };
            return sink.whole(200, &serde_json::to_string(&body)?).await;
        }
        if load.calls {
            return self.stream(sink, protocol.call_events(&reply), 0..0, Delivery::Burst, serial).await;
        }
        let mut events = protocol.opening(&reply);
        let deltas = events.len()..events.len() + reply.deltas.len();
        events.extend((0..deltas.len()).map(|index| protocol.delta(&reply, index)));
        events.extend(protocol.closing(&reply));
        self.stream(sink, events, deltas, load.delivery, serial).await
    }

    async fn stream<S: Sink>(
        &self,
        sink: &mut S,
        events: Vec<String>,
        deltas: Range<usize>,
        delivery: Delivery,
        seed: u64,
    ) -> Result<()> {
        // Prepared first, so that nothing but the writes sets a burst's pace.
        let frames: Vec<_> = events.into_iter().chain([String::new()]).map(S::frame).collect();
        let mut due = Instant::now();
        if let Delivery::Paced(pause) = delivery {
            // Streams tick out of step, as independent ones do.
            due += pause.mul_f64(fastrand::Rng::with_seed(seed).f64());
        }
        sink.begin().await?;
        for (index, frame) in frames.into_iter().enumerate() {
            match delivery {
                Delivery::Paced(pause) if deltas.contains(&index) => {
                    due += pause;
                    sleep_until(due).await;
                }
                Delivery::Held if index == deltas.start + 1 => {
                    self.holding.subscribe().wait_for(|holding| !holding).await?;
                }
                _ => {}
            }
            sink.write(frame).await?;
        }
        Ok(())
    }
}
