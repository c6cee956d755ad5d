//! Other people's programs. What each says of its own memory is the oracle, and so is the Unified Runtime's log.

use crate::assert_has;
use crate::harness::{Run, Setup, has, json_lines, line_of};
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::fs;
use syclscope_tests::{Application, output_of};

const MIB: f64 = (1 << 20) as f64;

/// Records an application, and checks every allocation and the totals against the Unified Runtime's log.
fn record(application: Application, arguments: &[&str], variables: &[(&str, &str)]) -> Option<Run> {
    let setup = Setup { runtime: application.runtime()?, plain: false, device: application.device };
    let log = tempfile::NamedTempFile::new().unwrap();
    let run = setup.record_with(|run| {
        run.env("UR_LOG_TRACING", format!("level:info;flush:info;output:file,{}", log.path().display()));
        application.add_to(&setup.runtime, run.envs(variables.iter().copied())).args(arguments)
    });
    let log = fs::read_to_string(log.path()).unwrap();
    let logged = Logged::read(&log);
    assert!(!logged.allocations.is_empty(), "it did not use SYCL's memory");
    assert_has!(run.process(), {
        "allocations": logged.allocations.len(), "frees": logged.frees, "failed_allocations": 0, "failed_frees": 0,
        "live_bytes": logged.live_bytes,
    });
    // The log may put the calls of two threads in another order than we do, and so have another peak.
    let calls = run.events(&["--kind", "alloc,free"]);
    if calls.as_array().unwrap().iter().all(|call| call["thread"] == calls[0]["thread"]) {
        assert_has!(run.process(), {"peak_bytes": logged.peak_bytes});
    }
    if !arguments.contains(&"leak") && !arguments.contains(&"stop") {
        assert_has!(run.process(), {"findings": []});
    }
    let ours = allocations(&run);
    for theirs in &logged.allocations {
        assert_eq!(count(&ours, theirs), count(&logged.allocations, theirs), "{theirs}");
    }
    check_uses(&run, &log);
    Some(run)
}

/// The launches, their pointer arguments and the waits are those of the log.
fn check_uses(run: &Run, log: &str) {
    let calls = |name: &'static str| {
        log.lines().filter(move |line| line.contains(name) && line.ends_with("-> UR_RESULT_SUCCESS;"))
    };
    let events = run.events(&["--kind", "launch,wait"]);
    let ours = |pattern: Value| Vec::from_iter(events.as_array().unwrap().iter().filter(|event| has(event, &pattern)));
    let launches = ours(json!({"kind": "launch"}));
    assert_eq!(launches.len(), calls("<--- urEnqueueKernelLaunch").count());
    assert!(launches.iter().all(|launch| launch["function"].is_string()));

    let set = calls("<--- urKernelSetArgPointer(").flat_map(|line| line.split(".pArgValue = ").skip(1));
    let passed = calls("<--- urEnqueueKernelLaunch").flat_map(|line| line.split(".pointer = ").skip(1));
    let logged = set.chain(passed).filter_map(|rest| rest.split([')', '}', ',']).next());
    let mut logged = Vec::from_iter(logged.filter(|&pointer| pointer != "nullptr"));
    let pointers = launches.iter().flat_map(|launch| launch["work"]["pointers"].as_array().unwrap());
    let mut pointers = Vec::from_iter(pointers.filter_map(Value::as_str));
    logged.sort_unstable();
    pointers.sort_unstable();
    assert!(pointers == logged, "{} pointers, and {} in the log", pointers.len(), logged.len());

    let waited =
        calls("<--- urEventWait(").map(|line| between(line, ".numEvents = ", ",").unwrap().parse::<usize>().unwrap());
    assert_eq!(ours(json!({"detail": "event"})).len(), waited.sum::<usize>());
    assert_eq!(ours(json!({"detail": "queue"})).len(), calls("<--- urQueueFinish(").count());
    println!("{} launches with {} pointers", launches.len(), pointers.len());
}

#[derive(Default)]
struct Logged {
    allocations: Vec<Value>,
    frees: u64,
    live_bytes: u64,
    peak_bytes: u64,
}

