//! The file of prices that the user imported.

use std::io::{self, Write};
use std::path::PathBuf;

use interlingua_core::pricing::PriceList;

use super::{ConfigError, Fault};
use crate::store::{create_private_folder, data_folder};

/// A price list that every loaded configuration lays over the built-in one.
#[derive(Clone, Debug)]
pub struct ImportedPrices {
    folder: PathBuf,
}

impl ImportedPrices {
    /// The one in the user's data folder, if the user has such a folder.
    pub fn of_user() -> Option<Self> {
        data_folder().map(|folder| Self { folder })
    }

    /// Where the file is.
    pub fn path(&self) -> PathBuf {
        self.folder.join("prices.toml")
    }

    /// The list, which is empty before the first import.
    pub fn read(&self) -> Result<PriceList, ConfigError> {
        let path = &self.path();
        if !path.exists() {
            return Ok(PriceList::default());
        }
        let text = std::fs::read_to_string(path).map_err(|error| ConfigError::unreadable(path, &error))?;
        text.parse().map_err(|error| Fault::from(error).locate(&text).in_file(path))
    }

    /// Replaces the list at one stroke, so that a running gateway never reads half of it.
    pub fn write(&self, prices: &PriceList) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(prices.to_string().as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(self.path()).map(drop)?)
    }
}
