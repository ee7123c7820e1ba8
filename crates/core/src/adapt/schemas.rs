//! Says the schemas of tools and of the answer in the target's dialect.
//!
//! A schema that the target cannot enforce is sent as guidance instead, and the client's promise is kept by
//! checking the reply.

mod restore;

use std::collections::HashSet;

use self::restore::{Restore, Shape};
use super::Fit;
use crate::json::{At, Document, Json, Node};
use crate::model::{
    Arguments, Block, Content, Function, Input, Located, OutputFormat, OutputSchema, Request, Role, Schema,
    Tool, ToolCall, ToolKind, ToolResult, Turn,
};
use crate::notes::NoteKind;
use crate::schema::{self, JsonMode, Output, Refusal, Rewrite, Root, Schemas, Size, WRAPPER};

const ANSWER_IN_JSON: &str = "Give your final answer as JSON alone, with no code fence and no other text.";

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let rules = &fit.target.capabilities.schemas;
    let mut pass = Pass {
        rules,
        fit,
        enforced: Size::default(),
        restore: Restore::default(),
        unenforced: HashSet::new(),
    };
    // Tools come first and in order, so that which of them fit the target's limits never depends on later turns.
    if let Some(tools) = &mut request.tools
        && let Some(fitted) = replaced(tools, |tool| pass.tool(tool))
    {
        *tools.edit() = fitted;
    }
    for turn in request.all_turns_mut() {
        if let Some(fitted) = replaced(&turn.blocks, |block| pass.block(block)) {
            turn.edit().blocks = fitted;
        }
    }
    pass.format(request);
    let Pass { restore, unenforced, .. } = pass;
    if !unenforced.is_empty() {
        guarantee_arguments(&unenforced, fit);
    }
    if restore.answer.is_some() || !restore.tools.is_empty() {
        fit.undo.push(Box::new(restore));
    }
}

/// A copy of `items` with the replacements that `replace` gives, if it gives any.
fn replaced<T: Clone>(items: &[T], mut replace: impl FnMut(&T) -> Option<T>) -> Option<Vec<T>> {
    let mut copy = None;
    for (position, item) in items.iter().enumerate() {
        if let Some(new) = replace(item) {
            copy.get_or_insert_with(|| items.to_vec())[position] = new;
        }
    }
    copy
}

/// Earlier passes may have renamed a tool, so the client's own is found by its schema.
fn guarantee_arguments(schemas: &HashSet<Json>, fit: &mut Fit<'_>) {
    let added = fit.asked.blocks().flat_map(|block| match &block.content {
        Content::Tools(tools) => &tools[..],
        _ => &[],
    });
    for function in fit.asked.tools().iter().chain(added).filter_map(Tool::as_function) {
        if let Function { name, namespace, input: Input::Json(Some(schema)), strict: Some(true), .. } =
            function
            && schemas.contains(&schema.value)
        {
            let namespace = namespace.as_ref().map(|namespace| namespace.name.clone());
            fit.guarantees.require_arguments(name.clone(), namespace, schema.value.clone());
        }
    }
}

/// Adds to the system text ahead of the conversation, where it stays put as the conversation grows. It goes in
/// a turn, since a target that wants JSON mentioned looks only there.
fn instruct(request: &mut Request, text: String) {
    let leading = request.turns.iter().take_while(|turn| turn.role.instructs()).count();
    let turn = match leading.checked_sub(1) {
        Some(last) => &mut request.turns[last],
        None => request.turns.insert_mut(0, Turn::new(Role::System, Vec::new(), At::default()).into()),
    };
    turn.edit().blocks.push(Block::text(text, At::default()));
}

struct Pass<'p, 'a> {
    fit: &'p mut Fit<'a>,
    rules: &'a Schemas,
    /// How much the target has been asked to enforce so far.
    enforced: Size,
    restore: Restore,
    /// The schemas of strict tools that the target does not wholly enforce.
    unenforced: HashSet<Json>,
}

/// How one schema can be sent.
struct Ways {
    root: Root,
    strict: bool,
    loose: bool,
    /// The client asked for values that are sure to fit.
    promised: bool,
    is_tool: bool,
}

/// A schema as it is sent.
#[derive(Default)]
struct Sent {
    /// `None` where it is unchanged.
    schema: Option<Json>,
    is_strict: bool,
    /// What the target lets through is sure to fit the client's schema.
    is_exact: bool,
    shape: Shape,
}

impl Pass<'_, '_> {
    fn block(&mut self, block: &Block) -> Option<Block> {
        let content = match &block.content {
            Content::Tools(tools) => Content::Tools(replaced(tools, |tool| self.tool(tool))?),
            Content::Result(result) => {
                let content = replaced(&result.content, |block| self.block(block))?;
                Content::Result(ToolResult { content, ..result.clone() })
            }
            Content::Call(call) if self.restore.shape(&block.content).is_some_and(|shape| shape.wrapped) => {
                let inner = call.arguments.to_object()?;
                let arguments =
                    Arguments::Object(Json::build(|out| out.object(|out| out.field(WRAPPER, inner))));
                Content::Call(ToolCall { arguments, ..call.clone() })
            }
            _ => return None,
        };
        Some(Block { content, ..block.clone() })
    }

