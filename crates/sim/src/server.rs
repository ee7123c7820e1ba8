//! The listener.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::delivery::{Ticket, Wire};
use crate::state::State;
use crate::{control, exchange};

const MAX_BODY_BYTES: usize = 100 << 20;

pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // Load tests open thousands of connections at once.
    socket.listen(4096)
}

pub(crate) async fn run(listener: TcpListener, state: Arc<State>, mut stopped: oneshot::Receiver<()>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => return,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(connection(stream, state.clone()))),
                // Usually out of file descriptors, which closing connections will free.
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            },
        }
    }
}

async fn connection(stream: TcpStream, state: Arc<State>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| respond(state.clone(), request));
    // A connection's failure is a scripted reset or a client that left; its record says which.
    let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(state: Arc<State>, request: Request<Incoming>) -> Result<Response<Wire>, Infallible> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.ok().map(|body| body.to_bytes());
    if state.options.control && head.uri.path().starts_with("/sim/") {
        return Ok(control::handle(&state, &head, &body.unwrap_or_default()).send(None).await);
    }
    let (record, delivery) = exchange::handle(&state, &head, body.as_deref());
    Ok(delivery.send(Some(Ticket::open(state, record))).await)
}
