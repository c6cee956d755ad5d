//! The patterns of rules, compiled for matching against frames.

use syclscope_proto::v1::{Frame, Label, Rules};
use wildmatch::WildMatch;

/// A path fits if it does from any `/` on, so that a rule need not know where the sources were built.
pub(crate) struct PathPattern([WildMatch; 2]);

/// A pattern that contains `.so` matches modules. Any other matches functions.
enum CodePattern {
    Function(WildMatch),
    Module(PathPattern),
}

#[derive(Default)]
pub(crate) struct Patterns {
    wrappers: Vec<CodePattern>,
    /// Each pattern with the index of its cache in `Rules.named_caches`, and that cache's `host`.
    caches: Vec<(CodePattern, usize, Option<bool>)>,
    installed: Vec<PathPattern>,
    /// The labels, and then the roles.
    labels: Vec<LabelPattern>,
}

/// Fits a frame that fits all the parts which a rule gives.
pub(crate) struct FramePattern {
    function: Option<WildMatch>,
    file: Option<PathPattern>,
    module: Option<PathPattern>,
}

struct LabelPattern {
    frame: FramePattern,
    name: String,
    is_role: bool,
}

impl FramePattern {
    /// An empty text is a part that the rule leaves out.
    pub fn new(function: &str, file: &str, module: &str) -> Self {
        let function = (!function.is_empty()).then(|| WildMatch::new(function));
        Self { function, file: PathPattern::if_given(file), module: PathPattern::if_given(module) }
    }

    pub fn is_empty(&self) -> bool {
        self.function.is_none() && self.file.is_none() && self.module.is_none()
    }

    pub fn fits(&self, frame: &Frame) -> bool {
        self.function.as_ref().is_none_or(|pattern| pattern.matches(&frame.function))
            && self.file.as_ref().is_none_or(|pattern| pattern.fits(&frame.file))
            && self.module.as_ref().is_none_or(|pattern| pattern.fits(&frame.module))
    }
}

impl LabelPattern {
    fn new(Label { function, file, name }: &Label, is_role: bool) -> Self {
        Self { frame: FramePattern::new(function, file, ""), name: name.clone(), is_role }
    }
}

impl PathPattern {
    pub fn if_given(pattern: &str) -> Option<Self> {
        (!pattern.is_empty()).then(|| Self::new(pattern))
    }

    fn new(pattern: &str) -> Self {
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
        let wrappers = rules.wrappers.iter().map(|text| CodePattern::new(text)).collect();
        let caches = Vec::from_iter(rules.named_caches.iter().enumerate().flat_map(|(number, cache)| {
            cache.functions.iter().map(move |text| (CodePattern::new(text), number, cache.host))
        }));
        let installed = rules.installed.iter().map(|text| PathPattern::new(text)).collect();
        let labels = rules.labels.iter().map(|label| LabelPattern::new(label, false));
        let labels = labels.chain(rules.roles.iter().map(|role| LabelPattern::new(role, true))).collect();
        Self { wrappers, caches, installed, labels }
    }

    pub fn is_wrapper(&self, frame: &Frame) -> bool {
        self.wrappers.iter().any(|pattern| pattern.fits(frame))
    }

    pub fn is_cache(&self, frame: &Frame) -> bool {
        self.caches.iter().any(|(pattern, ..)| pattern.fits(frame))
    }

    /// The index of the first cache that fits this frame, and that is for host memory or not as `is_host` says.
    pub fn cache(&self, frame: &Frame, is_host: bool) -> Option<usize> {
        let mut caches = self.caches.iter().filter(|(.., host)| host.is_none_or(|host| host == is_host));
        caches.find(|(pattern, ..)| pattern.fits(frame)).map(|&(_, number, _)| number)
    }

    pub fn is_installed(&self, frame: &Frame) -> bool {
        self.installed.iter().any(|pattern| pattern.fits(&frame.file) || pattern.fits(&frame.module))
    }

    /// The number of the frame's label. Labels that have one name have one number.
    pub fn label(&self, frame: &Frame) -> Option<u32> {
        self.first_fitting(frame, false)
    }

    /// Roles are numbered among the labels.
    pub fn role(&self, frame: &Frame) -> Option<u32> {
        self.first_fitting(frame, true)
    }

    fn first_fitting(&self, frame: &Frame, is_role: bool) -> Option<u32> {
        let found = self.labels.iter().find(|label| label.is_role == is_role && label.frame.fits(frame))?;
        self.labels.iter().position(|other| other.name == found.name).map(|first| first as u32)
    }

    pub fn label_name(&self, label: u32) -> &str {
        &self.labels[label as usize].name
    }
}
