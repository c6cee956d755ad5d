//! Decides whether direct mode may stand in for Intel's framework, or must hand over to it.

use crate::{identity, os};
use libloading::os::unix::Library;
use std::env;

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
    let Some(runtime) = identity::runtime_path() else { return Decision::StayOff(None) };
    let reason = match identity::release() {
        _ if has_other_subscribers() => "XPTI_SUBSCRIBERS lists another tool".to_owned(),
        _ if identity::release_is_tested() => return Decision::StandIn,
        "" => "direct mode is not tested on this SYCL runtime".to_owned(),
        release => format!("direct mode is not tested on DPC++ {release}"),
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
