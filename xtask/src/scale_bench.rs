//! `cargo xtask scale-bench`.

use crate::{install, median};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use syclscope_tests::{Component, Device, Runtime, http_get, memory_kibibytes, output_of, product, recording};

/// Each with its allocate-and-free pairs, and its live allocations.
const SIZES: [(&str, u64, u64); 4] =
    [("10k", 5_000, 0), ("10M", 5_000_000, 0), ("100M", 50_000_000, 0), ("1M-live", 0, 1_000_000)];
const REPEATS: usize = 5;
/// What takes longer is timed once.
const QUICK_SECONDS: f64 = 0.5;

/// Time every command, call, a scrape and a restart, as the history grows
#[derive(clap::Args)]
pub struct Options {
    /// Only these sizes
    #[arg(value_parser = SIZES.map(|(name, ..)| name))]
    sizes: Vec<String>,
}

type Column = Vec<(String, String)>;

pub fn run(options: &Options) -> Result<()> {
    [Component::DPCPP_2026, Component::CHECKERS].into_iter().try_for_each(install::ensure)?;
    let sizes = SIZES
        .into_iter()
        .filter(|(name, ..)| options.sizes.is_empty() || options.sizes.iter().any(|size| size == name));
    let (mut heading, mut columns) = (String::from("| |"), Vec::new());
    for (name, pairs, held) in sizes {
        eprintln!("Measuring {name}");
        heading += &format!(" {name} |");
        columns.push(measure(tempfile::tempdir()?.path(), pairs, held)?);
    }
    println!("{heading}\n| --- |{}", " --: |".repeat(columns.len()));
    for (row, (name, _)) in columns[0].iter().enumerate() {
        println!("| {name} | {} |", Vec::from_iter(columns.iter().map(|column| &*column[row].1)).join(" | "));
    }
    Ok(())
}

struct Ours(Child);

impl Drop for Ours {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Collector {
    process: Ours,
    metrics: String,
}

fn syclscope(directory: &Path, words: &str) -> Command {
    let mut command = Command::new(product("syclscope"));
    command.current_dir(directory).env("SYCLSCOPE_ENDPOINT", "unix:c.sock").args(words.split(' '));
    command
}

impl Collector {
    fn start(directory: &Path) -> Result<Self> {
        let mut command = syclscope(directory, "collector --metrics 127.0.0.1:0 --data-dir data");
        let mut process = Ours(command.stderr(Stdio::piped()).spawn()?);
        let mut log = BufReader::new(process.0.stderr.as_mut().context("no log")?).lines().map_while(Result::ok);
        let metrics = log.find_map(|line| Some(line.split_once("metrics on http://")?.1.replace("/metrics", "")));
        Ok(Self { metrics: metrics.context("the collector did not start")?, process })
    }

