//! The variables that switch recording on, for `run` and `env`.

use crate::args::ModeArgs;
use crate::library::{self, LIBRARY};
use anyhow::Result;
use std::env;
use std::io::{self, Write};
use std::path::Path;
use syclscope_endpoint::{CALLS_VARIABLE, ENDPOINT_VARIABLE, Endpoint};
use syclscope_proto::v1::Rules;
use syclscope_runtime_detection::variable::{
    DISPATCHER, KOKKOS_OLD_TOOLS, KOKKOS_TOOLS, LAYERS, SUBSCRIBERS, SWITCH, TRACING_LAYER,
};

/// Preloading the library is what gets our layer into Level Zero.
pub const PRELOAD: &str = "LD_PRELOAD";
/// `LD_PRELOAD` has no quoting, so a path with one of these cannot be in it.
pub const PRELOAD_SEPARATORS: &[char] = &[' ', ':'];
/// With no directory, the runtime finds the one that sits beside it.
const INTEL_FRAMEWORK: &str = "libxptifw.so";

/// Everything that a program needs, on top of what the user has set.
pub fn variables(endpoint: &Endpoint, mode: &ModeArgs) -> Result<Vec<(&'static str, String)>> {
    let library = library::find()?;
    let other_subscribers = listed(SUBSCRIBERS, is_ours);
    let their_framework = env::var(DISPATCHER).ok().filter(|path| !path.is_empty() && !is_ours(path));
    let dispatcher = match their_framework {
        Some(theirs) if mode.plain || !other_subscribers.is_empty() => theirs,
        _ if mode.plain => INTEL_FRAMEWORK.into(),
        _ => library.clone(),
    };
    let mut variables = vec![
        (SWITCH, "1".into()),
        (DISPATCHER, dispatcher),
        // In direct mode too: Intel PTI takes over both variables if this one is empty.
        (SUBSCRIBERS, other_subscribers + &library),
        (LAYERS, listed(LAYERS, |layer| layer == TRACING_LAYER) + TRACING_LAYER),
        (ENDPOINT_VARIABLE, endpoint.to_string()),
    ];
    if library.contains(PRELOAD_SEPARATORS) {
        crate::process::say(&format!(
            "{library} cannot be preloaded, so Level Zero is seen only in part; move it to a path with no space or colon"
        ));
    } else {
        let theirs = env::var(PRELOAD).unwrap_or_default();
        let theirs = theirs.split(PRELOAD_SEPARATORS).filter(|path| !path.is_empty() && !is_ours(path));
        variables.push((PRELOAD, theirs.chain([library.as_str()]).collect::<Vec<_>>().join(":")));
    }
    // Kokkos loads one tool, and aborts if its two variables differ.
    let is_users =
        |name| env::var_os(name).is_some_and(|tool| name != KOKKOS_TOOLS || !is_ours(&tool.to_string_lossy()));
    variables.extend((!is_users(KOKKOS_TOOLS) && !is_users(KOKKOS_OLD_TOOLS)).then(|| (KOKKOS_TOOLS, library.clone())));
    variables.extend(mode.calls.then(|| (CALLS_VARIABLE, "1".into())));
    Ok(variables)
}

pub fn is_ours(path: &str) -> bool {
    syclscope_runtime_detection::is_named(Path::new(path), &[LIBRARY])
}

/// The user's own entries in a list, each followed by a comma. It reads every copy of the variable, since `sycl-trace`
/// leaves two in the environment.
fn listed(variable: &str, is_ours: impl Fn(&str) -> bool) -> String {
    let lists = env::vars_os().filter(|(name, _)| name == variable).filter_map(|(_, list)| list.into_string().ok());
    let list = lists.collect::<Vec<_>>().join(",");
    list.split([',', ';']).filter(|entry| !entry.is_empty() && !is_ours(entry)).flat_map(|entry| [entry, ","]).collect()
}

pub fn print(mode: &ModeArgs) -> Result<()> {
    let ours = variables(&Endpoint::from_env()?, mode)?.into_iter().map(|(name, value)| (name.into(), value));
    for (name, value) in crate::uncached::variables(mode, &Rules::default()).into_iter().chain(ours) {
        writeln!(io::stdout(), "export {name}={}", shlex::try_quote(&value)?)?;
    }
    Ok(())
}
