//! The real Kokkos library, and programs that are built on it.

use crate::{Component, Runtime, Source};
use std::path::PathBuf;

/// It comes with the C library that it needs.
pub const KOKKOS: Component =
    Component { source: Source::DebianUnstable, ..Component::debian("kokkos", &["libkokkos-dev"]) };

pub const ALL: &[Component] = &[KOKKOS];

/// Builds a file of the repository that uses both Kokkos and SYCL.
pub fn build(runtime: &Runtime, source: &str) -> Option<PathBuf> {
    let prefix = KOKKOS.available()?;
    let libraries = prefix.join("usr/lib/x86_64-linux-gnu").display().to_string();
    let flags = [
        format!("-I{}", prefix.join("usr/include/kokkos").display()),
        format!("{libraries}/libkokkoscore.so"),
        // The program runs on Kokkos's C library, which the machine's linker does not look at.
        format!("-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{libraries}"),
        format!("-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2"),
    ];
    // `NDEBUG` also keeps out the precompiled header, which is for C++17.
    let flags = ["-std=c++20", "-fopenmp", "-DNDEBUG", "-O1"].into_iter().chain(flags.iter().map(String::as_str));
    Some(runtime.build(source, &Vec::from_iter(flags)))
}
