//! Rewrites imports of the SDK, and the uses of what they bring in.

use std::collections::BTreeSet;

use tree_sitter::Node;

use crate::code::{Code, last_line, newline_of};
use crate::file::{Doubt, File};
use crate::syntax::{Form, field, parts};
use crate::{Language, Subject};

/// What both SDKs export under one name.
const SHARED: &[&str] = &[
    "APIError",
    "APIStatusError",
    "APITimeoutError",
    "APIConnectionError",
    "APIConnectionTimeoutError",
    "APIUserAbortError",
    "BadRequestError",
    "AuthenticationError",
    "PermissionDeniedError",
    "NotFoundError",
    "ConflictError",
    "UnprocessableEntityError",
    "RateLimitError",
    "InternalServerError",
    "NOT_GIVEN",
    "NotGiven",
    "Omit",
    "omit",
    "Timeout",
];

const RENAMED: &[(&str, &str)] =
    &[("Anthropic", "OpenAI"), ("AsyncAnthropic", "AsyncOpenAI"), ("AnthropicError", "OpenAIError")];

/// A type's names in the old SDK, and its counterpart for Responses and for Chat Completions.
type Types = &'static [(&'static [&'static str], &'static str, &'static str)];

const PYTHON_TYPES: Types = &[
    (&["MessageParam", "ToolResultBlockParam"], "ResponseInputItemParam", "ChatCompletionMessageParam"),
    (&["ToolParam", "ToolUnionParam"], "ToolParam", "ChatCompletionToolParam"),
];

const TYPESCRIPT_TYPES: Types = &[
    (&["MessageParam", "ToolResultBlockParam"], "Responses.ResponseInputItem", "ChatCompletionMessageParam"),
    (&["Tool", "ToolUnion"], "Responses.Tool", "ChatCompletionTool"),
    (&["ToolUseBlock"], "Responses.ResponseFunctionToolCall", "ChatCompletionMessageFunctionToolCall"),
    (&["TextBlock"], "Responses.ResponseOutputMessage", "ChatCompletionMessage"),
];

/// A name that an import brings in.
struct Imported<'t> {
    /// The import's own words for it, with any alias.
    clause: Node<'t>,
    local: Node<'t>,
    /// Its name in the SDK. A whole module has none.
    name: Option<&'t str>,
}

