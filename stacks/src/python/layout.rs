//! Where each CPython version keeps the fields that we read, as offsets in bytes.
//!
//! This file has no dependencies, so that a test can check it against the installed headers.

pub const OBJECT_TYPE: usize = 8;
pub const TYPE_NAME: usize = 24;
/// The offset of the length, in both `bytes` and `str`.
pub const LENGTH: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const STR_HASH: usize = 24;
pub const STR_STATE: usize = 32;
pub const STR_KIND_SHIFT: u32 = 2;
pub const STR_COMPACT: u32 = 1 << 5;
pub const STR_ASCII: u32 = 1 << 6;
pub const OWNED_BY_GENERATOR: u8 = 1;
/// A frame with this owner or a higher one is an entry frame, which marks where C called into the interpreter.
pub const FIRST_ENTRY_OWNER: u8 = 3;
/// The offset of `current_frame` in a `_PyCFrame`, in 3.11 and in 3.12.
pub const CFRAME_CURRENT_3_11: usize = 8;
pub const CFRAME_CURRENT_3_12: usize = 0;

pub struct Layout {
    pub chain: Chain,
    pub frame_previous: usize,
    pub frame_code: usize,
    pub position: Position,
    pub code_name: usize,
    pub code_qualified_name: Option<usize>,
    pub code_file: usize,
    pub code_first_line: usize,
    pub code_line_table: usize,
    pub line_format: LineFormat,
    /// A number that each new code object gets.
    pub code_version: Option<usize>,
    pub ascii_data: usize,
    pub compact_data: usize,
}

/// How to find the innermost frame, and each run of the evaluation loop on the C stack.
#[derive(Clone, Copy)]
pub enum Chain {
    /// Each frame has a run of its own, with a `CFrame` on the C stack.
    CFramePerCall { thread_frame: usize, thread_cframe: usize, cframe_previous: usize },
    /// Each run has a `_PyCFrame` on the C stack, which points to the run's innermost frame.
    CFramePerRun { thread_cframe: usize, cframe_previous: usize },
    /// Each run puts an entry frame into the chain, which lives on the C stack.
    EntryFramesFromCFrame { thread_cframe: usize },
    /// Each run has an entry frame too, but the thread's state points directly to the innermost frame.
    EntryFrames { thread_frame: usize },
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    Index { frame_index: usize },
    Pointer { frame_pointer: usize, frame_owner: usize, code_instructions: usize, code_first_traceable: usize },
}

/// What the entries of a line table are.
#[derive(Clone, Copy)]
pub enum LineFormat {
    /// Two bytes each: how far the instruction offset advances, and how far the line does.
    Pairs,
    /// Entries of varying length, which also hold columns.
    Locations,
}

impl Layout {
    pub fn of(minor_version: u8) -> Option<&'static Self> {
        match minor_version {
            10 => Some(&V3_10),
            11 => Some(&V3_11),
            12 => Some(&V3_12),
            13 => Some(&V3_13),
            14 => Some(&V3_14),
            _ => None,
        }
    }
}

const V3_10: Layout = Layout {
    chain: Chain::CFramePerCall { thread_frame: 24, thread_cframe: 48, cframe_previous: 8 },
    frame_previous: 24,
    frame_code: 32,
    position: Position::Index { frame_index: 96 },
    code_name: 112,
    code_qualified_name: None,
    code_file: 104,
    code_first_line: 40,
    code_line_table: 120,
    line_format: LineFormat::Pairs,
    code_version: None,
    ascii_data: 48,
    compact_data: 72,
};

const V3_11: Layout = Layout {
    chain: Chain::CFramePerRun { thread_cframe: 56, cframe_previous: 16 },
    frame_previous: 48,
    frame_code: 32,
    position: Position::Pointer {
        frame_pointer: 56,
        frame_owner: 69,
        code_instructions: 184,
        code_first_traceable: 168,
    },
    code_name: 120,
    code_qualified_name: Some(128),
    code_file: 112,
    code_first_line: 72,
    code_line_table: 136,
    line_format: LineFormat::Locations,
    ..V3_10
};

const V3_12: Layout = Layout {
    chain: Chain::EntryFramesFromCFrame { thread_cframe: 56 },
    frame_previous: 8,
    frame_code: 0,
    position: Position::Pointer {
        frame_pointer: 56,
        frame_owner: 70,
        code_instructions: 192,
        code_first_traceable: 176,
    },
    code_first_line: 68,
    code_version: Some(92),
    ascii_data: 40,
    compact_data: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    chain: Chain::EntryFrames { thread_frame: 72 },
    position: Position::Pointer {
        frame_pointer: 56,
        frame_owner: 70,
        code_instructions: 200,
        code_first_traceable: 184,
    },
    ..V3_12
};

const V3_14: Layout = Layout {
    position: Position::Pointer {
        frame_pointer: 56,
        frame_owner: 74,
        code_instructions: 208,
        code_first_traceable: 192,
    },
    ..V3_13
};
