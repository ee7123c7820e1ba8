//! The connection to one server. It is made on first use, and again after it has broken.

use std::borrow::Cow;
use std::error::Error;
use std::process::Stdio;
use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};
use rmcp::model::{CallToolRequestParams, ErrorCode, ProtocolVersion, RequestMetaObject, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::content;
use super::http::{self, Http};
use crate::config::{Address, McpServer};
use crate::tools::{Context, Output, ToolError};
use crate::transport::Transport;

/// The field of a call's `_meta` that holds its idempotency key.
const KEY_FIELD: &str = "interlingua/idempotency-key";
/// The errors with which a server turns a request away unread.
const REFUSALS: [ErrorCode; 3] =
    [ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];

type BoxError = Box<dyn Error + Send + Sync>;

pub(super) struct Link {
    pub name: String,
    pub server: Arc<McpServer>,
    transport: Transport,
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    service: RunningService<RoleClient, ()>,
    _child: Option<Child>,
}

impl Link {
    pub fn new(name: &str, server: Arc<McpServer>, transport: Transport) -> Self {
        Self { name: name.into(), server, transport, session: Mutex::default() }
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, Failure> {
        let list = async { Ok::<_, BoxError>(self.session().await?.service.list_all_tools().await?) };
        match tokio::time::timeout(self.server.timeout, list).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(tools) => Ok(tools),
            Err(error) => {
                // Calls that are running keep the session until they end.
                self.session.lock().await.take();
                Err(Failure::new(ErrorClass::Network, self.unavailable(&error)).with_code("mcp_unavailable"))
            }
        }
    }

    pub async fn call(
        self: Arc<Self>,
        name: Cow<'static, str>,
        arguments: Value,
        context: Context,
    ) -> Result<Output, ToolError> {
        let session = self.session().await.map_err(|error| ToolError::NotRun(self.unavailable(&error)))?;
        let (mut call, mut meta) = (CallToolRequestParams::new(name), RequestMetaObject::new());
        meta.0.0.insert(KEY_FIELD.into(), context.idempotency_key.into());
        call.meta = Some(meta);
        if let Value::Object(arguments) = arguments {
            call.arguments = Some(arguments);
        }
        session.service.peer().call_tool(call).await.map(content::output).map_err(|error| match &error {
            ServiceError::McpError(answer) if REFUSALS.contains(&answer.code) => {
                ToolError::NotRun(answer.message.to_string())
            }
            ServiceError::TransportSend(sending) if http::was_not_received(&*sending.error) => {
                ToolError::NotRun(self.unavailable(&sending.error))
            }
            _ => ToolError::Unknown(format!("the MCP server `{}` gave no result ({error})", self.name)),
        })
    }

    fn unavailable(&self, error: &BoxError) -> String {
        format!("the MCP server `{}` is not available: {error}", self.name)
    }

    async fn session(&self) -> Result<Arc<Session>, BoxError> {
        let mut session = self.session.lock().await;
        match session.as_ref().filter(|session| !session.service.is_transport_closed()) {
            Some(open) => Ok(open.clone()),
            None => Ok(session.insert(Arc::new(self.connect().await?)).clone()),
        }
    }

    /// The older greeting comes first, since nearly every server knows it. rmcp's own way to choose gives a
    /// server only ten seconds to start.
    async fn connect(&self) -> Result<Session, BoxError> {
        match self.greet(ClientLifecycleMode::Initialize).await {
            Err(error) if matches!(error.downcast_ref(), Some(ClientInitializeError::JsonRpcError(_))) => {
                self.greet(ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                })
                .await
            }
            greeted => greeted,
        }
    }

    async fn greet(&self, lifecycle: ClientLifecycleMode) -> Result<Session, BoxError> {
        match &self.server.address {
            Address::Command { program, arguments, env } => {
                let mut command = Command::new(program);
                command.args(arguments).env_clear().envs(env).kill_on_drop(true);
                // Or Ctrl-C would reach the server, and end the calls that are being waited for.
                #[cfg(unix)]
                command.process_group(0);
                let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
                let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
                Ok(Session { service: ().serve_with_lifecycle(pipes, lifecycle).await?, _child: Some(child) })
            }
            Address::Url { url, headers } => {
                let http = Http { transport: self.transport.clone(), headers: headers.clone() };
                let config =
                    StreamableHttpClientTransportConfig::with_uri(&**url).max_concurrent_requests(1024);
                let transport = StreamableHttpClientTransport::with_client(http, config);
                Ok(Session { service: ().serve_with_lifecycle(transport, lifecycle).await?, _child: None })
            }
        }
    }
}
