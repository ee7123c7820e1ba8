//! TLS and HTTP/2.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{Request, Response};
use interlingua::transport::{Failure, Options, Transport};
use tokio::join;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::servers::{OK, Peer, Server, client, options, secure};
use super::{assert_failed, fetch, post, run};

/// An HTTP/2 server that hands each request to the test.
struct Http2 {
    url: String,
    calls: mpsc::UnboundedReceiver<Call>,
    opened: Arc<AtomicUsize>,
}

struct Call {
    request: Request<RecvStream>,
    respond: SendResponse<Bytes>,
    connection: AbortHandle,
}

impl Http2 {
    async fn start(streams: u32) -> Self {
        let server = Server::start().await;
        let (sender, calls) = mpsc::unbounded_channel();
        let this = Self { url: server.url("https"), calls, opened: Arc::default() };
        let opened = this.opened.clone();
        tokio::spawn(async move {
            loop {
                let (mut connection, sender) = (server.http2(streams).await, sender.clone());
                opened.fetch_add(1, Ordering::Relaxed);
                let (own_handle, handle) = tokio::sync::oneshot::channel::<AbortHandle>();
                let task = tokio::spawn(async move {
                    let handle = handle.await.unwrap();
                    while let Some(Ok((request, respond))) = connection.accept().await {
                        _ = sender.send(Call { request, respond, connection: handle.clone() });
                    }
                });
                own_handle.send(task.abort_handle()).unwrap();
            }
        });
        this
    }

    async fn next(&mut self) -> Call {
        self.calls.recv().await.unwrap()
    }

    fn opened(&self) -> usize {
        self.opened.load(Ordering::Relaxed)
    }
}

impl Call {
    fn open(&mut self) -> SendStream<Bytes> {
        self.respond.send_response(Response::new(()), false).unwrap()
    }

    async fn echo(mut self) -> AbortHandle {
        let mut reply = self.open();
        let body = self.request.body_mut();
        while let Some(chunk) = body.data().await.transpose().unwrap() {
            body.flow_control().release_capacity(chunk.len()).unwrap();
            reply.send_data(chunk, false).unwrap();
        }
        reply.send_data(Bytes::new(), true).unwrap();
        self.connection
    }
}

#[test]
fn tls_without_http2_reuses_its_connection() {
    run(async {
        let (transport, server) = (client(), Server::start().await);
        let url = server.url("https");
        let calls =
            async { [fetch(&transport, &url).await.unwrap(), fetch(&transport, &url).await.unwrap()] };
        let (replies, _) = join!(calls, async {
            let mut peer = Peer::new(secure(server.socket().await, "http/1.1").await.unwrap());
            assert_eq!(peer.answer(OK).await.1, b"ping");
            peer.answer(OK).await;
        });
        assert_eq!(replies, ["ok", "ok"]);
    });
}

#[test]
fn a_certificate_of_another_authority_or_name_is_refused() {
    run(async {
        let server = Server::start().await;
        let distrustful = Options { roots: Some(Arc::new(rustls::RootCertStore::empty())), ..options() };
        let url = server.url("https");
        for (options, url) in [(distrustful, url.clone()), (options(), url.replace("127.0.0.1", "localhost"))]
        {
            let transport = Transport::with_options(options);
            let (result, _) =
                join!(fetch(&transport, &url), async { secure(server.socket().await, "h2").await });
            assert_failed(&result.unwrap_err(), Failure::Tls, false);
        }
    });
}

#[test]
fn http2_carries_bodies_larger_than_its_windows() {
    run(async {
        let mut server = Http2::start(10).await;
        let chunks: Vec<Bytes> = (0..3).map(|byte| vec![byte; 700_000].into()).collect();
        let request = Request::post(&server.url).body(chunks.clone()).unwrap();
        let call = async { client().send(request).await?.into_body().collect(usize::MAX).await };
        let (reply, _) = join!(call, async {
            let call = server.next().await;
            assert_eq!(call.request.headers()["content-length"], "2100000");
            call.echo().await
        });
        assert!(reply.unwrap() == chunks.concat());
        assert!(chunks.iter().all(Bytes::is_unique));
    });
}

