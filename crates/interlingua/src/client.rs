//! The client, and what goes in and comes out of it.

use std::mem::replace;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::HeaderMap;
use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::model::Request;
use interlingua_core::notes::{LossPolicy, Note};
use interlingua_core::pricing::Decimal;

use crate::Config;
use crate::exchange::{self, AnswerStream};
use crate::keys::{Key, KeyError, Ring};
use crate::ledger::Ledger;
use crate::routing::{Health, PassedOver};
use crate::state::Memory;
use crate::store::{Store, lock};
use crate::transport::Transport;

/// Sends requests to the configured upstreams. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    config: Arc<Mutex<Arc<Config>>>,
    pub(crate) keys: Arc<Ring>,
    store: Store,
    pub(crate) health: Health,
    pub(crate) memory: Memory,
    ledger: Ledger,
    pub(crate) transport: Transport,
    /// The key that conversations are charged to.
    pub(crate) caller: Option<Arc<Key>>,
    pub(crate) feeds: crate::run::Feeds,
    #[cfg(feature = "mcp")]
    pub(crate) links: crate::mcp::Links,
}

/// One request, with what a gateway would read from its headers and path.
#[derive(Clone, Debug)]
pub struct Call {
    /// The protocol that the answer is in. It is not read for a request that has no protocol itself.
    pub protocol: Protocol,
    /// What is asked.
    pub request: Request,
    /// The caller's headers. Only version and beta headers are read, for an upstream of the same protocol.
    pub headers: HeaderMap,
    /// Groups requests into a task.
    pub task: Option<String>,
    /// `None` is the configured policy.
    pub loss: Option<LossPolicy>,
    /// A stream's events are the elements of a JSON array rather than SSE.
    pub json_array: bool,
    /// The gateway's key that the caller showed, whose limits then apply.
    pub key: Option<Arc<Key>>,
}

impl Call {
    /// Reads a request body.
    pub fn decode(protocol: Protocol, body: Bytes) -> Result<Self, Failure> {
        let request = Request::decode(protocol, body).map_err(Failure::invalid_request)?;
        Ok(Self { protocol, ..Self::neutral(request) })
    }

    /// A call whose request has no protocol, and whose answer is not encoded.
    pub(crate) fn neutral(request: Request) -> Self {
        let (protocol, headers) = (Protocol::Chat, HeaderMap::new());
        Self { protocol, request, headers, task: None, loss: None, json_array: false, key: None }
    }

    /// What the caller's stored things are kept under. It is empty without a key.
    pub fn scope(&self) -> &str {
        self.key.as_deref().map_or("", Key::scope)
    }
}

/// What became of a call.
pub struct Answer {
    /// For a stream, as it stood when the first bytes were ready.
    pub summary: Summary,
    /// A stream that has begun reports a later failure in its own events.
    pub body: Result<Body, Failure>,
}

/// A reply in the caller's protocol.
pub enum Body {
    /// An unstreamed reply's body.
    Whole(Bytes),
    /// Dropping it cancels the upstream call.
    Stream(AnswerStream),
}

/// What the client did with a call.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The request's id in the ledger.
    pub request_id: String,
    /// `provider/model` of the last attempt.
    pub target: Option<String>,
    /// Every difference between what was asked and what was sent.
    pub notes: Vec<Note>,
    /// The targets that routing passed over, each with the reason.
    pub passed_over: Vec<PassedOver>,
    /// US dollars for the attempts that have ended. `None` before the first, and if any part is unknown.
    pub cost: Option<Decimal>,
    /// An upstream gave no final usage, so part of `cost` is for tokens that were guessed.
    pub is_estimate: bool,
}

impl Client {
    /// A client that keeps its state and its ledger in `store`.
    pub fn new(config: Config, store: Store) -> Self {
        store.retain(crate::conversations::RETENTION);
        store.retain(crate::run::RETENTION);
        store.retain(crate::tools::RETENTION);
        let memory = Memory::new(store.clone());
        Self {
            health: Health::default(),
            memory,
            caller: None,
            feeds: Default::default(),
            #[cfg(feature = "mcp")]
            links: Default::default(),
            ledger: Ledger::new(store.clone()),
            transport: Transport::new(config.timeouts.connect),
            config: Arc::new(Mutex::new(Arc::new(config))),
            keys: Arc::default(),
            store,
        }
    }

    /// The same client with connections of its own, for use on another runtime.
    pub fn with_own_pool(&self) -> Self {
        Self { transport: self.transport.with_own_pool(), ..self.clone() }
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    /// Puts `config` in force for this client and its clones. Calls in flight keep the one that they began with.
    /// Gives the names of the settings that differ and need a new client. It blocks the thread.
    pub fn reload(&self, mut config: Config) -> Result<Vec<&'static str>, KeyError> {
        let old = self.config();
        let fixed = [
            ("listen", replace(&mut config.listen, old.listen) != old.listen),
            ("store", replace(&mut config.store, old.store.clone()) != old.store),
            (
                "timeouts.connect",
                replace(&mut config.timeouts.connect, old.timeouts.connect) != old.timeouts.connect,
            ),
        ];
        self.keys.declare(&self.store, &config.keys)?;
        *lock(&self.config) = Arc::new(config);
        Ok(fixed.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect())
    }

    /// Where its state, keys and ledger are kept.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// What each of its attempts used and cost.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Sends a call. A streamed one returns when its first bytes are ready.
    pub async fn send(&self, call: Call) -> Answer {
        exchange::start(self.clone(), call).await
    }

    /// Gives a request that never became a call, such as one that cannot be read, its id and its ledger row.
    pub fn refuse(&self, key: Option<Arc<Key>>, failure: Failure) -> Answer {
        exchange::refuse(self.clone(), Call { key, ..Call::neutral(Request::default()) }, failure)
    }
}
