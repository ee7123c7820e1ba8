//! Saves a conversation, and carries it on with another vendor.
#![allow(clippy::print_stdout)]

use interlingua::{Client, Conversation, Tier};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut chat = Conversation::new("claude-sonnet-5-5");
    chat.tier(Tier::Deep).task("trip-42").user("Plan a day in Lima.");
    Client::from_env()?.reply(&mut chat).await?;
    let saved = serde_json::to_string(&chat)?;

    // This could be another process: the JSON holds all that is needed.
    let mut chat: Conversation = serde_json::from_str(&saved)?;
    let reply = Client::from_env()?.reply(chat.model("gpt-6.1-sol").user("Make it cheaper.")).await?;
    println!("{}", reply.text);
    for note in &reply.notes {
        println!("{note}");
    }
    Ok(())
}
