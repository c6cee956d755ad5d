//! What a library that we know nothing of keeps to the end, and what of that its user is told.

use crate::assert_has;
use crate::harness::{Run, Sandbox, Setup, json_of, line_of};
use serde_json::Value;
use std::fs;

const INSTALLED: &str = "env/lib/libvendor.so.2";

/// The library lies at `place`, with no debug information, as packages have it.
fn record(setup: &Setup, scenario: &str, place: &str) -> Run {
    let (shelf, built) =
        (Sandbox::new(), setup.runtime.build("tests/programs/vendor.cpp", &["-shared", "-fPIC", "-g0", "-DNDEBUG"]));
    fs::create_dir_all(shelf.path(place).parent().unwrap()).unwrap();
    fs::copy(built, shelf.path(place)).unwrap();
    setup.record("customer.cpp", &[scenario, shelf.path(place).to_str().unwrap()])
}

/// On a slow machine a loop may last long enough to be growth too.
fn at_exit(run: &Run) -> Value {
    run.process()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] != "growth")
        .cloned()
        .collect()
}

#[test]
fn a_few_handles_are_an_installed_librarys_own_but_not_many_nor_the_users() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    for place in [INSTALLED, "site-packages/vendor/_native.so"] {
        assert_has!(record(&setup, "queue", place).process(), {"findings": [], "suppressed": [{"object_kind": "queue"}]});
    }
    assert_has!(at_exit(&record(&setup, "queue", "build/libmine.so")), [{"kind": "handle_leak", "object_kind": "queue"}]);
    assert_has!(at_exit(&record(&setup, "many-queues", INSTALLED)), [{"kind": "handle_leak", "count": 40}]);
    assert_has!(record(&setup, "growing-queues", INSTALLED).process()["findings"], [{"kind": "growth", "object_kind": "queue"}]);
}

#[test]
fn a_librarys_queue_does_not_hide_the_users_events() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let findings = at_exit(&record(&setup, "events", INSTALLED));
    let findings = findings.as_array().unwrap();
    assert!(
        findings
            .iter()
            .all(|finding| finding["object_kind"] == "event" && finding["call_site"]["line"].as_u64() > Some(0))
    );
    assert_eq!(findings.iter().map(|finding| finding["count"].as_u64().unwrap()).sum::<u64>(), 5);
    assert_has!(findings[0], {"call_site": {"line": line_of("customer.cpp", "event")}});
}

#[test]
fn an_event_that_the_runtimes_own_thread_made_goes_with_its_queue() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    assert_has!(record(&setup, "deferred-event", INSTALLED).process(), {"findings": []});
}

#[test]
fn its_memory_is_a_leak_that_names_it_and_offers_the_rule() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = record(&setup, "table", INSTALLED);
    assert_has!(run.process()["findings"], [{
        "kind": "leak", "bytes": 4096, "evidence": "libvendor.so.2 allocated it, and still had it at exit",
        "call_site": {"line": line_of("customer.cpp", "table")},
    }]);
    let (_, rule) = run.process()["findings"][0]["advice"].as_str().unwrap().split_once("with: ").unwrap();
    fs::write(run.sandbox.path("rules.toml"), rule).unwrap();
    let shown = json_of(&mut run.sandbox.syclscope(&["show", "--json", "--suppress", "rules.toml"]));
    assert_has!(shown["processes"][0], {"findings": [], "suppressed": [{"kind": "leak"}]});
}

#[test]
fn a_users_own_rules_can_label_memory() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = record(&setup, "table", INSTALLED);
    fs::write(run.sandbox.path("rules.toml"), "[[label]]\nname = 'lookup table'\nfunction = 'vendor_t*'").unwrap();
    let shown = json_of(&mut run.sandbox.syclscope(&["show", "--json", "--suppress", "rules.toml"]));
    let name = shown["processes"][0]["held_now"][0]["name"].as_str().unwrap();
    assert!(name.starts_with("lookup table: ") && name.ends_with("via vendor_table"), "{name}");
}
