//! Runs each scenario of `programs/native.cpp`, which makes its own checks.

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use support::{compiler, probe, run};

const LIBRARIES: [(&str, u32); 3] = [("liba.so", 16), ("libb.so", 16), ("libc.so", 64)];

static BUILD: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap().join("native-stacks");
    std::fs::create_dir_all(&directory).unwrap();
    run(compiler("native.cpp", &directory.join("native")).args(["-std=c++17", "-ldl"]));
    for (name, padding) in LIBRARIES {
        run(compiler("relay.cpp", &directory.join(name)).args(["-shared", "-fPIC", &format!("-DPADDING={padding}")]));
    }
    directory
});

fn scenario(name: &str) {
    let libraries = LIBRARIES.map(|(name, _)| BUILD.join(name));
    run(Command::new(BUILD.join("native")).arg(probe()).arg(name).args(libraries));
}

macro_rules! scenarios {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            scenario($name);
        }
    )*};
}

scenarios! {
    callers_of_one_wrapper_stay_apart: "paths",
    threads_agree_on_ids: "threads",
    realigned_and_variable_frames_unwind: "dynamic_frames",
    a_deep_stack_keeps_its_innermost_frames: "deep",
    libraries_that_take_turns_at_one_address_stay_apart: "reload",
    a_relative_library_path_becomes_absolute: "relative_path",
    fibers_and_signal_stacks_end_the_walk: "foreign_stacks",
    generated_code_ends_the_walk: "generated_code",
    wrong_unwind_tables_end_the_walk: "wrong_tables",
    destructors_of_threads_and_statics_can_capture: "teardown",
    a_small_stack_is_enough: "small_stack",
    a_forked_child_starts_afresh_and_can_load_libraries: "forks",
}

#[test]
fn a_fiber_is_recognised_when_the_main_stack_has_no_limit() {
    let script = r#"ulimit -s "$(ulimit -Hs)" && exec "$@""#;
    run(Command::new("sh").args(["-c", script, "sh"]).arg(BUILD.join("native")).arg(probe()).arg("foreign_stacks"));
}
