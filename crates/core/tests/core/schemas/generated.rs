//! Properties of the walker on seeded random schemas.

use fastrand::Rng;
use serde_json::Map;

use super::*;

/// A schema, a value that fits it, and that value with null for each property that it leaves out.
struct Sample {
    schema: Value,
    value: Value,
    padded: Value,
}

struct Generator {
    random: Rng,
    definitions: Map<String, Value>,
    names: usize,
}

impl Generator {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}{}", self.names, self.random.choice(["", "_é", " x"]).unwrap())
    }

    fn scalar(&mut self) -> Sample {
        let pairs = [
            (json!({"type": "string", "minLength": 1, "default": "a"}), json!("a")),
            (json!({"type": "string", "pattern": "^(?!b)", "format": "uri"}), json!("a:b")),
            (json!({"type": "integer", "exclusiveMinimum": 0, "format": "int32"}), json!(1)),
            (json!({"type": ["number", "null"], "description": "A \"number\"."}), json!(0.5)),
            (json!({"type": ["string", "boolean"], "x-note": 1}), json!(true)),
            (json!({"enum": ["", "a", 1]}), json!(1)),
            (json!({"const": "a"}), json!("a")),
            (json!({"allOf": [{"type": "string"}, {"maxLength": 3}]}), json!("a")),
            (json!({"type": "string", "not": {"const": "b"}}), json!("a")),
            (json!({"type": "string", "anyOf": [{"const": "a"}, {"minLength": 2}]}), json!("a")),
        ];
        let free = [
            (json!(true), json!([1])),
            (
                json!({"type": "object", "patternProperties": {"^k": {}}, "additionalProperties": false}),
                json!({"k": 1}),
            ),
            (json!({"type": "array", "prefixItems": [{"type": "null"}], "items": false}), json!([null])),
        ];
        let (schema, value) =
            if self.random.u8(..12) == 0 { self.random.choice(free) } else { self.random.choice(pairs) }
                .unwrap();
        Sample { schema, padded: value.clone(), value }
    }

    fn object(&mut self, depth: usize) -> Sample {
        let mut all = Sample {
            schema: json!({"type": "object", "properties": {}, "required": []}),
            value: json!({}),
            padded: json!({}),
        };
        for _ in 0..self.random.usize(1..4) {
            let (name, one) = (self.name(), self.any(depth));
            // A null that the client's schema allows is kept, so such a property is never left out.
            let is_left_out = self.random.bool() && one.schema["type"].is_string();
            if !is_left_out && self.random.bool() {
                all.schema["required"].as_array_mut().unwrap().push(json!(name));
            }
            all.schema["properties"][&name] = one.schema;
            all.padded[&name] = if is_left_out { Value::Null } else { one.padded };
            if !is_left_out {
                all.value[&name] = one.value;
            }
        }
        all
    }

    fn reference(&mut self, to: Sample) -> Sample {
        let name = self.name();
        self.definitions.insert(format!("a/{name}"), to.schema);
        let mut schema =
            json!({"$ref": format!("#/definitions/a~1{}", name.replace(' ', "%20").replace('é', "%C3%A9"))});
        if self.random.bool() {
            schema["description"] = json!("Beside a reference.");
        }
        Sample { schema, ..to }
    }

    fn objects(&mut self, depth: usize) -> Sample {
        let (mut one, other) = (self.object(depth), self.object(depth));
        match self.random.u8(..5) {
            0 => self.reference(one),
            1 => Sample { schema: json!({"anyOf": [other.schema, one.schema]}), ..one },
            2 => {
                let other = self.reference(other);
                one.value.as_object_mut().unwrap().extend(other.value.as_object().unwrap().clone());
                one.padded.as_object_mut().unwrap().extend(other.padded.as_object().unwrap().clone());
                Sample { schema: json!({"allOf": [one.schema, other.schema]}), ..one }
            }
            _ => one,
        }
    }

    fn any(&mut self, depth: usize) -> Sample {
        match self.random.u8(..if depth == 0 { 1 } else { 6 }) {
            0 | 1 => self.scalar(),
            2 => {
                let Sample { schema, value, padded } = self.any(depth - 1);
                let schema = json!({"type": "array", "items": schema, "minItems": 2});
                Sample { schema, value: json!([value, value]), padded: json!([padded, padded]) }
            }
            3 => {
                let one = self.objects(depth - 1);
                Sample { schema: json!({"oneOf": [{"type": "boolean"}, one.schema]}), ..one }
            }
            4 => {
                let one = self.any(depth - 1);
                self.reference(one)
            }
            _ => self.objects(depth - 1),
        }
    }
}

fn sample(seed: u64) -> Sample {
    let mut generator = Generator { random: Rng::with_seed(seed), definitions: Map::new(), names: 0 };
    let mut sample = generator.objects(2);
    sample.schema["definitions"] = generator.definitions.into();
    sample
}

