//! A gateway process with a simulator of its own behind it.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::json::Document;
use interlingua_core::model::Reply;
use interlingua_core::stream::Inlet;
use interlingua_sim::{Record, Simulator};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::HeaderMap;

/// `provider/model` of a current model, at the provider that speaks only `upstream`.
pub fn model(upstream: Protocol) -> String {
    let model = match upstream {
        Protocol::Chat => "gpt-4.1",
        Protocol::Responses => "gpt-6.1-sol",
        Protocol::Messages => "claude-sonnet-5-5",
        Protocol::GenerateContent | Protocol::Interactions => "gemini-3.8-flash",
    };
    format!("{upstream}/{model}")
}

/// The key of the provider for `upstream`, which is its account at the simulator.
pub fn account(upstream: Protocol) -> String {
    format!("secret-of-{upstream}")
}

/// The 25 pairs of client and upstream.
pub fn pairs() -> impl Iterator<Item = (Protocol, Protocol)> {
    Protocol::ALL.into_iter().flat_map(|client| Protocol::ALL.map(|upstream| (client, upstream)))
}

/// The smallest request of a protocol, less its model.
pub fn prompt(client: Protocol, text: &str) -> Value {
    match client {
        Protocol::Chat => json!({"messages": [{"role": "user", "content": text}]}),
        Protocol::Messages => json!({"max_tokens": 4096, "messages": [{"role": "user", "content": text}]}),
        Protocol::Responses | Protocol::Interactions => json!({"input": text}),
        Protocol::GenerateContent => json!({"contents": [{"role": "user", "parts": [{"text": text}]}]}),
    }
}

/// The path and body that ask `model` for `body` in the client's protocol.
pub fn addressed(client: Protocol, model: &str, stream: bool, mut body: Value) -> (String, String) {
    let action = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
    if client == Protocol::GenerateContent {
        return (format!("/v1beta/models/{model}:{action}"), body.to_string());
    }
    body["model"] = model.into();
    if stream {
        body["stream"] = true.into();
    }
    (format!("/v1{}", client.codec().path(model, stream)), body.to_string())
}

/// The binary, with nothing of this machine's environment.
pub fn command(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_interlingua"));
    command.env_clear().env("HOME", home).current_dir(home);
    for protocol in Protocol::ALL {
        command.env(key_variable(protocol), account(protocol));
    }
    command
}

fn key_variable(upstream: Protocol) -> String {
    format!("{upstream}_KEY").to_uppercase().replace('-', "_")
}

/// Waits for something that another process is about to do.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Gateway {
    pub sim: Simulator,
    pub url: String,
    pub home: TempDir,
    pub process: Child,
    env: Vec<(String, String)>,
    log: Arc<Mutex<String>>,
    agent: ureq::Agent,
}

impl Gateway {
    /// A gateway with a provider named after each protocol. `config` is more TOML, in which `$SIM` stands
    /// for the simulator's URL.
    pub fn start(config: &str) -> Self {
        Self::start_with_env(config, &[])
    }

    pub fn start_with_env(config: &str, env: &[(&str, &str)]) -> Self {
        let (sim, home) = (Simulator::start_blocking().unwrap(), TempDir::new().unwrap());
        write_config(home.path(), &sim, config);
        let env: Vec<_> = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let log = Arc::default();
        let (process, url) = launch(command(home.path()).envs(env.clone()).arg("serve"), &log);
        Self { sim, url, home, process, env, log, agent: agent() }
    }

    /// Kills the process without warning, and starts another on the same files.
    pub fn restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        (self.process, self.url) = launch(self.command().arg("serve"), &self.log);
    }

    /// Replaces the configuration file, and gives its path.
    pub fn configure(&self, config: &str) -> PathBuf {
        write_config(self.home.path(), &self.sim, config)
    }

    /// The binary, in this gateway's folder and environment.
    pub fn command(&self) -> Command {
        let mut command = command(self.home.path());
        command.envs(self.env.clone());
        command
    }

    /// What the process has written to standard error.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn ask(&self, client: Protocol, model: &str, stream: bool, body: Value) -> Response {
        self.ask_with(client, model, stream, body, &[])
    }

    pub fn ask_with(
        &self,
        client: Protocol,
        model: &str,
        stream: bool,
        body: Value,
        headers: &[(&str, &str)],
    ) -> Response {
        let (path, body) = addressed(client, model, stream, body);
        self.send("POST", &path, headers, body.as_bytes())
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[], b"")
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        Response::read(self.open(method, path, headers, body))
    }

    /// Sends a request and leaves its body unread. Dropping that hangs up.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> ureq::http::Response<ureq::Body> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.agent.run(request.body(body).unwrap()).unwrap()
    }

    /// The last request that reached the simulator.
    pub fn sent(&self) -> Record {
        self.sim.records(None).pop().expect("nothing reached the simulator")
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(120))).build().into()
}

fn write_config(home: &Path, sim: &Simulator, config: &str) -> PathBuf {
    let providers = Protocol::ALL.map(|protocol| {
        let variable = key_variable(protocol);
        format!(
            "[providers.{protocol}]\nprotocol = '{protocol}'\nbase_url = '$SIM'\napi_key_env = '{variable}'\n"
        )
    });
    let text =
        format!("listen = '127.0.0.1:0'\n{config}\n{}", providers.concat()).replace("$SIM", &sim.url());
    let path = home.join("interlingua.toml");
    std::fs::write(&path, text).unwrap();
    path
}

/// Starts a gateway, and gives its URL once it listens.
pub fn launch(command: &mut Command, log: &Arc<Mutex<String>>) -> (Child, String) {
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
    let keep = {
        let log = log.clone();
        move |line: &String| log.lock().unwrap().push_str(&format!("{line}\n"))
    };
    let url =
        lines.by_ref().inspect(&keep).find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
    let url = url.unwrap_or_else(|| panic!("the gateway did not start:\n{}", log.lock().unwrap()));
    std::thread::spawn(move || lines.for_each(|line| keep(&line)));
    (process, url)
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// The connection broke before the body's end.
    pub aborted: bool,
}

impl Response {
    pub fn read(response: ureq::http::Response<ureq::Body>) -> Self {
        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        let aborted = body.into_reader().read_to_end(&mut bytes).is_err();
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8(bytes).unwrap(),
            aborted,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Whether the notes header has this code.
    pub fn notes(&self, code: &str) -> bool {
        self.header("x-interlingua-notes").split(',').any(|listed| listed == code)
    }

    /// The reply or failure that a client of this protocol reads, streamed or not.
    pub fn outcome(&self, client: Protocol) -> Result<Reply, Failure> {
        let body = self.text.clone().into();
        if self.status != 200 {
            return Err(Failure::from_upstream(client, self.status, body));
        } else if self.header("content-type") != "text/event-stream" {
            return Reply::decode(client, Document::parse(body)?.root());
        }
        let (mut inlet, mut reply) = (Inlet::new(client), Reply::default());
        inlet.feed(body);
        while inlet.next_frame()?.is_some() {}
        inlet.finish()?;
        inlet.events().for_each(|event| reply.fold(&event));
        Ok(reply)
    }

    #[track_caller]
    pub fn reply(&self, client: Protocol) -> Reply {
        self.outcome(client).unwrap_or_else(|failure| panic!("{failure}\n{self:?}"))
    }

    /// The text of the answer.
    #[track_caller]
    pub fn answer(&self, client: Protocol) -> String {
        self.reply(client).blocks.iter().filter_map(|block| Some(block.as_text()?.to_string())).collect()
    }
}
