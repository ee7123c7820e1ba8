//! The tool loop's cost per round: a streamed turn, its stored step, a claim on the disk, an MCP call and its result.
//!
//! The simulator plays the model, and this program, started again, a tool that does nothing. nginx has no part.

use std::io::{Write, stdin, stdout};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use interlingua_sim::{Options, Simulator};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::mock::Upstream;
use crate::protocol::Pair;
use crate::proxy::{Proxy, ROUTE};
use crate::workload::{Metric, Size};

/// Rounds with a call in each run. The turn that answers is charged to them.
const ROUNDS: usize = 10;

/// Milliseconds per round, for each of `samples` spells of runs, one run at a time.
/// A run is asked for in Chat Completions, whatever the pair's client.
pub async fn measure(
    binary: &Path,
    pair: Pair,
    metric: Metric,
    size: Size,
    samples: usize,
) -> Result<Vec<f64>> {
    let sim = Simulator::start_with(Options { record: false, ..Options::default() }).await?;
    let server = format!("[mcp.idle]\ncommand = {}", json!([std::env::current_exe()?, "--tool-server"]));
    let upstream = Upstream { address: sim.url().trim_start_matches("http://").parse()?, authority: None };
    let gateway = Proxy::gateway(binary, pair, &upstream, &server).await?;
    let socket = TcpStream::connect(gateway.endpoint.address).await?;
    socket.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);

    let rounds = ROUNDS * size.scale;
    let messages = json!([{"role": "user", "content": format!("rounds={rounds}")}]);
    let body =
        json!({"model": ROUTE, "messages": messages, "mcp": ["idle"], "limits": {"rounds": rounds + 1}});
    let body = Full::new(Bytes::from(body.to_string()));
    let mut run = async || {
        sender.ready().await?;
        let request = Request::post("/interlingua/runs").header("host", "localhost").body(body.clone())?;
        let events = sender.send_request(request).await?.collect().await?.to_bytes();
        let events = String::from_utf8_lossy(&events);
        let results = events.matches(r#""output":"done","is_error":false"#).count();
        let last = events.trim_end().lines().last().unwrap_or_default();
        ensure!(
            results == rounds && last.contains(r#""type":"completed""#),
            "{results} results, then {last}"
        );
        Ok(())
    };
    run().await?;
    let mut figures = Vec::new();
    for _ in 0..samples {
        let (began, cpu, mut runs) = (Instant::now(), gateway.cpu()?, 0);
        while began.elapsed() < size.duration {
            run().await?;
            runs += 1;
        }
        let spent: Duration = if metric.is_cpu() { gateway.cpu()? - cpu } else { began.elapsed() };
        figures.push(spent.as_secs_f64() * 1e3 / (runs * rounds) as f64);
    }
    Ok(figures)
}

/// An MCP server on the standard streams, with one tool.
pub fn serve_tool() -> Result<()> {
    for line in stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let schema =
            json!({"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]});
        let (field, answer) = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => (
                "result",
                json!({
                    "protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}},
                    "serverInfo": {"name": "idle", "version": "1"},
                }),
            ),
            Some("tools/list") => ("result", json!({"tools": [{"name": "act", "inputSchema": schema}]})),
            Some("tools/call") => ("result", json!({"content": [{"type": "text", "text": "done"}]})),
            _ => ("error", json!({"code": -32601, "message": "no such method"})),
        };
        writeln!(stdout(), "{}", json!({"jsonrpc": "2.0", "id": request["id"], field: answer}))?;
    }
    Ok(())
}