impl Logged {
    /// Its lines read `<--- urUSMHostAlloc(…, .size = 64, .ppMem = 0x7ffc10 (0x7f4e50)) -> UR_RESULT_SUCCESS;`.
    fn read(log: &str) -> Self {
        // One thread may be given an address before another's free of it is logged.
        let (mut logged, mut sizes) = (Self::default(), HashMap::<_, VecDeque<u64>>::new());
        for line in log.lines().filter(|line| line.ends_with("-> UR_RESULT_SUCCESS;")) {
            let Some(call) = between(line, "<--- urUSM", "(") else { continue };
            if call == "Free" {
                logged.frees += 1;
                let address = between(line, ".pMem = ", ")").unwrap();
                logged.live_bytes -= sizes.get_mut(address).and_then(VecDeque::pop_front).unwrap();
            } else if let Some(kind) = call.strip_suffix("Alloc") {
                let bytes: u64 = between(line, ".size = ", ",").unwrap().parse().unwrap();
                let address = between(line.split_once(".ppMem").unwrap().1, "(", ")").unwrap();
                sizes.entry(address).or_default().push_back(bytes);
                logged
                    .allocations
                    .push(json!({"address": address, "bytes": bytes, "memory_kind": kind.to_lowercase()}));
                logged.live_bytes += bytes;
                logged.peak_bytes = logged.peak_bytes.max(logged.live_bytes);
            }
        }
        logged
    }
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

fn allocations(run: &Run) -> Vec<Value> {
    run.events(&["--kind", "alloc"]).as_array().unwrap().clone()
}

fn count(items: &[Value], wanted: &Value) -> usize {
    items.iter().filter(|item| has(item, wanted)).count()
}

/// The totals of one kind of memory.
fn memory<'a>(run: &'a Run, kind: &str) -> &'a Value {
    run.process()["memory"].as_array().unwrap().iter().find(|row| row["kind"] == kind).unwrap()
}

fn printed(run: &Run) -> Value {
    json_lines(&run.stdout)[0].take()
}

/// Asserts that each array that the application printed is one of our allocations, and returns them.
fn check_arrays(run: &Run, how_many: usize) -> Vec<Value> {
    let (ours, arrays) = (allocations(run), printed(run)["arrays"].as_array().unwrap().clone());
    assert_eq!(arrays.len(), how_many);
    for array in &arrays {
        assert!(count(&ours, array) > 0, "no allocation is {array}");
    }
    arrays
}

#[test]
fn llama_cpp_has_the_buffers_that_its_log_gives() {
    let Some(run) = record(Application::LLAMA_CPP, &[], &[("GGML_SYCL_MEMTRACE", "2")]) else { return };
    let ours = allocations(&run);
    let mebibytes = |allocation: &Value| allocation["bytes"].as_f64().unwrap() / MIB;
    let buffers =
        [("SYCL0 model", "device"), ("SYCL0 KV", "device"), ("SYCL0 compute", "device"), ("SYCL_Host compute", "host")];
    for (buffer, kind) in buffers {
        let size = between(&run.stderr, &format!("{buffer} buffer size ="), "MiB").expect(buffer).trim();
        let is_it = |ours: &&Value| ours["memory_kind"] == kind && format!("{:.2}", mebibytes(ours)) == size;
        assert!(ours.iter().any(|allocation| is_it(&allocation)), "{buffer} has {size} MiB");
    }

    // Each is a holder that says what it is, by the frame that says so.
    let holders = Vec::from_iter(
        run.process()["peaks"].as_array().unwrap().iter().flat_map(|peak| peak["holders"].as_array().unwrap()),
    );
    for ((buffer, kind), (label, frame)) in buffers.into_iter().zip([
        ("weights", "load_tensors"),
        ("KV cache", "llama_kv_cache"),
        ("compute buffers", "graph_reserve"),
        ("compute buffers", "graph_reserve"),
    ]) {
        let size = between(&run.stderr, &format!("{buffer} buffer size ="), "MiB").unwrap().trim();
        let holder =
            holders.iter().find(|holder| holder["kind"] == kind && holder["part"]["label"] == label).expect(label);
        assert!(
            format!("{:.2}", mebibytes(holder)) == size && holder["name"].as_str().unwrap().ends_with(frame),
            "{holder}"
        );
    }
    assert!(holders.iter().any(|holder| holder["kind"] == "host" && holder["part"]["label"] == "staging"));

    // oneDNN is built with NDEBUG, under which SYCL gives a line and no file.
    let frames = run.process()["suppressed"].as_array().unwrap().iter().flat_map(|finding| finding["stack"].as_array());
    let mut without_file = frames.flatten().filter(|frame| frame["line"] != 0 && frame["file"] == "").peekable();
    assert!(without_file.peek().is_some() && without_file.all(|frame| frame["module"] != ""));

    // Its trace also has the pieces of its pool: `[SYCL-MEMTRACE] allocated 13 MiB alloc pool_leg 0.262 MiB ptr=0x…`.
    let lines = run.stderr.lines().filter_map(|line| line.strip_prefix("[SYCL-MEMTRACE] allocated"));
    let traced: Vec<Vec<_>> = lines.map(|line| line.split_whitespace().collect()).collect();
    let frees = run.events(&["--kind", "free"]);
    for words in &traced {
        let [_, _, verb, _, size, _, pointer] = words[..] else { panic!("{words:?}") };
        let events = if verb == "alloc" { &ours } else { frees.as_array().unwrap() };
        let mut there = events.iter().filter(|event| event["address"] == pointer.trim_start_matches("ptr="));
        assert!(there.any(|event| verb == "free" || format!("{:.3}", mebibytes(event)) == size), "{words:?}");
    }
    assert!(traced.iter().any(|words| words[3] == "pool_leg"), "it computed nothing");

    output_of(&mut run.sandbox.syclscope(&["report"]));
    crate::report::browse("llama_cpp", &run.sandbox.path("syclscope-report.html"));
}

