//! What the questions keep apart: devices, the host, pods, launches and users.

use super::{Node, wait_for};
use crate::harness::{MIB, Puppet, Setup};
use serde_json::json;
use syclscope_tests::clickhouse::{self, Server};
use syclscope_tests::output_of;

fn check_devices(node: &Node, server: &Server) {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = |job, program, scenario, variables: &[(&str, &str)]| {
        let mut command = setup.program_under_env(&node.sandbox, program, &[scenario]);
        command.envs([("SLURM_JOB_ID", job), ("SOFT_GPU_DEVICES", "2"), ("SOFT_GPU_MEMORY", "134217728")]);
        output_of(command.envs(variables.iter().copied()));
    };
    run("cards", "holders.cpp", "other-gpu", &[]);
    run("staged", "holders.cpp", "beside-host", &[]);
    run("mirrored", "full_device.cpp", "one-context", &[]);
    run("lost", "full_device.cpp", "fatal-fill", &[("SOFT_GPU_FATAL_FILL", "666")]);

    let device = |name, bytes, function| json!({"device": name, "peak_bytes": bytes * MIB, "largest_holder": {"function": function}});
    let devices = [device("0", 110, "weights"), device("1", 90, "activations")];
    let ranks = |job| server.fleet(&["ranks", job]);
    wait_for(ranks("cards"), json!({"ranks": [{"state": "exited", "peak_bytes": 110 * MIB, "devices": devices}]}));
    let staged =
        json!({"peak_bytes": 100 * MIB, "host_peak_bytes": 200 * MIB, "largest_holder": {"function": "weights"}});
    wait_for(ranks("staged"), json!({"ranks": [staged]}));
    wait_for(ranks("mirrored"), json!({"ranks": [{"devices": [{"peak_mirrored_bytes": 32 * MIB}]}]}));
    wait_for(ranks("lost"), json!({"ranks": [{"worst_finding": "device_lost"}]}));
    wait_for(server.fleet(&["leaks", "--kind", "device_lost"]), json!({"leaks": [{"worst_job": "lost"}]}));
    // The two requests of 60 MiB that failed at one line do not add up.
    wait_for(
        server.fleet(&["leaks", "--kind", "failed_allocation"]),
        json!({"leaks": [{"jobs": 2, "bytes": 60 * MIB}]}),
    );
    let jobs = json!([
        {"job": "cards", "peak_bytes": 200 * MIB, "highest_peak_bytes": 110 * MIB, "host_peak_bytes": 0},
        {"job": "staged", "peak_bytes": 100 * MIB, "host_peak_bytes": 200 * MIB},
    ]);
    wait_for(server.fleet(&["jobs", "--limit", "2"]), json!({"jobs": jobs}));
    wait_for(server.fleet(&["peaks", "holders", "--step", "40000d"]), json!({"peaks": [{"max_bytes": 110 * MIB}]}));

    let [cards, staged] = ["cards", "staged"].map(|job| output_of(&mut ranks(job)));
    println!("{cards}{staged}{}", output_of(&mut server.fleet(&["jobs"])));
    assert!(cards.lines().nth(2).unwrap().contains("90 MiB") && !cards.contains("HOST PEAK"), "{cards}");
    assert!(staged.contains("HOST PEAK") && !staged.contains("DEVICE"), "{staged}");
}

fn check_launches(node: &Node, server: &Server) {
    // Each launch lacks a rank that another has.
    for (pod, rank, step, restarts) in [("pod-a", 0, "0", "0"), ("pod-b", 1, "1", "0"), ("pod-c", 1, "0", "1")] {
        let mut rank = node.rank_in(pod, "7", rank, 2);
        Puppet::start(rank.envs([("SLURM_STEP_ID", step), ("SLURM_RESTART_COUNT", restarts)])).finish();
    }
    let rank = |launch, host| json!({"launch": launch, "node": "node-a", "host": host, "state": "exited"});
    let ranks = [rank("step 0", "pod-a"), rank("step 1", "pod-b"), rank("restart 1, step 0", "pod-c")];
    let ranks = wait_for(server.fleet(&["ranks", "7"]), json!({"ranks": ranks}));
    wait_for(server.fleet(&["jobs"]), json!({"jobs": [{"processes": 3, "nodes": 1}]}));

    server.sql(
        "INSERT INTO processes_local (day, job, process, uid, launch, rank, ranks, started)
        SELECT today(), '7', 'of another user', 4711, 'step 0', 1, 2, now() + 60",
    );
    let text = output_of(&mut server.fleet(&["ranks", "7"]));
    println!("{text}");
    let missing = Vec::from_iter(text.lines().filter_map(|line| line.trim().strip_prefix("missing")).map(str::trim));
    assert_eq!(missing, ["1", "0", "0", "0"], "{text}");
    assert!(
        text.contains("step 0, 2 ranks, uid 4711") && text.contains(&ranks["ranks"][0]["id"].as_str().unwrap()[..12])
    );
}

fn check(server: &Server) {
    let Some(node) = Node::new("node-a", &server.url(), "") else { return };
    let _collector = node.collector(&[]);
    check_launches(&node, server);
    check_devices(&node, server);
    let Some(_python) = Puppet::with_an_idle_cache(&node.sandbox) else { return };
    let tensors = json!({"tensor_bytes": 4 * MIB, "peak_tensor_bytes": 36 * MIB});
    let rank = wait_for(server.fleet(&["ranks", "idle"]), json!({"ranks": [{"devices": [tensors]}]}));
    let idle = &rank["ranks"][0]["devices"][0]["idle_cache_bytes"];
    assert!(idle.as_u64().unwrap() >= 32 * MIB);
    let job = json!({"job": "idle", "tensor_bytes": 4 * MIB, "idle_cache_bytes": idle});
    wait_for(server.fleet(&["jobs", "--limit", "1"]), json!({"jobs": [job]}));
    println!("{}", output_of(&mut server.fleet(&["ranks", "idle"])));
}

#[test]
fn devices_pods_and_launches_stay_apart_on_two_shards() {
    clickhouse::shards(2).inspect(|shards| check(&shards[0]));
}

#[test]
fn devices_pods_and_launches_stay_apart_on_the_current_engine() {
    clickhouse::current_engine().inspect(check);
}
