//! What `syclscope fleet` asks. The SQL runs on ClickHouse 18.16 and on current releases, and holds no user's text.
//! Times are seconds since 1970.

use crate::Client;
use crate::client::Parameters;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};
use syclscope_proto::names::Named;
use syclscope_proto::v1::FindingKind;
use syclscope_wording::findings;

const IS_SEEN: &str = "seen >= toDateTime((SELECT since FROM asked))";
/// Rows are stored by the day of their process's start, so the days before the period's oldest process can be skipped.
const IN_DAYS: &str = "day >= (SELECT min(day) FROM processes WHERE seen >= toDateTime((SELECT since FROM asked)))";
/// A plain IN works, since each shard is sent `asked`. With GLOBAL IN, 18.16 would not use the primary key.
const IN_JOBS: &str = "job IN (SELECT arrayJoin(names) FROM asked)";
const IS_THE_JOB: &str = "job = (SELECT name FROM asked)";
const IS_RUNNING: &str = "state = 'running' AND overdue >= now()";
const IS_SILENT: &str = "state = 'running' AND overdue < now()";
/// Rows of the first release have no node, and no devices.
const NODE: &str = "if(node = '', host, node) AS machine";
const SUMS: &str = "greatest(live_bytes, arraySum(devices.live_bytes)) AS all_live,
    greatest(peak_bytes, arraySum(devices.peak_bytes)) AS all_peaks";

/// Some columns of the latest row of each process. FINAL would not do: it works within one shard, and a process that
/// ran while a shard was added has rows on two. `filter` must not depend on what changes during a process's life.
fn latest(columns: &str, filter: &str) -> String {
    format!(
        "(SELECT process, version, {columns} FROM processes WHERE {filter} ORDER BY version DESC LIMIT 1 BY process)"
    )
}

#[derive(Deserialize, Serialize)]
pub struct Job {
    pub job: String,
    pub uid: u32,
    /// On the devices of the processes that are running.
    pub live_bytes: u64,
    /// The sum of the peaks of each process and device, which need not have come at one time.
    pub peak_bytes: u64,
    /// The most that one process held on one device.
    pub highest_peak_bytes: u64,
    /// Pinned host memory, which is in none of the above: now, and the sum of its peaks.
    pub host_live_bytes: u64,
    pub host_peak_bytes: u64,
    /// What PyTorch has in the processes that are running.
    pub tensor_bytes: u64,
    pub idle_cache_bytes: u64,
    /// Of the process with the highest peak.
    pub executable: String,
    pub nodes: u64,
    pub processes: u64,
    pub running: u64,
    /// Processes that were running when their node was last heard.
    pub silent: u64,
    pub incomplete: u64,
    pub allocations: u64,
    pub seen: u32,
}

#[derive(Deserialize, Serialize)]
pub struct Leak {
    pub kind: String,
    pub function: String,
    pub place: String,
    pub jobs: u64,
    pub count: u64,
    /// For a kind whose bytes do not add up, the most.
    pub bytes: u64,
    /// The job with the largest single finding.
    pub worst_job: String,
}

#[derive(Deserialize, Serialize)]
pub struct Rank {
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub uid: u32,
    pub namespace: String,
    pub launch: String,
    pub restarts: u32,
    pub started: u32,
    pub node: String,
    pub host: String,
    pub pid: u32,
    pub id: String,
    pub executable: String,
    pub state: String,
    pub signal: Option<u32>,
    pub incomplete: bool,
    /// This and `peak_bytes` are each of the device on which that figure is highest.
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub host_live_bytes: u64,
    pub host_peak_bytes: u64,
    pub peak_reserved_bytes: u64,
    pub allocations: u64,
    pub findings: u64,
    /// The kind of its gravest finding.
    pub worst_finding: Option<String>,
    /// On the device with the highest peak.
    #[serde(skip_deserializing)]
    pub largest_holder: Option<Holder>,
    /// The one with the highest peak first.
    #[serde(skip_deserializing)]
    pub devices: Vec<Device>,
}

