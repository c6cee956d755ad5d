//! Kills programs and the collector at random moments, and holds many programs for long. `cargo xtask soak` sets the
//! variables for the long form.

use crate::harness::{Daemon, Sandbox, Setup, Spawned, eventually, json_of};
use serde_json::Value;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};
use syclscope_tests::{Device, memory_kibibytes, output_of};

const FLAGS: [&str; 2] = ["--config", "c.toml"];

fn setting(name: &str, short: u64) -> u64 {
    std::env::var(format!("SYCLSCOPE_SOAK_{name}")).map_or(short, |value| value.parse().unwrap())
}

/// Not on the CPU, where each program would compile them again.
fn has_kernels(setup: &Setup) -> bool {
    setup.has_compiler() && setup.device != Device::Cpu
}

fn program(setup: &Setup) -> PathBuf {
    match has_kernels(setup) {
        true => setup.runtime.build_with_kernels("tests/programs/counted.cpp"),
        false => setup.program("counted.cpp"),
    }
}

struct Node {
    sandbox: Sandbox,
    setups: Vec<Setup>,
}

struct Program {
    number: usize,
    process: Spawned,
}

impl Node {
    /// Retention is tight, so that it is at work throughout.
    fn new() -> Option<Self> {
        let (sandbox, setups) = (Sandbox::new(), Vec::from_iter(Setup::all()));
        fs::write(sandbox.path("c.toml"), "[retention]\nmax_size = '96 MiB'").unwrap();
        setups.iter().for_each(|setup| drop(program(setup)));
        (!setups.is_empty()).then_some(Self { sandbox, setups })
    }

    fn start(&self, number: usize, setup: &Setup, pause_micros: u32) -> Program {
        let counts = self.sandbox.path(&number.to_string());
        fs::write(&counts, [0; 48]).unwrap();
        let mut shell = setup.under_env(&self.sandbox, "");
        shell.arg(program(setup)).arg(counts).arg(pause_micros.to_string());
        shell.env("SLURM_JOB_ID", number.to_string()).stdin(Stdio::piped()).stderr(Stdio::null());
        Program { number, process: Spawned(shell.spawn().unwrap()) }
    }

    /// How many were begun and how many returned, of allocations, frees and fills.
    fn counts(&self, number: usize) -> [u64; 6] {
        let bytes = fs::read(self.sandbox.path(&number.to_string())).unwrap();
        std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]))
    }

    /// Compares each of the programs, which have all ended, with its own counts. Returns the number of events.
    fn check(&self, daemon: &Daemon, programs: usize) -> u64 {
        let processes = eventually(|| {
            let is_swept = self.sandbox.journals() == 0;
            let processes = json_of(&mut daemon.cli(&["ps", "--json"]))["processes"].take();
            is_swept.then_some(processes)
        });
        let of_program = |number: usize| {
            let [allocations_begun, allocations, frees_begun, frees, fills_begun, fills] = self.counts(number);
            let id = number.to_string();
            let is_it = |process: &&Value| process["job"]["id"] == id;
            let recorded: Vec<_> = processes.as_array().unwrap().iter().filter(is_it).collect();
            let [process] = recorded[..] else {
                assert!(recorded.is_empty() && allocations == 0, "program {number} is there {} times", recorded.len());
                return 0;
            };
            let count = |field: &str| process[field].as_u64().unwrap();
            let filled = process["transfers"]["fills"].as_u64().unwrap();
            // Only a call that the kill interrupted may or may not be there.
            let is_exact = (allocations..=allocations_begun).contains(&count("allocations"))
                && (frees..=frees_begun).contains(&count("frees"))
                && (fills..=fills_begun).contains(&filled)
                && count("dropped_events") == 0
                && count("live_bytes") == 1000 * (count("allocations") - count("frees"))
                && process["incomplete"] == false
                && process["end"] != "running";
            assert!(is_exact, "program {number} counted {:?}: {process}", self.counts(number));
            // A wait that was lost or came out of order would show as a free of memory in flight.
            let shown = json_of(&mut daemon.cli(&["show", process["id"].as_str().unwrap(), "--json"]));
            let mut findings = shown["processes"][0]["findings"].as_array().unwrap().iter();
            let misuse = findings.find(|finding| finding.get("misuse").is_some());
            assert!(misuse.is_none(), "program {number}: {misuse:?}");
            count("events")
        };
        (0..programs).map(of_program).sum()
    }
}

