//! Our library, and the variables that get it into a program.

use super::{Check, Subject, variable};
use crate::environment::{PRELOAD, PRELOAD_SEPARATORS, is_ours};
use crate::library::{self, LIBRARY};
use std::path::Path;
use syclscope_endpoint::{CALLS_VARIABLE, HOOK_VARIABLE, ON_FULL_VARIABLE};
use syclscope_runtime_detection::variable::{DISPATCHER, SUBSCRIBERS, SWITCH};

const VARIABLES: Subject = Subject("variables");
const SET_ALL: &str = "eval \"$(syclscope env)\"";

/// The library's own settings, which it ignores when they have another value.
const CHOICES: [(&str, &[&str]); 3] =
    [(CALLS_VARIABLE, &["0", "1"]), (ON_FULL_VARIABLE, &["wait", "drop"]), (HOOK_VARIABLE, &["tracer", "off"])];

fn listed(name: &str) -> Vec<String> {
    let separators: &[char] = if name == PRELOAD { PRELOAD_SEPARATORS } else { &[','] };
    variable(name).unwrap_or_default().split(separators).filter(|entry| !entry.is_empty()).map(String::from).collect()
}

fn names_us(name: &str) -> bool {
    listed(name).iter().any(|entry| is_ours(entry))
}

/// Whether this shell has our variables, as after `eval "$(syclscope env)"`.
pub fn are_set() -> bool {
    [DISPATCHER, SUBSCRIBERS, PRELOAD].into_iter().any(names_us)
}

pub fn is_plain() -> bool {
    are_set() && !names_us(DISPATCHER)
}

pub fn other_subscribers() -> Vec<String> {
    listed(SUBSCRIBERS).into_iter().filter(|entry| !is_ours(entry)).collect()
}

pub fn checks() -> Vec<Check> {
    let mut checks = vec![our_library(), switches()];
    for name in [DISPATCHER, SUBSCRIBERS, PRELOAD] {
        let missing = listed(name).into_iter().filter(|path| path.contains('/') && !Path::new(path).exists());
        checks.extend(missing.map(|path| {
            let remedy = if is_ours(&path) { SET_ALL.into() } else { format!("correct or remove it in {name}") };
            VARIABLES.fault(format!("{name} names {path}, which does not exist"), remedy)
        }));
    }
    for (name, choices) in CHOICES {
        checks.extend(variable(name).filter(|value| !choices.contains(&value.as_str())).map(|value| {
            VARIABLES
                .fault(format!("{name} cannot be {value:?}"), format!("unset it, or make it {}", choices.join(" or ")))
        }));
    }
    if let others @ [_, ..] = &other_subscribers()[..] {
        checks.push(Subject("other tools").warning(
            format!(
                "{SUBSCRIBERS} lists {}: all get their events, through Intel's slower framework",
                others.join(" and ")
            ),
            format!("unset {SUBSCRIBERS} when you do not need them"),
        ));
    }
    checks
}

fn our_library() -> Check {
    let subject = Subject("library");
    match library::find() {
        Ok(path) if path.contains(PRELOAD_SEPARATORS) => subject.warning(
            format!("{path} cannot be preloaded, so Level Zero is seen only in part"),
            "move it to a path with no space or colon",
        ),
        Ok(path) => subject.ok(path),
        Err(error) => subject.error(format!("{error:#}")),
    }
}

fn switches() -> Check {
    let unrecorded = |why: String| VARIABLES.fault(format!("{why}, so a program may go unrecorded"), SET_ALL);
    if !are_set() {
        VARIABLES.ok(format!("not set: `syclscope run` sets them, and {SET_ALL} does for this shell"))
    } else if !was_switched_on() {
        unrecorded(format!("{SWITCH} is not 1"))
    } else if variable(DISPATCHER).is_none() {
        unrecorded(format!("{DISPATCHER} is not set"))
    } else if !names_us(SUBSCRIBERS) {
        unrecorded(format!("{SUBSCRIBERS} does not list {LIBRARY}"))
    } else if !names_us(PRELOAD) {
        let loss = "Level Zero is seen only in part, marks do nothing, and another tool can displace us";
        VARIABLES.warning(format!("{PRELOAD} does not list {LIBRARY}: {loss}"), SET_ALL)
    } else {
        VARIABLES.ok(format!("set, for {} mode", if is_plain() { "plain" } else { "direct" }))
    }
}

/// Reads the environment that this process was started with, since `main` has removed the variable.
fn was_switched_on() -> bool {
    let environment = std::fs::read("/proc/self/environ").unwrap_or_default();
    let mut values = environment.split(|&byte| byte == 0).filter_map(|entry| entry.strip_prefix(SWITCH.as_bytes()));
    matches!(values.next(), Some(b"=1" | b"=true"))
}
