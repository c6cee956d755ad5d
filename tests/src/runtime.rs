//! An installed DPC++ runtime, and building programs for it.

use crate::components::guest::{GPU_ONLY_VARIABLE, RELEASE_VARIABLE, RELEASES};
use crate::{Component, IntelGpu, intel_driver, output_of, product, repository, target_directory};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Optimised and with no frame pointers, as users' programs are.
const FLAGS: [&str; 4] = ["-std=c++17", "-O2", "-g1", "-w"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    /// Intel's OpenCL CPU device.
    Cpu,
    /// The software GPU, under this version of the Level Zero adapter.
    Gpu(u8),
    /// Intel's own driver with no hardware, under this version of the adapter.
    Intel(IntelGpu, u8),
}

impl Device {
    /// Whether the machine's own GPU and loader stand in for the software one.
    pub fn is_real_gpu() -> bool {
        std::env::var_os("SYCLSCOPE_TEST_REAL_GPU").is_some()
    }

    /// False for the CPU device when [`GPU_ONLY_VARIABLE`] is set.
    pub fn is_under_test(self) -> bool {
        self != Self::Cpu || std::env::var_os(GPU_ONLY_VARIABLE).is_none()
    }

    /// The version of the Level Zero adapter.
    pub fn adapter(self) -> Option<u8> {
        match self {
            Self::Cpu => None,
            Self::Gpu(adapter) | Self::Intel(_, adapter) => Some(adapter),
        }
    }

    pub fn has_images(self) -> bool {
        !matches!(self, Self::Intel(IntelGpu::Max, _))
    }

    /// What to start in place of `program`, for it to run on this device.
    pub fn runnable(self, program: &Path) -> PathBuf {
        if matches!(self, Self::Intel(..)) { intel_driver::with_its_c_library(program) } else { program.into() }
    }

    pub fn gpus() -> Vec<Self> {
        let has_v2 =
            Runtime::installed().iter().all(|runtime| runtime.library("libur_adapter_level_zero_v2.so").exists());
        let adapters = 1..=1 + u8::from(has_v2);
        Component::LEVEL_ZERO.available().map_or_else(Vec::new, |_| adapters.map(Self::Gpu).collect())
    }
}

#[derive(Clone, Debug)]
pub struct Runtime {
    pub release: &'static str,
    pub prefix: PathBuf,
}

impl Runtime {
    pub fn v2025() -> Option<Self> {
        Component::DPCPP_2025.available().map(|prefix| Self { release: "2025.3", prefix })
    }

    pub fn v2026() -> Option<Self> {
        Component::DPCPP_2026.available().map(|prefix| Self { release: "2026.2", prefix })
    }

    /// The two that CI has, or else the one of pip's that [`RELEASE_VARIABLE`] names.
    pub fn installed() -> Vec<Self> {
        let Ok(named) = std::env::var(RELEASE_VARIABLE) else {
            return [Self::v2025(), Self::v2026()].into_iter().flatten().collect();
        };
        let (release, component) =
            RELEASES.into_iter().find(|(release, _)| *release == named).expect("no such release");
        vec![Self { release, prefix: component.available().expect("`cargo xtask runtimes` installs it") }]
    }

    pub fn library(&self, name: &str) -> PathBuf {
        self.prefix.join("lib").join(name)
    }