#[test]
fn jax_takes_the_pool_that_its_statistics_give() {
    let Some(run) = record(Application::JAX, &[], &[]) else { return };
    let pool = &printed(&run)["statistics"]["peak_pool_bytes"];
    assert_has!(memory(&run, "device"), {"device": 0, "allocations": 1, "peak_bytes": pool, "live_bytes": 0});
}

#[test]
fn without_its_pool_each_array_of_jax_is_an_allocation() {
    let Some(run) = record(Application::JAX, &[], &[("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")]) else { return };
    check_arrays(&run, 1);
}

#[test]
fn what_is_live_in_dpnp_is_its_arrays() {
    let Some(run) = record(Application::DPNP, &["stop"], &[]) else { return };
    let arrays = check_arrays(&run, 4);
    // In host memory dpctl also keeps a few single bytes.
    for kind in ["device", "shared"] {
        let sizes =
            arrays.iter().filter(|array| array["memory_kind"] == kind).map(|array| array["bytes"].as_u64().unwrap());
        assert_has!(memory(&run, kind), {"live_bytes": sizes.sum::<u64>()});
    }
}

#[test]
fn scikit_learn_intelex_fits_its_models_to_the_arrays_that_we_saw() {
    let Some(run) = record(Application::SCIKIT_LEARN, &[], &[]) else { return };
    assert_eq!(run.stderr.matches("running accelerated version").count(), 6, "oneDAL did not run every call");
    check_arrays(&run, 2);
}

#[test]
fn a_leak_in_each_is_blamed_on_its_line() {
    // JAX's own cache would hide its arrays.
    let uncached = [("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")];
    for (application, script, arguments, variables) in [
        (Application::LLAMA_CPP, "app_llama.py", &["0", "leak"][..], &[][..]),
        (Application::JAX, "app_jax.py", &["leak"], &uncached),
        (Application::DPNP, "app_dpnp.py", &["leak"], &[]),
        (Application::SCIKIT_LEARN, "app_sklearn.py", &["leak"], &[]),
    ] {
        let Some(run) = record(application, arguments, variables) else { return };
        let findings = run.process()["findings"].as_array().unwrap();
        assert!(findings.iter().any(|finding| finding["call_site"]["line"] == line_of(script, "lost")), "{script}");
        assert!(findings.iter().all(
            |finding| finding["kind"] == "leak" && finding["call_site"]["file"].as_str().unwrap().ends_with(script)
        ));
    }
}

#[test]
fn dpnp_gets_no_finding_when_it_ends_well() {
    record(Application::DPNP, &[], &[]).inspect(|run| assert_has!(run.process(), {"end": "exited", "findings": []}));
}
