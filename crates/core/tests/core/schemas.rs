//! Schemas in each target's dialect, and the promises that are kept by checking the reply.

mod generated;
mod guarantees;
mod recorded;

use std::sync::LazyLock;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use interlingua_core::adapt::{Adapted, Target, Undo, adapt};
use interlingua_core::json::{Json, Text};
use interlingua_core::model::{
    Arguments, Content, Function, Input, OutputFormat, Reason, Reply, Request, ToolCall,
};
use interlingua_core::notes::{NoteKind, Notes};
use interlingua_core::registry::Registry;
use interlingua_core::stream::Event;
use serde_json::{Value, json};

type Model = (&'static str, Protocol);

const GPT: Model = ("gpt-6-sol", Responses);
const GPT_CHAT: Model = ("gpt-4.1", Chat);
const CLAUDE: Model = ("claude-sonnet-5-6", Messages);
const CLAUDE_CHAT: Model = ("claude-sonnet-5-6", Chat);
const GEMINI: Model = ("gemini-3.8-flash", GenerateContent);
const GEMINI_STEPS: Model = ("gemini-3.8-flash", Interactions);
const GEMINI_CHAT: Model = ("gemini-3.8-flash", Chat);
const MODELS: [Model; 7] = [GPT, GPT_CHAT, CLAUDE, CLAUDE_CHAT, GEMINI, GEMINI_STEPS, GEMINI_CHAT];

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::builtin);

fn fit(request: &Request, (model, protocol): (&str, Protocol)) -> Adapted {
    let capabilities = REGISTRY.capabilities(model, protocol, None);
    adapt(request, Target { protocol, model, capabilities: &capabilities, issuer: None })
}