impl Rank {
    /// Equal for the processes that were started together.
    pub fn launch_key(&self) -> (u32, String, String, Option<u32>) {
        (self.uid, self.namespace.clone(), self.launch.clone(), self.ranks)
    }
}

/// One process's memory on one device.
#[derive(Deserialize, Serialize)]
pub struct Device {
    /// Its index within the process, or `unknown`.
    pub device: String,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub peak_mirrored_bytes: u64,
    pub tensor_bytes: u64,
    pub peak_tensor_bytes: u64,
    pub idle_cache_bytes: u64,
    #[serde(skip_deserializing)]
    pub largest_holder: Option<Holder>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Holder {
    pub function: String,
    pub place: String,
    pub bytes: u64,
}

/// The peaks of the processes that had theirs in one step of time. A process has that of its fullest device.
#[derive(Deserialize, Serialize)]
pub struct Peak {
    pub time: u32,
    pub jobs: u64,
    pub processes: u64,
    pub median_bytes: u64,
    pub max_bytes: u64,
    pub worst_job: String,
}

fn ago(period: Duration) -> u32 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(period).as_secs() as u32
}

/// The top `limit` rows by `weight`, without an exact sum over the whole table. `limit` is above 0.
///
/// An exact sum needs the latest row of each process, which is slow. A rough sum, which counts outdated rows too, is
/// cheap and never too low. So `attempt` picks the given number of candidates by their rough sums, and returns their
/// exact rows with the rough weight of the last candidate. Nothing else can weigh more than that bound, so the answer
/// stands if its last row reaches it. Otherwise more candidates are tried. There is no bound if all were candidates.
async fn weightiest<Row, Weight: Ord>(
    limit: u32,
    weight: impl Fn(&Row) -> Weight,
    attempt: impl AsyncFn(usize) -> Result<(Vec<Row>, Option<Weight>)>,
) -> Result<Vec<Row>> {
    let mut candidates = 2 * limit as usize;
    loop {
        let (rows, bound) = attempt(candidates).await?;
        if rows.get(limit as usize - 1).map(&weight) >= bound {
            return Ok(rows);
        }
        candidates *= 8;
    }
}

/// Jobs in the order of what they hold now, and then of their peaks. With `by_peak`, only the peaks count.
pub async fn jobs(client: &Client, period: Duration, by_peak: bool, limit: u32) -> Result<Vec<Job>> {
    let select = |more: &str, rows: &str, limit: usize| {
        format!(
            "SELECT job, uid, sumIf(all_live, {IS_RUNNING}) AS held, sum(all_peaks) AS peaks {more}
            FROM {rows} GROUP BY job, uid ORDER BY {} peaks DESC, job, uid LIMIT {limit}",
            if by_peak { "" } else { "held DESC," }
        )
    };
    let weight = |job: &str, uid: u32, held: u64, peaks: u64| {
        (if by_peak { 0 } else { held }, peaks, Reverse((job.to_owned(), uid)))
    };
    let details = format!(
        ", max(peak_bytes), sumIf(host_live_bytes, {IS_RUNNING}), sum(host_peak_bytes), sumIf(tensors, {IS_RUNNING}),
        sumIf(idle, {IS_RUNNING}), argMax(executable, peak_bytes), uniqExact(machine), count(), countIf({IS_RUNNING}),
        countIf({IS_SILENT}), sum(incomplete), sum(allocations), toUInt32(max(seen))"
    );
    let columns = format!(
        "job, uid, state, overdue, seen, executable, peak_bytes, host_live_bytes, host_peak_bytes, incomplete,
        allocations, {NODE}, {SUMS}, arraySum(devices.tensor_bytes) AS tensors, arraySum(devices.idle_cache_bytes) AS idle"
    );
    let rows = format!("{} WHERE {IS_SEEN}", latest(&columns, &format!("{IN_JOBS} AND {IN_DAYS}")));
    let (exact, asked) =
        (select(&details, &rows, limit as usize), Parameters { since: ago(period), ..Parameters::default() });
    let attempt = async |candidates| {
        let rough = select("", &format!("processes WHERE {IS_SEEN} AND {IN_DAYS}"), candidates);
        let bounds: Vec<(String, u32, u64, u64)> = client.select(&format!("WITH {SUMS} {rough}"), &asked).await?;
        let names: Vec<_> = bounds.iter().map(|(job, ..)| job.clone()).collect();
        let bound = bounds.get(candidates - 1).map(|(job, uid, held, peaks)| weight(job, *uid, *held, *peaks));
        Ok((client.select(&exact, &Parameters { names: &names, ..asked }).await?, bound))
    };
    weightiest(limit, |job: &Job| weight(&job.job, job.uid, job.live_bytes, job.peak_bytes), attempt).await
}

