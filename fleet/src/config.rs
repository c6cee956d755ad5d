//! Where ClickHouse is, and what to send it.

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use reqwest::Url;
use serde::{Deserialize, Deserializer};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};
use syclscope_wording::parse_duration;

/// The table `[clickhouse]` of a collector's configuration. Each optional field falls back on a variable, such as
/// `SYCLSCOPE_CLICKHOUSE_URL`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub url: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    #[serde(deserialize_with = "duration")]
    pub interval: Duration,
    pub allocations: bool,
    pub max_backlog: ByteSize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            url: None,
            database: None,
            user: None,
            password_file: None,
            ca_file: None,
            interval: Duration::from_secs(60),
            allocations: false,
            max_backlog: ByteSize::mib(256),
        }
    }
}

fn setting<T: Clone + From<String>>(given: &Option<T>, name: &str) -> Option<T> {
    let variable = || env::var(format!("SYCLSCOPE_CLICKHOUSE_{name}")).ok().filter(|value| !value.is_empty());
    given.clone().or_else(|| variable().map(T::from))
}

impl Config {
    /// No message repeats a bad URL, since it may hold a password.
    pub(crate) fn url(&self) -> Result<Url> {
        let text = setting(&self.url, "URL").context(
            "no ClickHouse server is named: set SYCLSCOPE_CLICKHOUSE_URL, or `url` in the table [clickhouse]",
        )?;
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("ClickHouse's URL must be like http://HOST:8123 or https://HOST:8443")?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "ClickHouse's URL takes no user, password or query: use a password file, or SYCLSCOPE_CLICKHOUSE_PASSWORD"
        );
        Ok(url)
    }

    pub(crate) fn database(&self) -> String {
        setting(&self.database, "DATABASE").unwrap_or_else(|| "syclscope".into())
    }

    pub(crate) fn user(&self) -> String {
        setting(&self.user, "USER").unwrap_or_else(|| "default".into())
    }

    pub(crate) fn password(&self) -> Result<Option<String>> {
        let Some(path) = setting(&self.password_file, "PASSWORD_FILE") else {
            return Ok(setting(&None, "PASSWORD"));
        };
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.is_empty());
        match (lines.next(), lines.next()) {
            (Some(password), None) => Ok(Some(password.into())),
            _ => Err(anyhow!("{} must hold one line: the password", path.display())),
        }
    }

    pub(crate) fn ca_file(&self) -> Option<PathBuf> {
        setting(&self.ca_file, "CA_FILE")
    }
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(text)?).map_err(serde::de::Error::custom)
}