/// A Chat request with these further members.
fn chat(members: &str) -> Request {
    let body = format!(r#"{{"model":"m","messages":[{{"role":"user","content":"Go."}}],{members}}}"#);
    Request::decode(Chat, body.into()).unwrap()
}

fn definition(name: &str, schema: impl ToString, strict: bool) -> String {
    let (schema, strict) = (schema.to_string(), if strict { r#","strict":true"# } else { "" });
    format!(r#"{{"type":"function","function":{{"name":"{name}","parameters":{schema}{strict}}}}}"#)
}

fn with_tool(schema: impl ToString, strict: bool) -> Request {
    chat(&format!(r#""tools":[{}]"#, definition("f", schema, strict)))
}

fn format_member(schema: impl ToString, strict: bool) -> String {
    let inner = format!(r#"{{"name":"n","strict":{strict},"schema":{}}}"#, schema.to_string());
    format!(r#""response_format":{{"type":"json_schema","json_schema":{inner}}}"#)
}

fn with_output(schema: impl ToString, strict: bool) -> Request {
    chat(&format_member(schema, strict))
}

fn function(request: &Request) -> &Function {
    request.tools()[0].as_function().unwrap()
}

/// Every schema of a request, with whether it is strict.
fn schemas(request: &Request) -> Vec<(&Json, bool)> {
    let tools = request.tools().iter().filter_map(|tool| match tool.as_function()? {
        Function { input: Input::Json(Some(schema)), strict, .. } => {
            Some((&schema.value, *strict == Some(true)))
        }
        _ => None,
    });
    let output = request.settings.format.iter().filter_map(|format| match &format.value {
        OutputFormat::Schema(output) => Some((&output.schema.value, output.strict)),
        OutputFormat::Json => None,
    });
    tools.chain(output).collect()
}

fn sent(adapted: &Adapted) -> Value {
    serde_json::from_str(schemas(&adapted.request)[0].0.as_str()).unwrap()
}

fn paths<'a>(adapted: &'a Adapted, code: &str) -> Vec<&'a str> {
    adapted.notes.list().iter().filter(|note| note.code == code).map(|note| &*note.path).collect()
}

fn system_text(adapted: &Adapted) -> String {
    let turns = adapted.request.all_turns().filter(|turn| turn.role.instructs());
    Text::join(turns.flat_map(|turn| &turn.blocks).filter_map(|block| block.as_text()), "\n").to_string()
}

fn calling(name: &str, arguments: impl ToString) -> Reply {
    let call = ToolCall::function("c1".into(), name.into(), Arguments::Text(arguments.to_string().into()));
    Reply { blocks: vec![Content::Call(call).into()], ending: Reason::ToolUse.into(), ..Reply::default() }
}

fn saying(text: impl ToString) -> Reply {
    Reply { blocks: vec![Content::text(text.to_string()).into()], ..Reply::default() }
}

/// The arguments or text that the client gets, which must be the same in the deltas and in the whole block.
fn undone(adapted: Adapted, reply: &Reply) -> String {
    let mut undo = Undo::new(Chat, Chat, adapted.undo);
    let mut events = reply.events().collect();
    undo.events(&mut events, &mut Notes::default());
    let deltas =
        events.iter().filter_map(|event| if let Event::Delta(text) = event { Some(text) } else { None });
    let block = &undo.shown.blocks[0];
    let whole =
        block.as_call().map_or_else(|| block.as_text().unwrap().clone(), |call| call.arguments.to_text());
    assert_eq!(Text::join(deltas, ""), whole);
    whole.to_string()
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

#[test]
fn p17_a_target_with_a_field_for_full_schemas_gets_the_very_same_bytes() {
    let schema = r#"{ "type":"object", "propertyNames":{"pattern":"^a"}, "properties":{"a":{"const":1.0}}}"#;
    let request = with_tool(schema, false);
    for model in MODELS.into_iter().filter(|model| *model != GEMINI_CHAT) {
        let adapted = fit(&request, model);
        assert_eq!(schemas(&adapted.request)[0].0.bytes().as_ptr(), schemas(&request)[0].0.bytes().as_ptr());
        assert!(adapted.guarantees.is_empty() && adapted.undo.is_empty(), "{model:?}");
    }
    assert!(fit(&request, GPT_CHAT).request.tools.unwrap().source(Chat).is_some());
}

#[test]
fn p17_refused_keywords_are_rewritten_or_described_and_noted_by_path() {
    let schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": {
        "kind": {"const": "a"},
        "size": {"enum": [1, 2]},
        "mode": {"type": ["string", "null"], "enum": ["a", null], "description": "How."},
        "rows": {"type": "array", "items": {"type": "array"}},
        "rate": {"type": "number", "exclusiveMinimum": 0},
    }});
    let adapted = fit(&with_tool(schema, false), GEMINI_CHAT);
    let wanted = json!({"type": "object", "properties": {
        "kind": {"type": "string", "enum": ["a"]},
        "size": {"type": "number", "description": r#"This JSON Schema applies too: {"enum":[1,2]}"#},
        "mode": {"type": "string", "nullable": true,
            "description": "How.\nThis JSON Schema applies too: {\"enum\":[\"a\",null]}"},
        "rows": {"type": "array", "items": {"type": "array", "items": {}}},
        "rate": {"type": "number", "description": r#"This JSON Schema applies too: {"exclusiveMinimum":0}"#},
    }});
    assert_eq!(sent(&adapted), wanted);
    let places = ["size.enum", "mode.enum", "rate.exclusiveMinimum"];
    assert_eq!(
        paths(&adapted, "schema_weakened"),
        places.map(|place| format!("tools[0].function.parameters.properties.{place}"))
    );
    assert!(adapted.guarantees.is_empty());
}

#[test]
fn p17_a_weakened_strict_schema_is_checked_on_the_reply() {
    let request = with_tool(object(json!({"n": {"type": "integer", "minimum": 3}})), true);
    let adapted = fit(&request, CLAUDE);
    assert_eq!(paths(&adapted, "schema_weakened"), ["tools[0].function.parameters.properties.n.minimum"]);
    assert_eq!(function(&adapted.request).strict, Some(true));
    assert_eq!(adapted.guarantees.check(&calling("f", r#"{"n":3}"#)), Ok(()));
    assert!(adapted.guarantees.check(&calling("f", r#"{"n":2}"#)).is_err());
    for model in [GPT, GEMINI] {
        assert!(fit(&request, model).guarantees.is_empty(), "{model:?} enforces it");
    }
}

fn tree() -> Value {
    let node = object(json!({"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}));
    json!({"$ref": "#/$defs/Node", "$defs": {"Node": node}})
}

#[test]
fn p18_a_root_reference_is_opened_and_the_others_stay_where_they_can() {
    let mut wanted = tree()["$defs"]["Node"].clone();
    wanted["$defs"] = tree()["$defs"].clone();
    for (model, stays_strict) in [(GPT, true), (CLAUDE, false), (GEMINI, false)] {
        let adapted = fit(&with_tool(tree(), true), model);
        assert_eq!(sent(&adapted), wanted, "{model:?}");
        assert_eq!(function(&adapted.request).strict, Some(stays_strict), "{model:?}");
        assert_eq!(adapted.guarantees.check(&calling("f", r#"{"children":[{}]}"#)).is_ok(), stays_strict);
    }
    let inlined = fit(&with_tool(tree(), false), GEMINI_CHAT);
    assert_eq!(sent(&inlined)["properties"]["children"]["items"]["type"], "object");
    assert_eq!(
        paths(&inlined, "schema_weakened"),
        ["tools[0].function.parameters.$defs.Node.properties.children.items.$ref"]
    );
}

#[test]
fn p18_a_root_union_is_wrapped_in_the_tool_and_the_history_and_unwrapped_in_the_reply() {
    let by_name = object(json!({"name": {"type": "string"}, "or": {"$ref": "#"}}));
    let schema = json!({"anyOf": [object(json!({"id": {"type": "integer"}})), by_name]});
    let body = json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}], "messages": [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [{"id": "c0", "type": "function", "function": {"name": "f", "arguments": r#"{"id":1}"#}}]},
        {"role": "tool", "tool_call_id": "c0", "content": "Done."},
    ]});
    let request = Request::decode(Chat, body.to_string().into()).unwrap();
    for model in MODELS {
        let adapted = fit(&request, model);
        assert!(
            jsonschema::is_valid(&sent(&adapted), &json!({"value": {"name": "a", "or": {"id": 1}}})),
            "{model:?}"
        );
        assert_eq!(sent(&adapted)["type"], "object");
        let earlier = adapted.request.blocks().find_map(|block| block.as_call()).unwrap();
        assert_eq!(earlier.arguments.to_text(), r#"{"value":{"id":1}}"#);
        let arguments = undone(adapted, &calling("f", r#"{"value":{"id":9007199254740993}}"#));
        assert_eq!(arguments, r#"{"id":9007199254740993}"#);
    }
}

#[test]
fn p18_a_root_all_of_is_merged_and_rules_among_properties_are_described() {
    let schema = json!({
        "allOf": [{"properties": {"b": {"type": "string"}}, "required": ["b"]}, {"properties": {"a": {}}}],
        "oneOf": [{"required": ["a"]}, {"required": ["c"]}],
    });
    let adapted = fit(&with_tool(schema, false), CLAUDE);
    let wanted =
        r#"{"type":"object","properties":{"b":{"type":"string"},"a":{}},"required":["b"],"description":"#;
    assert!(schemas(&adapted.request)[0].0.as_str().starts_with(wanted), "{}", sent(&adapted));
    assert_eq!(paths(&adapted, "schema_weakened"), ["tools[0].function.parameters.oneOf"]);
}

/// A schema whose definitions each use the next one twice.
fn doubling(levels: usize, twice: fn(Value) -> Value) -> Value {
    let next = |level: usize| json!({"$ref": format!("#/$defs/d{}", level + 1)});
    let definitions = (0..levels).map(|level| (format!("d{level}"), twice(next(level))));
    let last = (format!("d{levels}"), json!({"type": "string"}));
    let mut schema = object(json!({"a": {"$ref": "#/$defs/d0"}}));
    schema["$defs"] = definitions.chain([last]).collect();
    schema
}

#[test]
fn p18_references_that_explode_or_lead_outside_are_refused_by_path() {
    let exploding = with_tool(doubling(50, |next| object(json!({"l": next, "r": next}))), false);
    assert_eq!(paths(&fit(&exploding, GEMINI_CHAT), "schema_unsupported"), ["tools[0].function.parameters"]);
    assert!(paths(&fit(&exploding, CLAUDE), "schema_unsupported").is_empty());

    let outside = with_tool(object(json!({"a": {"$ref": "https://schemas.invalid/a.json"}})), true);
    let adapted = fit(&outside, CLAUDE);
    assert_eq!(paths(&adapted, "schema_unsupported"), ["tools[0].function.parameters.properties.a.$ref"]);
    assert!(adapted.notes.list().iter().any(|note| note.kind == NoteKind::Blocked));
}

#[test]
fn p19_a_tool_that_is_not_strict_stays_so() {
    let schema = json!({"type": "object", "properties": {"page": {"type": "string"}}});
    let (model, protocol) = GPT;
    let capabilities = REGISTRY.capabilities(model, protocol, None);
    let target = Target { protocol, model, capabilities: &capabilities, issuer: None };
    let body = adapt(&with_tool(&schema, false), target).encode(target).into_bytes();
    let tool = &serde_json::from_slice::<Value>(&body).unwrap()["tools"][0];
    assert_eq!((&tool["strict"], &tool["parameters"]), (&json!(false), &schema));
}

#[test]
fn p19_only_the_nulls_that_stand_for_left_out_are_removed() {
    let row = json!({"type": "object", "properties": {"tag": {"enum": ["x"]}}});
    let schema = json!({"type": "object", "required": ["must"], "$defs": {"Row": row}, "properties": {
        "page": {"type": "string"},
        "may": {"type": ["string", "null"]},
        "must": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
    }});
    let written = r#"{"page":null,"may":null,"must":0.10,"rows":[{"tag":null},{"tag":"x"}]}"#;
    let wanted = r#"{"may":null,"must":0.10,"rows":[{},{"tag":"x"}]}"#;
    let adapted = fit(&with_tool(&schema, true), GPT);
    assert_eq!(sent(&adapted)["required"], json!(["page", "may", "must", "rows"]));
    assert!(jsonschema::is_valid(&sent(&adapted), &serde_json::from_str(written).unwrap()));
    assert_eq!(undone(adapted, &calling("f", written)), wanted);
    assert_eq!(undone(fit(&with_output(&schema, true), GPT), &saying(written)), wanted);
    assert_eq!(
        undone(fit(&with_output(&schema, true), GPT), &saying(r#"{"page":null,"#)),
        r#"{"page":null,"#
    );
}

#[test]
fn p19_the_branch_of_a_union_decides_what_a_null_means() {
    let optional = json!({"type": "object", "properties": {"is": {"const": "a"}, "x": {"type": "string"}}, "required": ["is"]});
    let nullable = object(json!({"is": {"const": "b"}, "x": {"type": ["string", "null"]}}));
    let request =
        with_tool(object(json!({"all": {"type": "array", "items": {"oneOf": [optional, nullable]}}})), true);
    let reply = calling("f", r#"{"all":[{"is":"b","x":null},{"is":"a","x":null}]}"#);
    assert_eq!(undone(fit(&request, GPT), &reply), r#"{"all":[{"is":"b","x":null},{"is":"a"}]}"#);
}

#[test]
fn p20_key_order_and_number_text_survive_a_rewrite() {
    let schema = r#"{"properties":{"why":{"maximum":1.50e1,"type":"number"},"answer":{"enum":[123456789012345678901234567890]}},"type":"object"}"#;
    let wanted = concat!(
        r#"{"properties":{"why":{"maximum":1.50e1,"type":["number","null"]},"#,
        r#""answer":{"anyOf":[{"type":"number","enum":[123456789012345678901234567890]},{"type":"null"}]}},"#,
        r#""type":"object","additionalProperties":false,"required":["why","answer"]}"#,
    );
    assert_eq!(schemas(&fit(&with_tool(schema, true), GPT).request)[0].0.as_str(), wanted);
}

#[test]
fn strict_tools_past_the_limits_of_a_request_are_checked_instead() {
    let schema = |number: usize| object(json!({format!("p{number}"): {"type": "string"}}));
    let tools: Vec<_> =
        (0..22).map(|number| definition(&format!("t{number}"), schema(number), true)).collect();
    let adapted = fit(&chat(&format!(r#""tools":[{}]"#, tools.join(","))), CLAUDE);
    let strict: Vec<_> = schemas(&adapted.request).iter().map(|(_, strict)| *strict).collect();
    assert_eq!(strict, [&[true; 20][..], &[false; 2]].concat());
    assert_eq!(adapted.guarantees.check(&calling("t21", r#"{"p21":""}"#)), Ok(()));
    assert!(adapted.guarantees.check(&calling("t21", "{}")).is_err());
}

#[test]
fn a_map_is_never_closed_into_an_empty_object() {
    let schema = object(json!({"env": {"type": "object", "additionalProperties": {"type": "string"}}}));
    for model in [GPT, CLAUDE] {
        let adapted = fit(&with_tool(&schema, true), model);
        assert_eq!((sent(&adapted), function(&adapted.request).strict), (schema.clone(), Some(false)));
        assert_eq!(paths(&adapted, "strict_emulated"), ["tools[0].function.parameters.properties.env"]);
        assert!(adapted.guarantees.check(&calling("f", r#"{"env":{"a":1}}"#)).is_err());
    }
}

#[test]
fn a_list_as_the_answer_is_wrapped_only_where_it_must_be() {
    let request = with_output(json!({"type": "array", "items": {"type": "integer"}}), true);
    assert_eq!(undone(fit(&request, GPT), &saying(r#"{"value":[1,2]}"#)), "[1,2]");
    assert_eq!(sent(&fit(&request, GEMINI))["type"], "array");
}

#[test]
fn p31_a_format_that_the_target_lacks_is_asked_for_in_words_and_checked() {
    let schema = object(json!({"n": {"type": "integer"}}));
    let with_both =
        chat(&format!(r#"{},"tools":[{}]"#, format_member(&schema, true), definition("f", &schema, false)));
    for (request, model) in
        [(with_output(&schema, true), CLAUDE_CHAT), (with_both, ("gemini-2.5-flash", GenerateContent))]
    {
        let adapted = fit(&request, model);
        assert!(adapted.request.settings.format.is_none());
        assert!(system_text(&adapted).ends_with(&schema.to_string()));
        assert_eq!(paths(&adapted, "format_emulated"), ["response_format"]);
        assert!(adapted.guarantees.check(&saying(r#"{"n":"one"}"#)).is_err());
        assert_eq!(undone(adapted, &saying("```json\n{\"n\": 1}\n```\n")), r#"{"n": 1}"#);
    }
}

#[test]
fn json_without_a_schema_uses_the_targets_mode_if_it_has_one() {
    let request = chat(r#""response_format":{"type":"json_object"}"#);
    for (model, has_mode, is_mentioned) in
        [(CLAUDE, false, true), (GEMINI, true, false), (GPT, true, true), (GPT_CHAT, true, false)]
    {
        let adapted = fit(&request, model);
        assert_eq!(adapted.request.settings.format.is_some(), has_mode, "{model:?}");
        assert_eq!(system_text(&adapted).contains("JSON"), is_mentioned, "{model:?}");
        assert_eq!(adapted.guarantees.check(&saying("Sure!")).is_ok(), has_mode, "{model:?}");
    }
}
