//! Runs the simulator until it is interrupted.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use interlingua_sim::{Options, Simulator};

/// A strict simulator of the OpenAI, Anthropic and Google APIs. Prints its URL, then serves.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Keep totals but no requests, for long runs
    #[arg(long)]
    no_record: bool,
    /// Accept any reasoning signature, such as those of real vendors
    #[arg(long)]
    no_signature_checks: bool,
}

async fn serve(arguments: &Arguments) -> io::Result<()> {
    let options = Options {
        listen: arguments.listen,
        record: !arguments.no_record,
        check_signatures: !arguments.no_signature_checks,
        control: true,
    };
    let simulator = Simulator::start_with(options).await?;
    writeln!(io::stdout(), "{}", simulator.url())?;
    tokio::signal::ctrl_c().await
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match serve(&arguments).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: cannot serve on {}: {error}", arguments.listen);
            ExitCode::FAILURE
        }
    }
}
