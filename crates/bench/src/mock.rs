//! The upstream. It parses no JSON, and writes its own HTTP so that each event is one write.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::payload::{Content, MARK, SERIAL_DIGITS, Writer};
use crate::protocol::{Protocol, Reply};
use crate::workload::{Delivery, Load};

/// What the mock expects, and how it answers.
#[derive(Clone, Copy)]
pub struct Script {
    pub load: Load,
    pub content: Content,
}

pub struct Mock {
    pub address: SocketAddr,
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    protocol: Protocol,
    script: watch::Sender<Option<Script>>,
    holding: watch::Sender<bool>,
}

impl Mock {
    pub fn start(protocol: Protocol) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        let state = Arc::new(State { protocol, script: Default::default(), holding: Default::default() });
        let (mut server, shared) = (JoinSet::new(), state.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, shared.clone()));
            }
        });
        Ok(Self { address, state, _server: server })
    }

    pub fn play(&self, script: Script) {
        self.state.script.send_replace(Some(script));
        self.state.holding.send_replace(true);
    }

    /// Lets the held streams finish.
    pub fn release(&self) {
        self.state.holding.send_replace(false);
    }
}

/// An error closes the connection, which the client then reports.
async fn serve(mut socket: TcpStream, state: Arc<State>) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut buffer = BytesMut::with_capacity(4096);
    loop {
        let (head, body) = loop {
            if let Some(lengths) = lengths(&buffer)? {
                break lengths;
            }
            ensure!(socket.read_buf(&mut buffer).await? > 0, "closed");
        };
        buffer.advance(head);
        buffer.reserve(body.saturating_sub(buffer.len()));
        while buffer.len() < body {
            ensure!(socket.read_buf(&mut buffer).await? > 0, "closed");
        }
        let script = (*state.script.borrow()).context("no script")?;
        match serial(&buffer.split_to(body), script.content) {
            Ok(serial) => {
                let deltas = Writer::new(serial).reply(script.load.deltas, script.load.words_per_delta);
                let reply = Reply { serial, deltas, input_tokens: body / 4 };
                answer(&mut socket, &state, &reply, script.load.delivery).await?;
            }
            Err(error) => {
                let error = serde_json::json!({"error": {"message": error.to_string()}});
                socket.write_all(whole("400 Bad Request", &error.to_string()).as_bytes()).await?;
            }
        }
    }
}

/// The lengths of a request's head and body, once the head is complete.
fn lengths(bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(bytes)? else { return Ok(None) };
    let length = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    Ok(Some((head, str::from_utf8(length.context("no length")?.value)?.parse()?)))
}

/// The request's serial number, provided that no part of the conversation is missing.
fn serial(body: &[u8], expected: Content) -> Result<u64> {
    let start = memmem::find(body, MARK.as_bytes()).context("the request has no mark")?;
    let mark = body.get(start..start + MARK.len() + SERIAL_DIGITS).context("the mark is cut")?;
    let marks = memmem::find_iter(body, mark).count();
    ensure!(marks >= expected.marks, "only {marks} of the request's {} strings arrived", expected.marks);
    ensure!(
        body.len() >= expected.bytes,
        "only {} of the request's {} bytes arrived",
        body.len(),
        expected.bytes
    );
    Ok(str::from_utf8(&mark[MARK.len()..])?.parse()?)
}

async fn answer(socket: &mut TcpStream, state: &State, reply: &Reply, delivery: Delivery) -> Result<()> {
    let protocol = state.protocol;
    if delivery == Delivery::Whole {
        let body = serde_json::to_string(&protocol.reply(reply))?;
        return Ok(socket.write_all(whole("200 OK", &body).as_bytes()).await?);
    }
    // Prepared first, so that nothing but the writes sets a burst's pace.
    let chunk = |event: String| format!("{:x}\r\n{event}\r\n", event.len());
    let mut events = vec![
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n".into(),
    ];
    events.extend(protocol.opening(reply).into_iter().map(chunk));
    let deltas = events.len()..events.len() + reply.deltas.len();
    events.extend((0..deltas.len()).map(|index| chunk(protocol.delta(reply, index))));
    events.extend(protocol.closing(reply).into_iter().chain([String::new()]).map(chunk));

    let mut due = Instant::now();
    if let Delivery::Paced(pause) = delivery {
        // Streams tick out of step, as independent ones do.
        due += pause.mul_f64(fastrand::Rng::with_seed(reply.serial).f64());
    }
    for (index, event) in events.iter().enumerate() {
        match delivery {
            Delivery::Paced(pause) if deltas.contains(&index) => {
                due += pause;
                sleep_until(due).await;
            }
            Delivery::Held if index == deltas.start + 1 => {
                state.holding.subscribe().wait_for(|holding| !holding).await?;
            }
            _ => {}
        }
        socket.write_all(event.as_bytes()).await?;
    }
    Ok(())
}

fn whole(status: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}
