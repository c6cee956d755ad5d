//! `cargo xtask fleet-bench`.

use crate::install;
use anyhow::{Context, Result};
use std::process::Command;
use std::time::{Duration, Instant};
use syclscope_tests::clickhouse::{self, Server};
use syclscope_tests::components::fleet::CLICKHOUSE;
use syclscope_tests::{output_of, product};

const REPEATS: usize = 7;
const CYCLES: u64 = 1000;
/// All but the first two read the whole of the tables' 30 days.
const QUESTIONS: [&str; 6] =
    ["jobs", "leaks", "jobs --since 31d", "leaks --since 31d", "ranks 1", "peaks app7 --since 31d"];

/// Time `syclscope fleet` on 10 million rows
#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(8..))]
    nodes: u32,
    #[arg(long, default_value_t = 10_000_000)]
    rows: u64,
}

pub fn run(&Options { nodes, rows }: &Options) -> Result<()> {
    install::ensure(CLICKHOUSE)?;
    let shards = clickhouse::shards(2).context("ClickHouse is missing")?;
    let simulate = |verb: &str, amount: u64| {
        let mut command = Command::new(product("simulate-fleet"));
        command.args([verb, &nodes.to_string(), &amount.to_string()]);
        crate::run(shards[0].as_user("syclscope_collector", &mut command))?;
        while shards.iter().any(|shard| shard.sql("SELECT count() FROM system.merges") != "0") {
            std::thread::sleep(Duration::from_millis(200));
        }
        anyhow::Ok(())
    };
    eprintln!("Loading {rows} rows into two shards");
    simulate("load", rows)?;
    print_sizes(&shards)?;

    let load = std::fs::read_to_string("/proc/loadavg")?;
    let (load, cores) = (load.split(' ').next().unwrap_or_default(), std::thread::available_parallelism()?);
    println!("\n{cores} cores for both shards and the command, load average {load}");
    println!("{:<26} {:>9} {:>9} {:>11}", "fleet", "median", "slowest", "server CPU");
    for question in QUESTIONS {
        let (mut command, before) = (shards[0].fleet(&Vec::from_iter(question.split(' '))), cpu_seconds(&shards)?);
        let mut times: [f64; REPEATS] = std::array::from_fn(|_| {
            let began = Instant::now();
            assert!(output_of(&mut command).lines().count() > 1, "`fleet {question}` found nothing");
            began.elapsed().as_secs_f64()
        });
        times.sort_by(f64::total_cmp);
        let cpu = (cpu_seconds(&shards)? - before) / REPEATS as f64;
        println!("{question:<26} {:>7.2} s {:>7.2} s {cpu:>9.2} s", times[REPEATS / 2], times[REPEATS - 1]);
    }

    let (began, before) = (Instant::now(), cpu_seconds(&shards)?);
    simulate("inserts", CYCLES)?;
    println!(
        "\nCycles of one node with 12 processes of 10 call sites: {:.0} a second, {:.1} ms of server CPU each",
        CYCLES as f64 / began.elapsed().as_secs_f64(),
        (cpu_seconds(&shards)? - before) * 1000.0 / CYCLES as f64
    );
    Ok(())
}

fn print_sizes(shards: &[Server]) -> Result<()> {
    let count = |what: &str| shards[0].sql(&format!("SELECT {what}")).parse::<u64>();
    let (jobs, nodes) = (count("uniqExact(job) FROM processes")?, count("uniqExact(host) FROM processes")?);
    println!("{nodes} nodes, {jobs} jobs");
    for table in ["processes", "samples"] {
        let size = format!("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '{table}_local'");
        let bytes: u64 = shards.iter().map(|shard| shard.sql(&size).parse::<u64>()).sum::<Result<_, _>>()?;
        let rows = count(&format!("count() FROM {table} FINAL"))?;
        println!(
            "{table:<10} {rows:>9} rows, {:>5.1} B a row, {:>5} B a job",
            bytes as f64 / rows as f64,
            bytes / jobs
        );
    }
    Ok(())
}

/// All that the servers have used.
fn cpu_seconds(shards: &[Server]) -> Result<f64> {
    let mut ticks = 0;
    for pid in shards.iter().filter_map(Server::pid) {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // `utime` and `stime`, in hundredths of a second.
        for field in stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2) {
            ticks += field.parse::<u64>()?;
        }
    }
    Ok(ticks as f64 / 100.0)
}
