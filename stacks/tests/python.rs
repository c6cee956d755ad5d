//! Runs `programs/frames.py` and checks the layouts on each installed Python, or on each of
//! `SYCLSCOPE_TEST_PYTHONS`.

#[path = "../src/python/layout.rs"]
#[allow(dead_code, reason = "no header gives the format of line tables")]
mod layout;
mod support;

use std::collections::BTreeMap;
use std::env;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use layout::{Chain, Layout, Position};
use support::{compiler, probe, program, run};
use syclscope_tests::Component;

static PYTHONS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    if let Some(paths) = env::var_os("SYCLSCOPE_TEST_PYTHONS") {
        return env::split_paths(&paths).collect();
    }
    Component::PYTHONS.iter().filter_map(Component::available).map(|prefix| prefix.join("bin/python")).collect()
});

static RELAY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("librelay.so");
    run(compiler("relay.cpp", &library).args(["-shared", "-fPIC"]));
    library
});

fn scenario(name: &str, expected_output: &str) {
    for python in PYTHONS.iter() {
        let output = run(Command::new(python).arg(program("frames.py")).arg(probe()).arg(&*RELAY).arg(name));
        let expected = if headers(python).is_some() { expected_output } else { "native only" };
        assert_eq!(output, expected, "{}", python.display());
    }
}

/// The layout and the include directory of an interpreter that we support.
fn headers(python: &Path) -> Option<(&'static Layout, String)> {
    let script = "import sys, sysconfig as c; print(sys.version_info[1], c.get_config_var('Py_GIL_DISABLED'), c.get_path('include'))";
    let answer = run(Command::new(python).args(["-c", script]));
    let fields: Vec<_> = answer.trim_end().splitn(3, ' ').collect();
    let layout = Layout::of(fields[0].parse().unwrap()).filter(|_| fields[1] != "1")?;
    Some((layout, fields[2].to_owned()))
}

#[test]
fn python_frames_replace_the_interpreters_with_and_without_the_gil() {
    scenario("plain", "");
}

#[test]
fn generators_coroutines_and_special_methods_match_the_traceback() {
    scenario("kinds_of_call", "");
}

#[test]
fn native_frames_stand_between_the_right_python_frames() {
    scenario("interleaved", "");
}

#[test]
fn a_reused_code_address_gives_no_stale_name() {
    scenario("reused_code", "");
}

#[test]
fn every_form_of_string_is_read() {
    scenario("wide_names", "");
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    scenario("deep", "");
}

#[test]
fn every_line_of_a_long_function_is_right() {
    scenario("long_function", "");
}

#[test]
fn each_thread_gets_its_own_frames() {
    scenario("threads", "");
}

#[test]
fn capturing_works_during_and_after_finalisation() {
    scenario("shutdown", "finalised");
}

#[test]
fn layouts_match_the_installed_headers() {
    let directory = tempfile::tempdir().unwrap();
    let printer = directory.path().join("layout");
    for python in PYTHONS.iter() {
        let Some((layout, include)) = headers(python) else {
            continue;
        };
        run(Command::new("gcc").arg(program("layout.c")).args(["-I", &include, "-o"]).arg(&printer));
        let output = run(&mut Command::new(&printer));
        let installed: BTreeMap<_, usize> = output
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, value)| (name, value.parse().unwrap()))
            .collect();
        assert_eq!(fields(layout), installed, "{}", python.display());
    }
}

fn fields(layout: &Layout) -> BTreeMap<&'static str, usize> {
    let mut fields = BTreeMap::from([
        ("object_type", layout::OBJECT_TYPE),
        ("type_name", layout::TYPE_NAME),
        ("bytes_length", layout::LENGTH),
        ("bytes_data", layout::BYTES_DATA),
        ("str_length", layout::LENGTH),
        ("str_hash", layout::STR_HASH),
        ("str_state", layout::STR_STATE),
        ("str_kind", 1 << layout::STR_KIND_SHIFT),
        ("str_compact", layout::STR_COMPACT as usize),
        ("str_ascii", layout::STR_ASCII as usize),
        ("ascii_data", layout.ascii_data),
        ("compact_data", layout.compact_data),
        ("code_name", layout.code_name),
        ("code_file", layout.code_file),
        ("code_first_line", layout.code_first_line),
        ("code_line_table", layout.code_line_table),
        ("frame_previous", layout.frame_previous),
        ("frame_code", layout.frame_code),
    ]);
    fields.extend(layout.code_qualified_name.map(|offset| ("code_qualified_name", offset)));
    fields.extend(layout.code_version.map(|offset| ("code_version", offset)));
    fields.extend(match layout.chain {
        Chain::CFramePerCall { thread_frame, thread_cframe, cframe_previous } => {
            vec![("thread_frame", thread_frame), ("thread_cframe", thread_cframe), ("cframe_previous", cframe_previous)]
        }
        Chain::CFramePerRun { thread_cframe, cframe_previous } => vec![
            ("thread_cframe", thread_cframe),
            ("cframe_previous", cframe_previous),
            ("cframe_current", layout::CFRAME_CURRENT_3_11),
        ],
        Chain::EntryFramesFromCFrame { thread_cframe } => {
            vec![("thread_cframe", thread_cframe), ("cframe_current", layout::CFRAME_CURRENT_3_12)]
        }
        Chain::EntryFrames { thread_frame } => vec![("thread_frame", thread_frame)],
    });
    fields.extend(match layout.position {
        Position::Index { frame_index } => vec![("frame_index", frame_index)],
        Position::Pointer { frame_pointer, frame_owner, code_instructions, code_first_traceable } => vec![
            ("frame_pointer", frame_pointer),
            ("frame_owner", frame_owner),
            ("code_instructions", code_instructions),
            ("code_first_traceable", code_first_traceable),
            ("owned_by_generator", layout::OWNED_BY_GENERATOR.into()),
            ("first_entry_owner", layout::FIRST_ENTRY_OWNER.into()),
        ],
    });
    fields
}
