//! Each way of storing debug information gives the exact function, file and line.

mod support;

use std::fs;

use support::{Program, nothing, with_lines};
use syclscope_symbols::{ModuleRef, SourceFrame, Symbolizer};

fn names_only(names: [Option<&str>; 3]) -> [Vec<SourceFrame>; 3] {
    let frame = |name: &str| SourceFrame { function: Some(name.to_owned()), ..SourceFrame::default() };
    names.map(|name| name.map(frame).into_iter().collect())
}

fn split_off_debug_file(program: &Program) {
    program.run("objcopy", &["--only-keep-debug", "sites", "sites.debug"]);
    program.run("objcopy", &["--strip-all", "--add-gnu-debuglink=sites.debug", "sites"]);
}

#[test]
fn dwarf_in_the_binary() {
    for flags in [&["-gdwarf-4"][..], &["-gdwarf-5"], &["-g", "-O0"], &["-g", "-no-pie"], &["-g", "-gz=zlib"]] {
        assert_eq!(Program::build(flags).resolve(), with_lines(), "{flags:?}");
    }
}

#[test]
fn units_that_refer_to_each_other_or_have_no_index() {
    // With LTO, a function with internal linkage loses its scope, so the frame of `reserve` is not compared.
    let outer_and_inner = |frames: &[SourceFrame]| [frames[0].clone(), frames[2].clone()];
    assert_eq!(outer_and_inner(&Program::build(&["-g", "-flto"]).resolve()[0]), outer_and_inner(&with_lines()[0]));
    let program = Program::build(&["-g"]);
    program.run("objcopy", &["--remove-section=.debug_aranges", "sites"]);
    assert_eq!(program.resolve(), with_lines());
}

#[test]
fn dwo_files() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        assert_eq!(Program::build(&[version, "-gsplit-dwarf"]).resolve(), with_lines(), "{version}");
    }
}

#[test]
fn a_dwarf_package() {
    let program = Program::build(&["-gdwarf-4", "-gsplit-dwarf"]);
    program.run("sh", &["-c", "dwp -o sites.dwp *.dwo && rm *.dwo"]);
    assert_eq!(program.resolve(), with_lines());
}

#[test]
fn a_debug_link_beside_the_binary_or_below_it() {
    let program = Program::build(&["-g"]);
    split_off_debug_file(&program);
    assert_eq!(program.resolve(), with_lines());
    program.run("sh", &["-c", "mkdir .debug && mv sites.debug .debug"]);
    assert_eq!(program.resolve(), with_lines());
}

#[test]
fn without_a_build_id_a_debug_link_goes_by_its_checksum() {
    let program = Program::build(&["-g", "-Wl,--build-id=none"]);
    split_off_debug_file(&program);
    let module = ModuleRef { build_id: &[], ..program.module() };
    assert_eq!(Symbolizer::new(support::everything()).resolve(module, &program.offsets), with_lines());
    program.run("sh", &["-c", "echo >> sites.debug"]);
    assert_eq!(Symbolizer::new(support::everything()).resolve(module, &program.offsets), nothing());
}

#[test]
fn a_build_id_directory_serves_even_without_the_binary() {
    let program = Program::build(&["-g"]);
    split_off_debug_file(&program);
    program.run("sh", &["-c", "mkdir -p .build-id/ab && mv sites.debug .build-id/ab/cdef01.debug"]);
    let resolve = || {
        Symbolizer::with_debug_roots(support::everything(), vec![program.directory.path().into()])
            .resolve(program.module(), &program.offsets)
    };
    assert_eq!(resolve(), with_lines());
    fs::remove_file(&program.path).unwrap();
    assert_eq!(resolve(), with_lines());
}

#[test]
fn symbols_name_only_what_they_cover() {
    let program = Program::build(&["-rdynamic"]);
    assert_eq!(program.resolve(), names_only([Some("app::load"), Some("app::hidden"), Some("app::train")]));
    program.run("strip", &["sites"]);
    assert_eq!(program.resolve(), names_only([Some("app::load"), None, Some("app::train")]));
}
