//! The handle through which a test starts, scripts and inspects the simulator.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::record::{Record, Totals};
use crate::script::Script;
use crate::server;
use crate::state::State;

/// How a simulator runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// The address to listen on. The default is a free loopback port.
    pub listen: SocketAddr,
    /// Whether requests are kept for [`Simulator::records`]. Totals are always kept.
    pub record: bool,
    /// Whether a reasoning signature must be one that the simulator issued.
    pub check_signatures: bool,
    /// Whether the control API is served under `/sim/`.
    pub control: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 0).into(), record: true, check_signatures: true, control: true }
    }
}

/// A running simulator. Dropping it closes the listener and every connection.
///
/// Methods that take an account accept an API key, or `None` for all accounts.
pub struct Simulator {
    address: SocketAddr,
    state: Arc<State>,
    _running: oneshot::Sender<()>,
}

impl Simulator {
    /// Starts on the caller's tokio runtime, on a free loopback port.
    pub async fn start() -> io::Result<Self> {
        Self::start_with(Options::default()).await
    }

    /// Starts on the caller's tokio runtime.
    pub async fn start_with(options: Options) -> io::Result<Self> {
        let (simulator, serving) = Self::bind(options)?;
        tokio::spawn(serving);
        Ok(simulator)
    }

    /// Starts on a thread of its own, on a free loopback port.
    pub fn start_blocking() -> io::Result<Self> {
        Self::start_blocking_with(Options::default())
    }

    /// Starts on a thread of its own.
    pub fn start_blocking_with(options: Options) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (simulator, serving) = {
            let _inside = runtime.enter();
            Self::bind(options)?
        };
        std::thread::Builder::new().name("simulator".into()).spawn(move || runtime.block_on(serving))?;
        Ok(simulator)
    }

    fn bind(options: Options) -> io::Result<(Self, impl Future<Output = ()>)> {
        let listener = server::listen(options.listen)?;
        let (running, stopped) = oneshot::channel();
        let state = Arc::new(State::new(options));
        let simulator = Self { address: listener.local_addr()?, state: state.clone(), _running: running };
        Ok((simulator, server::run(listener, state, stopped)))
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its origin, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Queues a script. Each request uses the oldest script that matches it.
    pub fn push(&self, script: Script) {
        self.state.scripts().push(script);
    }

    /// The number of scripts that are not used up.
    pub fn pending<'a>(&self, account: impl Into<Option<&'a str>>) -> usize {
        self.state.scripts().pending(account.into())
    }

    /// The recorded requests, oldest first.
    pub fn records<'a>(&self, account: impl Into<Option<&'a str>>) -> Vec<Record> {
        self.state.log().records(account.into())
    }

    /// The attempts and tokens so far.
    pub fn totals<'a>(&self, account: impl Into<Option<&'a str>>) -> Totals {
        self.state.log().totals(account.into())
    }

    /// Forgets stored responses, stored interactions and prompt caches, as if they had expired.
    pub fn forget<'a>(&self, account: impl Into<Option<&'a str>>) {
        self.state.forget(account.into());
    }

    /// Forgets all that, and scripts, records and totals too.
    pub fn reset<'a>(&self, account: impl Into<Option<&'a str>>) {
        self.state.reset(account.into());
    }
}
