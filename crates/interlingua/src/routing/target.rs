//! A model at a provider, on one endpoint.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use interlingua_core::model::Issuer;
use interlingua_core::registry::{Capabilities, Registry};
use interlingua_core::{Protocol, adapt};

use crate::config::Provider;

/// A model at a provider.
#[derive(Clone, Debug)]
pub(crate) struct Deployment {
    pub provider: Arc<Provider>,
    pub model: String,
}

impl Deployment {
    /// Resolves `provider/model` or a model id in the registry.
    pub fn named(
        name: &str,
        providers: &BTreeMap<String, Arc<Provider>>,
        registry: &Registry,
    ) -> Option<Self> {
        let at = |provider: &Arc<Provider>, model: &str| Self {
            provider: provider.clone(),
            model: model.to_owned(),
        };
        if let Some((provider, model)) = name.split_once('/').filter(|(_, model)| !model.is_empty())
            && let Some(provider) = providers.get(provider)
        {
            return Some(at(provider, model));
        }
        let model = registry.model(name)?;
        let stands_in = |provider: &&Arc<Provider>| match &provider.preset {
            Some(preset) => *preset == model.vendor,
            None => model.endpoints.first().is_none_or(|native| provider.protocols.contains(native)),
        };
        let vendor = providers.get(&model.vendor);
        let mut candidates = vendor.into_iter().chain(providers.values().filter(stands_in));
        candidates
            .find(|provider| provider.missing_key.is_none())
            .or(vendor)
            .map(|provider| at(provider, name))
    }

    /// The endpoints to try, the client's own protocol first since nothing is lost on it.
    pub fn targets(&self, client: Option<Protocol>, registry: &Registry) -> impl Iterator<Item = Target> {
        let known = registry.model(&self.model).map_or(&[][..], |model| &model.endpoints);
        let mut protocols = self.provider.protocols.clone();
        if protocols.iter().any(|protocol| known.contains(protocol)) {
            protocols.retain(|protocol| known.contains(protocol));
        }
        // A vendor's imitation of another's API is its last resort, even for a client of that API.
        let vendor = known.first().map(|native| native.vendor());
        let imitates = |protocol: Protocol| vendor.is_some_and(|vendor| vendor != protocol.vendor());
        protocols.sort_by_key(|protocol| (imitates(*protocol), Some(*protocol) != client));
        protocols.into_iter().map(move |protocol| {
            let capabilities = registry.capabilities(&self.model, protocol, self.provider.preset.as_deref());
            let found = registry.finding(self.provider.base_url(), &self.model, protocol);
            let capabilities = found.map(|found| found.over(&capabilities)).unwrap_or(capabilities);
            let account = &self.provider.account;
            let issuer = if capabilities.state.bound_to_model {
                Issuer(format!("{account}/{}", self.model).into())
            } else {
                Issuer(account.clone())
            };
            Target {
                provider: self.provider.clone(),
                model: self.model.clone(),
                protocol,
                capabilities,
                issuer,
            }
        })
    }
}

/// Where one attempt goes.
#[derive(Clone, Debug)]
pub struct Target {
    /// Whose endpoint it is.
    pub provider: Arc<Provider>,
    /// The model's id at the provider.
    pub model: String,
    /// The endpoint's protocol.
    pub protocol: Protocol,
    /// What the model takes at this endpoint.
    pub capabilities: Arc<Capabilities>,
    /// Whose reasoning state it takes back.
    pub issuer: Issuer,
}

impl Target {
    /// This target as adaptation sees it.
    pub fn facts(&self) -> adapt::Target<'_> {
        let Self { model, protocol, capabilities, issuer, .. } = self;
        adapt::Target { protocol: *protocol, model, capabilities, issuer: Some(issuer) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider.name, self.model)
    }
}
