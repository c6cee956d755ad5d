//! One entry of a call stack, and its packed form.

const OFFSET_BITS: u32 = 48;
const PYTHON_TAG: u16 = u16::MAX;

/// One entry of a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// A return address in machine code.
    Native {
        /// At most [`Frame::MAX_MODULE`].
        module: u16,
        /// The ELF virtual address, or the address in memory when the module is unknown.
        /// At most [`Frame::MAX_OFFSET`].
        offset: u64,
    },
    /// A line of a Python function, by the id that it was defined with.
    Python { id: u32 },
}

impl Frame {
    /// The module of code that no loaded file holds, such as a JIT compiler's output.
    pub const UNKNOWN_MODULE: u16 = 0;
    pub const MAX_MODULE: u16 = PYTHON_TAG - 1;
    pub const MAX_OFFSET: u64 = (1 << OFFSET_BITS) - 1;

    /// Packs the frame: the module in the top 16 bits, or all ones there for a Python frame.
    pub const fn to_word(self) -> u64 {
        let (tag, value) = match self {
            Self::Native { module, offset } => (module, offset & Self::MAX_OFFSET),
            Self::Python { id } => (PYTHON_TAG, id as u64),
        };
        (tag as u64) << OFFSET_BITS | value
    }

    /// The inverse of [`Frame::to_word`].
    pub const fn from_word(word: u64) -> Self {
        match (word >> OFFSET_BITS) as u16 {
            PYTHON_TAG => Self::Python { id: word as u32 },
            module => Self::Native { module, offset: word & Self::MAX_OFFSET },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Frame;

    #[test]
    fn extreme_frames_survive_packing() {
        for frame in [
            Frame::Native { module: Frame::UNKNOWN_MODULE, offset: 0 },
            Frame::Native { module: Frame::MAX_MODULE, offset: Frame::MAX_OFFSET },
            Frame::Python { id: 1 },
            Frame::Python { id: u32::MAX },
        ] {
            assert_eq!(Frame::from_word(frame.to_word()), frame);
        }
    }
}
