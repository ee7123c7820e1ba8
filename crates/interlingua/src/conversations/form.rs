//! What differs between the protocols that store conversations.

use interlingua_core::Protocol;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Json, Node, Writer};

const DAY: i64 = 24 * 60 * 60;

/// The types of the contents that Interactions takes outside any step.
const BARE_CONTENTS: [&str; 5] = ["text", "image", "audio", "video", "document"];

pub(super) struct Form {
    noun: &'static str,
    /// The member that names the reply to continue.
    pub previous: &'static str,
    /// The member that holds a reply's items.
    pub output: &'static str,
    /// How long the vendor keeps a reply, in seconds.
    pub lifetime: i64,
    /// The status and code with which the vendor refuses to continue an unknown reply.
    unknown_previous: (u16, &'static str),
    /// Whether a request can name a stored item in place of repeating it.
    pub has_references: bool,
    /// Says as one item an `input` that is the user's text or contents alone.
    pub wrap: fn(Node<'_>) -> Option<Json>,
}

const RESPONSES: Form = Form {
    noun: "response",
    previous: "previous_response_id",
    output: "output",
    lifetime: 30 * DAY,
    unknown_previous: (400, "previous_response_not_found"),
    has_references: true,
    wrap: message,
};

const INTERACTIONS: Form = Form {
    noun: "interaction",
    previous: "previous_interaction_id",
    output: "steps",
    lifetime: 55 * DAY,
    unknown_previous: (404, "not_found"),
    has_references: false,
    wrap: user_step,
};

impl Form {
    pub fn of(protocol: Protocol) -> Option<&'static Self> {
        match protocol {
            Protocol::Responses => Some(&RESPONSES),
            Protocol::Interactions => Some(&INTERACTIONS),
            Protocol::Chat | Protocol::Messages | Protocol::GenerateContent => None,
        }
    }

    pub fn output<'a>(&self, reply: Node<'a>) -> impl Iterator<Item = Node<'a>> + Clone + use<'a> {
        reply.get(self.output).into_iter().flat_map(Node::children)
    }

    pub fn not_found(&self, id: &str) -> Failure {
        not_found(self.noun, id)
    }

    pub fn previous_not_found(&self, id: &str) -> Failure {
        let (status, code) = self.unknown_previous;
        let failure = not_found(&format!("previous {}", self.noun), id).with_status(status).with_code(code);
        Failure { path: Some(self.previous.into()), ..failure }
    }
}

/// Clients look for the vendors' words "with id '…' not found".
pub(super) fn not_found(noun: &str, id: &str) -> Failure {
    let (initial, rest) = noun.split_at(1);
    let message = format!(
        "{}{rest} with id '{id:.200}' not found. It was never stored, has expired or was deleted.",
        initial.to_uppercase()
    );
    Failure::new(ErrorClass::InvalidRequest, message).with_status(404).with_code("not_found")
}

/// Whether an object's member `name` is the string `value`.
pub(super) fn says(object: Node<'_>, name: &str, value: &str) -> bool {
    object.get(name).is_some_and(|member| member.escaped() == Ok(value.as_bytes()))
}

/// Whether a reply is one hop of an answer, which only its vendor can carry on.
pub(crate) fn is_unfinished(reply: Node<'_>) -> bool {
    says(reply, "status", "requires_continuation")
}

pub(super) fn write_text(tag: &'static str, text: Node<'_>, out: &mut Writer) {
    out.object(|out| {
        out.tag("type", tag);
        out.field("text", text.json());
    });
}

pub(super) fn message(input: Node<'_>) -> Option<Json> {
    let members = |out: &mut Writer| {
        out.tag("role", "user");
        out.field("content", input.json());
    };
    input.is_string().then(|| Json::build(|out| out.object(members)))
}

fn user_step(input: Node<'_>) -> Option<Json> {
    let is_content = |node| BARE_CONTENTS.iter().any(|tag| says(node, "type", tag));
    let is_list = input.is_array() && !input.is_vacant() && input.children().all(is_content);
    let members = |out: &mut Writer| {
        out.tag("type", "user_input");
        match out.member("content") {
            out if is_list => out.value(input.json()),
            out if input.is_string() => out.array(|out| write_text("text", input, out)),
            out => out.array(|out| out.value(input.json())),
        }
    };
    (is_list || input.is_string() || is_content(input)).then(|| Json::build(|out| out.object(members)))
}
