//! Where each protocol has room for opaque state.

use crate::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Carrier {
    /// Nowhere that clients send back.
    None,
    /// On the reasoning block, beside its text.
    Block,
    /// On the call or text that follows. Clients drop the reasoning itself.
    NextPart,
}

impl Carrier {
    pub fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Chat => Self::None,
            Protocol::GenerateContent => Self::NextPart,
            Protocol::Responses | Protocol::Messages | Protocol::Interactions => Self::Block,
        }
    }
}

impl Protocol {
    /// Whether the protocol has a field for reasoning state that its clients send back.
    pub(crate) fn carries_state(self) -> bool {
        Carrier::of(self) != Carrier::None
    }
}

/// Whether citations hold opaque references to the records of the vendor's tools, and so go back with them.
pub(super) fn cites_records(protocol: Protocol) -> bool {
    protocol == Protocol::Messages
}
