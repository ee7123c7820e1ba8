//! `interlingua translate`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use bytes::Bytes;
use interlingua::{LossPolicy, Protocol};
use interlingua_core::adapt::Target;
use interlingua_core::codec::ReplyContext;
use interlingua_core::json::Document;
use interlingua_core::model::Request;
use interlingua_core::translate::{self, Translated};

use crate::setup::{ConfigArg, read_input};

#[derive(clap::Args)]
pub struct Args {
    /// chat, responses, messages, generate-content or interactions
    #[arg(long, value_name = "PROTOCOL")]
    from: Protocol,
    /// The protocol to write
    #[arg(long, value_name = "PROTOCOL")]
    to: Protocol,
    /// The model to fit a request to [default: the request's own]
    #[arg(long)]
    model: Option<String>,
    #[arg(long, value_enum, default_value_t = Kind::Request)]
    kind: Kind,
    /// Refuse a request from which even a hint would be dropped
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    config: ConfigArg,
    /// The input [default: standard input]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Request,
    Reply,
    Stream,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let input = read_input(args.file.as_deref())?;
    let Translated { body, notes, failure } = match args.kind {
        Kind::Request => request(args, input)?,
        Kind::Reply => {
            translate::reply(args.from, args.to, &Document::parse(input.clone())?, &context(args, &input))
        }
        Kind::Stream => translate::stream(args.from, args.to, [input.clone()], &context(args, &input)),
    };
    let mut errors = io::BufWriter::new(io::stderr());
    notes.iter().try_for_each(|note| writeln!(errors, "{note}"))?;
    errors.flush()?;
    let policy = if args.strict { LossPolicy::Strict } else { LossPolicy::Report };
    if let Some(note) = notes.iter().find(|note| args.kind == Kind::Request && note.refuses(policy)) {
        bail!("the request cannot be sent as {}, because of {}", args.to, note.path);
    }
    let mut out = io::stdout().lock();
    out.write_all(&body)?;
    out.write_all(if args.kind == Kind::Stream { b"" } else { b"\n" })?;
    out.flush()?;
    // An upstream's own error is translated like any reply. A cut or unreadable input is a fault.
    match failure.filter(|failure| failure.original.is_none()) {
        Some(failure) => Err(failure.into()),
        None => Ok(()),
    }
}

fn request(args: &Args, input: Bytes) -> anyhow::Result<Translated> {
    let request =
        Request::decode(args.from, input).with_context(|| format!("this is no {} request", args.from))?;
    let config = args.config.load_offline()?;
    let named = args.model.as_ref().and_then(|name| name.split_once('/'));
    let (model, preset) = match named.and_then(|(provider, model)| Some((model, config.preset_of(provider)?)))
    {
        Some((model, preset)) => (model, preset),
        None => (args.model.as_deref().unwrap_or(&request.model), None),
    };
    let capabilities = config.registry.capabilities(model, args.to, preset);
    Ok(translate::request(
        &request,
        Target { protocol: args.to, model, capabilities: &capabilities, issuer: None },
    ))
}

fn context(args: &Args, input: &[u8]) -> ReplyContext {
    ReplyContext {
        id: translate::id_of(input),
        created: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()),
        model: args.model.clone().unwrap_or_default(),
        stream_usage: true,
        echo: None,
    }
}
