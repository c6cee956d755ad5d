//! A job on many nodes, with no operator: each rank is a `syclscope run`, and all share one directory.

use crate::assert_has;
use crate::harness::{Puppet, Sandbox, Setup, eventually, has, json_lines, line_of, single_spaced};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, SystemTime};
use syclscope_tests::components::guest::OPEN_MPI;
use syclscope_tests::{output_of, product, target_directory};

const HOSTS: [&str; 2] = ["node-a", "node-b"];
const LOOPBACK_UP_AND_EXEC: &str = "import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))
os.execv(sys.argv[1], sys.argv[1:])";

/// Hosts that each have a name and node-local directories, and a login node that has only the shared directory.
struct Cluster {
    setup: Setup,
    hosts: [Sandbox; 2],
    login: Sandbox,
}

impl Cluster {
    fn new() -> Option<Self> {
        Some(Self { setup: Setup::any()?, hosts: HOSTS.map(|_| Sandbox::new()), login: Sandbox::new() })
    }

    /// `syclscope VERB --data-dir DIR` on a host. `namespaces` are more flags of `unshare`.
    fn on(&self, host: usize, namespaces: &[&str], verb: &str) -> Command {
        let mut command = self.hosts[host].command("unshare");
        command.args(["--map-root-user", "--uts"]).args(namespaces);
        command.args(["sh", "-ec", r#"hostname "$0"; exec "$@""#, HOSTS[host]]).arg(product("syclscope"));
        command.args([verb, "--data-dir"]).arg(self.login.path("shared"));
        command
    }

    /// A rank in a process group of its own. `variables` is like `A=1 B=2`.
    fn rank(&self, host: usize, namespaces: &[&str], variables: &str) -> Puppet {
        let mut run = self.on(host, namespaces, "run");
        run.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))).process_group(0);
        Puppet::start(self.setup.apply(&mut run).arg("--").arg(self.setup.program("endings.cpp")).arg("obey"))
    }

    /// What a reading command prints on the login node.
    fn read(&self, arguments: &[&str]) -> String {
        output_of(self.login.syclscope(arguments).args(["--data-dir", "shared"]))
    }

    fn by_rank(&self) -> Value {
        let mut shown = json_lines(&self.read(&["show", "--json"]))[0]["processes"].take();
        shown.as_array_mut().unwrap().sort_by_key(|process| process["job"]["rank"].as_u64());
        shown
    }
}

fn slurm(rank: usize, ranks: usize) -> String {
    format!("SLURM_JOB_ID=4711 SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS={ranks}")
}

/// The lines from the one about the job on, with single spaces.
fn about_the_job(text: &str) -> Vec<String> {
    let lines = text.lines().skip_while(|line| !line.contains("recorded here"));
    lines.map(single_spaced).collect()
}

fn leaked(kind: &str, bytes: u64) -> Value {
    json!([{"kind": kind, "bytes": bytes, "call_site": {"line": line_of("endings.cpp", "asked")}}])
}

#[test]
fn two_hosts_of_twelve_ranks_share_one_directory() {
    let Some(cluster) = Cluster::new() else { return };
    // Like processes on two hosts, those in namespaces of their own can have one PID.
    let start = |rank| cluster.rank(rank / 12, &["--pid", "--fork", "--kill-child"], &slurm(rank, 24));
    let mut ranks: Vec<_> = std::thread::scope(|scope| {
        let starting: Vec<_> = (0..24).map(|rank| scope.spawn(move || start(rank))).collect();
        starting.into_iter().map(|rank| rank.join().unwrap()).collect()
    });
    ranks[4].allocate(100, 300);
    ranks[17].allocate(10, 1 << 20);
    let said: Vec<_> = ranks.into_iter().map(Puppet::finish).collect();
    let next = format!("syclscope show --data-dir {}", cluster.login.path("shared").display());
    assert_eq!(said[0], format!("syclscope: when every rank has ended: {next}\n"));
    assert_eq!(said[1..].concat(), "");

    let expected = (0..24).map(|rank| {
        let (allocations, findings) = match rank {
            4 => (101, leaked("leak", 300)),
            17 => (11, leaked("leak", 1 << 20)),
            _ => (1, json!([])),
        };
        json!({"host": HOSTS[rank / 12], "job": {"id": "4711", "rank": rank}, "end": "exited", "incomplete": false,
            "allocations": allocations, "findings": findings})
    });
    assert_has!(cluster.by_rank(), Value::from_iter(expected));
    for verb in ["show", "ps"] {
        let lines = about_the_job(&cluster.read(&[verb]));
        assert_eq!(lines[0], "job 4711: 24 of 24 ranks recorded here, 2 with findings");
        assert!(lines[2].starts_with("17 node-b ") && lines[3].starts_with("4 node-a "), "{lines:#?}");
    }
    assert_eq!(cluster.read(&["events", "--kind", "alloc"]).matches(" alloc ").count(), 24 + 110);
    for host in &cluster.hosts {
        assert_eq!(fs::read_dir(host.path("syclscope")).unwrap().count(), 0, "nothing stays on a node");
    }
}

