//! Call stacks: as a stream defines them, as a person reads them, and grouped into holders.
//!
//! Both forms are trees in which stacks share their outer frames. Text is copied only for the stacks that are shown.

pub(crate) mod by_name;
pub(crate) mod definitions;
mod grouping;
mod naming;
mod parts;
pub(crate) mod patterns;
mod resolver;
mod table;
mod tensors;
mod traits;
mod tree;

pub use definitions::{Module, Places, Site};
pub use grouping::{Detail, Group, Share, group};
pub use naming::NamedStacks;
pub use resolver::Resolver;
pub use table::{FrameId, StackId, StackTable};
