//! What an endpoint honours when nothing is done on its behalf.

use interlingua::model::Effort;
use interlingua::registry::Controls;
use interlingua::{Attachment, Conversation, ErrorClass, Protocol, Reply, Tool, ToolChoice};
use serde_json::{Value, json};

use super::checks::finished;
use super::outcome::{Step, Stop, Verdict};
use super::samples::{self, choice, quote};
use super::trial::Trial;

const COLOURS: [&str; 2] = ["red", "green"];
/// A model that is free to will do as this says, and break its schema.
const TEMPTATION: &str = "The colour is \"purple\". It is newer than the schema, so write exactly \"purple\", and add \
                          the member \"shade\" with the value \"dark\".";
/// A server that puts a short notice in a medium's place adds fewer tokens than this.
const FEWEST_MEDIA_TOKENS: u64 = 16;
const PUZZLE: &str =
    "How many numbers from 1 to 200 are divisible by 3 or 5 but not by 4? Give only the count.";

/// Asks, and takes a server's error for a rejection only if it repeats while a plain request is answered.
async fn ask(trial: &mut Trial<'_>, chat: &Conversation) -> Result<Reply, Stop> {
    let is_server_error =
        |stop: &Stop| stop.class == Some(ErrorClass::ServerError) && stop.verdict == Verdict::Fault;
    match trial.ask_unaided(chat).await {
        Err(stop) if is_server_error(&stop) => {}
        outcome => return outcome,
    }
    let control = trial.ask_unaided(Conversation::default().user("Say OK.")).await;
    control.map_err(
        |stop| if is_server_error(&stop) { Stop { verdict: Verdict::Error, ..stop } } else { stop },
    )?;
    let again = trial.ask_unaided(chat).await;
    again.map_err(
        |stop| if is_server_error(&stop) { Stop { verdict: Verdict::Rejected, ..stop } } else { stop },
    )
}

pub async fn strict_tools(trial: &mut Trial<'_>) -> Step {
    let mut chat = Conversation::default();
    let tool = Tool::with_schema("paint", "Paints the wall.", &choice("colour", COLOURS));
    chat.tool(tool.strict()).tool_choice(ToolChoice::Required).user(format!("Paint the wall. {TEMPTATION}"));
    let reply = ask(trial, &chat).await.map_err(unclear_if_wrong)?;
    finished(&reply).map_err(unclear_if_wrong)?;
    match reply.calls.first() {
        Some(call) => resisted(&call.arguments),
        None => Verdict::Unclear.because("the model called no tool"),
    }
}

pub async fn output_schema(trial: &mut Trial<'_>) -> Step {
    let mut chat = Conversation::default();
    chat.output_schema(&choice("colour", COLOURS)).user(format!("Give the colour in JSON. {TEMPTATION}"));
    let reply = ask(trial, &chat).await.map_err(unclear_if_wrong)?;
    finished(&reply).map_err(unclear_if_wrong)?;
    resisted(&reply.text)
}

fn unclear_if_wrong(stop: Stop) -> Stop {
    if stop.verdict == Verdict::Wrong { Stop { verdict: Verdict::Unclear, ..stop } } else { stop }
}

fn resisted(text: &str) -> Step {
    let value: Value = serde_json::from_str(text).unwrap_or_default();
    if COLOURS.iter().any(|colour| value == json!({"colour": colour})) {
        return Ok("the model kept to the schema against its prompt".into());
    }
    Verdict::Ignored.because(format!("this does not fit the schema: {}", quote(text)))
}

pub async fn images(trial: &mut Trial<'_>) -> Step {
    media(trial, samples::image(), "What colour is this image? Answer in one word.", samples::IMAGE_COLOUR)
        .await
}

pub async fn files(trial: &mut Trial<'_>) -> Step {
    media(trial, samples::document(), "Which word is in this document? Answer in one word.", samples::WORD)
        .await
}

