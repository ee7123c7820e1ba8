//! Lowers freeform, namespaced and deferred tools to plain functions, and raises their calls again.

use std::collections::{HashMap, HashSet};

use super::{Fit, Stage, alias, edit};
use crate::json::{At, Json, Text};
use crate::model::{
    Arguments, Block, CallKind, Content, Function, Grammar, HostedKind, Input, Request, Schema, Tool,
    ToolCall, ToolChoice, ToolKind,
};
use crate::notes::Notes;
use crate::stream::Event;

/// The name under which a client's own tool search is offered.
const SEARCH: &str = "tool_search";

/// Which sorts of tool the target lacks.
#[derive(Clone, Copy)]
struct Lacks {
    freeform: bool,
    namespaces: bool,
    deferral: bool,
}

impl Lacks {
    fn kind(self, kind: CallKind) -> bool {
        kind == CallKind::Freeform && self.freeform || kind == CallKind::ToolSearch && self.deferral
    }

    fn tool(self, tool: &Tool) -> bool {
        match &tool.kind {
            ToolKind::Function(function) => {
                self.kind(kind_of(function))
                    || function.namespace.is_some() && self.namespaces
                    || function.deferred && self.deferral
            }
            ToolKind::Hosted(hosted) => hosted.kind == HostedKind::ToolSearch && self.deferral,
            ToolKind::Native(_) => false,
        }
    }

    fn block(self, block: &Block) -> bool {
        match &block.content {
            Content::Call(call) => self.kind(call.kind) || call.namespace.is_some() && self.namespaces,
            Content::Result(result) => self.kind(result.kind),
            Content::Tools(_) | Content::ToolReference(_) => self.deferral,
            _ => false,
        }
    }
}

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    let lacks = Lacks {
        freeform: !capabilities.freeform_tools,
        namespaces: !capabilities.tool_namespaces,
        // Each vendor records a search in blocks of its own, so deferral does not cross protocols.
        deferral: !capabilities.deferred_tools || fit.translates,
    };
    let added = added_tools(request, lacks, &mut fit.notes);
    if !added.is_empty() {
        request.tools.get_or_insert_default().edit().extend(added);
    }
    let plain = request.tools().iter().filter_map(Tool::as_function).filter(|one| one.namespace.is_none());
    let has_namespaces = lacks.namespaces && request.tools().iter().any(|tool| lacks.tool(tool));
    let names = Names(plain.filter(|_| has_namespaces).map(|function| function.name.clone()).collect());
    let mut raise = Raise::default();
    if let Some(tools) = request.tools.as_mut().filter(|tools| tools.iter().any(|tool| lacks.tool(tool))) {
        tools
            .edit()
            .retain_mut(|tool| !lacks.tool(tool) || lower(tool, lacks, &names, &mut raise, &mut fit.notes));
        if let Some(choice) = request.settings.edit().tool_choice.as_mut().filter(|_| lacks.namespaces) {
            flatten_choice(&mut choice.value, fit.asked.tools(), &names);
        }
    }
    if let Some(tools) = request.tools.as_mut().filter(|tools| tools.source(fit.target.protocol).is_none()) {
        remove_repeats(tools.edit(), &mut fit.notes);
    }
    edit::blocks(
        request,
        |block| lacks.block(block),
        |block| {
            match &mut block.content {
                Content::Call(call) => lower_call(call, lacks, &names),
                Content::Result(result) => result.kind = CallKind::Function,
                Content::ToolReference(name) => {
                    block.content = Content::text(format!("The tool {name} is available."))
                }
                Content::Tools(tools) => {
                    let offered = tools.iter().filter_map(Tool::as_function).map(|function| match &function
                        .namespace
                    {
                        Some(namespace) if lacks.namespaces => {
                            names.flat(&namespace.name, &function.name).to_string()
                        }
                        _ => function.name.to_string(),
                    });
                    let offered = offered.collect::<Vec<_>>().join(", ");
                    block.content = Content::text(format!("These tools are available: {offered}"));
                }
                _ => {}
            }
            true
        },
    );
    if !raise.originals.is_empty() {
        fit.undo.push(Box::new(raise));
    }
}

/// A choice may name a tool of a namespace by its own name alone, unless a plain tool has that name.
fn flatten_choice(choice: &mut ToolChoice, tools: &[Tool], names: &Names) {
    let mut members = HashMap::<_, Vec<_>>::new();
    for function in tools.iter().filter_map(Tool::as_function).filter(|one| !names.0.contains(&one.name)) {
        let flat = function.namespace.as_ref().map(|namespace| names.flat(&namespace.name, &function.name));
        members.entry(&function.name).or_default().extend(flat);
    }
    let flat = |name: &Text| {
        members.get(name).filter(|all| !all.is_empty()).cloned().unwrap_or_else(|| vec![name.clone()])
    };
    match choice {
        ToolChoice::Named { name, namespace } => match (namespace.take(), &flat(name)[..]) {
            (Some(namespace), _) => *name = names.flat(&namespace, name),
            (None, [only]) => *name = only.clone(),
            (None, several) => *choice = ToolChoice::Allowed { names: several.to_vec(), required: true },
        },
        ToolChoice::Allowed { names, .. } => *names = names.iter().flat_map(flat).collect(),
        _ => {}
    }
}

/// The tools that the conversation adds on its way, which this target must be offered from the start.
fn added_tools(request: &Request, lacks: Lacks, notes: &mut Notes) -> Vec<Tool> {
    let mut added = Vec::new();
    for block in request.blocks().filter(|_| lacks.deferral) {
        if let Content::Tools(tools) = &block.content {
            notes.changed(
                "tools_offered_up_front",
                block.at,
                "the target takes tools only ahead of the conversation",
            );
            added.extend(tools.iter().cloned());
        }
    }
    added
}

