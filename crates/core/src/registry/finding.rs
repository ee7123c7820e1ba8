//! What one server was seen to do with one model, which outranks what is documented.

use std::sync::{Arc, OnceLock};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Capabilities, MediaRule};
use crate::Protocol;
use crate::model::Effort;
use crate::schema::Output;

/// What became of a feature that a request used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Support {
    Works,
    /// The request was answered as if it had not used the feature.
    Ignored,
    Rejected,
}

/// The result of probing. A feature that is `None` was not settled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    /// The server's base URL. The same model elsewhere is not affected.
    pub base_url: String,
    pub model: String,
    pub protocol: Protocol,
    pub date: Date,
    pub strict_tools: Option<Support>,
    pub output_schema: Option<Support>,
    pub images: Option<Support>,
    pub files: Option<Support>,
    pub caching: Option<Support>,
    /// The levels that were accepted.
    pub efforts: Option<Vec<Effort>>,
    /// The first facts that this was laid over, and the result.
    #[serde(skip)]
    applied: OnceLock<[Arc<Capabilities>; 2]>,
}

impl Finding {
    /// One that has settled nothing yet.
    pub fn new(base_url: &str, model: &str, protocol: Protocol, date: Date) -> Self {
        Self {
            base_url: base_url.into(),
            model: model.into(),
            protocol,
            date,
            strict_tools: None,
            output_schema: None,
            images: None,
            files: None,
            caching: None,
            efforts: None,
            applied: OnceLock::new(),
        }
    }

    pub fn is_about(&self, base_url: &str, model: &str, protocol: Protocol) -> bool {
        self.protocol == protocol && self.model == model && self.base_url == base_url
    }

    /// `documented`, corrected by what was seen.
    pub fn over(&self, documented: &Arc<Capabilities>) -> Arc<Capabilities> {
        let correct = || {
            let mut facts = Capabilities::clone(documented);
            self.correct(&mut facts);
            facts.assumed.iter_mut().for_each(|assumed| self.correct(assumed));
            Arc::new(facts)
        };
        let [first, corrected] = self.applied.get_or_init(|| [documented.clone(), correct()]);
        if Arc::ptr_eq(first, documented) { corrected.clone() } else { correct() }
    }

    fn correct(&self, facts: &mut Capabilities) {
        let schemas = &mut facts.schemas;
        match self.strict_tools {
            // A call that fits does not prove that all will, so what was checked stays checked.
            Some(Support::Works) if !schemas.strict_tools => {
                (schemas.strict_tools, schemas.unverified) = (true, true);
            }
            Some(Support::Ignored | Support::Rejected) => schemas.strict_tools = false,
            Some(Support::Works) | None => {}
        }
        if self.output_schema.is_some_and(|support| support != Support::Works) {
            schemas.output = Output::None;
        }
        correct_media(&mut facts.media.image, self.images, "image/png");
        correct_media(&mut facts.media.document, self.files, "application/pdf");
        if self.caching == Some(Support::Rejected) {
            (facts.cache.max_markers, facts.cache.needs_markers) = (Some(0), false);
        }
        if let Some(efforts) = &self.efforts {
            facts.reasoning.efforts = Some(efforts.clone());
        }
    }
}

fn correct_media(rule: &mut MediaRule, support: Option<Support>, tried: &str) {
    match (support, &mut rule.types) {
        (Some(Support::Works), Some(types)) if types.is_empty() => types.push(tried.into()),
        (Some(Support::Ignored | Support::Rejected), types) => *types = Some(Vec::new()),
        _ => {}
    }
}