/// The call sites that have findings of these kinds in the most jobs.
pub async fn leaks(client: &Client, period: Duration, kinds: &[String], limit: u32) -> Result<Vec<Leak>> {
    const FIELDS: &str = "findings.kind AS kind, findings.function AS function, findings.place AS place,
        findings.count AS cases, findings.bytes AS bytes";
    let largest = FindingKind::all().filter(|&kind| !findings::kind(kind).adds_up);
    let largest = Vec::from_iter(largest.map(|kind| format!("'{}'", kind.name()))).join(", ");
    let findings_of =
        |rows: &str| format!("{rows} ARRAY JOIN {FIELDS} WHERE {IS_SEEN} AND has((SELECT kinds FROM asked), kind)");
    let select = |findings: &str, limit: usize| {
        format!(
            "SELECT kind, function, place, uniqExact(job, uid) AS jobs, sum(cases),
                if(kind IN ({largest}), max(bytes), sum(bytes)) AS total, argMax(job, bytes)
            FROM {findings} GROUP BY kind, function, place
            ORDER BY jobs DESC, total DESC, place, kind, function LIMIT {limit}"
        )
    };
    let weight =
        |leak: &Leak| (leak.jobs, leak.bytes, Reverse((leak.place.clone(), leak.kind.clone(), leak.function.clone())));
    let columns = "job, uid, seen, findings.kind, findings.function, findings.place, findings.count, findings.bytes";
    let exact = select(&findings_of(&latest(columns, &format!("{IN_JOBS} AND {IN_DAYS}"))), limit as usize);
    let all = format!("{} AND {IN_DAYS}", findings_of("processes"));
    let jobs_at_places = format!("SELECT DISTINCT job FROM {all} AND place IN (SELECT arrayJoin(names) FROM asked)");
    let asked = Parameters { since: ago(period), kinds, ..Parameters::default() };
    let attempt = async |candidates| {
        let bounds: Vec<Leak> = client.select(&select(&all, candidates), &asked).await?;
        let places: Vec<_> = bounds.iter().map(|leak| leak.place.clone()).collect();
        let jobs: Vec<String> = client.select(&jobs_at_places, &Parameters { names: &places, ..asked }).await?;
        Ok((
            client.select(&exact, &Parameters { names: &jobs, ..asked }).await?,
            bounds.get(candidates - 1).map(weight),
        ))
    };
    weightiest(limit, weight, attempt).await
}

