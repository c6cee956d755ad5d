//! A shared library that captures stacks and describes them as text, for the tests' programs.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::sync::Mutex;

use syclscope_stacks::{Definitions, Frame, Kind, StackId, capture};

static BOOK: Book =
    Book(Mutex::new(Pages { modules: BTreeMap::new(), python_frames: BTreeMap::new(), stacks: BTreeMap::new() }));

struct Book(Mutex<Pages>);

struct Pages {
    modules: BTreeMap<u16, String>,
    python_frames: BTreeMap<u32, String>,
    stacks: BTreeMap<u32, CString>,
}

impl Definitions for Book {
    fn module(&self, id: u16, path: &Path, _: &[u8], _: Option<Kind>) -> bool {
        self.0.lock().unwrap().modules.insert(id, path.display().to_string());
        true
    }

    fn python_frame(&self, id: u32, function: &str, file: &str, line: u32) -> bool {
        self.0.lock().unwrap().python_frames.insert(id, format!("{function}@{file}:{line}"));
        true
    }

    fn stack(&self, id: StackId, frames: &[Frame]) -> bool {
        let mut pages = self.0.lock().unwrap();
        let lines = frames.iter().map(|frame| match *frame {
            Frame::Native { module: Frame::UNKNOWN_MODULE, .. } => "unknown\n".to_owned(),
            Frame::Native { module, offset } => format!("{}+{offset}\n", pages.modules[&module]),
            Frame::Python { id } => format!("{}\n", pages.python_frames[&id]),
        });
        let text = CString::new(lines.collect::<String>()).unwrap();
        pages.stacks.insert(id.get(), text);
        true
    }
}

/// The id of the caller's stack, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn probe_capture() -> u32 {
    capture(&BOOK).map_or(0, StackId::get)
}

/// One line for each frame.
#[unsafe(no_mangle)]
pub extern "C" fn probe_describe(id: u32) -> *const c_char {
    BOOK.0.lock().unwrap().stacks[&id].as_ptr()
}
