//! Just enough SPIR-V to list a module's kernels: runtimes check their names and argument counts.

use std::ffi::{CStr, CString};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_ENTRY_POINT: u32 = 15;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;

#[derive(Clone)]
pub struct Kernel {
    pub name: CString,
    pub arguments: u32,
}

/// The kernels of one or more concatenated modules, or `None` if `binary` is something else.
pub fn kernels(binary: &[u8]) -> Option<Vec<Kernel>> {
    let words: Vec<u32> = binary.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    if words.first() != Some(&MAGIC) {
        return None;
    }
    let mut kernels = Vec::new();
    let mut index_by_function = std::collections::HashMap::new();
    let mut current = None;
    let mut at = 0;
    while let Some(&first) = words.get(at) {
        if first == MAGIC {
            index_by_function.clear();
            at += HEADER_WORDS;
            continue;
        }
        let length = (first >> 16) as usize;
        match (first & 0xffff, words.get(at + 1..at + length)?) {
            (OP_ENTRY_POINT, [_model, function, ..]) => {
                let name = CStr::from_bytes_until_nul(&binary[(at + 3) * 4..]).ok()?.to_owned();
                index_by_function.insert(*function, kernels.len());
                kernels.push(Kernel { name, arguments: 0 });
            }
            (OP_FUNCTION, [_type, function, ..]) => current = index_by_function.get(function).copied(),
            (OP_FUNCTION_PARAMETER, _) => {
                if let Some(index) = current {
                    kernels[index].arguments += 1;
                }
            }
            _ => {}
        }
        at += length;
    }
    Some(kernels)
}