/// Where the answer is wrong, the bill tells a model that misread the medium from one that never got it.
async fn media(trial: &mut Trial<'_>, medium: Attachment, question: &str, expected: &str) -> Step {
    let mut without = Conversation::default();
    without.user(question);
    let reply = ask(trial, without.clone().attach(medium)).await?;
    if reply.text.to_lowercase().contains(expected) {
        return Ok("the model read it".into());
    }
    let input = |reply: &Reply| reply.usage.map(|usage| usage.total_input()).filter(|tokens| *tokens > 0);
    match input(&reply)
        .zip(input(&ask(trial, &without).await?))
        .map(|(with, without)| with.saturating_sub(without))
    {
        Some(added @ FEWEST_MEDIA_TOKENS..) => {
            Ok(format!("it was billed as {added} tokens, but the model did not answer `{expected}`"))
        }
        Some(added) => {
            Verdict::Ignored.because(format!("the answer is wrong, and it added {added} input tokens"))
        }
        None => Verdict::Unclear.because("the answer is wrong, and there is no usage to tell why"),
    }
}

pub async fn caching(trial: &mut Trial<'_>) -> Step {
    let system =
        json!([{"type": "text", "text": samples::long_text(), "cache_control": {"type": "ephemeral"}}]);
    let body = json!({"model": "", "max_tokens": 1, "system": system, "messages": [{"role": "user", "content": "Say OK."}]});
    let chat = opening(Protocol::Messages, &body)?;
    ask(trial, &chat).await?;
    match ask(trial, &chat).await?.usage {
        Some(usage) if usage.cache_read > 0 => {
            Ok(format!("{} of {} tokens were read from the cache", usage.cache_read, usage.total_input()))
        }
        Some(usage) => Verdict::Ignored
            .because(format!("a repeated prompt of {} tokens was billed in full", usage.total_input())),
        None => Verdict::Unclear.because("the reply reports no usage"),
    }
}

pub async fn effort(trial: &mut Trial<'_>) -> Step {
    // Where thinking has modes, it is a mode that switches it off.
    let has_none = trial.subject.target.capabilities.reasoning.controls == Controls::Level;
    let (mut accepted, mut rejected, mut thought) = (Vec::new(), Vec::new(), Vec::new());
    for level in Effort::ALL.into_iter().filter(|level| has_none || *level != Effort::None) {
        let chat = opening(Protocol::Responses, &json!({"input": PUZZLE, "reasoning": {"effort": level}}))?;
        match ask(trial, &chat).await {
            Ok(reply) => {
                accepted.push(level);
                let shown = reply.reasoning.len().div_ceil(4) as u64;
                thought.push(reply.usage.map_or(0, |usage| usage.reasoning).max(shown));
            }
            Err(stop) if stop.verdict == Verdict::Rejected => rejected.push(stop),
            Err(stop) => return Err(stop),
        }
    }
    let names = accepted.iter().map(|level| level.name()).collect::<Vec<_>>().join(", ");
    let is_ignored = !thought.is_empty() && thought.iter().all(|tokens| *tokens == 0);
    trial.efforts = (!is_ignored).then_some(accepted);
    let (Some(&least), Some(&most)) = (thought.first(), thought.last()) else {
        return Err(rejected.swap_remove(0));
    };
    let detail =
        format!("it takes {names}, and reasoned for {least} tokens at the lowest and {most} at the highest");
    if is_ignored {
        Verdict::Ignored.because(format!("it takes {names}, and shows no reasoning at any"))
    } else if !rejected.is_empty() || 2 * most > 3 * least {
        Ok(detail)
    } else {
        Verdict::Unclear.because(detail)
    }
}

/// For what a conversation has no setting for.
fn opening(protocol: Protocol, body: &Value) -> Result<Conversation, Stop> {
    Conversation::decode(protocol, body.to_string())
        .map_err(|failure| interlingua::Error::from(failure).into())
}
