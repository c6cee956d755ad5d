//! The user's state directory, where runs without `--data-dir` are kept and pruned.

use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

const MAX_RUNS_BYTES: u64 = 2 << 30;
const MAX_RUN_AGE: Duration = Duration::from_secs(14 * 24 * 3600);
/// A run this young may not have taken its lock yet, or its user may be about to read it.
const MIN_RUN_AGE: Duration = Duration::from_secs(600);
/// Its time is that of the last pruning.
const PRUNED_FILE: &str = "pruned";

pub fn directory() -> Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.context("there is no home directory; pass --data-dir")?.join("syclscope"))
}

/// Makes a directory for a run. Names sort by time.
pub fn new_run() -> Result<PathBuf> {
    let runs = directory()?.join("runs");
    let prefix = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f-").to_string();
    let make = || -> io::Result<_> {
        syclscope_private_files::make_private(&runs)?;
        Ok(tempfile::Builder::new().prefix(&prefix).rand_bytes(4).tempdir_in(&runs)?.keep())
    };
    make().with_context(|| format!("cannot record in {}; pass --data-dir, or set XDG_STATE_HOME", runs.display()))
}

pub fn latest_run() -> Option<PathBuf> {
    runs_in(&directory().ok()?.join("runs")).pop()
}

/// Oldest first.
fn runs_in(directory: &Path) -> Vec<PathBuf> {
    let mut runs: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    runs.retain(|run| run.join("segments").is_dir());
    runs.sort();
    runs
}

pub fn prune_runs() {
    if let Some(state) = directory().ok().filter(|state| take_turn(&state.join(PRUNED_FILE))) {
        prune(&state.join("runs"), MAX_RUNS_BYTES);
    }
}

/// Pruning looks at every file of every run, so not each run does it.
fn take_turn(stamp: &Path) -> bool {
    let last = stamp.metadata().and_then(|status| status.modified());
    let is_due = !last.is_ok_and(|last| last.elapsed().is_ok_and(|age| age < MIN_RUN_AGE));
    if is_due {
        let _ = fs::File::create(stamp).and_then(|stamp| stamp.set_modified(SystemTime::now()));
    }
    is_due
}

fn prune(runs: &Path, max_bytes: u64) {
    let mut kept = 0;
    for run in runs_in(runs).iter().rev() {
        let (bytes, written) = syclscope_collector::size_and_time(run);
        // A run that has only just begun has no file yet.
        let age = written.elapsed().ok().filter(|_| written != std::time::UNIX_EPOCH).unwrap_or_default();
        let unwanted = age > MAX_RUN_AGE || age > MIN_RUN_AGE && kept + bytes > max_bytes;
        // Another run may be pruning too, so a failure means nothing.
        if !unwanted || syclscope_collector::is_being_written(run) || fs::remove_dir_all(run).is_err() {
            kept += bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_in_a_while_prunes_also_after_the_clock_was_set_back() {
        let state = tempfile::tempdir().unwrap();
        let stamp = state.path().join(PRUNED_FILE);
        assert!(take_turn(&stamp) && !take_turn(&stamp));
        for time in [SystemTime::now() - 2 * MIN_RUN_AGE, SystemTime::now() + MAX_RUN_AGE] {
            fs::File::open(&stamp).unwrap().set_modified(time).unwrap();
            assert!(take_turn(&stamp) && !take_turn(&stamp));
        }
    }

    #[test]
    fn old_runs_and_those_over_the_size_go_unless_they_are_in_use() {
        let runs = tempfile::tempdir().unwrap();
        let run = |name: &str, hours: u64| {
            let segments = runs.path().join(name).join("segments");
            fs::create_dir_all(&segments).unwrap();
            let [lock, _] = [segments.with_file_name("lock"), segments.join("1.seg")].map(|path| {
                fs::write(&path, [1; 64 << 10]).unwrap();
                let file = fs::File::open(path).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
                file
            });
            lock
        };
        let in_use = run("1-in-use", 1000);
        in_use.lock().unwrap();
        for (name, hours) in [("2-old", 1000), ("3-over", 3), ("4-fits", 2), ("5-new", 0)] {
            run(name, hours);
        }
        let left = || {
            runs_in(runs.path())
                .iter()
                .map(|run| run.file_name().unwrap().to_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        prune(runs.path(), u64::MAX / 2);
        assert_eq!(left(), ["1-in-use", "3-over", "4-fits", "5-new"]);
        prune(runs.path(), 300 << 10);
        assert_eq!(left(), ["1-in-use", "4-fits", "5-new"]);
    }
}
