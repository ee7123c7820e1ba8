//! Accepts connections and shares them out.
//!
//! Each core has a runtime and an upstream pool of its own. A request then never changes thread, and wake-ups
//! between threads are what small requests and streams would otherwise spend most of their time on.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use interlingua::Client;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;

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
    /// Listens where the client's configuration says. Call this within a tokio runtime.
    pub fn bind(client: Client) -> io::Result<Self> {
        let address = client.config().listen;
        guard::check_listen(address).map_err(io::Error::other)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self { listener: socket.listen(4096)?, client })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `shutdown` resolves.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers =
            (0..cores).map(|_| worker(self.client.with_own_pool())).collect::<io::Result<Vec<_>>>()?;
        let accepting = async {
            for worker in workers.iter().cycle() {
                match self.listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                    Ok(stream) => _ = worker.send(stream),
                    Err(error) => {
                        // Out of file descriptors, most likely, which only a closing connection cures.
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = shutdown => {}
        }
        Ok(())
    }
}

/// Starts a thread that serves the connections that it is sent.
fn worker(client: Client) -> io::Result<mpsc::UnboundedSender<std::net::TcpStream>> {
    let (sender, mut connections) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = Arc::new(client);
    std::thread::Builder::new().name("gateway".into()).spawn(move || {
        runtime.block_on(async {
            while let Some(stream) = connections.recv().await {
                if let Ok(stream) = TcpStream::from_std(stream) {
                    tokio::spawn(connection(stream, client.clone()));
                }
            }
        });
    })?;
    Ok(sender)
}

async fn connection(stream: TcpStream, client: Arc<Client>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let client = client.clone();
        // Boxed, or every idle connection would hold room for a whole exchange.
        Box::pin(async move { Ok::<_, std::convert::Infallible>(service::respond(&client, request).await) })
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    // A connection's end is the client's business: it left, or it did not speak HTTP.
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}