    fn tool(&mut self, tool: &Tool) -> Option<Tool> {
        let function = tool.as_function()?;
        let Input::Json(schema) = &function.input else { return None };
        let promised = function.strict == Some(true);
        let ways = Ways {
            root: if self.rules.object_tools { Root::Arguments } else { Root::Any },
            strict: promised && self.rules.strict_tools,
            loose: true,
            promised,
            is_tool: true,
        };
        let sent = match schema {
            Some(schema) => self.send(schema, &ways)?,
            None => Sent { is_strict: ways.strict && self.admit(Size::default(), true), ..Sent::default() },
        };
        if promised && !sent.is_exact {
            self.unenforced.extend(schema.as_ref().map(|schema| schema.value.clone()));
        }
        if promised && !sent.is_strict && (!ways.strict || schema.is_none()) {
            let message = "the target cannot hold this tool to its schema, so its calls are checked here";
            self.fit.notes.changed("strict_emulated", tool.at, message);
        }
        if sent.shape.differs() {
            let namespace = function.namespace.as_ref().map(|namespace| namespace.name.clone());
            self.restore.tools.push((namespace, function.name.clone(), sent.shape));
        }
        if sent.schema.is_none() && sent.is_strict == promised {
            return None;
        }
        let mut function = Function { strict: function.strict.map(|_| sent.is_strict), ..function.clone() };
        if let (Input::Json(Some(schema)), Some(new)) = (&mut function.input, sent.schema) {
            schema.value = new;
        }
        Some(Tool { kind: ToolKind::Function(function), ..tool.clone() })
    }

    fn format(&mut self, request: &mut Request) {
        let Some(Located { value: format, at }) = request.settings.format.clone() else { return };
        let can_ask = self.rules.output_with_tools || request.tools().is_empty();
        let has_json_mode = can_ask && self.rules.json_mode != JsonMode::None;
        let mut instruction = ANSWER_IN_JSON.to_owned();
        match &format {
            OutputFormat::Json if has_json_mode => {
                if self.rules.json_mode == JsonMode::Mentioned && self.fit.translates {
                    self.fit.notes.changed(
                        "json_mentioned",
                        at,
                        "the target wants JSON asked for in words too",
                    );
                    instruct(request, instruction);
                }
                return;
            }
            OutputFormat::Json => self.fit.guarantees.require_json(),
            OutputFormat::Schema(output) => {
                if can_ask && self.output_schema(output, at, request) {
                    return;
                }
                let schema = output.schema.value.compact();
                instruction += &format!(" It must fit this JSON Schema:\n{}", schema.as_str());
                instruction
                    .extend(output.description.iter().map(|purpose| format!("\nWhat it is for: {purpose}")));
                if output.strict {
                    self.fit.guarantees.require_answer(output.schema.value.clone());
                } else if !has_json_mode {
                    self.fit.guarantees.require_json();
                }
            }
        }
        self.fit.notes.changed(
            "format_emulated",
            at,
            "the target cannot take this format here, so it is asked for in an instruction",
        );
        request.settings.edit().format = has_json_mode.then(|| Located::new(OutputFormat::Json, at));
        if !has_json_mode {
            self.restore.answer = Some(Shape { fenced: true, ..Shape::default() });
        }
        instruct(request, instruction);
    }

    /// Sends the answer's schema in the target's own field, and says whether that could be done.
    fn output_schema(&mut self, output: &OutputSchema, at: At, request: &mut Request) -> bool {
        let (strict, loose) = match self.rules.output {
            Output::None => return false,
            Output::Loose => (false, true),
            Output::Strict => (true, false),
            Output::Either => (output.strict, true),
        };
        let root = if self.rules.object_output { Root::Object } else { Root::Any };
        let ways = Ways { root, strict, loose, promised: output.strict, is_tool: false };
        let Some(sent) = self.send(&output.schema, &ways) else { return false };
        // An answer that comes in several blocks cannot be restored, and must not pass for the client's.
        if output.strict && (!sent.is_exact || sent.shape.differs()) {
            self.fit.guarantees.require_answer(output.schema.value.clone());
        }
        let strict = output.strict && sent.is_strict;
        if output.strict && self.rules.output == Output::Loose {
            self.fit.notes.changed(
                "strict_emulated",
                at,
                "the target may not keep to the schema, so the answer is checked here",
            );
        }
        if sent.schema.is_some() || strict != output.strict {
            let schema =
                Schema::new(sent.schema.unwrap_or_else(|| output.schema.value.clone()), output.schema.at);
            let format = OutputFormat::Schema(OutputSchema { schema, strict, ..output.clone() });
            request.settings.edit().format = Some(Located::new(format, at));
        }
        self.restore.answer = Some(sent.shape).filter(Shape::differs);
        true
    }

