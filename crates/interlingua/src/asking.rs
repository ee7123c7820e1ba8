//! What an application does with a client.

use std::borrow::BorrowMut;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::keys::Key;
use crate::store::Store;
use crate::{Client, Config, Conversation, Error, Events, Reply, SetupError, exchange};

const CONFIG_VARIABLE: &str = "INTERLINGUA_CONFIG";

impl Client {
    /// A client for each vendor whose key is set: `OPENAI_API_KEY`, `ANTHROPIC_API_KEY` or `GEMINI_API_KEY`.
    ///
    /// If `INTERLINGUA_CONFIG` names a configuration file, its providers and routes apply too.
    pub fn from_env() -> Result<Self, SetupError> {
        let file = std::env::var_os(CONFIG_VARIABLE).filter(|file| !file.is_empty());
        Self::from_config(file.map_or_else(Config::from_env, |file| Config::load(Path::new(&file)))?)
    }

    /// A client that writes no file, unless the configuration names a `store`.
    pub fn from_config(config: Config) -> Result<Self, SetupError> {
        let store =
            config.store.as_deref().map_or_else(Store::in_memory, |store| Store::open(Some(store)))?;
        Ok(Self::new(config, store))
    }

    /// Asks for the model's next turn, and adds it to the conversation. An error leaves that as it was.
    pub async fn reply(&self, conversation: &mut Conversation) -> Result<Reply, Error> {
        let (summary, outcome) = exchange::answer(self.clone(), conversation.call(self), None).await;
        conversation.conclude(summary, outcome)
    }

    /// Like [`Self::reply`], for an answer that is a `T`. The schema holds for this turn only.
    ///
    /// Where the vendor cannot enforce the schema, the answer is checked here and the model is asked again.
    pub async fn reply_as<T: JsonSchema + DeserializeOwned>(
        &self,
        conversation: &mut Conversation,
    ) -> Result<(T, Reply), Error> {
        let mut typed = conversation.clone();
        let reply = self.reply(typed.output::<T>()).await?;
        let value = reply.parse()?;
        typed.output_schema = conversation.output_schema.take();
        *conversation = typed;
        Ok((value, reply))
    }

    /// Like [`Self::reply`], as [events](crate::Event). Give it the conversation itself, rather than a
    /// reference, for a stream that can move to another task.
    pub fn stream<C: BorrowMut<Conversation>>(&self, conversation: C) -> Events<C> {
        Events::new(self, conversation)
    }

    /// The same client, with its replies and streams charged to a gateway's key and held to that key's limits.
    pub fn on_behalf_of(&self, key: Option<Arc<Key>>) -> Self {
        let mut client = self.clone();
        client.caller = key;
        client
    }

    /// What the caller's stored things are kept under.
    pub(crate) fn scope(&self) -> &str {
        self.caller.as_deref().map_or("", Key::scope)
    }
}
