//! A file that a command writes. It appears whole or not at all.

use crate::signals;
use anyhow::{Context, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tempfile::NamedTempFile;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

pub struct Destination {
    /// As the user wrote it.
    name: PathBuf,
    place: Place,
}

enum Place {
    /// A pipe, a device or an open descriptor, which must not be replaced.
    Stream(File),
    /// A file in a directory where we may not make a draft. It is overwritten in place.
    Fixed(File),
    /// The usual case: a draft is written beside `path`, and then renamed to it.
    Replaceable { path: PathBuf, permissions: Option<Permissions> },
}

/// What is being written. If it is dropped, or a signal stops the command, no trace of it is left.
pub struct Draft {
    name: PathBuf,
    file: File,
    /// The draft, and the path whose place it is to take.
    replacing: Option<(NamedTempFile, PathBuf)>,
}

impl Destination {
    /// Checks that it can be written, and leaves it as it is.
    pub fn open(name: &Path) -> Result<Self> {
        Ok(Self { place: Place::of(name).with_context(|| cannot_write(name))?, name: name.into() })
    }

    /// Removes or empties the file, so that an earlier result cannot be mistaken for this one.
    pub fn clear(&self) {
        let _ = match &self.place {
            Place::Stream(_) => Ok(()),
            Place::Fixed(file) => file.set_len(0),
            Place::Replaceable { path, .. } => {
                fs::remove_file(path).or_else(|_| File::options().write(true).truncate(true).open(path).map(drop))
            }
        };
    }

    pub fn begin(self) -> Result<Draft> {
        let begin = || match self.place {
            Place::Stream(file) => Ok((file, None)),
            Place::Fixed(file) => file.set_len(0).map(|()| (file, None)),
            Place::Replaceable { path, permissions } => {
                let draft = guarded_draft_of(&path)?;
                // Some file systems have no modes.
                let _ = permissions.map(|permissions| draft.as_file().set_permissions(permissions));
                Ok((draft.as_file().try_clone()?, Some((draft, path))))
            }
        };
        let (file, replacing) = begin().with_context(|| cannot_write(&self.name))?;
        Ok(Draft { name: self.name, file, replacing })
    }

    pub fn write(self, contents: &[u8]) -> Result<()> {
        let mut draft = self.begin()?;
        draft.file.write_all(contents).with_context(|| cannot_write(&draft.name))?;
        draft.finish()
    }
}

impl Place {
    fn of(name: &Path) -> io::Result<Self> {
        let status = match fs::metadata(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            status => Some(status?),
        };
        let Some(path) = behind_links(name).filter(|_| status.as_ref().is_none_or(fs::Metadata::is_file)) else {
            return File::options().append(true).open(name).map(Self::Stream);
        };
        let existing = status.as_ref().map(|_| File::options().write(true).open(name)).transpose()?;
        match (draft_of(&path), existing) {
            (Ok(_), _) => Ok(Self::Replaceable { path, permissions: status.map(|status| status.permissions()) }),
            (Err(error), Some(file)) if is_refusal(&error) => Ok(Self::Fixed(file)),
            (Err(error), _) => Err(error),
        }
    }
}

impl Draft {
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    pub fn finish(self) -> Result<()> {
        let Some((draft, path)) = self.replacing else { return Ok(()) };
        let replace = || {
            self.file.sync_all()?;
            match draft.persist(&path) {
                // A file cannot be replaced if it is a mount point, or another user's in a directory like /tmp.
                Err(failure) if is_refusal(&failure.error) => {
                    let mut file = File::options().write(true).truncate(true).open(&path)?;
                    io::copy(&mut failure.file.reopen()?, &mut file).map(drop)
                }
                renamed => renamed.map(drop).map_err(|failure| failure.error),
            }
        };
        replace().with_context(|| cannot_write(&self.name))
    }
}

/// Follows symbolic links. Gives `None` for a name like `/dev/stdout`: it stands for an open descriptor, so the file
/// behind it must not be replaced.
fn behind_links(name: &Path) -> Option<PathBuf> {
    let mut path = name.to_owned();
    for _ in 0..MOST_LINKS {
        let (Ok(target), Some(directory)) = (fs::read_link(&path), path.parent()) else { break };
        if directory.canonicalize().is_ok_and(|directory| directory.starts_with("/proc")) {
            return None;
        }
        path = directory.join(target);
    }
    Some(path)
}

fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let (directory, for_all) = (path.parent().unwrap_or(path), Permissions::from_mode(0o666));
    let draft = tempfile::Builder::new().prefix(".syclscope-").permissions(for_all).tempfile_in(directory);
    // Without the draft's name, which the user does not know.
    draft.map_err(|error| error.kind().into())
}

/// A draft that is removed if a signal stops the command.
fn guarded_draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let (stopped, made) =
        (signals::stopped_by(&signals::those_that_would_end_us())?, Arc::new(Mutex::new(PathBuf::new())));
    let (to_remove, mut name) = (made.clone(), made.lock().unwrap());
    // A spawned task runs on another thread, so it hears the signal while this one is busy reading a recording.
    tokio::spawn(async move {
        let status = stopped.await;
        let _ = fs::remove_file(&*to_remove.lock().unwrap());
        std::process::exit(status.into());
    });
    draft_of(path).inspect(|draft| *name = draft.path().into())
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}
