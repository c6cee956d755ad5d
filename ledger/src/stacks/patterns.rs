//! The patterns of rules, ready to be held against frames.

use syclscope_proto::v1::{Frame, Rules};
use wildmatch::WildMatch;

/// A path fits if it does from any `/` on, so that a rule need not know where the sources were built.
pub(crate) struct PathPattern([WildMatch; 2]);

/// For a module if it has `.so` in it, and otherwise for a function.
enum CodePattern {
    Function(WildMatch),
    Module(PathPattern),
}

#[derive(Default)]
pub(crate) struct Patterns {
    wrappers: Vec<CodePattern>,
    caches: Vec<CodePattern>,
    installed: Vec<PathPattern>,
    labels: Vec<(WildMatch, String)>,
}

impl PathPattern {
    pub fn new(pattern: &str) -> Self {
        Self([WildMatch::new(pattern), WildMatch::new(&format!("*/{pattern}"))])
    }

    pub fn fits(&self, path: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path))
    }
}

impl CodePattern {
    fn new(pattern: &str) -> Self {
        if pattern.contains(".so") {
            Self::Module(PathPattern::new(pattern))
        } else {
            Self::Function(WildMatch::new(pattern))
        }
    }

    fn fits(&self, frame: &Frame) -> bool {
        match self {
            Self::Function(pattern) => pattern.matches(&frame.function),
            Self::Module(pattern) => pattern.fits(&frame.module),
        }
    }
}

impl Patterns {
    pub fn new(rules: &Rules) -> Self {
        let [wrappers, caches] =
            [&rules.wrappers, &rules.caches].map(|all| all.iter().map(|text| CodePattern::new(text)).collect());
        let installed = rules.installed.iter().map(|text| PathPattern::new(text)).collect();
        let labels = rules.labels.iter().map(|label| (WildMatch::new(&label.function), label.name.clone())).collect();
        Self { wrappers, caches, installed, labels }
    }

    pub fn is_wrapper(&self, frame: &Frame) -> bool {
        self.wrappers.iter().any(|pattern| pattern.fits(frame))
    }

    pub fn is_cache(&self, frame: &Frame) -> bool {
        self.caches.iter().any(|pattern| pattern.fits(frame))
    }

    pub fn is_installed(&self, frame: &Frame) -> bool {
        self.installed.iter().any(|pattern| pattern.fits(&frame.file) || pattern.fits(&frame.module))
    }

    /// The number of the frame's label. Labels that have one name have one number.
    pub fn label(&self, frame: &Frame) -> Option<u32> {
        let (_, name) = self.labels.iter().find(|(pattern, _)| pattern.matches(&frame.function))?;
        self.labels.iter().position(|(_, other)| other == name).map(|first| first as u32)
    }

    pub fn label_name(&self, label: u32) -> &str {
        &self.labels[label as usize].1
    }
}
