//! Names from a program cannot inject terminal escapes.

use super::commands;
use super::tmux::Tmux;
use crate::assert_has;
use crate::harness::{Sandbox, Setup, json_of};
use std::fs;
use std::path::Path;
use std::process::Command;
use syclscope_tests::output_of;

/// Sets the window's title, erases the screen, and so on. `escapes.cpp` has the same.
const ESCAPES: &str = "\x1b]2;owned\x07\x1b[2J\u{9b}1m\u{202e}\r\x7f";
/// They print nothing that a program has named.
const NAMELESS: [&str; 4] = ["env", "completions", "man", "help"];

/// Gives a function a name that no compiler would take.
pub fn copy_with_name(program: &Path, name: &str, copy: &Path) {
    let placeholder = b"the_test_writes_markup_over_this_name";
    let mut bytes = fs::read(program).unwrap();
    while let Some(start) = bytes.windows(placeholder.len()).position(|window| window == placeholder) {
        bytes[start..][..name.len()].copy_from_slice(name.as_bytes());
    }
    let draft = tempfile::NamedTempFile::new().unwrap();
    fs::write(&draft, bytes).unwrap();
    // Another test's child could inherit a file that we write, and make it too busy to run.
    output_of(Command::new("install").arg(draft.path()).arg(copy));
}

/// Asserts that the names were printed, and in a form that does nothing.
#[track_caller]
pub fn assert_harmless(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{command:?}: {text:?}");
    assert!(text.contains("]2;owned"), "{command:?}: {text}");
    text
}

#[test]
fn no_command_prints_a_programs_escapes() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let program = format!("./app{ESCAPES}");
    copy_with_name(&setup.program("escapes.cpp"), ESCAPES, &sandbox.path(&program));
    let variables = [("SLURM_JOB_ID", ESCAPES), ("POD_NAME", ESCAPES), ("POD_NAMESPACE", ESCAPES)];
    let mut run = sandbox.syclscope(&["run", "--json", "/dev/stderr", "sh", "-c"]);
    run.args([r#"PMI_RANK=0 "$0" > address; PMI_RANK=1 "$0" > /dev/null"#, &program]);
    assert_harmless(setup.apply(&mut run).envs(variables).env("PMI_SIZE", "3"));
    let address = fs::read_to_string(sandbox.path("address")).unwrap();

    let [before, after, missing] = ["before", "after", "missing"].map(|name| format!("{name}{ESCAPES}"));
    let with_json: [&[&str]; _] = [
        &["ps"],
        &["advise"],
        &["show"],
        &["events"],
        &["events", "--stacks"],
        &["whois", &address],
        &["diff", &before, &after],
        &["doctor", &program],
    ];
    let others: [&[&str]; _] = [
        &["report", "-o", "-"],
        &["export", "--format", "csv", "-o", "-"],
        &["diff", &before, &missing],
        &["run", &missing],
    ];
    for arguments in with_json {
        assert_harmless(&mut sandbox.syclscope(arguments));
        assert_harmless(sandbox.syclscope(&[arguments[0], "--json"]).args(&arguments[1..]));
    }
    for arguments in others {
        assert_harmless(&mut sandbox.syclscope(arguments));
    }
    // The escapes are in the JSON, once it is read.
    let shown = json_of(&mut sandbox.syclscope(&["show", "--json"]));
    assert_has!(shown["processes"][0], {"executable": program[2..], "job": {"id": ESCAPES}});
    let site = &shown["processes"][0]["findings"][0]["call_site"];
    assert!(["function", "file"].iter().all(|key| site[key].as_str().unwrap().contains('\x1b')), "{site}");

    if let Some(tmux) = Tmux::start(&sandbox) {
        tmux.resize(160, 40);
        tmux.enter("syclscope top --data-dir syclscope/runs/*");
        for (key, shown) in [("s", r"app\u{1b}]2;owned"), ("Enter", "HOLDER"), ("Enter", "at end in 1 allocation")] {
            tmux.press(key);
            tmux.wait_for(shown);
        }
        assert!(!tmux.ask(&["display-message", "-p", "#{pane_title}"]).contains("owned"));
    }

    // `fleet` needs a server, and has a test of its own. `mark` and `collector` name a process by its number.
    let tested: Vec<_> = with_json.iter().chain(&others).map(|arguments| arguments[0]).collect();
    for command in commands(&sandbox) {
        let lists = [&tested[..], &NAMELESS, &["top", "fleet", "mark", "collector"]];
        assert!(lists.concat().contains(&command.as_str()), "{command} is not tested");
    }
}
