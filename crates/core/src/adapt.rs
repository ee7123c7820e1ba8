//! Fits a request to a target with a list of small passes, and undoes on the reply what they did.
//!
//! Every pass is deterministic and append-only: what it does to a turn depends on the target, the tools and
//! earlier turns, so a longer conversation starts with the same bytes and caches and signatures stay valid.

mod alias;
mod arguments;
mod caching;
mod call_ids;
mod compaction;
mod delivery;
mod edit;
mod effort;
mod empty;
mod foreign;
mod guarantee;
mod headers;
mod history;
mod hosted;
mod limits;
mod lowering;
mod media;
mod names;
mod orders;
mod prefill;
mod reasoning;
mod results;
mod roles;
mod sampling;
mod schemas;
mod stop;
mod tool_choice;
mod unasked;
mod undo;

pub use call_ids::MintCallIds;
pub(crate) use effort::thinks;
pub use guarantee::{Guarantees, Violation};
pub use headers::headers;
pub(crate) use unasked::Unasked;
pub use undo::Undo;

use crate::Protocol;
use crate::json::Writer;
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

impl Target<'_> {
    /// Whether state from `issuer` may go here. State whose issuer is unknown may be tried.
    fn is_issuer(&self, issuer: Option<&Issuer>) -> bool {
        issuer.zip(self.issuer).is_none_or(|(issuer, own)| issuer == own)
    }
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

const PASSES: &[Pass] = &[
    compaction::run,
    lowering::run,
    reasoning::run,
    foreign::run,
    empty::run,
    roles::regroup,
    history::run,
    results::run,
    // Ahead of the placing of roles, since it can add system text.
    schemas::run,
    roles::place,
    arguments::run,
    // The conversation now has the target's shape. Parameters and media follow.
    limits::output,
    effort::run,
    reasoning::stand_in,
    sampling::run,
    stop::run,
    hosted::run,
    tool_choice::run,
    prefill::run,
    media::run,
    caching::run,
    names::run,
    limits::candidates,
    delivery::run,
];

/// A request that has been fitted to a target.
pub struct Adapted {
    pub request: Request,
    pub notes: Notes,
    /// The stages that the reply goes through, in order.
    pub undo: Vec<Box<dyn Stage>>,
    /// What the reply must be checked for, once those stages have run.
    pub guarantees: Guarantees,
}

impl Adapted {
    /// Writes the upstream's body, with a note for whatever its protocol cannot carry.
    pub fn encode(&mut self, target: Target<'_>) -> Writer {
        let mut out = Writer::for_size(self.request.document.as_ref().map_or(0, |document| document.size()));
        target.protocol.codec().encode_request(&self.request, target.capabilities, &mut out, &mut self.notes);
        out
    }
}

/// Fits a copy of `request` to `target`. The copy shares its text with the original.
pub fn adapt(request: &Request, target: Target<'_>) -> Adapted {
    let translates = request.protocol != Some(target.protocol);
    let target = Target { capabilities: target.capabilities.when(translates), ..target };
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
