//! A client on one keep-alive connection, which checks every reply.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use memchr::memmem;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::payload::{self, Content, Conversation, MARK, SERIAL_DIGITS, Writer};
use crate::protocol::{Protocol, Reading};
use crate::proxy::KEY;
use crate::workload::{Delivery, History, Load};

static SERIAL: AtomicU64 = AtomicU64::new(1);
/// Stands in the one string that changes, where a history is sent again as it was.
const BLANK: u64 = 9_999_999_999;

/// A request's body, lacking only its serial number.
pub struct Template {
    body: Vec<u8>,
    serials_at: Vec<usize>,
    pub content: Content,
}

impl Template {
    pub fn new(protocol: Protocol, model: &str, load: Load, scale: usize, seed: u64) -> Result<Self> {
        let mut writer = Writer::new(seed);
        let mut conversation = (load.conversation)(&mut writer, scale);
        Self::of(&mut conversation, load, writer.content, |conversation| {
            let mut request = protocol.request(conversation, model, load.delivery != Delivery::Whole);
            if load.history == History::Stored {
                request["store"] = true.into();
            }
            request
        })
    }

    pub fn of(
        conversation: &mut Conversation,
        load: Load,
        content: Content,
        request: impl FnOnce(&Conversation) -> Value,
    ) -> Result<Self> {
        let changing = if load.history == History::Fresh { 0 } else { BLANK };
        conversation.stamp(changing);
        let body = serde_json::to_vec(&request(conversation))?;
        let serials_at =
            memmem::find_iter(&body, &payload::mark(changing)).map(|start| start + MARK.len()).collect();
        Ok(Self { body, serials_at, content })
    }

    pub fn length(&self) -> usize {
        self.body.len()
    }

    /// The next serial number, and the body that bears it.
    pub fn fill(&self) -> (u64, Bytes) {
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let (mut body, digits) = (self.body.clone(), format!("{serial:0SERIAL_DIGITS$}"));
        for &start in &self.serials_at {
            body[start..start + SERIAL_DIGITS].copy_from_slice(digits.as_bytes());
        }
        (serial, body.into())
    }
}

/// Where requests go, and in what form.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// The protocol of the path, and so of the replies.
    pub protocol: Protocol,
    /// What comes before the protocol's own path.
    pub prefix: &'static str,
    pub model: &'static str,
}

pub struct Client {
    sender: http1::SendRequest<Full<Bytes>>,
    host: String,
    endpoint: Endpoint,
    load: Load,
}

/// A reply that has begun.
pub struct Answer {
    /// The codes of the gateway's notes.
    pub notes: String,
    body: Incoming,
    received: Vec<u8>,
    expected: String,
    protocol: Protocol,
    load: Load,
}

impl Client {
    pub async fn connect(endpoint: Endpoint, load: Load) -> Result<Self> {
        let socket = TcpStream::connect(endpoint.address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self { sender, host: endpoint.address.to_string(), endpoint, load })
    }

    pub async fn ask(&mut self, (serial, body): (u64, Bytes)) -> Result<Answer> {
        let (head, body) =
            succeeded(self.post(body, self.load.delivery != Delivery::Whole).await?).await?.into_parts();
        let notes =
            head.headers.get("x-interlingua-notes").map_or(Ok(""), |notes| notes.to_str())?.to_owned();
        let (expected, protocol) = (self.load.reply(serial).concat(), self.endpoint.protocol);
        Ok(Answer { notes, body, received: Vec::new(), expected, protocol, load: self.load })
    }

    pub async fn post(&mut self, body: Bytes, stream: bool) -> Result<Response<Incoming>> {
        let path = self.endpoint.protocol.path(self.endpoint.model, stream);
        self.send(Method::POST, &path, body).await
    }

    /// Fails unless the gateway has stored this reply.
    pub async fn find(&mut self, reply: &Reading) -> Result<()> {
        let response = self.send(Method::GET, &format!("/v1/responses/{}", reply.id), Bytes::new()).await?;
        let body = succeeded(response).await?.collect().await?.to_bytes();
        let stored = Reading::of(self.endpoint.protocol, &body, false)?;
        ensure!(stored.text == reply.text, "the stored reply has the wrong text: {}", excerpt(&body));
        Ok(())
    }

