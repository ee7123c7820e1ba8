//! Reads a document into a Rust type.
#![allow(clippy::print_stdout)]

use interlingua::{Attachment, Client, Conversation};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Invoice {
    seller: String,
    /// In cents, with tax.
    total: u64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::from_env()?;
    let document = Attachment::bytes("text/plain", "Acme Ltd. Two anvils: $40.00 with tax.");
    let mut chat = Conversation::new("claude-sonnet-5-5");
    chat.attach(document).user("Read this invoice.");

    let (invoice, _reply) = client.reply_as::<Invoice>(&mut chat).await?;
    println!("{} is owed {} cents", invoice.seller, invoice.total);
    Ok(())
}
