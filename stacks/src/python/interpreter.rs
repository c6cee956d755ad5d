//! Recognises a CPython interpreter by its exports, and finds the running thread's state in it.

use std::ffi::c_int;
use std::mem::transmute;
use std::ops::Range;

use super::calls::Calls;
use super::field;
use super::layout::{CFRAME_CURRENT_3_11, CFRAME_CURRENT_3_12, Chain, Layout};
use crate::image::Image;

type GetThread = unsafe extern "C" fn() -> usize;
type IsFinalizing = unsafe extern "C" fn() -> c_int;
pub type LineOf = unsafe extern "C" fn(code: usize, byte_offset: c_int) -> c_int;

/// Exported only by builds with other layouts: free-threaded ones, and one kind for debugging.
const FOREIGN_BUILD_MARKS: [&str; 2] = ["_Py_DecRefShared", "_Py_stackref_get_object"];

/// None of these functions needs the GIL.
#[derive(Clone, Copy)]
pub struct Interpreter {
    layout: &'static Layout,
    this_thread: GetThread,
    gil_holder: GetThread,
    is_finalizing: IsFinalizing,
    line_of: LineOf,
}

impl Interpreter {
    /// Returns `None` unless the module is a CPython whose layout we know.
    pub fn in_image(image: &Image) -> Option<Self> {
        let find = |names: &[&str]| Some(names.iter().find_map(|name| image.export(name))?.start);
        let this_thread = find(&["PyGILState_GetThisThreadState"])?;
        if find(&FOREIGN_BUILD_MARKS).is_some() {
            return None;
        }
        let minor = minor_version(image)?;
        // Before 3.13, a build that traces references has a longer object header.
        if minor < 13 && find(&["_Py_ForgetReference"]).is_some() {
            return None;
        }
        let layout = Layout::of(minor)?;
        let gil_holder = find(&["PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet"])?;
        let is_finalizing = find(&["Py_IsFinalizing", "_Py_IsFinalizing"])?;
        let line_of = find(&["PyCode_Addr2Line"])?;
        // SAFETY: these are the functions' signatures in each version that has a layout.
        unsafe {
            Some(Self {
                layout,
                this_thread: transmute::<usize, GetThread>(this_thread),
                gil_holder: transmute::<usize, GetThread>(gil_holder),
                is_finalizing: transmute::<usize, IsFinalizing>(is_finalizing),
                line_of: transmute::<usize, LineOf>(line_of),
            })
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.this_thread, other.this_thread)
    }

    /// The running thread's Python calls. `stack` is its native stack.
    ///
    /// # Safety
    /// The interpreter must be loaded, and the calls used before this thread returns to it.
    pub unsafe fn calls(&self, stack: Range<usize>) -> Calls {
        // SAFETY: the interpreter is loaded, and the heads that it gives are live or null.
        unsafe {
            let (frame, cframe) = self.chain_heads().unwrap_or((0, 0));
            Calls::new(self.layout, self.line_of, frame, cframe, stack)
        }
    }

    /// The innermost frame, and the innermost `CFrame` of the versions that have one.
    unsafe fn chain_heads(&self) -> Option<(usize, usize)> {
        // SAFETY: the functions work in any state of the runtime. Finalisation frees the states
        // of daemon threads, though not their frames, and announces itself first. So a word is
        // read only after a check, and is used as an address only after another.
        unsafe {
            let thread = (self.this_thread)();
            let is_live = || (self.is_finalizing)() == 0 || (self.gil_holder)() == thread;
            if thread == 0 || !is_live() {
                return None;
            }
            let read = |object: usize, offset| {
                let word = (object != 0).then(|| field::<usize>(object, offset))?;
                is_live().then_some(word)
            };
            Some(match self.layout.chain {
                Chain::CFramePerCall { thread_frame, thread_cframe, .. } => {
                    (read(thread, thread_frame)?, read(thread, thread_cframe)?)
                }
                Chain::CFramePerRun { thread_cframe, .. } => {
                    let cframe = read(thread, thread_cframe)?;
                    (read(cframe, CFRAME_CURRENT_3_11)?, cframe)
                }
                Chain::EntryFramesFromCFrame { thread_cframe } => {
                    (read(read(thread, thread_cframe)?, CFRAME_CURRENT_3_12)?, 0)
                }
                Chain::EntryFrames { thread_frame } => (read(thread, thread_frame)?, 0),
            })
        }
    }
}

/// The minor version, if the module is a final release of Python 3. Layouts still change between pre-releases.
fn minor_version(image: &Image) -> Option<u8> {
    const FINAL_RELEASE: u8 = 0xf0;

    let Some(version) = image.export("Py_Version") else {
        // `Py_NewRef` came in 3.10, and `Py_Version` in 3.11.
        return image.export("Py_NewRef").map(|_| 10);
    };
    match *image.bytes_from(version.start)? {
        [FINAL_RELEASE, _micro, minor, 3, ..] => Some(minor),
        _ => None,
    }
}
