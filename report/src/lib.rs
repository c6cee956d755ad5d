//! The HTML report: one file that needs no network, made from the Query service's answers.
//!
//! The verdict and the comparison of processes are plain HTML, from `html`. The charts and the searchable tables are
//! drawn by the scripts in `assets`, from the JSON of `data`. `budget` keeps both within the file's size.

mod budget;
mod colours;
mod data;
pub mod diff;
mod gather;
mod html;
mod source;
mod stacks;
mod text;
mod verdict;

pub use gather::advice_for;
pub use source::Sources;

use anyhow::Result;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{Focus, Process, Rules};

/// The page about `processes`, as `GetProcess` gave them for `focus`. `progress` is told what fraction of the work is done.
pub async fn render(
    client: &QueryClient,
    processes: &[Process],
    rules: &Rules,
    focus: &Focus,
    sources: &Sources,
    progress: &dyn Fn(f64),
) -> Result<String> {
    let subjects = gather::subjects(client, processes, rules, focus, progress).await?;
    Ok(html::report(&subjects, sources))
}
