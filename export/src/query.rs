//! What the formats ask of the Query service.

use crate::Written;
use anyhow::{Context, Result};
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::*;

const LIFETIMES_PER_PROGRESS: u64 = 4096;

pub struct Query<'a> {
    client: QueryClient,
    rules: &'a Rules,
    focus: Option<Focus>,
    progress: &'a dyn Fn(f64),
    expected: u64,
    read: u64,
    remarks: Vec<String>,
}

impl<'a> Query<'a> {
    pub fn new(
        client: QueryClient,
        processes: &[Process],
        rules: &'a Rules,
        focus: &Focus,
        progress: &'a dyn Fn(f64),
    ) -> Self {
        let expected = processes.iter().map(|process| process.totals.unwrap_or_default().allocations).sum();
        Self { client, rules, focus: focus.if_any(), progress, expected, read: 0, remarks: Vec::new() }
    }

    pub fn remark(&mut self, sentence: String) {
        self.remarks.push(sentence);
    }

    pub fn finish(self) -> Written {
        Written { allocations: self.read, remarks: self.remarks }
    }

    pub async fn profile(&mut self, process: &Process, measure: Measure) -> Result<GetProfileResponse> {
        let (process, rules) = (process.selector(), Some(self.rules.clone()));
        let request = GetProfileRequest {
            process,
            rules,
            measure: measure.into(),
            by_stack: true,
            focus: self.focus.clone(),
            ..Default::default()
        };
        Ok(self.client.get_profile(request).await?.into_inner())
    }

    pub async fn timeline(&mut self, process: &Process) -> Result<GetTimelineResponse> {
        let request = GetTimelineRequest { process: process.selector(), focus: self.focus.clone() };
        Ok(self.client.get_timeline(request).await?.into_inner())
    }

    /// The future borrows nothing from `self`, so it can run concurrently with [`Self::lifetimes`].
    pub fn stack_timeline(&self, process: &Process) -> impl Future<Output = Result<GetStackTimelineResponse>> + use<> {
        let (mut client, request) = (
            self.client.clone(),
            GetStackTimelineRequest {
                process: process.selector(),
                rules: Some(self.rules.clone()),
                focus: self.focus.clone(),
            },
        );
        async move { Ok(client.get_stack_timeline(request).await?.into_inner()) }
    }

    /// Calls `take` with each lifetime and the stacks received so far. Lifetimes are not kept, which bounds memory.
    pub async fn lifetimes(
        &mut self,
        process: &Process,
        take: impl FnMut(&StackTree, &Lifetime) -> Result<()>,
    ) -> Result<()> {
        self.stream(process, false, take).await.map(drop)
    }

    /// Like [`Self::lifetimes`], but includes the segments of the program's pools. Returns all the stacks.
    pub async fn lifetimes_and_segments(
        &mut self,
        process: &Process,
        take: impl FnMut(&StackTree, &Lifetime) -> Result<()>,
    ) -> Result<StackTree> {
        self.stream(process, true, take).await
    }

    async fn stream(
        &mut self,
        process: &Process,
        with_segments: bool,
        mut take: impl FnMut(&StackTree, &Lifetime) -> Result<()>,
    ) -> Result<StackTree> {
        let request = StreamLifetimesRequest {
            process: process.selector(),
            rules: Some(self.rules.clone()),
            as_tree: true,
            packed: true,
            with_segments,
            // Only PyTorch's snapshot asks for segments, and it needs the history up to a moment as well as the state.
            overlapping: with_segments,
            focus: self.focus.clone(),
            ..Default::default()
        };
        let mut tree = StackTree::default();
        let mut messages = self.client.stream_lifetimes(request).await?.into_inner();
        while let Some(mut message) = messages.message().await? {
            tree.append(message.tree.take().unwrap_or_default());
            message.for_each(|lifetime| {
                self.read += 1;
                if self.read.is_multiple_of(LIFETIMES_PER_PROGRESS) {
                    (self.progress)(self.read as f64 / self.expected.max(self.read) as f64);
                }
                take(&tree, lifetime)
            })?;
        }
        Ok(tree)
    }
}

/// The entry of `stacks` for the stack with this number.
pub fn numbered<T>(stacks: &[T], number: u32) -> Result<&T> {
    stacks.get(number as usize).context("the collector named a stack that it had not sent")
}
