//! The endpoints under test, each with clients that can reach nothing else.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use interlingua::model::Effort;
use interlingua::pricing::Price;
use interlingua::registry::Registry;
use interlingua::routing::Target;
use interlingua::store::Store;
use interlingua::{Client, Config, Protocol};
use serde_json::{Value, json};

use super::outcome::Test;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A model, provider/model or route, or a base URL with --model
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    /// The model to ask at a base URL
    #[arg(long)]
    model: Option<String>,
    /// The protocol to speak [default: the provider's first, or chat at a base URL]
    #[arg(long)]
    protocol: Option<Protocol>,
    /// The environment variable that holds the key for a base URL
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// The kind of server at a base URL, such as llamacpp
    #[arg(long)]
    preset: Option<String>,
}

pub struct Subject {
    /// With the facts that routing goes by.
    pub target: Target,
    pub price: Option<Arc<Price>>,
    /// Sends requests as an application's would be sent.
    pub aided: Client,
    /// Sends each feature whatever the registry says, and checks no reply.
    pub unaided: Client,
}

impl Subject {
    pub fn all(args: &Args, config: &Config, store: &Store) -> anyhow::Result<Vec<Self>> {
        let for_url = [&args.model, &args.key_env, &args.preset].iter().any(|option| option.is_some());
        ensure!(
            !for_url || args.targets.iter().any(|name| name.contains("://")),
            "--model, --key-env and --preset go with a base URL, such as http://127.0.0.1:8080/v1"
        );
        let mut subjects = Vec::new();
        for name in &args.targets {
            let targets =
                if name.contains("://") { at_url(name, args, config)? } else { config.offer(name)?.targets };
            for target in targets {
                subjects.push(Self::new(target, args.protocol, config, store)?);
            }
        }
        Ok(subjects)
    }

    fn new(
        target: Target,
        protocol: Option<Protocol>,
        config: &Config,
        store: &Store,
    ) -> anyhow::Result<Self> {
        let Target { provider, model, .. } = &target;
        if let Some(variable) = &provider.missing_key {
            bail!("{target} has no key; set {variable}");
        }
        let protocol = protocol.unwrap_or(target.protocol);
        ensure!(
            provider.protocols.contains(&protocol),
            "provider `{}` does not speak {protocol}; add it to its `protocol` in the configuration",
            provider.name
        );
        // With one endpoint and one attempt, no fallback or retry can hide a fault.
        let client = |registry: Registry| {
            let mut own = Config::parse("retries.attempts = 1", &|_| None)?;
            own.providers = BTreeMap::from([(provider.name.clone(), provider.clone())]);
            (own.registry, own.timeouts) = (registry, config.timeouts);
            anyhow::Ok(Client::new(own, store.clone()))
        };
        let pinned = with_facts(&config.registry, model, json!({"endpoints": [protocol]}))?;
        let unaided = with_facts(&pinned, &format!("{model}@{protocol}"), everything())?;
        let aided = client(pinned)?;
        Ok(Self {
            price: config.registry.price(model, protocol, provider.preset.as_deref()).cloned(),
            unaided: client(unaided.with_findings(Vec::new()))?,
            target: aided.config().offer(&target.to_string())?.targets.pop().context("no endpoint")?,
            aided,
        })
    }

    /// Whether requests count on the endpoint for this feature, so that to ignore it loses something silently.
    pub fn relies_on(&self, test: Test) -> bool {
        let facts = self.target.capabilities.when(true);
        let takes = |types: &Option<Vec<String>>| types.as_ref().is_none_or(|types| !types.is_empty());
        match test {
            Test::StrictTools => facts.schemas.strict_tools && !facts.schemas.unverified,
            Test::OutputSchema => facts.schemas.enforces_output(),
            Test::Images => takes(&facts.media.image.types),
            Test::Files => takes(&facts.media.document.types),
            _ => false,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

/// The facts of an endpoint that honours every feature under test.
fn everything() -> Value {
    json!({
        "schemas": {"strict_tools": true, "output": "either", "unverified": false},
        "media": {"image": {"types": ["image/png"]}, "document": {"types": ["application/pdf"]}},
        "reasoning": {"efforts": Effort::ALL},
    })
}

fn with_facts(registry: &Registry, name: &str, facts: Value) -> anyhow::Result<Registry> {
    Ok(registry.with_overrides([(name.to_owned(), serde_json::from_value(facts)?)].into())?)
}

fn at_url(url: &str, args: &Args, config: &Config) -> anyhow::Result<Vec<Target>> {
    let model = args.model.as_ref().context("a base URL needs the model's name; give it with --model")?;
    let host = url.split('/').nth(2).filter(|host| !host.is_empty() && !host.contains('@')).unwrap_or("url");
    let protocol = args.protocol.or(args.preset.is_none().then_some(Protocol::Chat));
    let entry = [
        ("base_url", Some(url)),
        ("protocol", protocol.map(Protocol::name)),
        ("api_key_env", args.key_env.as_deref()),
        ("preset", args.preset.as_deref()),
    ];
    // JSON's escapes are TOML's too. The brackets keep the name from being a preset's, which would bring its key.
    let name = format!("[{host}]");
    let lines = entry.iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", json!((*value)?))));
    let text = format!("[providers.{}]\n{}", json!(name), lines.collect::<String>());
    let key = |variable: &str| std::env::var(variable).ok().map(|key| key.trim().to_owned());
    let mut own = Config::parse(&text, &key).context("cannot use this base URL with these options")?;
    own.registry = config.registry.clone();
    Ok(own.offer(&format!("{name}/{model}"))?.targets)
}