    /// Counts a schema towards the limits of one request, if there is room for it.
    fn admit(&mut self, size: Size, is_tool: bool) -> bool {
        let total = self.enforced.plus(&Size { tools: is_tool.into(), ..size });
        let has_room = total.is_within(&self.rules.most);
        if has_room {
            self.enforced = total;
        }
        has_room
    }

    /// Rewrites a schema in the first way that works, with notes. `None` is that none does.
    fn send(&mut self, schema: &Schema, ways: &Ways) -> Option<Sent> {
        if ways.strict && self.rules.strict.ignores_others && !self.fit.translates {
            return Some(Sent { is_strict: true, is_exact: true, ..Sent::default() });
        }
        let own: Document;
        let indexed = self.fit.asked.document.as_ref().and_then(|body| body.holder(schema.at, &schema.value));
        let root = match indexed {
            Some(root) => root,
            None => {
                own = schema.value.document().ok()?;
                own.root()
            }
        };
        let source = Source { root, at: schema.at };
        if ways.strict {
            let refusal = match schema::rewrite(root, &self.rules.strict, ways.root) {
                Ok(rewrite) if self.admit(rewrite.size, ways.is_tool) => {
                    return Some(self.accept(rewrite, source, true, ways.promised));
                }
                Ok(_) => Refusal {
                    place: root,
                    reason: "the request's strict schemas are past its limits",
                    is_broken: false,
                },
                Err(refusal) if refusal.is_broken => return self.reject(refusal, source),
                Err(refusal) => refusal,
            };
            let cure = if ways.promised { ", and the reply is checked here" } else { "" };
            let message = format!(
                "the target cannot enforce this schema, since {}; it is sent as guidance{cure}",
                refusal.reason
            );
            self.note(NoteKind::Changed, "strict_emulated", source, refusal.place, message);
        }
        match ways.loose.then(|| schema::rewrite(root, &self.rules.loose, ways.root))? {
            Ok(rewrite) => Some(self.accept(rewrite, source, false, ways.promised)),
            Err(refusal) => self.reject(refusal, source),
        }
    }

    fn reject(&mut self, refusal: Refusal<'_>, source: Source<'_>) -> Option<Sent> {
        let cure =
            if refusal.is_broken { "correct the schema" } else { "simplify the schema or use another model" };
        let message = format!("the target cannot take this schema: {}; {cure}", refusal.reason);
        self.note(NoteKind::Blocked, "schema_unsupported", source, refusal.place, message);
        None
    }

    fn accept(&mut self, rewrite: Rewrite<'_>, source: Source<'_>, is_strict: bool, promised: bool) -> Sent {
        let Rewrite { schema, wrapped, padding, weakened, closed, size } = rewrite;
        for constraint in &weakened {
            let (kind, message) = if promised {
                (
                    NoteKind::Changed,
                    "the target does not enforce this, so it is described to the model and checked here",
                )
            } else {
                (NoteKind::Dropped, "the target does not take this, so it is only described to the model")
            };
            self.note(kind, "schema_weakened", source, *constraint, message.into());
        }
        let changes = [
            (
                wrapped,
                "schema_wrapped",
                "the target wants a plain object at the root, so the value is wrapped in one",
            ),
            (
                padding.is_some(),
                "schema_padded",
                "the target requires every property, so null stands for one left out",
            ),
            (closed, "schema_closed", "the target allows only the properties that an object lists"),
            (schema.is_some(), "schema_rewritten", "the schema was put in the target's dialect"),
        ];
        for (_, code, message) in changes.into_iter().filter(|(happened, ..)| *happened) {
            self.fit.notes.changed(code, source.at, message);
        }
        // Which nulls are padding depends on the branch of a union, which can only be judged by its shape.
        let is_exact = is_strict
            && !self.rules.unverified
            && weakened.is_empty()
            && (padding.is_none() || size.unions == 0);
        Sent { schema, is_strict, is_exact, shape: Shape { wrapped, padding, fenced: false } }
    }

    fn note(
        &mut self,
        kind: NoteKind,
        code: &'static str,
        source: Source<'_>,
        place: Node<'_>,
        message: String,
    ) {
        let (outer, whole) = (self.fit.notes.path(source.at), place.path());
        let inner = whole.strip_prefix(&source.root.path()).unwrap_or_default().trim_start_matches('.');
        let dot = if outer.is_empty() || inner.is_empty() { "" } else { "." };
        self.fit.notes.add(kind, code, format!("{outer}{dot}{inner}"), message);
    }
}

/// A schema, and its place in the client's request.
#[derive(Clone, Copy)]
struct Source<'a> {
    root: Node<'a>,
    at: At,
}
