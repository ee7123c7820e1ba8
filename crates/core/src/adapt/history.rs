//! Pairs each call with one result, under an id that is legal and unique at the target.
//!
//! A call without a result gets one that says so, and a result without a call becomes labelled text. Success
//! is never invented.

use std::collections::{HashMap, HashSet};

use super::Fit;
use crate::json::{At, Text};
use crate::model::{Block, CallKind, Content, Kept, Request, Role, ToolResult, Turn, Weight};

const NO_RESULT: &str = "No result was recorded for this call. It may or may not have run.";

/// Results are matched to a turn's calls by searching them, which this keeps quick.
const MAX_PARALLEL_CALLS: usize = 1024;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let pairs_by_id_alone = !fit.translates && !fit.target.capabilities.adjacent_results;

    let mut history = History {
        answered_somewhere: if pairs_by_id_alone { answered(request) } else { HashSet::new() },
        vendor_holds_calls: vendor_holds_history(request),
        fit,
        repaired: Vec::with_capacity(request.turns.len()),
        ids: HashMap::new(),
        calls: Vec::new(),
        overdue: HashMap::new(),
    };
    let mut answers = Vec::new();
    for turn in request.turns.drain(..) {
        if turn.role != Role::Assistant {
            answers.push(turn);
            continue;
        }
        if !answers.is_empty() {
            history.close_round(&mut answers);
        }
        history.assistant(turn);
    }
    history.close_round(&mut answers);
    request.turns = history.repaired;
}

/// The ids whose first call has a result. One that follows a second call of that id answers the second.
fn answered(request: &Request) -> HashSet<Text> {
    let (mut calls, mut answered) = (HashMap::<_, usize>::new(), HashSet::new());
    for block in request.blocks() {
        match &block.content {
            Content::Call(call) => *calls.entry(&call.id).or_default() += 1,
            Content::Result(result) if calls.get(&result.call_id) == Some(&1) => {
                _ = answered.insert(result.call_id.clone())
            }
            _ => {}
        }
    }
    answered
}

/// Whether the request continues something at the vendor, whose calls are not in sight.
fn vendor_holds_history(request: &Request) -> bool {
    let is_held =
        |block: &Block| matches!(&block.content, Content::Native(native) if native.weight == Weight::Held);
    request.settings.previous.is_some()
        || request.settings.extras.0.iter().any(|extra| extra.weight == Weight::Held)
        || request.blocks().any(is_held)
}

/// A call of the current round.
struct Call {
    client_id: Text,
    id: Text,
    name: Text,
    kind: CallKind,
    at: At,
    answered: bool,
}

struct History<'a, 'b> {
    fit: &'a mut Fit<'b>,
    repaired: Vec<Kept<Turn>>,
    /// The ids in use, with how many stand-ins each has needed.
    ids: HashMap<Text, usize>,
    calls: Vec<Call>,
    /// Where a result may come in a later round: the ids that have one, and the calls that wait for theirs.
    answered_somewhere: HashSet<Text>,
    overdue: HashMap<Text, Text>,
    vendor_holds_calls: bool,
}

impl History<'_, '_> {
    fn assistant(&mut self, mut turn: Kept<Turn>) {
        for index in 0..turn.blocks.len() {
            let Block { content: Content::Call(call), at, .. } = &turn.blocks[index] else { continue };
            let (client_id, at) = (call.id.clone(), *at);
            if self.calls.len() == MAX_PARALLEL_CALLS {
                let message = format!("a turn has more than {MAX_PARALLEL_CALLS} calls; split it");
                self.fit.notes.blocked("too_many_calls", at, message);
                break;
            }
            let id = self.legal_id(&client_id, at);
            let (name, kind) = (call.name.clone(), call.kind);
            if id.escaped() != client_id.escaped()
                && let Content::Call(call) = &mut turn.edit().blocks[index].content
            {
                call.id = id.clone();
            }
            self.calls.push(Call { client_id, id, name, kind, at, answered: false });
        }
        self.repaired.push(turn);
    }

    /// Of two equal ids the later is renamed, so earlier turns never change.
    fn legal_id(&mut self, client_id: &Text, at: At) -> Text {
        if client_id.is_empty() && !self.fit.translates {
            return Text::default();
        }
        let rule = &self.fit.target.capabilities.call_id;
        let mut id = client_id.clone();
        let mut is_legal = rule.allows(&id);
        while !is_legal || self.ids.contains_key(&id) {
            let round = self.ids.entry(client_id.clone()).or_default();
            *round += 1;
            (id, is_legal) = (rule.id_alias(client_id, *round), true);
        }
        if id != *client_id {
            let why =
                if client_id.is_empty() { "needs an id" } else { "refuses this id, or has seen it before" };
            self.fit.notes.changed("call_id_aliased", at, format!("the target {why}; sent `{id}`"));
        }
        self.ids.insert(id.clone(), 0);
        id
    }

