//! Accepts connections and shares them out.
//!
//! Each core has a runtime and an upstream pool of its own. A request then never changes thread, and wake-ups
//! between threads are what small requests and streams would otherwise spend most of their time on.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use interlingua::Client;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{mpsc, watch};

use crate::socket::Socket;
use crate::{guard, service};

/// How long a connection may take to send a request's head, which is also how long it may stay idle. This is
/// well above the idle limits of the official SDKs, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A gateway that has its port and has yet to serve.
pub struct Gateway {
    listener: TcpListener,
    client: Client,
}

impl Gateway {
    /// Listens where the client's configuration says, and puts its keys in force. Call this within a tokio runtime.
    pub fn bind(client: Client) -> io::Result<Self> {
        let address = client.config().listen;
        let needs_key = client.needs_key().map_err(io::Error::other)?;
        guard::check_listen(address, needs_key).map_err(io::Error::other)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        client.start_keys().map_err(io::Error::other)?;
        Ok(Self { listener, client })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `shutdown` resolves, and then drains: it takes no more requests, and gives those in flight
    /// `timeouts.drain` to end, or until `abort` resolves. On return every attempt is in the ledger.
    pub async fn serve(
        self,
        shutdown: impl Future<Output = ()>,
        abort: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let Self { listener, client } = self;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers =
            (0..cores).map(|_| Worker::start(client.with_own_pool())).collect::<io::Result<Vec<_>>>()?;
        tokio::select! {
            () = accept(listener, &workers) => {}
            () = shutdown => {}
        }
        let limit = client.config().timeouts.drain;
        tracing::info!("stopping; requests in flight have {limit:?} to end");
        workers.iter().for_each(|worker| _ = worker.phase.send(Phase::Draining));
        let drained = || join_all(workers.iter().map(|worker| worker.connections.closed()));
        let is_drained = tokio::select! {
            drained = tokio::time::timeout(limit, drained()) => drained.is_ok(),
            () = abort => false,
        };
        if !is_drained {
            tracing::warn!("cutting off the requests that are still in flight");
            workers.iter().for_each(|worker| _ = worker.phase.send(Phase::Stopped));
            drained().await;
        }
        client.ledger().flush().await.map_err(io::Error::other)?;
        client.store().flush().await.map_err(io::Error::other)
    }
}

async fn accept(listener: TcpListener, workers: &[Worker]) {
    for worker in workers.iter().cycle() {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => _ = worker.connections.send(stream),
            Err(error) => {
                // Out of file descriptors, most likely, which only a closing connection cures.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    Draining,
    Stopped,
}

/// A thread that serves the connections that it is sent. Dropping it cuts them off.
struct Worker {
    /// Closed once the thread has dropped its last exchange, which is what records one that was cut off.
    connections: mpsc::UnboundedSender<std::net::TcpStream>,
    phase: watch::Sender<Phase>,
}

impl Worker {
    fn start(client: Client) -> io::Result<Self> {
        let (connections, mut accepted) = mpsc::unbounded_channel();
        let (phase, followed) = watch::channel(Phase::Serving);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("gateway".into()).spawn(move || {
            runtime.block_on(work(Arc::new(client), &mut accepted, followed));
            runtime.shutdown_background();
        })?;
        Ok(Self { connections, phase })
    }
}

async fn work(
    client: Arc<Client>,
    accepted: &mut mpsc::UnboundedReceiver<std::net::TcpStream>,
    mut phase: watch::Receiver<Phase>,
) {
    // Each connection holds a receiver, so the sender knows when none is left.
    let draining = watch::Sender::new(());
    loop {
        let stream = tokio::select! {
            biased;
            Some(stream) = accepted.recv() => stream,
            _ = phase.changed() => break,
        };
        if let Ok(stream) = TcpStream::from_std(stream) {
            tokio::spawn(connection(stream, client.clone(), draining.subscribe()));
        }
    }
    draining.send_replace(());
    let drained = async {
        draining.closed().await;
        client.runs_ended().await;
    };
    tokio::select! {
        () = drained => {}
        _ = phase.wait_for(|phase| *phase == Phase::Stopped) => {}
    }
}

async fn connection(stream: TcpStream, client: Arc<Client>, mut draining: watch::Receiver<()>) {
    let socket = Socket::new(stream, client.config().timeouts.idle);
    let service = service_fn(|request| {
        let client = client.clone();
        // Boxed, or every idle connection would hold room for a whole exchange.
        Box::pin(async move { Ok::<_, std::convert::Infallible>(service::respond(&client, request).await) })
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection = pin!(server.serve_connection(TokioIo::new(socket), service));
    // A connection's end is the client's business: it left, or it did not speak HTTP.
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
