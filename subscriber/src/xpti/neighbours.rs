//! Shares XPTI with other tools, which each expect to be its only subscriber.
//!
//! `sycl-trace` adds a second `XPTI_SUBSCRIBERS` to the environment, and only the first would count. Intel PTI does not
//! subscribe if the variable names another tool, and otherwise overwrites it. So our preloaded `getenv` answers with a
//! list of all the tools.

use super::handover::{self, is_another};
use crate::os;
use crate::recorder::{self, Recorder};
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use syclscope_endpoint::ENDPOINT_VARIABLE;
use syclscope_runtime_detection::variable::SUBSCRIBERS;
use syclscope_runtime_detection::{Kind, PTI_LOSS, PTI_REMEDY};

static PROFILED: AtomicBool = AtomicBool::new(false);

/// The value that `XPTI_SUBSCRIBERS` should have, with every tool in it. `None` keeps the real value.
pub fn all_subscribers() -> Option<&'static CStr> {
    // `run` and `env` set the endpoint. Without one, this library may be preloaded only by accident.
    if !handover::is_switched_on() || os::values_of(ENDPOINT_VARIABLE.as_bytes()).next().is_none() {
        return None;
    }
    let lists: Vec<_> = os::values_of(SUBSCRIBERS.as_bytes()).map(String::from_utf8_lossy).collect();
    let mut tools: Vec<String> = Vec::new();
    for tool in lists.iter().flat_map(|list| list.split(',')).filter(|tool| is_another(tool)) {
        if !tools.iter().any(|known| known == tool) {
            tools.push(tool.into());
        }
    }
    // Add PTI if Intel's framework is in use anyway, since it then costs nothing more. Beside a third tool, PTI would
    // not subscribe even without us.
    if tools.is_empty() && handover::other_dispatcher().is_some() {
        tools.extend(pti().map(|path| path.to_string_lossy().into()));
    }
    tools.push(os::own_path().to_string_lossy().into());
    let all = tools.join(",");
    (*lists.first()? != all).then(|| CString::new(all).ok().map(|all| &*Box::leak(all.into_boxed_c_str())))?
}

fn pti() -> Option<PathBuf> {
    os::loaded_library_path(Kind::Pti)
}

/// The list may name PTI by another link than the one that it was loaded by.
fn is_same_library(listed: &Path, loaded: &Path) -> bool {
    let stem = |path: &Path| Some(path.file_name()?.to_str()?.split(".so").next()?.to_owned());
    stem(listed) == stem(loaded)
}

/// The subscribers, as the framework will see them.
pub fn listed() -> Vec<String> {
    let list = std::env::var(SUBSCRIBERS).unwrap_or_default();
    list.split(',').filter(|tool| !tool.is_empty()).map(String::from).collect()
}

/// A tool switches tracing on or off for everybody, as PTI does around each profile. Returns whether to allow it.
pub fn may_switch_tracing(on: bool) -> bool {
    let listed = listed();
    let is_ours = handover::is_switched_on() && listed.iter().any(|tool| !is_another(tool));
    let is_listed = |pti: &Path| listed.iter().any(|tool| is_same_library(tool.as_ref(), pti));
    if is_ours && on && pti().is_some_and(|pti| !is_listed(&pti)) {
        PROFILED.store(true, Relaxed);
        recorder::get().inspect(|recorder| note_losses(recorder));
    }
    !is_ours
}

/// Adds a note to the recording if PTI has profiled without SYCL's events because of us.
pub fn note_losses(recorder: &Recorder) {
    if PROFILED.load(Relaxed) {
        recorder.caveat(&format!("{PTI_LOSS}; {PTI_REMEDY}."));
    }
}
