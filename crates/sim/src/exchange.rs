//! One request to a vendor: authenticate, check, take a script, answer, and apply the fault.

use http::request::Parts;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::context::{ALPHANUMERIC, Context, Writer, scramble};
use crate::defect::Defect;
use crate::delivery::{Delivery, EVENT_STREAM, JSON, Step};
use crate::fault::{ErrorClass, Fault};
use crate::json::Json;
use crate::models::{Model, Vendor};
use crate::record::{Outcome, Record};
use crate::rejection::{Rejection, Voice, invalid};
use crate::route::{Action, Protocol, Route};
use crate::script::Script;
use crate::state::State;
use crate::{chat, generate, interactions, messages, resources, responses, signature};

const ANTHROPIC_MAX_BYTES: usize = 32 << 20;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// `body` is `None` if it was too large to read.
pub(crate) fn handle(state: &State, head: &Parts, body: Option<&[u8]>) -> (Record, Delivery) {
    let text = String::from_utf8_lossy(body.unwrap_or_default());
    let parsed = serde_json::from_slice::<Value>(body.unwrap_or_default());
    let json = parsed.as_ref().unwrap_or(&Value::Null);
    let mut record =
        Record { method: head.method.to_string(), path: head.uri.to_string(), ..Record::default() };
    let delivery = if let Some(route) = Route::find(head) {
        let named =
            if route.protocol == Protocol::GenerateContent { route.subject } else { json["model"].text() };
        let name = named.strip_prefix("models/").unwrap_or(named);
        let account = route.account(head).unwrap_or_default();
        let mut seed = blake3::Hasher::new();
        seed.update(format!("{account} {name}").as_bytes()).update(text.as_bytes());
        let cx = Context {
            state,
            head,
            action: route.action,
            account: &account,
            body: json,
            stream: route.stream || json["stream"] == true,
            name,
            model: Model::find(name),
            seed: seed.finalize(),
            serial: state.next_serial(),
        };
        let exchange = Exchange::new(&cx, &route, &text, &mut record);
        let too_large =
            body.is_none() || (exchange.host == Vendor::Anthropic && text.len() > ANTHROPIC_MAX_BYTES);
        let unreadable = match &parsed {
            _ if too_large => Some(exchange.typical(ErrorClass::TooLarge)),
            Err(error) => Some(invalid(format!("The request body is not valid JSON: {error}"))),
            Ok(_) => None,
        };
        exchange.run(unreadable)
    } else {
        let rejection = invalid(format!("Invalid URL ({} {})", head.method, head.uri.path())).status(404);
        let mut delivery = rejection.delivery(Voice::OpenAi, "");
        delivery.outcome = Outcome::Rejected;
        record.error = Some(rejection.message);
        delivery
    };
    record.status = delivery.status;
    if state.options.record {
        signature::collect(json, &mut record.received);
        record.body = text.into_owned();
        for name in head.headers.keys() {
            let values =
                head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            record.headers.insert(name.to_string(), values.collect::<Vec<_>>().join(","));
        }
    }
    (record, delivery)
}

struct Exchange<'a> {
    cx: &'a Context<'a>,
    route: &'a Route<'a>,
    text: &'a str,
    record: &'a mut Record,
    /// The vendor whose endpoint this is. On Chat, the model decides.
    host: Vendor,
    voice: Voice,
    request_id: String,
}

impl<'a> Exchange<'a> {
    fn new(cx: &'a Context<'a>, route: &'a Route<'a>, text: &'a str, record: &'a mut Record) -> Self {
        record.account = cx.account.into();
        record.protocol = Some(route.protocol);
        record.model = cx.name.into();
        record.stream = cx.stream;
        record.attempt = matches!(route.action, Action::Generate | Action::Compact);
        let host = match route.protocol {
            Protocol::Chat if !cx.head.uri.path().starts_with("/v1beta/") => cx.model.vendor,
            Protocol::Responses => Vendor::OpenAi,
            Protocol::Messages => Vendor::Anthropic,
            Protocol::Chat | Protocol::GenerateContent | Protocol::Interactions => Vendor::Google,
        };
        let request_id = format!("req_{}", scramble(&cx.serial.to_string(), ALPHANUMERIC, 24));
        Self { cx, route, text, record, host, voice: Voice::of(route.protocol, host), request_id }
    }

    fn run(mut self, unreadable: Option<Rejection>) -> Delivery {
        let mut delivery =
            self.serve(unreadable).unwrap_or_else(|broken| self.error(broken, Outcome::Rejected));
        match self.voice {
            Voice::OpenAi => delivery.header("x-request-id", &self.request_id),
            Voice::Anthropic => delivery.header("request-id", &self.request_id),
            Voice::Google | Voice::GoogleChat | Voice::Interactions => {}
        }
        delivery
    }

