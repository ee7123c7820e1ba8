//! `interlingua chat`.

mod compare;
mod screen;
mod talk;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use interlingua::store::Store;
use interlingua::{Attachment, Client, Config, Conversation, Tier};
use jiff::Timestamp;

use self::talk::Talk;
use crate::demo::Demo;
use crate::setup::{ConfigArg, read_input};

/// With no `--model` and no route, the first of these whose vendor has a key.
const USUAL_MODELS: [&str; 3] = ["claude-sonnet-5-5", "gpt-6.1-sol", "gemini-3.8-flash"];

#[derive(clap::Args)]
pub struct Args {
    /// Answer this and exit; `-` reads it from standard input [default: hold a conversation]
    prompt: Option<String>,
    /// A route, provider/model or model id. Give several to compare their answers to the prompt
    #[arg(short, long = "model", value_name = "MODEL", value_delimiter = ',')]
    models: Vec<String>,
    /// The system prompt
    #[arg(short, long, value_name = "TEXT")]
    system: Option<String>,
    /// Send an image, a sound, a video or a document with the first message
    #[arg(short, long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// How hard the model thinks: fast, standard or deep
    #[arg(long, value_parser = tier)]
    tier: Option<Tier>,
    /// Ask for summaries of the model's reasoning
    #[arg(long)]
    reasoning: bool,
    /// Let the model use the tools of the configuration's [mcp.NAME]
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["json", "demo"])]
    mcp: Vec<String>,
    /// Print each model's answer, latency and cost as JSON
    #[arg(long, requires = "prompt")]
    json: bool,
    #[command(flatten)]
    config: ConfigArg,
    /// Answer from the built-in simulator, with no keys and no network
    #[arg(long, conflicts_with = "config")]
    demo: bool,
}

// Waiting for a line blocks this thread, so the connections have another.
#[tokio::main(worker_threads = 1)]
pub async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.models.len() < 2 || args.prompt.is_some(), "give a prompt to compare several models on");
    ensure!(
        args.models.len() < 2 || args.mcp.is_empty(),
        "--mcp takes one model, or each would use the tools"
    );
    let demo = if args.demo { Some(Demo::start().await?) } else { None };
    let config = demo.as_ref().map_or_else(|| args.config.load(), Demo::config)?;
    let models = if args.models.is_empty() { vec![usual_model(&config)?] } else { args.models.clone() };
    models.iter().try_for_each(|model| check_model(&config, model))?;
    if let Some(name) = args.mcp.iter().find(|name| !config.mcp.contains_key(*name)) {
        anyhow::bail!("there is no MCP server named `{name}`; add [mcp.{name}] to the configuration");
    }
    let blank = args.conversation(&models[0]);
    let mut first = blank.clone();
    for file in &args.attach {
        first.attach(Attachment::file(file)?);
    }
    let prompt = args.prompt()?;
    let store = if args.demo { Store::in_memory()? } else { Store::open(config.store.as_deref())? };
    let client = Client::new(config, store);
    if args.demo {
        screen::remark(Demo::NOTICE)?;
    }
    let outcome = match prompt {
        Some(prompt) if args.json || models.len() > 1 => {
            compare::run(&client, first.user(prompt), &models, args.json).await
        }
        Some(prompt) => Talk::new(&client, &args.mcp, blank, first).say(&prompt).await,
        None => Talk::new(&client, &args.mcp, blank, first).converse().await,
    };
    client.ledger().flush().await?;
    outcome
}

impl Args {
    /// Its requests are one task in the ledger.
    fn conversation(&self, model: &str) -> Conversation {
        let mut conversation = Conversation::new(model);
        conversation.task(format!(
            "chat-{}-{}",
            Timestamp::now().strftime("%Y%m%dT%H%M%S"),
            std::process::id()
        ));
        if let Some(system) = &self.system {
            conversation.instructions(system);
        }
        if let Some(tier) = self.tier {
            conversation.tier(tier);
        }
        if self.reasoning {
            conversation.summaries(true);
        }
        conversation
    }

    fn prompt(&self) -> anyhow::Result<Option<String>> {
        let prompt = match self.prompt.as_deref() {
            None => return Ok(None),
            Some("-") => String::from_utf8(read_input(None)?.into()).context("the prompt is not UTF-8")?,
            Some(prompt) => prompt.to_owned(),
        };
        ensure!(!prompt.trim().is_empty(), "the prompt is empty");
        Ok(Some(prompt))
    }
}

fn tier(name: &str) -> anyhow::Result<Tier> {
    serde_json::from_value(name.into()).ok().context("a tier is fast, standard or deep")
}

fn usual_model(config: &Config) -> anyhow::Result<String> {
    let routes = config.routes.names().filter(|name| !name.contains('*'));
    let usable = routes.chain(USUAL_MODELS).find(|model| check_model(config, model).is_ok());
    usable.map(str::to_owned).context(
        "there is no model to talk to; set OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, \
         name one with --model, or try --demo",
    )
}

/// Fails for a model that no request could reach.
fn check_model(config: &Config, model: &str) -> anyhow::Result<()> {
    let offer = config.offer(model)?;
    let missing = offer.targets.iter().find_map(|target| target.provider.missing_key.as_deref());
    missing.map_or(Ok(()), |variable| Err(anyhow::anyhow!("`{model}` has no key; set {variable}")))
}
