//! The user's own additions to the registry: imported prices, and what probing found.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use interlingua_core::pricing::PriceList;
use interlingua_core::registry::{Finding, Registry};
use serde::{Deserialize, Serialize};

use super::{ConfigError, Fault};
use crate::store::{create_private_folder, data_folder};

/// The files that every loaded configuration lays over the built-in registry.
#[derive(Clone, Debug)]
pub struct Overlay {
    folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Findings {
    finding: Vec<Finding>,
}

impl Overlay {
    /// The one in the user's data folder, if the user has such a folder.
    pub fn of_user() -> Option<Self> {
        data_folder().map(|folder| Self { folder })
    }

    /// The file that `models import` writes.
    pub fn prices_path(&self) -> PathBuf {
        self.folder.join("prices.toml")
    }

    /// The file that `probe --save` writes.
    pub fn findings_path(&self) -> PathBuf {
        self.folder.join("findings.toml")
    }

    /// `registry` with both files laid over it. Neither need exist.
    pub fn over(&self, registry: Registry) -> Result<Registry, ConfigError> {
        let prices = read::<PriceList>(&self.prices_path(), str::parse)?;
        Ok(registry.with_prices(prices).with_findings(self.findings()?))
    }

    /// Replaces the imported prices.
    pub fn write_prices(&self, prices: &PriceList) -> io::Result<()> {
        self.write(&self.prices_path(), &prices.to_string())
    }

    /// Adds findings, each in place of an earlier one about the same server, model and protocol.
    pub fn add_findings(&self, newer: Vec<Finding>) -> io::Result<()> {
        let mut finding = self.findings().map_err(io::Error::other)?;
        for new in newer {
            finding.retain(|old| !old.is_about(&new.base_url, &new.model, new.protocol));
            finding.push(new);
        }
        self.write(&self.findings_path(), &toml::to_string(&Findings { finding }).map_err(io::Error::other)?)
    }

    fn findings(&self) -> Result<Vec<Finding>, ConfigError> {
        Ok(read::<Findings>(&self.findings_path(), |text| toml::from_str(text))?.finding)
    }

    /// At one stroke, so that a running gateway never reads half of a file.
    fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}

fn read<T: Default>(path: &Path, parse: fn(&str) -> Result<T, toml::de::Error>) -> Result<T, ConfigError> {
    if !path.exists() {
        return Ok(T::default());
    }
    let text = std::fs::read_to_string(path).map_err(|error| ConfigError::unreadable(path, &error))?;
    parse(&text).map_err(|error| Fault::from(error).locate(&text).in_file(path))
}
