//! The requests of one test to one target: within the spending cap, timed and priced.

use std::cell::Cell;
use std::time::{Duration, Instant};

use interlingua::model::Effort;
use interlingua::pricing::Bound;
use interlingua::{Client, Conversation, Decimal, Error, Event, Reply};

use super::outcome::{Outcome, Step, Stop, Test, Verdict};
use super::subject::Subject;

/// Room for some reasoning and a short answer.
const OUTPUT_LIMIT: u64 = 2048;
/// What a vendor may add to a prompt, for tools or a page.
const INPUT_MARGIN: u64 = 3000;
/// An answer that is checked here may be asked for twice more.
const MOST_ASKS: u64 = 3;

/// The money that is left, in US dollars.
pub struct Purse(Cell<Decimal>);

impl Purse {
    pub fn new(usd: Decimal) -> Self {
        Self(usd.into())
    }
}

pub struct Trial<'a> {
    pub subject: &'a Subject,
    /// The levels that the endpoint accepted, where that was tested.
    pub efforts: Option<Vec<Effort>>,
    purse: &'a Purse,
    answered: bool,
    requests: u32,
    latency: Duration,
    cost: Option<Decimal>,
}

/// How a stream delivered its reply.
#[derive(Default)]
pub struct Delivery {
    pub pieces: usize,
    pub first: Option<Duration>,
}

impl<'a> Trial<'a> {
    pub fn new(subject: &'a Subject, purse: &'a Purse) -> Self {
        Self {
            subject,
            efforts: None,
            purse,
            answered: false,
            requests: 0,
            latency: Duration::ZERO,
            cost: Some(Decimal::ZERO),
        }
    }

    /// Asks as an application would.
    pub async fn ask(&mut self, chat: &mut Conversation) -> Result<Reply, Stop> {
        self.send(&self.subject.aided, chat, None).await
    }

    pub async fn stream(&mut self, chat: &mut Conversation) -> Result<(Reply, Delivery), Stop> {
        let mut delivery = Delivery::default();
        Ok((self.send(&self.subject.aided, chat, Some(&mut delivery)).await?, delivery))
    }

    /// Asks with nothing emulated, left out or checked on the endpoint's behalf.
    pub async fn ask_unaided(&mut self, chat: &Conversation) -> Result<Reply, Stop> {
        self.send(&self.subject.unaided, &mut chat.clone(), None).await
    }

    async fn send(
        &mut self,
        client: &Client,
        chat: &mut Conversation,
        delivery: Option<&mut Delivery>,
    ) -> Result<Reply, Stop> {
        chat.model(self.subject.to_string()).task("probe").max_output_tokens(OUTPUT_LIMIT);
        let (ceiling, left) = (self.ceiling(chat), self.purse.0.get());
        if ceiling > left {
            let (ceiling, left) = (ceiling.normalize(), left.normalize());
            return Verdict::Capped
                .because(format!("a request could cost ${ceiling}, and ${left} is left of --max-usd"));
        }
        let start = Instant::now();
        let outcome = match delivery {
            Some(delivery) => read_stream(client, chat, delivery).await,
            None => client.reply(chat).await,
        };
        let cost = outcome.as_ref().map_or_else(|error| error.receipt.cost, |reply| reply.cost);
        let was_sent = outcome.as_ref().err().is_none_or(|error| error.receipt.target.is_some());
        if was_sent {
            self.purse.0.set(left - cost.unwrap_or(ceiling));
            self.cost = self.cost.zip(cost).map(|(so_far, cost)| so_far + cost);
            self.requests += 1;
            self.latency += start.elapsed();
        }
        self.answered |= outcome.is_ok();
        Ok(outcome?)
    }

    /// The most that one request can cost. It is zero where the price is unknown.
    fn ceiling(&self, chat: &Conversation) -> Decimal {
        let size = serde_json::to_vec(chat).map_or(0, |saved| saved.len() as u64);
        let bound = Bound { input: size / 2 + INPUT_MARGIN, output: OUTPUT_LIMIT, ..Bound::default() };
        let once =
            self.subject.price.as_ref().and_then(|price| price.ceiling(&bound, jiff::Timestamp::now()));
        once.unwrap_or_default() * Decimal::from(MOST_ASKS)
    }

    pub fn conclude(self, test: Test, step: Step) -> Outcome {
        let (verdict, detail) = match step {
            Ok(detail) => (if test.is_check() { Verdict::Pass } else { Verdict::Works }, detail),
            Err(stop) => (stop.verdict, stop.detail),
        };
        let fails = match verdict {
            Verdict::Pass | Verdict::Works | Verdict::Skipped => false,
            Verdict::Fault | Verdict::Error | Verdict::Capped => true,
            Verdict::Wrong | Verdict::Rejected | Verdict::Unclear => test.is_check(),
            Verdict::Ignored => self.subject.relies_on(test),
        };
        Outcome {
            test,
            verdict,
            fails,
            // It may quote the endpoint, and is shown in terminals and XML.
            detail: detail.replace(|letter: char| letter.is_control() || letter >= '\u{fffe}', " "),
            answered: self.answered,
            requests: self.requests,
            latency_ms: self.latency.as_millis().try_into().unwrap_or(u64::MAX),
            cost: self.cost.map(|cost| cost.normalize()),
            efforts: self.efforts,
        }
    }
}

async fn read_stream(
    client: &Client,
    chat: &mut Conversation,
    delivery: &mut Delivery,
) -> Result<Reply, Error> {
    let (start, mut events) = (Instant::now(), client.stream(chat));
    let mut outcome = Ok(Reply::default());
    while let Some(event) = events.next().await {
        match event {
            Event::Completed(reply) => outcome = Ok(*reply),
            Event::Error(error) => outcome = Err(error),
            Event::TextDelta { .. } => {
                delivery.pieces += 1;
                delivery.first.get_or_insert_with(|| start.elapsed());
            }
            _ => {}
        }
    }
    outcome
}
