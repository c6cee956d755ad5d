//! What a return address means: its frame, its owner and the way to its caller.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;

use crate::image::Image;
use crate::python::Interpreter;
use crate::registry::ModuleName;
use crate::rule::Rule;
use crate::{Definitions, Frame, finder, process};

const MAX_SITES: usize = 1 << 13;

static KEEP_OWN_FRAMES: AtomicBool = AtomicBool::new(false);

/// Stops leaving out the frames of the module that holds this crate. For tests, which are linked
/// into that module. Call it before the first capture.
pub fn keep_own_frames() {
    KEEP_OWN_FRAMES.store(true, Ordering::Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Program,
    /// `python` or `libpython`.
    Interpreter,
    /// A program with the interpreter linked in, so that the frame may belong to either.
    Embedder,
}

#[derive(Clone, Copy)]
pub struct Site {
    /// `None` in our own module.
    pub frame: Option<Frame>,
    pub owner: Owner,
    pub rule: Option<Rule>,
}

/// A cache of sites by return address. It is valid only until the next module is loaded.
#[derive(Default)]
pub struct Sites {
    known: HashMap<usize, Site>,
    interpreter: Option<Interpreter>,
}

/// What is copied out of a module while the loader holds it in place.
struct Sighting {
    name: ModuleName,
    bias: usize,
    is_ours: bool,
    rule: Option<Rule>,
    interpreter: Option<Interpreter>,
}

impl Sites {
    /// The interpreter that sites not owned by the program belong to.
    pub fn interpreter(&self) -> Option<&Interpreter> {
        self.interpreter.as_ref()
    }

    /// Returns `None` when the sink refuses the site's module.
    pub fn get(&mut self, return_address: usize, sink: &dyn Definitions) -> Option<Site> {
        if let Some(site) = self.known.get(&return_address) {
            return Some(*site);
        }
        let site = self.describe(return_address, sink)?;
        if self.known.len() == MAX_SITES {
            self.known.clear();
        }
        self.known.insert(return_address, site);
        Some(site)
    }

    fn describe(&mut self, return_address: usize, sink: &dyn Definitions) -> Option<Site> {
        // After a call that never returns, the return address is already in the next function.
        let call = return_address - 1;
        let unknown = Frame::Native { module: Frame::UNKNOWN_MODULE, offset: return_address as u64 };
        let Some(seen) = finder::with_image_at(call, |image| Sighting::of(image, call)) else {
            return Some(Site { frame: Some(unknown), owner: Owner::Program, rule: None });
        };
        if seen.is_ours && !KEEP_OWN_FRAMES.load(Ordering::Relaxed) {
            return Some(Site { frame: None, owner: Owner::Program, rule: seen.rule });
        }

        let known = process::registry().known_module(&seen.name);
        let module = known.or_else(|| {
            let kind = finder::with_image_at(call, |image| image.contains(call).then(|| image.kind())).flatten();
            process::registry().module(seen.name, call, kind, sink)
        })?;
        let frame = match module.id {
            Frame::UNKNOWN_MODULE => unknown,
            id => Frame::Native { module: id, offset: return_address.wrapping_sub(seen.bias) as u64 },
        };
        let is_interpreter = seen.interpreter.is_some_and(|found| self.interpreter.get_or_insert(found).is(&found));
        let owner = match (is_interpreter, module.is_named_python) {
            (false, _) => Owner::Program,
            (true, true) => Owner::Interpreter,
            (true, false) => Owner::Embedder,
        };
        Some(Site { frame: Some(frame), owner, rule: seen.rule })
    }
}

impl Sighting {
    fn of(image: &Image, address: usize) -> Option<Self> {
        image.contains(address).then(|| Self {
            name: ModuleName {
                loader_name: image.name().to_vec(),
                build_id: image.build_id().unwrap_or_default().to_vec(),
            },
            bias: image.bias(),
            is_ours: image.contains(&raw const KEEP_OWN_FRAMES as usize),
            rule: Rule::find(image, address),
            interpreter: Interpreter::in_image(image),
        })
    }
}