impl<'t> File<'t> {
    pub fn port_imports(&self) {
        let source = self.source;
        for node in source.nodes.iter().copied() {
            let module = match node.kind() {
                "import_from_statement" => {
                    field(node, &["module_name"]).map(|name| source.of(name).to_owned())
                }
                "import_statement" if source.language == Language::Python => {
                    let mut names =
                        parts(node).into_iter().map(|it| source.of(field(it, &["name"]).unwrap_or(it)));
                    names.find(|name| is_sdk(name)).map(String::from)
                }
                "import_statement" => field(node, &["source"]).and_then(|name| source.string(name)),
                "arguments" | "export_statement" => {
                    let is_package = |it: &Node<'t>| {
                        source.string(*it).is_some_and(|it| it.starts_with('@') && is_sdk(&it))
                    };
                    if let Some(name) = parts(node).into_iter().find(is_package) {
                        self.flag(
                            Subject::Import,
                            Doubt::new(name, "load `openai` here, and make an `OpenAI` client"),
                        );
                    }
                    None
                }
                _ => None,
            };
            if let Some(module) = module.filter(|module| is_sdk(module)) {
                self.port_import(node, &module);
            }
        }
    }

    fn imported(&self, statement: Node<'t>) -> Vec<Imported<'t>> {
        let source = self.source;
        let named = |clause: Node<'t>| {
            let name = field(clause, &["name"]).unwrap_or(clause);
            let local =
                field(clause, &["alias"]).or(source.inside(name).find(|it| it.kind() == "identifier"))?;
            let is_module = statement.kind() == "import_statement" && source.language == Language::Python;
            Some(Imported { clause, local, name: (!is_module).then(|| source.of(name)) })
        };
        if source.language == Language::Python {
            return statement
                .children_by_field_name("name", &mut statement.walk())
                .filter_map(named)
                .collect();
        }
        let clauses =
            source.inside(statement).filter_map(|node| match (source.parent(node)?.kind(), node.kind()) {
                (_, "import_specifier") => named(node),
                ("import_clause", "identifier") => {
                    Some(Imported { clause: node, local: node, name: Some("Anthropic") })
                }
                ("namespace_import", _) => Some(Imported { clause: node, local: node, name: None }),
                _ => None,
            });
        clauses.collect()
    }

    fn port_import(&self, statement: Node<'t>, module: &str) {
        let source = self.source;
        let imported = self.imported(statement);
        let (mut lines, mut is_needed) = (BTreeSet::new(), imported.is_empty());
        let is_type_only = source.of(statement).starts_with("import type ");
        for item in &imported {
            let uses = self.names.mentions(item.local).iter().copied();
            let uses: Vec<_> = uses.filter(|it| !statement.byte_range().contains(&it.start_byte())).collect();
            let is_foreign = item.name.is_none()
                && source.language == Language::Python
                && !is_sdk(source.of(field(item.clause, &["name"]).unwrap_or(item.clause)));
            if is_foreign {
                lines.insert(format!("import {}", source.of(item.clause)));
                continue;
            }
            // An import that is not used here may be used by the file's importers.
            is_needed |= uses.is_empty();
            for mention in uses {
                match self.port_use(mention, item.name, module) {
                    Ok(line) if is_type_only => _ = lines.insert(line.replacen("import ", "import type ", 1)),
                    Ok(line) => _ = lines.insert(line),
                    Err(doubt) => {
                        is_needed = true;
                        self.flag(Subject::Import, doubt);
                    }
                }
            }
        }
        lines.retain(|line| !line.is_empty());
        if is_needed {
            let message = "some of what this brings in was not ported; remove it once nothing uses it";
            self.flag(Subject::Import, Doubt::new(statement, message));
        }
        let new = lines.into_iter().filter(|line| self.is_first_import(line)).map(Code::Text);
        let all: Vec<_> = new.chain(is_needed.then(|| source.of(statement).into())).collect();
        if all.len() > usize::from(is_needed) || !is_needed {
            let before = last_line(&source.text[..statement.start_byte()]);
            let between = if before.trim().is_empty() {
                format!("{}{before}", newline_of(source.text))
            } else {
                "; ".into()
            };
            let code = all.into_iter().flat_map(|line| [between.as_str().into(), line]).skip(1).collect();
            self.rewrite(Subject::Import, statement, Code::Joined(code));
        }
    }

    /// Whether an import may be written. TypeScript refuses one that it already has.
    fn is_first_import(&self, line: &str) -> bool {
        let is_client = line.contains(" OpenAI from ");
        let is_there =
            || self.source.text.contains("import OpenAI") || self.source.text.contains("import { OpenAI }");
        self.source.language == Language::Python || !is_client || !is_there() && self.settle(self.source.root)
    }

    /// Rewrites one use of an imported name, and gives the import that it now needs.
    fn port_use(&self, mention: Node<'t>, name: Option<&'t str>, module: &str) -> Result<String, Doubt<'t>> {
        let (source, options) = (self.source, self.options);
        let is_python = source.language == Language::Python;
        // Modules and namespaces lead to the name that is meant.
        let (mut node, mut last) = (mention, name.unwrap_or_default());
        while (last.is_empty() || matches!(last, "types" | "Messages") || !is_python && last == "Anthropic")
            && let Some(member) = source.member(node)
        {
            (node, last) = member;
        }
        let unknown =
            || Doubt::new(node, format!("`{}` has no direct counterpart in OpenAI's SDK", source.of(node)));
        if last.to_lowercase().ends_with("zodoutputformat") {
            source.call(node).filter(|(call, _)| self.is_settled(*call)).ok_or_else(unknown)?;
            return Ok(format!("import {{ {} }} from \"openai/helpers/zod\";", self.zod_helper()));
        }
        let renamed = RENAMED.iter().find(|(old, _)| *old == last).map(|(_, new)| *new);
        let export = renamed.or(SHARED.iter().copied().find(|shared| *shared == last));
        let export = export.filter(|_| is_python || module.starts_with("@anthropic-ai/sdk"));
        let types =
            self.pick(PYTHON_TYPES, TYPESCRIPT_TYPES).iter().find(|(names, ..)| names.contains(&last));
        let types = types.filter(|_| source.call(node).is_none() && source.member(node).is_none());
        let client = "import OpenAI from \"openai\";".to_owned();
        let (new, import) = match (export, types.map(|(_, responses, chat)| options.pick(*responses, *chat)))
        {
            (Some(new), _) if is_python && name.is_none() => {
                (format!("openai.{new}"), "import openai".into())
            }
            (Some(new), _) if is_python => (new.into(), format!("from openai import {new}")),
            (Some("OpenAI"), _) => ("OpenAI".into(), client),
            (Some(new), _) => (format!("OpenAI.{new}"), client),
            (_, Some(new)) if is_python => {
                (new.into(), format!("from openai.types.{} import {new}", options.pick("responses", "chat")))
            }
            (_, Some(new)) => (format!("OpenAI.{new}"), client),
            _ => return Err(unknown()),
        };
        self.edit(node.byte_range(), Code::Text(new));
        match source.call(node).filter(|_| last.ends_with("Anthropic")) {
            Some((call, arguments)) => self.port_client(call, &arguments),
            None if source.of(node) != last || renamed.is_some() || types.is_some() => {
                self.report(Subject::Import, node, Vec::new())
            }
            None => {}
        }
        Ok(import)
    }

    fn port_client(&self, call: Node<'t>, arguments: &[Node<'t>]) {
        let source = self.source;
        let settings = arguments
            .iter()
            .flat_map(|it| if matches!(source.form(*it), Form::Object) { parts(*it) } else { vec![*it] });
        for setting in settings {
            let variable = source.of(setting).find("ANTHROPIC_API_KEY").map(|at| setting.start_byte() + at);
            let reads_environment = source.of(setting).contains("env");
            match (source.entry(setting).unzip().0.as_deref(), variable) {
                (Some("timeout" | "max_retries" | "maxRetries"), _) => {}
                (Some("api_key" | "apiKey"), Some(at)) if reads_environment => self.edit(at..at + "ANTHROPIC".len(), "OPENAI"),
                _ => self.flag(Subject::Client, Doubt::new(setting, "this setting now goes to OpenAI's client; make sure that it holds no Anthropic key or address")),
            }
        }
        let holder = source.user(call).and_then(|user| field(user, &["left", "name"]));
        for mention in holder.map(|name| self.names.mentions(name)).unwrap_or_default() {
            let chain: Vec<_> =
                std::iter::successors(source.member(*mention), |(node, _)| source.member(*node)).collect();
            let is_ported = chain.iter().any(|(node, name)| {
                self.is_settled(*node) || matches!(*name, "close" | "with_options" | "withOptions")
            });
            if let Some((node, _)) = chain.last().filter(|_| !is_ported) {
                self.flag(Subject::Client, Doubt::new(*node, "this part of the SDK is not ported"));
            }
        }
        self.report(Subject::Client, call, Vec::new());
    }
}

fn is_sdk(module: &str) -> bool {
    let package = module.strip_prefix("@anthropic-ai/").and_then(|rest| rest.split('/').next());
    module.split('.').next() == Some("anthropic")
        || matches!(package, Some("sdk" | "bedrock-sdk" | "vertex-sdk" | "foundry-sdk"))
}
