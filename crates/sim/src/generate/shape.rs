//! The fields of a generateContent request, and its other spellings.

use serde_json::{Value, json};

use crate::json::among;
use crate::shape::Shape::{self, *};
use crate::shape::{INTEGER, OBJECT, STRINGS};

const BLOB: Shape = Closed(&[("mimeType! data! displayName", Text)]);
const FILE: Shape = Closed(&[("fileUri! mimeType displayName", Text)]);
const RESPONSE: Shape = Closed(&[
    ("name!", Length(1, usize::MAX)),
    ("id scheduling", Text),
    ("response", OBJECT),
    ("parts", List(&Closed(&[("inlineData", BLOB), ("fileData", FILE)]))),
    ("willContinue", Flag),
]);
const PART: Shape = Closed(&[
    ("text thoughtSignature", Text),
    ("thought", Flag),
    ("inlineData", BLOB),
    ("fileData", FILE),
    ("functionCall", Closed(&[("name!", Length(1, usize::MAX)), ("id", Text), ("args", OBJECT)])),
    ("functionResponse", RESPONSE),
    ("executableCode codeExecutionResult toolCall toolResponse", OBJECT),
    (
        "videoMetadata partMetadata mediaResolution mediaProcessing audioTranscription speechMetadata \
         documentMetadata spreadsheetMetadata audioMetadata imageMetadata",
        Any,
    ),
]);
const DECLARATION: Shape = Closed(&[
    ("name! description behavior", Text),
    ("parameters response", OBJECT),
    ("parametersJsonSchema responseJsonSchema", Any),
]);
const TOOL: Shape = Closed(&[
    ("functionDeclarations", List(&DECLARATION)),
    ("googleSearch googleSearchRetrieval codeExecution urlContext fileSearch googleMaps computerUse", OBJECT),
    ("mcpServers", Any),
]);
const CALLING: Shape = Closed(&[
    ("mode", AnyCase("mode_unspecified auto any none validated")),
    ("allowedFunctionNames", STRINGS),
]);
const TOOL_CONFIG: Shape = Closed(&[
    ("functionCallingConfig", CALLING),
    ("retrievalConfig", OBJECT),
    ("includeServerSideToolInvocations", Flag),
]);
const THINKING: Shape =
    Closed(&[("includeThoughts", Flag), ("thinkingBudget", Integer(-1, 65_535)), ("thinkingLevel", Text)]);
const CONFIG: Shape = Closed(&[
    ("maxOutputTokens", Integer(1, i64::MAX)),
    ("candidateCount", Integer(1, 8)),
    ("seed topK logprobs", INTEGER),
    ("temperature", Number(0.0, 2.0)),
    ("topP", Number(0.0, 1.0)),
    ("presencePenalty frequencyPenalty", Number(-2.0, 2.0)),
    ("stopSequences responseModalities", STRINGS),
    ("responseMimeType", Word("text/plain application/json application/xml application/yaml text/x.enum")),
    ("thinkingConfig", THINKING),
    ("responseLogprobs enableEnhancedCivicAnswers", Flag),
    ("responseSchema speechConfig imageConfig audioTranscriptionConfig translationConfig", OBJECT),
    ("responseJsonSchema responseFormat mediaResolution", Any),
]);

pub(super) const REQUEST: Shape = Closed(&[
    ("contents!", List(&Closed(&[("role", Text), ("parts", List(&PART))]))),
    ("systemInstruction", Closed(&[("role", Text), ("parts", List(&PART))])),
    ("tools", List(&TOOL)),
    ("toolConfig", TOOL_CONFIG),
    ("generationConfig", CONFIG),
    ("model cachedContent continuationToken", Text),
    ("serviceTier", AnyCase("unspecified flex standard priority")),
    ("store", Flag),
    ("safetySettings labels outputConfig", Any),
]);

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut name, word| {
        let mut letters = word.chars();
        name.extend(letters.next().map(|letter| letter.to_ascii_uppercase()).into_iter().chain(letters));
        name
    })
}

/// One spelling for what Google takes in several: camel-case keys, and lists where a lone object may stand.
pub(super) fn normalise(key: &str, value: &Value) -> Value {
    match value {
        _ if among(key, "args response parametersJsonSchema responseJsonSchema default example labels") => {
            value.clone()
        }
        Value::Object(_) if among(key, "contents parts tools functionDeclarations") => {
            json!([normalise("", value)])
        }
        Value::Object(members) if key == "properties" => {
            members.iter().map(|(name, schema)| (name, normalise("", schema))).collect()
        }
        Value::Object(members) => {
            let renamed = members.iter().map(|(key, member)| (camel_case(key), member));
            renamed.map(|(key, member)| (key.clone(), normalise(&key, member))).collect()
        }
        Value::Array(items) => items.iter().map(|item| normalise("", item)).collect(),
        _ => value.clone(),
    }
}
