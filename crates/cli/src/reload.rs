//! Reads the configuration again when its file changes, and on SIGHUP.

use std::path::PathBuf;
use std::time::Duration;

use interlingua::{Client, Config};

use crate::signals::Signals;

/// The file is read rather than watched, which also works through replaced links and on mounted volumes.
const INTERVAL: Duration = Duration::from_millis(250);

pub struct Watched {
    path: PathBuf,
    /// The content that was last tried, or `None` if the file could not be read.
    tried: Option<Vec<u8>>,
}

impl Watched {
    /// Call this before the file is first loaded, so that no change is missed.
    pub fn new(path: PathBuf) -> Self {
        Self { tried: std::fs::read(&path).ok(), path }
    }

    /// Keeps `client` up to date for ever. `adjust` applies the command's own options.
    pub async fn follow(mut self, client: &Client, mut hangups: Signals, adjust: impl Fn(Config) -> Config) {
        let mut seen = self.tried.clone();
        loop {
            let is_asked = tokio::time::timeout(INTERVAL, hangups.next()).await.is_ok();
            let before = std::mem::replace(&mut seen, std::fs::read(&self.path).ok());
            // A file that is still being written may be valid and yet lack its keys, so a change must last.
            if is_asked || seen != self.tried && seen == before {
                self.tried.clone_from(&seen);
                if let Err(error) = self.reload(client, &adjust).await {
                    tracing::error!(
                        "the configuration was not reloaded, and the old one stays in force: {error}"
                    );
                }
            }
        }
    }

    async fn reload(&self, client: &Client, adjust: impl Fn(Config) -> Config) -> anyhow::Result<()> {
        let (client, config) = (client.clone(), adjust(Config::load(&self.path)?));
        for setting in tokio::task::spawn_blocking(move || client.reload(config)).await?? {
            tracing::warn!(
                "`{setting}` cannot change while the gateway runs; restart it to use the new value"
            );
        }
        tracing::info!("reloaded {}", self.path.display());
        Ok(())
    }
}
