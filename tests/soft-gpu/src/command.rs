//! The work that command lists and graphs hold.

use crate::device;
use crate::event::Event;

/// The first byte of a box of memory, and the distances between its rows and between its slices.
#[derive(Clone, Copy)]
pub struct Strided {
    pub address: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Strided {
    /// The box that starts `bytes` into the given row of the given slice.
    pub fn at(self, [bytes, row, slice]: [usize; 3]) -> Self {
        let address = self.address + bytes + row * self.row_pitch + slice * self.slice_pitch;
        Self { address, ..self }
    }
}

#[derive(Clone)]
pub enum Command {
    Copy {
        to: usize,
        from: usize,
        size: usize,
    },
    /// `extent` is bytes in a row, rows and slices.
    CopyBox {
        to: Strided,
        from: Strided,
        extent: [usize; 3],
    },
    Fill {
        to: usize,
        size: usize,
        pattern: Box<[u8]>,
    },
    WriteTimestamp {
        to: usize,
    },
    WriteEventTimestamps {
        to: usize,
        event: Event,
    },
    Signal(Event),
    Reset(Event),
}

impl Command {
    /// # Safety
    /// The addresses are valid. As on a GPU, that is up to the program that appended the command.
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Copy { to, from, size } => copy(*to, *from, *size),
                Self::CopyBox { to, from, extent: [bytes, rows, slices] } => {
                    for slice in 0..*slices {
                        for row in 0..*rows {
                            let start = [0, row, slice];
                            copy(to.at(start).address, from.at(start).address, *bytes);
                        }
                    }
                }
                Self::Fill { to, size, pattern } => fill(*to, *size, pattern),
                Self::WriteTimestamp { to } => write(*to, device::now()),
                Self::WriteEventTimestamps { to, event } => write(*to, event.timestamps()),
                Self::Signal(event) => event.signal(),
                Self::Reset(event) => event.reset(),
            }
        }
    }
}

unsafe fn write<T>(to: usize, value: T) {
    // SAFETY: as for `Command::run`.
    unsafe { (to as *mut T).write_unaligned(value) }
}

unsafe fn copy(to: usize, from: usize, size: usize) {
    // SAFETY: as for `Command::run`.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) }
}

/// Writes the pattern once, then doubles what is written.
unsafe fn fill(to: usize, size: usize, pattern: &[u8]) {
    let mut done = pattern.len().min(size);
    // SAFETY: as for `Command::run`; no copy passes `to + size`.
    unsafe {
        copy(to, pattern.as_ptr() as usize, done);
        while done < size {
            let step = done.min(size - done);
            copy(to + done, to, step);
            done += step;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_repeats_its_pattern_and_stops_at_its_size() {
        let mut bytes = [0_u8; 9];
        // SAFETY: the array is longer than the fill.
        unsafe { fill(bytes.as_mut_ptr() as usize, 8, &[1, 2, 3]) };
        assert_eq!(bytes, [1, 2, 3, 1, 2, 3, 1, 2, 0]);
    }
}
