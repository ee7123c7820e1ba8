//! Settles what the vendor keeps and what it reports.

use super::Fit;
use crate::Protocol;
use crate::model::Request;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let target = fit.target;
    if fit.translates {
        // The gateway stores exchanges itself for the protocols that can read them back.
        let is_stored_here = request.protocol.is_some_and(Protocol::stores_by_default);
        if let Some(store) = request.settings.store.as_ref().filter(|store| store.value && !is_stored_here) {
            fit.notes.dropped(
                "unsupported_dropped",
                store.at,
                "the target is not asked to store the exchange",
            );
        }
        // Translation never turns on a vendor's retention.
        request.settings.edit().store = target.protocol.stores_by_default().then(|| false.into());
        request.stream = request.streams().then_some(true);
    }
    // The ledger needs usage whether or not the client asked for it.
    let wants_usage = request.streams()
        && target.protocol.usage_is_optional()
        && !target.capabilities.refuses_stream_options;
    let must_change = fit.translates || target.issuer.is_some() && request.streams();
    if must_change && request.settings.stream_usage != wants_usage.then_some(true) {
        request.settings.edit().stream_usage = wants_usage.then_some(true);
    }
}