    fn scrape(&self) -> Result<()> {
        ensure!(http_get(&self.metrics, "/metrics").contains("syclscope_live_bytes"));
        Ok(())
    }
}

/// The median.
fn time(mut work: impl FnMut() -> Result<()>) -> Result<String> {
    let mut times = Vec::new();
    while times.len() < REPEATS && times.first().is_none_or(|&first| first < QUICK_SECONDS) {
        let began = Instant::now();
        work()?;
        times.push(began.elapsed().as_secs_f64());
    }
    let seconds = median(times);
    Ok(if seconds < 1. { format!("{:.0} ms", seconds * 1e3) } else { format!("{seconds:.1} s") })
}

fn quietly(command: &mut Command) -> Result<()> {
    ending_with(0, command)
}

fn ending_with(status: i32, command: &mut Command) -> Result<()> {
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).output()?;
    ensure!(output.status.code() == Some(status), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Of one program that still runs, under a collector.
fn measure(directory: &Path, pairs: u64, held: u64) -> Result<Column> {
    let runtime = Runtime::v2026().context("the runtime is missing")?;
    let mut collector = Collector::start(directory)?;
    let mut shell = Command::new("sh");
    recording(&mut shell, &[], r#"exec "$@""#);
    shell.arg(runtime.build("tests/programs/history.cpp", &[])).args([pairs, held].map(|count| count.to_string()));
    shell.current_dir(directory).env("SYCLSCOPE_ENDPOINT", "unix:c.sock").env("SYCLSCOPE_ON_FULL", "wait");
    let mut program = Ours(runtime.on(Device::Cpu, &mut shell).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let addresses =
        BufReader::new(program.0.stdout.as_mut().context("no output")?).lines().next().context("it failed")??;
    let ((live, freed), pid) = (addresses.split_once(' ').context("no addresses")?, program.0.id());
    // A mark from outside comes after all that the program has done.
    quietly(&mut syclscope(directory, "mark ready"))?;
    ensure!(
        output_of(&mut syclscope(directory, "ps --json")).contains(r#""incomplete": false"#),
        "events were dropped"
    );

    let peak = memory_kibibytes(collector.process.0.id(), "VmHWM") / 1024;
    let mut column = vec![("The collector's peak memory, before any query".into(), format!("{peak} MiB"))];
    column.push(("A scrape".into(), time(|| collector.scrape())?));
    let shown: serde_json::Value = serde_json::from_str(&output_of(&mut syclscope(directory, "show --json")))?;
    let marks = [0, 1].map(|place| shown["processes"][0]["marks"][place]["time_micros"].as_u64().unwrap_or(0));
    let middle = format!("{}us", marks[0].midpoint(marks[1]));
    let exports = ["pprof", "perfetto", "parquet", "csv"].map(|format| format!("export --format {format}"));
    let commands = [
        "ps",
        "show",
        "show --data-dir data",
        "show --at peak",
        "show --at MIDDLE",
        "show --at MIDDLE --data-dir data",
        "show --since start --at MIDDLE",
        "show --since MIDDLE --at peak",
        "whois LIVE",
        "whois FREED",
        "whois UNKNOWN",
        "diff start end",
        "events",
        "events --kind mark",
        "report",
    ];
    for name in commands.into_iter().chain(exports.iter().map(String::as_str)) {
        let output = if name.starts_with("export") || name == "report" { " --output out" } else { "" };
        let words = name.replace("LIVE", live).replace("FREED", freed).replace("UNKNOWN", "0x1");
        let words = words.replace("MIDDLE", &middle) + output;
        let status = name.ends_with("UNKNOWN").into();
        column.push((format!("`{name}`"), time(|| ending_with(status, &mut syclscope(directory, &words)))?));
    }

    let grpcurl = |method: &str, request: serde_json::Value| {
        let mut command = Command::new(Component::CHECKERS.prefix().join("bin/grpcurl"));
        command.args(["-plaintext", "-d", &request.to_string(), &format!("unix://{}/c.sock", directory.display())]);
        command.arg(format!("syclscope.v1.QueryService/{method}"));
        command
    };
    let (process, address) = (json!({"pid": pid}), u64::from_str_radix(live.trim_start_matches("0x"), 16)?);
    let of_process = ["GetProcess", "ListFindings", "ListAllocations", "GetTimeline", "GetProfile", "GetStackTimeline"];
    let others = [
        ("ListProcesses", json!({})),
        ("LocateAddress", json!({"address": address})),
        ("AddMark", json!({"name": "timed"})),
    ];
    for (method, request) in of_process.map(|method| (method, json!({"process": process}))).into_iter().chain(others) {
        column.push((format!("`{method}`"), time(|| quietly(&mut grpcurl(method, request.clone())))?));
    }
    for (which, id) in [("first", 1), ("last", 2)] {
        let mut command = grpcurl("GetBuffer", json!({"process": process, "bufferId": id}));
        column.push((format!("`GetBuffer` of the {which} buffer"), time(|| quietly(&mut command))?));
    }

    // A mark takes the way of a batch: to the disk, and into the ledger.
    let slow_query = Ours(syclscope(directory, "events --follow").stdout(Stdio::null()).spawn()?);
    let mark = time(|| quietly(&mut grpcurl("AddMark", json!({"name": "beside"}))))?;
    column.push(("`AddMark` while `events` runs".into(), mark));
    drop(slow_query);

    let restart = time(|| {
        collector.process.0.kill().and_then(|()| collector.process.0.wait())?;
        Collector::start(directory).map(|started| collector = started)
    });
    column.push(("A restart after `SIGKILL`".into(), restart?));
    Ok(column)
}