#[test]
fn the_data_survives_a_wall_time_kill() {
    let Some(cluster) = Cluster::new() else { return };
    let mut ranks = [0, 1].map(|rank| cluster.rank(rank, &[], &slurm(rank, 2)));
    let [warned, killed] = [0, 1].map(|rank| Pid::from_raw(ranks[rank].pid() as i32));
    ranks.iter_mut().for_each(|rank| rank.allocate(3, 5000));
    let running = json!({"end": "running", "live_bytes": 6000, "held_now": [{"call_site": {"function": "main"}}, {}]});
    eventually(|| has(&cluster.by_rank(), &json!([running, running])).then_some(()));

    // A scheduler sends SIGTERM to every process of the job, and later SIGKILL. This `run` stores no more before that.
    killpg(warned, Signal::SIGTERM).unwrap();
    kill(killed, Signal::SIGSTOP).unwrap();
    ranks[1].allocate(1, 70);
    killpg(killed, Signal::SIGKILL).unwrap();
    let statuses = ranks.each_mut().map(|rank| eventually(|| rank.process.0.try_wait().unwrap()).code());
    assert_eq!(statuses, [Some(143), None]);
    let ended = json!({"end": "killed", "signal": 15, "incomplete": false, "live_bytes": 6000,
        "findings": [{"kind": "held_at_death", "bytes": 5000}, {"kind": "held_at_death", "bytes": 1000}]});
    assert_has!(cluster.by_rank(), [ended, running]);

    // Another host can tell that a writer is gone only by the time.
    for part in fs::read_dir(cluster.login.path("shared/parts")).unwrap() {
        let lock = File::open(part.unwrap().path().join("lock")).unwrap();
        lock.set_modified(SystemTime::now() - Duration::from_secs(121)).unwrap();
    }
    let cut_short = json!([ended, {"end": "abrupt", "incomplete": true, "live_bytes": 6000}]);
    eventually(|| has(&cluster.by_rank(), &cut_short).then_some(()));
    let (shown, place) = (cluster.read(&["show"]), format!("endings.cpp:{}", line_of("endings.cpp", "asked")));
    let of_rank_1 = shown.split_once("rank 1): abrupt, incomplete").expect(&shown).1;
    assert!(of_rank_1.contains("time limit") && of_rank_1.contains(&place), "{shown}");

    // The rest is in a journal on its node, and any command there takes it in.
    let whole = json!([ended, {"end": "abrupt", "incomplete": false, "live_bytes": 6070}]);
    eventually(|| {
        output_of(&mut cluster.on(1, &[], "ps"));
        has(&cluster.by_rank(), &whole).then_some(())
    });
    assert_has!(cluster.by_rank()[1]["findings"][0], leaked("held_at_death", 5070)[0]);
    assert_eq!(fs::read_dir(cluster.hosts[1].path("syclscope")).unwrap().count(), 0);
}

