//! A cache of the encoded values that many allocations share, so that a format encodes each only once.

use foldhash::HashMap;
use std::hash::Hash;
use std::rc::Rc;
use syclscope_proto::v1::Lifetime;

/// The cache is cleared above this size, since the text of all stacks can be far larger than their tree.
const MAX_BYTES: usize = 4 << 20;

/// All of a lifetime but its address, its size, its buffer and its times. A program has few different ones.
#[derive(PartialEq, Eq, Hash)]
pub struct Shape(u64, u64, u64);

impl Shape {
    #[inline]
    pub fn of(lifetime: &Lifetime) -> Self {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let &Lifetime { stack, freed_stack, thread, freed_thread, kind, device, .. } = lifetime;
        let [freed_stack, device] = [freed_stack, device].map(|number| number.unwrap_or(u32::MAX));
        Self(pair(stack, freed_stack), pair(thread, freed_thread), pair(kind as u32, device))
    }
}

pub struct Prepared<K, T> {
    by_key: HashMap<K, Rc<T>>,
    bytes: usize,
}

impl<K: Eq + Hash, T> Prepared<K, T> {
    pub fn new() -> Self {
        Self { by_key: HashMap::default(), bytes: 0 }
    }

    /// Returns the cached value for `key`, or calls `prepare`, which returns the value and its size in bytes.
    #[inline]
    pub fn get(&mut self, key: K, prepare: impl FnOnce() -> (T, usize)) -> &Rc<T> {
        if self.bytes > MAX_BYTES {
            *self = Self::new();
        }
        self.by_key.entry(key).or_insert_with(|| {
            let (prepared, bytes) = prepare();
            self.bytes += bytes + size_of::<(K, T)>();
            prepared.into()
        })
    }
}
