//! A client on one keep-alive connection, which checks every reply.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::net::TcpStream;

use crate::payload::{Content, MARK, SERIAL_DIGITS, Writer};
use crate::protocol::{Protocol, Reading};
use crate::proxy::ROUTE;
use crate::workload::{Delivery, Load};

static SERIAL: AtomicU64 = AtomicU64::new(1);

/// A request's body, lacking only its serial number.
pub struct Template {
    body: Vec<u8>,
    serials_at: Vec<usize>,
    pub content: Content,
}

impl Template {
    pub fn new(protocol: Protocol, load: Load, scale: usize, seed: u64) -> Result<Self> {
        let mut writer = Writer::new(seed);
        let conversation = (load.conversation)(&mut writer, scale);
        let body =
            serde_json::to_vec(&protocol.request(&conversation, ROUTE, load.delivery != Delivery::Whole))?;
        let serials_at = memmem::find_iter(&body, MARK).map(|start| start + MARK.len()).collect();
        Ok(Self { body, serials_at, content: writer.content })
    }

    pub fn length(&self) -> usize {
        self.body.len()
    }

    fn fill(&self, serial: u64) -> Vec<u8> {
        let (mut body, digits) = (self.body.clone(), format!("{serial:0SERIAL_DIGITS$}"));
        for &start in &self.serials_at {
            body[start..start + SERIAL_DIGITS].copy_from_slice(digits.as_bytes());
        }
        body
    }
}

pub struct Client {
    sender: http1::SendRequest<Full<Bytes>>,
    host: String,
    path: Uri,
    /// The protocol of the path, and so of the replies.
    protocol: Protocol,
    load: Load,
}

/// A reply that has begun.
pub struct Answer {
    body: Incoming,
    received: Vec<u8>,
    expected: String,
    protocol: Protocol,
    stream: bool,
}

impl Client {
    pub async fn connect(address: SocketAddr, protocol: Protocol, load: Load) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let path = protocol.path(ROUTE, load.delivery != Delivery::Whole).parse()?;
        Ok(Self { sender, host: address.to_string(), path, protocol, load })
    }

    pub async fn ask(&mut self, template: &Template) -> Result<Answer> {
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let request = Request::post(self.path.clone())
            .header("host", &self.host)
            .header("content-type", "application/json")
            .header("authorization", "Bearer bench")
            .header("anthropic-version", "2023-06-01")
            .body(Full::from(template.fill(serial)))?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        if head.status != 200 {
            anyhow::bail!("status {}: {}", head.status, excerpt(&body.collect().await?.to_bytes()));
        }
        let expected = Writer::new(serial).reply(self.load.deltas, self.load.words_per_delta).concat();
        let stream = self.load.delivery != Delivery::Whole;
        Ok(Answer { body, received: Vec::new(), expected, protocol: self.protocol, stream })
    }
}

impl Answer {
    /// Waits until some of the text has arrived.
    pub async fn first_text(&mut self) -> Result<()> {
        while self.reading()?.text.is_empty() {
            ensure!(self.receive().await?, "the reply has no text: {}", excerpt(&self.received));
        }
        Ok(())
    }

    /// Reads to the end, and fails unless the text is the mock's and the ending is normal.
    pub async fn check(mut self) -> Result<()> {
        while self.receive().await? {}
        let reading = self.reading()?;
        ensure!(reading.text == self.expected, "the reply has the wrong text: {}", excerpt(&self.received));
        ensure!(reading.ended, "the reply has no normal ending: {}", excerpt(&self.received));
        Ok(())
    }

    async fn receive(&mut self) -> Result<bool> {
        let Some(frame) = self.body.frame().await.transpose()? else { return Ok(false) };
        self.received.extend_from_slice(&frame.into_data().unwrap_or_default());
        Ok(true)
    }

    fn reading(&self) -> Result<Reading> {
        Reading::of(self.protocol, &self.received, self.stream).with_context(|| excerpt(&self.received))
    }
}

/// The end of a body, where a failure shows.
fn excerpt(body: &[u8]) -> String {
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
        let mock = Mock::start(protocol)?;
        mock.play(script);
        let answer = Client::connect(mock.address, protocol, load).await?.ask(template).await?;
        Ok((mock, answer))
    }

    #[tokio::test]
    async fn every_protocol_passes_whole_and_fails_with_a_delta_missing() {
        for protocol in protocol::ALL {
            for load in ["small", "agent", "burst", "paced", "held"].map(load) {
                let template = Template::new(protocol, load, 1, 0).unwrap();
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
        let mut template = Template::new(protocol, load, 1, 0).unwrap();
        template.serials_at.pop();
        let error =
            ask(protocol, load, &template, Script { load, content: template.content }).await.err().unwrap();
        assert!(error.to_string().contains("only 211 of the request's 212 strings"), "{error}");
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
                let length = Template::new(protocol, load(name), 1, 0).unwrap().length();
                assert!(
                    (0.9..1.15).contains(&(length as f64 / stated)),
                    "{name} {}: {length}",
                    protocol.name()
                );
            }
        }
    }
}
