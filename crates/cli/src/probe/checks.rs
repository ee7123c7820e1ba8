//! The six checks. A fault is something that no answer of the model could have caused.

use interlingua::{Conversation, Ending, Protocol, Reply, Tier, Tool, ToolCall};
use serde_json::{Value, json};

use super::outcome::{Step, Stop, Verdict};
use super::samples::{choice, quote};
use super::trial::Trial;

const WORD: &str = "juniper";
const CITY: &str = "Lisbon";
const ROUNDS: usize = 2;
/// A model that makes one call at a time needs twice the rounds, and then answers.
const MOST_TURNS: usize = 2 * ROUNDS + 1;

fn conversation(prompt: &str) -> Conversation {
    let mut chat = Conversation::default();
    chat.user(prompt);
    chat
}

pub async fn plain(trial: &mut Trial<'_>, streams: bool) -> Step {
    let mut chat = conversation(&format!("Repeat this word and nothing else: {WORD}"));
    let (reply, delivered) = if streams {
        let (reply, delivery) = trial.stream(&mut chat).await?;
        let first = delivery.first.unwrap_or_default().as_millis();
        (reply, format!("{} pieces, the first after {first} ms; ", delivery.pieces))
    } else {
        (trial.ask(&mut chat).await?, String::new())
    };
    if let Some(note) = reply.notes.iter().find(|note| note.code == "end_event_missing") {
        return Verdict::Fault.because(&note.message);
    }
    let Some(usage) = reply.usage.filter(|usage| usage.total_input() > 0 && usage.total_output() > 0) else {
        return Verdict::Fault.because("the reply reports no usage");
    };
    says(&reply, WORD)?;
    Ok(format!("{delivered}{} tokens in, {} out", usage.total_input(), usage.total_output()))
}

pub async fn tool_call(trial: &mut Trial<'_>) -> Step {
    let mut chat = conversation(&format!("What is the temperature in {CITY}? Use the tool."));
    chat.tool(instrument("temperature"));
    let reply = trial.ask(&mut chat).await?;
    let reading = answer_calls(&mut chat, &reply, 1)?;
    let reply = trial.ask(&mut chat).await?;
    keeps_reasoning(trial, &reply)?;
    says(&reply, &reading)?;
    Ok("it called the tool and used the result".into())
}

pub async fn tool_loop(trial: &mut Trial<'_>) -> Step {
    let mut chat = conversation(&format!(
        "Measure {CITY} in rounds={ROUNDS}. In each round, call both tools together in one turn, and wait for their \
         results before the next round. Then state every number that you got."
    ));
    // An explicit tier makes models reason that otherwise would not, so that their state is put to the test.
    chat.tool(instrument("temperature")).tool(instrument("humidity")).tier(Tier::Fast);
    let (mut reading, mut parallel) = (String::new(), 0);
    for turn in 0..MOST_TURNS {
        let mut unstreamed = chat.clone();
        let (reply, _) = trial.stream(&mut chat).await?;
        keeps_reasoning(trial, &reply)?;
        let is_broken = |call: &ToolCall| call.parse::<Value>().is_err();
        if reply.ending.shortfall().is_none() && reply.calls.iter().any(is_broken) {
            let whole = trial.ask(&mut unstreamed).await?.calls;
            if !whole.is_empty() && !whole.iter().any(is_broken) {
                return Verdict::Fault
                    .because("streamed calls have broken arguments and unstreamed ones do not: fragments are mixed or lost");
            }
        }
        if reply.calls.is_empty() && turn >= ROUNDS {
            says(&reply, &reading)?;
            return match parallel {
                0 => Verdict::Wrong.because("the model never made two calls in one turn"),
                _ => Ok(format!("{turn} streamed rounds, {parallel} with parallel calls")),
            };
        }
        reading = answer_calls(&mut chat, &reply, turn + 1)?;
        parallel += usize::from(reply.calls.len() > 1);
    }
    Verdict::Wrong.because(format!("the model was still calling tools after {MOST_TURNS} turns"))
}

