//! Says how hard to think in the levels, modes and budgets that the target takes.

use super::Fit;
use crate::model::{Effort, Located, Request, Settings, Thinking};
use crate::registry::{Controls, Mode, ReasoningRules, When};

/// The thinking budget that each level stands for.
const BUDGETS: [(Effort, u64); 6] = [
    (Effort::Minimal, 512),
    (Effort::Low, 2048),
    (Effort::Medium, 8192),
    (Effort::High, 16_384),
    (Effort::Xhigh, 32_768),
    (Effort::Max, 65_536),
];

/// What a request says about reasoning.
#[derive(Clone, Copy, Default, PartialEq)]
struct Ask {
    mode: Option<Thinking>,
    level: Option<Effort>,
}

/// What to send, or else the closest that there is and why it falls short.
type Fitted = Result<Ask, (Ask, &'static str)>;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let rules = &fit.target.capabilities.reasoning;
    let limit = request.settings.max_output_tokens.as_ref().map(|limit| limit.value);
    let model = Model { rules, limit: limit.filter(|_| rules.budget_below_limit) };
    make_way_for_tools(request, model, fit);
    let asked = Ask::of(&request.settings);
    let fitted = if asked.is_off() { model.off(asked) } else { model.on(asked, fit.translates) };
    let (Ok(sent) | Err((sent, _))) = fitted;
    if sent != asked {
        let settings = request.settings.edit();
        let mode_at = settings.thinking.as_ref().map(|mode| mode.at);
        let level_at = settings.effort.as_ref().map(|level| level.at);
        let changed_level = level_at.filter(|_| sent.level != asked.level);
        let at = changed_level.or(mode_at).or(level_at).unwrap_or_default();
        settings.thinking = sent.mode.map(|mode| Located::new(mode, mode_at.unwrap_or(at)));
        settings.effort = sent.level.map(|level| Located::new(level, level_at.unwrap_or(at)));
        match fitted {
            Ok(_) => fit.notes.changed("effort_changed", at, format!("sent {}", sent.describe())),
            Err((_, why)) => {
                fit.notes.dropped("effort_dropped", at, format!("{why}; sent {}", sent.describe()))
            }
        }
    }
    summaries(request, model, sent, fit);
}

/// Reasoning is a hint and tools are not. Routing prefers an endpoint that takes both.
fn make_way_for_tools(request: &mut Request, model: Model<'_>, fit: &mut Fit<'_>) {
    let off = Ask { mode: None, level: Some(Effort::None) };
    if fit.target.capabilities.tools.functions == When::WithoutThinking
        && thinks(&request.settings, model.rules)
        && model.off(off).is_ok()
        && let Some(tool) = request.tools().iter().find(|tool| tool.as_function().is_some())
    {
        let at = request.settings.effort.as_ref().map_or(tool.at, |effort| effort.at);
        fit.notes.dropped("reasoning_off_for_tools", at, "this endpoint takes tools only with reasoning off");
        let settings = request.settings.edit();
        (settings.thinking, settings.effort) = (None, Some(Located::new(Effort::None, at)));
    }
}

fn summaries(request: &mut Request, model: Model<'_>, sent: Ask, fit: &mut Fit<'_>) {
    let Some(wanted) = request.settings.summaries.clone() else { return };
    let thinks = thinks(&request.settings, model.rules);
    if !thinks && (fit.translates || !model.can_think()) {
        request.settings.edit().summaries = None;
        if wanted.value {
            fit.notes.dropped("summaries_dropped", wanted.at, "the model does no reasoning to summarise");
        }
    } else if wanted.value
        && fit.translates
        && sent.mode.is_none()
        && model.rules.controls == Controls::ModeAndLevel
        && model.has(Mode::Adaptive)
    {
        // Summaries are an option of the mode, so the default mode has to be spelled out.
        request.settings.edit().thinking = Some(Located::new(Thinking::Adaptive, wanted.at));
    }
}

/// Whether the model will think, going by settings that have been fitted to it.
pub(crate) fn thinks(settings: &Settings, rules: &ReasoningRules) -> bool {
    match Ask::of(settings) {
        Ask { mode: Some(Thinking::Off), .. } | Ask { level: Some(Effort::None), .. } => false,
        Ask { mode: Some(_), .. } => true,
        Ask { level, .. } => {
            rules.on_by_default || level.is_some() && rules.controls != Controls::ModeAndLevel
        }
    }
}

/// Whether settings that have been fitted to the model meet a condition.
pub(super) fn meets(when: When, settings: &Settings, rules: &ReasoningRules) -> bool {
    match when {
        When::Always => true,
        When::WithoutBudget => !matches!(Ask::of(settings).mode, Some(Thinking::Budget(_))),
        When::WithoutThinking => !thinks(settings, rules),
        When::Never => false,
    }
}

impl Ask {
    fn of(settings: &Settings) -> Self {
        Self {
            mode: settings.thinking.as_ref().map(|mode| mode.value),
            level: settings.effort.as_ref().map(|level| level.value),
        }
    }

    fn is_off(self) -> bool {
        matches!(self.mode, Some(Thinking::Off | Thinking::BetweenTools)) || self.level == Some(Effort::None)
    }

    fn describe(self) -> String {
        let mode = self.mode.map(|mode| match mode {
            Thinking::Off => "thinking off".into(),
            Thinking::BetweenTools => "thinking between tools only".into(),
            Thinking::Adaptive => "adaptive thinking".into(),
            Thinking::Budget(tokens) => format!("a thinking budget of {tokens} tokens"),
        });
        let level = self.level.map(|level| format!("effort `{}`", level.name()));
        let said = mode.into_iter().chain(level).reduce(|mode, level| format!("{mode} with {level}"));
        said.unwrap_or_else(|| "no reasoning setting".into())
    }
}

