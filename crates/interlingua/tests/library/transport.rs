//! The upstream HTTP client over HTTP/1.1, against peers on loopback.

mod proxy;
mod secure;
mod servers;

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use interlingua::transport::{Failure, Incoming, Options, Transport, TransportError};
use tokio::join;
use tokio::net::{TcpSocket, TcpStream};

use self::servers::{CHUNKED, OK, Peer, Server, client, options};

/// Runs a test on one thread, and fails it if it hangs.
fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(30), test).await }).expect("it hung");
}

async fn post(transport: &Transport, url: &str) -> Result<Response<Incoming>, TransportError> {
    let body = vec![Bytes::from("pi"), Bytes::new(), Bytes::from("ng")];
    transport.send(Request::post(url).header("x-api-key", "secret").body(body).unwrap()).await
}

async fn fetch(transport: &Transport, url: &str) -> Result<Bytes, TransportError> {
    post(transport, url).await?.into_body().collect(usize::MAX).await
}

/// One call on a new connection, answered with `reply`.
async fn open(transport: &Transport, server: &Server, reply: &str) -> (Response<Incoming>, Peer<TcpStream>) {
    let url = server.url("http");
    let (response, peer) = join!(post(transport, &url), async {
        let mut peer = server.http1().await;
        peer.answer(reply).await;
        peer
    });
    (response.unwrap(), peer)
}

/// One complete call on a new connection, which is then idle.
async fn warm(transport: &Transport, server: &Server) -> Peer<TcpStream> {
    let (response, peer) = open(transport, server, OK).await;
    assert_eq!(response.into_body().collect(2).await.unwrap(), "ok");
    peer
}

async fn assert_reused(transport: &Transport, server: &Server, peer: &mut Peer<TcpStream>) {
    let url = server.url("http");
    assert_eq!(join!(fetch(transport, &url), peer.answer(OK)).0.unwrap(), "ok");
}

#[track_caller]
fn assert_failed(error: &TransportError, failure: Failure, maybe_received: bool) {
    assert_eq!((error.failure(), error.maybe_received()), (failure, maybe_received), "{error}");
    assert!(error.to_string().contains(error.host()));
    assert!(!format!("{error} {error:?}").contains("secret"), "{error:?}");
}

#[test]
fn writes_every_chunk_under_one_length_and_then_releases_it() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let mut random = fastrand::Rng::with_seed(1);
        let chunks: Vec<Bytes> =
            (0..300).map(|byte| vec![byte as u8; random.usize(1..60_000)].into()).collect();
        let request = Request::post(server.url("http")).body(chunks.clone()).unwrap();
        let sending = tokio::spawn(async move { transport.send(request).await });

        let mut peer = server.http1().await;
        let (head, body) = peer.answer("").await;
        assert!(head.starts_with("POST /v1/messages?key=secret HTTP/1.1\r\n"), "{head}");
        assert!(head.contains(&format!("host: {}\r\n", server.address)), "{head}");
        assert!(body == chunks.concat());
        assert!(chunks.iter().all(Bytes::is_unique));
        peer.write(OK).await;
        assert_eq!(sending.await.unwrap().unwrap().status(), 200);
    });
}

#[test]
fn p46_clones_share_a_connection_and_own_pools_do_not() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let mut peer = warm(&transport, &server).await;
        for _ in 0..300 {
            assert_reused(&transport.clone(), &server, &mut peer).await;
        }
        warm(&transport.with_own_pool(), &server).await;
    });
}

#[test]
fn a_connection_closed_while_idle_is_replaced() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        drop(warm(&transport, &server).await);
        // Blocks the runtime, as a program does between two calls of `block_on`.
        std::thread::sleep(Duration::from_millis(30));
        let mut peer = warm(&transport, &server).await;

        peer.write("HTTP/1.1 408 Request Timeout\r\n\r\n").await;
        tokio::time::sleep(Duration::from_millis(30)).await;
        warm(&transport, &server).await;
    });
}

#[test]
fn a_request_that_was_read_is_not_sent_again() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let (mut peer, url) = (warm(&transport, &server).await, server.url("http"));
        let (result, _) = join!(fetch(&transport, &url), async move { peer.answer("").await });
        assert_failed(&result.unwrap_err(), Failure::Reset, true);
        assert!(!server.has_caller().await);
    });
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn one_read_is_one_chunk_and_waiting_wakes_no_one() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let (response, mut peer) = open(&transport, &server, CHUNKED).await;
        let mut body = response.into_body();
        peer.write(&"1\r\nx\r\n".repeat(500)).await;
        assert_eq!(poll_fn(|cx| body.poll_chunk(cx)).await.unwrap().unwrap(), "x".repeat(500));

        let wakes = Arc::new(WakeCount::default());
        let waker = Waker::from(wakes.clone());
        assert!(body.poll_chunk(&mut Context::from_waker(&waker)).is_pending());
        assert_eq!(wakes.0.load(Ordering::Relaxed), 0);
    });
}