#[test]
fn a_killed_runs_journal_outlives_the_jobs_private_tmp() {
    let Some(cluster) = Cluster::new() else { return };
    let node = &cluster.hosts[0];
    fs::create_dir(node.path("var-tmp")).unwrap();
    // The sandbox may be in /tmp, and stays within reach as the working directory.
    let on_the_node = |arguments: &[&str]| {
        let script = r#"mount --bind var-tmp /var/tmp; exec 7<"$0" 8<"$1"; mount -t tmpfs none /tmp; shift
            for directory in 7 8; do
                path=$(readlink /proc/self/fd/$directory); mkdir -p "$path"; mount -c --rbind /proc/self/fd/$directory "$path"
            done
            exec "$@""#;
        let mut command = node.command("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", script])
            .arg(target_directory())
            .arg(cluster.login.path(""));
        command.arg(product("syclscope")).args(arguments).env_remove("XDG_RUNTIME_DIR");
        command
    };
    let mut run = on_the_node(&["run", "--data-dir", cluster.login.path("shared").to_str().unwrap()]);
    cluster.setup.apply(&mut run).arg(cluster.setup.program("endings.cpp")).arg("obey");
    let mut job = Puppet::start(run.env("SLURM_JOB_ID", "4711").process_group(0));
    eventually(|| has(&cluster.by_rank(), &json!([{"live_bytes": 1000}])).then_some(()));
    let group = Pid::from_raw(job.pid() as i32);
    kill(group, Signal::SIGSTOP).unwrap();
    job.allocate(1, 70);
    killpg(group, Signal::SIGKILL).unwrap();

    eventually(|| {
        // As the epilog does, whether or not the node has a collector.
        on_the_node(&["ps"]).output().unwrap();
        has(&cluster.by_rank(), &json!([{"end": "abrupt", "incomplete": false, "live_bytes": 1070}])).then_some(())
    });
}

#[test]
fn ranks_that_are_given_one_name_write_a_whole_file_each() {
    let Some(cluster) = Cluster::new() else { return };
    let start = |rank: usize, ranks, json: &str| {
        let mut run = cluster.login.syclscope(&["run", "--json", json, "--html", "out.html", "--data-dir", "shared"]);
        run.envs(slurm(rank, ranks).split(' ').filter_map(|pair| pair.split_once('=')));
        Puppet::start(cluster.setup.apply(&mut run).arg(cluster.setup.program("endings.cpp")).arg("obey"))
    };
    let ranks = [start(0, 3, "out.json"), start(1, 3, "out.json"), start(2, 3, "own-2.json")];
    assert!(ranks.map(Puppet::finish)[0].contains("each rank writes a file of its own, and this one out.rank0.json"));
    for (rank, name) in ["out.rank0.json", "out.rank1.json", "own-2.json"].into_iter().enumerate() {
        assert_has!(cluster.login.read_json(name), {"processes": [{"job": {"rank": rank}}]});
        let page = fs::read_to_string(cluster.login.path(&format!("out.rank{rank}.html"))).unwrap();
        assert!(page.trim_end().ends_with("</html>"));
    }
    assert!(!cluster.login.path("out.json").exists() && !cluster.login.path("out.html").exists());
    start(0, 1, "out.json").finish();
    assert_has!(cluster.login.read_json("out.json"), {"processes": [{"job": {"ranks": 1}}]});
}

#[test]
fn the_worst_and_the_missing_ranks_are_named_under_every_launcher() {
    const OUTER: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2";
    for (outer, variables, job, missing) in [
        ("", "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=# SLURM_STEP_NUM_TASKS=6", "job 7: 2 of 6", "4-5"),
        ("PBS_JOBID=8.head", "PALS_RANKID=# PMIX_RANK=#", "job 8.head: 2", "any above 3 (no count was given)"),
        ("PBS_JOBID=8.head WORLD_SIZE=6", "PALS_RANKID=# PMIX_RANK=#", "job 8.head: 2 of 6", "4-5"),
        (OUTER, "PMI_RANK=# PMI_SIZE=6", "job 7: 2 of 6", "4-5"),
        ("SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=6", "PMIX_RANK=#", "job 7: 2 of 6", "4-5"),
        (OUTER, "OMPI_COMM_WORLD_RANK=# PMIX_RANK=# OMPI_COMM_WORLD_SIZE=6", "job 7: 2 of 6", "4-5"),
        ("", "TORCHELASTIC_RUN_ID=tune RANK=# WORLD_SIZE=6", "job tune: 2 of 6", "4-5"),
    ] {
        let Some(cluster) = Cluster::new() else { return };
        let start = |host, rank| cluster.rank(host, &[], &format!("{outer} {}", variables.replace('#', rank)));
        let mut ranks = [start(0, "1"), start(1, "3")];
        ranks[1].allocate(1, 10);
        assert_eq!(ranks.map(Puppet::finish).concat(), "", "{variables}");
        let lines = about_the_job(&cluster.read(&["ps"]));
        let coverage = [format!("{job} ranks recorded here, 1 with findings"), format!("missing 0, 2, {missing}")];
        assert_eq!(lines[..2], coverage, "{variables}");
        assert!(lines[3].starts_with("3 node-b ") && lines[4].starts_with("1 node-a "), "{lines:#?}");
    }
}

