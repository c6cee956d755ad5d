//! Decides whether direct mode may stand in for Intel's framework, or must hand over to it.

use crate::{identity, os};
use libloading::os::unix::Library;
use std::env;

/// The releases on which the stand-in passes the tests.
const TESTED: [&str; 2] = ["2025.3.", "2026.2."];

pub enum Decision {
    StandIn,
    /// With the line that says why.
    HandOver(&'static Library, String),
    /// With the line that says why, if there is anything to say.
    StayOff(Option<String>),
}

pub fn decide() -> Decision {
    if !env::var("XPTI_TRACE_ENABLE").is_ok_and(|switch| switch == "1" || switch == "true") {
        return Decision::StayOff(None);
    }
    // A program can use UR without SYCL; then the framework is beside that.
    let Some(runtime) = identity::libsycl().or_else(|| os::loaded_library_path(&["libur_loader.so"])) else {
        return Decision::StayOff(None);
    };
    let reason = match identity::release_of(&runtime) {
        _ if has_other_subscribers() => "XPTI_SUBSCRIBERS lists another tool".to_owned(),
        Some(release) if TESTED.iter().any(|tested| release.starts_with(tested)) => return Decision::StandIn,
        Some(release) => format!("direct mode is not tested on DPC++ {release}"),
        None => "direct mode is not tested on this SYCL runtime".to_owned(),
    };
    // Not every package has the link without a version.
    let open = |name| os::open_library(runtime.with_file_name(name));
    match open("libxptifw.so.1").or_else(|_| open("libxptifw.so")) {
        Ok(framework) => Decision::HandOver(
            framework,
            format!(
                "{reason}, so events go through Intel's slower XPTI framework; --plain chooses that without this line"
            ),
        ),
        Err(error) => Decision::StayOff(Some(format!(
            "not recording: {reason}, and Intel's XPTI framework is missing ({error}); set XPTI_FRAMEWORK_DISPATCHER to a libxptifw.so"
        ))),
    }
}

fn has_other_subscribers() -> bool {
    let ours = env::var_os("XPTI_FRAMEWORK_DISPATCHER").unwrap_or_default();
    let ours = std::path::Path::new(&ours).file_name();
    let listed = env::var_os("XPTI_SUBSCRIBERS").unwrap_or_default();
    let listed = listed.to_string_lossy();
    listed.split(',').any(|subscriber| !subscriber.is_empty() && std::path::Path::new(subscriber).file_name() != ours)
}