/// Every process of a job: launch after launch in the order that they began, and within each by rank.
pub async fn ranks(client: &Client, job: &str) -> Result<Vec<Rank>> {
    const DEVICE: [&str; 7] = [
        "device",
        "live_bytes",
        "peak_bytes",
        "peak_mirrored_bytes",
        "tensor_bytes",
        "peak_tensor_bytes",
        "idle_cache_bytes",
    ];
    let columns = format!(
        "rank, ranks, uid, namespace, launch, restarts, started, {NODE}, host, pid, executable, state, overdue, signal,
        incomplete, live_bytes, peak_bytes, host_live_bytes, host_peak_bytes, peak_reserved_bytes, allocations,
        findings.kind AS kinds"
    );
    let processes = format!(
        "SELECT ifNull(toString(rank), ''), ifNull(toString(ranks), ''), uid, namespace, launch, restarts,
            toUInt32(started), machine, host, pid, process, executable, if({IS_SILENT}, 'silent', state),
            ifNull(toString(signal), ''), if(incomplete, 'true', 'false'), live_bytes, peak_bytes, host_live_bytes,
            host_peak_bytes, peak_reserved_bytes, allocations, length(kinds), kinds[1]
        FROM {} ORDER BY rank, machine, started, pid",
        latest(&columns, IS_THE_JOB)
    );
    let each = |spell: fn(&str) -> String| DEVICE.map(spell).join(", ");
    let devices = format!(
        "SELECT process, {} FROM {} ARRAY JOIN {} ORDER BY its_peak_bytes DESC, its_device",
        each(|field| format!("its_{field}")),
        latest(&each(|field| format!("devices.{field}")), IS_THE_JOB),
        each(|field| format!("devices.{field} AS its_{field}")),
    );
    // No need to drop the rows that were sent twice, since they change no maximum.
    let largest = format!(
        "SELECT process, device, function, place, bytes FROM samples WHERE {IS_THE_JOB}
        ORDER BY bytes DESC, place LIMIT 1 BY process, device"
    );
    let asked = Parameters { name: job, ..Parameters::default() };
    let (mut ranks, devices, holders) = tokio::try_join!(
        client.select::<Rank>(&processes, &asked),
        client.select::<(String, Device)>(&devices, &asked),
        client.select::<((String, String), Holder)>(&largest, &asked),
    )?;
    let mut holders: HashMap<_, _> = holders.into_iter().collect();
    let mut devices_of = HashMap::<_, Vec<_>>::new();
    for (process, device) in devices {
        let largest_holder = holders.remove(&(process.clone(), device.device.clone()));
        devices_of.entry(process).or_default().push(Device { largest_holder, ..device });
    }
    let mut starts = HashMap::new();
    for rank in &mut ranks {
        rank.devices = devices_of.remove(&rank.id).unwrap_or_default();
        // The first release's samples have no device.
        let of_any_device = holders.remove(&(rank.id.clone(), String::new()));
        rank.largest_holder = rank.devices.first().and_then(|device| device.largest_holder.clone()).or(of_any_device);
        let start = starts.entry(rank.launch_key()).or_insert(rank.started);
        *start = rank.started.min(*start);
    }
    ranks.sort_by_cached_key(|rank| (starts[&rank.launch_key()], rank.restarts, rank.launch_key()));
    Ok(ranks)
}

/// The peaks of one executable's processes. Steps count from 1970, so days begin at midnight UTC.
pub async fn peaks(client: &Client, executable: &str, period: Duration, step: Duration) -> Result<Vec<Peak>> {
    // The step is written into the SQL, since 18.16 cannot group by a subquery across shards.
    let step = step.as_secs().clamp(1, u32::MAX.into());
    let sql = format!(
        "SELECT toUInt32(peaked) - toUInt32(peaked) % {step} AS start, uniqExact(job, uid), count(),
            quantileExact(0.5)(peak_bytes), max(peak_bytes), argMax(job, peak_bytes)
        FROM {} WHERE {IS_SEEN} GROUP BY start ORDER BY start",
        latest("job, uid, seen, peaked, peak_bytes", &format!("executable = (SELECT name FROM asked) AND {IN_DAYS}"))
    );
    client.select(&sql, &Parameters { name: executable, since: ago(period), ..Parameters::default() }).await
}