    fn serve(&mut self, unreadable: Option<Rejection>) -> Result<Delivery, Rejection> {
        let (cx, protocol) = (self.cx, self.route.protocol);
        let has_prompt = self.record.attempt || cx.action == Action::Count;
        if has_prompt && let Some(Script { raw: Some(raw), delay_ms, .. }) = self.script(|s| s.raw.is_some())
        {
            let mut delivery = Delivery::raw(raw, cx.stream);
            delivery.delay_ms = delay_ms;
            return Ok(delivery);
        }
        if cx.account.is_empty() || cx.account.starts_with("bad") {
            return Err(self.typical(ErrorClass::Authentication));
        }
        if !has_prompt {
            return Ok(Delivery::json(200, &resources::serve(cx, self.route)?));
        }
        unreadable.map_or(Ok(()), Err)?;
        if cx.name.starts_with("missing-") || ![self.host, Vendor::Other].contains(&cx.model.vendor) {
            return Err(self.typical(ErrorClass::UnknownModel));
        }
        let (prompt, writer) = match protocol {
            Protocol::Chat => chat::accept(cx, self.host),
            Protocol::Responses => responses::accept(cx),
            Protocol::Messages => messages::accept(cx),
            Protocol::GenerateContent => generate::accept(cx),
            Protocol::Interactions => interactions::accept(cx),
        }?;
        let tokens = prompt.prefixes.tokens();
        if cx.action != Action::Count && tokens > cx.model.input_tokens {
            return Err(Rejection::overflow(protocol, self.host, cx.model.input_tokens, tokens));
        }

        let mut script = self.script(|script| script.raw.is_none()).unwrap_or_default();
        let mut delivery = match script.fault {
            Some(Fault::Error { class, retry_after_ms }) => {
                self.error(self.typical(class).retry_after(retry_after_ms), Outcome::Faulted)
            }
            Some(Fault::ErrorEvent { class, .. }) if !cx.stream => {
                self.error(self.typical(class), Outcome::Faulted)
            }
            _ if cx.action == Action::Count => whole(&count(protocol, tokens), script.fault.as_ref()),
            _ => {
                let policy = cx.model.cache_policy(self.host);
                let input = cx.state.cache().bill(cx.account, cx.name, &prompt.prefixes, &policy);
                let mut answer =
                    Answer::new(&prompt, cx.name, script.reply.take().unwrap_or_default(), input);
                script.defect.inspect(|defect| defect.spoil_answer(&mut answer, cx.stream));
                let mut reply = writer.reply(cx, &answer);
                script.defect.inspect(|defect| defect.spoil_reply(&mut reply));
                self.record.usage = answer.usage;
                signature::collect(&reply, &mut self.record.issued);
                if cx.stream {
                    self.stream(&*writer, &reply, &script)
                } else {
                    whole(&reply, script.fault.as_ref())
                }
            }
        };
        delivery.delay_ms = delivery.delay_ms.saturating_add(script.delay_ms);
        Ok(delivery)
    }

    fn script(&self, wanted: fn(&Script) -> bool) -> Option<Script> {
        self.cx.state.scripts().take(self.record, self.text, wanted)
    }

    fn typical(&self, class: ErrorClass) -> Rejection {
        Rejection::of(class, self.route.protocol, self.host, self.cx.name)
    }

    fn error(&mut self, rejection: Rejection, outcome: Outcome) -> Delivery {
        let mut delivery = rejection.delivery(self.voice, &self.request_id);
        delivery.outcome = outcome;
        self.record.error = Some(rejection.message);
        delivery
    }

    fn stream(&mut self, writer: &dyn Writer, reply: &Value, script: &Script) -> Delivery {
        let mut events = writer.events(self.cx, reply);
        let as_array = self.route.stream && !generate::wants_sse(self.cx);
        let mut delivery = Delivery::chunked(if as_array { JSON } else { EVENT_STREAM });
        let sent = match script.fault {
            Some(Fault::ErrorEvent { after, .. } | Fault::Stall { after, .. }) => events.count_until(after),
            Some(Fault::Cut { after } | Fault::Reset { after }) => events.count_until(after),
            _ => events.0.len() - usize::from(script.defect == Some(Defect::MissingEnd)),
        };
        let rest = events.0.split_off(sent);
        let send = |delivery: &mut Delivery, events: Vec<(_, String)>| {
            for (_, event) in events {
                if script.event_delay_ms > 0 && !delivery.steps.is_empty() {
                    delivery.steps.push_back(Step::Wait(script.event_delay_ms));
                }
                delivery.write(event);
            }
        };
        send(&mut delivery, events.0);
        match script.fault {
            Some(Fault::ErrorEvent { class, .. }) => {
                let rejection = self.typical(class);
                let voice = if self.voice == Voice::GoogleChat { Voice::Google } else { self.voice };
                delivery.write(writer.failure(reply, &rejection.body(voice, &self.request_id), sent));
                delivery.outcome = Outcome::Faulted;
                self.record.error = Some(rejection.message);
            }
            Some(Fault::Cut { .. }) if !rest.is_empty() => delivery.outcome = Outcome::Faulted,
            Some(Fault::Reset { .. }) => delivery.reset(),
            Some(Fault::Stall { ms, .. }) => {
                delivery.steps.push_back(Step::Wait(ms.unwrap_or(DAY_MS)));
                send(&mut delivery, rest);
            }
            _ => {}
        }
        delivery
    }
}

fn whole(reply: &Value, fault: Option<&Fault>) -> Delivery {
    if let Some(fault @ (Fault::Cut { .. } | Fault::Reset { .. })) = fault {
        let mut half = reply.to_string().into_bytes();
        half.truncate(half.len() / 2);
        let mut delivery = Delivery::chunked(JSON);
        delivery.write(half);
        delivery.outcome = Outcome::Faulted;
        if matches!(fault, Fault::Reset { .. }) {
            delivery.reset();
        }
        return delivery;
    }
    let mut delivery = Delivery::json(200, reply);
    if let Some(Fault::Stall { ms, .. }) = fault {
        delivery.delay_ms = ms.unwrap_or(DAY_MS);
    }
    delivery
}

fn count(protocol: Protocol, tokens: u64) -> Value {
    match protocol {
        Protocol::Messages => json!({"input_tokens": tokens}),
        Protocol::Chat | Protocol::Responses => {
            json!({"object": "response.input_tokens", "input_tokens": tokens})
        }
        Protocol::GenerateContent | Protocol::Interactions => {
            json!({"totalTokens": tokens, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": tokens}]})
        }
    }
}
