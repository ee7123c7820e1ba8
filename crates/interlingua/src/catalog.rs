//! The names that a request can give as its model.

use std::collections::HashSet;

use interlingua_core::failure::Failure;
use interlingua_core::registry::Capabilities;

use crate::Config;
use crate::routing::Target;

/// A name that can be asked for, and what stands behind it.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The name.
    pub id: String,
    /// The preferred endpoint of each model behind the name. Those without a key are here only if all lack one.
    pub targets: Vec<Target>,
}

impl Offer {
    /// Whether a provider behind the name has its key.
    pub fn is_usable(&self) -> bool {
        self.targets.iter().any(|target| target.provider.missing_key.is_none())
    }

    /// The longest input that every target with a known limit takes.
    pub fn max_input_tokens(&self) -> Option<u64> {
        self.least(|facts| facts.max_input_tokens)
    }

    /// The longest output that every target with a known limit gives.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.least(|facts| facts.max_output_tokens)
    }

    /// The input and output together that every target with a known window holds.
    pub fn context_window(&self) -> Option<u64> {
        self.least(|facts| facts.context_window)
    }

    fn least(&self, limit: fn(&Capabilities) -> Option<u64>) -> Option<u64> {
        self.targets.iter().filter_map(|target| limit(&target.capabilities)).min()
    }
}

impl Config {
    /// The routes that have no wildcard, then the registry's models, whether or not they are usable.
    pub fn offers(&self) -> Vec<Offer> {
        let routes = self.routes.names().filter(|name| !name.contains('*'));
        let mut seen = HashSet::new();
        let names = routes.chain(self.registry.models().map(|model| model.id.as_str()));
        names.filter(|name| seen.insert(*name)).filter_map(|name| self.offer(name).ok()).collect()
    }

    /// What a request for `model` would get.
    pub fn offer(&self, model: &str) -> Result<Offer, Failure> {
        let deployments = self.deployments(model)?;
        let targets = deployments.iter().filter_map(|one| one.targets(None, &self.registry).next());
        let mut offer = Offer { id: model.to_owned(), targets: targets.collect() };
        if offer.is_usable() {
            offer.targets.retain(|target| target.provider.missing_key.is_none());
        }
        Ok(offer)
    }
}
