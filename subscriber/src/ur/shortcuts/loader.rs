//! Finds the tracing layer's entries in the table that UR's loader dispatches through.
//!
//! UR does not export the table, so it is found through the library's symbol table. Memory is read through the kernel,
//! so a wrong address cannot fault. An entry is returned only if it holds the tracing layer's function of the requested
//! name.

use crate::os;
use foldhash::HashMap;
use std::sync::atomic::AtomicUsize;

/// Two of UR's singletons. The loader's holds the dispatch table, and the tracing layer's holds a table of the same
/// layout with the functions that the layer calls next.
const LOADER_SINGLETON: &[u8] = b"_ZN15AtomicSingletonIN6ur_lib9context_tEE8instanceE";
const LAYER_SINGLETON: &[u8] = b"_ZN15AtomicSingletonIN16ur_tracing_layer9context_tEE8instanceE";
const LAYER_NAMESPACE: &[u8] = b"_ZN16ur_tracing_layer";
/// A singleton has a lock before the pointer to its object.
const OBJECT_WORD: usize = 1;
/// The loader's object has a `once_flag` before its table. The layer's has a vtable pointer and a version.
const LOADER_TABLE_WORD: usize = 1;
const LAYER_TABLE_WORD: usize = 2;
/// How many words are read of each table. The real tables are shorter.
const TABLE_WORDS: usize = 512;

pub struct Loader {
    /// The address of the loader's table.
    table: usize,
    entries: Vec<usize>,
    layers_next: Vec<usize>,
    layers_functions: HashMap<&'static str, usize>,
}

/// A function that goes through the tracing layer first.
pub struct Traced {
    pub entry: &'static AtomicUsize,
    /// The function that the tracing layer would call next.
    pub next: usize,
}

impl Loader {
    /// Reads both tables. `inside_loader` is any address in UR's loader, and `names` are the functions that will be
    /// passed to [`Self::traced`]. Call this and use the result within one UR call, which keeps the tables alive.
    pub fn find(inside_loader: usize, names: &[&'static str]) -> Option<Self> {
        let (library, base) = os::library_at(inside_loader);
        let mangled = Vec::from_iter(names.iter().map(|name| (*name, format!("{}{name}E", name.len()))));
        let (mut loader, mut layer, mut layers_functions) = (None, None, HashMap::default());
        os::for_each_symbol(&library, |symbol, place| {
            let address = base.wrapping_add(place.start) as usize;
            match symbol.strip_prefix(LAYER_NAMESPACE) {
                // The parts that a compiler has split off a function have a dot in their names.
                Some(rest) if !rest.contains(&b'.') => {
                    let wanted = mangled.iter().find(|(_, mangled)| rest.starts_with(mangled.as_bytes()));
                    layers_functions.extend(wanted.map(|&(name, _)| (name, address)));
                }
                _ if symbol == LOADER_SINGLETON => loader = Some(address),
                _ if symbol == LAYER_SINGLETON => layer = Some(address),
                _ => {}
            }
        });
        let table_of = |singleton, word: usize| {
            words_at(singleton, OBJECT_WORD + 1).get(OBJECT_WORD)?.checked_add(word * size_of::<usize>())
        };
        let table = table_of(loader?, LOADER_TABLE_WORD).filter(|table| table.is_multiple_of(size_of::<usize>()))?;
        let layers_next = words_at(table_of(layer?, LAYER_TABLE_WORD)?, TABLE_WORDS);
        Some(Self { table, entries: words_at(table, TABLE_WORDS), layers_next, layers_functions })
    }

    pub fn traced(&self, name: &str) -> Option<Traced> {
        let function = self.layers_functions.get(name)?;
        let index = self.entries.iter().position(|entry| entry == function)?;
        let next = self.layers_next.get(index).copied().filter(|&next| next != 0)?;
        // SAFETY: the word is aligned and in the loader's table, which lives as long as the call that we are in. Other
        // threads only read it, and x86-64 shows them either the old function or the new one.
        Some(Traced { entry: unsafe { AtomicUsize::from_ptr((self.table as *mut usize).add(index)) }, next })
    }
}

/// Reads `count` words at `address`, or fewer if the rest is unreadable.
fn words_at(address: usize, count: usize) -> Vec<usize> {
    let mut words = vec![[0; size_of::<usize>()]; count];
    let read = os::read_memory(address as u64, words.as_flattened_mut());
    words.into_iter().take(read / size_of::<usize>()).map(usize::from_ne_bytes).collect()
}
