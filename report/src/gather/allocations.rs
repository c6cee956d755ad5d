//! The largest allocations of a process.

use super::ROWS;
use anyhow::Result;
use syclscope_endpoint::QueryClient;
use syclscope_ledger::digest::Largest;
use syclscope_proto::v1::{Focus, Lifetime, Process, Rules, StackTree, StreamLifetimesRequest};

#[derive(Default)]
pub struct Allocations {
    /// Both are largest first.
    pub live: Vec<Lifetime>,
    pub freed: Vec<Lifetime>,
    pub tree: StackTree,
    pub has_all_uses: bool,
}

/// `advance` is told how many more have been read.
pub async fn of(
    mut client: QueryClient,
    process: &Process,
    rules: &Rules,
    focus: &Focus,
    advance: &dyn Fn(usize),
) -> Result<Allocations> {
    let request = StreamLifetimesRequest {
        with_segments: false,
        process: process.selector(),
        rules: Some(rules.clone()),
        largest: ROWS as u32,
        as_tree: true,
        focus: focus.if_any(),
        overlapping: true,
        packed: false,
        with_uses: super::is_short(process, focus),
    };
    let mut messages = client.stream_lifetimes(request).await?.into_inner();
    let (mut live, mut freed, mut tree) = (Largest::new(ROWS), Largest::new(ROWS), StackTree::default());
    let mut has_all_uses = false;
    while let Some(message) = messages.message().await? {
        advance(message.lifetimes.len() + message.left_out as usize);
        has_all_uses |= message.has_all_uses;
        tree.append(message.tree.unwrap_or_default());
        for lifetime in message.lifetimes {
            let group = if lifetime.freed_micros.is_some() { &mut freed } else { &mut live };
            group.offer(lifetime.bytes, || lifetime);
        }
    }
    Ok(Allocations { live: live.largest_first(), freed: freed.largest_first(), tree, has_all_uses })
}
