//! `--demo`: the three vendors, played by the simulator.

use interlingua::Config;
use interlingua_sim::{Options, Simulator};

pub struct Demo(Simulator);

impl Demo {
    pub const NOTICE: &str = "Demo mode: every answer is simulated. No vendor is called and nothing is kept.\n\
                              Ask for any model, such as gpt-6.1-sol, claude-sonnet-5-5 or gemini-3.8-flash.";

    pub async fn start() -> anyhow::Result<Self> {
        Ok(Self(
            Simulator::start_with(Options { record: false, control: false, ..Options::default() }).await?,
        ))
    }

    /// A configuration that reads no real key.
    pub fn config(&self) -> anyhow::Result<Config> {
        let url = self.0.url();
        let providers =
            ["openai", "anthropic", "google"].map(|name| format!("providers.{name}.base_url = '{url}'\n"));
        Ok(Config::parse(&providers.concat(), &|variable| Some(format!("demo-{variable}")))?)
    }
}