    /// Takes the turns between the model's calls and its next turn.
    fn close_round(&mut self, answers: &mut Vec<Kept<Turn>>) {
        let mut places = Vec::new();
        let (mut after_other, mut out_of_order) = (false, false);
        for turn in answers.iter_mut() {
            for index in 0..turn.blocks.len() {
                let Some(result) = turn.blocks[index].as_result() else {
                    after_other = true;
                    continue;
                };
                out_of_order |= after_other;
                if let Some(place) = self.place_of(result) {
                    self.calls[place].answered = true;
                    places.push(place);
                    self.pair(turn, index, place);
                } else if let Some(id) = self.overdue.remove(&result.call_id) {
                    places.push(usize::MAX);
                    set_id(turn, index, &id);
                } else if self.vendor_holds_calls {
                    places.push(usize::MAX);
                } else {
                    let block = &mut turn.edit().blocks[index];
                    self.fit.notes.changed(
                        "result_as_text",
                        block.at,
                        "no call waits for this result; sent as text",
                    );
                    places.push(STRAY);
                    out_of_order = true;
                }
            }
        }
        let missing = self.missing_results();
        let must_move =
            out_of_order && (self.fit.target.capabilities.adjacent_results || places.contains(&STRAY));
        if !missing.is_empty() || must_move || self.fit.translates && !places.is_empty() {
            gather(answers, places, missing);
        }
        self.repaired.append(answers);
    }

    /// The call that a result answers: by id, or by name where the protocol gave none.
    fn place_of(&self, result: &ToolResult) -> Option<usize> {
        let first =
            |fits: &dyn Fn(&Call) -> bool| self.calls.iter().position(|call| !call.answered && fits(call));
        let lacks_id = |call: &Call| result.call_id.is_empty() || call.client_id.is_empty();
        first(&|call| !lacks_id(call) && call.client_id == result.call_id).or_else(|| {
            first(&|call| lacks_id(call) && result.name.as_ref().is_none_or(|name| *name == call.name))
        })
    }

    fn pair(&self, turn: &mut Kept<Turn>, index: usize, place: usize) {
        let call = &self.calls[place];
        if self.fit.translates || call.id.escaped() != call.client_id.escaped() {
            set_id(turn, index, &call.id);
        }
        if self.fit.translates
            && let Content::Result(result) = &mut turn.edit().blocks[index].content
        {
            (result.name, result.kind) = (Some(call.name.clone()), call.kind);
        }
    }

    /// Ends the round, with a result for each call that will get none.
    fn missing_results(&mut self) -> Vec<(usize, Block)> {
        let mut missing = Vec::new();
        for (place, call) in self.calls.drain(..).enumerate().filter(|(_, call)| !call.answered) {
            if self.answered_somewhere.contains(&call.client_id) && call.id == call.client_id {
                self.overdue.insert(call.client_id, call.id);
                continue;
            }
            self.fit.notes.changed("result_added", call.at, "this call has no result; sent one that says so");
            let content = vec![Block::text(NO_RESULT, call.at)];
            let result = ToolResult {
                call_id: call.id,
                name: Some(call.name),
                kind: call.kind,
                content,
                is_error: true,
            };
            missing.push((place, Block::new(Content::Result(result), call.at)));
        }
        missing
    }
}

/// The place of a result that answers nothing.
const STRAY: usize = usize::MAX - 1;

fn set_id(turn: &mut Kept<Turn>, index: usize, id: &Text) {
    if turn.blocks[index].as_result().is_some_and(|result| result.call_id != *id)
        && let Content::Result(result) = &mut turn.edit().blocks[index].content
    {
        result.call_id = id.clone();
    }
}

/// Puts a round's results into its first turn, in call order and ahead of anything else. `places` has an entry
/// for each result in `answers`.
fn gather(answers: &mut Vec<Kept<Turn>>, places: Vec<usize>, mut results: Vec<(usize, Block)>) {
    let mut places = places.into_iter();
    let shares_a_turn =
        answers.first().is_some_and(|turn| turn.blocks.iter().any(|block| block.as_result().is_some()));
    for turn in answers.iter_mut().filter(|turn| turn.blocks.iter().any(|block| block.as_result().is_some()))
    {
        let blocks = &mut turn.edit().blocks;
        for block in std::mem::take(blocks) {
            match block.as_result().and_then(|_| places.next()) {
                None => blocks.push(block),
                Some(STRAY) => blocks.extend(as_text(block)),
                Some(place) => results.push((place, block)),
            }
        }
    }
    results.sort_by_key(|(place, _)| *place);
    let results = results.into_iter().map(|(_, block)| block);
    match answers.first_mut() {
        Some(first) if shares_a_turn => first.edit().blocks.splice(..0, results).for_each(drop),
        _ => {
            let results: Vec<_> = results.collect();
            let at = results.first().map(|block| block.at).unwrap_or_default();
            answers.insert(0, Turn::new(Role::User, results, at).into());
        }
    }
    answers.retain(|turn| !turn.blocks.is_empty());
}

fn as_text(block: Block) -> Vec<Block> {
    let Content::Result(result) = block.content else { return vec![block] };
    let outcome = if result.is_error { "Error from" } else { "Result of" };
    let tool = result.name.map(|name| format!(" to {name}")).unwrap_or_default();
    let label = Block::text(format!("[{outcome} the earlier call {}{tool}:]", result.call_id), block.at);
    [label].into_iter().chain(result.content).collect()
}
