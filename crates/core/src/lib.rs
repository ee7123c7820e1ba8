//! The neutral model, codecs, adaptation, registry and pricing of Interlingua.
