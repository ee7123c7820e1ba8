//! Tools from the MCP servers in the configuration.

mod content;
mod http;
mod link;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use interlingua_core::failure::{ErrorClass, Failure};
use serde_json::Value;

use self::link::Link;
use crate::config::McpServer;
use crate::routing::matches;
use crate::store::lock;
use crate::tools::Function;
use crate::{Client, Tool};

/// One link for each server, which all runs share.
#[derive(Clone, Default)]
pub(crate) struct Links(Arc<Mutex<HashMap<String, Arc<Link>>>>);

impl Client {
    /// A server's settings, if the caller may use it.
    pub(crate) fn mcp_server(&self, name: &str) -> Result<Arc<McpServer>, Failure> {
        // This comes first, so that a key cannot find out which servers there are.
        if let Some(key) = &self.caller
            && !key.limits().mcp.iter().any(|pattern| matches(pattern, name))
        {
            let message = format!("the key `{}` may not use `{name}`; add it to the key's `mcp`", key.name());
            return Err(Failure::new(ErrorClass::Authentication, message)
                .with_status(403)
                .with_code("mcp_not_allowed"));
        }
        self.config().mcp.get(name).cloned().ok_or_else(|| {
            let message =
                format!("mcp: there is no server named `{name}`; add [mcp.{name}] to the configuration");
            Failure::new(ErrorClass::InvalidRequest, message).with_code("mcp_not_found")
        })
    }

    /// Adds the servers' tools. Of two with one name, the later gets its server's name in front.
    pub(crate) async fn with_mcp_tools(
        &self,
        mut functions: Vec<Function>,
        servers: &[String],
    ) -> Result<Vec<Function>, Failure> {
        let links = servers.iter().map(|name| self.link(name)).collect::<Result<Vec<_>, _>>()?;
        for (link, tools) in links.iter().zip(try_join_all(links.iter().map(|link| link.tools())).await?) {
            // A mistyped name would leave a tool without its protection.
            if let Some(name) =
                link.server.keyed_by.keys().find(|name| tools.iter().all(|one| one.name != **name))
            {
                let message =
                    format!("`keyed_by` in [mcp.{}] names `{name}`, which that server lacks", link.name);
                return Err(Failure::new(ErrorClass::ToolFailure, message).with_code("mcp_misconfigured"));
            }
            for tool in tools {
                let mut name = tool.name.to_string();
                while functions.iter().any(|known| known.name() == name) {
                    name = format!("{}_{name}", link.name);
                }
                functions.push(function(link, &name, tool));
            }
        }
        Ok(functions)
    }

    /// A server whose settings have changed gets a new link. The old one closes when its last run ends.
    fn link(&self, name: &str) -> Result<Arc<Link>, Failure> {
        let (server, config) = (self.mcp_server(name)?, self.config());
        let mut links = lock(&self.links.0);
        links.retain(|name, link| config.mcp.get(name) == Some(&link.server));
        let new = || Arc::new(Link::new(name, server, self.transport.with_own_pool()));
        Ok(links.entry(name.into()).or_insert_with(new).clone())
    }
}

fn function(link: &Arc<Link>, name: &str, tool: rmcp::model::Tool) -> Function {
    let McpServer { read_only, trust_hints, keyed_by, timeout, .. } = &*link.server;
    let key_arguments = keyed_by.get(&*tool.name);
    let is_hinted = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
    let is_read_only = key_arguments.is_none()
        && (*trust_hints && is_hinted || read_only.iter().any(|pattern| matches(pattern, &tool.name)));
    let schema = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
    let described = Tool::with_schema(name, &tool.description.unwrap_or_default(), &schema);
    let (identity, link) = (format!("mcp/{}/{}", link.name, tool.name), link.clone());
    let mut function = Function::with_tool(described, move |arguments, context| {
        link.clone().call(tool.name.clone(), arguments, context)
    });
    function.identity = identity;
    let function = function.timeout(*timeout).keyed_by(key_arguments.into_iter().flatten());
    if is_read_only { function.read_only() } else { function }
}
