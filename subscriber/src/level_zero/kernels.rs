//! Remembers the addresses in the arguments that the program sets on its own Level Zero kernels. A kernel keeps its
//! arguments from one launch to the next.

use crate::os::{self, PAGE_BYTES};
use crate::uses::{Arguments, KnownMemory, List};
use foldhash::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No kernel takes a larger argument.
const MAX_ARGUMENT_BYTES: u64 = 8 << 10;

struct Address {
    /// The index of the argument that holds the address.
    index: u32,
    list: List,
    address: u64,
}

/// The addresses in each kernel's arguments, by the kernel's handle.
#[derive(Default)]
pub struct NativeKernels(Mutex<HashMap<u64, Vec<Address>>>);

impl NativeKernels {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Vec<Address>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the addresses in an argument that the driver has just read from `value`. For local memory, `value` is 0.
    pub(super) fn set(&self, known: &KnownMemory, kernel: u64, index: u32, value: u64, bytes: u64) {
        let mut copy = Vec::new();
        let value = match bytes.min(MAX_ARGUMENT_BYTES) {
            _ if value == 0 => &[][..],
            // SAFETY: the driver has read from this page.
            bytes if value % PAGE_BYTES + bytes <= PAGE_BYTES => unsafe {
                std::slice::from_raw_parts(value as *const u8, bytes as usize)
            },
            // The driver may have read fewer than `bytes`, so the next page may be unreadable.
            bytes => {
                copy.resize(bytes as usize, 0);
                let read = os::read_memory(value, &mut copy);
                &copy[..read]
            }
        };
        let mut kernels = self.lock();
        let addresses = kernels.entry(kernel).or_default();
        addresses.retain(|old| old.index != index);
        Arguments::find_addresses(known, value, |list, address| addresses.push(Address { index, list, address }));
    }

    pub(super) fn gather(&self, kernel: u64, arguments: &mut Arguments) {
        self.lock().get(&kernel).into_iter().flatten().for_each(|set| arguments.push(set.list, set.address));
    }

    pub(super) fn forget(&self, kernel: u64) {
        self.lock().remove(&kernel);
    }
}
