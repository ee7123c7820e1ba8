//! Use any vendor's model from any LLM API, and switch in mid-conversation.

pub mod transport;
