//! Fits a request to a target with a list of small passes, and undoes on the reply what they did.
//!
//! Every pass is deterministic and append-only: what it does to a turn depends on the target, the tools and
//! earlier turns, so a longer conversation starts with the same bytes and caches and signatures stay valid.

mod guarantee;

pub use guarantee::{Guarantees, Violation};

use crate::Protocol;
use crate::model::{Issuer, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;
use crate::stream::Event;

/// Where a request is going.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub protocol: Protocol,
    /// The model's id at the upstream.
    pub model: &'a str,
    pub capabilities: &'a Capabilities,
    /// Whose reasoning state the target takes. `None` offline, where there is no account.
    pub issuer: Option<&'a Issuer>,
}

/// A change to a reply's events. An unstreamed reply goes through it as the events of its stream.
pub trait Stage: Send {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, notes: &mut Notes);
}

/// What the passes share.
pub(crate) struct Fit<'a> {
    pub target: Target<'a>,
    /// The request as the client made it.
    pub asked: &'a Request,
    /// Whether the client speaks another protocol than the target.
    pub translates: bool,
    pub notes: Notes,
    /// What undoes the passes, in their order. A pass that changed nothing adds nothing, and with no stage
    /// a reply on the client's own protocol is relayed as it is.
    pub undo: Vec<Box<dyn Stage>>,
    /// What the reply must be checked for, once those stages have run.
    pub guarantees: Guarantees,
}

type Pass = fn(&mut Request, &mut Fit<'_>);

const PASSES: &[Pass] = &[];

/// A request that has been fitted to a target.
pub struct Adapted {
    pub request: Request,
    pub notes: Notes,
    /// The stages that the reply goes through, in order.
    pub undo: Vec<Box<dyn Stage>>,
    /// What the reply must be checked for, once those stages have run.
    pub guarantees: Guarantees,
}

/// Fits a copy of `request` to `target`. The copy shares its text with the original.
pub fn adapt(request: &Request, target: Target<'_>) -> Adapted {
    let translates = request.protocol != Some(target.protocol);
    let mut fit = Fit {
        target,
        asked: request,
        translates,
        notes: Notes::about(request.document.clone()),
        undo: Vec::new(),
        guarantees: Guarantees::default(),
    };
    let mut request = Request { model: target.model.to_owned(), ..request.clone() };
    PASSES.iter().for_each(|pass| pass(&mut request, &mut fit));
    fit.undo.reverse();
    Adapted { request, notes: fit.notes, undo: fit.undo, guarantees: fit.guarantees }
}
