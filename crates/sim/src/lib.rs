//! A strict simulator of the OpenAI, Anthropic and Google APIs.
