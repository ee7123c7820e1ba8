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

use crate::client::Endpoint;
use crate::mock::Upstream;
use crate::protocol::{Pair, Protocol};

/// The model that clients ask for.
pub const ROUTE: &str = "bench";
/// The key of clients and of the mock.
pub const KEY: &str = "benchmark-key-of-no-value-0123456789";
pub const GATEWAY: &str = "the gateway";

pub struct Proxy {
    pub name: &'static str,
    pub endpoint: Endpoint,
    process: Child,
    folder: TempDir,
}

impl Proxy {
    /// One nginx worker. It is sent the client's body at the upstream's path, so that it reads the same bytes
    /// as the gateway on both sides.
    pub async fn nginx(pair: Pair, upstream: &Upstream, connections: usize) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, free_address()?);
        let sockets = 2 * connections + 512;
        let (scheme, tls) = upstream.authority.as_ref().map_or(("http", String::new()), |authority| {
            let settings = "proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name localhost;";
            ("https", format!("{settings} proxy_ssl_trusted_certificate {authority:?};"))
        });
        let upstream = upstream.address;
        // In a user namespace, the only user to whom nginx can give its folder is root.
        let config = format!(
            "user root; daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{ worker_connections {sockets}; }}
            http {{
                access_log off;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                upstream mock {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
                server {{
                    listen {address} backlog=4096; keepalive_requests 1000000000; client_max_body_size 0;
                    location / {{
                        {tls}
                        proxy_pass {scheme}://mock; proxy_http_version 1.1; proxy_set_header Connection \"\";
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

    pub async fn gateway(binary: &Path, pair: Pair, upstream: &Upstream, more_config: &str) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, free_address()?);
        let config = format!("listen = '{address}'\n{}{more_config}", config(folder.path(), pair, upstream)?);
        fs::write(folder.path().join("interlingua.toml"), config)?;
        let mut command = Command::new(binary);
        command.args(["serve", "--config", "interlingua.toml"]);
        command.env_clear().env("HOME", folder.path()).env("MOCK_KEY", KEY);
        command.envs(upstream.authority.iter().map(|authority| ("SSL_CERT_FILE", authority)));
        Self::start(GATEWAY, command, folder, address, pair.client).await
    }

    /// Runs a command in `folder` and waits until it listens. One that chooses its own port, and is given
    /// port 0 here, writes the port to a file named `port`.
    pub async fn start(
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
        let endpoint = Endpoint { address, protocol, prefix: "", model: ROUTE };
        let mut proxy = Self { name, endpoint, process, folder };
        for _ in 0..30_000 {
            if proxy.process.try_wait()?.is_some() {
                break;
            }
            if let Ok(port) = fs::read_to_string(proxy.folder.path().join("port")).unwrap_or_default().parse()
            {
                proxy.endpoint.address.set_port(port);
            }
            if TcpStream::connect(proxy.endpoint.address).await.is_ok() {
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

    pub async fn settle(&self) {
        settle(self.folder.path()).await;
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

/// The defaults, with a route, a priced model and a store on disk.
pub fn config(folder: &Path, pair: Pair, upstream: &Upstream) -> Result<String> {
    let store = serde_json::to_string(&format!("sqlite:{}", folder.join("store.db").display()))?;
    let (protocol, model, url) = (pair.upstream.name(), pair.upstream.model(), upstream.url());
    Ok(format!(
        r#"store = {store}

        [providers.mock]
        protocol = "{protocol}"
        base_url = "{url}"
        api_key_env = "MOCK_KEY"

        [routes.{ROUTE}]
        targets = ["mock/{model}"]
        "#
    ))
}

/// Waits for work that follows a reply and is part of its cost, such as moving the rows in the ledger's
/// journal to the database in `folder`.
pub async fn settle(folder: &Path) {
    loop {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if !fs::read_dir(folder.join("store.db-ledger")).is_ok_and(|mut files| files.next().is_some()) {
            return;
        }
    }
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
