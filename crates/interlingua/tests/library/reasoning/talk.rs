//! A client with a simulator behind it, and a conversation that is kept as each protocol's clients keep theirs.

use futures_util::StreamExt;
use interlingua::json::Writer;
use interlingua::model::Reply;
use interlingua::store::Store;
use interlingua::{Body, Call, Client, Config, Failure, LossPolicy, Note, Protocol};
use interlingua_core::codec::ReplyContext;
use interlingua_core::notes::Notes;
use interlingua_core::stream::Inlet;
use interlingua_sim::{Outcome, Record, Script, Simulator};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CLAUDE: &str = "messages/claude-sonnet-5-5";
pub const GPT: &str = "responses/gpt-6.1-sol";
pub const GEMINI: &str = "generate-content/gemini-3.8-flash";
pub const GEMINI_CHAT: &str = "chat/gemini-3.8-flash";
pub const INTERACTIONS: &str = "interactions/gemini-3.8-flash";
pub const DEEPSEEK: &str = "deepseek/deepseek-reasoner";

pub struct World {
    pub sim: Simulator,
    pub client: Client,
    folder: TempDir,
}

impl World {
    /// Each protocol has a provider of its name, and a second account under `other-` and its name.
    pub async fn start() -> Self {
        let (sim, folder) = (Simulator::start().await.unwrap(), TempDir::new().unwrap());
        Self { client: client(&sim, &folder), sim, folder }
    }

    pub fn restart(&mut self) {
        self.client = client(&self.sim, &self.folder);
    }

    /// Restarts after running `sql` on the store.
    pub async fn restart_after(&mut self, sql: &'static str) {
        self.client.store().write(move |connection| connection.execute_batch(sql)).await.unwrap();
        self.restart();
    }

    pub fn number(&self, sql: &str) -> i64 {
        self.client.store().read(|connection| connection.query_row(sql, [], |row| row.get(0))).unwrap()
    }

    pub fn script(&self, reply: Value) {
        self.sim.push(Script::from_json(json!({"reply": reply})).unwrap());
    }

    /// The next answer is two parallel calls.
    pub fn script_calls(&self) {
        let call = |city| json!({"name": "weather", "arguments": {"unit": "°C", "city": city}});
        self.script(
            json!({"reasoning": "Two cities.", "text": "Looking.", "calls": [call("Oslo"), call("Lima")]}),
        );
    }

    pub fn records(&self) -> Vec<Record> {
        self.sim.records(None)
    }

    pub fn last(&self) -> Record {
        self.records().pop().unwrap()
    }

    pub fn rejections(&self) -> Vec<String> {
        self.records()
            .into_iter()
            .filter(|one| one.outcome == Outcome::Rejected)
            .filter_map(|one| one.error)
            .collect()
    }
}

fn client(sim: &Simulator, folder: &TempDir) -> Client {
    let provider = |name: String, kind: String| {
        format!("[providers.{name}]\n{kind}\nbase_url = '{}'\napi_key_env = '{name}'\n", sim.url())
    };
    let mut text = provider("deepseek".into(), "preset = 'deepseek'".into());
    for protocol in Protocol::ALL {
        text += &provider(protocol.to_string(), format!("protocol = '{protocol}'"));
        text += &provider(format!("other-{protocol}"), format!("protocol = '{protocol}'"));
    }
    let config = Config::parse(&text, &|name| Some(format!("key-of-{name}"))).unwrap();
    let location = format!("sqlite:{}", folder.path().join("store.db").display());
    Client::new(config, Store::open(Some(&location)).unwrap())
}

#[derive(Clone)]
pub struct Talk {
    protocol: Protocol,
    pub streams: bool,
    pub loss: Option<LossPolicy>,
    /// Everything in the body but the model and the history.
    pub settings: Value,
    pub history: Vec<Value>,
    /// The last reply.
    pub reply: Value,
    pub notes: Vec<Note>,
}

impl Talk {
    pub fn new(protocol: Protocol, streams: bool) -> Self {
        let text = json!({"type": "string"});
        let schema = json!({"type": "object", "properties": {"city": text, "unit": text}});
        let function = json!({"name": "weather", "parameters": schema});
        let flat = json!({"type": "function", "name": "weather", "parameters": schema, "strict": false});
        let settings = match protocol {
            Protocol::Chat => json!({"tools": [{"type": "function", "function": function}]}),
            Protocol::Responses => json!({"store": false, "tools": [flat]}),
            Protocol::Messages => {
                json!({"max_tokens": 4096, "tools": [{"name": "weather", "input_schema": schema}]})
            }
            Protocol::GenerateContent => json!({"tools": [{"functionDeclarations": [function]}]}),
            Protocol::Interactions => {
                json!({"store": false, "tools": [{"type": "function", "name": "weather", "parameters": schema}]})
            }
        };
        let mut talk = Self {
            protocol,
            streams,
            loss: None,
            settings,
            history: Vec::new(),
            reply: Value::Null,
            notes: Vec::new(),
        };
        talk.say("How is the weather?");
        talk
    }

    pub fn say(&mut self, text: &str) {
        self.history.push(match self.protocol {
            Protocol::GenerateContent => json!({"role": "user", "parts": [{"text": text}]}),
            Protocol::Interactions => {
                json!({"type": "user_input", "content": [{"type": "text", "text": text}]})
            }
            _ => json!({"role": "user", "content": text}),
        });
    }

    pub fn noted(&self, code: &str) -> bool {
        self.notes.iter().any(|note| note.code == code)
    }

