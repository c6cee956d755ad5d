//! The TOML file of `collector --config`.

use anyhow::{Context, Result, bail};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs};
use syclscope_collector::{Access, Limits, Retention, Settings};
use syclscope_endpoint::Endpoint;
use syclscope_endpoint::secrets::read_token;
use syclscope_wording::parse_duration;

const MIN_SIZE: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "endpoints")]
    pub listen: Vec<Endpoint>,
    pub metrics: Option<Parsed<Metrics>>,
    pub metrics_token_file: Option<PathBuf>,
    pub metrics_tls_file: Option<PathBuf>,
    pub data_dir: Option<PathBuf>,
    readers_group: Option<Parsed<Group>>,
    retention: RetentionTable,
    tcp: Tcp,
    limits: Limits,
    pub clickhouse: Option<syclscope_fleet::Config>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RetentionTable {
    max_size: Option<Parsed<Size>>,
    max_age: Option<Parsed<Age>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tcp {
    ingest_token_file: Option<PathBuf>,
    query_token_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

/// A string that is parsed while the file is read, so that an error can name its line.
pub struct Parsed<T>(pub T);

/// Where to serve `/metrics`.
#[derive(Clone)]
pub enum Metrics {
    Off,
    On(String),
}

struct Group(u32);
struct Size(u64);
struct Age(Duration);

impl Config {
    pub fn retention(&self) -> Retention {
        let RetentionTable { max_size, max_age } = &self.retention;
        let max_age = max_age.as_ref().map_or(Retention::default().max_age, |Parsed(Age(age))| *age);
        Retention { max_bytes: max_size.as_ref().map(|Parsed(Size(bytes))| *bytes), max_age }
    }

    pub fn settings(&self) -> Result<Settings> {
        let token = |path: &Option<PathBuf>| path.as_deref().map(read_token).transpose();
        let tls = match (&self.tcp.certificate_file, &self.tcp.key_file) {
            (Some(certificate), Some(key)) => {
                Some(tonic::transport::Identity::from_pem(read(certificate)?, read(key)?))
            }
            (None, None) => None,
            _ => bail!("TLS needs both certificate_file and key_file under [tcp]"),
        };
        let access = Access {
            readers_gid: self.readers_group.as_ref().map(|Parsed(Group(gid))| *gid),
            ingest_token: token(&self.tcp.ingest_token_file)?,
            query_token: token(&self.tcp.query_token_file)?,
            metrics_token: token(&self.metrics_token_file)?,
            is_private: false,
        };
        Ok(Settings { access, limits: self.limits, tls })
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        String::deserialize(text)?.trim().parse().map(Self).map_err(Error::custom)
    }
}

/// Reads one endpoint, or a list of them.
fn endpoints<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Endpoint>, D::Error> {
    struct Endpoints;
    impl<'de> Visitor<'de> for Endpoints {
        type Value = Vec<Endpoint>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an endpoint in quotes, or a list of them")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
            text.trim().parse().map(|endpoint| vec![endpoint]).map_err(E::custom)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| list.next_element().transpose())
                .map(|next| next.map(|Parsed(endpoint)| endpoint))
                .collect()
        }
    }
    value.deserialize_any(Endpoints)
}

impl FromStr for Metrics {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            _ if text.eq_ignore_ascii_case("off") => Ok(Self::Off),
            Ok(Endpoint::Tcp(address)) => Ok(Self::On(address)),
            _ => Err(format!("{text:?} is neither HOST:PORT nor off")),
        }
    }
}

impl FromStr for Group {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = nix::unistd::Group::from_name(text).ok().flatten().map(|group| group.gid.as_raw());
        named.or(text.parse().ok()).map(Self).ok_or_else(|| format!("there is no group {text:?}"))
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes =
            text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()).filter(|&bytes| bytes >= MIN_SIZE);
        bytes.map(Self).ok_or_else(|| format!("{text:?} is not a size of 1 MiB or more, such as \"4 GiB\""))
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let age = parse_duration(&text.to_lowercase());
        age.map(Self).map_err(|_| format!("{text:?} is not an age, such as \"14d\" or \"12h\""))
    }
}
