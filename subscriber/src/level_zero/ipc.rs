//! Finds the keys that match an export of memory with its import in another process: the inode behind the descriptor,
//! and a hash of the IPC handle.

use crate::os;
use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;

/// An IPC handle as Intel's driver lays it out. Its older form has only the descriptor, the offset and a type byte.
#[derive(Clone, Copy)]
pub struct Handle(pub [u64; 8]);

/// The highest value of the older form's type byte. The newer form has the exporter's PID in that place.
const LAST_MEMORY_TYPE: u32 = 3;

#[derive(Clone, Copy, Default)]
pub struct Keys {
    pub file: u64,
    pub digest: u64,
    pub offset: u64,
}

thread_local!(static OPENING: Cell<Keys> = Cell::default());

impl Handle {
    fn descriptor(self) -> i32 {
        self.0[0] as i32
    }

    fn exporter(self) -> Option<u32> {
        Some(self.0[2] as u32).filter(|&pid| pid > LAST_MEMORY_TYPE || self.is_unchanged())
    }

    /// Whether the handle still starts with the exporter's descriptor. A library may replace that descriptor with a
    /// duplicate of its own, but leaves the second copy at byte 22 alone. The driver makes the same comparison.
    fn is_unchanged(self) -> bool {
        (self.0[2] >> 48 | self.0[3] << 16) as i32 == self.descriptor()
    }

    fn keys(self, file: Option<u64>) -> Keys {
        // Without a PID, the handles of different processes have the same bytes.
        let digest = self.exporter().map(|_| BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.0[..]));
        Keys { file: file.unwrap_or(0), digest: digest.unwrap_or(0), offset: self.0[1] }
    }

    /// The keys of a handle that this process has just made.
    pub fn exported(self) -> Keys {
        self.keys(os::inode_of(self.descriptor()))
    }

    /// The keys of a handle that this process is about to open.
    pub fn imported(self) -> Keys {
        self.keys(match self.exporter().filter(|_| self.is_unchanged()) {
            Some(pid) => std::fs::metadata(format!("/proc/{pid}/fd/{}", self.descriptor())).ok().map(|file| file.ino()),
            None => os::inode_of(self.descriptor()),
        })
    }
}

pub fn keys_of_descriptor(descriptor: i32) -> Keys {
    Keys { file: os::inode_of(descriptor).unwrap_or(0), ..Keys::default() }
}

/// Keys are read before the call, since the driver closes the descriptor of host memory during it.
pub fn begin_import(keys: Keys) {
    OPENING.set(keys);
}

pub fn end_import() -> Keys {
    OPENING.take()
}
