//! ClickHouse's HTTP interface.

use crate::Config;
use anyhow::{Context, Result, bail, ensure};
use reqwest::multipart::{Form, Part};
use reqwest::{Certificate, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ERROR_CHARS: usize = 500;
/// NO_SUCH_COLUMN_IN_TABLE, UNKNOWN_IDENTIFIER, UNKNOWN_TABLE and UNKNOWN_DATABASE.
const LACKS_SCHEMA: [&str; 4] = ["Code: 16", "Code: 47", "Code: 60", "Code: 81"];

pub struct Client {
    http: reqwest::Client,
    url: Url,
    database: String,
    user: String,
    password: Option<String>,
}

/// The parameters of a query. They are sent as the one row of the temporary table `asked`, so that no user's text is
/// ever part of the SQL.
#[derive(Default, Serialize)]
pub(crate) struct Parameters<'a> {
    pub name: &'a str,
    pub names: &'a [String],
    pub kinds: &'a [String],
    pub since: u32,
}

const ASKED_COLUMNS: &str = "name String, names Array(String), kinds Array(String), since UInt32";

impl Client {
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.url()?;
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "tonic uses ring, and the other provider needs a large C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Neither a site's web proxy nor the target of a redirection may see the password.
        let mut http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        // Keep no idle connections: the server closes them after 3 s, and a whole fleet's would use up its slots.
        http = http.pool_max_idle_per_host(0).connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        if url.scheme() == "http" {
            // Otherwise reqwest insists on loading the system's certificates, which a container may lack.
            http = http.tls_certs_only([]);
        } else if let Some(path) = config.ca_file() {
            let pem = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(!certificates.is_empty(), "{} holds no certificate in PEM form", path.display());
            http = http.tls_certs_only(certificates);
        }
        let http = http.build().context("cannot set up TLS for ClickHouse")?;
        Ok(Self { http, url, database: config.database(), user: config.user(), password: config.password()? })
    }

    /// Returns once the rows, which are JSON lines, are on their shards.
    pub async fn insert(&self, table: &str, rows: Vec<u8>) -> Result<()> {
        let sql = format!("INSERT INTO {table} FORMAT JSONEachRow");
        let parameters = [
            ("query", &*sql),
            ("database", &self.database),
            // By default a Distributed table acknowledges first and forwards later, if its server lives that long.
            ("insert_distributed_sync", "1"),
            // The tables may be those of an earlier release.
            ("input_format_skip_unknown_fields", "1"),
        ];
        let answer = self.send(self.post(&parameters).body(rows)).await?;
        // ClickHouse answers an insert with no body. A 200 from some other web server must not count as stored.
        ensure!(answer.is_empty(), "{} did not answer as ClickHouse does", self.url);
        Ok(())
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<()> {
        self.send(self.post(&[]).body(sql.to_owned())).await.map(drop)
    }

    /// The columns fill the fields of `T` in their order. It changes no setting, since a read-only user may not.
    pub(crate) async fn select<T: DeserializeOwned>(&self, sql: &str, asked: &Parameters<'_>) -> Result<Vec<T>> {
        let request = self.post(&[
            ("query", &format!("{sql} FORMAT CSV")),
            ("database", &self.database),
            ("asked_structure", ASKED_COLUMNS),
            ("asked_format", "JSONEachRow"),
            // Otherwise an error could come after the status 200, in the middle of the answer.
            ("wait_end_of_query", "1"),
        ]);
        let form = Form::new().part("asked", Part::bytes(serde_json::to_vec(asked)?).file_name("asked"));
        let answer = self.send(request.multipart(form)).await?;
        let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(&answer[..]).into_deserialize();
        rows.collect::<Result<_, _>>().with_context(|| format!("{} did not answer as ClickHouse does", self.url))
    }

    fn post(&self, parameters: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(parameters);
        self.http.post(url).basic_auth(&self.user, self.password.as_ref())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        let exchange = async {
            let response = request.send().await?;
            let code = response.headers().get("x-clickhouse-exception-code").cloned();
            Ok((response.status(), code, response.bytes().await?))
        };
        let (status, code, body) = exchange
            .await
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot reach ClickHouse at {}", self.url))?;
        if status.is_success() && code.is_none() {
            return Ok(body.into());
        }
        let words: String = String::from_utf8_lossy(&body).trim().chars().take(MAX_ERROR_CHARS).collect();
        let lacks_schema = LACKS_SCHEMA.contains(&words.split([',', '.']).next().unwrap_or_default());
        let remedy = if lacks_schema { "; run `syclscope fleet schema --apply` on every server" } else { "" };
        bail!("ClickHouse at {} answered {status}: {}{remedy}", self.url, words.replace(char::is_control, " "))
    }
}