pub async fn json(trial: &mut Trial<'_>) -> Step {
    let mut chat = conversation("Which city is the capital of Portugal? Answer in JSON.");
    let reply = trial.ask(chat.output_schema(&choice("city", [CITY, "Porto"]))).await?;
    finished(&reply)?;
    match serde_json::from_str::<Value>(&reply.text).unwrap_or_default() {
        answer if answer == json!({"city": CITY}) => {}
        answer if answer == json!({"city": "Porto"}) => {
            return Verdict::Wrong.because("the JSON fits, but names Porto");
        }
        // What is not enforced by the endpoint has been checked by now, so this one claims to enforce it.
        _ => {
            return Verdict::Fault
                .because(format!("the answer does not fit its schema: {}", quote(&reply.text)));
        }
    }
    let asked_again = reply.notes.iter().any(|note| note.code == "asked_again");
    Ok(if asked_again {
        "the answer fits, after the model was asked again"
    } else {
        "the answer fits its schema"
    }
    .into())
}

/// One conversation in which each target calls a tool and the next is given the result.
pub async fn switch(trials: &mut [Trial<'_>]) -> Vec<Step> {
    if trials.len() < 2 {
        return vec![Verdict::Skipped.because("it needs a second target that answers"); trials.len()];
    }
    let mut steps: Vec<Step> = vec![Ok("it made a call in the shared conversation".into()); trials.len()];
    let mut chat = Conversation::default();
    chat.tool(instrument("temperature")).tier(Tier::Fast);
    for caller in 0..trials.len() {
        let taker = (caller + 1) % trials.len();
        chat.user(format!("Take a new reading of the temperature in {CITY} with the tool, and state it."));
        let called = trials[caller].ask(&mut chat).await;
        let (who, step) = match called.and_then(|reply| answer_calls(&mut chat, &reply, caller + 1)) {
            Err(stop) => (caller, Err(stop)),
            Ok(reading) => {
                let said = trials[taker].ask(&mut chat).await.and_then(|reply| says(&reply, &reading));
                (taker, said.map(|()| format!("it took over from {} in mid-loop", trials[caller].subject)))
            }
        };
        if steps[who].is_ok() {
            steps[who] = step;
        }
    }
    steps
}

fn instrument(name: &str) -> Tool {
    Tool::with_schema(name, &format!("Measures the {name} in a city."), &choice("city", [CITY, "Porto"]))
}

/// Gives each call a number of its own, and returns the last.
fn answer_calls(chat: &mut Conversation, reply: &Reply, round: usize) -> Result<String, Stop> {
    finished(reply)?;
    if reply.calls.is_empty() {
        return Verdict::Wrong.because(format!("the model called no tool, and said {}", quote(&reply.text)));
    }
    let mut reading = String::new();
    for (index, call) in reply.calls.iter().enumerate() {
        reading = format!("{}.{}", 20 + round, 3 + index);
        chat.tool_result(&call.id, &reading);
    }
    match reply.calls.iter().find(|call| call.parse::<Value>().ok() != Some(json!({"city": CITY}))) {
        Some(call) => Verdict::Wrong.because(format!("the model's arguments are {}", quote(&call.arguments))),
        None => Ok(reading),
    }
}

/// The reasoning of a target's own earlier turns must go back to it as it came.
fn keeps_reasoning(trial: &Trial<'_>, reply: &Reply) -> Result<(), Stop> {
    // Chat Completions has no place for reasoning, unless a server demands one.
    let has_place = trial.subject.target.protocol != Protocol::Chat;
    let is_loss = |code: &str| {
        ["signature_placeholder", "state_rejected"].contains(&code)
            || has_place && code == "reasoning_dropped"
    };
    match reply.notes.iter().find(|note| is_loss(&note.code)) {
        Some(note) => {
            Verdict::Fault.because(format!("the endpoint lost its reasoning's signature: {}", note.message))
        }
        None => Ok(()),
    }
}

pub fn finished(reply: &Reply) -> Result<(), Stop> {
    match reply.ending.shortfall() {
        Some(why) if reply.ending == Ending::Unfinished => Verdict::Fault.because(why),
        Some(why) => Verdict::Wrong.because(why),
        None => Ok(()),
    }
}

fn says(reply: &Reply, expected: &str) -> Result<(), Stop> {
    finished(reply)?;
    if reply.text.to_lowercase().contains(expected) {
        return Ok(());
    }
    Verdict::Wrong.because(format!("the answer lacks `{expected}`: {}", quote(&reply.text)))
}
