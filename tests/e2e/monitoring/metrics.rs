use super::prometheus::tool;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, line_of};
use crate::wire::{Simulated, simulate};
use nix::sys::signal::Signal;
use serde_json::json;
use std::fs::{self, File};
use std::io::Read;
use std::net::TcpStream;
use std::ops::Range;
use std::time::{Duration, SystemTime};
use syclscope_host_probes::Exits;
use syclscope_tests::{in_ci, output_of};

fn series<'a>(scrape: &'a str, name: &str, labels: &[&str]) -> impl Iterator<Item = f64> {
    let is_named = move |line: &&'a str| line.split(['{', ' ']).next() == Some(&format!("syclscope_{name}"));
    let lines = scrape.lines().filter(is_named).filter(|line| labels.iter().all(|label| line.contains(label)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

/// Waits until the series with each name and those labels add up to its number.
#[track_caller]
fn scrape_with(daemon: &Daemon, expected: &[(&str, &[&str], u64)]) -> String {
    let mut last = Vec::new();
    eventually(|| {
        let scrape = daemon.scrape();
        let sums =
            expected.iter().map(|(name, labels, _)| series(&scrape, name, labels).reduce(|sum, more| sum + more));
        let wrong: Vec<_> = sums.zip(expected).filter(|(sum, (_, _, number))| *sum != Some(*number as f64)).collect();
        if wrong != last {
            println!("{wrong:?}");
            last = wrong;
        }
        last.is_empty().then_some(scrape)
    })
}

#[test]
fn a_job_that_no_scrape_saw_run_is_in_the_counters() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    // It even ends before the collector starts.
    output_of(
        setup.program_under_env(&sandbox, "graphs.cpp", &["3"]).env("PBS_JOBID", "7.head").env("PALS_RANKID", "2"),
    );
    scrape_with(
        &Daemon::start(&sandbox, &[]),
        &[
            ("allocations_total", &[r#"executable="graphs""#], 2),
            ("process_allocations_total", &[r#"job_id="7.head""#, r#"rank="2""#], 2),
            ("collector_allocations_total", &[], 2),
            ("collector_ended_processes_total", &[r#"end="exited""#], 1),
            ("allocation_size_bytes_bucket", &[r#"le="512""#], 0),
            ("allocation_size_bytes_bucket", &[r#"le="4096""#], 2),
            ("allocation_size_bytes_sum", &[], 4096 + 1024),
            ("allocation_lifetime_seconds_count", &[], 2),
            ("graphs_created_total", &[], 1),
            ("graph_replays_total", &[], 3),
            ("transferred_bytes_total", &[r#"direction="fill""#], 1024 + 3 * 4096),
            ("transferred_bytes_total", &[r#"direction="device_to_device""#], 3 * 1024),
            ("transfers_total", &[r#"operation="fill""#], 4),
            // The program's, and one of the runtime's own.
            ("handles_created_total", &[r#"layer="runtime""#, r#"object="queue""#], 2),
        ],
    );
}

#[test]
fn a_scrape_is_clean_whatever_the_labels_hold() {
    let (Some(setup), Some(mut promtool)) = (Setup::any_soft_gpu(), tool("promtool")) else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let _trainer =
        Puppet::start(setup.program_under_env(&sandbox, "trainer.cpp", &[]).env("SLURM_JOB_ID", "a\"} 1\nb\\é"));
    Puppet::under_env(&setup, &sandbox).process.signal(Signal::SIGKILL);
    let line = format!(r#"line="{}""#, line_of("trainer.cpp", "weights"));
    let scrape = scrape_with(
        &daemon,
        &[
            ("call_site_live_bytes", &[r#"function="load_weights""#, &line, r#"job_id="a\"} 1\nb\\é""#], 32 << 20),
            ("findings_total", &[r#"finding="growth""#], 1),
            ("findings_total", &[r#"finding="held_at_death""#], 1),
            ("killed_bytes", &[], 1000),
        ],
    );
    fs::write(sandbox.path("scrape"), scrape).unwrap();
    output_of(promtool.args(["check", "metrics"]).stdin(File::open(sandbox.path("scrape")).unwrap()));
}

#[test]
fn a_restart_counts_nothing_twice() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut daemon = Daemon::start(&sandbox, &[]);
    let mut running = Puppet::under_env(&setup, &sandbox);
    Puppet::under_env(&setup, &sandbox).finish();
    running.allocate(10, 64);
    daemon.wait_for(running.pid(), json!({"allocations": 11}));
    scrape_with(&daemon, &[("allocations_total", &[], 12), ("collector_ended_processes_total", &[], 1)]);

    daemon.process.signal(Signal::SIGKILL);
    running.allocate(5, 64);
    daemon = Daemon::start(&sandbox, &[]);
    let pid = format!(r#"pid="{}""#, running.pid());
    scrape_with(
        &daemon,
        &[
            ("process_allocations_total", &[&pid], 16),
            ("allocations_total", &[], 5),
            ("allocation_size_bytes_count", &[], 5),
            ("collector_ended_processes_total", &[], 0),
        ],
    );
}

#[test]
fn each_device_and_the_host_have_their_own_peaks() {
    const MIB: u64 = 1 << 20;
    let (Some(setup), sandbox) = (Setup::any_soft_gpu(), Sandbox::new()) else { return };
    let daemon = Daemon::start(&sandbox, &[]);
    for scenario in ["other-gpu", "beside-host"] {
        let mut program = setup.program_under_env(&sandbox, "holders.cpp", &[scenario]);
        output_of(program.envs([
            ("SLURM_JOB_ID", scenario),
            ("SOFT_GPU_DEVICES", "2"),
            ("SOFT_GPU_MEMORY", "134217728"),
        ]));
    }
    let (cards, staged, first, second) = ("other-gpu", "beside-host", r#"device="0""#, r#"device="1""#);
    scrape_with(
        &daemon,
        &[
            ("peak_bytes", &[cards, first], 110 * MIB),
            ("peak_bytes", &[cards, second], 90 * MIB),
            ("peak_bytes", &[staged], 100 * MIB),
            ("host_peak_bytes", &[staged], 200 * MIB),
            ("call_site_peak_bytes", &[cards, second, r#"function="activations""#], 90 * MIB),
            ("call_site_peak_bytes", &[staged], 100 * MIB),
            ("finding_bytes", &[cards, second, "failed_allocation"], 60 * MIB),
        ],
    );
}

#[test]
fn a_program_that_never_connected_is_killed_only_if_the_kernel_says_so() {
    let (Some(setup), sandbox) = (Setup::any(), Sandbox::new()) else { return };
    let end =
        |how, job| setup.program_under_env(&sandbox, "endings.cpp", &[how]).env("SLURM_JOB_ID", job).output().unwrap();
    end("_exit", "no-collector");
    let daemon = Daemon::start(&sandbox, &[]);
    scrape_with(&daemon, &[("collector_ended_processes_total", &[], 1)]);
    // The spool stays where it is.
    fs::remove_file(sandbox.path("syclscope/collector.sock")).unwrap();
    end("_exit", "exits");
    end("kill", "dies");
    let scrape = scrape_with(&daemon, &[("collector_ended_processes_total", &[], 3)]);
    let killed = Vec::from_iter(scrape.lines().filter(|line| line.starts_with("syclscope_killed_bytes")));
    if !Exits::start().was_listening_at(SystemTime::now()) && !in_ci() {
        return assert!(killed.is_empty(), "{killed:?}");
    }
    assert!(matches!(killed[..], [line] if line.contains("dies") && line.contains("SIGKILL")), "{killed:?}");
}

fn jobs(numbers: Range<u32>, ends: bool) -> impl Iterator<Item = Simulated> {
    numbers.map(move |number| Simulated { number, executable: format!("app{number}"), lost_events: 0, ends })
}

#[test]
fn ten_thousand_short_jobs_leave_the_series_level() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let [after_few, after_all] = [0..500, 500..10_000].map(|numbers| {
        let count = u64::from(numbers.end);
        simulate(&daemon.endpoint, jobs(numbers, true));
        let scrape = scrape_with(
            &daemon,
            &[
                ("collector_ended_processes_total", &[], count),
                ("allocations_total", &[], count),
                ("allocations_total", &[r#"executable="other""#], count - 64),
            ],
        );
        scrape.lines().count()
    });
    assert!(after_all <= after_few, "{after_few} lines became {after_all}");
}

#[test]
fn processes_past_the_limit_are_summed() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    simulate(&daemon.endpoint, jobs(0..150, false));
    // Peaks, since these fall silent and so end.
    let scrape = scrape_with(
        &daemon,
        &[("collector_overflow_processes", &[], 22), ("host_peak_bytes", &[r#"pid="other""#], 100)],
    );
    assert_eq!(series(&scrape, "live_bytes", &[]).count(), 129);
}

#[test]
fn idle_connections_give_way_to_a_scrape() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&daemon.metrics).unwrap()).collect();
    assert!(daemon.scrape().contains("syclscope_collector_info"));
    idle[0].set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest is closed");
}
