//! The name of each kernel handle, as the id of a text.

use foldhash::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

const SLOT_BITS: u32 = 8;
/// A handle is a host address, so a word can hold both a handle and a name's id of this many bits.
const NAME_BITS: u32 = 17;

pub struct KernelNames {
    /// A handle stays until another kernel takes its address, so this grows only with the program's heap.
    all: Mutex<HashMap<u64, u32>>,
    /// A cache that launches read without the lock. It is written only while `all` is locked.
    recent: [AtomicU64; 1 << SLOT_BITS],
}

impl Default for KernelNames {
    fn default() -> Self {
        Self { all: Mutex::default(), recent: [const { AtomicU64::new(0) }; _] }
    }
}

impl KernelNames {
    /// `name` is 0 if it is not known.
    pub fn set(&self, kernel: u64, name: u32) {
        let mut all = self.lock();
        all.insert(kernel, name);
        self.slot(kernel).store(0, Relaxed);
    }

    #[inline]
    pub fn get(&self, kernel: u64) -> u32 {
        let entry = self.slot(kernel).load(Relaxed);
        if entry >> NAME_BITS == kernel { entry as u32 % (1 << NAME_BITS) } else { self.look_up(kernel) }
    }

    #[cold]
    fn look_up(&self, kernel: u64) -> u32 {
        let all = self.lock();
        let name = all.get(&kernel).copied().unwrap_or(0);
        if name >> NAME_BITS == 0 && kernel.leading_zeros() >= NAME_BITS {
            self.slot(kernel).store(kernel << NAME_BITS | u64::from(name), Relaxed);
        }
        name
    }

    #[inline]
    fn slot(&self, kernel: u64) -> &AtomicU64 {
        &self.recent[super::slot_of(kernel, SLOT_BITS)]
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, u32>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[test]
fn a_reused_handle_has_its_new_name() {
    let names = KernelNames::default();
    for (kernel, name) in [(64, 1), (64, 2), (64, 1 << 20), (u64::MAX, 3), (64, 0)] {
        names.set(kernel, name);
        assert_eq!([names.get(kernel), names.get(kernel), names.get(128)], [name, name, 0]);
    }
}
