//! Intel's own Level Zero driver, started with no hardware.
//!
//! It allocates, compiles and submits as it would for the GPU that it is told to be. Nothing executes, so memory holds
//! garbage. It comes from Debian unstable, and needs that suite's C library.

use crate::runtime::make_once;
use crate::{Component, output_of, repository, target_directory};
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where in `target` the files that are made for it go.
const MADE: &str = "programs/intel-driver";
const LOADER: &str = "ld-linux-x86-64.so.2";
/// These must all be of one release, and be loaded before anything finds the machine's.
const C_LIBRARIES: [&str; 9] = [
    "libstdc++.so.6",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "libc.so.6",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntelGpu {
    /// Data Center GPU Max.
    Max,
    Battlemage,
    /// Meteor Lake.
    Integrated,
}

impl IntelGpu {
    pub const ALL: [Self; 3] = [Self::Max, Self::Battlemage, Self::Integrated];

    /// Makes the loader take the driver, and the driver take this part.
    pub(crate) fn select(self, command: &mut Command) {
        let family = match self {
            Self::Max => "pvc",
            Self::Battlemage => "bmg",
            Self::Integrated => "mtl",
        };
        let driver = driver();
        let directory = driver.parent().unwrap();
        // The loader is the same one as for the software GPU, and not the one that comes with the driver.
        let libraries = env::join_paths([&Component::LEVEL_ZERO.prefix().join("lib"), directory]).unwrap();
        // Compiled kernels would otherwise be kept in the user's own cache.
        command.env("NEO_CACHE_DIR", directory.join("kernels")).env("LD_LIBRARY_PATH", libraries);
        command.env("ZE_ENABLE_ALT_DRIVERS", &driver).envs([
            ("NEOReadDebugKeys", "1"),
            // Commands go to a capture, which is not written.
            ("SetCommandStreamReceiver", "5"),
            ("UseAubStream", "0"),
            ("ProductFamilyOverride", family),
            ("HardwareInfoOverride", "4x4x8"),
            // Our programs then leave the contents of memory unchecked: see `check.hpp`.
            ("SYCLSCOPE_TEST_NOTHING_EXECUTES", "1"),
        ]);
        // oneDNN builds its kernels through OpenCL, and gives up without the same device there.
        command.env("OCL_ICD_FILENAMES", library("intel-opencl/libigdrcl.so"));
        if self != Self::Max {
            command.envs([("UseBindlessMode", "0"), ("UseExternalAllocatorForSshAndDsh", "0")]);
        }
    }
}

fn installed(path: &str) -> PathBuf {
    Component::INTEL_DRIVER.prefix().join(path)
}

fn library(name: &str) -> PathBuf {
    installed("usr/lib/x86_64-linux-gnu").join(name)
}

/// A directory for what is made from `input` and this installation of the driver.
fn directory_for(input: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    for file in [input, &library("libze_intel_gpu.so.1")] {
        (file, fs::metadata(file).unwrap().modified().unwrap()).hash(&mut hasher);
    }
    let directory = target_directory().join(MADE).join(format!("{:016x}", hasher.finish()));
    fs::create_dir_all(directory.join("bin")).unwrap();
    directory
}

/// Our stand-in for the driver, in a directory that also has what the driver links and opens.
fn driver() -> PathBuf {
    let source = repository().join("tests/programs/no_hardware.cpp");
    let directory = directory_for(&source);
    let driver = directory.join("libno_hardware.so");
    make_once(&driver, |output| {
        for file in fs::read_dir(library("")).unwrap().flatten() {
            let name = file.file_name().into_string().unwrap();
            // Shells and syclscope search here too, and must keep the machine's C library.
            if !C_LIBRARIES.iter().chain(&["libnss_", "libresolv"]).any(|part| name.starts_with(part)) {
                let _ = symlink(file.path(), directory.join(name));
            }
        }
        fs::create_dir_all(directory.join("kernels")).unwrap();
        let mut gxx = Command::new("g++");
        gxx.args(["-shared", "-fPIC", "-I"]).arg(installed("usr/include")).arg(&source).arg("-o").arg(output);
        output_of(gxx.arg("-Wl,--no-as-needed").arg(library("libze_intel_gpu.so.1")));
    });
    driver
}

/// What starts a program on the driver's C library. It is a file, so shells and wrappers need not know.
pub(crate) fn with_its_c_library(program: &Path) -> PathBuf {
    if program.starts_with(target_directory().join(MADE)) {
        return program.into();
    }
    let directory = directory_for(program);
    let starter = directory.join("bin").join(program.file_name().unwrap());
    make_once(&starter, |output| {
        // patchelf can ruin a program that has a fixed address.
        if is_position_independent(program) {
            link_virtual_environment(program, &directory);
            write_patched_copy(program, output);
        } else {
            write_script(program, output);
        }
    });
    starter
}

fn is_position_independent(program: &Path) -> bool {
    const ET_DYN: u8 = 3;
    let mut kind = [0];
    File::open(program).unwrap().read_exact_at(&mut kind, 16).unwrap();
    kind == [ET_DYN]
}

/// The Python of a virtual environment looks for these above its own directory.
fn link_virtual_environment(program: &Path, directory: &Path) {
    let prefix = program.ancestors().nth(2).unwrap();
    for name in ["pyvenv.cfg", "lib"].into_iter().filter(|_| prefix.join("pyvenv.cfg").exists()) {
        let _ = symlink(prefix.join(name), directory.join(name));
    }
}

/// The copy starts as on a machine that has that C library, and keeps its name.
fn write_patched_copy(program: &Path, output: &Path) {
    let mut patchelf = Command::new(library(LOADER));
    patchelf.arg("--library-path").arg(library("")).arg(installed("usr/bin/patchelf"));
    patchelf.args(C_LIBRARIES.iter().flat_map(|name| ["--add-needed".into(), library(name)]));
    output_of(patchelf.arg("--set-interpreter").arg(library(LOADER)).arg("--output").arg(output).arg(program));
}

/// The script runs the program through `ld.so`, which is then what `/proc/self/exe` names.
fn write_script(program: &Path, output: &Path) {
    let (loader, preloaded) = (library(LOADER), env::join_paths(C_LIBRARIES.map(library)).unwrap());
    let script = format!("#!/bin/sh\nexec {loader:?} --preload {preloaded:?} {program:?} \"$@\"\n");
    // A file that this process has had open for writing may be busy, in a child that another test is starting.
    output_of(Command::new("sh").args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#]).arg(output).arg(script));
}
