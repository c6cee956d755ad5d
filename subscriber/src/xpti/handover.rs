//! Decides whether direct mode may stand in for Intel's framework, or must hand over to it.

use super::neighbours;
use crate::{identity, os};
use libloading::os::unix::Library;
use std::path::Path;
use syclscope_runtime_detection::framework_beside;
use syclscope_runtime_detection::variable::{DISPATCHER, SWITCH};

pub enum Decision {
    StandIn,
    /// Pass the calls to this framework. The message says why, and is `None` if the user chose the framework.
    HandOver(&'static Library, Option<String>),
    /// Record nothing. The message, if there is one, tells the user why.
    StayOff(Option<String>),
}

pub fn is_switched_on() -> bool {
    matches!(os::values_of(SWITCH.as_bytes()).next(), Some(b"1" | b"true"))
}

/// What [`decide`] is going to say, for a program that starts Level Zero before SYCL.
pub fn would_stand_in() -> bool {
    other_dispatcher().is_none()
        && !has_other_subscribers()
        && (identity::runtime_path().is_none() || identity::release().is_some())
}

pub fn decide() -> Decision {
    // Since we are preloaded, calls that are meant for Intel's framework come here.
    if let Some(theirs) = other_dispatcher() {
        return os::open_library(theirs)
            .map_or(Decision::StayOff(None), |framework| Decision::HandOver(framework, None));
    }
    if !is_switched_on() {
        return Decision::StayOff(None);
    }
    let Some(runtime) = identity::runtime_path() else { return Decision::StayOff(None) };
    let reason = match identity::version() {
        _ if has_other_subscribers() => "XPTI_SUBSCRIBERS lists another tool".to_owned(),
        _ if identity::release().is_some() => return Decision::StandIn,
        "" => "direct mode is not tested on this SYCL runtime".to_owned(),
        version => format!("direct mode is not tested on DPC++ {version}"),
    };
    let framework = framework_beside(&runtime).ok_or_else(|| format!("none is beside {}", runtime.display()));
    match framework.and_then(|path| os::open_library(path).map_err(|error| error.to_string())) {
        Ok(framework) => Decision::HandOver(
            framework,
            Some(format!(
                "{reason}, so events go through Intel's slower XPTI framework; --plain chooses that without this line"
            )),
        ),
        Err(error) => Decision::StayOff(Some(format!(
            "not recording: {reason}, and Intel's XPTI framework is missing ({error}); set XPTI_FRAMEWORK_DISPATCHER to a libxptifw.so"
        ))),
    }
}

pub fn is_another(library: &str) -> bool {
    !library.is_empty() && Path::new(library).file_name() != os::own_path().file_name()
}

pub fn other_dispatcher() -> Option<String> {
    let dispatcher = String::from_utf8_lossy(os::values_of(DISPATCHER.as_bytes()).next()?);
    is_another(&dispatcher).then(|| dispatcher.into())
}

fn has_other_subscribers() -> bool {
    neighbours::listed().iter().any(|tool| is_another(tool))
}