#[test]
fn http2_opens_only_as_many_connections_as_the_stream_limit_demands() {
    run(async {
        for (limit, streams, connections) in [(4, 10, 3), (100, 2000, 20)] {
            let (transport, mut server) = (client(), Http2::start(limit).await);
            let url = server.url.clone();
            for _ in 0..2 {
                let calls = (0..streams).map(|_| {
                    let (transport, url) = (transport.clone(), url.clone());
                    tokio::spawn(async move { fetch(&transport, &url).await })
                });
                let replies = join_all(calls);
                let mut held = Vec::new();
                while held.len() < streams {
                    held.push(server.next().await);
                }
                for call in held {
                    call.echo().await;
                }
                assert!(replies.await.into_iter().all(|reply| reply.unwrap().unwrap() == "ping"));
                assert_eq!(server.opened(), connections);
            }
        }
    });
}

#[test]
fn p46_leaving_resets_the_http2_stream_and_frees_its_place() {
    run(async {
        let (transport, mut server) = (client(), Http2::start(1).await);
        let url = server.url.clone();
        let (response, mut reply) = join!(post(&transport, &url), async { server.next().await.open() });
        drop(response);
        assert_eq!(poll_fn(|cx| reply.poll_reset(cx)).await.unwrap(), Reason::CANCEL);

        let mut call = tokio::select! {
            _ = post(&transport, &url) => panic!("nothing was answered"),
            call = server.next() => call,
        };
        assert_eq!(poll_fn(|cx| call.respond.poll_reset(cx)).await.unwrap(), Reason::CANCEL);
        assert_eq!(server.opened(), 1);
    });
}

#[test]
fn http2_sends_again_only_what_the_server_refused() {
    run(async {
        let (transport, mut server) = (client(), Http2::start(10).await);
        let url = server.url.clone();
        let (reply, _) = join!(fetch(&transport, &url), async {
            server.next().await.respond.send_reset(Reason::REFUSED_STREAM);
            server.next().await.echo().await
        });
        assert_eq!(reply.unwrap(), "ping");

        let (reply, _) = join!(fetch(&transport, &url), async {
            server.next().await.respond.send_reset(Reason::INTERNAL_ERROR);
        });
        assert_failed(&reply.unwrap_err(), Failure::Reset, true);

        let reply = tokio::select! {
            reply = fetch(&transport, &url) => reply,
            () = async { loop { server.next().await.respond.send_reset(Reason::REFUSED_STREAM) } } => unreachable!(),
        };
        assert_failed(&reply.unwrap_err(), Failure::Reset, false);
    });
}

#[test]
fn an_http2_stream_cut_by_the_server_is_an_error() {
    run(async {
        let (transport, mut server) = (client(), Http2::start(10).await);
        let url = server.url.clone();
        for reason in [Reason::NO_ERROR, Reason::CANCEL, Reason::INTERNAL_ERROR] {
            let (response, mut reply) = join!(post(&transport, &url), async { server.next().await.open() });
            reply.send_reset(reason);
            assert_failed(&response.unwrap().into_body().collect(9).await.unwrap_err(), Failure::Reset, true);
        }
    });
}

#[test]
fn an_http2_connection_closed_while_idle_is_replaced() {
    run(async {
        let (transport, mut server) = (client(), Http2::start(10).await);
        let url = server.url.clone();
        for opened in 1..=3 {
            let (reply, connection) =
                join!(fetch(&transport, &url), async { server.next().await.echo().await });
            assert_eq!((reply.unwrap(), server.opened()), ("ping".into(), opened));
            connection.abort();
            while !connection.is_finished() {
                tokio::task::yield_now().await;
            }
            std::thread::sleep(Duration::from_millis(30));
        }
    });
}

#[test]
fn p46_an_idle_http2_connection_is_closed() {
    run(async {
        let transport =
            Transport::with_options(Options { idle_timeout: Duration::from_millis(40), ..options() });
        let mut server = Http2::start(10).await;
        let url = server.url.clone();
        let (reply, connection) = join!(fetch(&transport, &url), async { server.next().await.echo().await });
        assert_eq!(reply.unwrap(), "ping");
        while !connection.is_finished() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
}
