//! The processes under measurement.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::protocol::{Pair, Protocol};

/// The model that clients ask for.
pub const ROUTE: &str = "bench";

pub struct Proxy {
    pub name: &'static str,
    pub address: SocketAddr,
    /// The protocol in which it replies.
    pub protocol: Protocol,
    process: Child,
    folder: TempDir,
}

impl Proxy {
    /// One nginx worker. It is sent the client's body at the upstream's path, so that it reads the same bytes
    /// as the gateway on both sides.
    pub async fn nginx(pair: Pair, upstream: SocketAddr, connections: usize) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, free_address()?);
        let sockets = 2 * connections + 512;
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{ worker_connections {sockets}; }}
            http {{
                access_log off;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                upstream mock {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
                server {{
                    listen {address} backlog=4096; keepalive_requests 1000000000; client_max_body_size 0;
                    location / {{
                        proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection \"\";
                        proxy_buffering off; proxy_request_buffering off;
                    }}
                }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self::start("nginx", command, folder, address, pair.upstream).await
    }

    /// The gateway with its defaults: a route, a priced model and a store on disk.
    pub async fn gateway(binary: &Path, pair: Pair, upstream: SocketAddr) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, free_address()?);
        let store = serde_json::to_string(&format!("sqlite:{}", folder.path().join("store.db").display()))?;
        let (protocol, model) = (pair.upstream.name(), pair.upstream.model());
        let config = format!(
            r#"listen = "{address}"
            store = {store}

            [providers.mock]
            protocol = "{protocol}"
            base_url = "http://{upstream}"
            api_key_env = "MOCK_KEY"

            [routes.{ROUTE}]
            targets = ["mock/{model}"]
            "#
        );
        fs::write(folder.path().join("interlingua.toml"), config)?;
        let mut command = Command::new(binary);
        command.args(["serve", "--config", "interlingua.toml"]);
        command.env_clear().env("HOME", folder.path()).env("MOCK_KEY", "bench");
        Self::start("the gateway", command, folder, address, pair.client).await
    }

    async fn start(
        name: &'static str,
        mut command: Command,
        folder: TempDir,
        address: SocketAddr,
        protocol: Protocol,
    ) -> Result<Self> {
        let log = File::create(folder.path().join("log"))?;
        command.current_dir(&folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let process =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut proxy = Self { name, address, protocol, process, folder };
        for _ in 0..1000 {
            if proxy.process.try_wait()?.is_some() {
                break;
            }
            if TcpStream::connect(address).await.is_ok() {
                return Ok(proxy);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        bail!("{name} did not start: {}", fs::read_to_string(proxy.folder.path().join("log"))?.trim())
    }

    /// User and system time of all threads, past and present, from the kernel's nanosecond clock.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.process.id().try_into()?))?.now()?.into())
    }

    /// Whether the gateway has yet to move rows from its journal to its database, which is part of their cost.
    pub fn has_unfolded_rows(&self) -> bool {
        fs::read_dir(self.folder.path().join("store.db-ledger")).is_ok_and(|mut files| files.next().is_some())
    }

    pub fn resident_kib(&self) -> Result<f64> {
        self.status("VmRSS:")
    }

    pub fn peak_kib(&self) -> Result<f64> {
        self.status("VmHWM:")
    }

    fn status(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse()?)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