    async fn send(&mut self, method: Method, path: &str, body: Bytes) -> Result<Response<Incoming>> {
        let request = Request::builder()
            .method(method)
            .uri([self.endpoint.prefix, path].concat())
            .header("host", &self.host)
            .header("content-type", "application/json")
            .header("authorization", format!("Bearer {KEY}"))
            .header("anthropic-version", "2023-06-01")
            .body(Full::new(body))?;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

pub async fn succeeded(response: Response<Incoming>) -> Result<Response<Incoming>> {
    let status = response.status();
    ensure!(status == 200, "status {status}: {}", excerpt(&response.collect().await?.to_bytes()));
    Ok(response)
}

impl Answer {
    /// Waits until some of the text has arrived.
    pub async fn first_text(&mut self) -> Result<()> {
        while self.reading()?.text.is_empty() {
            ensure!(self.receive().await?, "the reply has no text: {}", excerpt(&self.received));
        }
        Ok(())
    }

    /// Reads to the end, and gives the longest wait for more.
    pub async fn longest_gap(&mut self) -> Result<Duration> {
        let (mut longest, mut last) = (Duration::ZERO, Instant::now());
        while self.receive().await? {
            longest = longest.max(last.elapsed());
            last = Instant::now();
        }
        Ok(longest)
    }

    /// Reads to the end, and fails unless the text or call is the mock's and the ending is normal.
    pub async fn check(mut self) -> Result<Reading> {
        while self.receive().await? {}
        let reading = self.reading()?;
        let right = if self.load.calls {
            serde_json::from_str::<Value>(&reading.arguments)
                .is_ok_and(|input| input["path"] == self.expected)
        } else {
            reading.text == self.expected
        };
        ensure!(right, "the reply has the wrong text: {}", excerpt(&self.received));
        ensure!(reading.ended, "the reply has no normal ending: {}", excerpt(&self.received));
        ensure!(!self.notes.contains("reply_not_stored"), "the reply was not stored");
        Ok(reading)
    }

    async fn receive(&mut self) -> Result<bool> {
        let Some(frame) = self.body.frame().await.transpose()? else { return Ok(false) };
        self.received.extend_from_slice(&frame.into_data().unwrap_or_default());
        Ok(true)
    }

    fn reading(&self) -> Result<Reading> {
        let stream = self.load.delivery != Delivery::Whole;
        Reading::of(self.protocol, &self.received, stream).with_context(|| excerpt(&self.received))
    }
}

/// The end of a body, where a failure shows.
pub fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[body.len().saturating_sub(600)..]).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::{Mock, Script};
    use crate::protocol;
    use crate::workload::{self, Size};

    fn load(name: &str) -> Load {
        let workload = workload::ALL.iter().find(|workload| workload.name == name).unwrap();
        (workload.load)(Size { scale: 1, duration: std::time::Duration::from_millis(40), streams: 1 })
    }

    async fn ask(
        protocol: Protocol,
        load: Load,
        template: &Template,
        script: Script,
    ) -> Result<(Mock, Answer)> {
        let mock = Mock::start(protocol, false)?;
        mock.play(script);
        let endpoint = Endpoint { address: mock.upstream.address, protocol, prefix: "", model: "m" };
        let answer = Client::connect(endpoint, load).await?.ask(template.fill()).await?;
        Ok((mock, answer))
    }

    #[tokio::test]
    async fn every_protocol_passes_whole_and_fails_with_a_delta_missing() {
        for protocol in protocol::ALL {
            for load in ["small", "agent", "burst", "paced", "held", "arguments"].map(load) {
                let template = Template::new(protocol, "m", load, 1, 0).unwrap();
                for deltas in [load.deltas, load.deltas - 1] {
                    let script = Script { load: Load { deltas, ..load }, content: template.content };
                    let (mock, answer) = ask(protocol, load, &template, script).await.unwrap();
                    mock.release();
                    assert_eq!(answer.check().await.is_ok(), deltas == load.deltas, "{}", protocol.name());
                }
            }
        }
    }

    #[tokio::test]
    async fn a_request_that_lost_a_string_is_refused() {
        let (protocol, load) = (protocol::ALL[0], load("agent"));
        let mut template = Template::new(protocol, "m", load, 1, 0).unwrap();
        let last = template.serials_at.pop().unwrap();
        template.body[last - 1] = b'-';
        let error =
            ask(protocol, load, &template, Script { load, content: template.content }).await.err().unwrap();
        assert!(error.to_string().contains("only 211 of the request's 212 strings"), "{error}");
    }

    #[test]
    fn a_signature_counts_only_once_and_only_whole() {
        let content = Content { signatures: 2, ..Content::default() };
        let [first, second] = [1, 2].map(payload::signature);
        let check = |other: &str| content.check(format!("{} {first} {other}", payload::mark(3)).as_bytes());
        assert_eq!(check(&second).unwrap(), 3);
        assert!(check(&first).is_err());
        assert!(check(&second[..799]).is_err());
    }

    #[test]
    fn a_stream_without_its_closing_events_has_not_ended() {
        let reply = protocol::Reply { serial: 1, deltas: vec!["a".into()], input_tokens: 1 };
        for protocol in protocol::ALL {
            let body = protocol.opening(&reply).concat() + &protocol.delta(&reply, 0);
            let reading = Reading::of(protocol, body.as_bytes(), true).unwrap();
            assert_eq!((&*reading.text, reading.ended), ("a", false), "{}", protocol.name());
        }
    }

    #[test]
    fn requests_have_their_stated_sizes() {
        for (name, stated) in [("small", 1000.0), ("agent", 400_000.0), ("image", 5_000_000.0)] {
            for protocol in protocol::ALL {
                let length = Template::new(protocol, "m", load(name), 1, 0).unwrap().length();
                assert!(
                    (0.9..1.15).contains(&(length as f64 / stated)),
                    "{name} {}: {length}",
                    protocol.name()
                );
            }
        }
    }
}
