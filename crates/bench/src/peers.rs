//! Other gateways, from Chat Completions to Messages, with their logging and telemetry off.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::client::Endpoint;
use crate::mock::Upstream;
use crate::protocol::Pair;
use crate::proxy::{KEY, Proxy, ROUTE, free_address};

#[derive(Clone, Copy)]
pub enum Peer {
    LiteLlm,
    TensorZero,
}

impl Peer {
    pub const ALL: [Self; 2] = [Self::LiteLlm, Self::TensorZero];

    pub fn name(self) -> &'static str {
        match self {
            Self::LiteLlm => "LiteLLM",
            Self::TensorZero => "TensorZero",
        }
    }

    /// `installs` holds a Python environment for each peer.
    pub async fn start(self, installs: &Path, pair: Pair, upstream: &Upstream) -> Result<Proxy> {
        let (folder, url, model) = (TempDir::new()?, upstream.url(), pair.upstream.model());
        let program = |path| {
            let mut command = Command::new(installs.join(path));
            command.env_clear().env("HOME", folder.path()).env("ANTHROPIC_API_KEY", KEY);
            command
        };
        match self {
            Self::LiteLlm => {
                let target = json!({"model": format!("anthropic/{model}"), "api_base": url});
                let config = json!({
                    "model_list": [{"model_name": ROUTE, "litellm_params": target}],
                    "general_settings": {"master_key": KEY},
                    "litellm_settings": {"telemetry": false},
                });
                fs::write(folder.path().join("config.yaml"), config.to_string())?;
                let (mut command, address) = (program("litellm/bin/litellm"), free_address()?);
                command.args([
                    "--config",
                    "config.yaml",
                    "--host",
                    "127.0.0.1",
                    "--port",
                    &address.port().to_string(),
                ]);
                command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_LOG", "ERROR");
                Proxy::start(self.name(), command, folder, address, pair.client).await
            }
            Self::TensorZero => {
                let config = format!(
                    r#"[gateway]
                    observability.enabled = false
                    disable_pseudonymous_usage_analytics = true

                    [object_storage]
                    type = "disabled"

                    [models.{ROUTE}]
                    routing = ["mock"]
                    providers.mock = {{ type = "anthropic", model_name = "{model}", api_base = "{url}/v1/" }}
                    "#
                );
                fs::write(folder.path().join("tensorzero.toml"), config)?;
                let mut command = program("tensorzero/bin/python");
                command.args(["-c", include_str!("peers/serve_tensorzero.py")]).env("RUST_LOG", "error");
                let mut proxy =
                    Proxy::start(self.name(), command, folder, ([127, 0, 0, 1], 0).into(), pair.client)
                        .await?;
                proxy.endpoint =
                    Endpoint { prefix: "/openai", model: "tensorzero::model_name::bench", ..proxy.endpoint };
                Ok(proxy)
            }
        }
    }
}
