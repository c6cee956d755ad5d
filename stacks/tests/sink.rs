//! What `capture` promises to its sink and to its caller. Ids are process-wide, so this is one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::path::{Path, PathBuf};

use syclscope_stacks::{Definitions, Frame, Kind, StackId, capture, keep_own_frames};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: all requests go to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the contracts are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the contracts are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    RefusesModules,
    RefusesStacks,
    Panics,
    Accepts,
}

#[derive(Default)]
struct Sink {
    mood: Cell<Mood>,
    modules: RefCell<Vec<(PathBuf, Vec<u8>)>>,
    stacks: RefCell<Vec<Vec<Frame>>>,
}

impl Definitions for Sink {
    fn module(&self, id: u16, path: &Path, build_id: &[u8], _: Option<Kind>) -> bool {
        if self.mood.get() == Mood::RefusesModules {
            return false;
        }
        self.modules.borrow_mut().push((path.to_owned(), build_id.to_vec()));
        usize::from(id) == self.modules.borrow().len()
    }

    fn python_frame(&self, _: u32, _: &str, _: &str, _: u32) -> bool {
        false
    }

    fn stack(&self, _: StackId, frames: &[Frame]) -> bool {
        assert_eq!(capture(self), None, "a nested capture is turned away");
        // Sets `errno`.
        assert!(!Path::new("").exists());
        match self.mood.get() {
            Mood::Accepts => self.stacks.borrow_mut().push(frames.to_vec()),
            Mood::Panics => panic!("the sink is broken"),
            _ => return false,
        }
        true
    }
}

#[test]
fn a_definition_is_offered_until_it_is_taken_and_then_costs_nothing() {
    keep_own_frames();
    let sink = Sink::default();
    let moods = [Mood::RefusesModules, Mood::RefusesStacks, Mood::Panics, Mood::Accepts, Mood::Accepts];
    let (mut ids, mut allocations) = (Vec::new(), 0);
    for &mood in black_box(&moods[..]) {
        sink.mood.set(mood);
        // SAFETY: the location is this thread's `errno`.
        unsafe { *libc::__errno_location() = libc::EDOM };
        let before = ALLOCATIONS.get();
        let id = capture(&sink);
        allocations = ALLOCATIONS.get() - before;
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EDOM));
        ids.push(id.map(StackId::get));
    }

    assert_eq!(ids, [None, None, None, Some(1), Some(1)]);
    assert_eq!(allocations, 0);
    let (stacks, modules) = (sink.stacks.take(), sink.modules.take());
    assert_eq!(stacks.len(), 1);
    assert!(matches!(stacks[0][0], Frame::Native { module: 1, .. }));
    assert_eq!(modules[0].0, std::env::current_exe().unwrap());
    assert!(!modules[0].1.is_empty());
}
