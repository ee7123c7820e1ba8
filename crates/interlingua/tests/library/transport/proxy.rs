//! Proxies, and the settings that come from the environment.

use std::process::Command;
use std::time::Duration;

use interlingua::transport::{Failure, Options, Transport};
use tokio::join;

use super::servers::{AUTHORITY, OK, Peer, Server, options, secure};
use super::{assert_failed, fetch, run};

const ESTABLISHED: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

fn through(scheme: &str, proxy: &Server) -> Transport {
    Transport::with_options(Options {
        proxy: Some(format!("{scheme}://me:secret@{}", proxy.address)),
        ..options()
    })
}

#[test]
fn a_plain_request_goes_to_the_proxy_whole() {
    run(async {
        let (proxy, upstream) = (Server::start().await, Server::start().await);
        let (transport, url) = (through("http", &proxy), upstream.url("http"));
        let (reply, (head, _)) =
            join!(fetch(&transport, &url), async { proxy.http1().await.answer(OK).await });
        assert_eq!(reply.unwrap(), "ok");
        assert!(head.starts_with(&format!("POST {url} HTTP/1.1\r\n")), "{head}");
        assert!(head.contains("proxy-authorization: Basic bWU6c2VjcmV0\r\n"), "{head}");
        assert!(!upstream.has_caller().await);
    });
}

#[test]
fn p48_a_tunnel_keeps_each_side_from_the_other_sides_key() {
    run(async {
        let proxy = Server::start().await;
        let transport = through("https", &proxy);
        let (reply, ()) = join!(fetch(&transport, "https://upstream.test/v1?key=secret"), async {
            let mut outer = Peer::new(secure(proxy.socket().await, "http/1.1").await.unwrap());
            let (head, _) = outer.answer(ESTABLISHED).await;
            assert!(head.starts_with("CONNECT upstream.test:443 HTTP/1.1\r\n"), "{head}");
            assert!(head.contains("Basic bWU6c2VjcmV0") && !head.contains("secret"), "{head}");

            let (head, _) = Peer::new(secure(outer.0, "http/1.1").await.unwrap()).answer(OK).await;
            assert!(head.starts_with("POST /v1?key=secret ") && !head.contains("Basic"), "{head}");
        });
        assert_eq!(reply.unwrap(), "ok");
    });
}

#[test]
fn a_proxy_that_refuses_or_cannot_be_used_is_never_bypassed() {
    run(async {
        let (proxy, upstream) = (Server::start().await, Server::start().await);
        let (transport, url) = (through("http", &proxy), upstream.url("https"));
        let refusal = async { proxy.http1().await.answer("HTTP/1.1 407 Who\r\n\r\n").await };
        let error = join!(fetch(&transport, &url), refusal).0.unwrap_err();
        assert_failed(&error, Failure::Connect, false);
        assert!(error.to_string().contains(&proxy.address), "{error}");

        for scheme in ["socks5", "gopher"] {
            assert_failed(&fetch(&through(scheme, &proxy), &url).await.unwrap_err(), Failure::Invalid, false);
        }
        assert!(!upstream.has_caller().await);
    });
}

/// A process cannot safely change its own environment, so the test runs again in a child as the client.
#[test]
fn the_environment_gives_proxy_and_roots_but_loopback_goes_direct() {
    if let Ok(local) = std::env::var("LOCAL_UPSTREAM") {
        return run(async {
            let transport = Transport::new(Duration::from_secs(10));
            assert_eq!(fetch(&transport, "https://upstream.test/").await.unwrap(), "ok");
            assert_eq!(fetch(&transport, &local).await.unwrap(), "ok");
        });
    }
    run(async {
        let (proxy, local) = (Server::start().await, Server::start().await);
        let roots = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&roots, AUTHORITY.pem()).unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("the_environment_gives_proxy_and_roots").env_clear();
        child.env("ALL_PROXY", &proxy.address).env("SSL_CERT_FILE", roots.path());
        child.env("LOCAL_UPSTREAM", local.url("http"));
        let child = tokio::task::spawn_blocking(move || child.output().unwrap());

        let mut outer = proxy.http1().await;
        outer.answer(ESTABLISHED).await;
        Peer::new(secure(outer.0, "http/1.1").await.unwrap()).answer(OK).await;
        local.http1().await.answer(OK).await;
        let output = child.await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    });
}
