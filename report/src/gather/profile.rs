//! What each stack held at one moment, as far as a page can show it.

use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::get_profile_response::Amount;
use syclscope_proto::v1::{Focus, GetProfileRequest, Measure, Process, Rules, StackTree};

#[derive(Default)]
pub struct Profile {
    pub tree: StackTree,
    /// Largest first.
    pub amounts: Vec<Amount>,
}

impl Profile {
    pub async fn of(
        mut client: QueryClient,
        process: &Process,
        rules: &Rules,
        focus: &Focus,
        measure: Measure,
    ) -> Result<Self> {
        let (process, rules) = (process.selector(), Some(rules.clone()));
        let request = GetProfileRequest {
            process,
            rules,
            measure: measure.into(),
            by_stack: true,
            focus: focus.if_any(),
            ..Default::default()
        };
        let mut response = client.get_profile(request).await?.into_inner();
        response.amounts.sort_by_key(|amount| Reverse(amount.bytes));
        Ok(Self { tree: response.tree.unwrap_or_default(), amounts: response.amounts })
    }

    /// These summed for each holder, largest first. Each sum has one of the holder's stacks.
    pub fn by_holder(&self, amounts: &[Amount]) -> Vec<Amount> {
        let mut sums = BTreeMap::new();
        for amount in amounts {
            let holder = self.tree.stack_holders.get(amount.stack as usize);
            let sum = sums.entry(holder).or_insert(Amount { bytes: 0, count: 0, ..*amount });
            (sum.bytes, sum.count) = (sum.bytes.saturating_add(amount.bytes), sum.count + amount.count);
        }
        let mut sums = Vec::from_iter(sums.into_values());
        sums.sort_by_key(|sum| Reverse(sum.bytes));
        sums
    }
}
