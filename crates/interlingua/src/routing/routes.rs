//! Named lists of targets.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::Request;
use interlingua_core::registry::Registry;
use serde::Deserialize;
use toml::Spanned;

use super::Strategy;
use super::rule::When;
use super::target::Deployment;
use crate::Config;
use crate::config::{Fault, Provider};

/// A `[routes.NAME]` table, or one of its `rules`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteEntry {
    targets: Spanned<Vec<Spanned<String>>>,
    strategy: Option<Strategy>,
    weights: Option<Spanned<Vec<u32>>>,
    #[serde(default)]
    rules: Vec<RouteEntry>,
    #[serde(default)]
    when: When,
}

/// Targets, and how to order them.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub deployments: Vec<Deployment>,
    pub strategy: Strategy,
    /// One for each deployment, under [`Strategy::Weights`].
    pub weights: Vec<u32>,
}

#[derive(Debug)]
struct Route {
    name: String,
    rules: Vec<(When, Selection)>,
    otherwise: Selection,
}

/// The configured routes: exact names first, then wildcards from the most specific on.
#[derive(Debug)]
pub struct Routes(Vec<Route>);

impl RouteEntry {
    fn selection(
        &self,
        inherited: Strategy,
        deployment: impl Fn(&Spanned<String>) -> Result<Deployment, Fault>,
    ) -> Result<Selection, Fault> {
        let targets = self.targets.get_ref();
        if targets.is_empty() {
            return Err(Fault::at(
                &self.targets,
                "a route needs at least one target, written provider/model",
            ));
        }
        let implied = self.weights.as_ref().map(|_| Strategy::Weights);
        let strategy = self.strategy.or(implied).unwrap_or(inherited);
        let weights = match &self.weights {
            Some(weights) if strategy != Strategy::Weights => {
                return Err(Fault::at(weights, "`weights` needs `strategy = \"weights\"`"));
            }
            Some(weights) if weights.get_ref().len() != targets.len() => {
                return Err(Fault::at(
                    weights,
                    format!("give {} weights, one for each target", targets.len()),
                ));
            }
            Some(weights) => weights.get_ref().clone(),
            None if strategy == Strategy::Weights => vec![1; targets.len()],
            None => Vec::new(),
        };
        Ok(Selection {
            deployments: targets.iter().map(deployment).collect::<Result<_, _>>()?,
            strategy,
            weights,
        })
    }
}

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
        for (name, entry) in entries {
            if entry.when != When::default() {
                return Err(Fault::at(&name, format!("`when` belongs in a [[routes.{name}.rules]] table")));
            }
            let otherwise = entry.selection(Strategy::Order, deployment)?;
            let mut rules = Vec::new();
            for rule in entry.rules {
                if rule.when == When::default() || !rule.rules.is_empty() {
                    let message =
                        "a rule needs a `when`, such as { tier = \"deep\" }, and has no rules of its own";
                    return Err(Fault::at(&rule.targets, message));
                }
                let selection = rule.selection(otherwise.strategy, deployment)?;
                rules.push((rule.when, selection));
            }
            routes.push(Route { name: name.into_inner(), rules, otherwise });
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
    /// The targets of a request, and the number of the rule that chose them.
    pub(super) fn select(
        &self,
        request: &Request,
        key: Option<&str>,
    ) -> Result<(Cow<'_, Selection>, Option<usize>), Failure> {
        let Some(route) = self.route(&request.model) else {
            let deployments = self.deployments(&request.model)?;
            return Ok((
                Cow::Owned(Selection { deployments, strategy: Strategy::Order, weights: Vec::new() }),
                None,
            ));
        };
        let rule = route.rules.iter().position(|(when, _)| when.holds(request, key));
        let selection = rule.map_or(&route.otherwise, |index| &route.rules[index].1);
        Ok((Cow::Borrowed(selection), rule.map(|index| index + 1)))
    }

    fn route(&self, model: &str) -> Option<&Route> {
        let route = self.routes.0.iter().find(|route| matches(&route.name, model));
        let names_provider =
            model.split_once('/').is_some_and(|(provider, _)| self.providers.contains_key(provider));
        // A catch-all does not take a request that says where it should go.
        route.filter(|route| !names_provider || route.name.contains('/'))
    }

    /// What a `model` stands for, rules aside: a route, `provider/model`, or a model id in the registry.
    pub(crate) fn deployments(&self, model: &str) -> Result<Vec<Deployment>, Failure> {
        let named = || Deployment::named(model, &self.providers, &self.registry).map(|one| vec![one]);
        self.route(model).map(|route| route.otherwise.deployments.clone()).or_else(named).ok_or_else(|| {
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
