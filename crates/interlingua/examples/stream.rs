//! Shows an answer as it comes.
#![allow(clippy::print_stdout)]

use std::io::Write;

use interlingua::{Client, Conversation, Event, Tier};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::from_env()?;
    let mut chat = Conversation::new("gemini-3.8-flash");
    chat.tier(Tier::Fast).user("Tell me a short story.");

    let mut events = client.stream(&mut chat);
    while let Some(event) = events.next().await {
        match event {
            Event::TextDelta { text } => print!("{text}"),
            Event::Completed(reply) => println!("\n{} answered, for {:?} dollars", reply.target, reply.cost),
            Event::Error(error) => return Err(error.into()),
            _ => {}
        }
        std::io::stdout().flush()?;
    }
    Ok(())
}