impl Program {
    fn finish(mut self) {
        drop(self.process.0.stdin.take());
        assert!(self.process.0.wait().unwrap().success(), "program {} failed", self.number);
    }
}

#[test]
fn kills_lose_and_double_nothing() {
    let Some(node) = Node::new() else { return };
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let mut started = 0;
    let mut start = |random: &mut fastrand::Rng| {
        started += 1;
        node.start(started - 1, random.choice(&node.setups).unwrap(), random.u32(500..10_000))
    };
    let mut programs: Vec<_> = (0..4).map(|_| start(&mut random)).collect();
    let mut collector = node.sandbox.syclscope(&["collector", "--metrics", "off"]);
    collector.args(FLAGS).stderr(Stdio::null());
    let (mut daemon, mut kills) = (None::<Spawned>, [0; 2]);
    while kills[0] + kills[1] < setting("KILLS", 24) {
        thread::sleep(Duration::from_millis(random.u64(0..600)));
        match (random.u8(0..5), daemon.take()) {
            // Nobody waits for it to be ready, so a kill may come during its recovery.
            (0..4, None) => daemon = Some(Spawned(collector.spawn().unwrap())),
            (0..2, Some(mut running)) => {
                assert!(running.0.try_wait().unwrap().is_none(), "the collector ended by itself");
                kills[0] += 1;
            }
            (_, running) => {
                daemon = running;
                let chosen = random.usize(..programs.len());
                let program = std::mem::replace(&mut programs[chosen], start(&mut random));
                if random.u8(0..4) == 0 { program.finish() } else { kills[1] += 1 }
            }
        }
    }
    drop(daemon);
    let daemon = Daemon::start(&node.sandbox, &FLAGS);
    programs.into_iter().for_each(Program::finish);
    let events = node.check(&daemon, started);
    println!(
        "{} kills of the collector and {} of programs: {events} events of {started} programs, all exact",
        kills[0], kills[1]
    );
    assert!(events > 0);
}

#[test]
fn many_programs_leave_the_collectors_memory_level() {
    let Some(node) = Node::new() else { return };
    let daemon = Daemon::start(&node.sandbox, &FLAGS);
    // Under Intel's framework the programs themselves grow without end.
    let setups = node.setups.iter().filter(|setup| !setup.plain).cycle();
    let (count, seconds) = (setting("PROGRAMS", 8) as usize, setting("SECONDS", 4));
    let programs: Vec<_> =
        setups.clone().take(count).enumerate().map(|(number, setup)| node.start(number, setup, 100_000)).collect();
    (0..count).for_each(|number| eventually(|| (node.counts(number)[1] > 0).then_some(())));

    let mebibytes = |field: &str| memory_kibibytes(daemon.pid(), field) as f64 / 1024.;
    let sample = |second| {
        thread::sleep(Duration::from_secs(1));
        if second % 15 == 0 {
            daemon.scrape();
        }
        mebibytes("VmRSS")
    };
    let resident: Vec<_> = (0..seconds).map(sample).collect();
    let quarters: Vec<_> =
        resident.chunks_exact(resident.len() / 4).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect();
    let peak = mebibytes("VmHWM");
    let with_kernels = programs.iter().zip(setups).find(|(_, setup)| has_kernels(setup));
    if let Some((program, _)) = with_kernels {
        for kind in ["launch", "wait"] {
            let pid = program.process.0.id().to_string();
            assert!(!output_of(&mut daemon.cli(&["events", &pid, "--kind", kind])).is_empty(), "no {kind} is recorded");
        }
    }
    programs.into_iter().for_each(Program::finish);
    let events = node.check(&daemon, count);
    println!(
        "{count} programs for {seconds} s: {events} events, all exact; the collector's MiB by quarter {quarters:.1?}, at most {peak:.1}"
    );
    assert!(peak < 256.);
    // In the first quarter the ledgers' windows fill, and about at its end their digests begin.
    assert!(seconds < 240 || quarters[3] < 1.1 * quarters[1], "its memory is not level");
}
