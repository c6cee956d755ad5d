//! `cargo xtask scale-bench`.

use crate::{install, median};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use syclscope_tests::{Component, Device, Runtime, http_get, memory_kibibytes, output_of, product, recording};

/// A column of the table.
#[derive(Clone, Copy)]
struct Size {
    name: &'static str,
    program: &'static str,
    /// The program's two arguments: how often it repeats its loop, and how many allocations it holds.
    counts: [u64; 2],
    /// One of its marks, by its number.
    mark: &'static str,
}

const fn history(name: &'static str, pairs: u64, held: u64) -> Size {
    Size { name, program: "tests/programs/history.cpp", counts: [pairs, held], mark: "start#1" }
}

const SIZES: [Size; 6] = [
    history("10k", 5_000, 0),
    history("10M", 5_000_000, 0),
    history("100M", 50_000_000, 0),
    Size { name: "10M-launches", program: "tests/programs/steps.cpp", counts: [1000, 0], mark: "step#300" },
    history("1M-live", 0, 1_000_000),
    history("5M-live", 0, 5_000_000),
];
/// Runs its arguments, and prints the most memory that they took in KiB.
const MEASURE_MEMORY: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
const REPEATS: usize = 5;
/// What takes longer is timed once.
const QUICK_SECONDS: f64 = 0.5;

/// Time every command, call, a scrape and a restart, as the history grows
#[derive(clap::Args)]
pub struct Options {
    /// Only these sizes
    #[arg(value_parser = SIZES.map(|size| size.name))]
    sizes: Vec<String>,
}

type Column = Vec<(String, String)>;

