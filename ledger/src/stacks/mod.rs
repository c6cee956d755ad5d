//! Call stacks: as a stream defines them, as a person reads them, and grouped into holders.
//!
//! Both forms are trees in which stacks share their outer frames. Text is copied only for the stacks that are shown.

pub(crate) mod by_name;
pub(crate) mod definitions;
mod grouping;
mod numbering;
mod parts;
pub(crate) mod patterns;
mod places;
mod resolver;
mod table;
mod tensors;
mod traits;
mod tree;

pub use definitions::Module;
pub use grouping::{Detail, Group, Share, group};
pub use numbering::NamedStacks;
pub use places::{Places, Site};
pub use resolver::Resolver;
pub use table::{FrameId, StackId, StackTable};
