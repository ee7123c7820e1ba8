//! Keeps connections for reuse, bounded in number and in idle time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use http::Uri;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::dial::Dialer;
use super::origin::Origin;
use super::{Options, TransportError, http1, http2};

/// How many requests wait for one new connection: the least stream limit that RFC 9113 recommends.
const REQUESTS_PER_DIAL: usize = 100;

/// A pause after which the runtime may be behind with its sockets' news.
const REST: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Pool(Mutex<Origins>);

#[derive(Default)]
struct Origins {
    /// A list, since upstreams are few.
    all: Vec<Arc<Origin>>,
    sweeper: Option<JoinHandle<()>>,
}

impl Pool {
    pub fn origin(self: &Arc<Self>, uri: &Uri, dialer: &Dialer) -> Result<Arc<Origin>, TransportError> {
        let mut origins = lock(&self.0);
        // A sweeper also ends with the runtime that it ran on.
        if origins.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            let period = dialer.options.idle_timeout / 8;
            origins.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self), period)));
        }
        if let Some(origin) = origins.all.iter().find(|origin| origin.serves(uri)) {
            return Ok(origin.clone());
        }
        let origin = Arc::new(Origin::new(uri, dialer)?);
        origins.all.push(origin.clone());
        Ok(origin)
    }
}

/// Closes idle connections until none is left.
async fn sweep(pool: Weak<Pool>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut origins = lock(&pool.0);
        origins.all.retain(|origin| origin.connections.sweep() || Arc::strong_count(origin) > 1);
        if origins.all.is_empty() {
            origins.sweeper = None;
            return;
        }
    }
}

/// The means to send one request.
pub(super) enum Connection {
    Http1(http1::Connection),
    Http2(http2::Stream),
}

pub(super) enum Checkout {
    Ready(Connection),
    /// Open a connection. Dropping the sender wakes those who wait to share it.
    Dial(Option<watch::Sender<()>>),
    /// Ask again once the channel closes.
    Wait(watch::Receiver<()>),
}

/// The connections to one origin.
pub(super) struct Connections {
    state: Mutex<State>,
    idle_timeout: Duration,
    max_idle: usize,
}

struct State {
    /// Oldest first.
    idle: VecDeque<Used<http1::Connection>>,
    shared: Vec<Used<http2::Connection>>,
    dials: Vec<Dial>,
    /// Whether the next connection is likely to be HTTP/2, and so worth waiting for.
    multiplexes: bool,
    last_checkout: Instant,
}

struct Used<T> {
    connection: T,
    at: Instant,
}

struct Dial {
    done: watch::Receiver<()>,
    requests: usize,
}

impl Connections {
    pub fn new(options: &Options, multiplexes: bool) -> Self {
        let (idle, shared, dials) = Default::default();
        let state = State { idle, shared, dials, multiplexes, last_checkout: Instant::now() };
        Self { state: Mutex::new(state), idle_timeout: options.idle_timeout, max_idle: options.max_idle }
    }

    pub fn have_rested(&self) -> bool {
        lock(&self.state).last_checkout.elapsed() > REST
    }

    pub fn checkout(&self) -> Checkout {
        let now = Instant::now();
        let fresh = |used: Instant| now.duration_since(used) < self.idle_timeout;
        let mut state = lock(&self.state);
        state.last_checkout = now;
        while let Some(mut idle) = state.idle.pop_back() {
            if fresh(idle.at) && idle.connection.is_reusable() {
                return Checkout::Ready(Connection::Http1(idle.connection));
            }
        }
        for shared in &mut state.shared {
            if (fresh(shared.at) || shared.connection.streams() > 0)
                && let Some(stream) = shared.connection.reserve()
            {
                shared.at = now;
                return Checkout::Ready(Connection::Http2(stream));
            }
        }
        if !state.multiplexes {
            return Checkout::Dial(None);
        }
        state.dials.retain(|dial| dial.done.has_changed().is_ok());
        if let Some(dial) = state.dials.iter_mut().find(|dial| dial.requests < REQUESTS_PER_DIAL) {
            dial.requests += 1;
            return Checkout::Wait(dial.done.clone());
        }
        let (turn, done) = watch::channel(());
        state.dials.push(Dial { done, requests: 1 });
        Checkout::Dial(Some(turn))
    }

    /// Learns from a dial. After a failure those who waited dial at once, rather than fail one by one.
    pub fn dialed(&self, connection: Option<&Connection>) {
        let mut state = lock(&self.state);
        state.multiplexes = matches!(connection, Some(Connection::Http2(_)));
        if let Some(Connection::Http2(stream)) = connection {
            state.shared.push(Used { connection: stream.connection(), at: Instant::now() });
        }
    }

    pub fn release(&self, mut connection: http1::Connection) {
        if connection.is_reusable() {
            let mut state = lock(&self.state);
            state.idle.push_back(Used { connection, at: Instant::now() });
            if state.idle.len() > self.max_idle {
                state.idle.pop_front();
            }
        }
    }

    /// Drops the closed and the long idle, and says whether any connection is left.
    fn sweep(&self) -> bool {
        let mut state = lock(&self.state);
        state.idle.retain_mut(|idle| idle.at.elapsed() < self.idle_timeout && idle.connection.is_reusable());
        state.shared.retain_mut(|shared| {
            if shared.connection.streams() > 0 {
                shared.at = Instant::now();
            }
            shared.at.elapsed() < self.idle_timeout && shared.connection.is_open()
        });
        !state.idle.is_empty() || !state.shared.is_empty()
    }
}

/// Every change under these locks leaves a usable pool, so a panic elsewhere need not spread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
