//! A conversation as a request of the neutral model. Places in it are those of the saved form.

use interlingua_core::json::{At, Field, Json};
use interlingua_core::model::{
    self, Effort, Function, Hosted, HostedKind, Located, OutputFormat, OutputSchema, Request, Sampling,
    Settings, ToolKind,
};

use super::{Conversation, Role, Tier};
use crate::{Call, Client, ToolChoice};

impl Conversation {
    pub(crate) fn call(&self, client: &Client) -> Call {
        let mut request =
            self.opening.as_ref().map(|opening| Request::clone(&opening.request)).unwrap_or_default();
        request.model.clone_from(&self.model);
        self.add_turns(&mut request);
        self.add_tools(&mut request);
        self.apply_settings(request.settings.edit());
        Call {
            task: self.task.clone(),
            loss: self.loss,
            key: client.caller.clone(),
            ..Call::neutral(request)
        }
    }

    fn add_turns(&self, request: &mut Request) {
        if let Some(text) = &self.instructions {
            let at = Field::Instructions.into();
            let blocks = vec![model::Block::text(text.clone(), at)];
            request.instructions = Some(model::Turn::new(model::Role::System, blocks, at).into());
        }
        request.turns.extend(self.turns.iter().enumerate().map(|(index, turn)| {
            let at = At::from(Field::Turns).item(index);
            let blocks = turn.blocks.iter().enumerate().map(|(index, block)| block.to_model(at.block(index)));
            let role = match turn.role {
                Role::User => model::Role::User,
                Role::Assistant => model::Role::Assistant,
            };
            model::Turn::new(role, blocks.collect(), at).into()
        }));
    }

    fn add_tools(&self, request: &mut Request) {
        let is_replaced = |function: &Function| {
            function.namespace.is_none() && self.tools.iter().any(|own| function.name == own.name())
        };
        if let Some(given) = &mut request.tools {
            given.edit().retain(|tool| !tool.as_function().is_some_and(is_replaced));
        }
        let own = self
            .tools
            .iter()
            .enumerate()
            .map(|(index, tool)| tool.to_model(At::from(Field::Tools).item(index)));
        let search = ToolKind::Hosted(Hosted::new(HostedKind::WebSearch, None));
        for tool in own.chain(self.web_search.then(|| model::Tool::new(search, Field::WebSearch.into()))) {
            request.tools.get_or_insert_default().edit().push(tool);
        }
    }

    fn apply_settings(&self, settings: &mut Settings) {
        let effort = self.tier.map(|tier| match tier {
            Tier::Fast => Effort::Fast,
            Tier::Standard => Effort::Standard,
            Tier::Deep => Effort::Deep,
        });
        let format = self.output_schema.clone().map(|schema| {
            let schema = Located::new(schema, Field::OutputSchema.into());
            OutputFormat::Schema(OutputSchema { name: None, description: None, schema, strict: true })
        });
        set(&mut settings.effort, Field::Tier, effort);
        set(&mut settings.format, Field::OutputSchema, format);
        set(&mut settings.summaries, Field::Summaries, self.summaries);
        set(&mut settings.max_output_tokens, Field::MaxOutputTokens, self.max_output_tokens);
        set(&mut settings.stop, Field::Stop, (!self.stop.is_empty()).then(|| self.stop.clone()));
        set(
            &mut settings.tool_choice,
            Field::ToolChoice,
            self.tool_choice.as_ref().map(ToolChoice::to_model),
        );
        if let Some(temperature) = self.temperature {
            let value = Located::new(Json::from(&temperature.into()), Field::Temperature.into());
            settings.sampling.retain(|(setting, _)| *setting != Sampling::Temperature);
            settings.sampling.push((Sampling::Temperature, value));
        }
    }
}

fn set<T>(setting: &mut Option<Located<T>>, field: Field, value: Option<T>) {
    if let Some(value) = value {
        *setting = Some(Located::new(value, field.into()));
    }
}
