//! The `interlingua` command.

mod chat;
mod demo;
mod explain;
mod import;
mod keys;
mod models;
mod parity;
mod port;
mod probe;
mod reload;
mod route;
mod serve;
mod setup;
mod signals;
mod translate;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Use any vendor's model from any LLM API.
#[derive(Parser)]
#[command(name = "interlingua", version)]
enum Command {
    /// Run the gateway
    Serve(serve::Args),
    /// Talk to a model, or compare several on one prompt
    Chat(chat::Args),
    /// Show where a request would go and what it would cost, offline
    Route(route::Args),
    /// Translate a request, reply or stream between protocols, offline
    Translate(translate::Args),
    /// Show how each protocol says the same thing, or the nearest models of other vendors
    Parity(parity::Args),
    /// Test what a model and its endpoint really do
    Probe(probe::Args),
    /// Show how to move code from Anthropic's SDK to OpenAI's, or print the patch
    Port(port::Args),
    /// List the models and routes, or show what is known of one
    Models(models::Args),
    /// Create, list and revoke the gateway's keys
    Keys(keys::Args),
    /// Report requests, tokens, cost and latency from the ledger
    Usage(usage::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Chat(args) => chat::run(args),
        Command::Route(args) => route::run(&args),
        Command::Translate(args) => translate::run(&args),
        Command::Parity(args) => parity::run(&args),
        Command::Probe(args) => match probe::run(&args) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Port(args) => port::run(&args),
        Command::Models(args) => models::run(&args),
        Command::Keys(args) => keys::run(args),
        Command::Usage(args) => usage::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error)
            if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
