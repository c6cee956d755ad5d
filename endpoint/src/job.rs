//! The job that this process is a part of, as its environment says.

use syclscope_proto::job::{MAX_VALUE_BYTES, VARIABLES};
use syclscope_proto::v1::{Identity, Job};

/// The variables of this process that [`VARIABLES`] lists.
pub fn variables_here() -> impl Iterator<Item = (String, String)> {
    VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), value_of(name)?)))
}

/// The machine's name, if this process has been told it.
pub fn node_here() -> Option<String> {
    value_of(crate::NODE_VARIABLE)
}

fn value_of(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| (1..=MAX_VALUE_BYTES).contains(&value.len()))
}

pub fn job_here() -> Option<Job> {
    Job::of(&Identity { job_variables: variables_here().collect(), ..Identity::default() })
}