pub fn run(options: &Options) -> Result<()> {
    [Component::DPCPP_2026, Component::CHECKERS].into_iter().try_for_each(install::ensure)?;
    let is_wanted = |size: &Size| options.sizes.is_empty() || options.sizes.iter().any(|name| name == size.name);
    let (mut heading, mut columns) = (String::from("| |"), Vec::new());
    for size in SIZES.into_iter().filter(is_wanted) {
        eprintln!("Measuring {}", size.name);
        heading += &format!(" {} |", size.name);
        columns.push(measure(tempfile::tempdir()?.path(), size)?);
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

    fn peak_memory(&self) -> String {
        mebibytes(memory_kibibytes(self.process.0.id(), "VmHWM"))
    }

    fn scrape(&self) -> Result<()> {
        ensure!(http_get(&self.metrics, "/metrics").contains("syclscope_live_bytes"));
        Ok(())
    }
}

fn mebibytes(kibibytes: u64) -> String {
    format!("{} MiB", kibibytes / 1024)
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
fn measure(directory: &Path, size: Size) -> Result<Column> {
    let runtime = Runtime::v2026().context("the runtime is missing")?;
    let mut collector = Collector::start(directory)?;
    let mut shell = Command::new("sh");
    recording(&mut shell, &[], r#"exec "$@""#);
    shell.arg(runtime.build(size.program, &[])).args(size.counts.map(|count| count.to_string()));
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

    let mut column = vec![("The collector's peak memory, before any query".into(), collector.peak_memory())];
    quietly(&mut syclscope(directory, "report --output out"))?;
    column.push(("The collector's peak memory, after `report`".into(), collector.peak_memory()));
    let mut report = Command::new("python3");
    report.current_dir(directory).args(["-c", MEASURE_MEMORY]).arg(product("syclscope"));
    let kibibytes = output_of(report.args(["report", "--data-dir", "data", "--output", "out"])).trim().parse()?;
    column.push(("The peak memory of `report --data-dir data`".into(), mebibytes(kibibytes)));
    column.push(("A scrape".into(), time(|| collector.scrape())?));

    let shown: serde_json::Value = serde_json::from_str(&output_of(&mut syclscope(directory, "show --json")))?;
    let marks = shown["processes"][0]["marks"].as_array().context("no marks")?;
    let time_of = |name| marks.iter().find(|mark| mark["name"] == name).and_then(|mark| mark["time_micros"].as_u64());
    let middle = time_of("start").context("no start")?.midpoint(time_of("end").context("no end")?);
    let middle_text = format!("{middle}us");
    let words = [("LIVE", live), ("FREED", freed), ("UNKNOWN", "0x1"), ("MIDDLE", &middle_text), ("MARK#N", size.mark)];
    column.extend(time_commands(directory, &words)?);
    column.extend(time_calls(directory, pid, u64::from_str_radix(live.trim_start_matches("0x"), 16)?, middle)?);

    // A mark takes the way of a batch: to the disk, and into the ledger.
    let slow_query = Ours(syclscope(directory, "events --follow").stdout(Stdio::null()).spawn()?);
    let mark = time(|| quietly(&mut grpcurl(directory, "AddMark", &json!({"name": "beside"}))))?;
    column.push(("`AddMark` while `events` runs".into(), mark));
    drop(slow_query);

    let restart = time(|| {
        collector.process.0.kill().and_then(|()| collector.process.0.wait())?;
        Collector::start(directory).map(|started| collector = started)
    });
    column.push(("A restart after `SIGKILL`".into(), restart?));
    Ok(column)
}

/// `words` has what stands for each word in capitals.
fn time_commands(directory: &Path, words: &[(&str, &str)]) -> Result<Column> {
    let commands = [
        "ps",
        "show",
        "show --data-dir data",
        "show --device 0",
        "show --at peak",
        "show --at MIDDLE",
        "show --at MIDDLE --data-dir data",
        "show --at MARK#N",
        "show --since MIDDLE",
        "show --since start --at MIDDLE",
        "show --since MIDDLE --at peak",
        "whois LIVE",
        "whois FREED",
        "whois UNKNOWN",
        "diff start end",
        "advise",
        "events",
        "events --kind mark",
        "report",
        "export --format pprof",
        "export --format perfetto",
        "export --format parquet",
        "export --format csv",
        "export --format pytorch",
    ];
    let timed = |name: &str| {
        let output = if name.starts_with("export") || name == "report" { " --output out" } else { "" };
        let line = words.iter().fold(name.to_owned(), |line, (word, value)| line.replace(word, value)) + output;
        let took = time(|| ending_with(name.ends_with("UNKNOWN").into(), &mut syclscope(directory, &line)))?;
        // Removing an export of many gigabytes must not count towards the next.
        let _ = std::fs::remove_file(directory.join("out"));
        Ok((format!("`{name}`"), took))
    };
    commands.into_iter().map(timed).collect()
}

fn grpcurl(directory: &Path, method: &str, request: &serde_json::Value) -> Command {
    let mut command = Command::new(Component::CHECKERS.prefix().join("bin/grpcurl"));
    command.args(["-plaintext", "-d", &request.to_string(), &format!("unix://{}/c.sock", directory.display())]);
    command.arg(format!("syclscope.v1.QueryService/{method}"));
    command
}

/// The commands time the streams: `advise` is `Advise`, `events` is `StreamEvents` and an export is `StreamLifetimes`.
fn time_calls(directory: &Path, pid: u32, live: u64, middle_micros: u64) -> Result<Column> {
    let (process, middle) = (json!({"pid": pid}), json!({"micros": middle_micros}));
    let of_process = [
        "GetProcess",
        "ListFindings",
        "ListAllocations",
        "GetTimeline",
        "GetProfile",
        "GetStackTimeline",
        "GetSegments",
    ];
    let others = [
        ("GetProcess", " at MIDDLE", json!({"process": process, "focus": {"at": middle}})),
        ("GetProfile", " at MIDDLE", json!({"process": process, "focus": {"at": middle}})),
        ("GetTimeline", " since MIDDLE", json!({"process": process, "focus": {"since": middle}})),
        ("GetStackTimeline", " since MIDDLE", json!({"process": process, "focus": {"since": middle}})),
        ("StreamLifetimes", " of the 100 largest", json!({"process": process, "largest": 100, "asTree": true})),
        ("GetBuffer", " of the first buffer", json!({"process": process, "bufferId": 1})),
        ("GetBuffer", " of the last buffer", json!({"process": process, "bufferId": 2})),
        ("ListProcesses", "", json!({})),
        ("LocateAddress", "", json!({"address": live})),
        ("AddMark", "", json!({"name": "timed"})),
    ];
    let timed = |(method, which, request)| {
        Ok((format!("`{method}`{which}"), time(|| quietly(&mut grpcurl(directory, method, &request)))?))
    };
    of_process.map(|method| (method, "", json!({"process": process}))).into_iter().chain(others).map(timed).collect()
}
