//! Which libraries a command would load, found without running it.

use super::{Check, Subject, variable};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use syclscope_runtime_detection::{Kind, is_named};

const PROGRAM: Subject = Subject("program");
/// Where Python environments and oneAPI's `setvars.sh` say that they are.
const PREFIX_VARIABLES: [&str; 3] = ["VIRTUAL_ENV", "CONDA_PREFIX", "CMPLR_ROOT"];

/// How the names of the libraries that we look for usually begin.
const USUAL_NAMES: [&str; 2] = ["libsycl", "libze_loader"];

#[derive(Default)]
pub struct Libraries {
    linked: Vec<Library>,
    /// In the directories of the command's interpreters, whose modules load them.
    installed: Vec<Library>,
    /// On the library path, in the order that the dynamic loader searches it.
    on_library_path: Vec<Library>,
}

struct Library(Kind, PathBuf);

impl Library {
    fn at(path: PathBuf) -> Option<Self> {
        Some(Self(Kind::of_file(&path)?, path))
    }
}

impl Libraries {
    /// The library of this kind that the command is linked to, or that is installed with its interpreter.
    pub fn own(&self, kind: Kind) -> Option<&Path> {
        first_of(kind, &self.linked).or_else(|| first_of(kind, &self.installed))
    }

    /// The command's own, or else the first on the library path.
    pub fn any(&self, kind: Kind) -> Option<&Path> {
        self.own(kind).or_else(|| first_of(kind, &self.on_library_path))
    }
}

fn first_of(kind: Kind, libraries: &[Library]) -> Option<&Path> {
    libraries.iter().find(|library| library.0 == kind).map(|library| library.1.as_path())
}

pub fn inspect(command: &[OsString]) -> (Vec<Check>, Libraries) {
    let (mut checks, mut libraries) = (Vec::new(), Libraries::default());
    if let Some(first) = command.first().filter(|first| which::which(first).is_err()) {
        let detail = format!("{} is not found, or may not be executed", first.display());
        checks.push(PROGRAM.fault(detail, "give its path, and see that it has the execute permission"));
    }
    // Any word may be the program, since the first can be a launcher such as mpirun.
    for executable in command.iter().filter_map(|word| which::which(word).ok()) {
        let executable = interpreter_of(&executable).unwrap_or(executable);
        checks.push(inspect_one(&executable, &mut libraries));
    }
    let search_path = variable("LD_LIBRARY_PATH").unwrap_or_default();
    let prefixes = PREFIX_VARIABLES.into_iter().filter_map(variable).map(|prefix| Path::new(&prefix).join("lib"));
    let searched = std::env::split_paths(&search_path).chain(prefixes).flat_map(files_in);
    let cached = listing(Command::new("/sbin/ldconfig").arg("-p")).into_iter().filter_map(|(_, path)| path);
    // Reading every library of the system would be slow, and nothing asks for these by another name.
    libraries.on_library_path =
        searched.chain(cached).filter(|file| is_named(file, &USUAL_NAMES)).filter_map(Library::at).collect();
    (checks, libraries)
}

fn inspect_one(executable: &Path, libraries: &mut Libraries) -> Check {
    let name = executable.display();
    let linked = listing(Command::new("ldd").arg(executable).env_remove("LD_PRELOAD"));
    let missing: Vec<_> = linked.iter().filter(|(_, path)| path.is_none()).map(|(name, _)| name.as_str()).collect();
    libraries.linked.extend(linked.iter().filter_map(|(_, path)| Library::at(path.clone()?)));
    if is_named(executable, &["python"]) {
        libraries.installed.extend(installed_with(executable).into_iter().filter_map(Library::at));
    }
    if !missing.is_empty() {
        PROGRAM.fault(
            format!("{name} needs {}, which the dynamic loader does not find", missing.join(" and ")),
            "source oneAPI's setvars.sh, activate the program's environment, or set LD_LIBRARY_PATH",
        )
    } else if fs::metadata(executable).is_ok_and(|status| status.mode() & 0o6000 != 0) {
        PROGRAM.fault(
            format!("{name} is set-user-ID or set-group-ID, so it drops LD_PRELOAD"),
            "record a copy without that bit, or put `syclscope run` after it in the command",
        )
    } else if linked.is_empty() {
        PROGRAM.warning(
            format!("`ldd` lists no libraries for {name}, and ours cannot get into a static program"),
            "link it dynamically, unless it only starts another program",
        )
    } else {
        PROGRAM.ok(name.to_string())
    }
}

/// The files in a Python's own library directory, and then those that auditwheel has put into its wheels.
fn installed_with(python: &Path) -> Vec<PathBuf> {
    let own = files_in(python.with_file_name("../lib"));
    let packages =
        own.iter().filter(|file| is_named(file, &["python"])).flat_map(|lib| files_in(lib.join("site-packages")));
    let bundled: Vec<_> =
        packages.filter(|package| package.extension() == Some("libs".as_ref())).flat_map(files_in).collect();
    [own, bundled].concat()
}

/// The interpreter that a script's `#!` line names, directly or through `env`.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let line = BufReader::new(File::open(script).ok()?.take(256)).lines().next()?.ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    which::which(words.find(|word| Path::new(word).file_name() != Some(OsStr::new("env")) && !word.starts_with('-'))?)
        .ok()
}

/// The `name => path` lines that `ldd` and `ldconfig` print.
fn listing(command: &mut Command) -> Vec<(String, Option<PathBuf>)> {
    let output = command.env("LC_ALL", "C").output().map(|output| output.stdout).unwrap_or_default();
    let entry = |(name, place): (&str, &str)| {
        let path = place.rsplit_once(" (0x").map_or(place, |(path, _)| path);
        (name.trim().to_owned(), (path != "not found").then(|| path.into()))
    };
    String::from_utf8_lossy(&output).lines().filter_map(|line| line.split_once(" => ")).map(entry).collect()
}

fn files_in(directory: PathBuf) -> Vec<PathBuf> {
    let entries = fs::canonicalize(directory).and_then(fs::read_dir).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    // So `libsycl.so` comes before `libsycl-preview.so`.
    files.sort_by(|a, b| b.cmp(a));
    files
}
