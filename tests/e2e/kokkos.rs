//! The library as a tool of the real Kokkos.

use crate::assert_has;
use crate::harness::{Run, Sandbox, Setup, line_of};
use std::fs;
use std::path::PathBuf;
use syclscope_tests::components::kokkos;
use syclscope_tests::output_of;

const HEADER_BYTES: u64 = 128;

fn program() -> Option<(Setup, PathBuf)> {
    let setup = Setup::any_soft_gpu()?;
    let program = kokkos::build(&setup.runtime, "tests/programs/kokkos_views.cpp")?;
    Some((setup, program))
}

#[test]
fn labels_name_views_and_regions_are_scopes_with_no_fences() {
    let Some((setup, program)) = program() else { return };
    let rules = Sandbox::new();
    fs::write(rules.path("rules.toml"), "wrappers = ['operator new*']").unwrap();
    let run = setup.record_with(|run| run.arg("--suppress").arg(rules.path("rules.toml")).arg(&program).arg("sycl"));
    let (results, data) = run.stdout.trim().split_once('\n').unwrap();
    assert_eq!(results, "sum=190 fences=0 regions=0");
    let [pressure, flux] = [8000, 24_000].map(|bytes| bytes + HEADER_BYTES);
    let line = line_of("kokkos_views.cpp", "pressure");
    assert_has!(run.process(), {
        "findings": [{"kind": "leak", "bytes": pressure, "name": format!("pressure in setup: main at kokkos_views.cpp:{line}")}],
        "held_at_peak": [{"bytes": flux, "part": {"name": "flux", "scopes": ["step 0"]}}, {"bytes": pressure}],
    });
    let steps = run.process()["scopes"].as_array().unwrap().iter().find(|scope| scope["path"][0] == "step #");
    assert_has!(steps.unwrap(), {"peak_bytes": pressure + flux, "own_peak_bytes": flux, "allocations": 20});
    let owner = output_of(&mut run.sandbox.syclscope(&["whois", data]));
    assert!(owner.contains("at offset 128 of a live") && owner.contains("named \"pressure\""), "{owner}");
}

#[test]
fn a_program_with_no_sycl_runs_as_before_and_is_not_recorded() {
    let Some((setup, program)) = program() else { return };
    let run = setup.record_with(|run| run.arg(&program).arg("host"));
    assert!(run.status == 0 && run.stdout.starts_with("sum=190 fences=0 regions=0\n"));
    assert!(run.processes().is_empty() && run.stderr.contains("syclscope: nothing was recorded"));
}

#[test]
fn the_users_own_tool_comes_first_however_it_is_chosen() {
    let Some((setup, program)) = program() else { return };
    let tool = setup.runtime.build_library("tests/programs/kokkos_tool.cpp", &[]);
    let check = |run: Run, words: &str| {
        assert!(run.stdout.contains(words));
        assert_has!(run.process(), {"scopes": [], "findings": [{"kind": "leak"}]});
        assert!(run.process()["findings"][0]["part"].is_null());
    };
    for variable in ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"] {
        check(setup.record_with(|run| run.env(variable, &tool).arg(&program).arg("sycl")), "their tool ran");
    }
    for (script, words) in [
        (r#"KOKKOS_PROFILE_LIBRARY="$1" exec "$0" sycl"#, "their tool ran"),
        (r#"KOKKOS_TOOLS_LIBS="$KOKKOS_TOOLS_LIBS;$1" exec "$0" sycl"#, "their tool ran"),
        (r#"exec "$0" sycl --kokkos-tools-libs="$1""#, "their tool ran"),
        (r#"exec "$0" settings "$1""#, "their tool ran"),
        (r#"exec "$0" callbacks"#, "fences=1 regions=21"),
    ] {
        check(setup.record_with(|run| run.args(["sh", "-c", script]).arg(&program).arg(&tool)), words);
    }
    check(setup.record_with(|run| run.env("KOKKOS_TOOLS_LIBS", "").arg(&program).arg("sycl")), "sum=190");
}