    /// Changes every member of this name in the history, or removes it where `change` gives `None`.
    pub fn tamper(&mut self, name: &str, change: impl Fn(&str) -> Option<String>) {
        fn walk(value: &mut Value, name: &str, change: &impl Fn(&str) -> Option<String>) {
            if let Some(object) = value.as_object_mut() {
                if let Some(new) = object.remove(name).and_then(|old| change(old.as_str().unwrap())) {
                    object.insert(name.into(), new.into());
                }
                object.values_mut().for_each(|value| walk(value, name, change));
            }
            value.as_array_mut().into_iter().flatten().for_each(|value| walk(value, name, change));
        }
        self.history.iter_mut().for_each(|value| walk(value, name, &change));
    }

    /// Has `model` make two calls, and gives the state that it issued.
    pub async fn round(&mut self, world: &World, model: &str) -> Vec<String> {
        world.script_calls();
        self.ask(world, model).await;
        world.last().issued
    }

    pub async fn ask(&mut self, world: &World, model: &str) {
        if let Err(failure) = self.try_ask(world, model).await {
            panic!("{} to {model}: {failure}\n{:#?}", self.protocol, world.records().last());
        }
    }

    /// Sends the history, and adds the answer and a result for each of its calls.
    pub async fn try_ask(&mut self, world: &World, model: &str) -> Result<(), Failure> {
        let mut body = self.settings.clone();
        let field = match self.protocol {
            Protocol::Chat | Protocol::Messages => "messages",
            Protocol::Responses | Protocol::Interactions => "input",
            Protocol::GenerateContent => "contents",
        };
        body[field] = self.history.clone().into();
        if self.protocol != Protocol::GenerateContent {
            body["model"] = model.into();
        }
        let mut call = Call::decode(self.protocol, body.to_string().into())?;
        (call.request.model, call.request.stream, call.loss) = (model.into(), Some(self.streams), self.loss);
        let answer = world.client.send(call).await;
        self.notes = answer.summary.notes;
        let bytes = match answer.body? {
            Body::Whole(bytes) => bytes,
            Body::Stream(mut stream) => {
                let (mut inlet, mut reply, mut out) =
                    (Inlet::new(self.protocol), Reply::default(), Writer::default());
                while let Some(bytes) = stream.next().await {
                    inlet.feed(bytes?);
                    while inlet.next_frame()?.is_some() {}
                }
                inlet.finish()?;
                inlet.events().for_each(|event| reply.fold(&event));
                self.notes = stream.summary().notes;
                let context = ReplyContext { id: "folded".into(), ..ReplyContext::default() };
                self.protocol.codec().encode_reply(&reply, &context, &mut out, &mut Notes::default());
                out.into_bytes()
            }
        };
        self.reply = serde_json::from_slice(&bytes).unwrap();
        self.append();
        Ok(())
    }

    fn append(&mut self) {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let (reply, history) = (&self.reply, &mut self.history);
        let results = |items: &Value, tag: &str, result: &dyn Fn(&Value) -> Value| -> Vec<Value> {
            list(items).iter().filter(|item| item["type"] == tag).map(result).collect()
        };
        match self.protocol {
            Protocol::Chat => {
                // Only the text and each call's id, name and arguments are kept, the last written anew.
                let message = &reply["choices"][0]["message"];
                let calls = results(&message["tool_calls"], "function", &|call| {
                    let arguments: Value = call["function"]["arguments"].as_str().unwrap().parse().unwrap();
                    let arguments = format!("{arguments:#}").replace('°', "\\u00b0");
                    let function = json!({"name": call["function"]["name"], "arguments": arguments});
                    json!({"id": call["id"], "type": "function", "function": function})
                });
                let mut kept = json!({"role": "assistant", "content": message["content"]});
                if !calls.is_empty() {
                    kept["tool_calls"] = calls.into();
                }
                history.push(kept);
                let result =
                    |call: &Value| json!({"role": "tool", "tool_call_id": call["id"], "content": "Mild."});
                history.extend(results(&message["tool_calls"], "function", &result));
            }
            Protocol::Responses => {
                history.extend(list(&reply["output"]));
                history.extend(results(&reply["output"], "function_call", &|call| {
                    json!({"type": "function_call_output", "call_id": call["call_id"], "output": "Mild."})
                }));
            }
            Protocol::Messages => {
                history.push(json!({"role": "assistant", "content": reply["content"]}));
                let results = results(
                    &reply["content"],
                    "tool_use",
                    &|call| json!({"type": "tool_result", "tool_use_id": call["id"], "content": "Mild."}),
                );
                history.extend((!results.is_empty()).then(|| json!({"role": "user", "content": results})));
            }
            Protocol::GenerateContent => {
                let content = &reply["candidates"][0]["content"];
                history.push(content.clone());
                let result = |part: &Value| {
                    let call = part.get("functionCall")?;
                    let response = json!({"output": "Mild."});
                    Some(
                        json!({"functionResponse": {"id": call["id"], "name": call["name"], "response": response}}),
                    )
                };
                let parts: Vec<_> = list(&content["parts"]).iter().filter_map(result).collect();
                history.extend((!parts.is_empty()).then(|| json!({"role": "user", "parts": parts})));
            }
            Protocol::Interactions => {
                history.extend(list(&reply["steps"]));
                history.extend(results(&reply["steps"], "function_call", &|call| {
                    json!({"type": "function_result", "call_id": call["id"], "name": call["name"], "result": "Mild."})
                }));
            }
        }
    }
}
