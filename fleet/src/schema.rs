//! The tables, as `deploy/clickhouse/schema.sql` defines them, and the upgrade from those of earlier releases.
//!
//! Columns are only ever added, and none to a nested column that exists, so that older collectors can still insert.

use crate::client::Parameters;
use crate::rows::{ALLOCATIONS, PROCESSES, SAMPLES};
use crate::{Client, Config};
use anyhow::{Result, ensure};

/// The columns that the first release lacked: table, column, type, and the table's new sorting key if the column is in it.
const ADDED: [(&str, &str, &str, Option<&str>); 13] = [
    (PROCESSES, "node", "String", None),
    (PROCESSES, "launch", "String", None),
    (PROCESSES, "restarts", "UInt32", None),
    (PROCESSES, "host_live_bytes", "UInt64", None),
    (PROCESSES, "host_peak_bytes", "UInt64", None),
    (PROCESSES, "devices.device", "Array(String)", None),
    (PROCESSES, "devices.live_bytes", "Array(UInt64)", None),
    (PROCESSES, "devices.peak_bytes", "Array(UInt64)", None),
    (PROCESSES, "devices.peak_mirrored_bytes", "Array(UInt64)", None),
    (PROCESSES, "devices.tensor_bytes", "Array(UInt64)", None),
    (PROCESSES, "devices.peak_tensor_bytes", "Array(UInt64)", None),
    (PROCESSES, "devices.idle_cache_bytes", "Array(UInt64)", None),
    (SAMPLES, "device", "String", Some("day, job, process, time, at_peak, function, place, device")),
];
/// Syncs the files of an insert, its directory, and the merges that later replace it.
const FSYNC: &str = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";

pub struct Schema {
    pub sql: String,
    database: String,
}

/// Whether a server's tables sync their inserts, and lack columns. The default is for a user who may not look.
#[derive(Default)]
pub(crate) struct State {
    pub is_synced: bool,
    pub is_outdated: bool,
}

impl Schema {
    /// `cluster` is a name in the servers' `remote_servers`.
    pub fn new(config: &Config, cluster: &str) -> Result<Self> {
        let database = config.database();
        // These names become part of the SQL, since CREATE takes no parameters.
        for name in [&database, cluster] {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
            ensure!(is_plain && !name.is_empty(), "{name:?} is not a name of letters, digits, `_` and `-`");
        }
        let sql = include_str!("../../deploy/clickhouse/schema.sql")
            .replace("`syclscope`", &format!("`{database}`"))
            .replace("'syclscope'", &format!("'{cluster}'"));
        Ok(Self { sql, database })
    }

    /// Makes what is missing on one server.
    pub async fn apply(&self, client: &Client) -> Result<()> {
        for statement in self.sql.split(';').filter(|statement| !statement.trim().is_empty()) {
            client.execute(statement).await?;
        }
        let (columns, database) = (columns(client).await?, &self.database);
        for (table, column, of_type, key) in ADDED {
            let sorting = key.map(|key| format!(", MODIFY ORDER BY ({key})")).unwrap_or_default();
            for (table, sorting) in [(format!("{table}_local"), &*sorting), (table.into(), "")] {
                // ClickHouse 18.16 has no ADD COLUMN IF NOT EXISTS.
                if !columns.contains(&(table.clone(), column.into())) {
                    let sql = format!("ALTER TABLE `{database}`.{table} ADD COLUMN `{column}` {of_type}{sorting}");
                    client.execute(&sql).await?;
                }
            }
        }
        if count(client, "system.merge_tree_settings WHERE name = 'fsync_after_insert'").await? > 0 {
            for table in [PROCESSES, SAMPLES, ALLOCATIONS] {
                client.execute(&format!("ALTER TABLE `{database}`.{table}_local MODIFY SETTING {FSYNC}")).await?;
            }
        }
        Ok(())
    }
}

impl State {
    pub async fn of(client: &Client) -> Result<Self> {
        let synced = format!(
            "system.tables WHERE database = currentDatabase() AND engine_full LIKE '%fsync_after_insert = 1%'
            AND name IN ('{PROCESSES}_local', '{SAMPLES}_local', '{ALLOCATIONS}_local')"
        );
        let columns = columns(client).await?;
        let has = |table: &str, column: &str| columns.contains(&(table.into(), column.into()));
        Ok(Self {
            is_synced: count(client, &synced).await? == 3,
            is_outdated: ADDED.iter().any(|(table, column, ..)| has(table, "job") && !has(table, column)),
        })
    }
}

/// Every table's columns, as pairs of table and column.
async fn columns(client: &Client) -> Result<Vec<(String, String)>> {
    client
        .select("SELECT table, name FROM system.columns WHERE database = currentDatabase()", &Parameters::default())
        .await
}

async fn count(client: &Client, rows: &str) -> Result<u64> {
    Ok(client.select::<u64>(&format!("SELECT count() FROM {rows}"), &Parameters::default()).await?.into_iter().sum())
}
