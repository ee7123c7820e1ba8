//! Names the issuer on a reply's hidden pieces, for a client that holds them as they are.

use super::Origin;
use super::seal::unsign;
use crate::adapt::Stage;
use crate::model::Content;
use crate::notes::Notes;
use crate::stream::Event;

/// The last stage of a reply to a client that has no protocol, in place of a [`Seal`](super::Seal).
pub struct Stamp {
    pub origin: Origin,
    /// Leaves the signatures out, for a reply to a conversation that the client will not send again.
    pub unsigns: bool,
}

impl Stage for Stamp {
    fn event(&mut self, mut event: Event, out: &mut Vec<Event>, notes: &mut Notes) {
        if let Event::Close(content) = &mut event {
            if let (Content::Reasoning(reasoning), true) = (&mut *content, self.unsigns) {
                unsign(reasoning, notes);
            }
            self.origin.stamp(content);
        }
        out.push(event);
    }
}
