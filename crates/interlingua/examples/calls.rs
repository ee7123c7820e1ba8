//! Answers one vendor's tool calls, and has another vendor finish the turn.
#![allow(clippy::print_stdout)]

use interlingua::{Client, Conversation, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Weather {
    /// The city's name in English.
    city: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::from_env()?;
    let mut chat = Conversation::new("claude-sonnet-5-5");
    chat.tool(Tool::new::<Weather>("weather", "Today's weather in a city"));

    let reply = client.reply(chat.user("Do I need a coat in Oslo?")).await?;
    for call in &reply.calls {
        match call.parse::<Weather>() {
            Ok(weather) => chat.tool_result(&call.id, format!("Sleet in {}", weather.city)),
            Err(error) => chat.tool_error(&call.id, error.to_string()),
        };
    }

    let reply = client.reply(chat.model("gemini-3.8-flash")).await?;
    println!("{}", reply.text);
    Ok(())
}
