//! Turns every declaration into a C++ `static_assert` and compiles them against the public headers.
//!
//! The headers are Debian's, unless `SYCLSCOPE_TEST_ZE_INCLUDE` names a directory with newer ones. Declarations newer
//! than the headers are skipped.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use level_zero_sys::{CORE_TABLES, DESCRIBED_API_VERSION, SYSMAN_TABLES, Table, declared};

const PRELUDE: &str = include_str!("prelude.hpp");

#[test]
fn declarations_match_the_headers() {
    let include = env::var_os("SYCLSCOPE_TEST_ZE_INCLUDE").map(PathBuf::from);
    let Some(include) = include.or_else(syclscope_tests::level_zero_headers) else { return };
    let minor = header_minor_version(&include);
    let version = level_zero_sys::make_version(1, minor);

    let mut claims = Vec::new();
    claim_constants(minor, &mut claims);
    claim_structs(minor, &mut claims);
    for table in CORE_TABLES.iter().chain(SYSMAN_TABLES) {
        claim_table(table, version, &mut claims);
    }
    compile(&include, &claims);
    if version <= DESCRIBED_API_VERSION {
        assert_no_core_table_is_missing(&include);
    }
    println!("{} claims hold for API 1.{minor}", claims.len());
}

fn header_minor_version(include: &Path) -> u32 {
    let header = fs::read_to_string(include.join("ze_api.h")).unwrap();
    let (_, rest) = header.split_once("@version v1.").expect("a version line");
    rest.split('-').next().unwrap().parse().unwrap()
}

fn claim_constants(minor: u32, claims: &mut Vec<String>) {
    for constant in declared::constants().filter(|constant| constant.since <= minor) {
        claims.push(format!("{} == {}", constant.name, constant.value));
    }
}

fn claim_structs(minor: u32, claims: &mut Vec<String>) {
    for item in declared::STRUCTS.iter().filter(|item| item.since <= minor) {
        let name = item.name;
        claims.push(format!("sizeof({name}) == {}", item.size));
        claims.push(format!("alignof({name}) == {}", item.align));
        for field in item.fields {
            let member = field.name.trim_start_matches("r#");
            claims.push(format!("offsetof({name}, {member}) == {}", field.offset));
            claims.push(format!("sizeof({name}::{member}) == {}", field.size));
        }
    }
}

fn claim_table(table: &Table, version: u32, claims: &mut Vec<String>) {
    let slots = table.slots_in(version);
    if slots.is_empty() {
        return;
    }
    let c_table = format!("decltype(table_of({}))", table.export);
    if version <= DESCRIBED_API_VERSION {
        claims.push(format!("sizeof({c_table}) == {} * 8", slots.len()));
    }
    for (index, slot) in slots.iter().enumerate() {
        let name = slot.name;
        let member = member_name(table, name);
        claims.push(format!("offsetof({c_table}, {member}) == {index} * 8"));
        claims.push(format!("args({name}) == {}", slot.args));
        claims.push(format!("words({name}) == {}", slot.words));
        claims.push(format!("!takes_floats({name})"));
        let returns_result = name != "zeDriverGetDefaultContext";
        claims.push(format!("returns_result({name}) == {returns_result}"));
        for signature in declared::SIGNATURES.iter().filter(|s| s.function == name) {
            let sizes: Vec<_> = signature.argument_sizes.iter().map(usize::to_string).collect();
            claims.push(format!("has_sizes<{}>({name})", sizes.join(", ")));
        }
    }
}

/// `zeMemFreeExt` is `pfnFreeExt` in the table that `zeGetMemProcAddrTable` fills.
fn member_name(table: &Table, function: &str) -> String {
    let (api, rest) = table.export.split_once("Get").unwrap();
    let class = rest.trim_end_matches("ProcAddrTable").trim_end_matches("Exp");
    let function = function.strip_prefix(api).unwrap();
    format!("pfn{}", function.strip_prefix(class).unwrap_or(function))
}

fn assert_no_core_table_is_missing(include: &Path) {
    let header = fs::read_to_string(include.join("ze_ddi.h")).unwrap();
    let exports = header.lines().filter_map(|line| line.strip_suffix('('));
    for export in exports.filter(|name| name.starts_with("zeGet")) {
        let described = CORE_TABLES.iter().any(|table| table.export == export);
        assert!(described, "{export} is not described");
    }
}

fn compile(include: &Path, claims: &[String]) {
    let mut source = PRELUDE.to_owned();
    source.extend(claims.iter().map(|claim| format!("static_assert({claim});\n")));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("level_zero_claims.cpp");
    fs::write(&path, source).unwrap();
    let output = Command::new("g++")
        .args(["-std=c++17", "-fsyntax-only", "-I"])
        .args([include, &path])
        .output()
        .expect("g++ runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