#[test]
fn each_launch_of_a_job_has_its_own_missing_ranks() {
    for (other, names) in
        [("SLURM_STEP_ID=1", ["step 0", "step 1"]), ("SLURM_RESTART_COUNT=1", ["step 0", "restart 1, step 0"])]
    {
        let Some(cluster) = Cluster::new() else { return };
        for (rank, more) in [(0, ""), (1, ""), (0, other)] {
            cluster.rank(rank, &[], &format!("{} {more}", slurm(rank, 2))).finish();
        }
        let mut lines = about_the_job(&cluster.read(&["ps"]));
        lines.retain(|line| line.starts_with("job ") || line.starts_with("missing "));
        let heading = |name, found| format!("job 4711 ({name}): {found} of 2 ranks recorded here, 0 with findings");
        assert_eq!(lines, [heading(names[0], 2), heading(names[1], 1), "missing 1".into()]);
    }
}

#[test]
fn open_mpi_starts_run_and_a_run_that_starts_it_says_what_it_sees() {
    let (Some(cluster), Some(mpi)) = (Cluster::new(), OPEN_MPI.available()) else { return };
    let (mpiexec, program) = (mpi.join("bin/mpiexec"), cluster.setup.program("endings.cpp"));
    let mpiexec = [mpiexec.to_str().unwrap(), "--allow-run-as-root", "--oversubscribe", "-n", "3"];
    let (syclscope, program) = (product("syclscope"), program.to_str().unwrap());
    let said = |command: &[&[&str]]| {
        // Open MPI listens on every interface, so it gets a network with loopback alone.
        let mut isolated = cluster.login.command("unshare");
        isolated.args(["--map-root-user", "--net", "python3", "-c", LOOPBACK_UP_AND_EXEC]).args(command.concat());
        // As a login script, or a Kubernetes training operator, leaves them.
        isolated.env("RANK", "0").env("WORLD_SIZE", "4");
        let output = cluster.setup.apply(&mut isolated).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        said
    };

    // Rank 1 is not recorded.
    let script = r#"[ "$OMPI_COMM_WORLD_RANK" = 1 ] || exec "$0" run --data-dir shared -- "$1" leak"#;
    let outside = said(&[&mpiexec, &["sh", "-c", script, syclscope.to_str().unwrap(), program]]);
    assert_eq!(outside.matches("syclscope:").count(), 1, "{outside}");
    let lines = about_the_job(&cluster.read(&["ps"]));
    assert_eq!(lines[..2], ["job: 2 of 3 ranks recorded here, 2 with findings", "missing 1"]);
    // A second launch is not taken for the first one's missing rank.
    said(&[&mpiexec, &["sh", "-c", &script.replace("= 1", "!= 1"), syclscope.to_str().unwrap(), program]]);
    let listed = cluster.read(&["ps"]);
    assert!(listed.contains("): 2 of 3 ranks") && listed.contains("): 1 of 3 ranks"), "{listed}");

    let inside = said(&[&[syclscope.to_str().unwrap(), "run", "--"], &mpiexec, &[program, "leak"]]);
    let notice = "`run` sees this node only; for all nodes: mpiexec syclscope run --data-dir DIR -- PROGRAM\n";
    assert!(inside.starts_with(&format!("syclscope: {notice}")), "{inside}");
    assert_eq!(about_the_job(&inside)[0], "job: 3 of 3 ranks recorded here, 3 with findings");
}
