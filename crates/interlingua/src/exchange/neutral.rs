//! An exchange whose caller takes the model's own types where a gateway's client takes a codec's bytes.

use interlingua_core::codec::StreamEncoder;
use interlingua_core::failure::Failure;
use interlingua_core::model::Reply;
use interlingua_core::stream::Outlet;

use super::Exchange;
use crate::{Call, Client, Summary};

/// Answers a call whose request has no protocol. With a `listener` it streams, and the listener gets each
/// event while this future is polled.
pub(crate) async fn answer(
    client: Client,
    mut call: Call,
    listener: Option<Box<dyn StreamEncoder>>,
) -> (Summary, Result<Reply, Failure>) {
    call.request.stream = Some(listener.is_some());
    let exchange = Exchange::new(client, call, |_| listener.map(Outlet::neutral));
    let progress = exchange.progress.clone();
    let outcome = exchange.run().await;
    (progress.summary(), outcome.map(|delivered| delivered.reply))
}
