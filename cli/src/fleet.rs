//! `syclscope fleet`.

mod tables;

use crate::{toml_file, view};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;
use syclscope_fleet::{Client, Config, Schema, questions};
use syclscope_proto::names::Named;
use syclscope_proto::v1::FindingKind;
use syclscope_wording::parse_duration;

/// Ask ClickHouse about the jobs of all nodes
#[derive(clap::Args)]
#[command(after_help = "\
Each server option can also be set in a variable, such as SYCLSCOPE_CLICKHOUSE_URL. A password can be in
SYCLSCOPE_CLICKHOUSE_PASSWORD.

Examples:
  syclscope fleet jobs --url https://clickhouse:8443
  syclscope fleet leaks --since 30d
  syclscope fleet ranks 81234
  syclscope fleet peaks train --step 6h")]
pub struct Args {
    #[command(subcommand)]
    question: Question,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
struct Server {
    /// Take the server's settings from the [clickhouse] table of a collector's configuration
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address of ClickHouse's HTTP interface
    #[arg(long, global = true)]
    url: Option<String>,
    /// The database [default: syclscope]
    #[arg(long, global = true, value_name = "NAME")]
    database: Option<String>,
    /// The user [default: default]
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// A file that holds the password
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The certificates to trust, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Question {
    /// List the jobs that hold the most memory now, and then ended jobs by their peaks
    Jobs {
        /// Rank all jobs by their peaks, running or not
        #[arg(long)]
        by_peak: bool,
        #[command(flatten)]
        top: Top,
    },
    /// List the call sites that leak in the most jobs
    Leaks {
        /// The kinds of finding to count
        #[arg(long, value_delimiter = ',', default_value = "leak,growth", ignore_case = true)]
        #[arg(value_parser = crate::args::named::<FindingKind>())]
        kind: Vec<FindingKind>,
        #[command(flatten)]
        top: Top,
    },
    /// Show the processes of one job side by side
    Ranks {
        /// The job's name, as `fleet jobs` prints it
        job: String,
    },
    /// Show the peak of one executable over time
    Peaks {
        /// The executable's file name
        executable: String,
        /// How far to look back
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
        since: Duration,
        /// The time that one line covers
        #[arg(long, value_name = "TIME", default_value = "1d", value_parser = parse_duration)]
        step: Duration,
    },
    /// Print the SQL that makes the tables
    Schema {
        /// Run the SQL on the server instead of printing it
        #[arg(long)]
        apply: bool,
        /// The cluster in the servers' `remote_servers`
        #[arg(long, value_name = "NAME", default_value = "syclscope")]
        cluster: String,
    },
}

#[derive(clap::Args)]
struct Top {
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    since: Duration,
    /// How many to list, up to 10,000
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
}

impl Server {
    fn config(self) -> Result<Config> {
        #[derive(Deserialize)]
        struct File {
            clickhouse: Config,
        }
        let file = self.config.as_deref().map(toml_file::read::<File>).transpose()?;
        let file = file.map(|file| file.clickhouse).unwrap_or_default();
        Ok(Config {
            url: self.url.or(file.url),
            database: self.database.or(file.database),
            user: self.user.or(file.user),
            password_file: self.password_file.or(file.password_file),
            ca_file: self.ca_file.or(file.ca_file),
            ..file
        })
    }
}

pub async fn run(Args { question, json, server }: Args) -> Result<()> {
    let config = server.config()?;
    let client = || Client::new(&config);
    match question {
        Question::Jobs { by_peak, top } => {
            print(json, "jobs", &questions::jobs(&client()?, top.since, by_peak, top.limit).await?, tables::jobs)?
        }
        Question::Leaks { kind, top } => {
            let kinds: Vec<_> = kind.iter().map(Named::name).collect();
            print(json, "leaks", &questions::leaks(&client()?, top.since, &kinds, top.limit).await?, tables::leaks)?
        }
        Question::Ranks { job } => {
            let ranks = questions::ranks(&client()?, &job).await?;
            ensure!(!ranks.is_empty(), "no node has reported a job {job:?}; `syclscope fleet jobs` lists them");
            print(json, "ranks", &ranks, tables::ranks)?
        }
        Question::Peaks { executable, since, step } => {
            let name = syclscope_wording::file_name(&executable);
            print(json, "peaks", &questions::peaks(&client()?, name, since, step).await?, tables::peaks)?
        }
        Question::Schema { apply: true, cluster } => Schema::new(&config, &cluster)?.apply(&client()?).await?,
        Question::Schema { apply: false, cluster } => view::emit(io::stdout(), &Schema::new(&config, &cluster)?.sql)?,
    }
    Ok(())
}

fn print<T: Serialize>(json: bool, name: &str, rows: &[T], as_text: fn(&[T]) -> String) -> Result<()> {
    if json {
        io::Write::write_all(&mut io::stdout(), &view::json_of(&BTreeMap::from([(name, rows)]))?)?;
    } else if rows.is_empty() {
        crate::process::say(&format!("no {name} in this period; --since looks further back"));
    } else {
        view::emit(io::stdout(), &as_text(rows))?;
    }
    Ok(())
}
