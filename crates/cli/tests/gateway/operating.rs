//! Reloading, stopping, and clients that do not read.
#![cfg(unix)]

use std::io::Write;
use std::net::TcpStream;

use interlingua_core::Protocol::Chat;
use interlingua_sim::Script;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::harness::{Gateway, Response, account, addressed, eventually, model, prompt};
use crate::keys::{self, A};

impl Gateway {
    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().try_into().unwrap()), signal).unwrap();
    }

    fn logs(&self, words: &str) {
        eventually(words, || self.log().contains(words).then_some(()));
    }

    /// A stream that has begun, and pauses for `ms`.
    fn pausing(&self, model: &str, ms: u64) -> ureq::http::Response<ureq::Body> {
        self.sim.push(Script::from_json(json!({"fault": {"kind": "stall", "ms": ms}})).unwrap());
        let (path, body) = addressed(Chat, model, true, prompt(Chat, "the end"));
        self.open("POST", &path, &[], body.as_bytes())
    }

    fn connect(&self) -> std::io::Result<TcpStream> {
        TcpStream::connect(self.url.trim_start_matches("http://"))
    }

    fn exits_well(&mut self) {
        assert!(eventually("the gateway exits", || self.process.try_wait().unwrap()).success());
    }

    fn attempts_and_answers(&self) -> [u64; 2] {
        let usage = self.run("usage").unwrap();
        ["attempts", "answered"].map(|column| usage[0][column].as_u64().unwrap())
    }
}

#[test]
fn a_reload_keeps_an_open_stream_and_a_bad_file_changes_nothing() {
    let gateway = Gateway::start("routes.smart.targets = ['chat/gpt-4.1']");
    let target =
        || gateway.ask(Chat, "smart", false, prompt(Chat, "Hi")).header("x-interlingua-target").to_owned();
    let open = gateway.pausing("smart", 1500);
    gateway.reconfigure("store = 'sqlite:other.db'\nroutes.smart.targets = ['chat/gpt-4o']");
    assert_eq!(target(), "chat/gpt-4o");
    assert!(Response::read(open).answer(Chat).ends_with("the end"));
    gateway.logs("`store` cannot change");

    gateway.configure("routes.smart.targets = ['nowhere/model']");
    gateway.logs("stays in force: interlingua.toml, line 2");
    assert_eq!(target(), "chat/gpt-4o");
}

#[test]
fn a_gateway_whose_store_is_locked_is_alive_but_not_ready() {
    let gateway = Gateway::start("store = 'sqlite:store.db'");
    let store = rusqlite::Connection::open(gateway.home.path().join("store.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!([gateway.get("/health").status, gateway.get("/ready").status], [200, 503]);
    drop(store);
    assert_eq!(gateway.get("/ready").status, 200);
}

#[test]
fn sighup_reloads_a_file_that_has_not_changed() {
    let gateway = Gateway::start("");
    gateway.signal(Signal::SIGHUP);
    gateway.logs("reloaded");
    assert_eq!(gateway.get("/ready").status, 200);
}

#[test]
fn p48_a_rotated_upstream_key_is_not_used_after_a_reload() {
    let provider = |variable| {
        format!("[providers.own]\nprotocol = 'chat'\nbase_url = '$SIM'\napi_key_env = '{variable}'")
    };
    let gateway = keys::start(&provider("CHAT_KEY"));
    let account_used = || {
        gateway.ask(Chat, "own/gpt-4.1", false, prompt(Chat, "Hi")).reply(Chat);
        gateway.sent().account
    };
    assert_eq!(account_used(), account(Chat));
    gateway.reconfigure(&provider("A"));
    assert_eq!(account_used(), A);
}

#[test]
fn a_signal_stops_accepting_and_lets_a_stream_finish() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut gateway = Gateway::start("timeouts.drain = 600");
        let (_idle, open) = (gateway.connect().unwrap(), gateway.pausing(&model(Chat), 700));
        gateway.signal(signal);
        gateway.logs("stopping");
        assert!(gateway.connect().is_err());
        assert!(Response::read(open).answer(Chat).ends_with("the end"));
        gateway.exits_well();
        assert_eq!(gateway.attempts_and_answers(), [1, 1]);
    }
}

#[test]
fn a_stream_is_cut_and_recorded_at_the_limit_or_a_second_signal() {
    for (limit, signals_again) in [("0.1", false), ("600", true)] {
        let mut gateway = Gateway::start(&format!("timeouts.drain = {limit}"));
        let open = gateway.pausing(&model(Chat), 600_000);
        gateway.signal(Signal::SIGTERM);
        gateway.logs("stopping");
        if signals_again {
            gateway.signal(Signal::SIGTERM);
        }
        gateway.exits_well();
        assert!(Response::read(open).aborted);
        assert_eq!(gateway.attempts_and_answers(), [1, 0]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn p46_abandoned_streams_free_their_sockets() {
    let gateway = Gateway::start("");
    let sockets = || {
        let files = std::fs::read_dir(format!("/proc/{}/fd", gateway.process.id())).unwrap();
        let links = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok());
        links.filter(|link| link.to_string_lossy().starts_with("socket:")).count()
    };
    for round in 1..=5 {
        let open: Vec<_> = (0..50).map(|_| gateway.pausing(&model(Chat), 600_000)).collect();
        assert!(sockets() >= 100);
        drop(open);
        eventually("the upstream sees each hang-up", || {
            (gateway.sim.totals(None).hung_up == round * 50).then_some(())
        });
        // The listener, and the runtimes' own for signals.
        let own = 8 + std::thread::available_parallelism().unwrap().get();
        eventually("the sockets are closed", || (sockets() <= own).then_some(()));
    }
}

#[test]
fn p46_a_client_that_does_not_read_holds_the_upstream_back_and_is_dropped() {
    use std::io::Read;
    const MOST: usize = 128 << 20;
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = upstream.local_addr().unwrap();
    let gateway = Gateway::start(&format!(
        "timeouts.idle = 1\nproviders.own = {{ protocol = 'chat', base_url = 'http://{address}' }}"
    ));
    let (path, body) = addressed(Chat, "own/endless", true, prompt(Chat, "Hi"));
    let mut client = gateway.connect().unwrap();
    write!(client, "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();

    let (mut socket, _) = upstream.accept().unwrap();
    socket.set_write_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    assert!(socket.read(&mut [0; 4096]).unwrap() > 0);
    socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").unwrap();
    let event =
        format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": "a".repeat(60_000)}}]}));
    let error = (0..MOST / event.len()).find_map(|_| socket.write_all(event.as_bytes()).err());
    let error = error.expect("the gateway read on, though its client did not");
    assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the gateway kept the upstream waiting");
}