#[test]
fn a_reply_may_be_split_at_any_byte_and_framed_in_any_way() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let interim = "HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n";
        let chunked = format!("{interim}{CHUNKED}1;note=x\r\no\r\n1\r\nk\r\n0\r\ntrailer: t\r\n\r\n");
        for reply in [&chunked, OK, "HTTP/1.0 200 OK\r\n\r\nok"] {
            let (transport, url) = (transport.with_own_pool(), server.url("http"));
            let answering = async {
                let mut peer = server.http1().await;
                peer.answer("").await;
                for end in 0..reply.len() {
                    peer.write(&reply[end..=end]).await;
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            };
            assert_eq!(join!(fetch(&transport, &url), answering).0.unwrap(), "ok");
        }
    });
}

#[test]
fn a_cut_body_is_an_error_after_what_arrived() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        for reply in [format!("{CHUNKED}2\r\nok\r\n"), OK.replace("length: 2", "length: 3")] {
            let mut body = open(&transport, &server, &reply).await.0.into_body();
            assert_eq!(body.chunk().await.unwrap().unwrap(), "ok");
            assert_failed(&body.chunk().await.unwrap().unwrap_err(), Failure::Reset, true);
            assert!(body.chunk().await.is_none());
        }
    });
}

#[test]
fn collect_joins_chunks_up_to_its_limit() {
    run(async {
        let server = Server::start().await;
        let reply = format!("{CHUNKED}2\r\nab\r\n1\r\nc\r\n2\r\nde\r\n0\r\nx-trailer: 1\r\n\r\n");
        let (response, _peer) = open(&client(), &server, &reply).await;
        assert_eq!(response.into_body().collect(5).await.unwrap(), "abcde");
        let (response, _peer) = open(&client(), &server, &reply).await;
        assert_failed(&response.into_body().collect(4).await.unwrap_err(), Failure::TooLarge, true);
    });
}

#[test]
fn p46_leaving_closes_the_connection() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let (response, mut peer) = open(&transport, &server, CHUNKED).await;
        drop(response);
        peer.closed().await;

        let (mut peer, url) = (warm(&transport, &server).await, server.url("http"));
        tokio::select! {
            _ = post(&transport, &url) => panic!("nothing was answered"),
            _ = peer.answer("") => {}
        }
        peer.closed().await;
    });
}

#[test]
fn finish_keeps_the_connection_if_the_body_ends_soon() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let (response, mut peer) = open(&transport, &server, &format!("{CHUNKED}1\r\nx\r\n0\r\n\r\n")).await;
        response.into_body().finish();

        let url = server.url("http");
        join!(post(&transport, &url), peer.answer(CHUNKED)).0.unwrap().into_body().finish();
        peer.write("0\r\n\r\n").await;
        tokio::time::sleep(Duration::from_millis(30)).await;

        join!(post(&transport, &url), peer.answer(CHUNKED)).0.unwrap().into_body().finish();
        peer.closed().await;
    });
}

#[test]
fn p46_the_pool_is_bounded_in_count_and_age() {
    run(async {
        let server = Server::start().await;
        let transport = Transport::with_options(Options { max_idle: 1, ..options() });
        let (first, mut older) = open(&transport, &server, OK).await;
        let (second, mut newer) = open(&transport, &server, OK).await;
        first.into_body().finish();
        second.into_body().finish();
        older.closed().await;
        assert_reused(&transport, &server, &mut newer).await;

        let transport =
            Transport::with_options(Options { idle_timeout: Duration::from_millis(40), ..options() });
        warm(&transport, &server).await.closed().await;
    });
}

#[test]
fn p47_a_redirect_is_returned_and_not_followed() {
    run(async {
        let (server, other) = (Server::start().await, Server::start().await);
        let reply =
            format!("HTTP/1.1 307 Moved\r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", other.url("http"));
        assert_eq!(open(&client(), &server, &reply).await.0.status(), 307);
        assert!(!other.has_caller().await);
    });
}

#[test]
fn p48_errors_name_the_host_and_the_step_but_no_secret() {
    run(async {
        let deaf = TcpSocket::new_v4().unwrap();
        deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = deaf.local_addr().unwrap().to_string();
        let error = fetch(&client(), &format!("http://{address}/?key=secret")).await.unwrap_err();
        assert_failed(&error, Failure::Connect, false);
        assert_eq!(error.host(), address);

        for url in [
            "/v1?key=secret".into(),
            format!("ftp://{address}/secret"),
            format!("http://me:secret@{address}/"),
        ] {
            assert_failed(&fetch(&client(), &url).await.unwrap_err(), Failure::Invalid, false);
        }

        let silent = Server::start().await;
        let hasty =
            Transport::with_options(Options { connect_timeout: Duration::from_millis(30), ..options() });
        assert_failed(&fetch(&hasty, &silent.url("https")).await.unwrap_err(), Failure::Timeout, false);
    });
}
