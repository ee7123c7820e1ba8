//! Has tools run, and shows that a repeat of the run, even on another vendor, pays nothing twice.
#![allow(clippy::print_stdout)]

use interlingua::tools::{Context, Function, ToolError};
use interlingua::{Client, Conversation, Event, Run};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The order's number.
    order: String,
    cents: u32,
}

async fn refund(Refund { order, cents }: Refund, call: Context) -> Result<String, ToolError> {
    println!("The bank is called, with the key {}", call.idempotency_key);
    Ok(format!("Refunded {cents} cents of order {order}"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::from_env()?;
    let mut chat = Conversation::new("claude-sonnet-5-5");
    chat.user("Refund the $12 of order A-7.");
    let mut run = Run::new(chat);
    run.key("ticket-7").tool(Function::new("refund", "Refunds an order", refund).keyed_by(["order"]));

    let mut events = client.run(&run).await?;
    while let Some(event) = events.next().await {
        match event {
            Event::ToolResult { output, .. } => println!("{output}"),
            Event::TextDelta { text } => print!("{text}"),
            Event::Error(error) => println!("The run stopped: {error}"),
            _ => {}
        }
    }

    // After a failure this carries on from the first step not yet done. After a success it is a replay.
    let reply = client.run(run.model("gpt-6.1-sol")).await?.finish().await?;
    println!("\nThe answer is from {}", reply.target);
    Ok(())
}
