//! Named lists of targets.

use std::collections::BTreeMap;
use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::registry::Registry;
use serde::Deserialize;
use toml::Spanned;

use super::target::Deployment;
use crate::Config;
use crate::config::{Fault, Provider};

/// A `[routes.NAME]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteEntry {
    targets: Spanned<Vec<Spanned<String>>>,
}

#[derive(Debug)]
struct Route {
    name: String,
    deployments: Vec<Deployment>,
}

/// The configured routes: exact names first, then wildcards from the most specific on.
#[derive(Debug)]
pub struct Routes(Vec<Route>);

impl Routes {
    pub(crate) fn check(
        entries: BTreeMap<Spanned<String>, RouteEntry>,
        providers: &BTreeMap<String, Arc<Provider>>,
        registry: &Registry,
    ) -> Result<Self, Fault> {
        let deployment = |name: &Spanned<String>| {
            Deployment::named(name.get_ref(), providers, registry).ok_or_else(|| {
                let known = providers.keys().cloned().collect::<Vec<_>>().join(", ");
                Fault::at(
                    name,
                    format!("`{name}` is no known model; write provider/model, with one of {known}"),
                )
            })
        };
        let mut routes = Vec::new();
        for (name, RouteEntry { targets }) in entries {
            if targets.get_ref().is_empty() {
                return Err(Fault::at(&targets, "a route needs at least one target, written provider/model"));
            }
            let deployments = targets.get_ref().iter().map(deployment).collect::<Result<_, _>>()?;
            routes.push(Route { name: name.into_inner(), deployments });
        }
        routes.sort_by_key(|route| {
            (route.name.contains('*'), std::cmp::Reverse(route.name.replace('*', "").len()))
        });
        Ok(Self(routes))
    }

    /// The routes' names, wildcards included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|route| route.name.as_str())
    }
}

impl Config {
    /// What a request's `model` stands for: a route, `provider/model`, or a model id in the registry.
    pub(crate) fn deployments(&self, model: &str) -> Result<Vec<Deployment>, Failure> {
        let route = self.routes.0.iter().find(|route| matches(&route.name, model));
        let names_provider =
            model.split_once('/').is_some_and(|(provider, _)| self.providers.contains_key(provider));
        // A catch-all does not take a request that says where it should go.
        let route = route.filter(|route| !names_provider || route.name.contains('/'));
        let named = || Deployment::named(model, &self.providers, &self.registry).map(|one| vec![one]);
        route.map(|route| route.deployments.clone()).or_else(named).ok_or_else(|| {
            let message = format!(
                "the model `{model}` is no route and is not in the registry; write it as provider/model, or see \
                 `interlingua models`"
            );
            Failure { path: Some("model".into()), ..Failure::new(ErrorClass::UnknownModel, message) }
        })
    }
}

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inside
        .and_then(|inside| middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
