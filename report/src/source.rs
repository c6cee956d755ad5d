//! Lines of the program's source.
//!
//! A recording can name any path, and a report gets passed around, so reading any file could leak a secret. Only a regular
//! file is read, and only if both the name in the frame and the name that its links lead to look like source.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{fs, rc::Rc};
use syclscope_proto::v1::Frame;

const EXTENSIONS: &str = "c cc cp cpp cxx c++ h hh hpp hxx h++ inc inl ipp tpp tcc cu cuh hip cl sycl f for f90 f95 f03 f08 py pyx pxi rs jl";
const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct Sources {
    /// `None` when no source is wanted in the page.
    files: Option<RefCell<HashMap<String, Option<Rc<File>>>>>,
}

struct File {
    lines: Vec<String>,
    modified_unix_micros: i64,
}

/// Consecutive lines, with their numbers.
pub(crate) struct Excerpt {
    pub lines: Vec<(u32, String)>,
    pub modified_unix_micros: i64,
}

impl Sources {
    /// The files of this machine, as this user can read them.
    pub fn at_hand() -> Self {
        Self { files: Some(RefCell::default()) }
    }

    pub fn none() -> Self {
        Self { files: None }
    }

    /// The frame's line, without its indentation.
    pub(crate) fn line(&self, frame: &Frame) -> Option<String> {
        self.around(frame, 0)?.lines.pop().map(|(_, text)| text.trim().into())
    }

    pub(crate) fn around(&self, frame: &Frame, context: u32) -> Option<Excerpt> {
        let mut files = self.files.as_ref()?.borrow_mut();
        let file = files.entry(frame.file.clone()).or_insert_with(|| read(frame.file.as_ref()).map(Rc::new)).clone()?;
        let line = |number: u32| file.lines.get(number.checked_sub(1)? as usize);
        line(frame.line)?;
        let numbers = frame.line.saturating_sub(context)..=frame.line + context;
        let lines = numbers.filter_map(|number| Some((number, crate::text::tame(line(number)?)))).collect();
        Some(Excerpt { lines, modified_unix_micros: file.modified_unix_micros })
    }
}

fn looks_like_source(path: &Path) -> bool {
    path.extension().is_some_and(|found| EXTENSIONS.split(' ').any(|known| found.eq_ignore_ascii_case(known)))
}

fn read(path: &Path) -> Option<File> {
    let target = path.canonicalize().ok().filter(|target| looks_like_source(path) && looks_like_source(target))?;
    let status = target.metadata().ok().filter(|status| status.is_file() && status.len() <= MAX_FILE_BYTES)?;
    // The file may have been replaced by a pipe or a link since that check.
    let flags = nix::libc::O_NONBLOCK | nix::libc::O_NOFOLLOW;
    let mut bytes = Vec::new();
    fs::File::options()
        .read(true)
        .custom_flags(flags)
        .open(target)
        .ok()?
        .take(status.len())
        .read_to_end(&mut bytes)
        .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    (!text.contains('\0')).then(|| File {
        lines: text.trim_start_matches('\u{feff}').lines().map(|line| line.replace('\t', "    ")).collect(),
        modified_unix_micros: status.mtime().saturating_mul(1_000_000),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regular_files_that_look_like_source_are_read() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        for (name, text) in [("saved.CPP", "\u{feff}\tfirst\r\nsecond\r\n"), ("key", "secret"), ("binary.c", "a\n\0")] {
            fs::write(path(name), text).unwrap();
        }
        std::os::unix::fs::symlink(path("key"), path("link.cpp")).unwrap();
        nix::unistd::mkfifo(&path("pipe.cpp"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        fs::create_dir(path("folder.cpp")).unwrap();
        let frame = |name: &str, line| Frame { file: path(name).display().to_string(), line, ..Frame::default() };

        let sources = Sources::at_hand();
        let lines = [0, 1, 2, 3, u32::MAX].map(|line| sources.line(&frame("saved.CPP", line)));
        assert_eq!(lines, [None, Some("first".into()), Some("second".into()), None, None]);
        for name in ["key", "link.cpp", "pipe.cpp", "folder.cpp", "binary.c", "missing.cpp"] {
            assert_eq!(sources.line(&frame(name, 1)), None, "{name}");
        }
        assert_eq!(Sources::none().line(&frame("saved.CPP", 1)), None);
    }
}
