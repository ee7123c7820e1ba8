//! How many tokens a request would take, by its target's own count where there is one.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::estimate::Estimate;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Document, Json, Node, Writer};
use interlingua_core::notes::{Note, NoteKind};

use crate::exchange::{http_request, new_id};
use crate::keys::Pass;
use crate::routing::{Health, Plan, Prepared, Start};
use crate::{Call, Client, Summary, conversations};

const MAX_REPLY: usize = 1 << 20;
const GOOGLE_WRAPPER: &str = "generateContentRequest";

/// The input tokens of a request.
#[derive(Clone, Debug)]
pub struct Count {
    /// How many there are.
    pub tokens: u64,
    /// The number comes from the request's lengths, not from the vendor.
    pub is_estimate: bool,
    /// The count as the caller's protocol says it.
    pub body: Bytes,
}

/// A protocol's endpoint for counting.
struct Counter {
    /// The members that it takes of a request that creates a reply.
    takes: &'static [&'static str],
    /// The member of its answer.
    total: &'static str,
}

const RESPONSES: Counter = Counter {
    takes: &[
        "model",
        "input",
        "instructions",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "reasoning",
        "text",
        "truncation",
        "conversation",
        "personality",
        "access_programs",
    ],
    total: "input_tokens",
};

const MESSAGES: Counter = Counter {
    takes: &[
        "model",
        "messages",
        "system",
        "tools",
        "tool_choice",
        "thinking",
        "output_config",
        "cache_control",
        "context_management",
        "compaction",
        "mcp_servers",
        "speed",
    ],
    total: "input_tokens",
};

const GENERATE_CONTENT: Counter = Counter {
    takes: &["contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "cachedContent"],
    total: "totalTokens",
};

impl Counter {
    fn of(protocol: Protocol) -> Option<&'static Self> {
        match protocol {
            Protocol::Responses => Some(&RESPONSES),
            Protocol::Messages => Some(&MESSAGES),
            Protocol::GenerateContent => Some(&GENERATE_CONTENT),
            Protocol::Chat | Protocol::Interactions => None,
        }
    }

    /// The path and body that count the request in `prepared`.
    fn ask(&self, prepared: &Prepared) -> Result<(String, Vec<Bytes>), Failure> {
        let (protocol, model) = (prepared.target.protocol, &prepared.target.model);
        let body = Document::parse(prepared.body.concat().into())?;
        let is_taken = |member: &Node<'_>| self.takes.iter().any(|name| member.is_named(name));
        let members = |out: &mut Writer| {
            let taken = body.root().any_case().children().filter(is_taken);
            taken.for_each(|member| out.key(member.key()).value(member.json()));
        };
        let (path, mut out) = (protocol.codec().path(model, false), Writer::for_size(body.size()));
        out.object(|out| match protocol {
            Protocol::GenerateContent => out.member(GOOGLE_WRAPPER).object(|out| {
                out.field("model", format!("models/{}", model.trim_start_matches("models/")));
                members(out);
            }),
            _ => members(out),
        });
        let path = match protocol {
            Protocol::GenerateContent => path.replace(":generateContent", ":countTokens"),
            Protocol::Messages => path + "/count_tokens",
            _ => path + "/input_tokens",
        };
        Ok((path, out.into_chunks()))
    }
}

impl Call {
    /// Reads the body of a token count. Google's is a request's contents, or a whole request in a wrapper.
    pub fn decode_count(protocol: Protocol, body: Bytes) -> Result<Self, Failure> {
        if protocol == Protocol::GenerateContent {
            let document = Document::parse(body.clone()).map_err(Failure::invalid_request)?;
            if let Some(request) = document.root().any_case().get(GOOGLE_WRAPPER) {
                return Self::decode(protocol, request.json().bytes().clone());
            }
        }
        Self::decode(protocol, body)
    }
}

impl Client {
    /// Counts a call's input for the first target that could take it. This costs nothing, stores nothing and has
    /// no bearing on a target's health.
    pub async fn count(&self, call: Call) -> (Summary, Result<Count, Failure>) {
        let mut summary = Summary { request_id: format!("req_{}", new_id()), ..Summary::default() };
        let count = self.count_into(call, &mut summary).await;
        (summary, count)
    }

    async fn count_into(&self, mut call: Call, summary: &mut Summary) -> Result<Count, Failure> {
        let (config, start) = (self.config(), Start::now());
        let admit = |key| Pass::admit(key, &config, self.store(), &call.request);
        let pass = call.key.clone().map(admit).transpose()?;
        conversations::restore(self, &mut call)?;
        let scope = call.scope().to_owned();
        self.memory.restore(&scope, &mut call.request);
        if let Some(pass) = &pass {
            pass.check_held(&call.request, &mut summary.notes)?;
        }
        let next = Plan::new(&config, &Health::default(), &call, start)?.next(&call, start.now);
        let mut prepared = next.map_err(|refused| refused.failure)?.prepared;
        summary.target = Some(prepared.target.to_string());
        summary.notes = std::mem::take(&mut prepared.notes);
        let reason = match Counter::of(prepared.target.protocol) {
            None => "its protocol counts no tokens".into(),
            Some(counter) => {
                match tokio::time::timeout(config.timeouts.connect, self.ask(counter, &mut prepared)).await {
                    Ok(Ok(count)) if prepared.target.protocol == call.protocol => return Ok(count),
                    Ok(Ok(count)) => return Ok(Count::new(call.protocol, count.tokens, false)),
                    Ok(Err(failure)) => {
                        format!("its own count failed ({}, {})", failure.class.name(), failure.status)
                    }
                    Err(_) => "its own count took too long".into(),
                }
            }
        };
        summary.notes.push(Note {
            code: "count_estimated".into(),
            kind: NoteKind::Changed,
            path: String::new(),
            message: format!("the count for {} is an estimate, since {reason}", prepared.target),
        });
        Ok(Count::new(call.protocol, Estimate::of(&prepared.request).tokens(), true))
    }

    async fn ask(&self, counter: &Counter, prepared: &mut Prepared) -> Result<Count, Failure> {
        let (path, body) = counter.ask(prepared)?;
        let request = http_request(&prepared.target, &path, std::mem::take(&mut prepared.headers), body)?;
        let (head, body) = self.transport.send(request).await?.into_parts();
        let body = body.collect(MAX_REPLY).await?;
        if !head.status.is_success() {
            return Err(Failure::from_upstream(prepared.target.protocol, head.status.as_u16(), body));
        }
        // A server that only pretends to count says zero, and the client would then never compact.
        let tokens =
            Document::parse(body.clone())?.root().count(&[counter.total]).filter(|tokens| *tokens > 0);
        let tokens = tokens.ok_or_else(|| Failure::new(ErrorClass::ServerError, "no count"))?;
        Ok(Count { tokens, is_estimate: false, body })
    }
}

impl Count {
    fn new(protocol: Protocol, tokens: u64, is_estimate: bool) -> Self {
        let members = |out: &mut Writer| {
            out.optional("object", (protocol == Protocol::Responses).then_some("response.input_tokens"));
            out.field(Counter::of(protocol).unwrap_or(&MESSAGES).total, tokens);
        };
        Self { tokens, is_estimate, body: Json::build(|out| out.object(members)).bytes().clone() }
    }
}
