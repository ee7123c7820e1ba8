//! Replies against what the client was promised.

use interlingua_core::adapt::{Guarantees, Violation};
use interlingua_core::model::{Candidate, Role};

use super::*;

fn check(schema: Value, answer: impl ToString) -> Result<(), Violation> {
    let mut guarantees = Guarantees::default();
    guarantees.require_answer(Json::parse(schema.to_string()).unwrap());
    guarantees.check(&saying(answer))
}

#[test]
fn a_violation_names_the_place_and_quotes_no_value() {
    let schema = object(json!({"rows": {"type": "array", "items": {"type": "integer"}}}));
    let violation = check(schema, json!({"rows": [1, "secret".repeat(999)]})).unwrap_err();
    assert_eq!(
        violation.message,
        r#"the answer does not fit its schema at /rows/1: the value is not of type "integer""#
    );
    assert!(violation.curable);
}

#[test]
fn only_finished_answers_are_checked_and_all_of_them() {
    let mut guarantees = Guarantees::default();
    guarantees.require_json();
    for reason in [Reason::Length, Reason::Refusal, Reason::Filtered] {
        assert_eq!(guarantees.check(&Reply { ending: reason.into(), ..saying("{") }), Ok(()));
    }
    assert_eq!(guarantees.check(&calling("f", "{}")), Ok(()));
    assert!(guarantees.check(&Reply::default()).is_err());

    let others = vec![Candidate { blocks: saying("{").blocks, ..Candidate::default() }];
    let (reply, mut request) = (Reply { others, ..saying("{}") }, chat(r#""n":2"#));
    guarantees.check(&reply).unwrap_err().correction(&mut request, &reply);
    assert_eq!(request.turns[1].blocks, reply.others[0].blocks);
}

#[test]
fn a_schema_that_cannot_be_compiled_passes_nothing() {
    for schema in
        [json!({"$ref": "https://schemas.invalid/a.json"}), json!({"pattern": "("}), json!({"type": "text"})]
    {
        assert!(!check(schema, r#""a""#).unwrap_err().curable);
    }
}

#[test]
fn formats_lookaround_and_nullable_mean_what_clients_mean() {
    let schema = json!({"type": "string", "nullable": true, "pattern": "^(?!2000)", "format": "date"});
    for (answer, fits) in
        [("null", true), (r#""2027-01-02""#, true), (r#""2000-01-02""#, false), (r#""soon""#, false)]
    {
        assert_eq!(check(schema.clone(), answer).is_ok(), fits, "{answer}");
    }
}

#[test]
fn costly_patterns_and_references_end() {
    for pattern in ["^(a+)+$", "^((?=a)a+)+$"] {
        assert!(check(json!({"pattern": pattern}), json!("a".repeat(99) + "!")).is_err());
    }
    assert!(check(doubling(60, |next| json!({"anyOf": [next, next]})), r#"{"a":1}"#).is_err());
    assert!(check(doubling(1999, |next| json!({"allOf": [next]})), r#"{"a":1}"#).unwrap_err().curable);
    assert!(!check(doubling(20_000, |next| next), r#"{"a":1}"#).unwrap_err().curable);
    assert!(check(json!({"allOf": [{"$ref": "#"}], "type": "string"}), "1").is_err());
}

#[test]
fn a_long_chain_of_references_at_every_level_does_not_overflow_the_stack() {
    let mut schema = doubling(300, |next| json!({"anyOf": [next]}));
    schema["$defs"]["d300"] = json!({"type": "array", "items": {"$ref": "#/$defs/d0"}});
    let nested = |innermost| json!({"a": (0..100).fold(innermost, |inner, _| json!([inner]))});
    assert_eq!(check(schema.clone(), nested(json!([]))), Ok(()));
    assert!(check(schema, nested(json!(1))).unwrap_err().curable);
}

#[test]
fn a_deep_answer_to_a_recursive_union_is_diagnosed() {
    let branch = |tag: &str| object(json!({"inner": {"$ref": "#/$defs/Node"}, "tag": {"const": tag}}));
    let mut schema = object(json!({"top": {"$ref": "#/$defs/Node"}}));
    schema["$defs"] = json!({"Node": {"oneOf": [branch("a"), branch("b")]}});
    let answer = (0..60).fold(json!(1), |inner, _| json!({"inner": inner, "tag": "b"}));
    let message = check(schema, json!({"top": answer})).unwrap_err().message;
    assert!(message.ends_with("at /top: the value is not one of the alternatives"), "{message}");
}

#[test]
fn a_correction_answers_every_call_with_an_error() {
    let mut request = with_tool(object(json!({"n": {"type": "integer"}})), true);
    let mut reply = calling("f", r#"{"n":1}"#);
    reply.blocks.extend(calling("f", r#"{"n":"#).blocks);
    fit(&request, CLAUDE_CHAT).guarantees.check(&reply).unwrap_err().correction(&mut request, &reply);
    let [_, answer, again] = &request.turns[..] else { panic!("two turns are added") };
    assert_eq!((answer.role, &answer.blocks, again.role), (Role::Assistant, &reply.blocks, Role::User));
    assert_eq!(again.blocks.iter().filter(|block| block.as_result().unwrap().is_error).count(), 2);
}

#[test]
fn strict_tools_are_checked_under_the_clients_names() {
    let tool = definition("files/read", object(json!({"n": {"type": "integer", "minimum": 1}})), true);
    let adapted = fit(&chat(&format!(r#""tools":[{tool}]"#)), CLAUDE);
    assert_ne!(function(&adapted.request).name, "files/read");
    assert!(adapted.guarantees.check(&calling("files/read", r#"{"n":0}"#)).is_err());
}

#[test]
fn a_tool_choice_is_held_to() {
    let named = r#"{"type":"function","function":{"name":"f"}}"#;
    let allowed =
        format!(r#"{{"type":"allowed_tools","allowed_tools":{{"mode":"required","tools":[{named}]}}}}"#);
    for (choice, allows_others) in [(r#""required""#, true), (named, false), (&allowed, false)] {
        let mut guarantees = Guarantees::default();
        guarantees.require_tool_choice(&chat(&format!(r#""tool_choice":{choice}"#)));
        assert_eq!(guarantees.check(&calling("f", "{}")), Ok(()));
        assert_eq!(guarantees.check(&calling("g", "{}")).is_ok(), allows_others);
        assert!(guarantees.check(&saying("No need.")).is_err());
    }
}
