//! Intel's libraries: the SYCL runtime, the Level Zero loader, and PTI.

use super::program::Libraries;
use super::{Check, Subject, variable, variables};
use std::path::Path;
use syclscope_runtime_detection::{Kind, PTI_LOSS, PTI_REMEDY, Release, framework_beside, numbers_in_name, version_of};

const SYCL: Subject = Subject("runtime");
const LEVEL_ZERO: Subject = Subject("loader");
/// Debian 12's. The runtimes crash on it as they start, with or without us.
const CRASHING_LOADER: [u32; 2] = [1, 8];

pub fn checks(libraries: &Libraries, has_program: bool) -> Vec<Check> {
    let mut checks = vec![match (libraries.own(Kind::Sycl), libraries.any(Kind::Sycl)) {
        (Some(path), _) => runtime(path),
        (None, Some(path)) if !has_program => runtime(path),
        _ if libraries.own(Kind::LevelZeroLoader).is_some() => SYCL.ok("the program uses Level Zero without SYCL"),
        _ if has_program => SYCL.warning(
            "the program is not linked to SYCL or Level Zero, so nothing is recorded unless it or a child loads them later",
            "name the program that does use them",
        ),
        _ => SYCL.warning("no SYCL runtime is on the library path", "name your program: syclscope doctor -- ./app"),
    }];
    checks.push(libraries.any(Kind::LevelZeroLoader).map_or_else(
        || LEVEL_ZERO.ok("no Level Zero loader is on the library path; OpenCL devices need none"),
        loader,
    ));
    if libraries.own(Kind::Pti).is_some() && !variables::is_plain() {
        checks.push(Subject("other tools").warning(PTI_LOSS, PTI_REMEDY));
    }
    checks
}

fn runtime(path: &Path) -> Check {
    let version = version_of(path);
    let name = version.as_ref().map_or("an unknown release".into(), |version| format!("DPC++ {version}"));
    let found = format!("{name} at {}", path.display());
    let is_tested = version.as_deref().and_then(Release::of).is_some();
    let has_framework = framework_beside(path).is_some();
    let use_tested = format!("use DPC++ {}", Release::span());
    if version.is_some_and(|version| version.as_str() < "2025") {
        SYCL.fault(format!("{found} has no Unified Runtime, so its allocations cannot be seen"), use_tested)
    } else if !has_framework && (!is_tested || !variables::other_subscribers().is_empty()) {
        SYCL.fault(
            format!("{found} has no XPTI framework beside it, which an untested release or another subscriber needs"),
            "install that release's libxptifw.so there, or name one in XPTI_FRAMEWORK_DISPATCHER and pass --plain",
        )
    } else if !is_tested {
        SYCL.warning(
            format!(
                "{found} is not tested: recording is slower, lacks handles, transfers and graphs, and passes no gate"
            ),
            use_tested,
        )
    } else {
        SYCL.ok(found)
    }
}

fn loader(path: &Path) -> Check {
    let file = path.canonicalize().unwrap_or(path.into());
    let version = numbers_in_name(&file);
    let (found, upgrade) =
        (file.display(), "put a newer one first on LD_LIBRARY_PATH, such as conda-forge's level-zero");
    let is_avoided = variable("ONEAPI_DEVICE_SELECTOR")
        .is_some_and(|devices| devices.split(';').all(|term| term.starts_with("opencl:")));
    if version.len() >= 2 && version[..2] <= CRASHING_LOADER[..] && !is_avoided {
        LEVEL_ZERO.fault(format!("{found} is so old that DPC++ crashes on it"), upgrade)
    } else if version.first().is_some_and(|&major| major != 1) {
        LEVEL_ZERO
            .warning(format!("{found} is not known, so Level Zero's start and teardown are missed"), "use a 1.x loader")
    } else {
        LEVEL_ZERO.ok(found.to_string())
    }
}
