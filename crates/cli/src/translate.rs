//! `interlingua translate`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use interlingua::{Config, LossPolicy, Protocol};
use interlingua_core::adapt::Target;
use interlingua_core::codec::ReplyContext;
use interlingua_core::explain::{Endpoint, pin_effort};
use interlingua_core::json::Document;
use interlingua_core::model::Request;
use interlingua_core::translate::{self, Translated};
use interlingua_port::{Call, Language};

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
    /// Add the traps of this move and its cost to the notes, and pin a default effort that would change
    #[arg(long)]
    explain: bool,
    /// The model that the request was written for [default: the request's own]
    #[arg(long, value_name = "MODEL", requires = "explain")]
    from_model: Option<String>,
    /// Print a request as a program for the vendor's SDK, or as a command
    #[arg(long, value_enum)]
    emit: Option<Emit>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    Python,
    Typescript,
    Curl,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    ensure!(!args.explain || args.kind == Kind::Request, "--explain is for requests; leave out --kind");
    ensure!(args.emit.is_none() || args.kind == Kind::Request, "--emit is for requests; leave out --kind");
    let input = read_input(args.file.as_deref())?;
    let mut explanation = None;
    let Translated { body, notes, failure } = match args.kind {
        Kind::Request => request(args, input, &mut explanation)?,
        Kind::Reply => {
            translate::reply(args.from, args.to, &Document::parse(input.clone())?, &context(args, &input))
        }
        Kind::Stream => translate::stream(args.from, args.to, [input.clone()], &context(args, &input)),
    };
    let mut errors = io::BufWriter::new(io::stderr());
    notes.iter().try_for_each(|note| writeln!(errors, "{note}"))?;
    explanation.iter().try_for_each(|text| writeln!(errors, "{text}"))?;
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

fn request(args: &Args, input: Bytes, explanation: &mut Option<String>) -> anyhow::Result<Translated> {
    let mut request =
        Request::decode(args.from, input).with_context(|| format!("this is no {} request", args.from))?;
    let config = args.config.load_offline()?;
    let own = request.model.clone();
    let to = endpoint(args.to, args.model.as_deref(), &own, &config);
    if args.explain {
        let from = endpoint(args.from, args.from_model.as_deref(), &own, &config);
        *explanation = Some(crate::explain::describe(&request, from, to, &config.registry));
        request = pin_effort(&request, from, to, &config.registry);
    }
    let Endpoint { model, preset, .. } = to;
    let capabilities = config.registry.capabilities(model, args.to, preset);
    let target = Target { protocol: args.to, model, capabilities: &capabilities, issuer: None };
    let translated = translate::request(&request, target);
    let Some(emit) = args.emit else { return Ok(translated) };
    let body = Document::parse(translated.body)?;
    let call = Call { protocol: args.to, model, stream: request.stream == Some(true), body: &body };
    let code = match emit {
        Emit::Python => call.program(Language::Python),
        Emit::Typescript => call.program(Language::TypeScript),
        Emit::Curl => call.curl(),
    };
    Ok(Translated { body: code.trim_end().to_owned().into(), ..translated })
}

/// The model that is `named`, which may be as `provider/model`, or else the request's `own`.
fn endpoint<'a>(
    protocol: Protocol,
    named: Option<&'a str>,
    own: &'a str,
    config: &'a Config,
) -> Endpoint<'a> {
    let parts = named.and_then(|name| name.split_once('/'));
    let at_provider = parts.and_then(|(provider, model)| Some((model, config.preset_of(provider)?)));
    let (model, preset) = at_provider.unwrap_or((named.unwrap_or(own), None));
    Endpoint { protocol, model, preset }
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
