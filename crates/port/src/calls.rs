//! Finds the SDK's calls, and rewrites their parameters.

use serde_json::{Map, Value, json};
use tree_sitter::Node;

use crate::code::{Code, Printer, quoted};
use crate::emit::resource;
use crate::file::{Doubt, File, Outcome};
use crate::lists::Role;
use crate::sketch::Sketch;
use crate::syntax::{Form, bare, field, parts};
use crate::wire::{CARRIER, is_carrier};
use crate::{Language, Subject};

/// Python's keywords that are for the SDK, and no part of the request.
const OPTIONS: &[&str] = &["timeout", "extra_headers", "extra_query", "extra_body"];

/// Members of `messages` whose counterpart, if there is one, works in another way.
const OTHER_METHODS: &[&str] = &[
    "count_tokens",
    "countTokens",
    "batches",
    "tool_runner",
    "toolRunner",
    "with_raw_response",
    "with_streaming_response",
];

pub(crate) fn methods() -> impl Iterator<Item = &'static str> {
    ["create", "stream", "parse"].into_iter().chain(OTHER_METHODS.iter().copied())
}

/// A mention of `client.messages.METHOD`.
pub(crate) struct Site<'t> {
    /// `None` where `client.messages` was put in a variable first.
    client: Option<Node<'t>>,
    callee: Node<'t>,
    pub method: &'t str,
    pub call: Option<Node<'t>>,
}

