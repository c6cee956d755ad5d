//! Stacks, call sites and suppressions.

use crate::assert_has;
use crate::harness::{Run, Sandbox, Setup, json_of, line_of};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use syclscope_tests::output_of;

fn frame(function: &str, name: &str) -> Value {
    json!({"function": function, "line": line_of("callers.cpp", name)})
}

/// The program and its plugin, as a release build.
fn build(setup: &Setup) -> [PathBuf; 2] {
    [&["-DNDEBUG"][..], &["-DNDEBUG", "-DPLUGIN", "-shared", "-fPIC"]]
        .map(|flags| setup.runtime.build("tests/programs/callers.cpp", flags))
}

fn with_rules(setup: &Setup, rules: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules).unwrap();
    setup.record_with(|run| run.args(["--fail-on", "leak", "--suppress"]).arg(file.path()).args(build(setup)))
}

#[test]
fn a_release_build_keeps_its_callers_apart_and_outlives_its_binaries() {
    for setup in Setup::on_cpu() {
        let sandbox = Sandbox::new();
        for (built, name) in build(&setup).iter().zip(["app", "plugin.so"]) {
            output_of(sandbox.command("cp").arg(built).arg(name));
        }
        let run = setup.record_with(|run| run.args(["app", "plugin.so"].map(|name| sandbox.path(name))));
        let wrapped = |caller| {
            json!([frame("app::allocate", "inlined"), frame("app::wrapper", "wrapper"), frame("main", caller)])
        };
        assert_has!(run.process()["findings"], [
            {"bytes": 300, "stack": [frame("leak_in_plugin", "plugin"), frame("main", "call")]},
            {"bytes": 200, "stack": wrapped("second")},
            {"bytes": 100, "stack": wrapped("first")},
        ]);
        drop(sandbox);
        assert_eq!(json_of(&mut run.sandbox.syclscope(&["show", "--json"])), run.report);
    }
}

#[test]
fn a_stripped_program_shows_modules_and_offsets_and_what_xpti_knows() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    output_of(sandbox.command("strip").arg(setup.program("usm.cpp")).args(["-o", "bare"]));
    let run = setup.record_path(&sandbox.path("bare"), &[]);
    let stack = &run.process()["findings"][1]["stack"];
    assert_has!(stack[0], {"function": "load", "file": "tests/programs/usm.cpp", "line": line_of("usm.cpp", "load")});
    assert_has!(stack[1], {"function": "", "module": sandbox.path("bare")});
    assert!(run.stderr.contains("? in bare+0x"));
}

#[test]
fn rules_hide_findings_and_name_wrappers() {
    let Some(setup) = Setup::any() else { return };
    let some = with_rules(
        &setup,
        "wrappers = ['app::*']\n[[suppress]]\nfunction = 'leak_in_*'\n[[suppress]]\nkind = 'growth'\n",
    );
    assert_eq!(some.status, 3);
    assert_has!(some.report["processes"][0], {
        "findings": [{"call_site": frame("main", "second")}, {"call_site": frame("main", "first")}],
        "suppressed": [{"bytes": 300}],
    });
    for rules in [
        "\u{feff}[[suppress]]\r\n\r\nkind = 'Leak'\r\nfile = 'programs/callers.cpp'\r\n",
        "[[suppress]]\nmodule = 'callers'\n",
    ] {
        let all = with_rules(&setup, rules);
        assert_has!(all.process(), {"findings": [], "suppressed": [{}, {}, {}]});
        assert!(all.stderr.contains("3 suppressed findings"));
    }
    for (rules, words) in [
        ("[[suppress]]\nfuncton = 'x'\n", ":2: unknown field `functon`"),
        ("\n\n[[suppress]]\nkind = 'leek'\n", ":4: \"leek\" is not a kind"),
        ("[[suppress]]\nfile = 'a'\n[[suppress]]\n", ":3: this rule would hide every finding"),
    ] {
        let refused = with_rules(&setup, rules);
        assert!(refused.status == 125 && refused.stderr.lines().count() == 1 && refused.stderr.contains(words));
    }
}

#[test]
fn a_program_started_through_the_dynamic_loader_keeps_its_name_and_symbols() {
    let assert_is_itself = |run: Run| {
        assert_has!(run.process(), {"executable": "usm"});
        let leak = &run.findings_of("leak")[0];
        assert_has!(leak["stack"], [{"function": "load", "line": line_of("usm.cpp", "load")}, {"function": "main"}]);
    };
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let program = setup.program("usm.cpp");
    assert_is_itself(setup.record_with(|run| run.arg("/lib64/ld-linux-x86-64.so.2").arg(&program)));
    // By a relative path, and under another name.
    assert_is_itself(setup.record_with(|run| {
        run.current_dir(program.parent().unwrap()).args(["/lib64/ld-linux-x86-64.so.2", "--argv0", "other", "./usm"])
    }));
    // Intel's driver has a newer C library, whose loader starts any program that has a fixed address.
    let Some(setup) = Setup::on_intel_driver().find(|setup| setup.runtime.release == "2026.2") else { return };
    assert_is_itself(setup.record_path(&setup.runtime.build("tests/programs/usm.cpp", &["-no-pie"]), &[]));
}