    /// Makes `device` the only kind that `command` sees.
    pub fn on<'a>(&self, device: Device, command: &'a mut Command) -> &'a mut Command {
        let Some(adapter) = device.adapter() else { return self.on_cpu(command) };
        if let Device::Intel(gpu, _) = device {
            gpu.select(command);
        } else if !Device::is_real_gpu() {
            command.env("ZE_ENABLE_ALT_DRIVERS", product("libsoft_gpu.so")).env("LD_LIBRARY_PATH", self.loader_path());
        }
        command
            .env("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
            .env("SYCL_UR_USE_LEVEL_ZERO_V2", (adapter - 1).to_string())
    }

    fn loader_path(&self) -> OsString {
        let libraries = Component::LEVEL_ZERO.prefix().join("lib");
        if self.release != "2025.2" {
            return libraries.into();
        }
        // Its UMF opens the loader by a name that only development packages have.
        let _ = std::os::unix::fs::symlink(
            libraries.join("libze_loader.so.1"),
            self.build_directory().join("libze_loader.so"),
        );
        std::env::join_paths([libraries, self.build_directory()]).unwrap()
    }

    fn on_cpu<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let driver =
            self.library(if self.release == "2025.3" { "intel-ocl-cpu/libintelocl.so" } else { "libintelocl.so" });
        if self.release != "2025.3" {
            // The wheel's `libOpenCL.so` has no run path to the libraries beside it.
            command.env("LD_LIBRARY_PATH", self.library(""));
        }
        command.env("OCL_ICD_FILENAMES", driver).env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu")
    }

    /// Builds a file of the repository with g++, which can do all but kernels.
    pub fn build(&self, source: &str, flags: &[&str]) -> PathBuf {
        self.cached(source, self.gxx_for_sycl(source, flags))
    }

    /// For a caller that builds nothing else, and so gains nothing by a precompiled header.
    pub fn build_alone(&self, source: &str) -> PathBuf {
        self.cached(source, self.gxx_with_header(None, source, &[]))
    }

    /// The shell command that builds a program outside the repository.
    pub fn compile_line(&self, source: &str, output: &str) -> String {
        format!("{:?}", self.gxx_for_sycl(source, &["-o", output]))
    }

    fn gxx_for_sycl(&self, source: &str, flags: &[&str]) -> Command {
        // The precompiled header holds no `NDEBUG`.
        self.gxx_with_header((!flags.contains(&"-DNDEBUG")).then(|| self.precompiled_header()), source, flags)
    }

    fn gxx_with_header(&self, header: Option<PathBuf>, source: &str, flags: &[&str]) -> Command {
        let mut command = self.gxx();
        command.arg("-I").arg(repository().join("include"));
        if let Some(header) = header {
            command.arg("-include").arg(header);
        }
        command.arg(source).args(flags).arg("-L").arg(self.library("")).args(["-lsycl", "-ldl"]).arg(self.run_path());
        command
    }

    /// Builds a file with kernels. Only 2025.3 has the compiler.
    pub fn build_with_kernels(&self, source: &str) -> PathBuf {
        self.build_with_kernels_and(source, &[])
    }

    pub fn build_with_kernels_and(&self, source: &str, flags: &[&str]) -> PathBuf {
        let mut command = Command::new(self.prefix.join("bin/icpx"));
        command.arg("-fsycl").args(FLAGS).args(flags).arg(source).arg(self.run_path());
        self.cached(source, command)
    }

    /// Builds a library that does not link the runtime.
    pub fn build_library(&self, source: &str, flags: &[&str]) -> PathBuf {
        let mut command = self.gxx();
        command.args(["-shared", "-fPIC", source]).args(flags);
        self.cached(source, command)
    }

    /// Builds a program that uses Level Zero and no SYCL.
    pub fn build_for_level_zero(&self, source: &str, flags: &[&str]) -> Option<PathBuf> {
        let (mut command, libraries) = (Command::new("g++"), Component::LEVEL_ZERO.available()?.join("lib"));
        command
            .args(FLAGS)
            .arg("-I")
            .arg(crate::level_zero_headers()?)
            .arg(source)
            .args(flags)
            .arg("-L")
            .arg(&libraries);
        command.arg("-l:libze_loader.so.1").arg(format!("-Wl,-rpath,{}", libraries.display()));
        Some(self.cached(source, command))
    }

    /// Compiles each C++ condition as a `static_assert` on the runtime's headers.
    pub fn check_against_headers(&self, conditions: &[String]) {
        let mut source =
            "#include <cstddef>\n#include <limits>\n#include <sycl/sycl.hpp>\n#include <xpti/xpti_trace_framework.h>\n\
                          #if __has_include(<ur_api.h>)\n#include <ur_api.h>\n#elif __has_include(<sycl/ur_api.h>)\n\
                          #include <sycl/ur_api.h>\n#else\n#include <unified-runtime/ur_api.h>\n#endif\n"
                .to_owned();
        source.extend(conditions.iter().map(|condition| format!("static_assert({condition});\n")));
        let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
        fs::write(&file, source).unwrap();
        output_of(self.gxx().arg("-fsyntax-only").arg(file.path()));
    }

    fn gxx(&self) -> Command {
        let mut command = Command::new("g++");
        command.args(FLAGS).arg("-pthread").arg("-I").arg(self.prefix.join("include"));
        if self.release == "2025.0" {
            command.arg("-I").arg(self.prefix.join("include/sycl"));
        }
        command
    }

    fn run_path(&self) -> String {
        format!("-Wl,-rpath,{}", self.library("").display())
    }

    fn build_directory(&self) -> PathBuf {
        let directory = target_directory().join("programs").join(self.release);
        fs::create_dir_all(&directory).unwrap();
        directory
    }

    /// `sycl.hpp` is most of the time that a small program takes to compile.
    fn precompiled_header(&self) -> PathBuf {
        let header = self.build_directory().join("precompiled.hpp");
        make_once(&header.with_extension("hpp.gch"), |output| {
            fs::write(&header, "#include <sycl/sycl.hpp>\n").unwrap();
            output_of(self.gxx().arg(&header).arg("-o").arg(output));
        });
        header
    }

    /// The program is named after its source, in a directory for this text and these flags.
    fn cached(&self, source: &str, mut command: Command) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        let headers = ["check", "scenarios", "touch_spirv"].map(|name| format!("tests/programs/{name}.hpp"));
        let inputs = [source, "include/syclscope.h", &headers[0], &headers[1], &headers[2]];
        (format!("{command:?}"), inputs.map(|input| fs::read(repository().join(input)).unwrap())).hash(&mut hasher);
        let directory = self.build_directory().join(format!("{:016x}", hasher.finish()));
        fs::create_dir_all(&directory).unwrap();
        let program = directory.join(Path::new(source).file_stem().unwrap());
        make_once(&program, |output| drop(output_of(command.current_dir(repository()).arg("-o").arg(output))));
        program
    }
}

/// Tests that want the same file at the same time wait for the one that makes it.
pub(crate) fn make_once(path: &Path, make: impl FnOnce(&Path)) {
    let lock = File::create(path.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !path.exists() {
        let draft = path.with_extension("draft");
        make(&draft);
        fs::rename(draft, path).unwrap();
    }
}