/// A model's rules, and the output limit that a budget must stay below.
#[derive(Clone, Copy)]
struct Model<'a> {
    rules: &'a ReasoningRules,
    limit: Option<u64>,
}

impl Model<'_> {
    fn off(self, asked: Ask) -> Fitted {
        let between = self.has(Mode::BetweenTools).then_some(Thinking::BetweenTools);
        let off = self.has(Mode::Off).then_some(Thinking::Off);
        let mode = if asked.mode == Some(Thinking::BetweenTools) { between.or(off) } else { off.or(between) };
        if mode.is_some() {
            let beside =
                |level: &Effort| *level != Effort::None && self.rules.controls == Controls::ModeAndLevel;
            let level = asked.level.filter(beside).and_then(|level| self.nearest(level));
            let highest = self.rules.off_up_to.unwrap_or(Effort::Max);
            return Ok(Ask { mode, level: level.map(|level| level.min(highest)) });
        }
        if self.levels().contains(&Effort::None) {
            return Ok(Ask { mode: None, level: Some(Effort::None) });
        }
        if !self.can_think() {
            return Ok(Ask::default());
        }
        let level = self.nearest(Effort::Minimal);
        let mode = self.budget(1).filter(|_| level.is_none());
        Err((Ask { mode, level }, "the model cannot be told not to reason"))
    }

    fn on(self, asked: Ask, translates: bool) -> Fitted {
        if asked == Ask::default() {
            return Ok(asked);
        }
        let tokens = if let Some(Thinking::Budget(tokens)) = asked.mode { Some(tokens) } else { None };
        let adaptive = self.has(Mode::Adaptive).then_some(Thinking::Adaptive);
        let budget = tokens.and_then(|tokens| self.budget(tokens));
        // A level that the client did not name is needed only where its mode cannot be sent.
        let implied = match tokens {
            Some(tokens) => budget.is_none().then(|| level_of(tokens)),
            None => (adaptive.is_none() && !self.rules.on_by_default).then_some(Effort::Medium),
        };
        let wanted = asked.level.map(|level| self.untiered(level)).or(implied);
        let level = wanted.and_then(|level| self.nearest(level));
        let as_budget = || self.budget(budget_of(wanted?));
        // A tier switches thinking on, and so does a level in a protocol that has no mode beside it.
        let asks_for_thinking = asked.mode.is_some()
            || translates
            || asked.level.is_some_and(|level| Effort::TIERS.contains(&level));
        let mode = match self.rules.controls {
            Controls::Level => None,
            Controls::ModeOrLevel if level.is_some() => None,
            Controls::ModeOrLevel => budget.or_else(as_budget).or(adaptive),
            Controls::ModeAndLevel if !asks_for_thinking => None,
            Controls::ModeAndLevel => budget.or(adaptive).or_else(as_budget),
        };
        let sent = Ask { mode, level };
        if sent != Ask::default() || wanted.is_none() {
            Ok(sent)
        } else if self.has(Mode::Budget) && self.budget(1).is_none() {
            Err((sent, "the output limit leaves no room for thinking"))
        } else {
            Err((sent, "the model takes no such setting"))
        }
    }

    fn has(self, mode: Mode) -> bool {
        self.rules.controls != Controls::Level
            && self.rules.modes.as_ref().is_none_or(|all| all.contains(&mode))
    }

    fn levels(&self) -> &[Effort] {
        self.rules.efforts.as_deref().unwrap_or(&Effort::ALL)
    }

    fn can_think(self) -> bool {
        self.rules.on_by_default
            || !self.levels().is_empty()
            || self.has(Mode::Adaptive)
            || self.has(Mode::Budget)
    }

    fn untiered(self, level: Effort) -> Effort {
        self.rules.tiers.get(&level).copied().unwrap_or(match level {
            Effort::Fast => Effort::Low,
            Effort::Standard => Effort::Medium,
            Effort::Deep => Effort::High,
            level => level,
        })
    }

    /// The closest level that the model takes, and the cheaper of two. Reasoning that is wanted stays on.
    fn nearest(self, wanted: Effort) -> Option<Effort> {
        let wanted = self.untiered(wanted);
        let levels = self.levels().iter().copied().filter(|level| *level != Effort::None || wanted == *level);
        levels.min_by_key(|level| ((*level as u8).abs_diff(wanted as u8), *level))
    }

    /// The closest budget that the model takes. One that must shrink leaves a quarter of the limit to the answer.
    fn budget(self, wanted: u64) -> Option<Thinking> {
        let fits = |tokens: u64| self.limit.is_none_or(|limit| tokens < limit);
        let wanted = self.limit.filter(|_| !fits(wanted)).map_or(wanted, |limit| limit / 4 * 3);
        let tokens = wanted.min(self.rules.max_budget.unwrap_or(u64::MAX)).max(self.rules.min_budget);
        (self.has(Mode::Budget) && fits(tokens)).then_some(Thinking::Budget(tokens))
    }
}

fn level_of(tokens: u64) -> Effort {
    BUDGETS.iter().rfind(|(_, budget)| *budget <= tokens).map_or(Effort::Minimal, |(level, _)| *level)
}

fn budget_of(wanted: Effort) -> u64 {
    BUDGETS.iter().find(|(level, _)| *level == wanted).map_or(0, |(_, budget)| *budget)
}