impl<'t> File<'t> {
    pub fn site(&self, callee: Node<'t>) -> Option<Site<'t>> {
        let source = self.source;
        let Form::Member(messages, method) = source.form(callee) else { return None };
        if !methods().any(|known| known == method) {
            return None;
        }
        let aliased = || self.names.values(messages)?.into_iter().map(|value| source.form(value)).next();
        let (owner, is_aliased) = match source.form(messages) {
            Form::Member(owner, "messages") => (owner, false),
            _ if let Some(Form::Member(owner, "messages")) = aliased() => (owner, true),
            _ => return None,
        };
        let client = match source.form(owner) {
            Form::Member(_, "threads") => return None,
            Form::Member(client, "beta") => client,
            _ => owner,
        };
        let call = source.call(callee).map(|(call, _)| call);
        // Other SDKs have a `messages.create` too.
        let parameters = call.and_then(|call| self.parameters(call));
        let is_whole = |list: &Node<'t>| parts(*list).into_iter().all(|part| source.entry(part).is_some());
        let is_ours = match parameters.filter(is_whole) {
            Some(list) => ["model", "messages"].iter().all(|name| source.get(list, name).is_some()),
            None => crate::names_the_vendor(source.text),
        };
        is_ours.then_some(Site { client: Some(client).filter(|_| !is_aliased), callee, method, call })
    }

    /// The keywords or the object that hold a call's parameters.
    pub fn parameters(&self, call: Node<'t>) -> Option<Node<'t>> {
        let source = self.source;
        let Form::Call(_, arguments) = source.form(call) else { return None };
        let given = match (source.language, source.form(*arguments.first()?)) {
            (Language::Python, Form::Spread(variable)) if arguments.len() == 1 => variable,
            (Language::Python, _) => return field(call, &["arguments"]),
            (Language::TypeScript, _) => *arguments.first()?,
        };
        let used_once = self.names.constant(given).filter(|_| self.names.mentions(given).len() == 2);
        Some(used_once.unwrap_or(bare(given))).filter(|object| matches!(source.form(*object), Form::Object))
    }

    pub fn port_calls(&self) {
        let members =
            self.source.nodes.iter().filter(|node| matches!(node.kind(), "attribute" | "member_expression"));
        for site in members.filter_map(|node| self.site(*node)) {
            self.settle(site.callee);
            if let Err(doubt) = self.port_call(&site) {
                let (node, line) = (site.call.unwrap_or(site.callee), doubt.node.start_position().row + 1);
                let cause = match self.source.of(doubt.node) {
                    _ if doubt.node == node => String::new(),
                    text if text.len() <= 40 && !text.contains('\n') => format!(" because of `{text}`"),
                    _ => format!(" because of line {line}"),
                };
                self.flag(
                    Subject::Call,
                    Doubt::new(node, format!("not rewritten{cause}: {}", doubt.message)),
                );
            }
        }
    }

    fn port_call(&self, site: &Site<'t>) -> Outcome<'t, ()> {
        let (source, options) = (self.source, self.options);
        if OTHER_METHODS.contains(&site.method) {
            let message = format!("`{}` has no counterpart that works in the same way", site.method);
            return Err(Doubt::new(site.call.unwrap_or(site.callee), message));
        }
        let call = site.call.ok_or_else(|| Doubt::new(site.callee, "the method is called somewhere else"))?;
        let client = site.client.ok_or_else(|| Doubt::new(call, "call the method on the client itself"))?;
        let hidden = || {
            Doubt::new(
                call,
                "its parameters are put together at run time; try `interlingua translate --emit` on a logged request",
            )
        };
        let list = self.parameters(call).ok_or_else(hidden)?;
        let entries =
            parts(list).into_iter().map(|part| source.entry(part).ok_or_else(|| Doubt::unseen(part)));
        let entries = entries.collect::<Result<Vec<_>, _>>()?;

        let mut sketch = Sketch::new(self);
        let (mut body, mut passed, mut system_blocks) = (Map::new(), Vec::new(), None);
        let mut typed_format = None;
        for (name, node) in entries.iter().map(|(name, node)| (name.as_str(), *node)) {
            let value = match name {
                "model" => self.model_name(node).unwrap_or_default().into(),
                "messages" => json!([{"role": "user", "content": CARRIER}]),
                "tools" => self.tools_in_view(node, list),
                "system" if !matches!(source.form(node), Form::List(_)) && self.items(node).is_ok() => {
                    system_blocks = Some(node);
                    continue;
                }
                "betas" => {
                    sketch
                        .doubts
                        .push(Doubt::new(node, "beta flags were left out; check what they turned on"));
                    continue;
                }
                _ if OPTIONS.contains(&name) => {
                    let message = format!("`{name}` now goes to OpenAI as it is; check what it holds");
                    sketch.doubts.extend((name != "timeout").then(|| Doubt::new(node, message)));
                    passed.push((name.to_owned(), node.into()));
                    continue;
                }
                "output_format" if let Some(format) = self.typed_format(node, &mut sketch) => {
                    typed_format = Some(node);
                    format
                }
                "output_config" if matches!(source.form(node), Form::Object) => {
                    let mut config = Map::new();
                    for part in parts(bare(node)) {
                        let (name, node) = source.entry(part).ok_or_else(|| Doubt::unseen(part))?;
                        let typed =
                            (name == "format").then(|| self.typed_format(node, &mut sketch)).flatten();
                        typed_format = typed.as_ref().map(|_| node).or(typed_format);
                        let value = typed.map_or_else(|| sketch.read(&name, node), Ok)?;
                        config.insert(name, value);
                    }
                    config.into()
                }
                _ => sketch.read(name, node)?,
            };
            body.insert(name.to_owned(), value);
        }
        if site.method == "stream" {
            body.insert("stream".into(), true.into());
        }
        let body = Value::Object(body);
        let mut translation = options.request(&body).map_err(|message| Doubt::new(call, message))?;
        translation.notes.retain(|note| !note.path.starts_with("tools["));
        sketch.doubts.extend(translation.work().map(|message| Doubt::new(call, message)));
        let mut advice = translation.advice();
        advice.extend(options.traps(&body));
        let Value::Object(mut out) = translation.value else { return Err(hidden()) };

        if site.method == "stream" {
            out.shift_remove("stream");
        }
        if let Some(format) = typed_format {
            self.place_format(format, &mut out, &mut sketch);
        }
        if let Some(node) = source.get(list, "model") {
            out.insert("model".into(), sketch.standing_for(self.port_model(node)));
        }
        if let Some(node) = source.get(list, "tools") {
            self.port_list(node, Role::Tool);
            out.insert("tools".into(), sketch.standing_for(node.into()));
            let all_strict =
                body["tools"].as_array().into_iter().flatten().all(|tool| tool["strict"] == true);
            if site.method == "parse" && options.pick(false, !all_strict) {
                sketch.doubts.push(Doubt::new(node, "`parse` on Chat Completions takes only strict tools"));
            }
        }
        if let Some(node) = source.get(list, "messages") {
            let lead = out.get(options.history()).and_then(Value::as_array).into_iter().flatten();
            let mut lead: Vec<_> =
                lead.filter(|item| !is_carrier(item)).map(|item| sketch.print(item)).collect();
            if let Some(blocks) = system_blocks {
                self.port_list(blocks, Role::Part);
                let content = sketch.standing_for(blocks.into());
                lead.push(sketch.print(&json!({"role": "system", "content": content})));
            }
            out.insert(options.history().into(), sketch.standing_for(self.port_history(node, lead)));
        }

        let printer = Printer { language: source.language, known: &|_| None };
        let members =
            out.iter().map(|(name, value)| (name.clone(), sketch.print(value))).chain(passed).collect();
        let is_keywords = list.kind() == "argument_list";
        self.edit(
            list.byte_range(),
            if is_keywords { printer.parameters(members) } else { printer.object(members) },
        );
        let callee = format!("$.{}.{}", resource(options.to), site.method);
        self.edit(site.callee.byte_range(), Code::fill(&callee, client));
        self.settle(list);
        if !call.byte_range().contains(&list.start_byte()) {
            self.report(Subject::Request, list, Vec::new());
        }
        self.report(Subject::Call, call, advice);
        sketch.doubts.into_iter().for_each(|doubt| self.flag(Subject::Request, doubt));
        Ok(())
    }

    fn model_name(&self, node: Node<'t>) -> Option<String> {
        self.source.string(self.names.definition(node).unwrap_or(node))
    }

    /// Names the new model wherever the file names the old one.
    fn port_model(&self, node: Node<'t>) -> Code {
        let new = Code::Text(quoted(self.options.model));
        if self.source.string(node).is_some() {
            return new;
        }
        match self
            .names
            .values(node)
            .filter(|values| values.iter().all(|it| self.source.string(*it).is_some()))
        {
            Some(values) => {
                let fresh = values.into_iter().filter(|value| self.settle(*value));
                fresh.for_each(|value| self.rewrite(Subject::Model, value, new.clone()));
            }
            None => {
                let message = format!(
                    "the model is chosen at run time; this call was fitted to {}",
                    self.options.model
                );
                self.flag(Subject::Model, Doubt::new(node, message));
            }
        }
        node.into()
    }

    /// The call's tools as far as they can be read, since other settings depend on them.
    fn tools_in_view(&self, node: Node<'t>, parameters: Node<'t>) -> Value {
        let mut sketch = Sketch::new(self);
        let items = self.items(node).unwrap_or_default();
        let mut tools: Vec<_> = items.iter().filter_map(|item| sketch.read("", item.node).ok()).collect();
        tools.retain(Value::is_object);
        if tools.is_empty() {
            let chosen =
                self.source.get(parameters, "tool_choice").and_then(|it| self.source.get(it, "name"));
            let name = chosen.and_then(|name| self.source.string(name)).unwrap_or(CARRIER.into());
            tools.push(json!({"name": name, "input_schema": {"type": "object"}}));
        }
        tools.into()
    }

    /// A stand-in for an output format that is given as a Pydantic class or a Zod schema.
    fn typed_format(&self, node: Node<'t>, sketch: &mut Sketch<'_, 't>) -> Option<Value> {
        let is_typed = match self.source.form(node) {
            Form::Call(callee, _) => self.source.of(callee).to_lowercase().ends_with("zodoutputformat"),
            Form::Object => false,
            _ => self.source.language == Language::Python && self.names.definition(node).is_none(),
        };
        is_typed.then(|| json!({"type": "json_schema", "schema": sketch.unknown_schema(node)}))
    }

    /// Hands the class or schema to the SDK's helper, in place of the stand-in's translation.
    fn place_format(&self, node: Node<'t>, out: &mut Map<String, Value>, sketch: &mut Sketch<'_, 't>) {
        let (source, options) = (self.source, self.options);
        let schema = match source.form(node) {
            Form::Call(_, arguments) => arguments.first().copied().unwrap_or(node),
            _ => node,
        };
        let class = self.names.mentions(schema).iter().filter_map(|name| source.parent(*name));
        let definition =
            class.into_iter().find(|it| it.kind() == "class_definition").or(self.names.definition(schema));
        let text = source.of(definition.unwrap_or(schema));
        let is_loose = text.matches(".optional()").count() > text.matches(".nullable()").count()
            || [": dict", ": Dict", "z.record("].iter().any(|open| text.contains(open));
        if is_loose {
            let message =
                "OpenAI's strict schemas have no optional fields and no open maps; use null and lists";
            sketch.doubts.push(Doubt::new(schema, message));
        }
        out.shift_remove(options.pick("text", "response_format"));
        let helper = Code::fill(&format!("{}($, \"response\")", self.zod_helper()), schema);
        let format = sketch.standing_for(self.pick(node.into(), helper));
        let (name, value) = match source.language {
            Language::Python => (options.pick("text_format", "response_format"), format),
            Language::TypeScript => {
                options.pick(("text", json!({"format": format})), ("response_format", format))
            }
        };
        out.insert(name.into(), value);
        self.settle(bare(node));
    }

    pub fn zod_helper(&self) -> &'static str {
        self.options.pick("zodTextFormat", "zodResponseFormat")
    }
}