fn subschemas(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs", "definitions"].into_iter().filter_map(|key| schema[key].as_object());
    let listed = ["anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array());
    let inner = named.flat_map(Map::values).chain(listed.flatten()).chain(schema.get("items"));
    [schema].into_iter().chain(inner.flat_map(subschemas)).collect()
}

/// Asserts the vendors' rules for strict schemas, as written down apart from the registry.
pub fn assert_in_dialect(adapted: &Adapted, model: Model) {
    if !schemas(&adapted.request).first().is_some_and(|(_, is_strict)| *is_strict) {
        return;
    }
    let (whole, is_gpt) = (sent(adapted), model.0.starts_with("gpt"));
    let refused: &[&str] = match model {
        GPT | GPT_CHAT => &["oneOf", "allOf", "not", "patternProperties", "propertyNames", "prefixItems"],
        CLAUDE => {
            &["oneOf", "not", "minimum", "exclusiveMinimum", "minLength", "maxLength", "maxItems", "x-note"]
        }
        _ => &["allOf", "not", "const", "pattern", "minLength", "definitions"],
    };
    for schema in subschemas(&whole) {
        assert!(refused.iter().all(|keyword| schema.get(keyword).is_none()), "{model:?}: {schema}");
        assert!(schema.get("anyOf").is_none() || schema.get("type").is_none(), "{model:?}: {schema}");
        if model != CLAUDE && schema.get("$ref").is_some() {
            assert_eq!(schema.as_object().unwrap().len(), 1, "{model:?}: {schema}");
        }
        if let Some(properties) = schema["properties"].as_object().filter(|_| is_gpt || model == CLAUDE) {
            assert_eq!(schema["additionalProperties"], false, "{model:?}: {schema}");
            assert!(
                !is_gpt || schema["required"].as_array().map_or(0, Vec::len) == properties.len(),
                "{schema}"
            );
        }
    }
}

#[test]
fn a_rewrite_is_in_the_dialect_is_idempotent_and_keeps_valid_values_reachable() {
    for seed in 0..120 {
        let Sample { schema, value, padded } = sample(seed);
        assert!(jsonschema::is_valid(&schema, &value), "seed {seed}");
        for (model, strict) in
            [(GPT, true), (CLAUDE, true), (CLAUDE, false), (GEMINI, true), (GEMINI_CHAT, false)]
        {
            let adapted = fit(&with_tool(&schema, strict), model);
            let context =
                format!("seed {seed} to {model:?}: {schema}\n{}\n{:?}", sent(&adapted), adapted.notes.list());
            assert!(paths(&adapted, "schema_unsupported").is_empty(), "{context}");
            assert_in_dialect(&adapted, model);

            let once = schemas(&adapted.request)[0];
            assert_eq!(
                schemas(&fit(&with_tool(once.0.as_str(), once.1), model).request)[0],
                once,
                "{context}"
            );

            let happened = |code| !paths(&adapted, code).is_empty();
            let inner = if happened("schema_padded") { &padded } else { &value };
            let written = if happened("schema_wrapped") { json!({"value": inner}) } else { inner.clone() };
            assert!(jsonschema::is_valid(&sent(&adapted), &written), "{context}\n{written}");
            assert_eq!(adapted.guarantees.check(&calling("f", &value)), Ok(()), "{context}");
            assert_eq!(undone(adapted, &calling("f", written)), value.to_string(), "{context}");
        }
    }
}

/// An unused definition takes a schema past the shortcut for plain ones, and must change nothing else.
#[test]
fn the_shortcut_for_plain_schemas_agrees_with_the_walker() {
    let targets = [GPT, CLAUDE, GEMINI];
    for (seed, first) in (0..150).flat_map(|seed| targets.map(|first| (seed, first))) {
        let mut plain = sent(&fit(&with_tool(sample(seed).schema, true), first));
        if plain.as_object_mut().unwrap().shift_remove("$defs").is_some() {
            continue;
        }
        plain.as_object_mut().unwrap().shift_remove("definitions");
        let mut defined = plain.clone();
        defined["$defs"] = json!({"Unused": {"type": "string"}});
        for model in targets {
            let [short, long] = [&plain, &defined].map(|schema| fit(&with_tool(schema, true), model));
            let mut walked = sent(&long);
            walked.as_object_mut().unwrap().shift_remove("$defs");
            assert_eq!((sent(&short), short.notes.list()), (walked, long.notes.list()), "seed {seed}");
        }
    }
}

#[test]
fn nonsense_is_sent_as_json_or_blocked() {
    fn nonsense(random: &mut Rng, depth: usize) -> Value {
        let keys = [
            "type",
            "properties",
            "required",
            "items",
            "anyOf",
            "oneOf",
            "allOf",
            "$ref",
            "$defs",
            "enum",
            "const",
            "additionalProperties",
            "description",
            "nullable",
            "a",
        ];
        let leaves =
            json!(["object", "array", "#", "#/$defs/a", "#/properties/a", "a", 1, null, true, false]);
        match random.u8(..if depth == 0 { 1 } else { 5 }) {
            0 => leaves[random.usize(..10)].clone(),
            1 => (0..random.u8(..3)).map(|_| nonsense(random, depth - 1)).collect(),
            _ => (0..random.u8(..5))
                .map(|_| (random.choice(keys).unwrap(), nonsense(random, depth - 1)))
                .collect(),
        }
    }
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let schema = json!({"type": "object", "properties": {"a": nonsense(&mut random, 3)}, "$defs": {"a": nonsense(&mut random, 2)}});
        for model in [GPT, CLAUDE, GEMINI_CHAT] {
            let adapted = fit(&with_tool(&schema, true), model);
            assert!(sent(&adapted).is_object(), "seed {seed}");
            let arguments = json!({"a": nonsense(&mut random, 2)});
            assert!(
                serde_json::from_str::<Value>(&undone(adapted, &calling("f", arguments))).is_ok(),
                "seed {seed}"
            );
        }
    }
}
