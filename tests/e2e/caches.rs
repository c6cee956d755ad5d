//! Caches that we cannot see into, and `--uncached`.

use crate::assert_has;
use crate::harness::{Run, Sandbox, Setup, assert_fails, json_of, line_of, single_spaced};
use serde_json::Value;
use std::fs;
use std::process::Command;
use syclscope_tests::{Application, output_of, product, repository};

const SWITCH: &str = "XLA_PYTHON_CLIENT_ALLOCATOR";
const RULES: &str = r#"
[[cache]]
name = "the <b>arena</b>"
functions = ["Arena::*"]
uncached = { ARENA = "off" }
"#;

/// A shell that runs the command which the summary of `run` gave.
fn pasted(run: &Run) -> Command {
    let line = run.stderr.lines().find_map(|line| line.strip_prefix("Without the cache: ")).unwrap();
    let mut shell = run.sandbox.command("bash");
    shell.args(["-c", line]).env("PATH", format!("{}:{}", product("").display(), std::env::var("PATH").unwrap()));
    shell
}

fn findings_of_last_run(sandbox: &Sandbox) -> Value {
    json_of(&mut sandbox.syclscope(&["show", "--json"]))["processes"][0]["findings"].take()
}

/// Growth of the device's memory. Events pile up in any case, since one that is polled never completes without hardware.
fn grown(findings: &Value) -> Value {
    findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["growth"]["of"] == "live_bytes" && finding["device"] == 0)
        .cloned()
        .collect()
}

/// Records the manual's example, after `edit` has changed it.
pub fn descent(edit: fn(String) -> String, variables: &[(&str, &str)]) -> Option<(Run, Sandbox)> {
    let setup = Setup { runtime: Application::JAX.runtime()?, plain: false, device: Application::JAX.device };
    let folder = Sandbox::new();
    let script = folder.path("it's a $script.py");
    fs::write(&script, edit(fs::read_to_string(repository().join("examples/descent.py")).unwrap())).unwrap();
    let run = setup.record_with(|run| {
        Application::JAX.add_python_to(&setup.runtime, run.envs(variables.iter().copied())).arg(script)
    });
    Some((run, folder))
}

#[test]
fn a_plain_run_of_jax_explains_the_cache_and_its_command_names_the_leaking_line() {
    let Some((run, _folder)) = descent(|script| script, &[]) else { return };
    let peak = &run.process()["peaks"][0]["bytes"];
    assert_has!(run.process()["caches"], [{"name": "XLA's cache", "device": 0, "peak_bytes": peak}, {"host": true}]);
    assert!(single_spaced(&run.stderr).contains("GiB on device 0 is XLA's cache.") && !run.stderr.contains("staging"));

    // The shell ignores the Python that this adds after its command.
    let mut shell = pasted(&run);
    Application::JAX.add_python_to(&Application::JAX.runtime().unwrap(), &mut shell);
    let said = String::from_utf8(shell.output().unwrap().stderr).unwrap();
    assert!(said.contains(&format!("sets {SWITCH}=platform")), "{said}");
    assert!(!said.contains("is XLA's cache") && !said.contains("the cache"), "{said}");
    let script = fs::read_to_string(repository().join("examples/descent.py")).unwrap();
    let line = script.lines().position(|line| line.contains("gradient = ")).unwrap() + 1;
    assert_has!(grown(&findings_of_last_run(&run.sandbox)), [{"in_cache": false, "call_site": {"line": line}}]);
}

#[test]
fn the_cache_of_jax_is_growth_when_it_keeps_doubling_but_not_when_it_warms_up() {
    let on_demand = [("XLA_PYTHON_CLIENT_PREALLOCATE", "false")];
    let Some((leaking, _)) = descent(|script| script, &on_demand) else { return };
    assert_has!(grown(&leaking.process()["findings"]), [{"cache": "XLA's cache", "device": 0}]);
    let (mended, _) = descent(|script| script.replace("history.append(gradient)", "pass"), &on_demand).unwrap();
    assert_has!(grown(&mended.process()["findings"]), []);
}

#[test]
fn a_cache_of_the_users_is_told_in_every_view_and_has_its_own_switch() {
    let (Some(setup), folder) = (Setup::any(), Sandbox::new()) else { return };
    let rules = folder.path("my rules.toml");
    fs::write(&rules, RULES).unwrap();
    let record = |flags: &[&str], setting: Option<&str>| {
        setup.record_with(|run| {
            run.envs(setting.map(|value| ("ARENA", value))).args(flags).arg("--suppress").arg(&rules);
            run.arg(setup.program("arena.cpp"))
        })
    };
    let run = record(&[], None);
    let told = "64 MiB on device 0 is the <b>arena</b>.";
    let view = |words: &[&str]| output_of(run.sandbox.syclscope(words).arg("--suppress").arg(&rules));
    assert!(single_spaced(&run.stderr).contains(told) && view(&["show"]).contains(told));
    let diff = view(&["diff", "before", "after", "--html", "diff.html"]);
    assert!(diff.contains("Every stack holds the same") && diff.contains(told), "{diff}");
    for page in [view(&["report", "--output", "-"]), fs::read_to_string(run.sandbox.path("diff.html")).unwrap()] {
        assert!(page.contains("64 MiB on device 0 is the &lt;b&gt;arena&lt;/b&gt;."));
    }

    let recording = folder.path("recording");
    let recording = recording.to_str().unwrap();
    record(&["--data-dir", recording], None);
    assert!(view(&["diff", recording, recording]).contains(&format!("In both, {told}")));

    // The user's own choice stays, and the command to paste sets it aside.
    let overruled = record(&["--uncached"], Some("on"));
    assert!(
        overruled.stderr.contains("leaves your ARENA=on as it is") && single_spaced(&overruled.stderr).contains(told)
    );
    for (run, setting) in [(run, None), (overruled, Some(("ARENA", "on")))] {
        output_of(setup.apply(&mut pasted(&run)).envs(setting));
        let line = line_of("arena.cpp", "field");
        assert_has!(findings_of_last_run(&run.sandbox), [{"kind": "leak", "call_site": {"line": line}}]);
    }

    fs::write(&rules, RULES.replace("off", "nothing")).unwrap();
    assert!(record(&["--uncached"], None).stderr.contains("The cache was on all the same"));
    fs::write(&rules, "caches = ['Arena::*']").unwrap();
    let said = single_spaced(&record(&[], None).stderr);
    assert!(said.contains("is the cache of Arena::*.") && !said.contains("--uncached"), "{said}");
    fs::write(&rules, RULES.replace("ARENA", "'A; B'")).unwrap();
    assert_fails(folder.syclscope(&["show", "--suppress"]).arg(&rules), "rules.toml:2: `uncached` takes");
}

#[test]
fn env_sets_the_switch_only_when_asked_and_where_the_user_has_not() {
    let printed = |flags: &[&str], own: Option<&str>| {
        let sandbox = Sandbox::new();
        let output = sandbox.syclscope(&["env"]).args(flags).envs(own.map(|own| (SWITCH, own))).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    assert!(!printed(&[], None).concat().contains(SWITCH));
    let [exports, said] = printed(&["--uncached"], None);
    assert!(exports.contains(&format!("export {SWITCH}=platform\n")) && said.contains("switches off XLA's cache"));
    let [exports, said] = printed(&["--uncached"], Some("bfc"));
    assert!(!exports.contains(SWITCH) && said.contains(&format!("leaves your {SWITCH}=bfc")), "{said}");
}