/// A search can find one tool twice, and vendors refuse two of one name.
fn remove_repeats(tools: &mut Vec<Tool>, notes: &mut Notes) {
    let mut seen = HashSet::with_capacity(tools.len());
    tools.retain(|tool| {
        let Some(function) = tool.as_function() else { return true };
        let is_new =
            seen.insert((function.namespace.as_ref().map(|one| one.name.clone()), function.name.clone()));
        if !is_new {
            notes.changed(
                "tool_repeated",
                tool.at,
                "an earlier tool has this name, and only that one was sent",
            );
        }
        is_new
    });
}

/// The names of the tools that have no namespace.
struct Names(HashSet<Text>);

impl Names {
    fn flat(&self, namespace: &Text, name: &Text) -> Text {
        let flat = Text::join([namespace, name], "__");
        // With `__` inside the name, two pairs could join to the same words.
        if !self.0.contains(&flat) && !name.to_str().contains("__") {
            return flat;
        }
        format!("{flat}_{}", alias::digest(namespace.escaped(), 0, 4)).into()
    }
}

fn kind_of(function: &Function) -> CallKind {
    match function.input {
        Input::Json(_) => CallKind::Function,
        Input::Freeform(_) => CallKind::Freeform,
        Input::ToolSearch(_) => CallKind::ToolSearch,
    }
}

/// Returns whether the tool is still needed.
fn lower(tool: &mut Tool, lacks: Lacks, names: &Names, raise: &mut Raise, notes: &mut Notes) -> bool {
    let ToolKind::Function(function) = &mut tool.kind else {
        notes.changed("tool_lowered", tool.at, "all tools are offered up front, so no search is needed");
        return false;
    };
    notes.changed("tool_lowered", tool.at, "sent as a plain function");
    function.deferred &= !lacks.deferral;
    let mut original = Original { name: function.name.detached(), namespace: None, kind: CallKind::Function };
    if lacks.kind(kind_of(function)) {
        original.kind = kind_of(function);
        function.input = Input::Json(match std::mem::take(&mut function.input) {
            Input::Freeform(grammar) => Some(freeform_schema(grammar, tool.at, notes)),
            Input::ToolSearch(schema) | Input::Json(schema) => {
                function.name = SEARCH.into();
                schema
            }
        });
    }
    if let Some(namespace) = function.namespace.take_if(|_| lacks.namespaces) {
        function.name = names.flat(&namespace.name, &function.name);
        let about = namespace.description.iter().chain(&function.description).filter(|text| !text.is_empty());
        function.description = Some(Text::join(about, "\n\n")).filter(|text| !text.is_empty());
        original.namespace = Some(namespace.name.detached());
    }
    if original.namespace.is_some() || original.kind != CallKind::Function {
        raise.originals.entry(function.name.detached()).or_insert(original);
    }
    true
}

fn freeform_schema(grammar: Option<Grammar>, at: At, notes: &mut Notes) -> Schema {
    let description = match grammar {
        None => "The tool's whole input, as plain text.".to_owned(),
        Some(Grammar { syntax, definition }) => {
            notes.dropped("grammar_not_enforced", at, "the model is shown the grammar, but not held to it");
            format!("The tool's whole input, as plain text that follows this {syntax} grammar:\n{definition}")
        }
    };
    let schema = Json::build(|out| {
        out.object(|out| {
            out.tag("type", "object");
            out.member("properties").object(|out| {
                out.member("input").object(|out| {
                    out.tag("type", "string");
                    out.field("description", description);
                });
            });
            out.field("required", &["input"][..]);
            out.field("additionalProperties", false);
        });
    });
    Schema::new(schema, at)
}

fn lower_call(call: &mut ToolCall, lacks: Lacks, names: &Names) {
    if lacks.kind(call.kind) {
        if std::mem::take(&mut call.kind) == CallKind::Freeform {
            call.arguments = wrapped(&call.arguments);
        } else {
            call.name = SEARCH.into();
        }
    }
    if let Some(namespace) = call.namespace.take_if(|_| lacks.namespaces) {
        call.name = names.flat(&namespace, &call.name);
    }
}

/// A freeform call's input as the arguments of a function.
pub(super) fn wrapped(input: &Arguments) -> Arguments {
    Arguments::Object(Json::build(|out| out.object(|out| out.field("input", input.to_text()))))
}

struct Original {
    name: Text,
    namespace: Option<Text>,
    kind: CallKind,
}

#[derive(Default)]
struct Raise {
    originals: HashMap<Text, Original>,
    /// A freeform call's input is known only when its JSON wrapper is whole.
    holding: bool,
}

impl Stage for Raise {
    fn event(&mut self, mut event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        if let Event::Open(Content::Call(call)) | Event::Close(Content::Call(call)) = &mut event
            && let Some(original) = self.originals.get(&call.name)
        {
            (call.name, call.namespace) = (original.name.clone(), original.namespace.clone());
            if original.kind != CallKind::Function {
                call.kind = original.kind;
                self.holding = original.kind == CallKind::Freeform;
            }
        }
        match event {
            Event::Close(Content::Call(mut call)) if std::mem::take(&mut self.holding) => {
                let wrapper = call.arguments.to_object().and_then(|object| object.document().ok());
                let input = wrapper.and_then(|wrapper| wrapper.root().get("input")?.text().ok());
                call.arguments = Arguments::Text(input.unwrap_or_else(|| call.arguments.to_text()));
                out.extend(Event::of_block(Content::Call(call)));
            }
            _ if self.holding => {}
            event => out.push(event),
        }
    }
}
